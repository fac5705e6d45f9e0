// RUN: headrace-opt %s --dissolve-concats | FileCheck %s

// CHECK-LABEL: func @a_query_meets_the_cache_and_the_new_row_apart
// CHECK:         hr.contract %arg0 [0, 2], %arg1 [1, 2]
// CHECK:         hr.contract %arg0 [0, 2], %arg2 [1, 2]
// CHECK:         %[[SCORES:.*]] = hr.concat{{.*}} -> tensor<1x21xf32>
// CHECK:         return %[[SCORES]], %arg1
func.func @a_query_meets_the_cache_and_the_new_row_apart(%query: tensor<1x8xf32>, %cache: tensor<20x8xf32>, %row: tensor<1x8xf32>) -> (tensor<1x21xf32>, tensor<20x8xf32>) {
  %c0 = arith.constant 0 : index
  %keys = hr.concat(%cache, %row) axis 0 : (tensor<20x8xf32>, tensor<1x8xf32>) -> tensor<21x8xf32>
  %scores = hr.contract %query [0, 2], %keys [1, 2] : tensor<1x8xf32>, tensor<21x8xf32> -> tensor<1x21xf32>
  %old = hr.slice %keys starts(%c0, %c0) strides [1, 1] : tensor<21x8xf32> -> tensor<20x8xf32>
  return %scores, %old : tensor<1x21xf32>, tensor<20x8xf32>
}

// CHECK-LABEL: func @a_user_of_the_whole_keeps_it_for_all
// CHECK:         %[[WHOLE:.*]] = hr.concat
// CHECK:         hr.slice %[[WHOLE]]
func.func @a_user_of_the_whole_keeps_it_for_all(%a: tensor<4xf32>) -> (tensor<8xf32>, tensor<2xf32>) {
  %c0 = arith.constant 0 : index
  %whole = hr.concat(%a, %a) axis 0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  %part = hr.slice %whole starts(%c0) strides [1] : tensor<8xf32> -> tensor<2xf32>
  return %whole, %part : tensor<8xf32>, tensor<2xf32>
}

// CHECK-LABEL: func @slices_in_their_own_order_are_the_tensor
// CHECK:         %[[SWAPPED:.*]] = hr.concat
// CHECK-NEXT:    return %arg0, %[[SWAPPED]]
func.func @slices_in_their_own_order_are_the_tensor(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %a = hr.slice %x starts(%c0) strides [1] : tensor<8xf32> -> tensor<4xf32>
  %b = hr.slice %x starts(%c4) strides [1] : tensor<8xf32> -> tensor<4xf32>
  %same = hr.concat(%a, %b) axis 0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  %swapped = hr.concat(%b, %a) axis 0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  return %same, %swapped : tensor<8xf32>, tensor<8xf32>
}
