// Functions that neither libm nor MLIR has, as formulas of those that they do.
// scripts/fit_polynomials.py makes the long lists of coefficients.

#include "compiler/frontend/tensorflow/ops/Arranging.h"
#include "compiler/frontend/tensorflow/ops/Formulas.h"

#include <cmath>
#include <numbers>

namespace headrace {
namespace {

using std::numbers::pi, std::numbers::sqrt2;

/// From here up, the asymptotic series below are as exact as float64.
constexpr int seriesStart = 10;

/// Stirling's series, after stepping up with gamma(x + 1) = x * gamma(x).
Array logGammaOfPositive(const Array &x) {
  Array isSmall = x < seriesStart, z = select(isSmall, x + seriesStart, x), steps = x;
  for (int step = 1; step < seriesStart; ++step)
    steps = steps * (x + step);
  Array inverse = 1 / z;
  Array series = polynomial(inverse * inverse, {1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680,
                                                1.0 / 1188, -691.0 / 360360, 1.0 / 156});
  return (z - 0.5) * (log(z) - 1) + (std::log(2 * pi) - 1) / 2 + series * inverse -
         log(select(isSmall, steps, 1));
}

Array logGamma(const Array &x) {
  Array direct = logGammaOfPositive(select(x < 0, 1 - x, x));
  Array fraction = x - roundToEven(x);
  Array reflected =
      select(equal(fraction, 0), HUGE_VAL, log(pi / abs(sin(fraction * pi))) - direct);
  return select(equal(x, 0) | equal(abs(x), HUGE_VAL), HUGE_VAL,
                select(equal(x, 1) | equal(x, 2), 0, select(x < 0, reflected, direct)));
}

Array digammaOfPositive(const Array &x) {
  Array isSmall = x < seriesStart, z = select(isSmall, x + seriesStart, x), steps = 1 / x;
  for (int step = 1; step < seriesStart; ++step)
    steps = steps + 1 / (x + step);
  Array series = polynomial(1 / (z * z), {0, 1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240, 1.0 / 132,
                                          -691.0 / 32760, 1.0 / 12});
  return log(z) - 0.5 / z - series - select(isSmall, steps, 0);
}

Array digamma(const Array &x) {
  Array direct = digammaOfPositive(select(x < 0, 1 - x, x)), fraction = x - roundToEven(x);
  Array reflected = direct - pi / apply(Function::Tan, {fraction * pi});
  return select(x < 0, select(equal(fraction, 0), NAN, reflected),
                select(equal(x, 0), -HUGE_VAL, direct));
}

/// The z >= 0 beyond which a normal distribution has the mass `tail`, which is at most a half.
Array normalTailStart(const Array &tail) {
  // Hastings' approximation is within 5e-4, and each of Halley's steps cubes the error.
  Array t = sqrt(log(tail) * -2);
  Array z = t - polynomial(t, {2.515517, 0.802853, 0.010328}) /
                    polynomial(t, {1, 1.432788, 0.189269, 0.001308});
  for (int step = 0; step < 2; ++step) {
    Array excess = apply(Function::Erfc, {z / sqrt2}) / tail * 0.5 - 1;
    Array distance = excess * (tail * exp(z * z * 0.5)) * std::sqrt(2 * pi);
    z = z + distance / (1 - z * distance * 0.5);
  }
  return select(equal(tail, 0), HUGE_VAL, select(equal(tail, 0.5), 0, z));
}

Array normalQuantile(const Array &p) {
  Array z = normalTailStart(minimum(p, 1 - p));
  return select(p < 0.5, -z, z);
}

Array inverseErf(const Array &x) {
  // Near 0, the tail has lost the low bits of x.
  Array small = x * polynomial(x * x, {1, pi / 12, 7 * pi * pi / 480}) * (std::sqrt(pi) / 2);
  Array z = normalTailStart((1 - abs(x)) * 0.5) / sqrt2;
  return select(abs(x) < 1e-3, small, select(x < 0, -z, z));
}

/// erfinv(x) / x to the precision of float32, given 1 - x^2.
Array inverseErfOverX(const Array &complement) {
  Array u = sqrt(1 - log(complement)) - 1;
  return select(equal(complement, 0), HUGE_VAL,
                polynomial(u, {0.886226892, 0.24433589, 0.462866873, 0.170968175, 0.126187801,
                               0.0491021909, 0.0211246368, 0.00535203656, 0.00373958168}) /
                    polynomial(u, {1, -0.247895941, 0.338169277, 0.0625926182, 0.0319647156,
                                   0.0228807963, 0.00189199694, 0.00373385707}));
}

Array narrowInverseErf(const Array &x) { return x * inverseErfOverX((1 - x) * (1 + x)); }

Array narrowNormalQuantile(const Array &p) {
  return (p * 2 - 1) * inverseErfOverX(p * (1 - p) * 4) * sqrt2;
}

using Formula = Array (*)(const Array &);

/// The formulas suffer from cancellation, so they are computed in float64 for every type, unless
/// there is a `narrow` one for float32.
OpDef special(StringRef name, Formula wide, Formula narrow = nullptr) {
  return {name, "x -> y:T", [wide, narrow](const TfOp &op) {
            requireType(op[0], Floats);
            DType dtype = op[0].dtype();
            return convert(narrow && dtype != DType::Float64
                               ? narrow(convert(op[0], DType::Float32))
                               : wide(convert(op[0], DType::Float64)),
                           dtype);
          }};
}

OpDefs specialOps() {
  return {
      special("Lgamma", logGamma),
      special("Digamma", digamma),
      special("Erfinv", inverseErf, narrowInverseErf),
      special("Ndtri", normalQuantile, narrowNormalQuantile),
  };
}

const OpFamily specialFamily(Tier::Elementwise, specialOps);

} // namespace
} // namespace headrace
