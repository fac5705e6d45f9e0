// Tensor lists, and TensorFlow 1's tensor arrays and stacks, which are lists in local variables.

#include "compiler/ops/List.h"
#include "compiler/ops/OpTable.h"

namespace headrace {
namespace {

using format::Relation;

ElementShape elementShapeOperand(const TfOp &op, size_t index) {
  return op[index].rank() == 0 ? ElementShape() : op.sizes(index);
}

ElementShape shapeAttribute(const TfOp &op, StringRef name) {
  PartialShape shape = op.partialShape(name);
  return shape ? ElementShape(ArrayRef(*shape)) : std::nullopt;
}

List reserve(const TfOp &op, size_t shapeIndex, const Size &length) {
  return List::reserve(op.builder(), op.dtype("element_dtype"), elementShapeOperand(op, shapeIndex),
                       length);
}

Array fromTensor(const TfOp &op) {
  Size length = op[0].size(0);
  return reserve(op, 1, length)
      .scatter(iota(op.builder(), DType::Int32, length), op[0], /*mayGrow=*/false)
      .bundle();
}

/// The list without its last element, and that element.
Results pop(const Array &bundle, const ElementShape &shape) {
  List list = List::of(bundle);
  bundle.builder().require(Relation::AtMost, 1, list.length, "there is no element to pop");
  Array last = list.get(list.length - 1, shape);
  list.length = max(list.length - 1, 0);
  return {list.bundle(), last};
}

Array elementShape(const TfOp &op) {
  ElementShape shape = List::of(op[0]).elementShape();
  return shape ? sizeVector(op.builder(), op.dtype("shape_type"), *shape)
               : sizeScalar(op.builder(), op.dtype("shape_type"), unknownSize);
}

Array stackList(const TfOp &op) {
  List list = List::of(op[0]);
  if (int64_t count = op.integer("num_elements"); count != -1) {
    op.builder().require(Relation::Equal, list.length, count,
                         "the list has {0} elements; expected {1}");
    list.length = count;
  }
  return list.stack(elementShapeOperand(op, 1));
}

Array lengthOf(const TfOp &op) {
  return sizeScalar(op.builder(), DType::Int32, List::of(op[0]).length);
}

OpDefs listOps() {
  return {
      {"EmptyTensorList", "element_shape, max_num_elements -> handle:variant",
       [](const TfOp &op) { return reserve(op, 0, 0).bundle(); }},
      {"TensorListReserve", "element_shape, num_elements -> handle:variant",
       [](const TfOp &op) { return reserve(op, 0, op.size(1)).bundle(); }},
      {"TensorListFromTensor", "tensor, element_shape -> output_handle:variant", fromTensor},
      {"TensorListScatter", "tensor, indices, element_shape -> output_handle:variant",
       [](const TfOp &op) { return reserve(op, 2, 0).scatter(op[1], op[0], true).bundle(); }},
      {"TensorListScatterV2",
       "tensor, indices, element_shape, num_elements -> output_handle:variant",
       [](const TfOp &op) {
         return reserve(op, 2, max(op.size(3), 0)).scatter(op[1], op[0], true).bundle();
       }},
      {"TensorListSplit", "tensor, element_shape, lengths -> output_handle:variant",
       [](const TfOp &op) { return reserve(op, 1, 0).split(op[0], op[2]).bundle(); }},
      {"TensorListPushBack", "input_handle, tensor -> output_handle:variant",
       [](const TfOp &op) { return List::of(op[0]).push(op[1]).bundle(); }},
      {"TensorListPopBack",
       "input_handle, element_shape -> output_handle:variant, tensor:element_dtype",
       [](const TfOp &op) { return pop(op[0], elementShapeOperand(op, 1)); }},
      {"TensorListGetItem", "input_handle, index, element_shape -> item:element_dtype",
       [](const TfOp &op) { return List::of(op[0]).get(op.size(1), elementShapeOperand(op, 2)); }},
      {"TensorListSetItem",
       "input_handle, index, item -> output_handle:variant",
       [](const TfOp &op) {
         bool mayGrow = op.flag("resize_if_index_out_of_bounds");
         return List::of(op[0]).set(op.size(1), op[2], mayGrow).bundle();
       },
       {{"resize_if_index_out_of_bounds", false}}},
      {"TensorListLength", "input_handle -> length:int32", lengthOf},
      {"TensorListElementShape", "input_handle -> element_shape:shape_type", elementShape},
      {"TensorListGather", "input_handle, indices, element_shape -> values:element_dtype",
       [](const TfOp &op) { return List::of(op[0]).gather(op[1], elementShapeOperand(op, 2)); }},
      {"TensorListScatterIntoExistingList",
       "input_handle, tensor, indices -> output_handle:variant",
       [](const TfOp &op) { return List::of(op[0]).scatter(op[2], op[1], true).bundle(); }},
      {"TensorListStack",
       "input_handle, element_shape -> tensor:element_dtype",
       stackList,
       {{"num_elements", -1}}},
      {"TensorListConcatV2",
       "input_handle, element_shape, leading_dims -> tensor:element_dtype, lengths:int64",
       [](const TfOp &op) { return List::of(op[0]).concat(elementShapeOperand(op, 1)); }},
      {"TensorListResize", "input_handle, size -> output_handle:variant",
       [](const TfOp &op) { return List::of(op[0]).resize(op.size(1)).bundle(); }},
  };
}

/// A tensor array's flow only orders its ops.
Array flow(const TfOp &op) { return scalar(op.builder(), DType::Float32, 0); }

Results createArray(const TfOp &op) {
  List list = List::reserve(op.builder(), op.dtype("dtype"), shapeAttribute(op, "element_shape"),
                            op.size(0));
  list.type.grows = op.flag("dynamic_size");
  return {list.bundle(), flow(op)};
}

/// Makes the array of gradients, which the last operand holds, as long as the array itself.
Results gradientArray(const TfOp &op) {
  List forward = List::of(op[0]);
  List list = isAbsent(op[2].value()) ? List::reserve(op.builder(), forward.type.dtype,
                                                      forward.elementShape(), forward.length)
                                      : List::of(op[2]);
  list.type.accumulates = true;
  return {flow(op), list.resize(max(list.length, forward.length)).bundle()};
}

Results concatArray(const TfOp &op) {
  ElementShape shape = shapeAttribute(op, "element_shape_except0");
  if (shape)
    shape->insert(shape->begin(), unknownSize);
  return List::of(op[0]).concat(shape);
}

OpDefs arrayOps() {
  formats::Attribute anyShape{PartialShape()};
  return {
      {"TensorArrayV3",
       "size -> handle:resource, flow:float32",
       createArray,
       {{"element_shape", anyShape}, {"dynamic_size", false}},
       Effect::Writes},
      {"TensorArrayGradV3",
       "handle^, flow_in, gradients& -> grad_handle&:resource, flow_out:float32",
       gradientArray,
       {},
       Effect::Writes},
      {"TensorArrayReadV3",
       "handle^, index, flow_in -> value:dtype",
       [](const TfOp &op) { return List::of(op[0]).get(op.size(1), std::nullopt); },
       {},
       Effect::Reads},
      {"TensorArrayGatherV3",
       "handle^, indices, flow_in -> value:dtype",
       [](const TfOp &op) {
         return List::of(op[0]).gather(op[1], shapeAttribute(op, "element_shape"));
       },
       {{"element_shape", anyShape}},
       Effect::Reads},
      {"TensorArrayConcatV3",
       "handle^, flow_in -> value:dtype, lengths:int64",
       concatArray,
       {{"element_shape_except0", anyShape}},
       Effect::Reads},
      {"TensorArraySizeV3", "handle^, flow_in -> size:int32", lengthOf, {}, Effect::Reads},
      {"TensorArrayWriteV3",
       "handle&, index, value, flow_in -> flow_out:float32",
       [](const TfOp &op) {
         List list = List::of(op[0]);
         return Results{flow(op), list.set(op.size(1), op[2], list.type.grows).bundle()};
       },
       {},
       Effect::Writes},
      {"TensorArrayScatterV3",
       "handle&, indices, value, flow_in -> flow_out:float32",
       [](const TfOp &op) {
         List list = List::of(op[0]);
         return Results{flow(op), list.scatter(op[1], op[2], list.type.grows).bundle()};
       },
       {},
       Effect::Writes},
      {"TensorArraySplitV3",
       "handle&, value, lengths, flow_in -> flow_out:float32",
       [](const TfOp &op) {
         return Results{flow(op), List::of(op[0]).split(op[1], op[2]).bundle()};
       },
       {},
       Effect::Writes},
      {"TensorArrayCloseV3",
       "handle^ ->",
       [](const TfOp &) { return Results(); },
       {},
       Effect::Reads},

      {"StackV2",
       "max_size -> handle:resource",
       [](const TfOp &op) {
         return List::reserve(op.builder(), op.dtype("elem_type"), std::nullopt, 0).bundle();
       },
       {},
       Effect::Writes},
      {"StackPushV2",
       "handle&, elem -> output:T",
       [](const TfOp &op) { return Results{op[1], List::of(op[0]).push(op[1]).bundle()}; },
       {},
       Effect::Writes},
      {"StackPopV2",
       "handle& -> elem:elem_type",
       [](const TfOp &op) {
         Results popped = pop(op[0], std::nullopt);
         return Results{popped[1], popped[0]};
       },
       {},
       Effect::Writes},
      {"StackCloseV2", "handle^ ->", [](const TfOp &) { return Results(); }, {}, Effect::Reads},
  };
}

const OpFamily lists(Tier::ReductionsAndLayout, listOps);
const OpFamily arrays(Tier::ReductionsAndLayout, arrayOps);

} // namespace
} // namespace headrace
