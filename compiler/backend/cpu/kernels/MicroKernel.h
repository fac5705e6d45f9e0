#pragma once

#include "compiler/backend/cpu/kernels/PanelReader.h"

namespace headrace {

/// Rows of memory that the micro-kernel prefetches as it goes, because the epilogue will need them.
struct Fetch {
  Value buffer;
  Size offset, rowStride;
  int64_t rows = 1, rowElements = 0;
};

/// The innermost loop of every matmul. One tile of sums stays in registers:
///
///   for each step k of the depth:
///     weights = the vectors of row k of the panel
///     for each row of the tile: sums[row] += broadcast(lhs[row][k]) * weights
///
/// With narrow integers, a step is the 2 or 4 elements of the depth that fill one lane.
class MicroKernel {
public:
  using Sums = LoopBuilder::Carried;

  /// `element` is the type of the sums. `hasUnsignedRows` concerns only narrow integers.
  MicroKernel(LoopBuilder &builder, const RegisterTile &tile, Type element,
              hr::EncodingAttr encoding = {}, bool hasUnsignedRows = false)
      : b(builder), tile(tile), vectorType(VectorType::get(tile.lanes, element)),
        encoding(encoding), hasUnsignedRows(hasUnsignedRows),
        reader(builder, tile.vectors, vectorType, encoding) {}

  /// Has a tile of few rows read its panel as several streams, each from its own part of the depth.
  /// One stream leaves a third of the memory's bandwidth unused, even if it is prefetched.
  /// Returns how many copies of the sums then share the terms: 1 if the tile is too large for that.
  int64_t readInStreams();

  Sums zeros();
  /// Stores the tile in row-major order.
  void store(ValueRange sums, const View &to);
  /// Adds `sums` to those in memory. If no `earlierChains` have put any there, it only stores.
  void accumulate(ValueRange sums, const View &to, const Size &earlierChains);

  /// Adds `length` of the depth. Each of `rows` is a buffer whose elements are `depthStride` apart.
  /// If `ahead` has a buffer, each row of the panel also prefetches as many elements as its stride.
  Sums multiply(ArrayRef<Value> rows, const Size &depthStride, const View &panel, const View &ahead,
                ArrayRef<Fetch> fetches, const Size &length, ValueRange initial);

  /// Divides the prefetching of `length` steps of the panel `next` among `tiles` tiles, and returns
  /// the `ahead` of the one at `position`.
  View shareOf(const View &next, const Size &length, const Size &position, const Size &tiles) const;

private:
  Sums multiplySteps(ArrayRef<Value> rows, const Size &start, const Size &depthStride,
                     const View &panel, const View &ahead, ArrayRef<Fetch> fetches,
                     const Size &length, ValueRange initial);
  void fetchRows(const Fetch &fetch, const Size &k, int64_t length, int64_t unroll);
  void addOuterProduct(MutableArrayRef<Value> sums, ArrayRef<Value> rows, const Size &position,
                       ArrayRef<Value> weights);
  /// The elements of `row` from `position` on that fill one lane, in every lane.
  Value broadcastWord(Value row, Value position);

  LoopBuilder &b;
  RegisterTile tile;
  VectorType vectorType;
  hr::EncodingAttr encoding;
  bool hasUnsignedRows, readsInStreams = false;
  PanelReader reader;
};

/// a * b + c, on vectors of floats or integers.
Value multiplyAdd(LoopBuilder &builder, Value a, Value b, Value c);

} // namespace headrace
