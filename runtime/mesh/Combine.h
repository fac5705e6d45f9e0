#pragma once

#include "runtime/evaluator/Function.h"
#include "runtime/mesh/Box.h"

#include <span>

namespace headrace {

/// Sets each element of `result` to `function` of those of `a` and `b`. `result` may be either.
using Combiner = void (*)(const char *a, const char *b, char *result, int64_t bytes);

/// Fails unless a reduction can apply `function` to that type.
Combiner combinerOf(Function function, DType dtype);

/// Devices' values are combined as a tree: those of the first so many, with those of the rest.
constexpr size_t firstHalfOf(size_t count) { return (count + 1) / 2; }

/// Folds boxes of the shape of `result` into it, in that order.
void combine(Combiner combiner, std::span<const Box> parts, const Box &result);

} // namespace headrace
