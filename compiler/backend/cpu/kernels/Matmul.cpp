// The generator of matmuls and direct convolutions: a micro-kernel of multiply-adds over panels of
// the right operand, inside loops that are blocked for the cache. The op's schedule has every size.
//
//   parallel for each batch, block of rows and panel of columns:
//     for each block of the depth, whose part of the panel stays in the cache:
//       for each register tile of rows:
//         for each chain, a stretch of the depth short enough to add up in float32:
//           registers = 0
//           for each run, a stretch of the depth that is evenly spaced in the left operand:
//             for each step: registers += column of lhs * row of the panel     (the micro-kernel)
//           the tile's sums += registers
//         after the last chain: the epilogue

#include "compiler/backend/cpu/BlockedSums.h"
#include "compiler/backend/cpu/kernels/Epilogue.h"
#include "compiler/backend/cpu/kernels/GenericBuilder.h"
#include "compiler/backend/cpu/kernels/MatmulOperands.h"
#include "compiler/backend/cpu/kernels/MicroKernel.h"
#include "compiler/ir/ShapeRules.h"

namespace headrace {
namespace {

class MatmulGenerator {
public:
  MatmulGenerator(Kernel &kernel, hr::ScheduledOp op, hr::ScheduleAttr schedule)
      : kernel(kernel), b(kernel.builder), operands(kernel, op),
        tile(RegisterTile::of(schedule.getTile())),
        element(kernelTypeOf(dtypeOf(schedule.getAccumulator()), op.getContext())),
        epilogue(kernel, op, operands.space), blockRows(schedule.getBlocks().getRows()),
        runLength(schedule.getBlocks().getRun()), runsPerBlock(schedule.getBlocks().getRuns()),
        chainLength(schedule.getBlocks().getChain()),
        chainsPerBlock(llvm::divideCeilSigned(runLength, chainLength)),
        runsPerTap(max(ceilDiv(operands.tapDepth, runLength), 1)),
        runs(runsPerTap * operands.taps()), depthBlocks(ceilDiv(runs, runsPerBlock)),
        prefetch(schedule.getBlocks().getPrefetch()),
        hasUnsignedRows(schedule.getOperand().isUnsignedInteger()) {}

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
                       blockRows, runLength * runsPerBlock,
                       operands.isPacked ? "" : ", packed in each call");
  }

private:
  using Sums = MicroKernel::Sums;
  /// How many chains are added up in float32 before they move to float64 totals.
  static constexpr int64_t chainsPerFlush = 32;

  /// All the rows of one matmul, or those of a usual band.
  Size rowsAtOnce() const {
    Size rows = operands.space[operands.rowAxis];
    if (!kernel.band)
      return rows;
    Size all = rows * productOf(pick(operands.space, operands.batchAxes));
    return floorDiv(all, kernel.band->slices * kernel.band->lines) * kernel.band->usualLines;
  }

