// RUN: headrace-opt %s --offload-clusters | %unescape | FileCheck %s

// CHECK-LABEL: func @a_product_has_the_highest_precision
// CHECK:         func.func @main(%arg0: tensor<2x3x4xbf16>, %arg1: tensor<5x4x2xbf16>)
// CHECK-NEXT:      "stablehlo.dot_general"(%arg0, %arg1)
// CHECK-SAME:        lhs_batching_dimensions = [0], rhs_batching_dimensions = [2],
// CHECK-SAME:        lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [1]
// CHECK-SAME:        [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]
// CHECK-SAME:        -> tensor<2x3x5xf32>
// CHECK-NEXT:      "stablehlo.transpose"{{.*}}array<i64: 2, 0, 1>
// CHECK-NEXT:      "stablehlo.convert"{{.*}} -> tensor<5x2x3xbf16>
func.func @a_product_has_the_highest_precision(%a: tensor<2x3x4xbf16>, %b: tensor<5x4x2xbf16>)
    -> tensor<5x2x3xbf16> {
  %p = hr.contract %a [1, 2, 3], %b [0, 3, 1] : tensor<2x3x4xbf16>, tensor<5x4x2xbf16> -> tensor<5x2x3xbf16>
  return %p : tensor<5x2x3xbf16>
}

// CHECK-LABEL: func @windows_get_the_padding_that_their_results_need
// CHECK:         "stablehlo.convolution"{{.*}}<[b, 0, f]x[0, i, o]->[b, 0, f]>
// CHECK-SAME:      padding = dense<{{\[\[}}1, 2]]>{{.*}}feature_group_count = 2{{.*}}HIGHEST
// CHECK:         dense<0xFF800000>
// CHECK:         "stablehlo.reduce_window"
// CHECK:         window_dimensions = array<i64: 1, 2, 1>{{.*}}dense<{{\[\[}}0, 0], [1, 0], [0, 0]]>
func.func @windows_get_the_padding_that_their_results_need(%x: tensor<1x8x4xf32>, %f: tensor<3x2x6xf32>)
    -> tensor<1x2x6xf32> {
  %one = arith.constant 1 : index
  %c = hr.convolve %x, %f window [3] strides [2] dilations [2] groups 2 padding(%one)
      : tensor<1x8x4xf32>, tensor<3x2x6xf32> -> tensor<1x4x6xf32>
  %p = hr.pool "max" %c window [2] strides [2] padding(%one) : tensor<1x4x6xf32> -> tensor<1x2x6xf32>
  return %p : tensor<1x2x6xf32>
}

// CHECK-LABEL: func @a_negative_stride_is_a_slice_reversed
// CHECK:         "stablehlo.slice"(%arg0) {start_indices = array<i64: 2>, limit_indices = array<i64: 7>, strides = array<i64: 2>}
// CHECK-NEXT:    "stablehlo.reverse"
func.func @a_negative_stride_is_a_slice_reversed(%x: tensor<8xf32>) -> tensor<3xf32> {
  %six = arith.constant 6 : index
  %s = hr.slice %x starts(%six) strides [-2] : tensor<8xf32> -> tensor<3xf32>
  return %s : tensor<3xf32>
}

// CHECK-LABEL: func @the_first_failure_is_a_status
// CHECK:         failures [#hr.failure<run, "node 'ratio': integer division by zero">,
// CHECK-SAME:      #hr.failure<run, "node 'pick': the index {0} is out of range for an axis of size {1}">]
// CHECK:         func.func @main({{.*}}) -> (tensor<3xf32>, tensor<3xi64>)
// CHECK:           "stablehlo.divide"{{.*}} loc("ratio")
// CHECK:           "stablehlo.gather"{{.*}}collapsed_slice_dims = [0]{{.*}} loc("pick")
func.func @the_first_failure_is_a_status(%x: tensor<8xf32>, %i: tensor<3xi32>) -> tensor<3xf32> {
  %q = hr.elementwise "div"(%i, %i) : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32> loc("ratio"("Div"))
  %g = hr.gather %x, %q axis 0 batch_axes 0 : tensor<8xf32>, tensor<3xi32> -> tensor<3xf32> loc("pick"("GatherV2"))
  return %g : tensor<3xf32>
}

