// RUN: headrace-opt %s | FileCheck %s
// RUN: headrace-opt %s --mlir-print-op-generic | headrace-opt | FileCheck %s
// RUN: headrace-opt %s --simplify-sizes | FileCheck %s --check-prefix=SIMPLE

// CHECK-LABEL: func @unknown_size_fits_a_number
// CHECK:         hr.elementwise "max"(%arg0, %arg1) {relu}
func.func @unknown_size_fits_a_number(%x: tensor<?xf32>, %z: tensor<3xf32>) -> tensor<3xf32> {
  %y = hr.elementwise "max"(%x, %z) {relu} : (tensor<?xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// Once the first check is written into the types, the branch reshapes 3 elements to 4. That is an
// error only in a call that takes the branch.
// CHECK-LABEL:  func @sizes_that_differ_in_a_branch
// CHECK:          hr.check "Equal"
// SIMPLE-LABEL: func @sizes_that_differ_in_a_branch
// SIMPLE:         hr.branch
// SIMPLE:           hr.reshape %{{.*}} : tensor<3xf32> -> tensor<4xf32>
func.func @sizes_that_differ_in_a_branch(%x: tensor<?xf32>, %which: index, %z: tensor<4xf32>) -> tensor<4xf32> {
  %three = arith.constant 3 : index
  %four = arith.constant 4 : index
  %n = hr.dim %x, 0 : tensor<?xf32>
  hr.check "Equal" %n, %three, "{0} is not 3"
  %negated = hr.elementwise "neg"(%x) sizes(%n) : (tensor<?xf32>) -> tensor<?xf32>
  %y = hr.branch %which -> tensor<4xf32> {
    hr.check "Equal" %n, %four, "{0} is not 4"
    %reshaped = hr.reshape %negated : tensor<?xf32> -> tensor<4xf32>
    hr.yield %reshaped : tensor<4xf32>
  }, {
    hr.yield %z : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func @collectives
// CHECK:         hr.collective "AllReduce" "max"(
// CHECK:         hr.collective "AllGather"(
func.func @collectives(%x: tensor<2xf32>) -> tensor<4xf32> {
  %most = hr.collective "AllReduce" "max"(%x : tensor<2xf32>) mesh 0 [0] for "" -> tensor<2xf32>
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %all = hr.collective "AllGather"(%most : tensor<2xf32>) mesh 0 [0] range(%c4, %c0, %c0) for "" -> tensor<4xf32>
  return %all : tensor<4xf32>
}
