#include "compiler/frontend/stablehlo/operations/Scalars.h"

#include "compiler/frontend/BitFields.h"
#include "compiler/ir/builder/ComplexNumbers.h"

#include <cmath>

namespace headrace::xla {
namespace {

int bitCountOf(DType dtype) { return static_cast<int>(8 * sizeOf(dtype)); }

DType signedOfSize(size_t bytes) {
  using enum DType;
  return bytes == 1 ? Int8 : bytes == 2 ? Int16 : bytes == 4 ? Int32 : Int64;
}

Array lowestInteger(GraphBuilder &builder, DType dtype) {
  return bitPattern(builder, dtype,
                    isIn(dtype, SignedInts) ? ~uint64_t{0} << (bitCountOf(dtype) - 1) : 0);
}

Array highestInteger(GraphBuilder &builder, DType dtype) {
  return bitPattern(builder, dtype,
                    ~uint64_t{0} >> (64 - bitCountOf(dtype) + isIn(dtype, SignedInts)));
}

/// The bits of the one integer that `x` holds throughout.
std::optional<uint64_t> uniformBitsOf(const Array &x) {
  auto splat = dyn_cast_if_present<IntegerAttr>(hr::splatOf(x.value()));
  return splat ? std::optional(splat.getValue().getZExtValue()) : std::nullopt;
}

/// Applies `rule` to the elements, if those of both are sizes. Constants alone fold anyway.
std::optional<Array> onSizes(const Array &a, const Array &b, DType dtype,
                             function_ref<std::optional<Size>(const Size &, const Size &)> rule) {
  requireSameType(a, b);
  std::optional<Sizes> left = sizesIn(a), right = left ? sizesIn(b) : std::nullopt;
  if (!right || a.shape() != b.shape() || symbolicSizesOf(joined({*left, *right})).empty())
    return std::nullopt;
  Sizes results;
  for (auto [x, y] : llvm::zip_equal(*left, *right)) {
    std::optional<Size> result = rule(x, y);
    if (!result)
      return std::nullopt;
    results.push_back(*result);
  }
  return a.with(a.builder().fromSizes(dtype, staticShapeOf(a.shape()), results));
}

/// Rounds towards zero.
std::optional<Size> quotientOfSizes(const Size &a, const Size &b) {
  if (!provablyAtMost(1, b))
    return std::nullopt;
  return floorDiv(max(a, 0), b) - floorDiv(max(0 - a, 0), b);
}

Array divide(Function function, const Array &a, const Array &b, const Operand &overZero) {
  if (!isIn(a.dtype(), Ints) || uniformBitsOf(b).value_or(0) != 0)
    return apply(function, {a, b});
  Array isZero = equal(b, 0);
  return select(isZero, overZero, apply(function, {a, select(isZero, 1, b)}));
}

/// Shifts the bits of `x` as unsigned, so that zeros come in.
Array shiftInZeros(Function function, const Array &x, const Array &count) {
  requireType(x, Ints);
  requireSameType(x, count);
  int width = bitCountOf(x.dtype());
  Array places = bitsOf(count);
  if (std::cmp_less(uniformBitsOf(count).value_or(width), width))
    return bitcast(apply(function, {bitsOf(x), places}), x.dtype());
  return bitcast(select(places < width, apply(function, {bitsOf(x), places}), 0), x.dtype());
}

/// Negative floats count down as their bits count up, so all but the sign are inverted there.
Array mirrorNegatives(const Array &bits) {
  Array mask =
      (bits >> (bitCountOf(bits.dtype()) - 1)) & highestInteger(bits.builder(), bits.dtype());
  return apply(Function::Xor, {bits, mask});
}

} // namespace

std::optional<Sizes> sizesIn(const Array &x) {
  // Arithmetic on sizes must not overflow, as it could on a type's extremes.
  constexpr int64_t huge = int64_t{1} << 40;
  if (!isSmall(x.value()) ||
      !llvm::is_contained({DType::Int32, DType::Int64, DType::Bool}, x.dtype()))
    return std::nullopt;
  std::optional<Sizes> sizes = x.builder().sizesIn(x.value());
  auto isHuge = [](const Size &size) {
    int64_t number = size.number().value_or(0);
    return number > huge || number < -huge;
  };
  return sizes && llvm::none_of(*sizes, isHuge) ? sizes : std::nullopt;
}

Array identityOf(Function function, GraphBuilder &builder, DType dtype) {
  bool isFloat = isIn(dtype, Floats);
  switch (function) {
  case Function::Max:
    return isFloat ? scalar(builder, dtype, -HUGE_VAL) : lowestInteger(builder, dtype);
  case Function::Min:
    return isFloat ? scalar(builder, dtype, HUGE_VAL) : highestInteger(builder, dtype);
  case Function::And:
    return bitPattern(builder, dtype, ~uint64_t{0});
  default:
    return scalar(builder, dtype, function == Function::Mul ? 1 : 0);
  }
}

bool isIdentityOf(Function function, const Array &x) {
  TypedAttr splat = hr::splatOf(x.value());
  return splat && splat == hr::splatOf(identityOf(function, x.builder(), x.dtype()).value());
}

Array combine(Function function, const Array &a, const Array &b) {
  using enum Function;
  if (a.dtype() == DType::Bool) {
    function = llvm::is_contained({Add, Max, Or}, function) ? Or : And;
    auto rule = [&](const Size &x, const Size &y) {
      return function == Or ? max(x, y) : min(x, y);
    };
    if (std::optional<Array> flags = onSizes(a, b, DType::Bool, rule))
      return *flags;
  }
  bool picks = function == Max || function == Min;
  if (picks && isIn(a.dtype(), Complexes))
    return select(compare(function == Max ? Comparison::AtLeast : Comparison::AtMost, a, b), a, b);
  // JAX's softmax takes the maximum with -inf, which would hide it from the passes that seek one.
  if (picks && a.dtype() == b.dtype() && a.shape() == b.shape() && isIdentityOf(function, a))
    return b;
  // `jnp.clip` has its bounds on the left, and later passes seek them on the right.
  if (picks && hr::splatOf(a.value()))
    return apply(function, {b, a});
  return apply(function, {a, b});
}

Array quotient(const Array &a, const Array &b) {
  std::optional<Array> sizes = onSizes(a, b, a.dtype(), quotientOfSizes);
  return sizes ? *sizes : divide(Function::Div, a, b, -1);
}

Array remainder(const Array &a, const Array &b) {
  std::optional<Array> sizes = onSizes(a, b, a.dtype(), [](const Size &x, const Size &y) {
    std::optional<Size> whole = quotientOfSizes(x, y);
    return whole ? std::optional(x - *whole * y) : std::nullopt;
  });
  return sizes ? *sizes : divide(Function::Rem, a, b, a);
}

Array power(const Array &base, const Array &exponent) {
  if (!isIn(base.dtype(), SignedInts))
    return apply(Function::Pow, {base, exponent});
  // Only 1 and -1 have negative powers that do not round to 0.
  Array isNegative = exponent < 0;
  Array result =
      apply(Function::Pow, {base, select(isNegative, exponent & base.scalar(1), exponent)});
  return select(isNegative & notEqual(abs(base), 1), 0, result);
}

Array shiftLeft(const Array &x, const Array &count) {
  return shiftInZeros(Function::ShiftLeft, x, count);
}

Array shiftRightLogical(const Array &x, const Array &count) {
  return shiftInZeros(Function::ShiftRight, x, count);
}

Array shiftRightArithmetic(const Array &x, const Array &count) {
  requireType(x, Ints);
  requireSameType(x, count);
  DType withSign = signedOfSize(sizeOf(x.dtype()));
  Array places = minimum(bitsOf(count), bitCountOf(withSign) - 1);
  return bitcast(bitcast(x, withSign) >> bitcast(places, withSign), x.dtype());
}

/// Sets every bit below the highest one, and counts those that are still clear.
Array countLeadingZeros(const Array &x) {
  requireType(x, Ints);
  Array bits = bitsOf(x);
  for (int places = 1; places < bitCountOf(x.dtype()); places *= 2)
    bits = bits | (bits >> places);
  return convert(countOnes(apply(Function::Not, {bits})), x.dtype());
}

Array signOf(const Array &x) {
  if (isIn(x.dtype(), Complexes))
    return select(equal(x, 0), 0, x / abs(x));
  if (isIn(x.dtype(), Ints))
    return isIn(x.dtype(), SignedInts) ? maximum(minimum(x, 1), -1) : minimum(x, 1);
  return select(x > 0, 1, select(x < 0, -1, x));
}

/// A third is not exact, so the power takes a step of Newton's method after it.
Array cubeRoot(const Array &x) {
  requireType(x, Floats);
  Array size = abs(convert(x, accumulatorOf(x.dtype()))), root = exp(log(size) / 3);
  root = convert(root + (size / (root * root) - root) / 3, x.dtype());
  return select((size > 0) & (size < HUGE_VAL), select(x < 0, -root, root), x);
}

Array roundHalfAway(const Array &x) {
  Array even = apply(Function::Round, {x});
  return select(equal(abs(x - even), 0.5), x + signOf(x) * 0.5, even);
}

Array reducePrecision(const Array &x, int64_t exponentBits, int64_t mantissaBits) {
  requireType(x, Floats);
  if (exponentBits < 1 || mantissaBits < 0)
    fail(Fault::Model, "no float has {} bits of exponent and {} of mantissa", exponentBits,
         mantissaBits);
  int ownMantissa = mantissaBitsOf(x.dtype()),
      ownExponent = bitCountOf(x.dtype()) - ownMantissa - 1;
  Array bits = bitsOf(x);
  auto pattern = [&](uint64_t value) { return bitPattern(x.builder(), bits.dtype(), value); };
  if (int64_t dropped = ownMantissa - mantissaBits; dropped > 0) {
    uint64_t unit = uint64_t{1} << dropped;
    Array isOdd = (bits >> static_cast<double>(dropped)) & pattern(1);
    bits = (bits + pattern(unit / 2 - 1) + isOdd) & pattern(-unit);
  }
  if (exponentBits < ownExponent) {
    uint64_t bias = (uint64_t{1} << (ownExponent - 1)) - 1;
    uint64_t reach = (uint64_t{1} << (exponentBits - 1)) - 1;
    Array infinity = bitsOf(x.scalar(HUGE_VAL)), exponent = bits & infinity;
    Array sign = bits & bitsOf(x.scalar(-0.0));
    bits = select(exponent > pattern((bias + reach) << ownMantissa), sign | infinity,
                  select(exponent <= pattern((bias - reach) << ownMantissa), sign, bits));
  }
  return select(equal(x, x), bitcast(bits, x.dtype()), x);
}

Array convertSaturating(const Array &x, DType dtype) {
  if (!isIn(x.dtype(), Inexacts) || !isIn(dtype, Ints))
    return convert(x, dtype);
  Array real = realPart(x);
  real = convert(real, accumulatorOf(real.dtype()));
  bool isSigned = isIn(dtype, SignedInts);
  double end = std::ldexp(1.0, bitCountOf(dtype) - isSigned);
  Array inside = select(equal(real, real), maximum(real, isSigned ? -end : 0), 0);
  return select(real >= end, highestInteger(x.builder(), dtype), convert(inside, dtype));
}

Array totalOrderOf(const Array &x) {
  return mirrorNegatives(bitcast(x, signedOfSize(sizeOf(x.dtype()))));
}

Array fromTotalOrder(const Array &keys, DType dtype) {
  return bitcast(mirrorNegatives(keys), dtype);
}

Array compare(Comparison comparison, const Array &a, const Array &b) {
  using enum Comparison;
  if (comparison == AtLeast || comparison == Greater)
    return compare(comparison == AtLeast ? AtMost : Less, b, a);
  std::optional<Array> flags = onSizes(a, b, DType::Bool, [&](const Size &x, const Size &y) {
    if (comparison == Less || comparison == AtMost)
      return isBelow(x, y + (comparison == AtMost));
    Size differs = max(isBelow(x, y), isBelow(y, x));
    return comparison == Equal ? min(isBelow(x, y + 1), isBelow(y, x + 1)) : differs;
  });
  if (flags)
    return *flags;
  if (a.dtype() == DType::Bool)
    return compare(comparison, convert(a, DType::Int32), convert(b, DType::Int32));
  if (comparison == Equal || comparison == NotEqual)
    return comparison == Equal ? equal(a, b) : notEqual(a, b);
  if (isIn(a.dtype(), Complexes))
    return select(equal(realPart(a), realPart(b)),
                  compare(comparison, imaginaryPart(a), imaginaryPart(b)),
                  realPart(a) < realPart(b));
  return comparison == Less ? a < b : a <= b;
}

Array choose(const Array &condition, const Array &a, const Array &b) {
  requireType(condition, Bools);
  requireSameType(a, b);
  if (std::optional<uint64_t> flag = uniformBitsOf(condition))
    return *flag ? a : b;
  std::optional<Sizes> flags = a.rank() == 0 ? sizesIn(condition) : std::nullopt;
  std::optional<Sizes> yes = flags ? sizesIn(a) : flags, no = yes ? sizesIn(b) : yes;
  if (!no)
    return select(condition, a, b);
  Size chosen = no->front() + flags->front() * (yes->front() - no->front());
  return a.with(a.builder().fromSizes(a.dtype(), {}, chosen));
}

} // namespace headrace::xla
