#pragma once

#include "runtime/host/Rows.h"

namespace headrace::host {

/// A view of a sparse tensor's indices, a matrix with a row for each value.
class SparseIndices {
public:
  /// Fails unless `indices` has `count` rows of `rank` numbers.
  SparseIndices(const Tensor &indices, int64_t count, int64_t rank);

  int64_t size() const { return count; }
  std::span<const int64_t> operator[](int64_t row) const {
    return numbers.span().subspan(row * rank, rank);
  }

  /// Fails unless each lies inside `shape`, along as many leading axes as that has.
  void requireInside(std::span<const int64_t> shape) const;
  /// Each one's row-major offset over as many leading axes as `shape` has. Fails as
  /// `requireInside`.
  std::vector<int64_t> offsetsIn(std::span<const int64_t> shape) const;
  /// The rows in row-major order of their indices.
  std::vector<int64_t> order() const;

private:
  IndexList numbers;
  int64_t count, rank;
};

/// Entries put in order of their rows, and otherwise left as they were.
struct RowGroups {
  /// The row of entry i is `rows[i * stride]`. Fails unless each is below `rowCount`.
  RowGroups(std::span<const int64_t> rows, int64_t stride, int64_t rowCount);

  std::vector<int64_t> splits; ///< Where each row begins in `entries`, and where the last ends.
  std::vector<int64_t> entries;
};

} // namespace headrace::host
