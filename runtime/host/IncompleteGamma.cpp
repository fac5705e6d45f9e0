// The regularized incomplete gamma functions.

#include "runtime/host/RealFunctions.h"

#include <cfloat>
#include <cmath>

namespace headrace::host {
namespace {

/// Either expansion needs a few times sqrt(a) terms at worst.
constexpr int mostTerms = 1 << 16;
/// The imaginary part of f(a + i * nudge) is nudge * f'(a), with no loss to cancellation.
constexpr double nudge = 1e-30;

template <typename W>
W lowerSeries(W a, double x) {
  W term = 1.0 / a, sum = term;
  for (int n = 1; n < mostTerms && std::real(term) > std::real(sum) * DBL_EPSILON; ++n) {
    term *= x / (a + static_cast<double>(n));
    sum += term;
  }
  return sum;
}

/// Legendre's continued fraction, by Lentz's method. For x > a + 1 no denominator is near 0.
template <typename W>
W upperFraction(W a, double x) {
  constexpr double huge = 1e150;
  W ofDenominators = 1.0 / (x + 1 - a), ofNumerators = huge, value = ofDenominators;
  for (int count = 1; count < mostTerms; ++count) {
    double n = count;
    W numerator = n * (a - n), denominator = x + 1 - a + 2 * n;
    ofDenominators = 1.0 / (denominator + numerator * ofDenominators);
    ofNumerators = denominator + numerator / ofNumerators;
    W change = ofNumerators * ofDenominators;
    value *= change;
    if (!(std::abs(std::real(change) - 1) + std::abs(std::imag(change)) / nudge > DBL_EPSILON))
      break;
  }
  return value;
}

/// The share of gamma(a) that lies above x, or below it.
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
  double found = scale * (findsUpper ? upperFraction(a, x) : lowerSeries(a, x));
  return findsUpper == isUpper ? found : 1 - found;
}

/// How fast the share below x grows with a, divided by x times the density at x.
double relativeSlope(double a, double x) {
  bool findsUpper = x > a + 1;
  Complex nudged(a, nudge), found = findsUpper ? -upperFraction(nudged, x) : lowerSeries(nudged, x);
  return found.imag() / nudge + found.real() * (std::log(x) - digamma(a));
}

double slopeOfShare(double a, double x) {
  if (x == 0 || !(a > 0 && x > 0))
    return x == 0 ? 0 : NAN;
  double scale = std::exp(a * std::log(x) - x - logGamma(a));
  return scale > 0 ? scale * relativeSlope(a, x) : 0;
}

/// How fast a sample of a gamma distribution moves with a, if its quantile stays the same.
double slopeOfSample(double a, double x) {
  if (x == 0 || !(a > 0 && x > 0))
    return x == 0 ? 0 : NAN;
  return -x * relativeSlope(a, x);
}

KernelDefs incompleteGammaKernels() {
  return {
      {"Igamma", forEachNumber([](double a, double x) { return share(a, x, false); })},
      {"Igammac", forEachNumber([](double a, double x) { return share(a, x, true); })},
      {"IgammaGradA", forEachNumber(slopeOfShare)},
      {"RandomGammaGrad", forEachNumber(slopeOfSample)},
  };
}

const KernelFamily incompleteGammaFamily(incompleteGammaKernels);

} // namespace
} // namespace headrace::host
