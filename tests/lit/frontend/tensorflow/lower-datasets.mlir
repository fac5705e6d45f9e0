// RUN: headrace-opt %s --lower-datasets --symbol-dce --split-input-file --verify-diagnostics | FileCheck %s

!f = tensor<*xf32>
!v = tensor<*x!tf_type.variant>

// CHECK-LABEL: func @a_reduction_is_a_loop
// CHECK-NOT:     Dataset
// CHECK:         "tf.WhileRegion"
// CHECK:           "tf.IfRegion"
// CHECK:             %[[ROW:.*]] = "tf.GatherV2"
// CHECK:             "tf.Mul"(%{{.*}}, %[[ROW]])
// CHECK-NOT:     Dataset
func.func @a_reduction_is_a_loop(%x: !f, %one: !f) -> !f {
  %rows = "tf.TensorSliceDataset"(%x) {Toutput_types = [f32]} : (!f) -> !v
  %y = "tf.ReduceDataset"(%rows, %one) {f = @times, output_types = [f32]} : (!v, !f) -> !f
  return %y : !f
}
func.func private @times(%product: !f, %row: !f) -> !f {
  %next = "tf.Mul"(%product, %row) : (!f, !f) -> !f
  return %next : !f
}

// -----

!f = tensor<*xf32>
!v = tensor<*x!tf_type.variant>

// CHECK-LABEL: func @a_function_without_datasets_stays
// CHECK-NEXT:    "tf.Neg"
// CHECK-NEXT:    return
func.func @a_function_without_datasets_stays(%x: !f) -> !f {
  %y = "tf.Neg"(%x) : (!f) -> !f
  return %y : !f
}

// -----

!f = tensor<*xf32>
!v = tensor<*x!tf_type.variant>

// expected-error @below {{must be used up in the call that makes it}}
module {
  func.func @a_dataset_cannot_be_returned(%x: !f) -> !v {
    %rows = "tf.TensorSliceDataset"(%x) {Toutput_types = [f32]} : (!f) -> !v
    return %rows : !v
  }
}
