// Functions of floats as vector arithmetic. The formulas here serve both widths of float, and
// reduce each function to one of `Polynomials`. docs/numerics.md has the error bounds.

#include "compiler/backend/cpu/Nest.h"
#include "compiler/backend/cpu/Passes.h"
#include "compiler/backend/cpu/Target.h"
#include "compiler/backend/cpu/vector/Polynomials.h"

#include <numbers>

namespace headrace {

#define GEN_PASS_DEF_APPROXIMATEMATH
#include "CpuPasses.h.inc"

namespace {

const Polynomials &polynomialsFor(Number x) {
  return getElementTypeOrSelf(Value(x)).isF64() ? Polynomials::float64 : Polynomials::float32;
}

template <Polynomials::Unary Polynomials::*Function>
Number own(Number x) {
  return (polynomialsFor(x).*Function)(x);
}

/// `result`, but for the values of x that have no finite logarithm.
Number withLogLimits(Number result, Number x) {
  return x.unless(x < HUGE_VAL, result).unless(x < 0, NAN).unless(x.equals(0), -HUGE_VAL);
}

Number log(Number x) { return withLogLimits(polynomialsFor(x).logOfNormal(x), x); }

Number log1p(Number x) {
  // The second term puts back what rounding the sum has lost.
  Number sum = x + 1, ofSum = polynomialsFor(x).logOfNormal(sum);
  return withLogLimits(ofSum + (x - (sum - 1)) / sum, sum).unless(sum.equals(1), x);
}

/// With the special values of C's `pow`.
Number pow(Number x, Number y) {
  auto isWhole = [](Number z) { return z.op<math::RoundEvenOp>(Value(z)).equals(z); };
  Number size = x.abs(), isFinite = size < HUGE_VAL;
  Number power = polynomialsFor(x).powOfNormal(size, y);
  Number limit = size.unless(y < 0, x.like(1) / size);
  power = limit.unless(isFinite & (size > 0), power).unless(size.equals(1), 1);
  Number ofNegative = x.like(NAN).unless(isWhole(y), power);
  power = power.unless(isFinite & (x < 0), ofNegative);
  Number ofWhole = power.withSignOf(x).unless(isWhole(y * 0.5), power);
  return power.unless(isWhole(y), ofWhole)
      .unless(y.isNan(), y)
      .unless(x.equals(1), 1)
      .unless(y.equals(0), 1);
}

Number cosh(Number x) {
  Number half = polynomialsFor(x).halfExponential(x.abs());
  return half + x.like(0.25) / half;
}

Number sinh(Number x) {
  Number size = x.abs(), square = x * x, half = polynomialsFor(x).halfExponential(size);
  Number series = polynomialsFor(x).sinhSeries(square);
  return (half - x.like(0.25) / half)
      .unless(size < 1, (size * square).fma(series, size))
      .withSignOf(x);
}

/// log(1 + excess), where that is log(2 * x) for a large x, and `excess` may have overflowed.
Number inverseHyperbolic(Number x, Number excess) {
  Number isLarge = x > 0x1p53;
  return log1p(excess.unless(isLarge, x)) + x.like(0).unless(isLarge, std::numbers::ln2);
}

Number asinh(Number x) {
  Number size = x.abs(), square = x * x;
  return inverseHyperbolic(size, size + square / ((square + 1).sqrt() + 1)).withSignOf(x);
}

Number acosh(Number x) {
  Number above = x - 1;
  return inverseHyperbolic(x, above + (above * (x + 1)).sqrt()).unless(x < 1, NAN);
}

Number atanh(Number x) {
  Number size = x.abs();
  return (log1p((size + size) / (x.like(1) - size)) * 0.5).withSignOf(x);
}

/// `quarterTurns` * pi / 2 - angle
Number turnsLess(double quarterTurns, Number angle) {
  const Polynomials &own = polynomialsFor(angle);
  return angle.like(quarterTurns * own.quarterTurn) - (angle - quarterTurns * own.quarterTurnRest);
}

/// The arctangent of `ratio`, which is in [0, 1], or of its reciprocal where `isSteep` holds.
Number slopeAngle(Number ratio, Number isSteep) {
  Number angle = polynomialsFor(ratio).atanOfRatio(ratio);
  return angle.unless(isSteep, turnsLess(1, angle));
}

Number atan(Number x) {
  Number size = x.abs(), isSteep = size > 1;
  return slopeAngle(size.unless(isSteep, x.like(1) / size), isSteep).withSignOf(x);
}

Number atan2(Number y, Number x) {
  Number rise = y.abs(), run = x.abs(), isSteep = rise > run;
  // Two infinities lie on the diagonal, and two zeros on the axis.
  Number ratio = (rise.unless(isSteep, run) / run.unless(isSteep, rise))
                     .unless(rise.equals(run), 1)
                     .unless((rise + run).equals(0), 0);
  Number angle = slopeAngle(ratio, isSteep);
  return angle.unless(x.like(1).withSignOf(x) < 0, turnsLess(2, angle)).withSignOf(y);
}

/// asin(size) up to a half, and acos(size) / 2 beyond.
Number reducedArcsine(Number size) {
  Number isLarge = size > 0.5, square = (size * size).unless(isLarge, size.fma(-0.5, 0.5));
  return polynomialsFor(size).asinOfSmall(size.unless(isLarge, square.sqrt()), square);
}

Number asin(Number x) {
  Number size = x.abs(), angle = reducedArcsine(size);
  return angle.unless(size > 0.5, turnsLess(1, angle + angle)).withSignOf(x);
}

Number acos(Number x) {
  Number angle = reducedArcsine(x.abs()), twice = angle + angle;
  return turnsLess(1, angle.withSignOf(x))
      .unless(x > 0.5, twice)
      .unless(x < -0.5, turnsLess(2, twice));
}

/// sin(x + QuarterTurns * pi / 2)
template <int QuarterTurns>
Number sineOfSmall(Number x) {
  ReducedAngle angle = polynomialsFor(x).reduceAngle(x);
  Number quadrant = angle.quadrant + QuarterTurns;
  Number result = angle.sine.unless(quadrant.as<arith::TruncIOp, bool>(), angle.cosine);
  auto toSign = static_cast<int>(getElementTypeOrSelf(Value(x)).getIntOrFloatBitWidth()) - 2;
  Number bits = x.op<arith::BitcastOp>(Value(quadrant).getType(), Value(result));
  return x.op<arith::BitcastOp>(Value(x).getType(), Value(bits ^ ((quadrant & 2) << toSign)));
}

Number tangentOfSmall(Number x) {
  ReducedAngle angle = polynomialsFor(x).reduceAngle(x);
  Number isOdd = angle.quadrant.as<arith::TruncIOp, bool>();
  return angle.sine.unless(isOdd, -angle.cosine) / angle.cosine.unless(isOdd, angle.sine);
}

/// Larger arguments are rare enough to leave to libm.
template <typename Exact, Number (*OfSmall)(Number)>
Number periodic(Number x) {
  ImplicitLocOpBuilder &builder = x.where();
  Number result = OfSmall(x), isLarge = x.abs() > ReducedAngle::largest;
  Value anyIsLarge = isLarge;
  if (isa<VectorType>(anyIsLarge.getType()))
    anyIsLarge = vector::ReductionOp::create(builder, vector::CombiningKind::OR, anyIsLarge);
  auto branch = scf::IfOp::create(builder, Value(x).getType(), anyIsLarge, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(builder, Value(result.unless(isLarge, x.op<Exact>(Value(x)))));
  builder.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(builder, Value(result));
  return {builder, branch.getResult(0)};
}

enum class InFloat64 { Always, WithFma, Never };

struct Approximation {
  StringLiteral op;
  Number (*unary)(Number);
  InFloat64 inFloat64 = InFloat64::Always; ///< Some formulas need exact products.
  Number (*binary)(Number, Number) = nullptr;

  StringRef name() const { return op.split('.').second; }
};

constexpr Approximation approximations[] = {
    {"math.exp", own<&Polynomials::exp>},
    {"math.expm1", own<&Polynomials::expm1>},
    {"math.log", log},
    {"math.log1p", log1p},
    {"math.tanh", own<&Polynomials::tanh>},
    {"hr.logistic", own<&Polynomials::logistic>},
    {"math.erf", own<&Polynomials::erf>},
    {"math.erfc", own<&Polynomials::erfc>},
    {"math.rsqrt", rsqrtOfFloat32, InFloat64::Never},
    {"math.sin", periodic<math::SinOp, sineOfSmall<0>>, InFloat64::WithFma},
    {"math.cos", periodic<math::CosOp, sineOfSmall<1>>, InFloat64::WithFma},
    {"math.tan", periodic<math::TanOp, tangentOfSmall>, InFloat64::WithFma},
    {"math.asin", asin},
    {"math.acos", acos},
    {"math.atan", atan},
    {"math.sinh", sinh},
    {"math.cosh", cosh},
    {"math.asinh", asinh},
    {"math.acosh", acosh},
    {"math.atanh", atanh},
    {"math.atan2", nullptr, InFloat64::Always, atan2},
    {"math.powf", nullptr, InFloat64::WithFma, pow},
};

struct ApproximateMath : HeadracePass<impl::ApproximateMathBase<ApproximateMath>> {
  using HeadracePass::HeadracePass;

  void transform() override {
    for (StringRef name : oplist)
      if (name != "all" && !std::ranges::count(approximations, name, &Approximation::name))
        fail(Fault::Input, "there is no approximation of '{}'", name.str());
    bool replacesAll = oplist.empty() || llvm::is_contained(oplist, "all");
    bool hasFma = Target::of(getOperation()).hasFma();

    for (Operation *op : collect(getOperation())) {
      const auto *found = llvm::find_if(approximations, [&](const Approximation &row) {
        return row.op == op->getName().getStringRef();
      });
      if (found == std::end(approximations) ||
          !(replacesAll || llvm::is_contained(oplist, found->name())))
        continue;
      Type type = getElementTypeOrSelf(op->getResult(0));
      bool suitsFloat64 = found->inFloat64 == InFloat64::Always ||
                          (found->inFloat64 == InFloat64::WithFma && hasFma);
      if (!type.isF32() && !(type.isF64() && suitsFloat64))
        continue;
      ImplicitLocOpBuilder builder(op->getLoc(), op);
      Number x(builder, op->getOperand(0));
      op->getResult(0).replaceAllUsesWith(
          found->binary ? found->binary(x, {builder, op->getOperand(1)})
          : type.isF32() && op->hasAttr(belowOneAttr) ? expOfDifference(x)
                                                      : found->unary(x));
      op->erase();
    }
  }
};

} // namespace
} // namespace headrace
