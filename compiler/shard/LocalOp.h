#pragma once

#include "compiler/shard/Device.h"
#include "compiler/shard/Strategy.h"

namespace headrace {

/// Builds one device's share of `op`. The operands and the result are blocks, in the layouts that
/// `strategy` gives them.
Array computeBlock(Device &device, hr::PrimitiveOp op, const Strategy &strategy,
                   SmallVector<Array> operands);

} // namespace headrace
