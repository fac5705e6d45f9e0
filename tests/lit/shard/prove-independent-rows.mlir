// RUN: headrace-opt %s --prove-independent-rows | FileCheck %s

// CHECK-LABEL: func @dense_layer
// CHECK-SAME:    {hr.independent_rows}
func.func @dense_layer(%x: tensor<?x8xf32>) -> tensor<?x4xf32> {
  %b = hr.dim %x, 0 : tensor<?x8xf32>
  %w = hr.weight "w" : tensor<8x4xf32>
  %y = hr.contract %x [0, 2], %w [2, 1] sizes(%b) : tensor<?x8xf32>, tensor<8x4xf32> -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}

// CHECK-LABEL: func @sum_over_the_batch
// CHECK-SAME:    {hr.rows_reason = "hr.reduce may let a row depend on other rows
func.func @sum_over_the_batch(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %b = hr.dim %x, 0 : tensor<?x8xf32>
  %sum = hr.reduce "add" %x axes [0] : tensor<?x8xf32> -> tensor<8xf32>
  %y = hr.broadcast %sum axes [1] sizes(%b) : tensor<8xf32> -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// The shapes fit, but [batch, 3] is not [3, batch].
// CHECK-LABEL: func @split_otherwise_than_merged
// CHECK-SAME:    {hr.rows_reason = "hr.reshape
func.func @split_otherwise_than_merged(%x: tensor<?x3xf32>) -> tensor<?xf32> {
  %b = hr.dim %x, 0 : tensor<?x3xf32>
  %split = hr.reshape %x sizes(%b) : tensor<?x3xf32> -> tensor<3x?xf32>
  %y = hr.reduce "add" %split axes [0] sizes(%b) : tensor<3x?xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: func @at_most_eight_rows
// CHECK-SAME:    {hr.independent_rows}
func.func @at_most_eight_rows(%x: tensor<?xf32>) -> tensor<?xf32> {
  %b = hr.dim %x, 0 : tensor<?xf32>
  %c8 = arith.constant 8 : index
  hr.check "AtMost" %b, %c8, "too many"
  return %x : tensor<?xf32>
}

// As a gather asks of its axis, unless it takes nothing.
// CHECK-LABEL: func @a_check_that_is_alike_for_any_rows
// CHECK-SAME:    {hr.independent_rows}
func.func @a_check_that_is_alike_for_any_rows(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %b = hr.dim %x, 0 : tensor<?x?xf32>
  %n = hr.dim %x, 1 : tensor<?x?xf32>
  %c1 = arith.constant 1 : index
  %any = arith.minsi %c1, %b : index
  hr.check "AtMost" %any, %n, "nothing to take"
  return %x : tensor<?x?xf32>
}

// A batch could pass where its calls would fail.
// CHECK-LABEL: func @at_least_eight_rows
// CHECK-SAME:    {hr.rows_reason = "hr.check accepts only some numbers of rows
func.func @at_least_eight_rows(%x: tensor<?xf32>) -> tensor<?xf32> {
  %b = hr.dim %x, 0 : tensor<?xf32>
  %c8 = arith.constant 8 : index
  hr.check "AtMost" %c8, %b, "too few"
  return %x : tensor<?xf32>
}

// CHECK-LABEL: func @fixed_batch
// CHECK-NOT:     attributes
func.func @fixed_batch(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
