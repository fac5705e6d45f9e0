// simplify-primitives removes copies by folding layout ops into their neighbours. Transposes go
// into a matmul's labels. Pads, crops and dilations go into windows (see FoldIntoWindows.h).

#include "compiler/transforms/Passes.h"
#include "compiler/transforms/simplify/FoldIntoWindows.h"

namespace headrace {

#define GEN_PASS_DEF_SIMPLIFYPRIMITIVES
#include "TransformPasses.h.inc"

namespace {

Axes axesLongerThanOne(ArrayRef<Size> shape) {
  return llvm::filter_to_vector(axesBelow(std::ssize(shape)),
                                [&](int64_t axis) { return shape[axis] != 1; });
}

void absorbTransposes(hr::ContractOp op) {
  auto absorb = [](OpOperand &operand, ArrayRef<int64_t> labels) {
    Axes inner(labels);
    if (auto transpose = operand.get().getDefiningOp<hr::TransposeOp>()) {
      for (auto [axis, label] : llvm::zip(transpose.getPermutation(), labels))
        inner[axis] = label;
      operand.set(transpose.getInput());
    }
    return inner;
  };
  op.setLhsLabels(absorb(op.getLhsMutable(), op.getLhsLabels()));
  op.setRhsLabels(absorb(op.getRhsMutable(), op.getRhsLabels()));
}

/// Folds a transpose of a matmul's result into the matmul. It can write its rows in any order, so
/// this works whenever the last axis stays last.
void foldIntoMatmul(hr::TransposeOp op, GraphBuilder &builder) {
  Value source = op.getInput();
  Axes permutation(op.getPermutation());
  // Look through a reshape that only adds axes of size 1.
  if (auto reshape = source.getDefiningOp<hr::ReshapeOp>(); reshape && source.hasOneUse()) {
    Sizes shape = shapeOf(source);
    Axes kept = axesLongerThanOne(shape);
    source = reshape.getInput();
    if (kept.empty() || pick(shape, kept) != shapeOf(source))
      return;
    llvm::erase_if(permutation, [&](int64_t axis) { return shape[axis] == 1; });
    for (int64_t &axis : permutation)
      axis = llvm::find(kept, axis) - kept.begin();
  }
  auto product = source.getDefiningOp<hr::ContractOp>();
  if (!product || !product->hasOneUse() || permutation.back() != std::ssize(permutation) - 1)
    return;
  auto relabel = [&](ArrayRef<int64_t> labels) {
    return llvm::map_to_vector(labels, [&](int64_t label) {
      return llvm::find(permutation, label) - permutation.begin();
    });
  };
  builder.moveTo(product);
  Value moved = builder.create<hr::ContractOp>(
      dtypeOf(op.getType()), pick(shapeOf(source), permutation), product.getLhs(), product.getRhs(),
      relabel(product.getLhsLabels()), relabel(product.getRhsLabels()));
  builder.moveTo(op);
  op.replaceAllUsesWith(reshape(Array(builder, moved), shapeOf(op)).value());
}

/// Has a maximum read its operand as the only other user does, if that just moves axes of size 1.
/// JAX's `vmap` leaves such a reshape inside a softmax, where it hides that the two are one tensor.
void shareReshape(hr::ReduceOp op, GraphBuilder &builder) {
  Value input = op.getInput();
  if (hr::functionOf(op) != Function::Max || !input.hasNUses(2))
    return;
  auto users = llvm::filter_to_vector(input.getUsers(), llvm::IsaPred<hr::ReshapeOp>);
  if (users.empty() || users.front()->getBlock() != op->getBlock())
    return;
  auto other = cast<hr::ReshapeOp>(users.front());
  Sizes from = shapeOf(input), to = shapeOf(other);
  Axes before = axesLongerThanOne(from), after = axesLongerThanOne(to), axes;
  for (auto [own, moved] : llvm::zip(before, after))
    if (llvm::is_contained(op.getAxes(), own))
      axes.push_back(moved);
  if (axes.empty() || pick(from, before) != pick(to, after))
    return;
  builder.moveTo(op->isBeforeInBlock(other) ? op.getOperation() : other.getOperation());
  Array shared = reshape(Array(builder, input), to);
  other.replaceAllUsesWith(shared.value());
  builder.moveTo(op);
  op.replaceAllUsesWith(reshape(reduce(Function::Max, shared, axes), shapeOf(op)).value());
}

/// A running sum of one integer is a multiple of the position. Keras numbers the rows and columns
/// of a causal mask in this way, which then need not be stored.
void countPositions(hr::ScanOp op, GraphBuilder &builder) {
  if (hr::functionOf(op) != Function::Add ||
      !isa_and_present<IntegerAttr>(hr::splatOf(op.getInput())))
    return;
  Value source = op.getInput();
  while (!source.getDefiningOp<hr::ConstantOp>())
    source = source.getDefiningOp()->getOperand(0);
  Array term(builder, source);
  Sizes shape = shapeOf(op);
  if (term.elementCount() != 1 || productOf(shape) == 0)
    return;
  builder.moveTo(op);
  auto axis = static_cast<int64_t>(op.getAxis());
  Array sums = (iota(builder, term.dtype(), shape[axis]) + 1) * reshape(term, {});
  Value spread = broadcast(sums, shape, axis).value();
  // What is computed at load needs operands that are known then.
  if (!hr::isStored(op) || hr::isKnown(spread))
    op.replaceAllUsesWith(spread);
}

struct SimplifyPrimitives : HeadracePass<impl::SimplifyPrimitivesBase<SimplifyPrimitives>> {
  void transform() override {
    GraphBuilder builder(getOperation().front());
    for (hr::TransposeOp op : collect<hr::TransposeOp>(getOperation()))
      if (!hr::isStored(op))
        foldDilation(op, builder);
    for (hr::ScanOp op : collect<hr::ScanOp>(getOperation()))
      countPositions(op, builder);
    eraseDeadOps(getOperation());
    for (Operation *op : collect(getOperation()))
      if (!hr::isStored(op))
        TypeSwitch<Operation *>(op)
            .Case<hr::ConvolveOp, hr::PoolOp>([&](auto window) { foldPadding(window, builder); })
            .Case([&](hr::SliceOp slice) { foldCropping(slice, builder); })
            .Case([&](hr::ReduceOp reduction) { shareReshape(reduction, builder); })
            .Case([&](hr::ContractOp product) { absorbTransposes(product); })
            .Case([&](hr::TransposeOp transpose) { foldIntoMatmul(transpose, builder); });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace headrace
