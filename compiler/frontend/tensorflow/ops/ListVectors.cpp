#include "compiler/frontend/tensorflow/ops/ListVectors.h"

#include "compiler/frontend/tensorflow/ops/Composing.h"
#include "compiler/frontend/tensorflow/ops/List.h"

namespace headrace {
namespace {

constexpr StringLiteral listVectorKind = "list_vector";

bool isListVector(const Array &x) { return bundleOf(x.value(), listVectorKind); }

SmallVector<Array> listsIn(const Array &x) {
  if (!isListVector(x))
    fail(Fault::Unsupported, "its input must be a tf.stack of single lists");
  return partsOf(x);
}

/// The list that a StridedSlice or a GatherV2 picks: the op picks among the lists' positions.
Array pickedList(const TfOp &op, StringRef name) {
  SmallVector<Array> lists = listsIn(op[0]), operands = op.operands();
  operands[0] =
      sizeVector(op.builder(), DType::Int32, Sizes(ArrayRef(axesBelow(std::ssize(lists)))));
  Array place = rewriteAs(op, name, operands, op.source()->getAttrs())[0];
  std::optional<Tensor> known = op.builder().valueOf(place.value());
  if (!known || known->rank() > 0)
    fail(Fault::Unsupported, "it must pick one list, by an index that is known when compiling");
  return lists[known->elements<int32_t>()[0]];
}

List listOfElementType(const TfOp &op, const Array &bundle) {
  List list = List::of(bundle);
  if (list.type.dtype != op.dtype("element_dtype"))
    fail(Fault::Input, "a list holds {}; expected {}", nameOf(list.type.dtype),
         nameOf(op.dtype("element_dtype")));
  return list;
}

Array pushToEach(const TfOp &op) {
  SmallVector<Array> lists = listsIn(op[0]);
  Sizes shape = op[1].shape();
  shape[op[1].axis(0)] = std::ssize(lists);
  Array rows = requireShape(op[1], shape, "the tensor");
  for (auto [row, list] : llvm::enumerate(lists)) {
    Array element = sliceAxis(rows, 0, static_cast<int64_t>(row), 1);
    list =
        listOfElementType(op, list).push(reshape(element, ArrayRef(shape).drop_front())).bundle();
  }
  return makeBundle(op.builder(), listVectorKind, lists);
}

Array joinTwoLists(const TfOp &op, const Array &a, const Array &b) {
  List first = listOfElementType(op, a), second = listOfElementType(op, b);
  List all = first.resize(first.length + second.length);
  if (!second.rows)
    return all.bundle();
  if (second.type.isBoxed) {
    all = first.boxed();
    all.type = join(all.type, second.type);
    all.rows = concat({all.usedRows(), second.usedRows()}, 0);
    all.length += second.length;
    all.timesShown += second.timesShown;
    return all.bundle();
  }
  Array places = iota(op.builder(), DType::Int32, second.length) +
                 sizeScalar(op.builder(), DType::Int32, first.length);
  return all.scatter(places, second.usedRows(), /*mayGrow=*/false).bundle();
}

Array joinEachPair(const TfOp &op) {
  if (!isListVector(op[0]))
    return joinTwoLists(op, op[0], op[1]);
  SmallVector<Array> lists = listsIn(op[0]), others = listsIn(op[1]);
  if (lists.size() != others.size())
    fail(Fault::Input, "its inputs have {} and {} lists", lists.size(), others.size());
  for (auto [list, other] : llvm::zip(lists, others))
    list = joinTwoLists(op, list, other);
  return makeBundle(op.builder(), listVectorKind, lists);
}

OpDefs listVectorOps() {
  return {
      {"TensorListPushBackBatch", "input_handles, tensor -> output_handles:variant", pushToEach},
      {"TensorListConcatLists", "input_a, input_b -> output:variant", joinEachPair}};
}

const OpFamily listVectorFamily(Tier::ReductionsAndLayout, listVectorOps);

} // namespace

std::optional<Results> rewriteListVector(const TfOp &op, StringRef name) {
  SmallVector<Array> operands = op.operands();
  auto isList = [](const Array &x) -> bool { return bundleOf(x.value(), listKind); };
  if (name == "Pack" && !operands.empty() && llvm::all_of(operands, isList)) {
    Array::normalizeAxis(op.integer("axis"), 1);
    return makeBundle(op.builder(), listVectorKind, operands);
  }
  if (llvm::none_of(operands, isListVector) ||
      llvm::is_contained(
          {"Identity", "IdentityN", "TensorListPushBackBatch", "TensorListConcatLists"}, name))
    return std::nullopt;
  if (name == "StridedSlice" || name == "GatherV2")
    return pickedList(op, name);
  if (name != "Unpack")
    fail(Fault::Unsupported, "the op does not take a vector of lists");
  Array::normalizeAxis(op.integer("axis"), 1);
  return listsIn(op[0]);
}

} // namespace headrace
