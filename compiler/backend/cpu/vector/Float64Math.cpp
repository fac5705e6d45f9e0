// Most of these are their own series; scripts/fit_polynomials.py makes the other coefficients.

#include "compiler/backend/cpu/vector/Polynomials.h"

#include <numbers>

namespace headrace {
namespace wide {
namespace {

constexpr int mantissaBits = 52;
/// ln 2 in two parts. The first is short, so that its product with an exponent is exact.
constexpr double ln2High = 0x1.62e42feep-1, ln2Low = 0x1.a39ef35793c76p-33;

Number bitsOf(Number x) { return x.as<arith::BitcastOp, int64_t>(); }
Number fromBits(Number bits) { return bits.as<arith::BitcastOp, double>(); }

/// `count` coefficients from `first` on. Each is the one before it times `ratio` of its index.
SmallVector<double> series(double first, int count, function_ref<double(double)> ratio) {
  SmallVector<double> coefficients = {first};
  for (int index = 1; index < count; ++index)
    coefficients.push_back(coefficients.back() * ratio(index));
  return coefficients;
}

/// (exp(r) - 1 - r) / r^2, for r up to ln 2 / 2.
Number curveOfExp(Number r, int terms = 12) {
  return r.polynomial(series(0.5, terms, [](double k) { return 1 / (k + 2); }));
}

/// exp(x) = 2^n * exp(rest), for x up to a few thousand.
struct Exponential {
  explicit Exponential(Number x)
      // Adding 1.5 * 2^52 rounds n to an integer, and leaves that in the low bits.
      : shifted(x.fma(std::numbers::log2e, 0x1.8p52)), n(shifted - 0x1.8p52),
        coarseRest(n.fma(-ln2High, x)), rest(n.fma(-ln2Low, coarseRest)) {}

  /// exp(rest) - 1
  Number fraction(int terms = 12) const { return (rest * rest).fma(curveOfExp(rest, terms), rest); }
  /// y * 2^n, if that is a normal number.
  Number scale(Number y) const { return fromBits(bitsOf(y) + (bitsOf(shifted) << mantissaBits)); }

  Number shifted, n, coarseRest, rest;
};

/// `result`, but for the x whose exponential is no normal number.
Number withExpLimits(Number result, Number x) {
  constexpr double lowest = -708.3964185322640, highest = 709.782712893384;
  return result.unless(x < lowest, 0).unless(x > highest, HUGE_VAL).unless(x.isNan(), x);
}

Number exp(Number x) {
  Exponential parts(x);
  return withExpLimits(parts.scale(parts.fraction() + 1), x);
}

/// With x = 2^n * (1 + f) and s = f / (2 + f), log(1 + f) = 2 atanh(s).
struct Logarithm {
  explicit Logarithm(Number x) : n(x), f(x), s(x), square(x) {
    constexpr double sqrtHalf = 0x3fe6a09ep32, mantissaMask = 0x1p52 - 1;
    Number offset = bitsOf(x) - sqrtHalf;
    n = ((offset >> 32).as<arith::TruncIOp, int32_t>() >> (mantissaBits - 32))
            .as<arith::SIToFPOp, double>();
    f = fromBits((offset & mantissaMask) + sqrtHalf) - 1;
    s = f / (f + 2);
    square = s * s;
  }

  /// The terms of 2 atanh(s) from the one with s^`power` on, over that power.
  Number termsFrom(int power, int terms) const {
    return square.polynomial(series(
        2.0 / power, terms, [&](double k) { return (power + 2 * k - 2) / (power + 2 * k); }));
  }

  Number value(int terms) const {
    // 2s = f - s * f, which leaves the largest term exact.
    return n.fma(ln2High, s.fma(square.fma(termsFrom(3, terms), -f), n * ln2Low) + f);
  }

  Number n, f, s, square;
};

Number logOfNormal(Number x) { return Logarithm(x).value(10); }

/// A number in twice the precision, as a float and what rounding to that has lost.
struct TwoFloats {
  /// For an `a` that is zero, or no smaller than `b`.
  static TwoFloats sumOf(Number a, Number b) {
    Number sum = a + b;
    return {sum, b - (sum - a)};
  }
  static TwoFloats productOf(Number a, Number b) {
    Number product = a * b;
    return {product, a.fma(b, -product)};
  }

