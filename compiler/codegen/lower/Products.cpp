// The generator of contractions and convolutions: register-tiled FMA loops over panels of the
// right operand, blocked for the second-level cache.

#include "compiler/codegen/lower/Epilogue.h"
#include "compiler/codegen/lower/Multiplier.h"
#include "compiler/codegen/lower/ProductOperands.h"
#include "compiler/codegen/lower/Stage.h"

namespace headrace {
namespace {

/// The largest part, no larger than `most`, that cuts `size` into equal parts or nearly.
int64_t evenPart(const Size &size, int64_t most, int64_t multipleOf = 1) {
  most = std::max(most / multipleOf, int64_t{1}) * multipleOf;
  int64_t whole = size.number().value_or(0);
  if (whole == 0)
    return most;
  return llvm::alignTo(llvm::divideCeil(whole, llvm::divideCeil(whole, most)), multipleOf);
}

class ProductGenerator {
public:
  ProductGenerator(Kernel &kernel, Operation *anchor)
      : kernel(kernel), b(kernel.builder), operands(kernel, anchor),
        tile(ProductTile::choose(ProductShape::of(anchor), kernel.target)),
        element(kernel.elementType(anchor->getResult(0))), multiplier(b, tile, element),
        epilogue(kernel, anchor, operands.space) {
    chooseBlocks();
  }

  void run() {
    if (kernel.band)
      return runBand(*kernel.band);
    Axes blocks(operands.space.size(), 1);
    blocks[operands.rowAxis] = blockRows;
    blocks.back() = tile.columns();
    // Batches are outermost, wherever they are in the result.
    Axes order = axesBelow(std::ssize(blocks) - 1, operands.rowAxis);
    order.append({operands.rowAxis, std::ssize(blocks) - 1});
    b.parallel(pick(operands.space, order), pick(blocks, order),
               [&](ArrayRef<Size> starts, ArrayRef<Size> extents) {
                 Sizes origin(order.size());
                 for (auto [axis, start] : llvm::zip(order, starts))
                   origin[axis] = start;
                 computeBlock(origin, extents.end()[-2], extents.back());
               });
  }

  std::string schedule() const {
    return fmt::format("{}x{} tiles, blocks of {} rows and depth {}{}", tile.rows, tile.columns(),
                       blockRows, chunk * runsPerBlock,
                       operands.isPacked ? "" : ", packed in each call");
  }

private:
  using Sums = Multiplier::Sums;

  void runBand(const Band &band) {
    Sizes origin(operands.space.size()), batches = pick(operands.space, operands.batchAxes);
    for (auto [axis, position] : llvm::zip(operands.batchAxes, delinearize(band.slice, batches)))
      origin[axis] = b.pin(position);
    Size rows = operands.space[operands.rowAxis];
    auto [begin, end] = band.rangeOf(rows * productOf(batches));
    Size batchStart = productOf(batches) == 1 ? 0 : band.slice * rows;
    operands.endRow = b.pin(end - batchStart);
    b.loop(0, operands.space.end()[-2], 1, [&](const Size &group) {
      b.loop(begin - batchStart, operands.endRow, blockRows, [&](const Size &row) {
        b.loop(0, operands.space.back(), tile.columns(), [&](const Size &column) {
          origin[operands.rowAxis] = row;
          origin.end()[-2] = group;
          origin.back() = column;
          computeBlock(origin, min(blockRows, operands.endRow - row),
                       extentOf(operands.space.back(), tile.columns(), column));
        });
      });
    });
  }

  /// What fits in the first-level cache beside a few rows. It is larger on CPUs with wider vectors.
  int64_t l1BlockBytes() const { return 512 * kernel.target.vectorBytes(); }

  /// The depth is a series of runs, each a chunk of one tap. A block of runs of one panel stays in
  /// the cache while a block of rows passes over it.
  void chooseBlocks() {
    int64_t bytes = operands.elementBytes, cache = kernel.target.l2Bytes;
    // A window's runs are short anyway, so its blocks fit the first level. Cutting a long row that
    // finely would cost more in its own misses than it saves.
    int64_t blockBytes = operands.taps() == 1 ? cache / 4 : l1BlockBytes();
    int64_t mostDepth = std::clamp<int64_t>(blockBytes / (tile.columns() * bytes), 1, 2048);
    chunk = evenPart(operands.tapDepth, mostDepth);
    chunksPerTap = max(ceilDiv(operands.tapDepth, chunk), 1);
    runs = chunksPerTap * operands.taps();
    runsPerBlock = chunksPerTap == 1 ? evenPart(runs, mostDepth / chunk) : 1;
    depthBlocks = ceilDiv(runs, runsPerBlock);

    // Weights that stay in the cache can be passed over often, by a few tiles of rows at a time.
    // Others should be passed over by as many rows as the cache holds.
    int64_t depth = (operands.tapDepth * operands.taps()).number().value_or(mostDepth);
    int64_t rowBytes =
        std::max<int64_t>(operands.distinctDepth.number().value_or(mostDepth), 1) * bytes;
    weightsStayCached =
        operands.isPacked && provablyAtMost(operands.space.back() * depth * bytes, cache / 2);
    int64_t mostRows =
        weightsStayCached ? 16 * tile.rows : std::clamp<int64_t>(cache / 2 / rowBytes, 144, 512);
    blockRows = evenPart(operands.space[operands.rowAxis], mostRows, tile.rows);
  }

