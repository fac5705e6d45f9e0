// The generators of scatters and scans. Both must take their rows in order, so vectors and threads
// divide the columns.
//
//   scatter: parallel for each block of columns:
//              for each update i: check indices[i]; result[indices[i]] = f(that row, updates[i])
//
//   scan:    parallel for each outer position and block of columns:
//              for each step along the axis: result[step] = f(result[step - 1], input[step])

#include "compiler/backend/cpu/BlockedSums.h"
#include "compiler/backend/cpu/kernels/GenericBuilder.h"

namespace headrace {
namespace {

/// Threads share the columns, in blocks this wide, which keeps each column's order.
constexpr int64_t blockColumns = 512;

/// Rows of one element, whose running total stays in a register.
void scanScalars(Kernel &kernel, hr::ScanOp op, const Size &rows, const Size &length) {
  LoopBuilder &b = kernel.builder;
  Value input = kernel.bufferOf(op.getInput()), output = kernel.outputOf(op);
  Function function = hr::functionOf(op);
  ScalarBuilder scalars(b, dtypeOf(op.getType()));
  b.parallel(rows, 1, [&](ArrayRef<Size> row, ArrayRef<Size>) {
    Size start = b.hoist(row[0] * length);
    b.loop(0, length, 1, scalars.identity(function), [&](const Size &step, ValueRange before) {
      Value offset = b.index(start + step), next = memref::LoadOp::create(b, input, offset);
      Value total = scalars.apply(function, {before[0], next});
      memref::StoreOp::create(b, total, output, offset);
      return LoopBuilder::Carried{total};
    });
  });
}

void scanRows(Kernel &kernel, hr::ScanOp op, const Size &blocks, const Size &length,
              const Size &width) {
  LoopBuilder &b = kernel.builder;
  Value input = kernel.bufferOf(op.getInput()), output = kernel.outputOf(op);
  b.parallel({blocks, width}, {1, blockColumns}, [&](ArrayRef<Size> at, ArrayRef<Size> extents) {
    auto writeRow = [&](const Size &step, bool combines) {
      GenericBuilder generic(kernel, digitsOf(extents[1]));
      Size offset = (at[0] * length + step) * width + at[1] + generic.index()[0];
      Value value = generic.load(input, offset);
      if (combines)
        value = generic.scalars(dtypeOf(op.getType()))
                    .apply(hr::functionOf(op), {generic.load(output, offset - width), value});
      generic.store(output, offset, value);
      generic.finish();
    };
    b.loop(0, min(length, 1), 1, [&](const Size &step) { writeRow(step, false); });
    b.loop(0, length - 1, 1, [&](const Size &step) { writeRow(step + 1, true); });
  });
}

/// `BlockedSums` for a scatter, such as a segment sum. Each row of the result counts its own
/// terms, and gets a row of float64 totals only once it has filled a block.
class BlockedRows {
public:
  /// For `columns` of the result from `start` on, whose rows are `width` apart.
  BlockedRows(LoopBuilder &builder, const View &start, const Size &rows, const Size &width,
              const Size &columns, const Size &updates)
      : b(builder), start(start), width(width), columns(columns), slotsUsed(b) {
    Size slots = min(rows, floorDiv(updates, blockTerms));
    states = b.allocate(b.getI64Type(), rows);
    owners = b.allocate(b.getI64Type(), slots);
    totals = b.allocate(b.getF64Type(), slots * min(width, blockColumns));
  }

  /// Whether a row may get a whole block of terms. It gets at most one from each run of rising
  /// indices, so sorted distinct ones, as a sparse tensor has, need no counting.
  Value mayFillBlock(Value indices, const Size &count) {
    auto countBreak = [&](const Size &item, Value breaks) -> Value {
      Value before = b.index(b.loadIndex(indices, item));
      Value after = b.index(b.loadIndex(indices, item + 1));
      Value rises = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, before, after);
      Value more = arith::AddIOp::create(b, breaks, b.index(1));
      return arith::SelectOp::create(b, rises, breaks, more);
    };
    // Unsorted indices have enough breaks between runs in their first tile, so the rest is skipped.
    constexpr int64_t enoughBreaks = blockTerms - 1, tile = 1024;
    Counter breaks(b);
    b.tileLoop(max(count, 1) - 1, tile, [&](const Size &start, const Size &extent) {
      b.ifLess(breaks.get(), enoughBreaks, [&] {
        auto step = [&](const Size &item, ValueRange found) {
          return LoopBuilder::Carried{countBreak(start + item, found[0])};
        };
        breaks.set(Size(Size::Symbol{b.loop(0, extent, 1, b.index(breaks.get()), step)[0]}));
      });
    });
    return arith::CmpIOp::create(b, arith::CmpIPredicate::sge, b.index(breaks.get()),
                                 b.index(enoughBreaks));
  }

