#pragma once

#include "compiler/shard/Device.h"
#include "compiler/shard/Factors.h"

namespace headrace {

/// What one device does for `op` when its factors have `axes`, given its blocks of the operands in
/// the layouts that follow from those. The result is a block in such a layout too.
Array computeBlock(Device &device, GraphBuilder &builder, hr::PrimitiveOp op, const Rule &rule,
                   ArrayRef<int32_t> axes, SmallVector<Array> operands);

} // namespace headrace