  /// Where a run starts in the depth, and its length.
  struct Run {
    Size tap, offset, depth, length;
  };
  Run runAt(const Size &run) const {
    Size tap = operands.taps() == 1 ? 0 : floorDiv(run, chunksPerTap),
         offset = (run - tap * chunksPerTap) * chunk;
    bool isFull = operands.tapDepth.isMultipleOf(chunk) && provablyAtMost(1, operands.tapDepth);
    return {tap, offset, tap * operands.tapDepth + offset,
            isFull ? chunk : min(chunk, operands.tapDepth - offset)};
  }

  void computeBlock(ArrayRef<Size> origin, const Size &rows, const Size &columns) {
    int64_t width = tile.columns();
    Value sums = b.allocate(element, (depthBlocks == 1 ? tile.rows : blockRows) * width);
    operands.prepareBlock(chunk);
    b.loop(0, depthBlocks, 1, [&](const Size &block) {
      Size firstRun = block * runsPerBlock,
           endRun = firstRun + extentOf(runs, runsPerBlock, firstRun);
      Run first = runAt(firstRun);
      Size depth = runsPerBlock == 1 ? first.length : (endRun - firstRun) * operands.tapDepth;
      View panel =
          operands.panel(origin, first.depth, {depth, columns}, {chunk * runsPerBlock, width});

      b.loop(0, rows, tile.rows, [&](const Size &row) {
        Sizes corner(origin);
        corner[operands.rowAxis] += row;
        View spilled{sums, depthBlocks == 1 ? 0 : row * width, {width, 1}};
        Sums totals = initialSums(spilled, block);
        SmallVector<ProductOperands::Row, 0> starts = operands.rowsAt(corner, tile.rows);
        totals = b.loop(firstRun, endRun, 1, totals, [&](const Size &index, ValueRange carried) {
          Run run = runAt(index);
          Size step = run.depth - first.depth;
          // While each tile of rows works on this block, it fetches its share of the next.
          View ahead;
          if (operands.isPacked && !weightsStayCached && blockRows > 2 * tile.rows) {
            ahead = multiplier.shareOf({panel.buffer, panel.offset + depth * width}, depth,
                                       floorDiv(row, tile.rows), blockRows / tile.rows);
            ahead.offset += step * ahead.strides[0];
          }
          return multiplier.multiply(
              operands.runsOf(starts, run.tap, run.offset), operands.depthStride,
              {panel.buffer, panel.offset + step * width}, ahead, run.length, carried);
        });
        multiplier.store(totals, spilled);
        ifLast(block, [&] {
          const Size &top = corner[operands.rowAxis];
          Size rowsLeft = kernel.band ? min(tile.rows, operands.endRow - top)
                                      : extentOf(operands.endRow, tile.rows, top);
          epilogue.apply(corner, operands.rowAxis, {rowsLeft, columns}, spilled);
        });
      });
    });
  }

  Sums initialSums(const View &spilled, const Size &block) {
    Sums zeros = multiplier.zeros();
    if (block == 0)
      return zeros;
    auto op = scf::IfOp::create(b, ValueRange(zeros).getTypes(), b.isInside(block, 1),
                                /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(op.thenBlock());
    scf::YieldOp::create(b, zeros);
    b.setInsertionPointToStart(op.elseBlock());
    scf::YieldOp::create(b, multiplier.load(spilled));
    return op.getResults();
  }

  void ifLast(const Size &block, function_ref<void()> body) {
    OpBuilder::InsertionGuard guard(b);
    if (depthBlocks != 1)
      b.setInsertionPointToStart(
          scf::IfOp::create(b, b.isInside(depthBlocks - 1 - block, 1)).thenBlock());
    body();
  }

  Kernel &kernel;
  LoopBuilder &b;
  ProductOperands operands;
  ProductTile tile;
  Type element;
  Multiplier multiplier;
  Epilogue epilogue;

  int64_t blockRows = 0, chunk = 0, runsPerBlock = 0;
  Size chunksPerTap, runs, depthBlocks;
  bool weightsStayCached = false;
};

} // namespace

void generateProduct(Kernel &kernel, Operation *anchor) {
  kernel.elements = productOf(shapeOf(anchor->getResult(0)));
  kernel.flops = kernel.elements * ProductShape::of(anchor).depth * 2;
  ProductGenerator generator(kernel, anchor);
  generator.run();
  kernel.describe(isa<hr::ConvolveOp>(anchor) ? "convolution" : "contraction",
                  generator.schedule());
}

} // namespace headrace
