/// This layer's passes, which Passes.td describes.
#pragma once

#include "compiler/ir/Pass.h"

namespace headrace {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "ShardPasses.h.inc"

// What three of them do. `choose-layouts` tries its plans with these.
void propagateLayouts(func::FuncOp function, bool isPortable);
void partition(func::FuncOp function, const PartitionOptions &options);
void optimizeCollectives(func::FuncOp function, const OptimizeCollectivesOptions &options);

} // namespace headrace
