#include "compiler/backend/cpu/kernels/MicroKernel.h"

#include "compiler/backend/cpu/schedule/CostModel.h"

namespace headrace {
namespace {

/// In a small tile, each FMA would wait for the one before it on the same sum. So consecutive steps
/// take turns on this many copies of the tile, which are added up at the end.
int64_t copiesOf(int64_t sums, bool isEncoded) {
  // Decoding takes registers of its own.
  int64_t mostSums = isEncoded ? 8 : 12;
  if (2 * sums > mostSums)
    return 1;
  return 4 * sums <= mostSums ? 4 : 2;
}

MicroKernel::Sums zerosOf(LoopBuilder &builder, size_t count, Type type) {
  return MicroKernel::Sums(count, arith::ConstantOp::create(builder, builder.getZeroAttr(type)));
}

Value add(LoopBuilder &builder, Value a, Value b) {
  if (isa<FloatType>(getElementTypeOrSelf(a)))
    return arith::AddFOp::create(builder, a, b);
  return arith::AddIOp::create(builder, a, b);
}

} // namespace

int64_t MicroKernel::readInStreams() {
  int64_t copies = copiesOf(tile.rows * tile.vectors, /*isEncoded=*/false);
  readsInStreams = copies > 1 && !encoding;
  return readsInStreams ? copies : 1;
}

MicroKernel::Sums MicroKernel::zeros() { return zerosOf(b, tile.rows * tile.vectors, vectorType); }

void MicroKernel::store(ValueRange sums, const View &to) {
  Size start = b.hoist(to.offset);
  for (int64_t sum = 0; sum < tile.rows * tile.vectors; ++sum)
    vector::StoreOp::create(b, sums[sum], to.buffer, b.index(start + sum * tile.lanes));
}

void MicroKernel::accumulate(ValueRange sums, const View &to, const Size &earlierChains) {
  auto addEach = [&] {
    Size start = b.hoist(to.offset);
    for (int64_t sum = 0; sum < tile.rows * tile.vectors; ++sum) {
      Value at = b.index(start + sum * tile.lanes);
      Value earlier = vector::LoadOp::create(b, vectorType, to.buffer, at);
      vector::StoreOp::create(b, add(b, earlier, sums[sum]), to.buffer, at);
    }
  };
  b.ifZero(earlierChains, [&] { store(sums, to); }, addEach);
}

View MicroKernel::shareOf(const View &next, const Size &length, const Size &position,
                          const Size &tiles) const {
  Size share = b.hoist(ceilDiv(tile.columns(), tiles));
  return {next.buffer, next.offset + position * length * share, {share}};
}

MicroKernel::Sums MicroKernel::multiply(ArrayRef<Value> rows, const Size &depthStride,
                                        const View &panel, const View &ahead,
                                        ArrayRef<Fetch> fetches, const Size &length,
                                        ValueRange initial) {
  auto addGroup = [&](const Size &start, const View &codes, const Size &steps, ValueRange sums) {
    View further = ahead;
    further.offset += codes.offset - panel.offset;
    auto addTo = [&](ValueRange earlier) {
      return multiplySteps(rows, b.hoist(start * depthStride), depthStride, codes, further, fetches,
                           steps, earlier);
    };
    if (reader.products() == 0 || encoding.getGroup() == 0)
      return addTo(sums);
    Sums totals = addTo(zerosOf(b, sums.size(), vectorType.clone(b.getI32Type())));
    for (auto [index, total] : llvm::enumerate(totals))
      total = multiplyAdd(b, arith::SIToFPOp::create(b, vectorType, total),
                          reader.groupScales()[index % tile.vectors], sums[index]);
    return totals;
  };
  return reader.forEachGroup(panel, length, initial, addGroup);
}

/// As `multiply`, for `length` steps that share their scales, from `start` in each row.
MicroKernel::Sums MicroKernel::multiplySteps(ArrayRef<Value> rows, const Size &start,
                                             const Size &depthStride, const View &panel,
                                             const View &ahead, ArrayRef<Fetch> fetches,
                                             const Size &length, ValueRange initial) {
  constexpr int64_t shortLength = 15;
  int64_t count = std::ssize(initial),
          copies = provablyAtMost(length, shortLength) ? 1 : copiesOf(count, encoding != nullptr);
  int64_t stepRows = reader.stepRows(), stepElements = stepRows * tile.columns();
  Size stepStride = depthStride * reader.stepDepth();
  // Unrolling saves the loop's own instructions. That matters most when two hardware threads share
  // a core, since each can then issue only half as many.
  int64_t unroll = reader.stepDepth() > 4 ? 1 : 4;
  while (copies == 1 && !length.isMultipleOf(unroll))
    unroll /= 2;
  // The number of prefetch instructions is fixed now. If the number of tiles that share the work is
  // not known, assume a few: prefetching too much costs little.
  constexpr int64_t fewTiles = 2;
  int64_t share = ahead.buffer ? ahead.strides[0].number().value_or(tile.columns() / fewTiles) : 0;

  Size panelStart = b.hoist(panel.offset), aheadStart = b.hoist(ahead.offset);
  auto addSteps = [&](const Size &k, int64_t steps, const Size &apart, Sums sums) {
    Size weights = b.hoist(panelStart + k * stepElements),
         position = b.hoist(start + k * stepStride);
    int64_t turn = 0;
    for (int64_t step = 0; step < steps; ++step) {
      Size at = position + stepStride * apart * step;
      for (const PanelReader::Row &row :
           reader.read({panel.buffer, weights + apart * step * stepElements})) {
        addOuterProduct(MutableArrayRef(sums).slice(turn++ % copies * count, count), rows, at, row);
        at += depthStride * reader.rowDepth();
      }
    }
    return sums;
  };
  Size whole = length.isMultipleOf(unroll) ? length : b.hoist(floorDiv(length, unroll) * unroll);
  Sums sums = initial;
  if (copies > 1)
    sums.append(zerosOf(b, (copies - 1) * count, sums.front().getType()));
  Size turns = b.hoist(floorDiv(whole, unroll));
  auto prefetchWeights = [&](const Size &k) {
    constexpr int64_t line = bufferAlignment / sizeof(float);
    int64_t elements = unroll * stepRows * share;
    if (encoding || !vectorType.getElementType().isF32() || tile.rows <= 2 ||
        ahead.strides[0] != share || elements % line != 0)
      return b.prefetch(ahead.buffer, aheadStart + k * stepRows * ahead.strides[0], elements);
    // With whole lines in each turn, the tile waits for memory, so each has a stream of its own.
    for (int64_t stream = 0; stream < elements / line; ++stream)
      b.prefetch(ahead.buffer, aheadStart + turns * stream * line + k * (line / unroll), line);
  };
  auto addTurn = [&](const Size &k, ValueRange carried) {
    if (readsInStreams)
      return addSteps(k, unroll, turns, carried);
    if (share > 0)
      prefetchWeights(k);
    for (const Fetch &fetch : fetches)
      fetchRows(fetch, k, length.number().value_or(TypicalSize::depth), unroll);
    return addSteps(k, unroll, 1, carried);
  };
  sums =
      readsInStreams ? b.loop(0, turns, 1, sums, addTurn) : b.loop(0, whole, unroll, sums, addTurn);
  for (int64_t half = copies / 2 * count; half >= count; half /= 2)
    for (int64_t index = 0; index < half; ++index)
      sums[index] = add(b, sums[index], sums[half + index]);
  sums.truncate(count);
  if (whole == length)
    return sums;
  return b.loop(whole, length, 1, sums,
                [&](const Size &k, ValueRange carried) { return addSteps(k, 1, 1, carried); });
}

/// Prefetches the rows that are due at step `k`. They are spread over the whole loop, since a burst
/// of prefetches would stall it.
void MicroKernel::fetchRows(const Fetch &fetch, const Size &k, int64_t length, int64_t unroll) {
  int64_t steps = std::max<int64_t>(length / fetch.rows, 1);
  auto period = std::max(static_cast<int64_t>(llvm::bit_floor<uint64_t>(steps)), unroll);
  Size turn = b.hoist(floorDiv(k, period));
  int64_t rows = llvm::divideCeilSigned(period, steps);
  b.ifZero(period > unroll ? k - turn * period : 0, [&] {
    for (int64_t row = 0; row < rows; ++row)
      b.prefetch(fetch.buffer, fetch.offset + (turn * rows + row) * fetch.rowStride,
                 fetch.rowElements);
  });
}

/// One step of the depth: the element at `position` of each row, times one row of the panel.
void MicroKernel::addOuterProduct(MutableArrayRef<Value> sums, ArrayRef<Value> rows,
                                  const Size &position, ArrayRef<Value> weights) {
  Value at = b.index(position);
  bool isDot = reader.products() != 0;
  for (auto [row, values] : llvm::enumerate(rows)) {
    Value left =
        isDot ? broadcastWord(values, at)
              : vector::BroadcastOp::create(b, vectorType, memref::LoadOp::create(b, values, at));
    for (auto [sum, weight] : llvm::zip(sums.slice(row * tile.vectors), weights))
      sum = isDot
                ? hr::DotOp::create(b, sum, left, weight, hasUnsignedRows, encoding.getSmallPairs())
                : multiplyAdd(b, left, weight, sum);
  }
}

Value MicroKernel::broadcastWord(Value row, Value position) {
  Type element = getElementTypeOrSelf(row);
  Value parts =
      vector::LoadOp::create(b, VectorType::get(reader.products(), element), row, position);
  Value word = vector::ExtractOp::create(
      b, vector::BitCastOp::create(b, VectorType::get(1, b.getI32Type()), parts), 0);
  return vector::BitCastOp::create(
      b, VectorType::get(tile.lanes * reader.products(), element),
      vector::BroadcastOp::create(b, vectorType.clone(word.getType()), word));
}

Value multiplyAdd(LoopBuilder &builder, Value a, Value b, Value c) {
  if (isa<FloatType>(getElementTypeOrSelf(a)))
    return vector::FMAOp::create(builder, a, b, c);
  return arith::AddIOp::create(builder, arith::MulIOp::create(builder, a, b), c);
}

} // namespace headrace
