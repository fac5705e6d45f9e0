// scripts/fit_polynomials.py makes the coefficients, and docs/numerics.md has the error bounds.
// A long chain of steps that wait for each other costs as much as many steps, so chains are short.

#include "compiler/backend/cpu/vector/Polynomials.h"

#include <numbers>

namespace headrace {
namespace narrow {
namespace {

constexpr int mantissaBits = 23, exponentBias = 127;
/// ln 2 in two parts. The first is short, so that its product with an exponent is exact.
constexpr double ln2High = 0x1.62e4p-1, ln2Low = std::numbers::ln2 - ln2High;
/// Adding this rounds a number to an integer n, and leaves that in the low bits.
constexpr double rounding = 0x1.8p23;
/// As above, but with the bias of the exponent, for `powerOfTwo`.
constexpr double biasedRounding = rounding + exponentBias;

Number powerOfTwo(Number shifted) { return (shifted.bits() << mantissaBits).asFloat(); }

/// (exp(r) - 1 - r) / r^2, for r up to ln 2 / 2.
Number curveOfExp(Number r) {
  return r.polynomial({0.5, 0.166665778, 0.0416668542, 0.00836314075, 0.00139012851});
}

/// exp(x) = 2^n * (1 + fraction), for x up to a few hundred.
struct Exponential {
  explicit Exponential(Number x)
      : shifted(x.fma(std::numbers::log2e, rounding)), rest(x), slope(x) {
    Number n = shifted - rounding;
    rest = n.fma(-ln2Low, n.fma(-ln2High, x));
    slope = curveOfExp(rest);
  }
  Number fraction() const { return (rest * rest).fma(slope, rest); }
  Number mantissa() const { return slope.fma(rest, 1).fma(rest, 1); }
  /// y * 2^n, if that is a normal number.
  Number scale(Number y) const { return (y.bits() + (shifted.bits() << mantissaBits)).asFloat(); }

