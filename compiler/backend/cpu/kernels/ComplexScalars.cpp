// A `ScalarBuilder`'s arithmetic on complex64. Each function takes its operands apart and joins its
// result; between the ops of a fusion, LLVM cancels those steps.

#include "compiler/backend/cpu/kernels/ScalarBuilder.h"
#include "compiler/backend/cpu/vector/Number.h"
#include "runtime/core/Error.h"

#include <cmath>

namespace headrace {
namespace {

struct ComplexParts {
  static ComplexParts of(Number bits) {
    auto lowerHalf = [](Number whole) { return whole.as<arith::TruncIOp, int32_t>().asFloat(); };
    return {lowerHalf(bits), lowerHalf(bits.op<arith::ShRUIOp>(Value(bits), Value(bits.like(32))))};
  }

  Value join() const {
    Number low = real.bits().as<arith::ExtUIOp, int64_t>();
    Number high = imaginary.bits().as<arith::ExtUIOp, int64_t>() << 32;
    return low.op<arith::OrIOp>(Value(low), Value(high));
  }

  /// In float64, no product of two parts overflows or underflows.
  ComplexParts widened() const {
    return {real.as<arith::ExtFOp, double>(), imaginary.as<arith::ExtFOp, double>()};
  }

  ComplexParts narrowed() const {
    return {real.as<arith::TruncFOp, float>(), imaginary.as<arith::TruncFOp, float>()};
  }

  ComplexParts timesI() const { return {-imaginary, real}; }
  ComplexParts overI() const { return {imaginary, -real}; }

  Number norm() const { return real.fma(real, imaginary * imaginary); }

  Number real, imaginary;
};

Number toFloat32(Number x) { return x.as<arith::TruncFOp, float>(); }

/// An infinite part makes it infinite, even beside a NaN.
Number magnitudeOf(const ComplexParts &z) {
  return toFloat32(z.widened().norm().sqrt())
      .unless(z.real.abs().equals(HUGE_VAL), HUGE_VAL)
      .unless(z.imaginary.abs().equals(HUGE_VAL), HUGE_VAL);
}

/// As in C++, a number over zero is infinite, and a finite one over an infinity is zero.
ComplexParts quotientOf(const ComplexParts &dividend, const ComplexParts &divisor) {
  ComplexParts a = dividend.widened(), b = divisor.widened();
  Number norm = b.norm(), inverse = norm.like(1) / norm;
  Number c = b.real.unless(norm.equals(0), norm.like(1).withSignOf(b.real));
  auto finite = [](Number part) { return part.atMost(0x1p128).atLeast(-0x1p128); };
  Number d = finite(b.imaginary);
  c = finite(c);
  return {toFloat32(a.real.fma(c, a.imaginary * d) * inverse),
          toFloat32(a.imaginary.fma(c, -(a.real * d)) * inverse)};
}

ComplexParts exponentialOf(const ComplexParts &z) {
  // The length goes in as two factors, since it may overflow where the result does not.
  Number root = z.real.op<math::ExpOp>(Value(z.real * 0.5));
  Value angle = z.imaginary.unless(z.real.equals(-HUGE_VAL), 0);
  Number cosine = root.op<math::CosOp>(angle), sine = root.op<math::SinOp>(angle);
  return {cosine * root * root, (sine * root * root).unless(z.imaginary.equals(0), z.imaginary)};
}

template <typename Op>
Number call(Number x) {
  return x.op<Op>(Value(x));
}

/// Beyond this, an exponential times any float32 but zero overflows float32, and not yet float64.
Number moderate(Number x) { return x.atLeast(-300).atMost(300); }

Number angleOf(const ComplexParts &z) {
  return z.real.op<math::Atan2Op>(Value(z.imaginary), Value(z.real));
}

ComplexParts fromPolar(Number logLength, Number angle) {
  Number length = call<math::ExpOp>(moderate(logLength));
  return {length * call<math::CosOp>(angle), length * call<math::SinOp>(angle)};
}

ComplexParts inverseOf(const ComplexParts &z) {
  Number norm = z.norm();
  return {z.real / norm, -z.imaginary / norm};
}

ComplexParts logarithmOf(const ComplexParts &z) {
  return {call<math::LogOp>(z.norm()) * 0.5, angleOf(z)};
}

ComplexParts rootOf(const ComplexParts &z) {
  Number height = z.imaginary.abs(), isLeft = z.real < 0, isEndless = height.equals(HUGE_VAL);
  Number larger = ((z.norm().sqrt() + z.real.abs()) * 0.5).sqrt().unless(isEndless, HUGE_VAL);
  Number smaller = (height * 0.5 / larger).unless(larger.equals(0), 0).unless(isEndless, HUGE_VAL);
  return {larger.unless(isLeft, smaller), smaller.unless(isLeft, larger).withSignOf(z.imaginary)};
}

/// What the hyperbolic functions of a complex number are made of.
struct Hyperbolic {
  explicit Hyperbolic(const ComplexParts &z)
      : sinh(call<math::SinhOp>(moderate(z.real))), cosh(call<math::CoshOp>(moderate(z.real))),
        sin(call<math::SinOp>(z.imaginary)), cos(call<math::CosOp>(z.imaginary)) {}

