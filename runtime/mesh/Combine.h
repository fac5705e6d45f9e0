#pragma once

#include "runtime/evaluator/Function.h"
#include "runtime/mesh/Box.h"

#include <span>

namespace headrace {

/// Sets each element of `result` to `function` of those of `a` and `b`. `result` may be `a`.
using Combiner = void (*)(const char *a, const char *b, char *result, int64_t bytes);

/// Fails unless a reduction can apply `function` to that type.
Combiner combinerOf(Function function, DType dtype);

/// Folds boxes of the shape of `result` into it, from the first to the last.
void combine(Combiner combiner, std::span<const Box> parts, const Box &result);

} // namespace headrace
