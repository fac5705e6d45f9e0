// RUN: headrace-opt %s --split-input-file --propagate-layouts --partition | FileCheck %s

!matrix = tensor<8x8xf32>
module attributes {hr.meshes = ["x=2"],
                   hr.layout = {w = array<i32: 0, 0, -1>, v = array<i32: 0, 0, -1>}} {

// CHECK-LABEL: func @a_sharded_sum_is_reduced
// CHECK:         hr.weight variable "w" {hr.block = array<i32: 0, -1>} : tensor<4x8xf32>
// CHECK:         %[[P:.*]] = hr.contract {{.*}} : tensor<8x4xf32>, tensor<4x8xf32> -> tensor<8x8xf32>
// CHECK-NEXT:    hr.collective "AllReduce" "add"(%[[P]] :
func.func @a_sharded_sum_is_reduced(%x: !matrix) -> !matrix {
  %w = hr.weight variable "w" : !matrix
  %p = hr.contract %x [0, 2], %w [2, 1] : !matrix, !matrix -> !matrix
  return %p : !matrix
}

// CHECK-LABEL: func @padding_is_masked_before_a_reduction
// CHECK:         %[[M:.*]] = hr.elementwise "select"{{.*}} -> tensor<4xf32>
// CHECK-NEXT:    hr.reduce "max" %[[M]]
// CHECK-NEXT:    hr.collective "AllReduce" "max"
func.func @padding_is_masked_before_a_reduction(%x: tensor<7xf32> {hr.layout = array<i32: 0, 0>}) -> tensor<f32> {
  %r = hr.reduce "max" %x axes [0] : tensor<7xf32> -> tensor<f32>
  return %r : tensor<f32>
}

// CHECK-LABEL: func @an_axis_moves_by_one_all_to_all
// CHECK:         hr.collective "AllToAll"({{.*}} : tensor<4x8xf32>) {{.*}} -> tensor<8x4xf32>
// CHECK-NEXT:    hr.collective "AllGather"{{.*}}fetches{{.*}} -> tensor<8x8xf32>
func.func @an_axis_moves_by_one_all_to_all() -> !matrix {
  %v = hr.read_variable "v" : !matrix
  %r = hr.layout %v mesh 0 [-1, 0] : !matrix -> !matrix
  return %r : !matrix
}

// CHECK-LABEL: func @a_window_gets_a_halo
// CHECK:         hr.collective "Halo"({{.*}} : tensor<1x4x2xf32>) {{.*}} range(%c8, %c4, %c-1) {{.*}} -> tensor<1x6x2xf32>
// CHECK-NEXT:    hr.pool {{.*}} -> tensor<1x4x2xf32>
func.func @a_window_gets_a_halo(%x: tensor<1x8x2xf32> {hr.layout = array<i32: 0, -1, 0, -1>}) -> tensor<1x8x2xf32> {
  %one = arith.constant 1 : index
  %p = hr.pool "add" %x window [3] strides [1] padding(%one) : tensor<1x8x2xf32> -> tensor<1x8x2xf32>
  return %p : tensor<1x8x2xf32>
}

// CHECK-LABEL: func @a_table_is_looked_up_and_updated_where_it_lies
// CHECK-NOT:     AllGather
// CHECK:         hr.gather {{.*}} : tensor<4x8xf32>,
// CHECK:         hr.collective "AllReduce"
// CHECK-NOT:     hr.collective
// CHECK:         hr.scatter {{.*}} skips_negative {{.*}} -> tensor<4x8xf32>
// CHECK-NEXT:    hr.write_variable
func.func @a_table_is_looked_up_and_updated_where_it_lies(%ids: tensor<3xi32>) {
  %v = hr.read_variable "v" : !matrix
  %rows = hr.gather %v, %ids axis 0 batch_axes 0 : !matrix, tensor<3xi32> -> tensor<3x8xf32>
  %new = hr.scatter "add" %v, %ids, %rows : !matrix, tensor<3xi32>, tensor<3x8xf32> -> !matrix
  hr.write_variable "v", %new : !matrix
  return
}

// CHECK-LABEL: func @sharded_indices_ask_for_their_rows
// CHECK:         hr.collective "Lookup"({{.*}} : tensor<4x8xf32>, tensor<2000xi64>) {{.*}} -> tensor<2000x8xf32>
func.func @sharded_indices_ask_for_their_rows(%ids: tensor<4000xi32> {hr.layout = array<i32: 0, 0>})
    -> tensor<4000x8xf32> {
  %table = hr.weight variable "w" : !matrix
  %rows = hr.gather %table, %ids axis 0 batch_axes 0 : !matrix, tensor<4000xi32> -> tensor<4000x8xf32>
  return %rows : tensor<4000x8xf32>
}

// CHECK-LABEL: func @an_op_with_no_rule_gathers
// CHECK:         %[[G:.*]] = hr.collective "AllGather"
// CHECK-NEXT:    hr.host "Any"(%[[G]])
func.func @an_op_with_no_rule_gathers() -> !matrix {
  %v = hr.read_variable "v" : !matrix
  %r = hr.host "Any"(%v) {} : (!matrix) -> !matrix
  return %r : !matrix
}

// CHECK-LABEL: func @what_is_whole_stays_as_it_is
// CHECK-NEXT:    hr.transpose %arg0
// CHECK-NEXT:    return
func.func @what_is_whole_stays_as_it_is(%x: !matrix) -> !matrix {
  %t = hr.transpose %x [1, 0] : !matrix -> !matrix
  return %t : !matrix
}
}

// -----

!vector = tensor<8xf32>
module attributes {hr.meshes = ["first|x=2|0,1", "second|y=2|2,3"]} {

// CHECK-LABEL: func @a_value_crosses_meshes_in_blocks
// CHECK:         "mul"{{.*}} {hr.mesh = 0 : i32}
// CHECK-NEXT:    hr.collective "Transfer"({{.*}} : tensor<4xf32>) mesh 0 {{.*}}target_mesh = 1{{.*}} -> tensor<4xf32>
// CHECK:         "add"{{.*}} {hr.mesh = 1 : i32} {{.*}} -> tensor<4xf32>
func.func @a_value_crosses_meshes_in_blocks(%x: !vector) -> !vector {
  %a = hr.layout %x mesh 0 [0] : !vector -> !vector
  %b = hr.elementwise "mul"(%a, %a) : (!vector, !vector) -> !vector
  %c = hr.layout %b mesh 1 [0] : !vector -> !vector
  %d = hr.elementwise "add"(%c, %c) : (!vector, !vector) -> !vector
  return %d : !vector
}
}
