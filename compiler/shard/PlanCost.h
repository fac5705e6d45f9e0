#pragma once

#include "compiler/shard/Splits.h"

namespace headrace {

/// What one device's program is expected to take, judged before its ops are fused into kernels.
struct PlanCost {
  static PlanCost of(func::FuncOp partitioned);

  double seconds = 0;
  double bytes = 0; ///< Its weights and variables, and the most working memory at any time.
};

double secondsOf(hr::CollectiveOp op, const Splits &splits);

/// Whether the op gathers a weight or a variable, which it could do again at any time.
bool gathersWeight(Operation *op);

} // namespace headrace
