// The square roots of matrices.

#include "runtime/host/Simple.h"
#include "runtime/host/extras/Matrices.h"

#include <Eigen/Eigenvalues>

namespace headrace::host {
namespace {

/// A matrix is `basis * triangle * basis.adjoint()`.
struct SchurForm {
  Matrix<Complex> basis, triangle;
};

std::optional<SchurForm> schurFormOf(const Matrix<Complex> &matrix) {
  Eigen::ComplexSchur<Matrix<Complex>> schur(matrix);
  if (schur.info() != Eigen::Success)
    return std::nullopt;
  return SchurForm{schur.matrixU(), schur.matrixT()};
}

/// The real form is much cheaper to find. It keeps a block of two rows for each pair of complex
/// eigenvalues, which a rotation onto an eigenvector of the block makes triangular.
std::optional<SchurForm> schurFormOf(const Matrix<double> &matrix) {
  Eigen::RealSchur<Matrix<double>> schur(matrix);
  if (schur.info() != Eigen::Success)
    return std::nullopt;
  SchurForm form{schur.matrixU().cast<Complex>(), schur.matrixT().cast<Complex>()};
  Matrix<Complex> &t = form.triangle;
  for (int64_t second = 1; second < t.rows(); ++second) {
    int64_t first = second - 1;
    if (schur.matrixT()(second, first) == 0)
      continue;
    Eigen::Matrix2cd block = t.block<2, 2>(first, first);
    block /= block.cwiseAbs().maxCoeff();
    Complex half = (block(0, 0) - block(1, 1)) / 2.0;
    Eigen::JacobiRotation<Complex> rotation;
    rotation.makeGivens(half + std::sqrt(half * half + block(0, 1) * block(1, 0)), block(1, 0));
    t.applyOnTheLeft(first, second, rotation.adjoint());
    t.applyOnTheRight(first, second, rotation);
    form.basis.applyOnTheRight(first, second, rotation);
  }
  return form;
}

/// The principal root, by Björck and Hammarling's recurrence on the Schur form.
std::vector<Tensor> squareRoots(const Call &call) {
  MatrixBatch batch(call[0]);
  Tensor roots = batch.allocate({batch.rows, batch.rows});
  batch.forEach([&]<typename W>(const Matrix<W> &matrix, int64_t index) {
    int64_t size = batch.rows;
    Matrix<Complex> root = Matrix<Complex>::Constant(size, size, NAN);
    if (std::optional<SchurForm> schur = matrix.allFinite() ? schurFormOf(matrix) : std::nullopt) {
      root.setZero();
      for (int64_t column = 0; column < size; ++column) {
        root(column, column) = std::sqrt(schur->triangle(column, column));
        for (int64_t row = column - 1; row >= 0; --row) {
          Complex rest = schur->triangle(row, column);
          for (int64_t between = row + 1; between < column; ++between)
            rest -= root(row, between) * root(between, column);
          root(row, column) = rest / (root(row, row) + root(column, column));
        }
      }
      Matrix<Complex> half = schur->basis.lazyProduct(root);
      root = half.lazyProduct(schur->basis.adjoint());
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
