/// Every element type widens to one of four, so that arithmetic is written for those alone.
#pragma once

#include "runtime/core/Tensor.h"

#include <complex>

namespace headrace {

using Complex = std::complex<double>;

/// The families whose elements widen to `W`.
template <typename W>
constexpr unsigned familiesOf = std::is_same_v<W, double>    ? Floats
                                : std::is_same_v<W, Complex> ? Complexes
                                : std::is_signed_v<W>        ? SignedInts
                                                             : UnsignedInts | Bools;

/// Calls `visit` with a zero of the type that `dtype` widens to.
template <typename Visit>
void withWideType(DType dtype, Visit visit) {
  if (isIn(dtype, Floats))
    visit(0.0);
  else if (isIn(dtype, Complexes))
    visit(Complex());
  else if (isIn(dtype, SignedInts))
    visit(int64_t{});
  else
    visit(uint64_t{});
}

/// Reads the elements from `begin` on, as TensorFlow's Cast would convert them.
template <typename W>
void widen(const Tensor &tensor, int64_t begin, std::span<W> values);

/// Writes the elements from `begin` on, as TensorFlow's Cast would convert them.
template <typename W>
void narrow(std::span<const W> values, const Tensor &tensor, int64_t begin = 0);

template <typename W>
std::vector<W> widened(const Tensor &tensor) {
  std::vector<W> values(tensor.size());
  widen<W>(tensor, 0, values);
  return values;
}

} // namespace headrace