// CHECK-LABEL: func @a_scatter_into_a_variable_keeps_no_copy
// CHECK:         func.func @main(%arg0: tensor<8xf32> {tf.aliasing_output = 0 : i32}
// CHECK:           %[[NEW:.*]] = "stablehlo.scatter"(%arg0,
// CHECK:           "func.return"(%[[NEW]],
func.func @a_scatter_into_a_variable_keeps_no_copy(%i: tensor<3xi32>, %rows: tensor<3xf32>) {
  %v = hr.read_variable "v" : tensor<8xf32>
  %new = hr.scatter "add" %v, %i, %rows : tensor<8xf32>, tensor<3xi32>, tensor<3xf32> -> tensor<8xf32>
  hr.write_variable "v", %new : tensor<8xf32>
  return
}

// CHECK-LABEL: func @a_counter_is_a_scalar_and_comes_back_as_a_size
// CHECK:         "stablehlo.while"
// CHECK-NEXT:    ^body(%{{.*}}: tensor<i64>, %{{.*}}: tensor<8xf32>):
// CHECK:         ^body(%[[I:.*]]: tensor<i64>, %[[T:.*]]: tensor<8xf32>):
// CHECK:           "stablehlo.dynamic_update_slice"(%[[T]], %arg1, %[[I]])
// CHECK:         %[[COUNT:.*]] = hr.device.fetch{{.*}} -> tensor<i64>
// CHECK-NEXT:    hr.read_sizes %[[COUNT]]
func.func @a_counter_is_a_scalar_and_comes_back_as_a_size(%x: tensor<8xf32>, %y: tensor<1xf32>)
    -> (index, tensor<8xf32>) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %five = arith.constant 5 : index
  %r:2 = hr.loop(%zero, %x) : (index, tensor<8xf32>) -> (index, tensor<8xf32>) test {
  ^bb0(%i: index, %t: tensor<8xf32>):
    %left = arith.subi %five, %i : index
    hr.yield %left : index
  } step {
  ^bb0(%i: index, %t: tensor<8xf32>):
    %u = hr.update_slice %t, %y starts(%i) : tensor<8xf32>, tensor<1xf32> -> tensor<8xf32>
    %next = arith.addi %i, %one : index
    hr.yield %next, %u : index, tensor<8xf32>
  }
  return %r#0, %r#1 : index, tensor<8xf32>
}

// CHECK-LABEL: func @a_known_trip_count_is_a_plain_comparison
// CHECK:         "stablehlo.while"
// CHECK-NEXT:    ^body(%[[I:.*]]: tensor<i64>, %{{.*}}: tensor<8xf32>):
// CHECK:           %[[TRIPS:.*]] = "stablehlo.constant"() {{.*}}dense<3>
// CHECK-NEXT:      %[[MORE:.*]] = "stablehlo.compare"(%[[I]], %[[TRIPS]]) {{.*}} LT>
// CHECK-NEXT:      "stablehlo.return"(%[[MORE]])
func.func @a_known_trip_count_is_a_plain_comparison(%x: tensor<8xf32>, %y: tensor<1xf32>)
    -> tensor<8xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %five = arith.constant 5 : index
  %r:2 = hr.loop(%zero, %x) : (index, tensor<8xf32>) -> (index, tensor<8xf32>) test {
  ^bb0(%i: index, %t: tensor<8xf32>):
    %twice = arith.addi %i, %i : index
    %left = arith.subi %five, %twice : index
    %more = arith.maxsi %left, %zero : index
    hr.yield %more : index
  } step {
  ^bb0(%i: index, %t: tensor<8xf32>):
    %u = hr.update_slice %t, %y starts(%i) : tensor<8xf32>, tensor<1xf32> -> tensor<8xf32>
    %next = arith.addi %i, %one : index
    hr.yield %next, %u : index, tensor<8xf32>
  }
  return %r#1 : tensor<8xf32>
}
