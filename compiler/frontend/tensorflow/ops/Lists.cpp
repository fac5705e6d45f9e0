// Tensor lists, and TensorFlow 1's tensor arrays and stacks, which are lists in local variables.

#include "compiler/frontend/tensorflow/ops/ArrayAccesses.h"
#include "compiler/frontend/tensorflow/ops/OpTable.h"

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

/// Fails the call if it takes any of `count` elements from a list that cannot know their shape.
void requireShapeOfElements(const List &list, const Size &count, const ElementShape &shape) {
  list.builder->require(Relation::AtMost, min(count, 1), list.knowsShape(shape),
                        "no element was ever set, and their shape is unknown");
}

Array getElement(const List &list, const Size &index, const ElementShape &shape) {
  // This tests 1 <= knowsShape. The index is added to both sides so that the message can name it.
  list.builder->require(Relation::AtMost, index, index + list.knowsShape(shape) - 1,
                        "element {0} was never set, and its shape is unknown");
  return list.get(index, shape);
}

Array gatherElements(const List &list, const Array &indices, const ElementShape &shape) {
  requireShapeOfElements(list, indices.elementCount(), shape);
  return list.gather(indices, shape);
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
  ElementShape shape = elementShapeOperand(op, 1);
  requireShapeOfElements(list, list.length, shape);
  return list.stack(shape);
}

Array lengthOf(const TfOp &op) {
  return sizeScalar(op.builder(), DType::Int32, List::of(op[0]).length);
}

OpDefs listOps() {
  return {
      {"EmptyTensorList", "element_shape, max_num_elements -> handle:variant",
       [](const TfOp &op) { return reserve(op, 0, 0).limitedTo(op.size(1)).bundle(); }},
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
       [](const TfOp &op) {
         return getElement(List::of(op[0]), op.size(1), elementShapeOperand(op, 2));
       }},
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
       [](const TfOp &op) {
         return gatherElements(List::of(op[0]), op[1], elementShapeOperand(op, 2));
       }},
      {"TensorListScatterIntoExistingList",
       "input_handle, tensor, indices -> output_handle:variant",
       [](const TfOp &op) { return List::of(op[0]).scatter(op[2], op[1], true).bundle(); }},
      {"TensorListStack",
       "input_handle, element_shape -> tensor:element_dtype",
       stackList,
       {{"num_elements", -1}}},
      {"TensorListConcatV2",
       "input_handle, element_shape, leading_dims -> tensor:element_dtype, lengths:int64",
       [](const TfOp &op) { return List::of(op[0]).concat(elementShapeOperand(op, 1), op[2]); }},
      {"TensorListConcat",
       "input_handle -> tensor:element_dtype, lengths:int64",
       [](const TfOp &op) {
         return List::of(op[0]).concat(shapeAttribute(op, "element_shape"),
                                       zeros(op.builder(), DType::Int64, Size(0)));
       },
       {{"element_shape", formats::Attribute{PartialShape()}}}},
      {"TensorListResize", "input_handle, size -> output_handle:variant",
       [](const TfOp &op) { return List::of(op[0]).resize(op.size(1)).bundle(); }},
  };
}

/// A tensor array's `flow` value exists only to order its ops, so any scalar will do.
Array flow(const TfOp &op) { return scalar(op.builder(), DType::Float32, 0); }

Results createArray(const TfOp &op) {
  List list = List::reserve(op.builder(), op.dtype("dtype"), shapeAttribute(op, "element_shape"),
                            op.size(0));
  list.type.grows = op.flag("dynamic_size");
  list.type.isUniform = op.flag("identical_element_shapes") && list.type.dtype != DType::Variant;
  list.type.clearsAfterRead = op.flag("clear_after_read");
  return {list.bundle(), flow(op)};
}

List zerosForGradients(const List &forward) {
  if (!forward.type.isBoxed || !forward.type.structure || forward.type.isUniform ||
      !isIn(forward.type.dtype, Numbers))
    return List::reserve(*forward.builder, forward.type.dtype, forward.elementShape(),
                         forward.length);
  return {forward.builder, forward.type, forward.length,
          zerosLikeBoxes(forward.usedRows(), forward.type.structure)};
}

/// Makes the array of gradients, which the last operand holds, as long as the array itself.
Results gradientArray(const TfOp &op) {
  List forward = List::of(op[0]);
  List list = isAbsent(op[2].value()) ? zerosForGradients(forward) : List::of(op[2]);
  list.type.accumulates = true;
  list.timesShown = 1;
  return {flow(op), list.resize(max(list.length, forward.length)).bundle()};
}

/// The operand at `position`, which `decompose-updates` adds if the array's accesses need checks.
std::optional<AccessRecord> recordOf(const TfOp &op, size_t position, const List &array) {
  if (position >= op.operandCount())
    return std::nullopt;
  return AccessRecord(op[position], array);
}

