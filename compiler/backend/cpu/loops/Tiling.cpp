#include "compiler/backend/cpu/loops/Tiling.h"

namespace headrace {

int64_t lanesFor(linalg::LinalgOp op) { return Target::of(op).lanes(widestElementOf(op)); }

bool hasLongBody(linalg::LinalgOp op) {
  constexpr int64_t fewOps = 12;
  auto isLong = [](Operation &step) {
    return isa<hr::LogisticOp>(step) ||
           (isa<math::MathDialect>(step.getDialect()) && !isa<math::AbsFOp>(step));
  };
  return llvm::any_of(*op.getBlock(), isLong) ||
         std::ssize(op.getBlock()->getOperations()) > fewOps;
}

int64_t stepFor(linalg::LinalgOp op) {
  // The rest of a row of unknown length goes one masked vector at a time, so it is kept short.
  bool isKnown = op.getNumLoops() == 0 || Nest::of(op).sizes.back().number();
  return lanesFor(op) * (isKnown || !hasLongBody(op) ? 4 : 2);
}

bool hasFlatTiles(linalg::LinalgOp op) {
  // An operand is loaded with its gaps, and then shuffled.
  constexpr int64_t mostLoadedPerUsed = 4;
  Nest nest = Nest::of(op);
  if (nest.rank() < 2 || nest.reduces(nest.rank() - 2) ||
      llvm::any_of(*op.getBlock(), llvm::IsaPred<memref::LoadOp, hr::KernelCheckOp>))
    return false;
  int64_t columns = nest.sizes.back().number().value_or(0), lanes = lanesFor(op);
  bool reduces = nest.reduces(nest.rank() - 1);
  if (columns < 2 || columns > shortRow || (!reduces && columns >= lanes))
    return false;
  auto isClose = [&](const View &input) {
    return input.strides.end()[-2].number() >= 0 && input.strides.back().number() >= 0 &&
           spanOf(input, lanes, columns) <= mostLoadedPerUsed * lanes * columns;
  };
  auto isContiguous = [&](const View &output) {
    const Size &row = output.strides.end()[-2], &column = output.strides.back();
    return (row == columns && column == 1) || (reduces && row == 1 && column == 0);
  };
  return llvm::all_of(nest.inputs, isClose) && llvm::all_of(nest.outputs, isContiguous);
}

int64_t spanOf(const View &view, int64_t rows, int64_t columns) {
  Size last = view.strides.end()[-2] * (rows - 1) + view.strides.back() * (columns - 1);
  return last.number().value_or(0) + 1;
}

linalg::GenericOp createTile(LoopBuilder &builder, linalg::LinalgOp op, const Nest &part) {
  linalg::GenericOp tile = builder.clonePart(op, part);
  tile->setAttr(tileAttr, builder.getUnitAttr());
  return tile;
}

std::optional<BufferSlice> BufferSlice::of(Value buffer, scf::ParallelOp loop) {
  std::optional<Sizes> strides;
  for (Operation *user : buffer.getUsers()) {
    if (!loop->isAncestor(user))
      continue;
    auto view = dyn_cast<memref::ReinterpretCastOp>(user);
    if (!view || view.getOffsets().empty())
      return std::nullopt;
    Sizes own;
    for (Value position : loop.getInductionVars())
      own.push_back(Size::of(view.getOffsets()[0]).coefficientOf(position).value_or(0));
    if (llvm::is_contained(own, 0) || (strides && own != *strides))
      return std::nullopt;
    strides = own;
  }
  if (!strides)
    return std::nullopt;
  Sizes positions = sizesOf(loop.getInductionVars());
  int64_t step = Size::of(loop.getStep().back()).number().value_or(1);
  return BufferSlice{dot(positions, *strides),
                     extentOf(Size::of(loop.getUpperBound().back()), step, positions.back()) *
                         strides->back(),
                     strides->back() * step};
}

scf::ParallelOp tileLoopOf(func::FuncOp function) {
  auto loops = function.getOps<scf::ParallelOp>();
  return loops.empty() ? nullptr : *loops.begin();
}

} // namespace headrace
