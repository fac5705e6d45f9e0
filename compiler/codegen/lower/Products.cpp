// The generator of contractions and convolutions: register-tiled FMA loops over panels of the
// right operand, blocked for the second-level cache.

#include "compiler/codegen/lower/Epilogue.h"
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
        element(kernel.elementType(anchor->getResult(0))),
        vectorType(VectorType::get(tile.lanes, element)), epilogue(kernel, anchor, operands.space) {
    chooseBlocks();
  }

  void run() {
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
  using Sums = LoopBuilder::Carried;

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
          int64_t share = llvm::divideCeil(width, blockRows / tile.rows);
          View ahead{panel.buffer,
                     panel.offset + depth * width +
                         (floorDiv(row, tile.rows) * depth + step) * share,
                     {share}};
          return multiply(operands.runsOf(starts, run.tap, run.offset),
                          {panel.buffer, panel.offset + step * width}, ahead, run.length, carried);
        });
        forEachSum(spilled, [&](size_t sum, Value offset) {
          vector::StoreOp::create(b, totals[sum], sums, offset);
        });
        ifLast(block, [&] {
          Size rowsLeft =
              extentOf(operands.space[operands.rowAxis], tile.rows, corner[operands.rowAxis]);
          epilogue.apply(corner, operands.rowAxis, {rowsLeft, columns}, spilled);
        });
      });
    });
  }

  void forEachSum(const View &spilled, function_ref<void(size_t, Value)> visit) {
    Size start = b.pin(spilled.offset);
    for (int64_t sum = 0; sum < tile.rows * tile.vectors; ++sum)
      visit(sum, b.index(start + sum * tile.lanes));
  }

  Sums initialSums(const View &spilled, const Size &block) {
    Sums zeros(tile.rows * tile.vectors, arith::ConstantOp::create(b, b.getZeroAttr(vectorType)));
    if (block == 0)
      return zeros;
    auto op = scf::IfOp::create(b, ValueRange(zeros).getTypes(), b.isInside(block, 1),
                                /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(op.thenBlock());
    scf::YieldOp::create(b, zeros);
    b.setInsertionPointToStart(op.elseBlock());
    Sums loaded;
    forEachSum(spilled, [&](size_t, Value offset) {
      loaded.push_back(vector::LoadOp::create(b, vectorType, spilled.buffer, offset));
    });
    scf::YieldOp::create(b, loaded);
    return op.getResults();
  }

  void ifLast(const Size &block, function_ref<void()> body) {
    OpBuilder::InsertionGuard guard(b);
    if (depthBlocks != 1)
      b.setInsertionPointToStart(
          scf::IfOp::create(b, b.isInside(depthBlocks - 1 - block, 1)).thenBlock());
    body();
  }

  /// The innermost loop. It is unrolled, since another thread on the core halves the instructions
  /// that can be issued, and not the multiplies.
  Sums multiply(ArrayRef<Value> rows, const View &panel, const View &ahead, const Size &length,
                ValueRange initial) {
    int64_t unroll = 4;
    while (!length.isMultipleOf(unroll))
      unroll /= 2;
    bool fetchesNextBlock = operands.isPacked && !weightsStayCached && blockRows > 2 * tile.rows;
    int64_t lineElements = static_cast<int64_t>(bufferAlignment) / operands.elementBytes;
    int64_t share = ahead.strides[0].number().value_or(0);

    Size panelStart = b.pin(panel.offset), aheadStart = b.pin(ahead.offset);
    return b.loop(0, length, unroll, initial, [&](const Size &k, ValueRange carried) {
      Sums sums = carried;
      for (int64_t line = 0; fetchesNextBlock && line < unroll * share; line += lineElements)
        memref::PrefetchOp::create(b, ahead.buffer, b.index(aheadStart + k * share + line),
                                   /*isWrite=*/false, /*localityHint=*/2, /*isDataCache=*/true);
      Size weights = b.pin(panelStart + k * tile.columns()),
           position = b.pin(k * operands.depthStride);
      for (int64_t step = 0; step < unroll; ++step)
        addOuterProduct(sums, rows, position + operands.depthStride * step,
                        {panel.buffer, weights + step * tile.columns()});
      return sums;
    });
  }

  /// One step of the depth: the element at `position` of each row, times one row of the panel.
  void addOuterProduct(MutableArrayRef<Value> sums, ArrayRef<Value> rows, const Size &position,
                       const View &panelRow) {
    SmallVector<Value> weights;
    for (int64_t column = 0; column < tile.columns(); column += tile.lanes) {
      weights.push_back(vector::LoadOp::create(b, vectorType, panelRow.buffer,
                                               b.index(panelRow.offset + column)));
    }
    Value at = b.index(position);
    for (auto [row, values] : llvm::enumerate(rows)) {
      Value scale =
          vector::BroadcastOp::create(b, vectorType, memref::LoadOp::create(b, values, at));
      for (auto [sum, weight] : llvm::zip(sums.slice(row * tile.vectors), weights))
        sum = multiplyAdd(b, scale, weight, sum);
    }
  }

  Kernel &kernel;
  LoopBuilder &b;
  ProductOperands operands;
  ProductTile tile;
  Type element;
  VectorType vectorType;
  Epilogue epilogue;

  int64_t blockRows = 0, chunk = 0, runsPerBlock = 0;
  Size chunksPerTap, runs, depthBlocks;
  bool weightsStayCached = false;
};

} // namespace

void generateProduct(Kernel &kernel, Operation *anchor) {
  kernel.elements = productOf(shapeOf(anchor->getResult(0)));
  kernel.flops = kernel.elements * ProductShape::of(anchor).depth * 2;
  std::string schedule;
  {
    ProductGenerator generator(kernel, anchor);
    generator.run();
    schedule = generator.schedule();
  }
  kernel.finish(isa<hr::ConvolveOp>(anchor) ? "convolution" : "contraction", schedule);
}

} // namespace headrace
