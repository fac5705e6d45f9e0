// dissolve-concats has the users of a concatenation read its parts, so that nothing is copied. A
// decoder's step appends a row to its cache, attends to all of it, and takes the two apart again:
//
//   k = concat(cache, row), s = q @ k', update(k[:-1], k[-1:])
//     ->  s = concat(q @ cache', q @ row'), update(cache, row)

#include "compiler/ir/Meshes.h"
#include "compiler/ir/builder/Array.h"
#include "compiler/transforms/Passes.h"

#include <numeric>

namespace headrace {

#define GEN_PASS_DEF_DISSOLVECONCATS
#include "TransformPasses.h.inc"

namespace {

/// The axis of `to` that is `axis` of `from`, if a reshape between the two leaves that whole.
std::optional<int64_t> sameAxisIn(ArrayRef<Size> to, ArrayRef<Size> from, int64_t axis) {
  Size stride = stridesOf(from)[axis];
  for (auto [other, otherStride] : llvm::enumerate(stridesOf(to)))
    if (otherStride == stride && to[other] == from[axis])
      return other;
  return std::nullopt;
}

bool hasUnitStrides(hr::SliceOp op) {
  return llvm::all_of(op.getStrides(), [](int64_t step) { return step == 1; });
}

/// A concatenation as one of its users sees it, perhaps through a reshape.
struct Reading {
  OpOperand *use;
  int64_t axis; ///< Along which the parts lie.
};

class Dissolver {
public:
  Dissolver(hr::ConcatOp op, GraphBuilder &builder) : op(op), builder(builder) {
    for (Value part : op.getInputs())
      edges.push_back(edges.back() + shapeOf(part)[op.getAxis()]);
  }

  void run() {
    // Slices that overlap would copy more than the whole.
    if (!findReadings(op, static_cast<int64_t>(op.getAxis())) ||
        !provablyAtMost(copiedElements, productOf(shapeOf(op))))
      return;
    for (const Reading &reading : readings) {
      Operation *user = reading.use->getOwner();
      builder.moveTo(user);
      auto slice = dyn_cast<hr::SliceOp>(user);
      user->getResult(0).replaceAllUsesWith(
          (slice ? sliceParts(slice, reading) : multiplyParts(cast<hr::ContractOp>(user), reading))
              .value());
      builder.discard(user);
    }
    // These would go on using the parts, which may be concatenations too.
    for (Operation *whole : llvm::reverse(wholes))
      if (whole->use_empty())
        builder.discard(whole);
  }

private:
  /// False if some user needs the whole.
  bool findReadings(Value whole, int64_t axis) {
    wholes.push_back(whole.getDefiningOp());
    return llvm::all_of(whole.getUses(), [&](OpOperand &use) {
      Operation *user = use.getOwner();
      if (!isa<hr::ReshapeOp, hr::SliceOp, hr::ContractOp>(user) ||
          user->getBlock() != op->getBlock() ||
          user->getAttr(hr::meshAttr) != op->getAttr(hr::meshAttr))
        return false;
      if (auto reshape = dyn_cast<hr::ReshapeOp>(user)) {
        std::optional<int64_t> moved = sameAxisIn(shapeOf(reshape), shapeOf(whole), axis);
        return reshape->use_empty() || (moved && findReadings(reshape, *moved));
      }
      readings.push_back({&use, axis});
      auto slice = dyn_cast<hr::SliceOp>(user);
      return slice ? canSlice(slice, axis) : canMultiply(cast<hr::ContractOp>(user), use);
    });
  }

  /// The first part that the slice has elements of, and the one after its last.
  std::optional<std::pair<size_t, size_t>> partsUnder(hr::SliceOp slice, int64_t axis) const {
    Size start = Size::of(slice.getStarts()[axis]), end = start + shapeOf(slice)[axis];
    size_t first = 0, last = edges.size() - 1;
    while (first + 1 < last && provablyAtMost(edges[first + 1], start))
      ++first;
    while (first + 1 < last && provablyAtMost(end, edges[last - 1]))
      --last;
    bool isKnown = first + 1 == last || (provablyAtMost(start, edges[first + 1]) &&
                                         provablyAtMost(edges[last - 1], end));
    return isKnown ? std::optional(std::pair(first, last)) : std::nullopt;
  }

  bool canSlice(hr::SliceOp slice, int64_t axis) {
    std::optional<std::pair<size_t, size_t>> range = partsUnder(slice, axis);
    if (range && range->first + 1 < range->second)
      copiedElements += productOf(shapeOf(slice));
    return range && hasUnitStrides(slice);
  }

