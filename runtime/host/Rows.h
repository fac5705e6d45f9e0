/// What the kernels for tables, strings, and sparse and ragged tensors share: lists of indices, and
/// moving rows of any element type.
#pragma once

#include "runtime/core/Tensor.h"

#include <cstring>

namespace headrace::host {

/// The elements of an integer tensor in 64 bits. They are copied only if the tensor is narrower.
class IndexList {
public:
  explicit IndexList(const Tensor &tensor);

  int64_t size() const { return std::ssize(values); }
  int64_t operator[](int64_t index) const { return values[index]; }
  const int64_t *begin() const { return values.data(); }
  const int64_t *end() const { return values.data() + values.size(); }
  std::span<const int64_t> span() const { return values; }

private:
  Tensor wide;
  std::span<const int64_t> values;
};

/// A ragged tensor's row splits, once they are found to ascend from 0 to `valueCount`.
IndexList rowSplits(const Tensor &splits, int64_t valueCount);

/// 0, 1, ... count - 1
std::vector<int64_t> firstIntegers(int64_t count);

/// Fails if a value does not fit `dtype`.
Tensor indexVector(std::vector<int64_t> values, DType dtype = DType::Int64);
/// An int64 matrix with `columns` columns, which is at least 1.
Tensor indexMatrix(std::vector<int64_t> values, int64_t columns);
Tensor stringVector(std::vector<std::string> values);

/// The first element. The op's rule in the compiler has checked that there is one.
template <typename T>
const T &scalarOf(const Tensor &tensor) {
  return *static_cast<const T *>(tensor.data);
}

Shape joined(Shape first, std::span<const int64_t> second);
/// `shape` with another first size.
Shape withRows(int64_t rows, Shape shape);
/// The number of elements in each slice along the first axis.
int64_t rowWidth(const Tensor &tensor);

/// Copies rows of `width` elements between two tensors of one type. It checks no index.
class RowCopier {
public:
  RowCopier(const Tensor &source, const Tensor &target, int64_t width);
  RowCopier(const Tensor &source, const Tensor &target)
      : RowCopier(source, target, rowWidth(source)) {}

  void operator()(int64_t from, int64_t to, int64_t rows = 1) const {
    const char *read = source + from * rowBytes;
    char *write = target + to * rowBytes;
    // A memcpy of constant length compiles to one move. Strings never match: std::string is larger.
    if (rows * rowBytes == 4)
      std::memcpy(write, read, 4);
    else if (rows * rowBytes == 8)
      std::memcpy(write, read, 8);
    else
      copyElements(dtype, read, rows * width, write);
  }

  /// Row i of the target becomes row `rows[i]` of the source.
  void gather(std::span<const int64_t> rows) const;
  /// Row i of the source becomes row `rows[i]` of the target.
  void scatter(std::span<const int64_t> rows) const;
  /// Copies the source's first row to each of `rows` rows from `to` on.
  void repeat(int64_t to, int64_t rows) const;

private:
  DType dtype;
  const char *source;
  char *target;
  int64_t width, rowBytes;
};

/// A new tensor of those rows, which must exist.
Tensor gatherRows(const Tensor &source, std::span<const int64_t> rows);

} // namespace headrace::host
