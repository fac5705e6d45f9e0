/// Where a block's all-gathers stand, once its other steps are in order.
#pragma once

#include "compiler/ir/Hr.h"

namespace headrace {

/// Gathers a weight again for a use that comes long after the last, so that it can be dropped in
/// between.
void repeatGathers(Block &block);

/// Moves the gathers for each step up to where those for the step before stood, so that they are on
/// their way while that runs.
void prefetchGathers(Block &block);

} // namespace headrace
