// The regularized incomplete gamma functions.

#include "runtime/host/RealFunctions.h"

#include <cfloat>
#include <cmath>

namespace headrace::host {
namespace {

/// Either expansion needs a few times sqrt(a) terms at worst.
constexpr int mostTerms = 1 << 16;

/// A value, and its derivative with respect to a.
struct Dual {
  Dual operator+(const Dual &other) const { return {value + other.value, slope + other.slope}; }
  Dual operator+(double number) const { return {value + number, slope}; }
  Dual operator*(double number) const { return {value * number, slope * number}; }
  Dual operator*(const Dual &other) const {
    return {value * other.value, slope * other.value + value * other.slope};
  }

  double value, slope = 0;
};

double inverseOf(double x) { return 1 / x; }
Dual inverseOf(const Dual &x) {
  double inverse = 1 / x.value;
  return {inverse, -x.slope * inverse * inverse};
}

double magnitudeOf(double x) { return std::abs(x); }
double magnitudeOf(const Dual &x) { return std::abs(x.value) + std::abs(x.slope); }

template <typename W>
W lowerSeries(W a, double x, double error) {
  W term = inverseOf(a), sum = term;
  for (int n = 1; n < mostTerms && magnitudeOf(term) > magnitudeOf(sum) * error; ++n) {
    term = term * (inverseOf(a + n) * x);
    sum = sum + term;
  }
  return sum;
}

/// Legendre's continued fraction, by Steed's method. For x > a + 1 no denominator is near 0.
template <typename W>
W upperFraction(W a, double x, double error) {
  W first = a * -1 + (x + 1), ratio = inverseOf(first), step = ratio, sum = step;
  for (int n = 1; n < mostTerms && magnitudeOf(step) > magnitudeOf(sum) * error; ++n) {
    W carried = (a + -n) * n * ratio;
    ratio = inverseOf(first + 2 * n + carried);
    step = step * (carried * ratio * -1);
    sum = sum + step;
  }
  return sum;
}

/// The share of gamma(a) that lies above x, or below it. One can be 1 minus the other, so they
/// converge fully for every type.
double share(double a, double x, bool isUpper) {
  if (x == 0 && !isUpper)
    return 0;
  if (!(a > 0 && x >= 0))
    return NAN;
  if (std::isinf(a))
    return isUpper && !std::isinf(x) ? 1 : 0;
  if (std::isinf(x))
    return isUpper ? 0 : 1;
  double scale = std::exp(a * std::log(x) - x - logGamma(a));
  bool findsUpper = x > a + 1;
  double found =
      scale * (findsUpper ? upperFraction(a, x, DBL_EPSILON) : lowerSeries(a, x, DBL_EPSILON));
  return findsUpper == isUpper ? found : 1 - found;
}

/// How fast the share below x grows with a, divided by x times the density at x.
double relativeSlope(double a, double x, Tolerance tolerance) {
  Dual found = x > a + 1 ? upperFraction(Dual{a, 1}, x, tolerance.error) * -1
                         : lowerSeries(Dual{a, 1}, x, tolerance.error);
  return found.slope + found.value * (std::log(x) - digamma(a));
}

double slopeOfShare(double a, double x, Tolerance tolerance) {
  if (x == 0 || !(a > 0 && x > 0))
    return x == 0 ? 0 : NAN;
  double scale = std::exp(a * std::log(x) - x - logGamma(a));
  return scale > 0 ? scale * relativeSlope(a, x, tolerance) : 0;
}

/// How fast a sample of a gamma distribution moves with a, if its quantile stays the same.
double slopeOfSample(double a, double x, Tolerance tolerance) {
  if (x == 0 || !(a > 0 && x > 0))
    return x == 0 ? 0 : NAN;
  return -x * relativeSlope(a, x, tolerance);
}

KernelDefs incompleteGammaKernels() {
  return {
      {"Igamma", forEachNumber([](double a, double x, Tolerance) { return share(a, x, false); })},
      {"Igammac", forEachNumber([](double a, double x, Tolerance) { return share(a, x, true); })},
      {"IgammaGradA", forEachNumber(slopeOfShare)},
      {"RandomGammaGrad", forEachNumber(slopeOfSample)},
  };
}

const KernelFamily incompleteGammaFamily(incompleteGammaKernels);

} // namespace
} // namespace headrace::host
