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
        tile(chooseTile(ProductShape::of(anchor))),
        element(kernel.elementType(anchor->getResult(0))),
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

  Size rowsAtOnce() const {
    Size rows = operands.space[operands.rowAxis];
    if (!kernel.band)
      return rows;
    Size all = rows * productOf(pick(operands.space, operands.batchAxes));
    return floorDiv(all, kernel.band->slices * kernel.band->lines) * kernel.band->usualLines;
  }

  /// The weights are packed for the whole product's tile, whose height a band is free to change.
  ProductTile chooseTile(ProductShape shape) const {
    int64_t vectors = ProductTile::choose(shape, kernel.target).vectors;
    shape.evenRows = shape.evenRows == shape.rows ? rowsAtOnce() : shape.evenRows;
    shape.rows = rowsAtOnce();
    return ProductTile::choose(shape, kernel.target, vectors);
  }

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
    weightBytes = operands.space.back() * depth * bytes;
    weightsStayCached = operands.isPacked && provablyAtMost(weightBytes, cache / 2);
    int64_t mostRows =
        weightsStayCached ? 16 * tile.rows : std::clamp<int64_t>(cache / 2 / rowBytes, 144, 512);
    blockRows = evenPart(rowsAtOnce(), mostRows, tile.rows);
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

      auto computeTile = [&](const Size &row, int64_t height) {
        Multiplier multiplier(b, {height, tile.vectors, tile.lanes}, element);
        Sizes corner(origin);
        corner[operands.rowAxis] += row;
        View spilled{sums, depthBlocks == 1 ? 0 : row * width, {width, 1}};
        Sums totals = initialSums(multiplier, spilled, block);
        Size repeated = b.pin(operands.rowsToRepeat(corner[operands.rowAxis], height));
        Sizes top = corner;
        top[operands.rowAxis] = top[operands.rowAxis] - repeated;
        SmallVector<ProductOperands::Row, 0> starts = operands.rowsAt(top, height);
        Size position = floorDiv(row, tile.rows);
        SmallVector<Fetch> fetches;
        if (runs == 1 && height == tile.rows)
          fetches = epilogue.fetchesOf(corner, operands.rowAxis, height, width);
        totals = b.loop(firstRun, endRun, 1, totals, [&](const Size &index, ValueRange carried) {
          Run run = runAt(index);
          Size step = run.depth - first.depth;
          View ahead = height == tile.rows
                           ? weightsAhead(multiplier, panel, depth, rows, position, step)
                           : View();
          return multiplier.multiply(
              operands.runsOf(starts, run.tap, run.offset), operands.depthStride,
              {panel.buffer, panel.offset + step * width}, ahead, fetches, run.length, carried);
        });
        finishTile(multiplier, corner, columns, totals, spilled, repeated, block);
      };
      Size tiled = b.pin(rows - looseRowsOf(rows));
      b.loop(0, tiled, tile.rows, [&](const Size &row) { computeTile(row, tile.rows); });
      if (hasLooseRows())
        b.loop(tiled, rows, 1, [&](const Size &row) { computeTile(row, 1); });
    });
  }

  /// A tile's height cannot be chosen to fit an unknown number of rows, such as a batch of one.
  bool hasLooseRows() const {
    return !kernel.band && operands.isPacked && operands.taps() == 1 && tile.rows >= 4 &&
           !rowsAtOnce().number();
  }

  /// How many of a block's last rows are too few for a tile, and go one at a time.
  Size looseRowsOf(const Size &rows) {
    if (!hasLooseRows())
      return 0;
    Size rest = b.pin(rows - floorDiv(rows, tile.rows) * tile.rows);
    Value areFew = b.isInside(rest, tile.rows / 3 + 1);
    return Size::of(arith::SelectOp::create(b, areFew, b.index(rest), b.index(0)));
  }

  /// While each tile of rows works on a block of weights, it fetches its share of the next.
  View weightsAhead(const Multiplier &multiplier, const View &panel, const Size &depth,
                    const Size &rows, const Size &position, const Size &step) const {
    int64_t width = tile.columns(), tiles = blockRows / tile.rows;
    if (!operands.isPacked || weightsStayCached)
      return {};
    if (tiles <= 2) {
      // With few rows, weights that come from memory are fetched a page before they are needed.
      if (provablyAtMost(weightBytes, 2 * kernel.target.l2Bytes))
        return {};
      return {panel.buffer, panel.offset + step * width + 4096 / operands.elementBytes, {width}};
    }
    Size sharers = rowsAtOnce().number() ? tiles : max(ceilDiv(rows, tile.rows), 1);
    View ahead =
        multiplier.shareOf({panel.buffer, panel.offset + depth * width}, depth, position, sharers);
    ahead.offset += step * ahead.strides[0];
    return ahead;
  }

  void finishTile(Multiplier &multiplier, ArrayRef<Size> corner, const Size &columns,
                  ValueRange totals, View spilled, const Size &repeated, const Size &block) {
    // After a long loop, going through memory costs next to nothing.
    constexpr int64_t shortDepth = 160;
    int64_t height = std::ssize(totals) / tile.vectors;
    const Size &top = corner[operands.rowAxis];
    Size rows =
        kernel.band ? min(height, operands.endRow - top) : extentOf(operands.endRow, height, top);
    bool suitsRegisters =
        depthBlocks == 1 && provablyAtMost(operands.tapDepth * operands.taps(), shortDepth) &&
        epilogue.isShort() && !provablyAtMost(operands.space.back() + 1, tile.columns());
    auto inRegisters = [&] { epilogue.applyToRegisters(corner, operands.rowAxis, height, totals); };
    b.ifZero(suitsRegisters ? height - rows + tile.columns() - columns : 1, inRegisters, [&] {
      multiplier.store(totals, spilled);
      spilled.offset += repeated * tile.columns();
      b.ifZero(depthBlocks - 1 - block,
               [&] { epilogue.apply(corner, operands.rowAxis, rows, tile.columns(), spilled); });
    });
  }

  Sums initialSums(Multiplier &multiplier, const View &spilled, const Size &block) {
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

  Kernel &kernel;
  LoopBuilder &b;
  ProductOperands operands;
  ProductTile tile;
  Type element;
  Epilogue epilogue;

  int64_t blockRows = 0, chunk = 0, runsPerBlock = 0;
  Size chunksPerTap, runs, depthBlocks, weightBytes;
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