  void runBand(const Band &band) {
    Sizes origin(operands.space.size()), batches = pick(operands.space, operands.batchAxes);
    for (auto [axis, position] : llvm::zip(operands.batchAxes, delinearize(band.slice, batches)))
      origin[axis] = b.hoist(position);
    Size rows = operands.space[operands.rowAxis];
    auto [begin, end] = band.rangeOf(rows * productOf(batches));
    Size batchStart = productOf(batches) == 1 ? 0 : band.slice * rows;
    operands.endRow = b.hoist(end - batchStart);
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

  /// Where a run starts in the depth, and its length.
  struct Run {
    Size tap, offset, depth, length;
  };
  Run runAt(const Size &run) const {
    Size tap = operands.taps() == 1 ? 0 : floorDiv(run, runsPerTap),
         offset = (run - tap * runsPerTap) * runLength;
    bool isFull = operands.tapDepth.isMultipleOf(runLength) && provablyAtMost(1, operands.tapDepth);
    return {tap, offset, tap * operands.tapDepth + offset,
            isFull ? runLength : min(runLength, operands.tapDepth - offset)};
  }

  /// A part of the depth that stays in the cache, for one panel.
  struct DepthBlock {
    Size index, firstRun, endRun;
    Size start, depth;
    View panel;
    hr::EncodingAttr encoding;
    hr::Prefetching prefetch;
  };
  DepthBlock depthBlockAt(const Size &index, ArrayRef<Size> origin, const Size &columns) {
    Size firstRun = index * runsPerBlock,
         endRun = firstRun + extentOf(runs, runsPerBlock, firstRun);
    Run first = runAt(firstRun);
    Size depth = runsPerBlock == 1 ? first.length : (endRun - firstRun) * operands.tapDepth;
    View panel = operands.panel(origin, first.depth, {depth, columns},
                                {runLength * runsPerBlock, tile.columns()});
    // A micro-kernel that decodes has few rows, so it waits for memory.
    return {index,
            firstRun,
            endRun,
            first.depth,
            depth,
            panel,
            operands.encoding,
            hasFloatCodes() ? hr::Prefetching::NextPage : prefetch};
  }

  /// Whether the weights are narrow codes for floats, and whether they are multiplied as floats
  /// too.
  bool hasFloatCodes() const { return operands.encoding && element.isF32(); }
  bool decodesWeights() const { return hasFloatCodes() && operands.encoding.getProducts() == 0; }

  /// The block with its weights decoded once, for many tiles to share.
  DepthBlock expanded(DepthBlock block) {
    PanelReader reader(b, tile.vectors, VectorType::get(tile.lanes, element), block.encoding);
    block.panel = reader.expand(block.panel, block.depth, runLength * runsPerBlock);
    block.encoding = nullptr;
    block.prefetch = hr::Prefetching::Nothing;
    return block;
  }

  void computeBlock(ArrayRef<Size> origin, const Size &rows, const Size &columns) {
    int64_t width = tile.columns(), count = (depthBlocks == 1 ? tile.rows : blockRows) * width;
    Value partials = b.allocate(element, count);
    BlockedSums sums(b, depthBlocks * chainsPerBlock, chainsPerFlush);
    sums.include({partials, 0, {1}}, count, count);
    operands.prepareBlock(runLength);
    b.loop(0, depthBlocks, 1, [&](const Size &index) {
      sums.beforeAdding(chainsPerBlock);
      DepthBlock stored = depthBlockAt(index, origin, columns);
      auto compute = [&](const Size &row, int64_t height, const DepthBlock &block) {
        Sizes corner(origin);
        corner[operands.rowAxis] += row;
        Size repeated = b.hoist(operands.rowsToRepeat(corner[operands.rowAxis], height));
        View spilled{partials, depthBlocks == 1 ? 0 : row * width, {width, 1}};
        computeTile({corner, height, columns, repeated, floorDiv(row, tile.rows), rows, spilled},
                    block, sums);
      };
      Size tiled = b.hoist(rows - looseRowsOf(rows));
      auto computeTiles = [&](const DepthBlock &block) {
        b.loop(0, tiled, tile.rows, [&](const Size &row) { compute(row, tile.rows, block); });
      };
      if (decodesWeights() && !provablyAtMost(rowsAtOnce(), tile.rows))
        b.ifZero(tiled, {}, [&] { computeTiles(expanded(stored)); });
      else
        computeTiles(stored);
      if (hasLooseRows())
        b.loop(tiled, rows, 1, [&](const Size &row) { compute(row, 1, stored); });
    });
  }

  /// One register tile of the result.
  struct TilePlace {
    Sizes corner;
    int64_t height;
    Size columns;
    Size repeated;          ///< How many rows before `corner` it starts, to end with the operand.
    Size number, blockRows; ///< Which tile it is, in a block of how many rows.
    View spilled;           ///< Where its sums are between chains.
  };

  void computeTile(const TilePlace &place, const DepthBlock &block, BlockedSums &sums) {
    int64_t width = tile.columns();
    bool isFull = place.height == tile.rows;
    MicroKernel microKernel(b, {place.height, tile.vectors, tile.lanes}, element, block.encoding,
                            hasUnsignedRows);
    Sizes top = place.corner;
    top[operands.rowAxis] = top[operands.rowAxis] - place.repeated;
    SmallVector<MatmulOperands::Row, 0> starts = operands.rowsAt(top, place.height);
    SmallVector<Fetch> fetches;
    bool decodes = hasFloatCodes() && block.encoding;
    if (runs == 1 && isFull && !decodes)
      fetches = epilogue.fetchesOf(place.corner, operands.rowAxis, place.height, width);

    // Several tiles rather prefetch the next block. Each copy of the sums is a chain of its own.
    bool streams = hasLongPanels() && (!isFull || blockRows == tile.rows);
    int64_t length = chainLength * (streams ? microKernel.readInStreams() : 1);
    Size chains = runLength <= length ? 1 : b.hoist(max(ceilDiv(block.depth, length), 1));
    b.loop(0, chains, 1, [&](const Size &chain) {
      auto addRun = [&](const Size &index, ValueRange carried) {
        Run run = partOf(runAt(index), chain, length);
        Size step = panelRowsOf(run.depth - block.start, block.encoding);
        View ahead = isFull || decodes ? weightsAhead(microKernel, block, place, step) : View();
        return microKernel.multiply(operands.runsOf(starts, run.tap, run.offset),
                                    operands.depthStride,
                                    {block.panel.buffer, block.panel.offset + step * width}, ahead,
                                    fetches, run.length, carried);
      };
      Sums totals = b.loop(block.firstRun, block.endRun, 1, microKernel.zeros(), addRun);
      finishChain(microKernel, place, totals, sums, block.index + chain,
                  depthBlocks - 1 - block.index + chains - 1 - chain);
    });
  }

  /// Whether a block of a packed panel is long enough for the CPU to prefetch each of its parts.
  bool hasLongPanels() const {
    constexpr int64_t bytes = 16 << 10;
    return operands.isPacked &&
           runLength * tile.columns() * element.getIntOrFloatBitWidth() >= 8 * bytes;
  }

  /// The part of a run that is in one chain of `length` terms.
  Run partOf(const Run &run, const Size &chain, int64_t length) const {
    if (runLength <= length)
      return run;
    // Counting in fours keeps the length a provable multiple of 4, so the micro-kernel is unrolled.
    int64_t unit = run.length.isMultipleOf(4) ? 4 : 1, units = length / unit;
    Size start = chain * length;
    bool isFull = run.length.isMultipleOf(length) && provablyAtMost(1, run.length);
    return {run.tap, run.offset + start, run.depth + start,
            isFull ? length : min(units, floorDiv(run.length, unit) - chain * units) * unit};
  }

  /// Whether a block's last few rows get a micro-kernel of one row. A full tile would waste most
  /// of its work on them, as for a batch of one or the 49 pixels of a 7x7 image.
  bool hasLooseRows() const {
    // The code is worth its compile time only if it saves a good part of a percent.
    constexpr int64_t manyTiles = 64;
    if (kernel.band || !operands.isPacked || operands.taps() != 1 || tile.rows < 4)
      return false;
    std::optional<int64_t> rows = rowsAtOnce().number();
    return !rows || (*rows % tile.rows != 0 && *rows % tile.rows <= tile.rows / 3 &&
                     *rows < manyTiles * tile.rows);
  }

  /// How many of a block's last rows are too few for a tile, and go one at a time.
  Size looseRowsOf(const Size &rows) {
    if (!hasLooseRows())
      return 0;
    Size rest = b.hoist(rows - floorDiv(rows, tile.rows) * tile.rows);
    Value areFew = b.isInside(rest, tile.rows / 3 + 1);
    return Size::of(arith::SelectOp::create(b, areFew, b.index(rest), b.index(0)));
  }

  /// The weights that a tile prefetches from row `step` of the panel on: a page ahead, or its share
  /// of the next block.
  View weightsAhead(const MicroKernel &microKernel, const DepthBlock &block, const TilePlace &place,
                    const Size &step) const {
    constexpr int64_t pageBits = 4096L * 8;
    const View &panel = block.panel;
    int64_t width = tile.columns(), tiles = blockRows / tile.rows;
    if (block.prefetch == hr::Prefetching::Nothing)
      return {};
    int64_t page = pageBits / getElementTypeOrSelf(panel.buffer).getIntOrFloatBitWidth();
    if (block.prefetch == hr::Prefetching::NextPage)
      return {panel.buffer, panel.offset + step * width + page, {width}};
    Size sharers = rowsAtOnce().number() ? tiles : max(ceilDiv(place.blockRows, tile.rows), 1);
    View ahead = microKernel.shareOf({panel.buffer, panel.offset + block.depth * width},
                                     block.depth, place.number, sharers);
    ahead.offset += step * ahead.strides[0];
    return ahead;
  }

  /// Adds a chain's `totals` to the tile's sums, and after the last chain applies the epilogue.
  /// `earlier` is zero for the first chain, and `later` for the last.
  void finishChain(MicroKernel &microKernel, const TilePlace &place, ValueRange totals,
                   BlockedSums &sums, const Size &earlier, const Size &later) {
    // The epilogue runs straight from the registers only after a short loop. After a long one,
    // storing and loading the tile costs next to nothing, and takes less code.
    constexpr int64_t shortDepth = 160;
    int64_t height = place.height, width = tile.columns();
    const Size &top = place.corner[operands.rowAxis];
    Size rows =
        kernel.band ? min(height, operands.endRow - top) : extentOf(operands.endRow, height, top);
    bool suitsRegisters = depthBlocks * chainsPerBlock == 1 &&
                          provablyAtMost(operands.tapDepth * operands.taps(), shortDepth) &&
                          epilogue.isShort() && !provablyAtMost(operands.space.back() + 1, width);
    auto inRegisters = [&] {
      epilogue.applyToRegisters(place.corner, operands.rowAxis, height, totals);
    };
    b.ifZero(suitsRegisters ? height - rows + width - place.columns : 1, inRegisters, [&] {
      microKernel.accumulate(totals, place.spilled, earlier);
      b.ifZero(later, [&] {
        sums.finish(place.spilled.offset, height * width);
        View fresh = place.spilled;
        fresh.offset += place.repeated * width;
        epilogue.apply(place.corner, operands.rowAxis, rows, width, fresh);
      });
    });
  }

  Kernel &kernel;
  LoopBuilder &b;
  MatmulOperands operands;
  RegisterTile tile;
  Type element;
  Epilogue epilogue;

  int64_t blockRows, runLength, runsPerBlock, chainLength, chainsPerBlock;
  Size runsPerTap, runs, depthBlocks;
  hr::Prefetching prefetch;
  bool hasUnsignedRows;
};

} // namespace

void generateMatmul(Kernel &kernel, hr::ScheduledOp op) {
  kernel.elements = productOf(shapeOf(op->getResult(0)));
  kernel.flops = kernel.elements * MatmulShape::of(op).depth * 2;
  MatmulGenerator generator(kernel, op, op.getScheduleAttr());
  generator.run();
  kernel.schedule = generator.schedule();
}

} // namespace headrace
