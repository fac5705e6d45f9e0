#include "runtime/host/SparseTensor.h"

#include "runtime/core/Error.h"

namespace headrace::host {

SparseIndices::SparseIndices(const Tensor &indices, int64_t count, int64_t rank)
    : numbers(indices), count(count), rank(rank) {
  // SparseToDense lets a vector or a scalar stand for a matrix.
  Shape shape = indices.shape;
  shape.resize(2, 1);
  if (shape != Shape{count, rank})
    fail(Fault::Run, "the sparse indices have shape {}; expected [{}, {}]", describe(indices.shape),
         count, rank);
}

void SparseIndices::requireInside(std::span<const int64_t> shape) const {
  for (int64_t row = 0; row < count; ++row)
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
      if (int64_t index = (*this)[row][axis]; index < 0 || index >= shape[axis])
        fail(Fault::Run, "the index [{}] is outside the shape [{}]", fmt::join((*this)[row], ", "),
             fmt::join(shape, ", "));
}

std::vector<int64_t> SparseIndices::offsetsIn(std::span<const int64_t> shape) const {
  std::vector<int64_t> offsets(count);
  bool isOutside = false;
  for (int64_t axis = 0, stride = rank; int64_t size : shape) {
    for (int64_t at = axis++; int64_t &offset : offsets) {
      int64_t index = numbers[at];
      isOutside |=
          static_cast<uint64_t>(index) >= static_cast<uint64_t>(std::max<int64_t>(size, 0));
      offset = offset * size + index;
      at += stride;
    }
  }
  if (isOutside)
    requireInside(shape);
  return offsets;
}

std::vector<int64_t> SparseIndices::order() const {
  std::vector<int64_t> rows = firstIntegers(count);
  auto precedes = [&](int64_t a, int64_t b) {
    auto [first, second] = std::ranges::mismatch((*this)[a], (*this)[b]);
    return first == (*this)[a].end() ? a < b : *first < *second;
  };
  if (!std::ranges::is_sorted(rows, precedes))
    std::ranges::sort(rows, precedes);
  return rows;
}

RowGroups::RowGroups(std::span<const int64_t> rows, int64_t stride, int64_t rowCount)
    : splits(elementCount({&rowCount, 1}) + 1), entries(rows.size() / stride) {
  for (int64_t entry = 0; entry < std::ssize(entries); ++entry) {
    int64_t row = rows[entry * stride];
    if (row < 0 || row >= rowCount)
      fail(Fault::Run, "a value is in row {}, but there are {} rows", row, rowCount);
    ++splits[row];
  }
  // A counting sort. Each split starts at its row's end, and moves back as entries are placed.
  std::partial_sum(splits.begin(), splits.end(), splits.begin());
  for (int64_t entry = std::ssize(entries) - 1; entry >= 0; --entry)
    entries[--splits[rows[entry * stride]]] = entry;
}

} // namespace headrace::host
