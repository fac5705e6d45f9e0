// Special functions that iterate until they converge. The formulas are those of the NIST Digital
// Library of Mathematical Functions.

#include "runtime/host/RealFunctions.h"

#include <cfloat>

namespace headrace::host {
namespace {

/// first + a(1) / (b(1) + a(2) / (b(2) + ...)), by Lentz's method. `parts(n)` gives a(n) and b(n).
template <typename Parts>
double continuedFraction(double first, Parts parts) {
  constexpr double tiny = 1e-150;
  constexpr int mostTerms = 1 << 16;
  auto nonzero = [&](double x) { return x == 0 ? tiny : x; };
  double value = nonzero(first), ofNumerators = value, ofDenominators = 0;
  for (int n = 1; n < mostTerms; ++n) {
    auto [a, b] = parts(n);
    ofDenominators = 1.0 / nonzero(b + a * ofDenominators);
    ofNumerators = nonzero(b + a / ofNumerators);
    double change = ofNumerators * ofDenominators;
    value *= change;
    if (!(std::abs(change - 1) > 2 * DBL_EPSILON))
      break;
  }
  return value;
}

double incompleteBeta(double a, double b, double x) {
  // The ends come before the test for NaN, as in TensorFlow.
  if (a < 0 || b < 0 || (a == 0 && b == 0) || x < 0 || x > 1)
    return NAN;
  if (a == 0 || b == 0)
    return a == 0 ? 1 : 0;
  if (x == 0 || x == 1)
    return x;
  double scale =
      std::exp(a * std::log(x) + b * std::log1p(-x) + logGamma(a + b) - logGamma(a) - logGamma(b));
  // The fraction converges fast only below the mean.
  bool isMirrored = x > (a + 1) / (a + b + 2);
  if (isMirrored)
    std::tie(a, b, x) = std::tuple(b, a, 1 - x);
  double found = scale / a / continuedFraction(1.0, [&](double n) {
                   double m = std::floor(n / 2);
                   double above = n == 2 * m ? m * (b - m) : -(a + m) * (a + b + m);
                   return std::pair(above * x / ((a + n - 1) * (a + n)), 1.0);
                 });
  return isMirrored ? 1 - found : found;
}

/// Hurwitz's: the first terms of the sum, and then Euler and Maclaurin's formula for the rest.
double zeta(double s, double q, Tolerance tolerance) {
  constexpr double lowestStart = -1e7;
  if (s == 1)
    return HUGE_VAL;
  if (!(s > 1) || std::isnan(q))
    return NAN;
  if (q <= 0 && q == std::floor(q))
    return std::isinf(s) || std::fmod(s, 2) == 0 ? HUGE_VAL : NAN;
  if (std::isinf(s) && q > 0)
    return std::pow(q, -s);
  if ((q <= 0 && s != std::floor(s)) || q < lowestStart)
    return NAN;
  // The formula's first omitted term is about DBL_EPSILON * ((s + 9) / q)^19 times q^-s.
  double sum = 0, power = std::pow(q, -s), reach = tolerance.error > DBL_EPSILON ? 0.5 : 1;
  while (q < (s + 9) * reach) {
    sum += power;
    power = std::pow(++q, -s);
    if (q > 1 && s > 8 && !(std::abs(power) * q > std::abs(sum) * tolerance.error / 4))
      return sum + power;
  }
  sum += (power > DBL_MIN ? power * q : std::pow(q, 1 - s)) / (s - 1) + power / 2;
  double term = power * s / q / 2, order = 2;
  for (double bernoulli : {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730,
                           7.0 / 6, -3617.0 / 510, 43867.0 / 798}) {
    sum += bernoulli * term;
    term *= (s + order - 1) * (s + order) / ((order + 1) * (order + 2) * q * q);
    order += 2;
  }
  return sum;
}

double polygamma(double n, double x, Tolerance tolerance) {
  if (!(n >= 0) || n != std::floor(n))
    return NAN;
  if (n == 0)
    return digamma(x);
  // The sign alternates. The product is exact for the usual orders, and much faster than tgamma.
  double factorial = 1;
  for (int k = 2; k <= n && std::isfinite(factorial); ++k)
    factorial *= k;
  return (n / 2 == std::floor(n / 2) ? -factorial : factorial) * zeta(n + 1, x, tolerance);
}

KernelDefs specialKernels() {
  return {
      {"Betainc", forEachNumber(incompleteBeta)},
      {"Zeta", forEachNumber(zeta)},
      {"Polygamma", forEachNumber(polygamma)},
  };
}

const KernelFamily specialFamily(specialKernels);

} // namespace
} // namespace headrace::host
