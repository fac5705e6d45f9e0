// Ops that read a shape, change only the shape, or make a tensor from one.

#include "compiler/ops/OpTable.h"
#include "runtime/evaluator/Wide.h"

#include <cmath>

namespace headrace {
namespace {

using format::Relation;

Size productOfNonZero(ArrayRef<Size> sizes) {
  return productOf(llvm::filter_to_vector<4>(sizes, [](const Size &size) { return size != 0; }));
}

Array reshapeInferring(const TfOp &op) {
  Array x = op[0];
  Sizes shape = op.sizes(1);
  if (Size *inferred = llvm::find(shape, -1); inferred != shape.end()) {
    *inferred = 1;
    // Zeros on both sides cancel, so that [0, 6] can become [0, -1, 2].
    bool hasZero = llvm::is_contained(shape, 0);
    Size total = hasZero ? productOfNonZero(x.shape()) : x.elementCount(),
         others = productOfNonZero(shape);
    if (total.divide(others).second != 0)
      op.builder().assume(Relation::NotEqual, others, 0, "{0} is not 0");
    *inferred = floorDiv(total, others);
  }
  for (const Size &size : shape)
    op.builder().require(Relation::AtMost, 0, size,
                         "the new shape has the size {1}; only one size may be -1");
  op.builder().require(Relation::Equal, x.elementCount(), productOf(shape),
                       "cannot reshape " + describe(x.shape()) + ", with {0} elements, to " +
                           describe(op.sizes(1)));
  return reshape(x, shape);
}

Array expandDims(const TfOp &op) {
  Sizes shape = op[0].shape();
  shape.insert(shape.begin() + Array::normalizeAxis(op.number(1), op[0].rank() + 1), 1);
  return reshape(op[0], shape);
}

Array squeeze(const TfOp &op) {
  Array x = op[0];
  Axes listed = op.integers("squeeze_dims"), dropped;
  for (int64_t axis : listed) {
    op.builder().require(Relation::Equal, x.size(axis), 1,
                         "cannot squeeze dimension " + Twine(axis) + ", of size {0}");
    dropped.push_back(x.axis(axis));
  }
  for (int64_t axis = 0; listed.empty() && axis < x.rank(); ++axis) {
    if (x.size(axis) == 1)
      dropped.push_back(axis);
    else
      op.builder().assume(Relation::NotEqual, x.size(axis), 1, "{0} is not 1");
  }
  return reshape(x, pick(x.shape(), axesBelow(x.rank(), dropped)));
}

Array broadcastChecked(const TfOp &op) {
  Array x = op[0];
  Sizes shape = op.shape(1);
  std::string message = "cannot broadcast " + describe(x.shape()) + " to " + describe(shape);
  if (x.rank() > std::ssize(shape))
    throw Error(Fault::Input, message);
  for (auto [from, to] : llvm::zip(llvm::reverse(x.shape()), llvm::reverse(shape))) {
    op.builder().require(Relation::Broadcastable, from, to, message);
    op.builder().require(Relation::Equal, broadcastSize(from, to), to, message);
  }
  return broadcastTo(x, shape);
}

Array ensureShape(const TfOp &op) {
  Array x = op[0];
  auto shape = dyn_cast<tf::ShapeAttr>(op.attribute("shape"));
  if (!shape || !shape.getRanked())
    return x;
  requireRank(x, std::ssize(shape.getSizes()), "the input");
  for (auto [size, wanted] : llvm::zip(x.shape(), shape.getSizes()))
    if (ShapedType::isStatic(wanted))
      op.builder().require(Relation::Equal, size, wanted,
                           "the input has the size {0}; expected {1}");
  return x;
}

Size floatRangeLength(const TfOp &op) {
  auto operand = [&](size_t index) { return widened<double>(op.tensor(index))[0]; };
  double start = operand(0), limit = operand(1), step = operand(2), steps = (limit - start) / step;
  if (op[0].dtype() != DType::Float64)
    steps = static_cast<float>(limit - start) / static_cast<float>(step);
  if (!(steps >= 0 && steps < 0x1p62))
    fail(Fault::Input, "cannot count from {} to {} in steps of {}", start, limit, step);
  return static_cast<int64_t>(std::ceil(steps));
}

Array range(const TfOp &op) {
  for (const Array &operand : op.operands()) {
    requireRank(operand, 0, "a bound or step");
    requireSameType(operand, op[0]);
  }
  Size length;
  if (isIn(op[0].dtype(), Floats)) {
    length = floatRangeLength(op);
  } else {
    Size step = op.number(2), sign = op.number(2) < 0 ? -1 : 1,
         distance = (op.size(1) - op.size(0)) * sign;
    op.builder().require(Relation::NotEqual, step, 0, "the step is 0");
    op.builder().require(Relation::AtMost, 0, distance, "the step leads away from the limit");
    length = ceilDiv(distance, step * sign);
  }
  return iota(op.builder(), op[0].dtype(), length) * op[2] + op[0];
}

Array fill(const TfOp &op) {
  requireRank(op[1], 0, "the value");
  return broadcastTo(op[1], op.shape(0));
}

Results shapes(const TfOp &op) {
  Results results;
  for (const Array &x : op.operands())
    results.push_back(sizeVector(op.builder(), op.dtype("out_type"), x.shape()));
  return results;
}

OpDefs shapeOps() {
  std::vector<Default> int32Result = {{"out_type", DType::Int32}};
  return {
      {"Shape", "input? -> output:out_type", shapes, int32Result},
      {"ShapeN", "input*? -> output*N:out_type", shapes, int32Result},
      {"Size", "input? -> output:out_type",
       [](const TfOp &op) {
         return sizeScalar(op.builder(), op.dtype("out_type"), op[0].elementCount());
       },
       int32Result},
      {"Rank", "input? -> output:int32",
       [](const TfOp &op) { return sizeScalar(op.builder(), DType::Int32, op[0].rank()); }},
      {"EnsureShape", "input -> output:T", ensureShape},
      {"Reshape", "tensor, shape! -> output:T", reshapeInferring},
      {"ExpandDims", "input, dim! -> output:T", expandDims},
      {"Squeeze", "input -> output:T", squeeze, {{"squeeze_dims", std::vector<int64_t>()}}},
      {"BroadcastTo", "input, shape! -> output:T", broadcastChecked},
      {"Fill", "dims!, value -> output:T", fill},
      {"ZerosLike", "x? -> y:T",
       [](const TfOp &op) { return broadcastTo(op[0].scalar(0), op[0].shape()); }},
      {"OnesLike", "x? -> y:T",
       [](const TfOp &op) { return broadcastTo(op[0].scalar(1), op[0].shape()); }},
      {"Range", "start!, limit!, delta! -> output:Tidx", range, {{"Tidx", DType::Int32}}},
  };
}

const OpFamily family(Tier::ReductionsAndLayout, shapeOps);

} // namespace
} // namespace headrace
