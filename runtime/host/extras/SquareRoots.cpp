// The square roots of matrices.

#include "runtime/host/Simple.h"
#include "runtime/host/extras/Matrices.h"

#include <Eigen/Eigenvalues>

namespace headrace::host {
namespace {

/// The principal root, by Björck and Hammarling's recurrence on the Schur form.
std::vector<Tensor> squareRoots(const Call &call) {
  MatrixBatch batch(call[0]);
  Tensor roots = batch.allocate({batch.rows, batch.rows});
  batch.forEach([&]<typename W>(const Matrix<W> &matrix, int64_t index) {
    int64_t size = batch.rows;
    Matrix<Complex> root = Matrix<Complex>::Constant(size, size, NAN);
    Eigen::ComplexSchur<Matrix<Complex>> schur(size);
    if (matrix.allFinite() &&
        schur.compute(Matrix<Complex>(matrix.template cast<Complex>())).info() == Eigen::Success) {
      root.setZero();
      for (int64_t column = 0; column < size; ++column) {
        root(column, column) = std::sqrt(schur.matrixT()(column, column));
        for (int64_t row = column - 1; row >= 0; --row) {
          Complex rest = schur.matrixT()(row, column);
          for (int64_t between = row + 1; between < column; ++between)
            rest -= root(row, between) * root(between, column);
          root(row, column) = rest / (root(row, row) + root(column, column));
        }
      }
      Matrix<Complex> half = schur.matrixU().lazyProduct(root);
      root = half.lazyProduct(schur.matrixU().adjoint());
    }
    // A real matrix with a negative eigenvalue has no real principal root.
    constexpr double rounding = 1e-6;
    if (std::is_same_v<W, double> && root.imag().norm() > rounding * root.real().norm())
      root.setConstant(NAN);
    store(root, roots, index);
  });
  return {roots};
}

KernelDefs squareRootKernels() { return {{"MatrixSquareRoot", always(squareRoots)}}; }

const KernelFamily squareRootFamily(squareRootKernels);

} // namespace
} // namespace headrace::host
