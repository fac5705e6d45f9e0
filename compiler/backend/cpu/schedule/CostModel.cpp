#include "compiler/backend/cpu/schedule/CostModel.h"

#include "compiler/backend/cpu/BlockedSums.h"
#include "compiler/ir/Types.h"

#include <cmath>

namespace headrace {
namespace {

/// The instructions beyond the first that add one vector of products to its sums. Each takes a
/// register too.
int64_t extraInstructionsOf(const MatmulShape &shape, const Target &target) {
  int64_t products = shape.encoding ? shape.encoding.getProducts() : 0;
  return products == 4 && !target.dots().ofBytes.empty() ? 0 : products / 2;
}

/// Estimated cycles for one step of the depth, which adds one outer product to the tile.
double cyclesPerStep(const RegisterTile &tile, int64_t extraInstructions,
                     const InstructionSet::Costs &costs) {
  // The step is bound by its multiply-adds, by its loads, or by waiting for the step before it.
  int64_t slots = std::max({tile.rows * tile.vectors * (2 + extraInstructions) / 2,
                            tile.rows + 2 * tile.vectors, costs.fmaLatency * costs.fmasPerCycle});
  return static_cast<double>(slots) / static_cast<double>(costs.fmasPerCycle) +
         costs.weightLoadCycles * static_cast<double>(tile.vectors) +
         costs.broadcastCycles * static_cast<double>(tile.rows);
}

/// How many tiles cover `size`. On average, an unknown size leaves half of the last one empty.
double tilesOver(const Size &size, int64_t tile) {
  if (std::optional<int64_t> number = size.number())
    return static_cast<double>(llvm::divideCeil(*number, tile));
  return static_cast<double>(TypicalSize::matrixSide) / static_cast<double>(tile) + 0.5;
}

/// The largest part, no larger than `most`, that cuts `size` into equal parts or nearly.
int64_t evenPart(const Size &size, int64_t most, int64_t multipleOf = 1) {
  most = std::max(most / multipleOf, int64_t{1}) * multipleOf;
  int64_t whole = size.number().value_or(0);
  if (whole == 0)
    return most;
  return llvm::alignTo(llvm::divideCeil(whole, llvm::divideCeil(whole, most)), multipleOf);
}

/// Of the sizes from half of `most` to `most` in steps of `step`, the one whose tiles overhang
/// `size` the least.
int64_t bestFit(const Size &size, int64_t most, int64_t step) {
  int64_t whole = size.number().value_or(0);
  if (whole > 0 && whole <= most)
    return llvm::alignTo(whole, step);
  int64_t best = most;
  for (int64_t tile = most; 2 * tile >= most && tile >= step; tile -= step)
    if (llvm::alignTo(whole, tile) < llvm::alignTo(whole, best))
      best = tile;
  return best;
}

/// Cuts the depth so that a block of one panel stays in the cache while a block of rows passes
/// over it.
hr::BlocksAttr chooseBlocks(const MatmulShape &shape, const RegisterTile &tile, Type accumulator,
                            bool isPacked, const Target &target) {
  // Narrow weights of a float32 product are expanded a block at a time.
  int64_t products = shape.encoding ? shape.encoding.getProducts() : 0;
  int64_t bytes = products == 0 ? shape.elementBytes : 1, cache = target.l2Bytes;
  int64_t unit = shape.encoding ? shape.encoding.getDepthUnit() : 1;
  // A convolution's runs are short anyway, so its blocks can fit the L1 cache. Cutting the long
  // rows of a matmul so finely would cause more misses in the left operand than it saves.
  int64_t blockBytes = shape.taps == 1 ? cache / 4 : target.costs().l1BlockBytes;
  int64_t mostDepth =
      std::clamp<int64_t>(blockBytes / (tile.columns() * bytes), unit, products == 0 ? 2048 : 4096);
  int64_t longestChain = accumulator.isF32() ? longestChainOf(shape.depth) : mostDepth;
  // A block is either several short runs that form one chain, or one run of one or more chains.
  int64_t run = evenPart(shape.tapDepth, mostDepth, unit);
  bool isOneRunPerTap = max(ceilDiv(shape.tapDepth, run), 1) == 1;
  int64_t runs = isOneRunPerTap ? evenPart(shape.taps, std::min(mostDepth, longestChain) / run) : 1;
  int64_t chain =
      run <= longestChain ? run : evenPart(run, longestChain, std::max<int64_t>(unit, 4));

  // If all the weights stay in the cache, a few tiles of rows at a time can pass over them at no
  // cost. Otherwise each block of rows loads them again, so it has as many rows as the cache holds.
  Size weightBytes = shape.columns * shape.depth.number().value_or(mostDepth) * bytes;
  bool weightsStayCached = isPacked && provablyAtMost(weightBytes, cache / 2);
  int64_t rowBytes =
      std::max<int64_t>(shape.depthPerRow.number().value_or(mostDepth), 1) * shape.lhsBytes;
  int64_t mostRows =
      weightsStayCached ? 16 * tile.rows : std::clamp<int64_t>(cache / 2 / rowBytes, 144, 512);
  int64_t rows = evenPart(shape.rows, mostRows, tile.rows);

  // The tiles of a block share the work of prefetching the next block. One alone does that only if
  // the weights are so large that they come from memory. With little arithmetic for each weight,
  // it just looks a page ahead.
  hr::Prefetching prefetch = hr::Prefetching::Nothing;
  if (isPacked && !weightsStayCached) {
    if (rows > tile.rows)
      prefetch = hr::Prefetching::NextBlock;
    else if (!provablyAtMost(weightBytes, 2 * cache))
      prefetch =
          rows > 2 && !shape.encoding ? hr::Prefetching::NextBlock : hr::Prefetching::NextPage;
  }
  return hr::BlocksAttr::get(accumulator.getContext(), rows, /*channels=*/0, run, runs, chain,
                             prefetch);
}

hr::ScheduleAttr directScheduleFor(Operation *op, const MatmulShape &shape,
                                   const RegisterTile &tile, hr::Packing packing,
                                   const Target &target) {
  Type accumulator = getElementTypeOrSelf(op->getResult(0));
  return hr::ScheduleAttr::get(
      op->getContext(), hr::Algorithm::Direct, getElementTypeOrSelf(op->getOperand(0)), accumulator,
      /*patch=*/0, packing, tile.toAttr(op->getContext()),
      chooseBlocks(shape, tile, accumulator, packing != hr::Packing::InKernel, target),
      shape.encoding);
}

} // namespace

int64_t typicalValueOf(const Size &size) {
  return size
      .substitute([](const Size::Symbol &) { return std::optional<Size>(TypicalSize::symbol); })
      .number()
      .value_or(TypicalSize::symbol);
}

RegisterTile chooseTile(const MatmulShape &shape, const Target &target,
                        std::optional<int64_t> onlyVectors) {
  constexpr int64_t mostVectors = 8;
  const InstructionSet::Costs &costs = target.costs();
  auto depth =
      static_cast<double>(std::max<int64_t>(shape.depth.number().value_or(TypicalSize::depth), 1));
  int64_t extra = extraInstructionsOf(shape, target);
  RegisterTile best;
  double fewestCycles = HUGE_VAL;
  for (int64_t vectors = onlyVectors.value_or(1); vectors <= onlyVectors.value_or(mostVectors);
       ++vectors) {
    // Packed nibbles stay in registers beside the row that has been taken out of them.
    int64_t spare = extra + (extra != 0 && shape.encoding.hasNibbles() ? vectors : 0);
    // The registers hold the sums, one row of the panel, and one element of the left operand.
    for (int64_t rows = 1;
         rows <= RegisterTile::mostRows && (rows + 1) * vectors + spare < target.vectorRegisters();
         ++rows) {
      RegisterTile tile{rows, vectors, target.lanes(shape.elementBytes)};
      double step = cyclesPerStep(tile, extra, costs);
      // Rows that are not evenly spaced each have their address computed, and kept in a register.
      bool isEven = shape.evenRows == shape.rows || shape.evenRows.isMultipleOf(rows);
      if (!isEven)
        step += costs.addressCycles * static_cast<double>(rows) / depth;
      if (rows > costs.addressRegisters && !(isEven && shape.depth.number()))
        continue;
      double cycles = step * tilesOver(shape.rows, rows) * tilesOver(shape.columns, tile.columns());
      if (cycles < fewestCycles) {
        best = tile;
        fewestCycles = cycles;
      }
    }
  }
  return best;
}

int64_t panelVectorsFor(const MatmulShape &shape, const Target &target) {
  constexpr int64_t manyRows = 1 << 20;
  MatmulShape tall = shape;
  tall.rows = tall.evenRows = manyRows;
  return chooseTile(tall, target).vectors;
}

hr::ScheduleAttr scheduleDirect(hr::ScheduledOp op, hr::Packing packing, const Target &target,
                                hr::EncodingAttr encoding) {
  MatmulShape shape = MatmulShape::of(op);
  shape.encoding = encoding;
  std::optional<int64_t> vectors;
  if (packing == hr::Packing::AtLoad)
    vectors = panelVectorsFor(shape, target);
  return directScheduleFor(op, shape, chooseTile(shape, target, vectors), packing, target);
}

hr::ScheduleAttr refitToBand(hr::ScheduledOp op, const Size &rows, const Target &target) {
  hr::ScheduleAttr whole = op.getScheduleAttr();
  MatmulShape shape = MatmulShape::of(op);
  if (shape.evenRows == shape.rows)
    shape.evenRows = rows;
  shape.rows = rows;
  return directScheduleFor(op, shape, chooseTile(shape, target, whole.getTile().getVectors()),
                           whole.getPacking(), target);
}

WindowTiling WindowTiling::choose(Value result, ArrayRef<int64_t> window, const Target &target) {
  constexpr int64_t mostChannels = 128, mostPixels = 14, spareRegisters = 3;
  Sizes shape = shapeOf(result);
  const Size &width = shape.end()[-2];
  int64_t lanes = target.lanes(static_cast<int64_t>(sizeOf(dtypeOf(result)))), pixels = 1;
  if (window.back() <= widestUnrolled) {
    // Each pixel and each tap of a row has a register. A short tile wastes less of an unknown
    // width.
    int64_t room = target.vectorRegisters() - window.back() - spareRegisters;
    pixels = bestFit(width, std::min(room, width.number() ? mostPixels : mostPixels / 2), 1);
  }
  return {{pixels, 1, lanes}, bestFit(shape.back(), mostChannels, lanes)};
}

} // namespace headrace
