// RUN: headrace-opt %s --split-input-file --propagate-layouts --verify-diagnostics | FileCheck %s

// A layout is its mesh, then an axis or -1 for each dimension.
!matrix = tensor<8x8xf32>
module attributes {hr.meshes = ["x=2,y=2"], hr.layout = {w = array<i32: 0, -1, 1>}} {

// CHECK-LABEL: func @forwards_and_backwards
// CHECK:         hr.weight variable "bias" {hr.layout = [array<i32: 0, 1>]}
// CHECK:         hr.contract {{.*}} {hr.layout = [array<i32: 0, 0, 1>]}
// CHECK:         hr.reduce {{.*}} {hr.layout = [array<i32: 0, 0>]}
func.func @forwards_and_backwards(%x: !matrix {hr.layout = array<i32: 0, 0, -1>}) -> tensor<8xf32> {
  %w = hr.weight variable "w" : !matrix
  %bias = hr.weight variable "bias" : tensor<8xf32>
  %p = hr.contract %x [0, 2], %w [2, 1] : !matrix, !matrix -> !matrix
  %b = hr.broadcast %bias axes [1] : tensor<8xf32> -> !matrix
  %s = hr.elementwise "add"(%p, %b) : (!matrix, !matrix) -> !matrix
  %r = hr.reduce "max" %s axes [1] : !matrix -> tensor<8xf32>
  return %r : tensor<8xf32>
}

// CHECK-LABEL: func @a_reshape_passes_on_its_axis
// CHECK:         hr.reshape {{.*}} {hr.layout = [array<i32: 0, 0, -1>]} : tensor<12xf32> -> tensor<4x3xf32>
// CHECK:         hr.reshape {{.*}} {hr.layout = [array<i32: 0, 0, -1>]} : tensor<12xf32> -> tensor<3x4xf32>
func.func @a_reshape_passes_on_its_axis(%x: tensor<12xf32> {hr.layout = array<i32: 0, 0>})
    -> (tensor<4x3xf32>, tensor<3x4xf32>) {
  %a = hr.reshape %x : tensor<12xf32> -> tensor<4x3xf32>
  %b = hr.reshape %x : tensor<12xf32> -> tensor<3x4xf32>
  return %a, %b : tensor<4x3xf32>, tensor<3x4xf32>
}

// CHECK-LABEL: func @an_inner_axis_becomes_a_tiling
// CHECK:         hr.reshape {{.*}} {hr.layout = [array<i32: 0, 100000000>]}
// CHECK:         hr.tiling 100000000 is(%c3, %c4) on [-1, 1]
func.func @an_inner_axis_becomes_a_tiling(%x: tensor<3x4xf32> {hr.layout = array<i32: 0, -1, 1>})
    -> tensor<12xf32> {
  %a = hr.reshape %x : tensor<3x4xf32> -> tensor<12xf32>
  return %a : tensor<12xf32>
}

// CHECK-LABEL: func @through_a_loop_to_a_variable
// CHECK:         hr.read_variable "v" {hr.layout = [array<i32: 0, 1, -1>]}
// CHECK:         hr.loop{{.*}} {hr.layout = [array<i32: 0, 1, -1>]}
func.func @through_a_loop_to_a_variable(%x: !matrix {hr.layout = array<i32: 0, 1, -1>}, %n: index) {
  %v = hr.read_variable "v" : !matrix
  %r = hr.loop(%v) : (!matrix) -> !matrix test {
  ^bb0(%t: !matrix):
    hr.yield %n : index
  } step {
  ^bb0(%t: !matrix):
    %s = hr.elementwise "add"(%t, %x) : (!matrix, !matrix) -> !matrix
    hr.yield %s : !matrix
  }
  hr.write_variable "v", %r : !matrix
  return
}

// CHECK-LABEL: func @what_nothing_shards_stays_whole
// CHECK:         hr.transpose {{.*}} {hr.layout = [array<i32: 0, -1, -1>]}
func.func @what_nothing_shards_stays_whole(%x: !matrix) -> !matrix {
  %t = hr.transpose %x [1, 0] : !matrix -> !matrix
  return %t : !matrix
}
}

// -----

!vector = tensor<8xf32>
module attributes {hr.meshes = ["first|x=2|0,1", "second|y=2|2,3"]} {

// CHECK-LABEL: func @an_op_runs_where_its_operand_is
// CHECK:         hr.weight "w" {hr.layout = [array<i32: 1, 0>]}
// CHECK:         "mul"{{.*}} {hr.layout = [array<i32: 0, -1>]}
// CHECK:         "add"{{.*}} {hr.layout = [array<i32: 1, 0>]}
func.func @an_op_runs_where_its_operand_is(%x: !vector) -> !vector {
  %w = hr.weight "w" : !vector
  %a = hr.layout %x mesh 0 [-1] : !vector -> !vector
  %b = hr.elementwise "mul"(%a, %a) : (!vector, !vector) -> !vector
  %c = hr.layout %b mesh 1 [0] : !vector -> !vector
  %d = hr.elementwise "add"(%c, %w) : (!vector, !vector) -> !vector
  return %d : !vector
}
}

// -----

module attributes {hr.meshes = ["x=2"]} {
// expected-error @below {{the layout 'x' is for rank 1, but the tensor has shape [2, 2]}}
func.func @a_layout_of_the_wrong_rank(%x: tensor<2x2xf32> {hr.layout = array<i32: 0, 0>}) {
  return
}
}
