// RUN: headrace-opt %s --split-input-file --choose-layouts | FileCheck %s

// A large batch is sharded, and the weight stays whole.
// CHECK-NOT:   w = array
// CHECK:       func @many_rows(%arg0: tensor<512x1024xf32> {hr.layout = array<i32: 0, 0, -2>})
module attributes {hr.meshes = ["x=4"]} {
func.func @many_rows(%x: tensor<512x1024xf32>) -> tensor<512xf32> {
  %w = hr.weight variable "w" : tensor<1024x64xf32>
  %p = hr.contract %x [0, 2], %w [2, 1] : tensor<512x1024xf32>, tensor<1024x64xf32> -> tensor<512x64xf32>
  %s = hr.reduce "max" %p axes [1] : tensor<512x64xf32> -> tensor<512xf32>
  return %s : tensor<512xf32>
}
}

// -----

// With one row, the hidden units are shared out.
// CHECK: hr.layout = {down = array<i32: 0, 0, -2>, up = array<i32: 0, -2, 0>}
module attributes {hr.meshes = ["x=4"]} {
func.func @one_row(%x: tensor<1x512xf32>) -> tensor<1x512xf32> {
  %up = hr.weight variable "up" : tensor<512x4096xf32>
  %down = hr.weight variable "down" : tensor<4096x512xf32>
  %h = hr.contract %x [0, 2], %up [2, 1] : tensor<1x512xf32>, tensor<512x4096xf32> -> tensor<1x4096xf32>
  %a = hr.elementwise "tanh"(%h) : (tensor<1x4096xf32>) -> tensor<1x4096xf32>
  %y = hr.contract %a [0, 2], %down [2, 1] : tensor<1x4096xf32>, tensor<4096x512xf32> -> tensor<1x512xf32>
  %z = hr.elementwise "add"(%x, %y) : (tensor<1x512xf32>, tensor<1x512xf32>) -> tensor<1x512xf32>
  return %z : tensor<1x512xf32>
}
}

// -----

// A collective would take longer than the work.
// CHECK: func @tiny(%arg0: tensor<8xf32>)
module attributes {hr.meshes = ["x=4"]} {
func.func @tiny(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = hr.elementwise "neg"(%x) : (tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
}
