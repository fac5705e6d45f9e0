#pragma once

#include "headrace/headrace.hpp"

namespace headrace::cli {

struct Comparison {
  bool matches;
  /// The largest difference over the largest finite magnitude expected. It is not finite if the
  /// tensors differ in a way that has no size: in a string, an infinity or a NaN.
  double error;
};

/// Compares tensors of one type and shape. `tolerance` bounds the error of floats; everything else
/// must be equal.
Comparison compare(const TensorView &got, const TensorView &expected, double tolerance);

} // namespace headrace::cli
