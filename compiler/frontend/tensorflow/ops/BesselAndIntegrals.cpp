// Bessel functions, and the integrals that are named after Dawson, Fresnel and others. Each is an
// elementary function times a smooth one, and ChebyshevSeries.h approximates the smooth ones.

#include "compiler/frontend/tensorflow/ops/ChebyshevSeries.h"
#include "compiler/frontend/tensorflow/ops/Formulas.h"
#include "compiler/frontend/tensorflow/ops/OpTable.h"

#include <cfloat>
#include <cmath>
#include <numbers>

namespace headrace {
namespace {

/// The formulas, in float64. They leave out the terms that the result's type cannot show.
class SeriesFormulas {
public:
  explicit SeriesFormulas(DType result) : negligible(result == DType::Float64 ? 0 : 0x1p-28) {}

  /// exp(-|x|) * I(x)
  Array scaledI(int order, const Array &x) const {
    Array inverse = 1 / (abs(x) + 6);
    Array even = sum(1 - inverse * 12, order, series::scaledI0, series::scaledI1) * sqrt(inverse);
    return order == 0 ? even : even * (clamp(x, -DBL_MAX, DBL_MAX) * inverse);
  }

  /// K(x), or exp(x) times that. As in TensorFlow, it is infinite for a negative number.
  Array besselK(int order, const Array &x, bool isScaled) const {
    Array t = x * x * 0.5 - 1, inverse = 1 / x;
    Array regular = sum(t, order, series::nearK0, series::nearK1);
    Array singular = sum(t, order, series::nearI0, series::nearI1) * log(x * 0.5);
    Array near = order == 0 ? regular - singular : regular * inverse + singular * x;
    Array far = sum(inverse * 4 - 1, order, series::farK0, series::farK1) * sqrt(inverse);
    return select(x <= 0, HUGE_VAL,
                  isScaled ? select(x < 2, near * exp(x), far)
                           : select(x < 2, near, far * exp(-x)));
  }

  Array besselJ(int order, const Array &x) const {
    Array far = wave(order, abs(x), Function::Cos);
    return select(abs(x) < waveStart, nearJ(order, x), order == 0 ? far : select(x < 0, -far, far));
  }

  Array besselY(int order, const Array &x) const {
    Array regular = sum(x * x * (1.0 / 32) - 1, order, series::nearY0, series::nearY1);
    Array near = (order == 0 ? regular : regular / x) + nearJ(order, x) * log(x) * (2 / pi);
    return select(x <= 0, -HUGE_VAL, select(x < waveStart, near, wave(order, x, Function::Sin)));
  }

  Array dawson(const Array &x) const {
    Array inverse = 1 / (x * x + 12);
    // Once x * x could overflow, the first term of the asymptotic series is exact.
    return select(abs(x) > 1e100, 0.5 / x, sum(1 - inverse * 24, series::dawson) * x * inverse);
  }

  Array exponentialIntegral(const Array &x) const {
    Array far = sum(1 - 40 / (x + 16), series::farEi) * exp(x) / x;
    return select(x < 4, sum(x * 0.5 - 1, series::nearEi) + log(x), far);
  }

  /// `part` is Cos or Sin. Together they trace a spiral around (1/2, 1/2).
  Array fresnel(Function part, const Array &x) const {
    constexpr double spiralStart = 2, spiralEnd = 1e16;
    Array square = x * x, t = square * square * 0.125 - 1;
    Array near = part == Function::Cos ? sum(t, series::nearFresnelCos)
                                       : sum(t, series::nearFresnelSin) * square;
    Array size = select(abs(x) > spiralEnd, spiralStart, maximum(abs(x), spiralStart));
    Array inverse = 1 / size, inverseSquare = inverse * inverse;
    Array u = inverseSquare * inverseSquare * 32 - 1, turns = (size * size + 1) * 0.25;
    Array angle =
        (turns - roundToEven(turns)) * (2 * pi) + sum(u, series::fresnelPhase) * inverseSquare;
    Array far = select(abs(x) > spiralEnd, 0.5,
                       0.5 - sum(u, series::fresnelModulus) * inverse * apply(part, {angle}));
    return select(abs(x) < spiralStart, near * x, select(x < 0, -far, far));
  }

