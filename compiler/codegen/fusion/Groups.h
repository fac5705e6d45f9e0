/// The three steps that choose a cluster's kernels. Each leaves `hr.fusion` ops in the block.
#pragma once

#include "compiler/Passes.h"
#include "compiler/dialect/Shapes.h"

namespace headrace {

/// Bounds the time to compile one kernel.
constexpr size_t mostOpsInGroup = 160;

/// Whether the op has a generator of its own, which reads its operands from memory.
inline bool isAnchor(Operation *op) { return isa<hr::ContractOp, hr::ConvolveOp, hr::PoolOp>(op); }

/// Whether the op is a kernel by itself, which takes in neither producers nor an epilogue.
inline bool standsAlone(Operation *op) {
  return isa<hr::ScatterOp, hr::ScanOp, hr::SortOp, hr::RandomBitsOp>(op);
}

/// Whether the op is computed in each call.
inline bool isLive(Operation *op) {
  return isa<hr::PrimitiveOp>(op) && !hr::isKnown(op->getResult(0));
}

/// About how many instructions one vector of the op's result takes.
unsigned costOf(Operation *op);

/// From this cost on, a value is stored and not computed twice.
constexpr unsigned costWorthStoring = 8;

/// Groups each anchor with the elementwise ops after it, for as far as they come to one value.
void groupEpilogues(Block &cluster);

/// Groups each reduction with its siblings over the same input, with the ops on its result and,
/// along rows, with the ops that take that result back to the rows: softmax, and the norms.
void groupReductions(Block &cluster);

/// Makes a group of each op that is left and must be stored, and pulls into every group the
/// producers that are cheaper to compute there than to store and load.
void groupProducers(Block &cluster);

} // namespace headrace
