// RUN: headrace-opt %s --order-steps | FileCheck %s
// RUN: headrace-opt %s --order-steps=combine=false | FileCheck %s --check-prefix=APART

!vector = tensor<8xf32>
!matrix = tensor<8x8xf32>
module attributes {hr.meshes = ["x=2"]} {

// CHECK-LABEL: func @independent_sums_become_one
// CHECK:         hr.collective "AllReduce" "add"(%arg0, %{{.*}} : tensor<8xf32>, tensor<8xf32>)
// CHECK-NEXT:    hr.collective "AllReduce" "add"(%{{.*}}#0 : tensor<8xf32>)
// CHECK-NEXT:    return
// APART-LABEL: func @independent_sums_become_one
// APART-COUNT-3: AllReduce
func.func @independent_sums_become_one(%a: !vector) -> (!vector, !vector) {
  %x = hr.collective "AllReduce" "add"(%a : !vector) mesh 0 [0] for "" -> !vector
  %later = hr.collective "AllReduce" "add"(%x : !vector) mesh 0 [0] for "" -> !vector
  %b = hr.elementwise "neg"(%a) : (!vector) -> !vector
  %y = hr.collective "AllReduce" "add"(%b : !vector) mesh 0 [0] for "" -> !vector
  return %later, %y : !vector, !vector
}

// CHECK-LABEL: func @a_weight_is_gathered_for_its_use
// CHECK:         AllGather
// CHECK-NEXT:    hr.contract
// CHECK-NEXT:    AllGather
// CHECK-NEXT:    hr.contract
func.func @a_weight_is_gathered_for_its_use(%x: !matrix) -> !matrix {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %u = hr.read_variable "u" : tensor<4x8xf32>
  %v = hr.read_variable "v" : tensor<4x8xf32>
  %first = hr.collective "AllGather"(%u : tensor<4x8xf32>) mesh 0 [0] range(%c8, %c0, %c0) for "" -> !matrix
  %second = hr.collective "AllGather"(%v : tensor<4x8xf32>) mesh 0 [0] range(%c8, %c0, %c0) for "" -> !matrix
  %h = hr.contract %x [0, 2], %first [2, 1] : !matrix, !matrix -> !matrix
  %y = hr.contract %h [0, 2], %second [2, 1] : !matrix, !matrix -> !matrix
  return %y : !matrix
}
}