  /// The dilogarithm of 1 - x. Reflections bring x into [1/2, 1], where a series in log(x) with
  /// Bernoulli's numbers converges fast.
  static Array spence(const Array &x) {
    Array y = minimum(x, 1 / x), logY = -abs(log(x)), logRest = apply(Function::Log1p, {-y});
    Array u = -select(y < 0.5, logRest, logY);
    Array odd = polynomial(u * u, {1, 1.0 / 36, -1.0 / 3600, 1.0 / 211680, -1.0 / 10886400,
                                   1.0 / 526901760, -691.0 / 16999766784000, 1.0 / 1120863744000,
                                   -3617.0 / 181400588328960000.0});
    Array direct = u * (odd - u * 0.25);
    Array below = select(y < 0.5, pi * pi / 6 - logY * logRest - direct, direct);
    return select(equal(x, 0), pi * pi / 6, select(x > 1, -below - logY * logY * 0.5, below));
  }

private:
  static constexpr double pi = std::numbers::pi, waveStart = 8;

  Array nearJ(int order, const Array &x) const {
    Array even = sum(x * x * (1.0 / 32) - 1, order, series::nearJ0, series::nearJ1);
    return order == 0 ? even : even * x;
  }

  /// J or Y from `waveStart` up. Smaller numbers would give huge angles, which are slow to reduce.
  Array wave(int order, const Array &x, Function part) const {
    Array size = maximum(x, waveStart), inverse = 1 / size, t = inverse * inverse * 128 - 1;
    Array lag = sum(t, order, series::phase0, series::phase1) * inverse - (2 * order + 1) * pi / 4;
    return sum(t, order, series::modulus0, series::modulus1) * sqrt(inverse) *
           apply(part, {size + lag});
  }

  Array sum(const Array &t, int order, ArrayRef<double> of0, ArrayRef<double> of1) const {
    return sum(t, order == 0 ? of0 : of1);
  }

  /// A Chebyshev series, as a polynomial in powers of t, which takes half the operations.
  Array sum(const Array &t, ArrayRef<double> coefficients) const {
    double largest = std::abs(std::ranges::max(coefficients, {}, [](double c) { return c * c; }));
    while (std::abs(coefficients.back()) < negligible * largest)
      coefficients = coefficients.drop_back();
    // Clenshaw's recurrence, on polynomials in place of numbers.
    SmallVector<double> last(coefficients.size()), beforeLast = last;
    for (size_t k = coefficients.size(); k-- > 0; std::swap(last, beforeLast))
      for (size_t power = 0; power < last.size(); ++power)
        beforeLast[power] =
            (power == 0 ? coefficients[k] : last[power - 1] * (k == 0 ? 1 : 2)) - beforeLast[power];
    return polynomial(t, last);
  }

  double negligible;
};

OpDefs besselAndIntegralOps() {
  using F = const SeriesFormulas &;
  using X = const Array &;
  OpDefs rows;
  auto add = [&](StringRef name, const std::function<Array(F, X)> &formula) {
    rows.emplace_back(name, "x -> y:T", [formula](const TfOp &op) {
      requireType(op[0], Floats);
      DType dtype = op[0].dtype();
      return convert(formula(SeriesFormulas(dtype), convert(op[0], DType::Float64)), dtype);
    });
  };
  for (int n : {0, 1}) {
    add(n ? "BesselI1e" : "BesselI0e", [n](F f, X x) { return f.scaledI(n, x); });
    add(n ? "BesselI1" : "BesselI0", [n](F f, X x) { return f.scaledI(n, x) * exp(abs(x)); });
    add(n ? "BesselK1e" : "BesselK0e", [n](F f, X x) { return f.besselK(n, x, true); });
    add(n ? "BesselK1" : "BesselK0", [n](F f, X x) { return f.besselK(n, x, false); });
    add(n ? "BesselJ1" : "BesselJ0", [n](F f, X x) { return f.besselJ(n, x); });
    add(n ? "BesselY1" : "BesselY0", [n](F f, X x) { return f.besselY(n, x); });
  }
  add("Dawsn", &SeriesFormulas::dawson);
  add("Expint", &SeriesFormulas::exponentialIntegral);
  add("FresnelCos", [](F f, X x) { return f.fresnel(Function::Cos, x); });
  add("FresnelSin", [](F f, X x) { return f.fresnel(Function::Sin, x); });
  add("Spence", [](F, X x) { return SeriesFormulas::spence(x); });
  return rows;
}

const OpFamily besselAndIntegralFamily(Tier::Elementwise, besselAndIntegralOps);

} // namespace
} // namespace headrace
