#pragma once

#include "runtime/evaluator/Wide.h"

namespace headrace::host {

/// Discrete Fourier transforms of one length, in O(n log n) whatever its factors. An inverse
/// divides by the length. No input may overlap its output.
class FourierPlan {
public:
  /// The calling thread's plan, which is valid until it asks for another. `length` is at least 1.
  static FourierPlan &of(int64_t length);

  explicit FourierPlan(int64_t length);
  ~FourierPlan();

  void forward(const Complex *signal, Complex *spectrum);
  void inverse(const Complex *spectrum, Complex *signal);

  // The spectrum of a real signal has length / 2 + 1 elements.
  void forward(const double *signal, Complex *spectrum);
  void inverse(const Complex *spectrum, double *signal);

private:
  struct Engine;

  int64_t length;
  std::unique_ptr<Engine> engine;
  /// For a length with a large prime factor, whose transform is done as a longer convolution.
  std::vector<Complex> chirp, filter, work, product;
  std::vector<Complex> whole, transformed; ///< For a real signal that is done as a complex one.
};

} // namespace headrace::host
