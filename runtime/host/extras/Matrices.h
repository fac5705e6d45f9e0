/// A tensor as a batch of Eigen matrices. Those are only ever of double or of complex double, since
/// each further type would add much to the time of a build.
#pragma once

#include "runtime/evaluator/Wide.h"
#include "runtime/host/Host.h"
#include "runtime/host/Rows.h"

#include <Eigen/Core>

namespace headrace::host {

template <typename W>
using Matrix = Eigen::Matrix<W, Eigen::Dynamic, Eigen::Dynamic>;

/// The matrices in a tensor's last two axes, and tensors that have something for each of them.
class MatrixBatch {
public:
  explicit MatrixBatch(const Tensor &tensor)
      : rows(tensor.shape.end()[-2]), columns(tensor.shape.back()), tensor(tensor),
        batch(tensor.shape.begin(), tensor.shape.end() - 2) {}

  Tensor allocate(const Shape &sizes) const { return allocate(sizes, tensor.dtype); }
  Tensor allocate(const Shape &sizes, DType dtype) const {
    return Tensor::allocate(dtype, joined(batch, sizes));
  }

  /// Calls `visit` with each matrix and its number, unless they are empty, which Eigen refuses.
  template <typename Visit>
  void forEach(Visit visit) const {
    for (int64_t index = 0, count = tensor.size() ? elementCount(batch) : 0; index < count;
         ++index) {
      if (isIn(tensor.dtype, Complexes))
        visit(at<Complex>(index), index);
      else
        visit(at<double>(index), index);
    }
  }

  template <typename W>
  Matrix<W> at(int64_t index) const {
    // Eigen stores one column after another.
    Matrix<W> transposed(columns, rows);
    widen<W>(tensor, index * rows * columns, std::span(transposed.data(), rows * columns));
    return transposed.transpose();
  }

  int64_t rows, columns;

private:
  const Tensor &tensor;
  Shape batch;
};

/// Stores a matrix or a vector as item `index` of a batch.
template <typename Expression>
void store(const Expression &value, const Tensor &batch, int64_t index) {
  using W = typename Expression::Scalar;
  Matrix<W> transposed = value.transpose();
  narrow<W>(std::span(transposed.data(), transposed.size()), batch, index * transposed.size());
}

} // namespace headrace::host
