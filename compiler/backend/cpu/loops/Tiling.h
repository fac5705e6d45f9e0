/// What the passes over tile loops have in common.
#pragma once

#include "compiler/backend/cpu/Nest.h"
#include "compiler/backend/cpu/Target.h"
#include "compiler/ir/Pass.h"

namespace headrace {

/// Rows of up to this many elements share their vectors, rather than leave lanes idle.
constexpr int64_t shortRow = 8;

/// The lanes of one of the target's vectors, for the widest element that the op handles.
int64_t lanesFor(linalg::LinalgOp op);

/// Whether an element takes much arithmetic, such as an exponential.
bool hasLongBody(linalg::LinalgOp op);

/// How many elements of a row to take in one step: enough vectors to hide their latencies.
int64_t stepFor(linalg::LinalgOp op);

/// Whether the op's last loop is too short to fill vectors, and its rows, along the loop before,
/// lie so close together that one vector can hold several: a *flat* tile.
bool hasFlatTiles(linalg::LinalgOp op);

/// The elements from the first to the last that `rows` rows of a flat tile read of `view`.
int64_t spanOf(const View &view, int64_t rows, int64_t columns);

/// Creates `part` of `op` as a tile, ready to vectorize.
linalg::GenericOp createTile(LoopBuilder &builder, linalg::LinalgOp op, const Nest &part);

/// The slice of a buffer that one iteration of a parallel loop has to itself.
struct BufferSlice {
  /// Empty unless ops in the loop use `buffer`, and only through views that move with the loop.
  static std::optional<BufferSlice> of(Value buffer, scf::ParallelOp loop);

  Size start, length;
  Size capacity; ///< The longest `length` of any iteration.
};

/// The first parallel loop at the top of the function, or null.
scf::ParallelOp tileLoopOf(func::FuncOp function);

} // namespace headrace
