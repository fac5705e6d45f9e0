// RUN: headrace-opt %s --freeze-variables | FileCheck %s

!handle = tensor<*x!tf_type.resource>

// CHECK-LABEL: func @a_variable_that_is_only_read
// CHECK-NEXT:    %[[W:.*]] = hr.weight "w" : tensor<3xf32>
// CHECK-NEXT:    "tf.ReadVariableOp"(%[[W]])
func.func @a_variable_that_is_only_read() -> tensor<*xf32> {
  %h = "tf.VarHandleOp"() {hr.saved_value = "w", hr.saved_type = tensor<3xf32>} : () -> !handle
  %v = "tf.ReadVariableOp"(%h) : (!handle) -> tensor<*xf32>
  return %v : tensor<*xf32>
}

// CHECK-LABEL: func @one_written_through_another_handle_stays
// CHECK-NOT:     hr.weight
func.func @one_written_through_another_handle_stays(%x: tensor<3xf32>) -> tensor<*xf32> {
  %h = "tf.VarHandleOp"() {hr.saved_value = "w", hr.saved_type = tensor<3xf32>} : () -> !handle
  %g = "tf.VarHandleOp"() {hr.saved_value = "w", hr.saved_type = tensor<3xf32>} : () -> !handle
  %alias = "tf.Identity"(%g) : (!handle) -> !handle
  "tf.AssignVariableOp"(%alias, %x) : (!handle, tensor<3xf32>) -> ()
  %v = "tf.ReadVariableOp"(%h) : (!handle) -> tensor<*xf32>
  return %v : tensor<*xf32>
}
