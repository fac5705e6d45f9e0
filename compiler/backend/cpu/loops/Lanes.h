#pragma once

#include "compiler/backend/cpu/Nest.h"

namespace headrace {

/// Neighbouring elements of one row of a tile, which one vector holds.
struct Chunk {
  Size start;
  int64_t width = 1; ///< The vector's lanes; 1 makes everything a scalar.
  Size count = 1;    ///< How many of them are in the tile, if that is fewer.
  /// In a flat tile, the vector goes on through several rows of this length. Otherwise 0.
  int64_t rowLength = 0;
};

/// The mask of a shuffle that takes `count` lanes, `step` apart.
Axes everyNth(int64_t first, int64_t step, int64_t count);

/// Runs a tile's scalar body on one chunk, with a lane for each element. A value that is the same
/// in every lane stays a scalar.
class Lanes {
public:
  Lanes(LoopBuilder &builder, linalg::LinalgOp op, const Nest &nest, const Size &row,
        const Chunk &chunk);

  /// Computes `value` of the body, and whatever it needs, for every lane.
  Value vectorOf(Value value);
  /// Runs the body's checks.
  void check();

  Value load(const View &view);
  void store(const View &view, Value vector);

private:
  Value compute(Value value);
  Value computeLoad(memref::LoadOp load);
  Value widen(Value value);
  bool varies(Value value);
  Size offsetOf(const View &view) const;
  Value loadRun(Value buffer, const Size &offset, const Size &stride);
  Value loadRows(const View &view);
  Value positionsAlong(uint64_t dim);
  Value stridedIndices(const Size &stride);
  bool hasRoomForVector(Value buffer, const Size &offset) const;
  Value mask();
  VectorType vectorType(Type element) const { return VectorType::get(chunk.width, element); }
  Value zeros(Type element);

  LoopBuilder &builder;
  linalg::LinalgOp op;
  const Nest &nest;
  Size row;
  Chunk chunk;
  bool isFull;
  Value cachedMask;
  DenseMap<Value, Value> computed;
  DenseMap<Value, bool> varying;
};

} // namespace headrace
