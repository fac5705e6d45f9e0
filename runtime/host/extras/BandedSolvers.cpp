// Linear systems whose matrices have only a few diagonals. Both inputs have the same batch.

#include "runtime/host/Host.h"
#include "runtime/host/Numbers.h"

#include <cfloat>
#include <cmath>

namespace headrace::host {
namespace {

/// Calls `solve` with each matrix's diagonals, its right-hand sides to overwrite, and their length.
template <typename Solve>
std::vector<Tensor> solveEach(const Call &call, Solve solve) {
  Tensor solutions = Tensor::allocate(call[1].dtype, call[1].shape);
  int64_t size = call[1].shape.end()[-2], each = size * call[1].shape.back();
  auto run = [&]<typename W>(W) {
    std::vector<W> diagonals(call[0].shape.end()[-2] * size), sides(each);
    for (int64_t item = 0; item * each < solutions.size(); ++item) {
      widen<W>(call[0], item * std::ssize(diagonals), diagonals);
      widen<W>(call[1], item * each, sides);
      solve(diagonals, sides, size);
      narrow<W>(sides, solutions, item * each);
    }
  };
  isIn(call[1].dtype, Complexes) ? run(Complex()) : run(0.0);
  return {solutions};
}

/// Row `target` of a matrix of `width` columns loses `factor` times row `source`.
template <typename W>
void subtractRow(std::vector<W> &matrix, int64_t width, int64_t target, int64_t source, W factor) {
  for (int64_t column = 0; column < width; ++column)
    matrix[target * width + column] -= factor * matrix[source * width + column];
}

template <typename W>
void divideRow(std::vector<W> &matrix, int64_t width, int64_t row, W divisor) {
  for (int64_t column = 0; column < width; ++column)
    matrix[row * width + column] /= divisor;
}

/// Gaussian elimination. The solution of a singular system is NaN, unless it is to be perturbed.
Kernel solveTridiagonal(const Attributes &attributes) {
  bool pivots = attributes.flag("partial_pivoting"), perturbs = attributes.flag("perturb_singular");
  if (perturbs && !pivots)
    fail(Fault::Model, "perturb_singular needs partial_pivoting");
  return [=](const Call &call) {
    bool isNarrow = call[0].dtype == DType::Float32 || call[0].dtype == DType::Complex64;
    return solveEach(
        call, [=]<typename W>(std::vector<W> &diagonals, std::vector<W> &x, int64_t size) {
          int64_t width = std::ssize(x) / size;
          W *above = diagonals.data(), *middle = above + size, *below = middle + size;
          // Exchanging rows fills a second diagonal above.
          std::vector<W> farAbove(size);
          above[size - 1] = 0;
          for (int64_t row = 0; row + 1 < size; ++row) {
            if (pivots && std::abs(below[row + 1]) > std::abs(middle[row])) {
              std::swap(middle[row], below[row + 1]);
              std::swap(above[row], middle[row + 1]);
              std::swap(farAbove[row], above[row + 1]);
              std::swap_ranges(&x[row * width], &x[(row + 1) * width], &x[(row + 1) * width]);
            }
            W factor = below[row + 1] == W() ? W() : below[row + 1] / middle[row];
            middle[row + 1] -= factor * above[row];
            above[row + 1] -= factor * farAbove[row];
            subtractRow(x, width, row + 1, row, factor);
          }
          if (std::count(middle, middle + size, W()) > 0) {
            if (!perturbs)
              return void(std::ranges::fill(x, W(NAN)));
            double largest = 0;
            for (W value : std::span(above, 2 * size))
              largest = std::max(largest, std::abs(value));
            std::replace(middle, middle + size, W(),
                         W((largest > 0 ? largest : 1) * (isNarrow ? FLT_EPSILON : DBL_EPSILON)));
          }
          for (int64_t row = size - 1; row >= 0; --row) {
            if (row + 1 < size)
              subtractRow(x, width, row, row + 1, above[row]);
            if (row + 2 < size)
              subtractRow(x, width, row, row + 2, farAbove[row]);
            divideRow(x, width, row, middle[row]);
          }
        });
  };
}

/// Each diagonal is indexed by the matrix's row, and the highest comes first.
Kernel solveBanded(const Attributes &attributes) {
  return [isLower = attributes.flag("lower"),
          isAdjoint = attributes.flag("adjoint")](const Call &call) {
    return solveEach(call, [=]<typename W>(std::vector<W> &bands, std::vector<W> &x, int64_t size) {
      int64_t width = std::ssize(x) / size, count = std::ssize(bands) / size;
      auto entry = [&](int64_t row, int64_t column) {
        if (isAdjoint)
          std::swap(row, column);
        W value = bands[(row - column + (isLower ? 0 : count - 1)) * size + row];
        if constexpr (std::is_same_v<W, Complex>)
          return isAdjoint ? std::conj(value) : value;
        return value;
      };
      int64_t direction = isLower != isAdjoint ? 1 : -1;
      for (int64_t done = 0; done < size; ++done) {
        int64_t row = direction > 0 ? done : size - 1 - done;
        for (int64_t back = 1; back <= std::min(done, count - 1); ++back)
          subtractRow(x, width, row, row - back * direction, entry(row, row - back * direction));
        divideRow(x, width, row, entry(row, row));
      }
    });
  };
}

KernelDefs bandedKernels() {
  return {{"TridiagonalSolve", solveTridiagonal}, {"BandedTriangularSolve", solveBanded}};
}

const KernelFamily bandedFamily(bandedKernels);

} // namespace
} // namespace headrace::host
