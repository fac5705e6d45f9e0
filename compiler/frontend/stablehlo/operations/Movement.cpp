#include "compiler/frontend/stablehlo/operations/Operations.h"

namespace headrace::xla {

using format::Relation;

void requireAxes(ArrayRef<int64_t> axes, int64_t rank) {
  for (int64_t axis : axes)
    if (axis < 0 || axis >= rank || llvm::count(axes, axis) > 1)
      fail(Fault::Model, "{} are not distinct axes of a tensor of rank {}", describe(Sizes(axes)),
           rank);
}

void requireCount(size_t count, size_t expected, StringRef role) {
  if (count != expected)
    fail(Fault::Model, "it has {} {}; expected {}", count, role.str(), expected);
}

Arrays requireOneShape(ArrayRef<Array> arrays) {
  if (arrays.empty())
    fail(Fault::Model, "it has no operand");
  return each(arrays,
              [&](const Array &x) { return requireShape(x, arrays[0].shape(), "an operand"); });
}

Array transposeChecked(const Array &x, ArrayRef<int64_t> permutation) {
  requireCount(permutation.size(), x.rank(), "axes");
  requireAxes(permutation, x.rank());
  return transpose(x, permutation);
}

Array reshapeChecked(const Array &x, ArrayRef<Size> shape) {
  x.builder().require(Relation::Equal, x.elementCount(), productOf(shape),
                      "cannot reshape {2} to {3}", {x.shape(), shape});
  return reshape(x, shape);
}

Array broadcastInAxes(const Array &x, ArrayRef<Size> shape, ArrayRef<int64_t> axes) {
  constexpr StringLiteral message = "cannot broadcast {2} to {3}";
  requireCount(axes.size(), x.rank(), "axes");
  requireAxes(axes, std::ssize(shape));
  Sizes own = x.shape();
  for (auto [size, axis] : llvm::zip(own, axes)) {
    if (size == 1)
      continue;
    // An unknown size could still be 1, but JAX never stretches one.
    if (size.number() || isDataDependent(size) || isDataDependent(shape[axis]))
      x.builder().require(Relation::Equal, size, shape[axis], message, {x.shape(), shape});
    else
      x.builder().assume(Relation::Equal, size, shape[axis], "the sizes {0} and {1} differ");
    size = shape[axis];
  }
  Axes order = axesBelow(x.rank());
  llvm::sort(order, [&](int64_t a, int64_t b) { return axes[a] < axes[b]; });
  return broadcast(transpose(reshape(x, own), order), shape, pick(axes, order));
}

Array sliceChecked(const Array &x, ArrayRef<Size> starts, ArrayRef<Size> spans,
                   ArrayRef<int64_t> strides) {
  for (size_t count : {starts.size(), spans.size(), strides.size()})
    requireCount(count, x.rank(), "starts, limits or strides");
  Sizes shape;
  for (auto [size, start, span, stride] : llvm::zip(x.shape(), starts, spans, strides)) {
    if (stride < 1)
      fail(Fault::Model, "it has the stride {}", stride);
    x.builder().require(Relation::AtMost, 0, start, "a start is {1}");
    x.builder().require(Relation::AtMost, 0, span, "a size is {1}");
    x.builder().require(Relation::AtMost, start + span, size,
                        "a slice ends at {0} in a dimension of size {1}");
    shape.push_back(ceilDiv(span, stride));
  }
  return slice(x, starts, shape, strides);
}

Sizes clampedStarts(const Array &x, ArrayRef<Array> starts, ArrayRef<Size> block) {
  requireCount(starts.size(), x.rank(), "starts");
  requireCount(block.size(), x.rank(), "sizes");
  Sizes clamped;
  for (auto [start, size, span] : llvm::zip(starts, x.shape(), block)) {
    requireRank(start, 0, "a start");
    requireType(start, Ints);
    x.builder().require(Relation::AtMost, 0, span, "a size is {1}");
    x.builder().require(Relation::AtMost, span, size,
                        "a slice of {0} does not fit in a dimension of size {1}");
    if (span == size) {
      clamped.push_back(0);
      continue;
    }
    Array bounded = start.dtype() == DType::UInt64 ? minimum(start, 0x1p60) : start;
    clamped.push_back(min(max(x.builder().readSizes(bounded.value()).front(), 0), size - span));
  }
  return clamped;
}

Array padGeneral(const Array &x, const Array &value, ArrayRef<Size> low, ArrayRef<Size> high,
                 ArrayRef<Size> interior) {
  for (size_t count : {low.size(), high.size(), interior.size()})
    requireCount(count, x.rank(), "amounts of padding");
  // Each element gets the padding that follows it, along an axis of its own.
  Sizes split, gaps, spread, before, after, starts, shape;
  for (auto [size, first, last, gap] : llvm::zip(x.shape(), low, high, interior)) {
    x.builder().require(Relation::AtMost, 0, gap, "the padding between elements is {1}");
    split.push_back(size);
    gaps.push_back(0);
    if (gap != 0) {
      split.push_back(1);
      gaps.push_back(gap);
    }
    spread.push_back(size * (gap + 1));
    shape.push_back(first + (gap == 0 ? size : max(spread.back() - gap, 0)) + last);
    x.builder().require(Relation::AtMost, 0, shape.back(), "the padding leaves the size {1}");
    before.push_back(max(first, 0));
    starts.push_back(max(0 - first, 0));
    after.push_back(max(shape.back() - first - spread.back(), 0));
  }
  Array spaced = reshape(pad(reshape(x, split), value, Sizes(gaps.size()), gaps), spread);
  return slice(pad(spaced, value, before, after), starts, shape);
}

} // namespace headrace::xla
