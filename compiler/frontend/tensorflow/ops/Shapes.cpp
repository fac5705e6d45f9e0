// Ops that read a shape, change only the shape, or make a tensor from one.

#include "compiler/frontend/tensorflow/ops/Arranging.h"
#include "compiler/frontend/tensorflow/ops/Choice.h"
#include "compiler/frontend/tensorflow/ops/Formulas.h"
#include "compiler/ir/Entry.h"

namespace headrace {
namespace {

using format::Relation;

/// What a size of -1 stands for. Zeros on both sides cancel, so that [0, 6] can become [0, -1, 2].
Size inferredSize(const Array &x, ArrayRef<Size> others) {
  auto productOfNonZero = [](ArrayRef<Size> sizes) {
    return productOf(llvm::filter_to_vector<4>(sizes, [](const Size &size) { return size != 0; }));
  };
  Size total = llvm::is_contained(others, 0) ? productOfNonZero(x.shape()) : x.elementCount(),
       divisor = productOfNonZero(others);
  bool isEarly = llvm::none_of(others, isDataDependent);
  if (total.divide(divisor).second == 0 && (isEarly || total != 0))
    return floorDiv(total, divisor);
  if (isEarly) {
    x.builder().assume(Relation::NotEqual, divisor, 0,
                       "a size of -1 is beside the sizes {2}, which leave no elements", {others});
    return floorDiv(total, divisor);
  }

  Size hasZero;
  total = divisor = 1;
  for (const Size &size : others) {
    hasZero = max(hasZero, isBelow(max(size, 0 - size), 1));
    divisor *= max(size, 1);
  }
  for (const Size &size : x.shape())
    total *= provablyAtMost(1, size) ? size : max(size, hasZero);
  return floorDiv(total, divisor);
}

Array reshapeInferring(const TfOp &op) {
  Array x = op[0];
  GraphBuilder &builder = op.builder();
  Sizes given = op.sizes(1), shape = given;
  constexpr StringLiteral message = "cannot reshape {2}, with {0} elements, to {3}";
  auto allBut = [&](size_t axis) {
    return pick(given, axesBelow(std::ssize(given), static_cast<int64_t>(axis)));
  };
  if (std::optional<size_t> inferred = findInferred(builder, given)) {
    shape[*inferred] = inferredSize(x, allBut(*inferred));
  } else {
    for (auto [axis, size] : llvm::enumerate(shape)) {
      if (!hasDataDependentSign(size))
        continue;
      Size only = inferredSize(x, allBut(axis));
      size = size == only ? only : orInferred(builder, size, only);
      // If no other size can be 0, the element count fixes this size, which may make it static.
      if (llvm::all_of(allBut(axis), [](const Size &other) { return provablyAtMost(1, other); }))
        builder.require(Relation::Equal, x.elementCount(),
                        std::exchange(size, only) * productOf(allBut(axis)), message,
                        {x.shape(), given});
    }
  }
  for (const Size &size : shape)
    builder.require(Relation::AtMost, 0, size,
                    "the new shape has the size {1}; only one size may be -1");
  builder.require(Relation::Equal, x.elementCount(), productOf(shape), message, {x.shape(), given});
  return reshape(x, shape);
}

Array expandDims(const TfOp &op) {
  Sizes shape = op[0].shape();
  shape.insert(shape.begin() + Array::normalizeAxis(op.number(1), op[0].rank() + 1), 1);
  return reshape(op[0], shape);
}

/// 1 if they are equal, else 0.
Size isSame(const Size &a, const Size &b) { return min(isBelow(a, b + 1), isBelow(b, a + 1)); }

/// The sizes of `shape` that are not 1, given that exactly `dropped` of the unknown ones are.
Sizes sizesOtherThanOne(ArrayRef<Size> shape, int64_t dropped) {
  int64_t unknown = std::ssize(symbolicSizesOf(shape)), unknownBefore = 0;
  Sizes sizes(shape.size() - dropped);
  Size droppedBefore;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    bool isUnknown = !size.number();
    Size isDropped = isSame(size, 1);
    int64_t fewest = std::max<int64_t>(dropped - (unknown - unknownBefore - isUnknown), 0);
    int64_t most = std::min(dropped, unknownBefore);
    // If the axis is kept, it moves forward by the number of those before it that are not.
    bool isCertain = fewest == most && !isUnknown;
    for (int64_t moved = fewest; moved <= most; ++moved) {
      sizes[axis - moved] +=
          isCertain ? size : size * isSame(droppedBefore, moved) * max(1 - isDropped, 0);
    }
    droppedBefore += isDropped;
    unknownBefore += isUnknown;
  }
  return sizes;
}

/// Drops every size of 1, so the rank depends on each size that is unknown.
Array squeezeAll(const TfOp &op) {
  Array x = op[0];
  GraphBuilder &builder = op.builder();
  bool mayGuess = !op.source()->getParentOfType<ModuleOp>()->hasAttr(anyRankAttr) &&
                  llvm::none_of(x.shape(), isDataDependent);
  Sizes shape = llvm::filter_to_vector<4>(x.shape(), [](const Size &size) { return size != 1; });
  Choice choice{0, {makeView(x, shape)}};
  for (auto [axis, size] : llvm::enumerate(x.shape())) {
    if (decide(Relation::Equal, size, 1))
      continue;
    if (mayGuess) {
      builder.assume(Relation::NotEqual, size, 1,
                     "dimension " + Twine(axis) +
                         " of the shape {2} has the size 1, so whether it is dropped depends on "
                         "the call; name the axes to squeeze",
                     {x.shape()});
      op.source()->getParentOfType<func::FuncOp>()->setAttr(speculatedAttr,
                                                            builder.raw().getUnitAttr());
    } else {
      choice.selector += isSame(size, 1);
      choice.alternatives.push_back(
          makeView(x, sizesOtherThanOne(shape, std::ssize(choice.alternatives))));
    }
  }
  return choice.bundle();
}

Array squeeze(const TfOp &op) {
  Array x = op[0];
  Axes dropped;
  for (int64_t axis : op.integers("squeeze_dims")) {
    op.builder().require(Relation::Equal, x.size(axis), 1,
                         "cannot squeeze dimension " + Twine(axis) + ", of size {0}");
    dropped.push_back(x.axis(axis));
  }
  return dropped.empty() ? squeezeAll(op)
                         : reshape(x, pick(x.shape(), axesBelow(x.rank(), dropped)));
}

Array ensureShape(const TfOp &op) {
  Array x = op[0];
  requirePartialShape(x, op.partialShape("shape"), "the input");
  return x;
}

Size floatRangeLength(const TfOp &op) {
  Array steps = (op[1] - op[0]) / op[2];
  Array length = select(steps >= 0, convert(ceil(steps), DType::Int64), -1);
  Size size = op.builder().readSizes(length.value()).front();
  op.builder().require(Relation::AtMost, 0, size, "the step does not lead to the limit");
  return size;
}

Size integerRangeLength(const TfOp &op) {
  Size step = op.size(2), sign = 1 - isBelow(step, 0) * 2,
       distance = (op.size(1) - op.size(0)) * sign;
  op.builder().require(Relation::NotEqual, step, 0, "the step is 0");
  op.builder().require(Relation::AtMost, 0, distance,
                       "the step {2} leads away from the limit {3}, starting at {4}",
                       {step, op.size(1), op.size(0)});
  return ceilDiv(distance, max(max(step, 0 - step), 1));
}

Array range(const TfOp &op) {
  for (const Array &operand : op.operands()) {
    requireRank(operand, 0, "a bound or step");
    requireSameType(operand, op[0]);
  }
  Size length = isIn(op[0].dtype(), Floats) ? floatRangeLength(op) : integerRangeLength(op);
  return iota(op.builder(), op[0].dtype(), length) * op[2] + op[0];
}

Array evenlySpaced(const TfOp &op) {
  Array start = requireShape(op[0], {}, "start"), stop = requireShape(op[1], {}, "stop");
  requireType(start, Floats);
  Size count = op.size(2);
  op.builder().require(Relation::AtMost, 1, count, "num is {1}; expected at least 1");
  Array steps = iota(op.builder(), start.dtype(), count),
        last = sizeScalar(op.builder(), start.dtype(), count - 1);
  return select(equal(steps, 0), start,
                select(equal(steps, last), stop, start + (stop - start) / last * steps));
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
      {"BroadcastTo", "input, shape! -> output:T",
       [](const TfOp &op) { return broadcastChecked(op[0], op.shape(1)); }},
      {"Fill", "dims!, value -> output:T", fill},
      {"ZerosLike", "x? -> y:T",
       [](const TfOp &op) { return zeros(op.builder(), op[0].dtype(), op[0].shape()); }},
      {"Empty", "shape! -> output:dtype",
       [](const TfOp &op) { return zeros(op.builder(), op.dtype("dtype"), op.shape(0)); }},
      {"OnesLike", "x? -> y:T",
       [](const TfOp &op) { return broadcastTo(op[0].scalar(1), op[0].shape()); }},
      {"Range", "start!, limit!, delta! -> output:Tidx", range, {{"Tidx", DType::Int32}}},
      {"LinSpace", "start, stop, num! -> output:T", evenlySpaced},
  };
}

const OpFamily shapeFamily(Tier::ReductionsAndLayout, shapeOps);

} // namespace
} // namespace headrace
