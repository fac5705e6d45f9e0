/// A model of time on a mesh. The compiler chooses layouts by it, and `explain` predicts with it.
#pragma once

#include "runtime/core/Link.h"
#include "runtime/program/Program.h"

namespace headrace {

/// How long one core takes for a kernel that does `flops` and moves `bytes`.
double secondsOfKernel(double flops, double bytes);

/// How long a collective takes among `members`. `bytes` is what `explain` reports for it.
double secondsOfCollective(format::CollectiveKind kind, int64_t members, double bytes,
                           const Link &link);

} // namespace headrace
