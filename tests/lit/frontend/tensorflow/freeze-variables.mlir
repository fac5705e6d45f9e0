// RUN: headrace-opt %s --freeze-variables | FileCheck %s

!handle = tensor<*x!tf_type.resource>

// CHECK-LABEL: func @a_variable_that_is_only_read
// CHECK-NEXT:    %[[W:.*]] = hr.weight variable "w" : tensor<3xf32>
// CHECK-NEXT:    return %[[W]]
func.func @a_variable_that_is_only_read() -> tensor<*xf32> {
  %h = "tf.VarHandleOp"() {hr.variable = "w", hr.saved_type = tensor<3xf32>} : () -> !handle
  %v = "tf.ReadVariableOp"(%h) : (!handle) -> tensor<*xf32>
  return %v : tensor<*xf32>
}

// CHECK-LABEL: func @one_that_is_written_stays
// CHECK-NOT:     hr.weight
func.func @one_that_is_written_stays(%x: tensor<3xf32>) -> tensor<*xf32> {
  %h = "tf.VarHandleOp"() {hr.variable = "w", hr.saved_type = tensor<3xf32>} : () -> !handle
  "tf.AssignVariableOp"(%h, %x) : (!handle, tensor<3xf32>) -> ()
  %v = "tf.ReadVariableOp"(%h) : (!handle) -> tensor<*xf32>
  return %v : tensor<*xf32>
}

// CHECK-LABEL: func @so_does_one_that_another_signature_writes
// CHECK-NOT:     hr.weight
func.func @so_does_one_that_another_signature_writes() -> tensor<*xf32> {
  %h = "tf.VarHandleOp"() {hr.mutable, hr.variable = "w", hr.saved_type = tensor<3xf32>} : () -> !handle
  %v = "tf.ReadVariableOp"(%h) : (!handle) -> tensor<*xf32>
  return %v : tensor<*xf32>
}

// CHECK-LABEL: func @a_module_hands_one_back_and_changes_another
// CHECK:         hr.weight variable "kept"
// CHECK:         %[[H:.*]] = "tf.VarHandleOp"() {{.*}}"changed"
// CHECK-NOT:     AssignVariableOp
// CHECK:         "tf.AssignVariableOp"(%[[H]],
// CHECK-NEXT:    return
func.func @a_module_hands_one_back_and_changes_another() {
  %h = "tf.VarHandleOp"() {hr.variable = "kept", hr.saved_type = tensor<3xf32>} : () -> !handle
  %g = "tf.VarHandleOp"() {hr.variable = "changed", hr.saved_type = tensor<3xf32>} : () -> !handle
  %v = "tf.ReadVariableOp"(%h) : (!handle) -> tensor<*xf32>
  %w = "tf.ReadVariableOp"(%g) : (!handle) -> tensor<*xf32>
  %r:2 = "tf.XlaCallModule"(%v, %w) {_forwarded = array<i64: -1, 0>} : (tensor<*xf32>, tensor<*xf32>) -> (tensor<*xf32>, tensor<*xf32>)
  %same = "tf.Identity"(%r#1) : (tensor<*xf32>) -> tensor<*xf32>
  "tf.AssignVariableOp"(%h, %same) : (!handle, tensor<*xf32>) -> ()
  "tf.AssignVariableOp"(%g, %r#0) : (!handle, tensor<*xf32>) -> ()
  return
}
