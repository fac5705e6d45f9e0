// Special functions that iterate until they converge. The formulas are those of the NIST Digital
// Library of Mathematical Functions.

#include "runtime/host/RealFunctions.h"

#include <cfloat>
#include <numbers>

namespace headrace::host {
namespace {

using std::numbers::pi, std::numbers::egamma;

/// The sum of `term(0)`, `term(1)` and so on, until one no longer matters.
template <typename Term>
double seriesSum(Term term, int mostTerms = 1000) {
  double sum = 0;
  for (int k = 0; k < mostTerms; ++k) {
    double next = term(static_cast<double>(k));
    sum += next;
    if (!(std::abs(next) > std::abs(sum) * DBL_EPSILON / 4))
      break;
  }
  return sum;
}

/// first + a(1) / (b(1) + a(2) / (b(2) + ...)), by Lentz's method. `parts(n)` gives a(n) and b(n).
template <typename W, typename Parts>
W continuedFraction(W first, Parts parts) {
  constexpr double tiny = 1e-150;
  constexpr int mostTerms = 1 << 16;
  auto nonzero = [&](W x) { return x == W() ? W(tiny) : x; };
  W value = nonzero(first), ofNumerators = value, ofDenominators = 0;
  for (int n = 1; n < mostTerms; ++n) {
    auto [a, b] = parts(n);
    ofDenominators = 1.0 / nonzero(b + a * ofDenominators);
    ofNumerators = nonzero(b + a / ofNumerators);
    W change = ofNumerators * ofDenominators;
    value *= change;
    if (!(std::norm(change - 1.0) > 4 * DBL_EPSILON * DBL_EPSILON))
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
double zeta(double s, double q) {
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
  double sum = 0, power = 0;
  for (int k = 0; k < 10 || q < 16; ++k) {
    sum += power = std::pow(q++, -s);
    if (q > 1 && std::isfinite(q) && std::abs(power) <= std::abs(sum) * DBL_EPSILON * 1e-3 && s > 8)
      return sum;
  }
  power = std::pow(q, -s);
  sum += std::pow(q, 1 - s) / (s - 1) + power / 2;
  double term = power * s / q / 2, order = 2;
  for (double bernoulli : {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730,
                           7.0 / 6, -3617.0 / 510, 43867.0 / 798}) {
    sum += bernoulli * term;
    term *= (s + order - 1) * (s + order) / ((order + 1) * (order + 2) * q * q);
    order += 2;
  }
  return sum;
}

double polygamma(double n, double x) {
  if (!(n >= 0) || n != std::floor(n))
    return NAN;
  if (n == 0)
    return digamma(x);
  return (std::fmod(n, 2) == 0 ? -1 : 1) * std::tgamma(n + 1) * zeta(n + 1, x);
}

/// From here up, the asymptotic series of the modified Bessel functions is as exact as float64.
constexpr double largeArgument = 20;

/// That series, which is K's for a positive x, and I's for a negative one.
double hankelSeries(double order, double x) {
  double term = 1;
  return seriesSum(
      [&](double k) {
        return std::exchange(term, term * (4 * order * order - (2 * k + 1) * (2 * k + 1)) /
                                       (8 * (k + 1) * x));
      },
      2 * largeArgument);
}

/// exp(-|x|) * I1(x)
double scaledI1(double x) {
  double size = std::abs(x), term = x / 2;
  if (size > largeArgument)
    return std::copysign(hankelSeries(1, -size) / std::sqrt(2 * pi * size), x);
  return std::exp(-size) * seriesSum([&](double k) {
           return std::exchange(term, term * x * x / (4 * (k + 1) * (k + 2)));
         });
}

/// exp(x) * K(x), of the order 0 or 1.
double scaledK(double order, double x) {
  if (!(x > 0))
    return x <= 0 ? HUGE_VAL : NAN;
  if (x > largeArgument)
    return hankelSeries(order, x) * std::sqrt(pi / 2 / x);
  if (x > 1) {
    // The trapezoid rule converges geometrically on this integral.
    double step = std::min(0.25, 0.6 / std::sqrt(x)), growth = std::exp(step), power = 1;
    return step * seriesSum([&](double k) {
             double cosh = (power + 1 / power) / 2;
             power *= growth;
             return std::exp(x * (1 - cosh)) * (order == 0 ? 1 : cosh) * (k == 0 ? 0.5 : 1);
           });
  }
  double term = order == 0 ? 1 : x / 2, weight = -std::log(x / 2) - egamma + order / 2;
  double sum = seriesSum([&](double k) {
    double next = term * weight;
    term *= x * x / (4 * (k + 1) * (k + 1 + order));
    weight += (1 / (k + 1) + 1 / (k + 1 + order)) / 2;
    return next;
  });
  return std::exp(x) * (order == 0 ? sum : 1 / x - sum);
}

double dawson(double x) {
  constexpr double large = 6.5;
  double square = x * x, term = x;
  if (std::abs(x) > large) {
    term = 0.5 / x;
    return seriesSum([&](double k) { return std::exchange(term, term * (k + 0.5) / square); }, 42);
  }
  return std::exp(-square) * seriesSum([&](double k) {
           return std::exchange(term, term * square / (k + 1)) / (2 * k + 1);
         });
}

double exponentialIntegral(double x) {
  constexpr int large = 40;
  if (!(x > 0))
    return x == 0 ? -HUGE_VAL : NAN;
  double term = 1;
  if (x > large)
    return std::exp(x) / x *
           seriesSum([&](double k) { return std::exchange(term, term * (k + 1) / x); }, large);
  return egamma + std::log(x) +
         seriesSum([&](double k) { return (term *= x / (k + 1)) / (k + 1); });
}

/// The cosine integral, plus i times the sine integral.
Complex fresnel(double x) {
  constexpr double small = 1.6, huge = 1e16;
  if (x < 0)
    return -fresnel(-x);
  if (x > huge)
    return {0.5, 0.5};
  double angle = pi / 2 * x * x;
  if (x < small) {
    auto part = [&](double first, double term) {
      return seriesSum([&](double k) {
        double n = 2 * k + first;
        return std::exchange(term, -term * angle * angle / ((n + 1) * (n + 2))) / (2 * n + 1);
      });
    };
    return {part(0, x), part(1, x * angle)};
  }
  Complex fraction = continuedFraction(Complex(1, -2 * angle), [&](double n) {
    return std::pair(-2 * n * (2 * n - 1), Complex(1 + 4 * n, -2 * angle));
  });
  return Complex(0.5, 0.5) - x * Complex(std::cos(angle), std::sin(angle)) / fraction;
}

/// The dilogarithm of 1 - x.
double spence(double x) {
  auto dilogarithm = [](double z) {
    double power = 1;
    return seriesSum([&](double k) { return (power *= z) / ((k + 1) * (k + 1)); });
  };
  if (!(x > 0) || std::isinf(x))
    return x == 0 ? pi * pi / 6 : NAN;
  if (x > 1.5)
    return -spence(1 / x) - std::log(x) * std::log(x) / 2;
  return x < 0.5 ? pi * pi / 6 - std::log(x) * std::log1p(-x) - dilogarithm(x) : dilogarithm(1 - x);
}

double finiteOrNan(double x) { return std::isinf(x) ? NAN : x; }

/// As in TensorFlow, K and Y of a negative number are what they are at 0, and J and Y have no limit
/// at infinity.
KernelDefs specialKernels() {
  return {
      {"Betainc", forEachNumber(incompleteBeta)},
      {"Zeta", forEachNumber(zeta)},
      {"Polygamma", forEachNumber(polygamma)},
      {"BesselI1e", forEachNumber(scaledI1)},
      {"BesselI1", forEachNumber([](double x) { return scaledI1(x) * std::exp(std::abs(x)); })},
      {"BesselJ0", forEachNumber([](double x) { return j0(finiteOrNan(x)); })},
      {"BesselJ1", forEachNumber([](double x) { return j1(finiteOrNan(x)); })},
      {"BesselY0", forEachNumber([](double x) { return y0(x < 0 ? 0 : finiteOrNan(x)); })},
      {"BesselY1", forEachNumber([](double x) { return y1(x < 0 ? 0 : finiteOrNan(x)); })},
      {"BesselK0e", forEachNumber([](double x) { return scaledK(0, x); })},
      {"BesselK1e", forEachNumber([](double x) { return scaledK(1, x); })},
      {"BesselK0", forEachNumber([](double x) { return scaledK(0, x) * std::exp(-x); })},
      {"BesselK1", forEachNumber([](double x) { return scaledK(1, x) * std::exp(-x); })},
      {"Dawsn", forEachNumber(dawson)},
      {"Expint", forEachNumber(exponentialIntegral)},
      {"FresnelCos", forEachNumber([](double x) { return fresnel(x).real(); })},
      {"FresnelSin", forEachNumber([](double x) { return fresnel(x).imag(); })},
      {"Spence", forEachNumber(spence)},
  };
}

const KernelFamily specialFamily(specialKernels);

} // namespace
} // namespace headrace::host