  /// Every row that will get a term needs this first. The others' states are never read.
  void clear(const Size &row) { b.storeIndex(0, states, row); }

  void afterAdding(const Size &row) {
    // state = (slot + 1) * blockTerms + the terms in the current block. The slot says where the
    // row's totals are, and is -1 until it has any.
    Size state = b.loadIndex(states, row), blocks = b.hoist(floorDiv(state, blockTerms));
    b.ifZero(
        b.hoist(blockTerms - 1 - (state - blocks * blockTerms)),
        [&] {
          b.ifZero(blocks, [&] { claimSlot(row); });
          Size slot = b.hoist(floorDiv(b.loadIndex(states, row), blockTerms) - 1);
          sumsOf(row, slot).flush(b);
          b.storeIndex((slot + 1) * blockTerms, states, row);
        },
        [&] { b.storeIndex(state + 1, states, row); });
  }

  void finish() {
    b.loop(0, slotsUsed.get(), 1,
           [&](const Size &slot) { sumsOf(b.loadIndex(owners, slot), slot).finish(b); });
  }

private:
  static constexpr int64_t blockTerms = 128;

  void claimSlot(const Size &row) {
    Size slot = slotsUsed.get();
    slotsUsed.set(slot + 1);
    b.storeIndex(row, owners, slot);
    b.storeIndex((slot + 1) * blockTerms, states, row);
    sumsOf(row, slot).clearTotals(b);
  }

  SumRow sumsOf(const Size &row, const Size &slot) const {
    return {
        {start.buffer, start.offset + row * width, {1}}, {totals, slot * columns, {1}}, columns};
  }

  LoopBuilder &b;
  View start;
  Size width, columns;
  Counter slotsUsed;
  Value states, owners, totals;
};

} // namespace

void generateScatter(Kernel &kernel, hr::ScatterOp op) {
  LoopBuilder &b = kernel.builder;
  Sizes shape = kernel.shape(op);
  Size width = productOf(ArrayRef(shape).drop_front()), count = kernel.shape(op.getIndices())[0];
  Value indices = kernel.bufferOf(op.getIndices()), updates = kernel.bufferOf(op.getUpdates());
  Value output = kernel.outputOf(op);
  Function function = hr::functionOf(op);
  bool isLongSum = (function == Function::Add || function == Function::Sub) &&
                   dtypeOf(op.getType()) == DType::Float32 &&
                   !provablyAtMost(count, longestChainOf(count));

  auto update = [&](const Size &row, const Size &item, const Size &column, const Size &columns) {
    GenericBuilder generic(kernel, digitsOf(columns));
    Size to = row * width + column + generic.index()[0];
    Value value = generic.load(updates, item * width + column + generic.index()[0]);
    if (function != Function::Cast)
      value =
          generic.scalars(dtypeOf(op.getType())).apply(function, {generic.load(output, to), value});
    generic.store(output, to, value);
    generic.finish();
  };
  b.parallel(width, blockColumns, [&](ArrayRef<Size> starts, ArrayRef<Size> extents) {
    std::optional<BlockedRows> sums;
    Value countsTerms;
    if (isLongSum) {
      sums.emplace(b, View{output, starts[0]}, shape[0], width, extents[0], count);
      countsTerms = sums->mayFillBlock(indices, count);
      b.ifTrue(countsTerms, [&] {
        b.loop(0, count, 1, [&](const Size &item) {
          Size row = b.loadIndex(indices, item);
          b.ifTrue(b.isInside(row, shape[0]), [&] { sums->clear(row); });
        });
      });
    }
    b.loop(0, count, 1, [&](const Size &item) {
      Size row = b.loadIndex(indices, item);
      Value picked = b.index(row);
      Value isInside = b.isInside(row, shape[0]);
      Value limit = b.index(shape[0]);
      kernel.check(b,
                   op.getSkipsNegative()
                       ? arith::CmpIOp::create(b, arith::CmpIPredicate::slt, picked, limit)
                       : isInside,
                   op, {picked, limit});
      auto branch = scf::IfOp::create(b, isInside);
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(branch.thenBlock());
      update(row, item, starts[0], extents[0]);
      if (sums)
        b.ifTrue(countsTerms, [&] { sums->afterAdding(row); });
    });
    if (sums)
      sums->finish();
  });
  kernel.elements = productOf(shapeOf(op.getUpdates()));
}

void generateScan(Kernel &kernel, hr::ScanOp op) {
  Sizes shape = kernel.shape(op);
  Size blocks = productOf(ArrayRef(shape).take_front(op.getAxis()));
  Size width = productOf(ArrayRef(shape).drop_front(op.getAxis() + 1));
  if (width == 1)
    scanScalars(kernel, op, blocks, shape[op.getAxis()]);
  else
    scanRows(kernel, op, blocks, shape[op.getAxis()], width);
  kernel.elements = productOf(shapeOf(op));
}

} // namespace headrace