/// Ends the results of an op that reads the elements at `indices`.
Results afterReading(const TfOp &op, size_t recordPosition, const Array &indices,
                     const ElementShape &shape, Results results) {
  List array = List::of(op[0]);
  bool learnsShape = array.type.isUniform || array.type.dtype == DType::Variant;
  if (std::optional<AccessRecord> record = recordOf(op, recordPosition, array))
    results.push_back(
        record->read(indices, learnsShape ? array.knowsShape(shape) : array.declaresShape(shape)));
  return results;
}

/// The results of an op that has written the elements at `indices` of `array`.
Results afterWriting(const TfOp &op, const List &array, const Array &indices) {
  Results results = {flow(op), array.bundle()};
  if (std::optional<AccessRecord> record = recordOf(op, 4, array))
    results.push_back(record->write(indices));
  return results;
}

Array allIndicesOf(const List &list) { return iota(*list.builder, DType::Int32, list.length); }

Results readArray(const TfOp &op) {
  Array element = getElement(List::of(op[0]), op.size(1), std::nullopt);
  return afterReading(op, 3, reshape(op[1], {1}), std::nullopt, element);
}

Results gatherArray(const TfOp &op) {
  ElementShape shape = shapeAttribute(op, "element_shape");
  return afterReading(op, 3, op[1], shape, gatherElements(List::of(op[0]), op[1], shape));
}

Results concatArray(const TfOp &op) {
  ElementShape shape = shapeAttribute(op, "element_shape_except0");
  if (shape)
    shape->insert(shape->begin(), unknownSize);
  List array = List::of(op[0]);
  Results results = array.concat(shape, zeros(op.builder(), DType::Int64, Size(0)));
  return afterReading(op, 2, allIndicesOf(array), std::nullopt, results);
}

Results writeArray(const TfOp &op) {
  List array = List::of(op[0]);
  array = array.set(op.size(1), op[2], array.type.grows);
  return afterWriting(op, array, reshape(op[1], {1}));
}

Results scatterArray(const TfOp &op) {
  List array = List::of(op[0]);
  return afterWriting(op, array.scatter(op[1], op[2], array.type.grows), op[1]);
}

Results splitArray(const TfOp &op) {
  List array = List::of(op[0]), pieces = array.split(op[1], op[2]);
  if (!array.type.accumulates)
    op.builder().require(array.type.grows ? Relation::AtMost : Relation::Equal, array.length,
                         pieces.length, "an array of {0} elements cannot take {1} lengths");
  return afterWriting(op, pieces, allIndicesOf(pieces));
}

Results closeArray(const TfOp &op) {
  return op.operandCount() > 1 ? Results(AccessRecord(op[1], List::of(op[0])).close()) : Results();
}

OpDefs arrayOps() {
  formats::Attribute anyShape{PartialShape()};
  return {
      {"TensorArrayV3",
       "size -> handle:resource, flow:float32",
       createArray,
       {{"element_shape", anyShape},
        {"dynamic_size", false},
        {"clear_after_read", true},
        {"identical_element_shapes", false}},
       Effect::Writes},
      {"TensorArrayGradV3",
       "handle^, flow_in, gradients& -> grad_handle&:resource, flow_out:float32",
       gradientArray,
       {},
       Effect::Writes},
      {"TensorArrayReadV3",
       "handle^, index, flow_in, record*& -> value:dtype",
       readArray,
       {},
       Effect::Reads},
      {"TensorArrayGatherV3",
       "handle^, indices, flow_in, record*& -> value:dtype",
       gatherArray,
       {{"element_shape", anyShape}},
       Effect::Reads},
      {"TensorArrayConcatV3",
       "handle^, flow_in, record*& -> value:dtype, lengths:int64",
       concatArray,
       {{"element_shape_except0", anyShape}},
       Effect::Reads},
      {"TensorArraySizeV3", "handle^, flow_in -> size:int32", lengthOf, {}, Effect::Reads},
      {"TensorArrayWriteV3",
       "handle&, index, value, flow_in, record*& -> flow_out:float32",
       writeArray,
       {},
       Effect::Writes},
      {"TensorArrayScatterV3",
       "handle&, indices, value, flow_in, record*& -> flow_out:float32",
       scatterArray,
       {},
       Effect::Writes},
      {"TensorArraySplitV3",
       "handle&, value, lengths, flow_in, record*& -> flow_out:float32",
       splitArray,
       {},
       Effect::Writes},
      {"TensorArrayCloseV3", "handle^, record*& ->", closeArray, {}, Effect::Reads},

      {"StackV2",
       "max_size -> handle:resource",
       [](const TfOp &op) {
         // A stack of handles holds the tensor arrays themselves.
         DType dtype = op.dtype("elem_type");
         return List::reserve(op.builder(), dtype == DType::Resource ? DType::Variant : dtype,
                              std::nullopt, 0)
             .limitedTo(op.size(0))
             .bundle();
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
