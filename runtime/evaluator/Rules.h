/// The rule for each primitive, behind `evaluate`.
#pragma once

#include "runtime/evaluator/Evaluator.h"

namespace headrace::evaluator {

using Rule = void(const Primitive &primitive, Operands operands, const Tensor &result);

Rule elementwise, reduce, contract, convolve, pool;
Rule transpose, broadcast, slice, pad, concat, gather, iota, fromSizes, pack, updateSlice;
Rule scatter, scan, sort, randomBits;

/// Row-major strides, in elements.
Shape stridesOf(const Shape &shape);

/// The product of the sizes from `begin` to just before `end`.
int64_t productOf(const Shape &shape, int64_t begin, int64_t end);

Tensor transposed(const Tensor &tensor, const Shape &permutation);

/// Calls `visit` with each index of `shape`, in row-major order.
template <typename Visit>
void forEachIndex(const Shape &shape, Visit visit) {
  Shape index(shape.size());
  for (int64_t left = elementCount(shape); left > 0; --left) {
    visit(static_cast<const Shape &>(index));
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis])
        break;
      index[axis] = 0;
    }
  }
}

} // namespace headrace::evaluator
