// RUN: headrace-opt %s --split-composites --simplify-primitives | FileCheck %s

!any = tensor<*xf32>

// CHECK-LABEL: func @a_convolution_takes_its_padding
// CHECK-NOT:     hr.pad
// CHECK:         hr.convolve %arg0, %arg1 {{.*}} padding(%c1{{.*}}, %c2{{[^)]*}}) :
func.func @a_convolution_takes_its_padding(%x: tensor<1x8x8x4xf32>, %w: tensor<3x3x4x4xf32>) -> !any {
  %amounts = "tf.Const"() {value = dense<[[0, 0], [1, 1], [2, 0], [0, 0]]> : tensor<4x2xi32>} : () -> tensor<4x2xi32>
  %padded = "tf.Pad"(%x, %amounts) : (tensor<1x8x8x4xf32>, tensor<4x2xi32>) -> !any
  %y = "tf.Conv2D"(%padded, %w) {strides = [1, 1, 1, 1], padding = "VALID"} : (!any, tensor<3x3x4x4xf32>) -> !any
  return %y : !any
}

// The zeros could win, so they stay as a floor under the windows that reach them.
// CHECK-LABEL: func @a_max_pool_takes_its_padding
// CHECK-NOT:     hr.pad
// CHECK:         %[[Y:.*]] = hr.pool "max" %arg0
// CHECK:         hr.elementwise "max"(%[[Y]],
func.func @a_max_pool_takes_its_padding(%x: tensor<1x8x8x4xf32>) -> !any {
  %amounts = "tf.Const"() {value = dense<[[0, 0], [1, 1], [1, 1], [0, 0]]> : tensor<4x2xi32>} : () -> tensor<4x2xi32>
  %padded = "tf.Pad"(%x, %amounts) : (tensor<1x8x8x4xf32>, tensor<4x2xi32>) -> !any
  %y = "tf.MaxPool"(%padded) {ksize = [1, 3, 3, 1], strides = [1, 2, 2, 1], padding = "VALID"} : (!any) -> !any
  return %y : !any
}

// CHECK-LABEL: func @a_product_takes_transposes_on_both_sides
// CHECK-NEXT:    hr.contract %arg0 [0, 1, 3], %arg1 [1, 3, 2] : {{.*}} -> tensor<5x2x7xf32>
// CHECK-NEXT:    return
func.func @a_product_takes_transposes_on_both_sides(%a: tensor<5x2x3xf32>, %b: tensor<2x3x7xf32>) -> !any {
  %order = "tf.Const"() {value = dense<[1, 0, 2]> : tensor<3xi32>} : () -> tensor<3xi32>
  %heads = "tf.Transpose"(%a, %order) : (tensor<5x2x3xf32>, tensor<3xi32>) -> !any
  %product = "tf.BatchMatMulV2"(%heads, %b) : (!any, tensor<2x3x7xf32>) -> !any
  %y = "tf.Transpose"(%product, %order) : (!any, tensor<3xi32>) -> !any
  return %y : !any
}

// CHECK-LABEL: func @a_max_pool_of_integers_takes_its_padding
// CHECK-NOT:     hr.pad
// CHECK:         %[[Y:.*]] = hr.pool "max" %arg0
// CHECK:         hr.elementwise "max"(%[[Y]],
func.func @a_max_pool_of_integers_takes_its_padding(%x: tensor<1x8x8x4xi32>) -> tensor<*xi32> {
  %amounts = "tf.Const"() {value = dense<[[0, 0], [1, 1], [1, 1], [0, 0]]> : tensor<4x2xi32>} : () -> tensor<4x2xi32>
  %padded = "tf.Pad"(%x, %amounts) : (tensor<1x8x8x4xi32>, tensor<4x2xi32>) -> tensor<*xi32>
  %y = "tf.MaxPool"(%padded) {ksize = [1, 3, 3, 1], strides = [1, 2, 2, 1], padding = "VALID"} : (tensor<*xi32>) -> tensor<*xi32>
  return %y : tensor<*xi32>
}

// CHECK-LABEL: func @a_maximum_shares_the_reshape_of_its_operand
// CHECK:         %[[X:.*]] = hr.reshape %arg0
// CHECK:         hr.reduce "max" %[[X]] axes [2]
// CHECK:         return {{.*}}, %[[X]] :
func.func @a_maximum_shares_the_reshape_of_its_operand(%x: tensor<3x8x1xf32>) -> (!any, !any) {
  %axis = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %shape = "tf.Const"() {value = dense<[1, 3, 8]> : tensor<3xi32>} : () -> tensor<3xi32>
  %largest = "tf.Max"(%x, %axis) : (tensor<3x8x1xf32>, tensor<i32>) -> !any
  %moved = "tf.Reshape"(%x, %shape) : (tensor<3x8x1xf32>, tensor<3xi32>) -> !any
  return %largest, %moved : !any, !any
}