  Number shifted, rest, slope;
};

/// Between these, exp(x) is a normal number.
constexpr double lowestExponent = -87.33654, highestExponent = 88.72283;

Number exp(Number x) {
  Exponential parts(x);
  Number isTooHigh =
      x.op<arith::CmpFOp>(arith::CmpFPredicate::UGT, Value(x), Value(x.like(highestExponent)));
  return parts.scale(parts.mantissa())
      .unless(x < lowestExponent, 0)
      .unless(isTooHigh, x + HUGE_VAL);
}

Number expm1(Number x) {
  // Halving keeps 2^n finite wherever the result is.
  Exponential parts(x.atLeast(-20).atMost(89));
  Number half = parts.scale(x.like(0.5));
  return (half.fma(parts.fraction(), half - 0.5) * 2).unless(x.abs() < 0x1p-25, x);
}

/// With exp(r) as a ratio of two cubics, which shares the division.
Number logistic(Number x) {
  // Beyond these bounds the result rounds to 1, or is a denormal and so 0.
  x = x.atMost(20).atLeast(-87.5);
  Number shifted = x.fma(-std::numbers::log2e, biasedRounding), n = shifted - biasedRounding;
  Number r = n.fma(ln2Low, n.fma(ln2High, x)), square = r * r;
  Number even = square.fma(0.1, 1), odd = square.fma(1.0 / 120, 0.5);
  Number above = r.fma(odd, even);
  return above / (-r).fma(odd, even).fma(powerOfTwo(shifted), above);
}

Number logOfNormal(Number x) {
  constexpr int32_t sqrtHalf = 0x3f3504f3;
  Number offset = x.bits() - sqrtHalf;
  Number exponent = (offset >> mantissaBits).as<arith::SIToFPOp, float>();
  Number f = ((offset & ((1 << mantissaBits) - 1)) + sqrtHalf).asFloat() - 1;
  Number curve = f.polynomial({-0.49999997, 0.333333254, -0.250007778, 0.200016364, -0.166270927,
                               0.141961455, -0.131140381, 0.127773315, -0.0777803361});
  return exponent.fma(ln2High, (f * f).fma(curve, exponent * ln2Low) + f);
}

Number halfExponential(Number x) {
  Exponential parts(x.atMost(90));
  return parts.mantissa() * parts.scale(x.like(0.125)) * 4;
}

Number sinhSeries(Number square) {
  return square.polynomial({1.0 / 6, 1.0 / 120, 1.0 / 5040, 1.0 / 362880, 1.0 / 39916800});
}

Number atanOfRatio(Number x) {
  Number square = x * x;
  return (x * square)
      .fma(square.polynomial({-0.333333313, 0.199997544, -0.142788947, 0.110363059, -0.0866665691,
                              0.0627065301, -0.0361098945, 0.0136525016, -0.00242276117}),
           x);
}

Number asinOfSmall(Number x, Number square) {
  return (x * square)
      .fma(square.polynomial({0.166666731, 0.0749880746, 0.0450107306, 0.026494937, 0.0382041819}),
           x);
}

/// An odd function that is x * P(x^2) / Q(x^2) until that reaches 1, as it safely has at `limit`.
Number saturating(Number x, double limit, ArrayRef<double> above, ArrayRef<double> below) {
  x = x.atLeast(-limit).atMost(limit);
  Number square = x * x, numerator = x * square.polynomial(above);
  return (numerator / square.polynomial(below)).atLeast(-1).atMost(1);
}

Number tanh(Number x) {
  return saturating(x, 10, {1, 0.133810252, 0.00349558704, 2.06090644e-05, 1.33546401e-08},
                    {1, 0.467143416, 0.0258769784, 0.000328563299, 7.77654918e-07});
}

Number erf(Number x) {
  return saturating(
      x, 4.2,
      {1.12837911, 0.190405041, 0.0527485535, 0.00376556255, 0.000284882582, 2.05011133e-06},
      {1, 0.502074838, 0.11410854, 0.0149691049, 0.00116252445, 3.80919591e-05});
}

Number erfc(Number x) {
  Number size = x.abs().atMost(9.3), square = size * size, lost = size.fma(size, -square);
  Number above = size.polynomial({1, 1.23037088, 0.723211348, 0.225228235, 0.0319622792});
  Number ratio =
      above / size.polynomial({1, 2.35875058, 2.38476849, 1.30970454, 0.399237216, 0.0566508137});
  Number shifted = square.fma(-std::numbers::log2e, biasedRounding), n = shifted - biasedRounding;
  Number r = n.fma(-ln2High, -square) - n.fma(ln2Low, lost);
  Number tail = ratio * curveOfExp(r).fma(r, 1).fma(r, 1);
  tail = tail * powerOfTwo(shifted);
  return tail.unless(x < 0, x.like(2) - tail);
}

ReducedAngle reduceAngle(Number x) {
  constexpr double halfPiHigh = 0x1.921fb5p0, halfPiLow = 0x1.110b4611a6263p-26;
  Number wide = x.as<arith::ExtFOp, double>(),
         shifted = wide.fma(2 * std::numbers::inv_pi, 0x1.8p52), turns = shifted - 0x1.8p52;
  Number r = turns.fma(-halfPiLow, turns.fma(-halfPiHigh, wide)).as<arith::TruncFOp, float>(),
         square = r * r;
  return {shifted.as<arith::BitcastOp, int64_t>().as<arith::TruncIOp, int32_t>(),
          (r * square)
              .fma(square.polynomial({-0.166666642, 0.00833274517, -0.000195873276}), r)
              .withSignOf(r),
          square.polynomial({1, -0.5, 0.0416666493, -0.00138875796, 2.44627536e-05})};
}

Number powOfNormal(Number x, Number y) {
  Number base = x.as<arith::ExtFOp, double>();
  return roughPow(base, y.as<arith::ExtFOp, double>()).as<arith::TruncFOp, float>();
}

} // namespace
} // namespace narrow

const Polynomials Polynomials::float32 = {.exp = narrow::exp,
                                          .expm1 = narrow::expm1,
                                          .tanh = narrow::tanh,
                                          .logistic = narrow::logistic,
                                          .erf = narrow::erf,
                                          .erfc = narrow::erfc,
                                          .logOfNormal = narrow::logOfNormal,
                                          .halfExponential = narrow::halfExponential,
                                          .sinhSeries = narrow::sinhSeries,
                                          .atanOfRatio = narrow::atanOfRatio,
                                          .asinOfSmall = narrow::asinOfSmall,
                                          .reduceAngle = narrow::reduceAngle,
                                          .powOfNormal = narrow::powOfNormal,
                                          .quarterTurn = 0x1.921fb6p0,
                                          .quarterTurnRest = std::numbers::pi / 2 - 0x1.921fb6p0};

/// For the x of a softmax, which is never positive, and was rounded when the maximum was
/// subtracted. That error is far larger than the one from taking ln 2 in one part.
Number expOfDifference(Number x) {
  // From here down, the bits of 2^n are all zero.
  x = x.atLeast(-88);
  Number shifted = x.fma(std::numbers::log2e, narrow::biasedRounding);
  Number r = (shifted - narrow::biasedRounding).fma(-std::numbers::ln2, x), square = r * r;
  Number low = r.fma(0.166669354, 0.499993771), high = r.fma(0.00833332073, 0.0418751128);
  Number power = narrow::powerOfTwo(shifted), linear = r + 1;
  return high.fma(square, low).fma(square, linear) * power;
}

Number rsqrtOfFloat32(Number x) {
  // Halving the exponent's bits gives a first guess within 4%. Two Newton-like steps refine it, one
  // of third order and one of second.
  Number y = (x.bits().like(0x5f375a86) - (x.bits() >> 1)).asFloat();
  Number error = (x * y).fma(-y, 1);
  y = (y * error).fma(error.fma(0.375, 0.5), y);
  error = (x * y).fma(-y, 1);
  y = (y * 0.5).fma(error, y);
  return y.unless(x < 0, NAN)
      .unless(x.equals(0), x.like(HUGE_VAL).withSignOf(x))
      .unless(x.equals(HUGE_VAL), 0);
}

} // namespace headrace