  ComplexParts sine() const { return {sinh * cos, cosh * sin}; }
  ComplexParts cosine() const { return {cosh * cos, sinh * sin}; }
  ComplexParts tangent() const {
    Number norm = sinh.fma(sinh, cos * cos);
    return {sinh * cosh / norm, sin * cos / norm};
  }

  Number sinh, cosh, sin, cos;
};

/// On parts in float64, whose range and precision keep the textbook's formulas right.
ComplexParts applyToWideParts(Function function, const ComplexParts &z, const ComplexParts &w) {
  switch (function) {
  case Function::Sqrt:
    return rootOf(z);
  case Function::Rsqrt: {
    ComplexParts root = rootOf(z), inverse = inverseOf(root);
    Number norm = root.norm(), isEndless = norm.equals(HUGE_VAL);
    return {inverse.real.unless(norm.equals(0), HUGE_VAL).unless(isEndless, 0),
            inverse.imaginary.unless(isEndless, 0)};
  }
  case Function::Log:
    return logarithmOf(z);
  case Function::Log1p: {
    // Near -1 the sum is exact, and near 0 its excess over 1.
    ComplexParts sum{z.real + 1, z.imaginary}, result = logarithmOf(sum);
    Number excess = z.real.fma(z.real + 2, z.imaginary * z.imaginary);
    result.real = result.real.unless(z.real.abs() < 0.5, call<math::Log1pOp>(excess) * 0.5);
    return result;
  }
  case Function::Expm1: {
    Number half = call<math::SinOp>(z.imaginary * 0.5), drop = half * half * -2;
    Number excess = call<math::ExpM1Op>(moderate(z.real));
    return {excess.fma(drop + 1, drop), fromPolar(z.real, z.imaginary).imaginary};
  }
  case Function::Logistic: {
    ComplexParts power = fromPolar(-z.real, -z.imaginary);
    return inverseOf({power.real + 1, power.imaginary});
  }
  case Function::Pow: {
    ComplexParts log = logarithmOf(z);
    Number logLength = w.real.fma(log.real, -(w.imaginary * log.imaginary));
    ComplexParts power = fromPolar(logLength, w.real.fma(log.imaginary, w.imaginary * log.real));
    Number isZero = z.norm().equals(0), vanishes = isZero & (w.real > 0);
    return {power.real.unless(vanishes, 0), power.imaginary.unless(vanishes, 0)};
  }
  case Function::Sinh:
    return Hyperbolic(z).sine();
  case Function::Cosh:
    return Hyperbolic(z).cosine();
  case Function::Tanh:
    return Hyperbolic(z).tangent();
  case Function::Sin:
    return Hyperbolic(z.timesI()).sine().overI();
  case Function::Cos:
    return Hyperbolic(z.timesI()).cosine();
  case Function::Tan:
    return Hyperbolic(z.timesI()).tangent().overI();
  default:
    fail(Fault::Internal, "no kernel has '{}' of complex64", traitsOf(function).name);
  }
}

} // namespace

Value ScalarBuilder::applyToComplex(Function function, ValueRange operands) {
  ComplexParts a = ComplexParts::of({builder, operands.front()});
  ComplexParts b = ComplexParts::of({builder, operands.back()});
  auto join = [](Number real, Number imaginary) { return ComplexParts{real, imaginary}.join(); };
  ScalarBuilder parts = as(DType::Float32);
  switch (function) {
  case Function::Neg:
    return join(-a.real, -a.imaginary);
  case Function::Conj:
    return join(a.real, -a.imaginary);
  case Function::Imag:
    return join(a.imaginary, a.real.like(0));
  case Function::Abs:
    return join(magnitudeOf(a), a.real.like(0));
  case Function::Exp:
    return exponentialOf(a).join();
  case Function::JoinParts:
    return join(a.real, b.real);
  case Function::Add:
    return join(a.real + b.real, a.imaginary + b.imaginary);
  case Function::Sub:
    return join(a.real - b.real, a.imaginary - b.imaginary);
  case Function::Mul:
    return join(a.real * b.real - a.imaginary * b.imaginary,
                a.real * b.imaginary + a.imaginary * b.real);
  case Function::Div:
    return quotientOf(a, b).join();
  case Function::Equal:
    return op<arith::AndIOp>(parts.equal(a.real, b.real), parts.equal(a.imaginary, b.imaginary));
  case Function::NotEqual:
    return op<arith::OrIOp>(parts.notEqual(a.real, b.real),
                            parts.notEqual(a.imaginary, b.imaginary));
  default:
    return applyToWideParts(function, a.widened(), b.widened()).narrowed().join();
  }
}

Value ScalarBuilder::castComplex(DType target, Value value) {
  if (dtype == DType::Complex64)
    return as(DType::Float32).castTo(target, ComplexParts::of({builder, value}).real);
  Number real(builder, castTo(DType::Float32, value));
  return ComplexParts{real, real.like(0)}.join();
}

} // namespace headrace
