#pragma once

#include "compiler/ir/Pass.h"

namespace headrace {

/// What the pass `form-clusters` does. A later pass may dissolve the clusters, to rewrite across
/// them, and then call this again: what was left to the host stays there.
void formClusters(func::FuncOp function, unsigned minClusterSize = 1);

/// For clusters that are by now just runs of launches. Each launch keeps its cluster's number.
void dissolveClusters(func::FuncOp function);

} // namespace headrace