  TwoFloats plus(const TwoFloats &smaller) const {
    TwoFloats sum = sumOf(high, smaller.high);
    return sumOf(sum.high, sum.low + low + smaller.low);
  }
  TwoFloats times(const TwoFloats &other) const {
    TwoFloats product = productOf(high, other.high);
    return {product.high, high.fma(other.low, low.fma(other.high, product.low))};
  }

  Number high, low;
};

/// y * log(x) may be several hundred, and its error becomes the result's relative one. So it is
/// found in twice the precision, and a power that a float can hold comes out exactly.
Number powOfNormal(Number x, Number y) {
  Logarithm log(x);
  TwoFloats divisor = TwoFloats::sumOf(x.like(2), log.f);
  Number left = (-log.s).fma(divisor.low, (-log.s).fma(divisor.high, log.f));
  TwoFloats s{log.s, left / divisor.high}, square = s.times(s);
  TwoFloats curve = TwoFloats{x.like(2.0 / 3), x.like(0x1p-53 / 3)}.plus(
      {square.high * log.termsFrom(5, 11), x.like(0)});
  TwoFloats ofMantissa = TwoFloats{s.high * 2, s.low * 2}.plus(s.times(square).times(curve));
  TwoFloats whole = TwoFloats{log.n * ln2High, log.n * ln2Low}.plus(ofMantissa);
  TwoFloats exponent = whole.times({y, x.like(0)});

  Exponential parts(exponent.high);
  Number r = parts.rest, lost = parts.n.fma(-ln2Low, parts.coarseRest - r) + exponent.low;
  TwoFloats linear = TwoFloats::sumOf(x.like(1), r);
  Number curved = r * r * curveOfExp(r);
  Number small = lost.fma(linear.high + curved, linear.low) + curved;
  return withExpLimits(parts.scale(linear.high + small), exponent.high);
}

/// erfc(x), for an x that is not negative.
Number normalTail(Number x) {
  Number size = x.atMost(27), square = size * size;
  // The square of the upper 26 bits is exact, so this is what rounding `square` has lost.
  Number upper = fromBits(bitsOf(size) & -0x1p27);
  Number lost = (size - upper).fma(size + upper, upper.fma(upper, -square));
  Number inverse = x.like(1) / ((size + 4) * (size + 1));
  Number t = (size - 4) * (size + 1) * inverse;
  Number ratio =
      t.polynomial({0.6849972881253069,     -0.19934458280036707,    0.11704966551043729,
                    -0.04808038122131105,   0.00396205568153792,     0.01531250967943715,
                    -0.017515654651132945,  0.012161784750626176,    -0.006068735175763966,
                    0.002116421605924274,   -0.00038976773129098925, -6.0136893791553446e-05,
                    6.40335948198754e-05,   -1.3150711099407273e-05, -4.1404376036095236e-06,
                    2.6493155589315534e-06, 7.222630571894508e-09,   -3.628211027569948e-07,
                    4.798042762732003e-08,  4.574072508736687e-08,   -9.191098959035812e-09,
                    -5.273176250266801e-09, 8.456083853990265e-10,   4.024546118271071e-10}) *
      ((size + 4) * inverse);
  return ratio.fma(-lost, ratio) * exp(-square);
}

Number expm1(Number x) {
  // Halving keeps 2^n finite wherever the result is.
  Exponential parts(x.atLeast(-40).atMost(710));
  Number half = parts.scale(x.like(0.5));
  return (half.fma(parts.fraction(), half - 0.5) * 2).unless(x.abs() < 0x1p-54, x);
}

Number tanh(Number x) {
  Exponential parts(x.abs().atMost(20) * 2);
  Number power = parts.scale(x.like(1)), grown = power.fma(parts.fraction(), power - 1);
  return (grown / (grown + 2)).withSignOf(x);
}

Number logistic(Number x) { return x.like(1) / (exp(-x) + 1); }

Number erf(Number x) {
  Number small = x * (x * x).fma(2, -1).polynomial(
                         {0.9654687386698673, -0.1405360890227171, 0.019852496688984218,
                          -0.0022854855611440855, 0.00021751715603563488, -1.75371694412802e-05,
                          1.2233827638093572e-06, -7.51156925108609e-08, 4.115751500265885e-09,
                          -2.035231956483527e-10, 9.21125018742823e-12, -3.80659122412214e-13});
  return (x.like(1) - normalTail(x.abs())).withSignOf(x).unless(x.abs() < 1, small);
}

Number erfc(Number x) {
  Number tail = normalTail(x.abs());
  return tail.unless(x < 0, x.like(2) - tail).unless(x.equals(0), 1);
}

Number halfExponential(Number x) {
  Exponential parts(x.atMost(711));
  return (parts.fraction() + 1) * parts.scale(x.like(0.125)) * 4;
}

Number sinhSeries(Number square) {
  return square.polynomial(
      series(1.0 / 6, 9, [](double k) { return 1 / ((2 * k + 2) * (2 * k + 3)); }));
}

constexpr double quarterTurn = std::numbers::pi / 2, quarterTurnRest = 0x1.1a62633145c07p-54;

Number atanOfRatio(Number x) {
  // Past an eighth of a half turn, the series is taken from the diagonal.
  Number isFar = x > std::numbers::sqrt2 - 1, offset = x - 1;
  Number t = x.unless(isFar, offset / (x + 1)), square = t * t;
  Number curve =
      square.polynomial(series(-1.0 / 3, 20, [](double k) { return -(2 * k + 1) / (2 * k + 3); }));
  Number angle = (t * square).fma(curve, t);
  return angle.unless(isFar, angle + quarterTurnRest / 2 + quarterTurn / 2);
}

Number asinOfSmall(Number x, Number square) {
  auto ratio = [](double k) { return (2 * k + 1) * (2 * k + 1) / ((2 * k + 2) * (2 * k + 3)); };
  Number curve = square.polynomial(series(1.0 / 6, 23, ratio));
  return (x * square).fma(curve, x);
}

ReducedAngle reduceAngle(Number x) {
  constexpr double lastOfQuarterTurn = -0x1.f1976b7ed8fbcp-110;
  Number shifted = x.fma(2 * std::numbers::inv_pi, 0x1.8p52), turns = shifted - 0x1.8p52;
  Number r = turns.fma(-lastOfQuarterTurn, turns.fma(-quarterTurnRest, turns.fma(-quarterTurn, x)));
  r = r.unless(x.equals(0), x);
  Number square = r * r;
  Number curve = square.polynomial(
      series(-1.0 / 6, 8, [](double k) { return -1 / ((2 * k + 2) * (2 * k + 3)); }));
  return {bitsOf(shifted), (r * square).fma(curve, r).withSignOf(r),
          square.polynomial(series(1, 9, [](double k) { return -1 / ((2 * k - 1) * 2 * k); }))};
}

} // namespace
} // namespace wide

const Polynomials Polynomials::float64 = {.exp = wide::exp,
                                          .expm1 = wide::expm1,
                                          .tanh = wide::tanh,
                                          .logistic = wide::logistic,
                                          .erf = wide::erf,
                                          .erfc = wide::erfc,
                                          .logOfNormal = wide::logOfNormal,
                                          .halfExponential = wide::halfExponential,
                                          .sinhSeries = wide::sinhSeries,
                                          .atanOfRatio = wide::atanOfRatio,
                                          .asinOfSmall = wide::asinOfSmall,
                                          .reduceAngle = wide::reduceAngle,
                                          .powOfNormal = wide::powOfNormal,
                                          .quarterTurn = wide::quarterTurn,
                                          .quarterTurnRest = wide::quarterTurnRest};

Number roughPow(Number x, Number y) {
  wide::Exponential parts((y * wide::Logarithm(x).value(6)).atLeast(-200).atMost(200));
  return (parts.fraction(7) + 1) * parts.scale(x.like(1));
}

} // namespace headrace
