#include "compiler/Passes.h"
#include "compiler/builder/Array.h"

namespace headrace {

#define GEN_PASS_DEF_SIMPLIFYPRIMITIVES
#include "Passes.h.inc"

namespace {

bool isZero(Value value) {
  TypedAttr splat = hr::splatOf(value);
  return splat && (matchPattern(splat, m_AnyZeroFloat()) || matchPattern(splat, m_Zero()));
}

/// The op that surrounds the positions of `image` with zeros, or null.
hr::PadOp zeroPaddingOf(Value image) {
  auto pad = image.getDefiningOp<hr::PadOp>();
  if (!pad || !isZero(pad.getValue()))
    return nullptr;
  Sizes inner = shapeOf(pad.getInput()), outer = shapeOf(pad);
  return inner.front() == outer.front() && inner.back() == outer.back() ? pad : nullptr;
}

/// Has a convolution or a pool read what `pad` surrounds.
template <typename Op>
void absorbPadding(Op op, hr::PadOp pad, GraphBuilder &builder) {
  Sizes padding = sizesOf(op.getPadding());
  for (auto [own, extra] : llvm::zip(padding, pad.getBefore().drop_front()))
    own += Size::of(extra);
  op.getInputMutable().assign(pad.getInput());
  op.getPaddingMutable().assign(builder.indices(padding));
}

void simplify(hr::ConvolveOp op, GraphBuilder &builder) {
  if (hr::PadOp pad = zeroPaddingOf(op.getInput())) {
    absorbPadding(op, pad, builder);
    op.setInside(false);
  }
}

void simplify(hr::PoolOp op, GraphBuilder &builder) {
  hr::PadOp pad = zeroPaddingOf(op.getInput());
  if (pad && hr::functionOf(op) == Function::Add)
    return absorbPadding(op, pad, builder);
  if (!pad || hr::functionOf(op) != Function::Max)
    return;

  // After a ReLU, the zeros can only win in a window that has nothing else. One that lies wholly
  // in the pool's own padding has not even those, so each must reach into the padded image.
  hr::ElementwiseOp relu = hr::definedBy(pad.getInput(), Function::Max);
  if (!relu || llvm::none_of(relu.getInputs(), isZero))
    return;
  Sizes image = shapeOf(pad), positions = shapeOf(op);
  for (auto [axis, before] : llvm::enumerate(sizesOf(op.getPadding())))
    if (!provablyAtMost(before + 1, op.getWindow()[axis]) ||
        (before != 0 && !provablyAtMost((positions[axis + 1] - 1) * op.getStrides()[axis] + 1,
                                        image[axis + 1] + before)))
      return;
  absorbPadding(op, pad, builder);
  builder.moveTo(op->getNextNode());
  builder.setLocation(op.getLoc());
  Value floored = maximum(Array(builder, op), 0).value();
  op.getResult().replaceAllUsesExcept(floored, floored.getDefiningOp());
}

void simplify(hr::ContractOp op, GraphBuilder &) {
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

/// A product can write its rows in any order, so long as their elements stay together.
void simplify(hr::TransposeOp op, GraphBuilder &builder) {
  Value source = op.getInput();
  Axes permutation(op.getPermutation());
  // A product may have left out the axes of size 1.
  if (auto reshape = source.getDefiningOp<hr::ReshapeOp>(); reshape && source.hasOneUse()) {
    Sizes shape = shapeOf(source);
    Axes kept = llvm::filter_to_vector(axesBelow(std::ssize(shape)),
                                       [&](int64_t axis) { return shape[axis] != 1; });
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
      relabel(product.getLhsLabels()), relabel(product.getRhsLabels()), /*packed=*/false);
  builder.moveTo(op);
  op.replaceAllUsesWith(reshape(Array(builder, moved), shapeOf(op)).value());
}

struct SimplifyPrimitives : HeadracePass<impl::SimplifyPrimitivesBase<SimplifyPrimitives>> {
  void transform() override {
    GraphBuilder builder(getOperation().front());
    for (Operation *op : collect(getOperation()))
      if (!hr::isStored(op))
        TypeSwitch<Operation *>(op)
            .Case<hr::ConvolveOp, hr::PoolOp, hr::ContractOp, hr::TransposeOp>(
                [&](auto primitive) { simplify(primitive, builder); });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace headrace
