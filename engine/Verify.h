#pragma once

#include "compiler/Compiler.h"

namespace headrace {

/// Runs `job` compiled and on the reference evaluator. If their outputs differ, finds by
/// bisection the first node after which the tensors in flight do.
Verification verifyJob(Job job, double tolerance, ConstantStore &constants, ThreadPool &pool);

} // namespace headrace