  /// A product of few rows takes hardly longer than the copy would. Any other is better off whole.
  bool canMultiply(hr::ContractOp product, OpOperand &use) {
    constexpr int64_t fewRows = 4;
    constexpr size_t fewParts = 3;
    Sizes shape = shapeOf(product);
    ArrayRef<int64_t> rhsLabels = product.getRhsLabels();
    Size rows = productOf(pick(shape, axesBelow(std::ssize(shape), rhsLabels)));
    return use.getOperandNumber() == 1 && op.getInputs().size() <= fewParts &&
           isIn(dtypeOf(product), Floats) && provablyAtMost(rows, fewRows) &&
           withoutReshapes(product.getLhs()) != op.getResult() &&
           llvm::none_of(op.getInputs(), [](Value part) { return hr::isKnown(part); });
  }

  /// A part, in the shape that it has within the user's operand.
  Array partFor(const Reading &reading, size_t index) {
    Sizes shape = shapeOf(reading.use->get());
    shape[reading.axis] = edges[index + 1] - edges[index];
    return reshape(Array(builder, op.getInputs()[index]), shape);
  }

  Array sliceParts(hr::SliceOp old, const Reading &reading) {
    auto [first, last] = partsUnder(old, reading.axis).value_or(std::pair(0, 0));
    Sizes starts = sizesOf(old.getStarts()), shape = shapeOf(old);
    Size start = starts[reading.axis], end = start + shape[reading.axis];
    SmallVector<Array> pieces;
    for (size_t index = first; index < last; ++index) {
      Size from = index == first ? start : edges[index];
      starts[reading.axis] = from - edges[index];
      shape[reading.axis] = (index + 1 == last ? end : edges[index + 1]) - from;
      pieces.push_back(slice(partFor(reading, index), starts, shape));
    }
    return concat(pieces, reading.axis);
  }

  Array multiplyParts(hr::ContractOp old, const Reading &reading) {
    int64_t label = old.getRhsLabels()[reading.axis], rank = old.getType().getRank();
    ArrayRef<int64_t> lhsLabels = old.getLhsLabels();
    int64_t lhsAxis = llvm::find(lhsLabels, label) - lhsLabels.begin();
    SmallVector<Array> products;
    for (size_t index = 0; index + 1 < edges.size(); ++index) {
      Array lhs(builder, old.getLhs());
      if (lhsAxis < lhs.rank())
        lhs = sliceAxis(lhs, lhsAxis, edges[index], edges[index + 1] - edges[index]);
      products.push_back(
          contract(lhs, lhsLabels, partFor(reading, index), old.getRhsLabels(), rank));
    }
    if (label < rank)
      return concat(products, label);
    return std::accumulate(products.begin() + 1, products.end(), products.front(),
                           [](const Array &sum, const Array &term) { return sum + term; });
  }

  hr::ConcatOp op;
  GraphBuilder &builder;
  Sizes edges = {0}; ///< Where each part starts, and where the last ends.
  SmallVector<Reading> readings;
  SmallVector<Operation *> wholes; ///< The op and its reshapes.
  Size copiedElements;
};

/// The tensor that the parts were cut from, if they only put it together again; or null.
Value rejoinedBy(hr::ConcatOp op) {
  auto first = withoutReshapes(op.getInputs().front()).getDefiningOp<hr::SliceOp>();
  if (!first || productOf(shapeOf(first.getInput())) != productOf(shapeOf(op)))
    return nullptr;
  Sizes whole = shapeOf(first.getInput()), starts(whole.size()), shape = whole;
  std::optional<int64_t> axis = sameAxisIn(whole, shapeOf(op), static_cast<int64_t>(op.getAxis()));
  if (!axis)
    return nullptr;
  for (Value part : op.getInputs()) {
    auto slice = withoutReshapes(part).getDefiningOp<hr::SliceOp>();
    shape[*axis] = shapeOf(part)[op.getAxis()];
    if (!slice || slice.getInput() != first.getInput() || !hasUnitStrides(slice) ||
        shapeOf(slice) != shape || sizesOf(slice.getStarts()) != starts)
      return nullptr;
    starts[*axis] += shape[*axis];
  }
  return first.getInput();
}

struct DissolveConcats : HeadracePass<impl::DissolveConcatsBase<DissolveConcats>> {
  void transform() override {
    GraphBuilder builder(getOperation().front());
    auto concatenations = [&] {
      return llvm::filter_to_vector(collect<hr::ConcatOp>(getOperation()), [](hr::ConcatOp op) {
        return !hr::isStored(op) && !op->hasAttr(hr::hostReasonAttr);
      });
    };
    // Last first, as a concatenation may be all that needs the whole of an earlier one.
    SmallVector<hr::ConcatOp> ops = concatenations();
    for (hr::ConcatOp op : llvm::reverse(ops))
      Dissolver(op, builder).run();
    for (hr::ConcatOp op : concatenations()) {
      builder.moveTo(op);
      if (Value whole = rejoinedBy(op))
        op.replaceAllUsesWith(reshape(Array(builder, whole), shapeOf(op)).value());
    }
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace headrace
