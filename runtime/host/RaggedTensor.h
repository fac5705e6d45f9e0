#pragma once

#include "runtime/host/Rows.h"

namespace headrace::host {

/// Values under any number of levels of row splits, the outermost first.
struct RaggedTensor {
  /// From the splits of each level and then the values. Fails unless they fit together.
  static RaggedTensor fromParts(std::span<const Tensor> parts);
  /// The inverse, without the first `skipped` levels.
  std::vector<Tensor> toParts(DType splitType, size_t skipped = 0) &&;

  int64_t rows() const { return splits.empty() ? values.shape[0] : std::ssize(splits[0]) - 1; }
  /// Those rows, in that order. Each must exist.
  RaggedTensor gather(std::span<const int64_t> rows) const;

  std::vector<std::vector<int64_t>> splits;
  Tensor values;
};

/// The splits that give a dense `shape` its nesting: one level for each axis after the first.
std::vector<std::vector<int64_t>> uniformSplits(std::span<const int64_t> shape);

} // namespace headrace::host
