#include "compiler/frontend/tensorflow/ops/Formulas.h"
#include "compiler/frontend/tensorflow/ops/Layers.h"
#include "compiler/ir/builder/ComplexNumbers.h"

#include <cmath>

namespace headrace {
namespace {

using F = Function;

OpDef unary(StringRef name, Array (*rule)(const Array &), StringRef ports = "x -> y:T") {
  return {name, ports, [rule](const TfOp &op) { return rule(op[0]); }};
}

OpDef unary(StringRef name, Function function) {
  return {name, "x -> y:T", [function](const TfOp &op) { return apply(function, {op[0]}); }};
}

OpDef activation(StringRef name, Array (*rule)(const Array &)) {
  return unary(name, rule, "features -> activations:T");
}

OpDef binary(StringRef name, Array (*rule)(const Array &, const Array &),
             StringRef ports = "x, y -> z:T") {
  return {name, ports, [rule](const TfOp &op) { return rule(op[0], op[1]); }};
}

OpDef binary(StringRef name, Function function, StringRef ports = "x, y -> z:T") {
  return {name, ports, [function](const TfOp &op) { return apply(function, {op[0], op[1]}); }};
}

constexpr StringLiteral test = "x -> y:bool", comparison = "x, y -> z:bool";

/// Rounding leaves an integer as it is.
template <Function Rounding>
Array rounded(const Array &x) {
  return isIn(x.dtype(), Ints) ? x : apply(Rounding, {x});
}

/// With `incompatible_shape_error` off, shapes that do not broadcast are simply unequal.
template <Function Comparison>
Array equality(const TfOp &op) {
  Array x = op[0], y = op[1];
  if (!op.flag("incompatible_shape_error")) {
    for (auto [a, b] : llvm::zip(llvm::reverse(x.shape()), llvm::reverse(y.shape()))) {
      if (decide(format::Relation::Broadcastable, a, b) == false)
        return scalar(op.builder(), DType::Bool, Comparison == F::NotEqual);
      op.builder().assume(
          format::Relation::Broadcastable, a, b,
          "the sizes {0} and {1} do not broadcast, which makes the result a scalar");
    }
  }
  return apply(Comparison, {x, y});
}

Array softplus(const Array &x) { return maximum(x, 0) + apply(F::Log1p, {exp(-abs(x))}); }

Array selu(const Array &x) {
  return select(x < 0, (exp(x) - 1) * (seluScale * seluAlpha), x * seluScale);
}

Array addAll(const TfOp &op) {
  SmallVector<Array> terms = op.operands();
  Array sum = terms[0];
  for (const Array &term : llvm::drop_begin(terms)) {
    requireRank(term, sum.rank(), "a term");
    for (auto [a, b] : llvm::zip(sum.shape(), term.shape()))
      op.builder().require(format::Relation::Equal, a, b, "the terms have the sizes {0} and {1}");
    sum = sum + term;
  }
  return sum;
}

/// Unlike SelectV2, Select treats a vector condition as one flag for each row.
Array selectRows(const TfOp &op) {
  Array condition = op[0], values = op[1];
  if (condition.rank() == 1 && values.rank() > 1)
    condition = perChannel(condition, values, 0);
  else if (condition.rank() > 0)
    condition = requireShape(condition, values.shape(), "the condition");
  return select(condition, values, requireShape(op[2], values.shape(), "the input 'e'"));
}

Array sign(const Array &x) {
  if (isIn(x.dtype(), Complexes))
    return select(equal(x, 0), 0, x / abs(x));
  return select(x > 0, 1, select(x < 0, -1, select(equal(x, 0), 0, x)));
}

/// A NaN bound is ignored. The real and imaginary parts of a complex number are clipped separately.
Array clip(const Array &x, const Array &lowest, const Array &highest) {
  if (isIn(x.dtype(), Floats))
    return maximum(minimum(x, replaceNan(highest, HUGE_VAL)), replaceNan(lowest, -HUGE_VAL));
  if (!isIn(x.dtype(), Complexes))
    return maximum(minimum(x, highest), lowest);
  return complexOf(clip(realPart(x), realPart(lowest), realPart(highest)),
                   clip(imaginaryPart(x), imaginaryPart(lowest), imaginaryPart(highest)));
}

Array checkNumerics(const TfOp &op) {
  requireType(op[0], Floats);
  requireAll(abs(op[0]) < HUGE_VAL, op.text("message") + ": the tensor has NaN or infinite values");
  return op[0];
}

Array biasAdd(const TfOp &op) {
  Array x = op[0];
  return x + perChannel(op[1], x, hasChannelsFirst(op) ? 1 : -1);
}

/// Squares and cubes, as in GELU, become multiplications, which cost far less than a general power.
Array power(const Array &x, const Array &y) {
  auto exponent = dyn_cast_or_null<FloatAttr>(hr::splatOf(y.value()));
  double count = exponent && isIn(y.dtype(), Floats) ? exponent.getValueAsDouble() : 0;
  if (count != 2 && count != 3)
    return apply(Function::Pow, {x, y});
  requireSameType(x, y);
  Array base = convert(x, accumulatorOf(x.dtype())), square = base * base;
  return broadcastTo(convert(count == 2 ? square : square * base, x.dtype()),
                     broadcastShape(x.builder(), x.shape(), y.shape()));
}

OpDefs elementwiseOps() {
  using X = const Array &;
  return {
      unary("Abs", F::Abs),
      unary("Neg", F::Neg),
      unary("Sqrt", F::Sqrt),
      unary("Rsqrt", F::Rsqrt),
      unary("Exp", F::Exp),
      unary("Expm1", F::Expm1),
      unary("Log", F::Log),
      unary("Log1p", F::Log1p),
      unary("Sin", F::Sin),
      unary("Cos", F::Cos),
      unary("Tan", F::Tan),
      unary("Asin", F::Asin),
      unary("Acos", F::Acos),
      unary("Atan", F::Atan),
      unary("Sinh", F::Sinh),
      unary("Cosh", F::Cosh),
      unary("Tanh", F::Tanh),
      unary("Asinh", F::Asinh),
      unary("Acosh", F::Acosh),
      unary("Atanh", F::Atanh),
      unary("Erf", F::Erf),
      unary("Erfc", F::Erfc),
      unary("Sigmoid", F::Logistic),
      unary("Invert", F::Not),
      unary("Floor", rounded<F::Floor>),
      unary("Ceil", rounded<F::Ceil>),
      unary("Round", rounded<F::Round>),
      unary("Rint", rounded<F::Round>),
      unary("Square", [](X x) { return x * x; }),
      unary("Reciprocal", [](X x) { return 1 / x; }),
      unary("Inv", [](X x) { return 1 / x; }),
      unary("Sign", sign),
      unary(
          "IsNan", [](X x) { return notEqual(x, x); }, test),
      unary(
          "IsInf", [](X x) { return equal(abs(x), HUGE_VAL); }, test),
      unary(
          "IsFinite", [](X x) { return abs(x) < HUGE_VAL; }, test),
      unary(
          "LogicalNot", [](X x) { return !x; }, test),
      {"CheckNumerics", "tensor -> output:T", checkNumerics, {}, Effect::Writes},
      {"CheckNumericsV2", "tensor -> output:T", checkNumerics, {}, Effect::Writes},

      activation("Relu", relu),
      activation("Relu6", relu6),
      activation("Elu", elu),
      activation("Selu", selu),
      activation("Softplus", softplus),
      activation("Softsign", [](X x) { return x / (abs(x) + 1); }),
      {"LeakyRelu",
       "features -> activations:T",
       [](const TfOp &op) { return leakyRelu(op[0], op.real("alpha")); },
       {{"alpha", 0.2}, {"T", DType::Float32}}},
      {"BiasAdd", "value, bias -> output:T", biasAdd, {{"data_format", "NHWC"}}},
      binary(
          "BiasAddV1", [](X x, X bias) { return x + perChannel(bias, x, -1); },
          "value, bias -> output:T"),

      binary("Add", F::Add),
      binary("AddV2", F::Add),
      binary("Sub", F::Sub),
      binary("Mul", F::Mul),
      binary("Div", F::Div),
      binary("RealDiv", F::Div),
      binary("Mod", F::Rem),
      binary("TruncateMod", F::Rem),
      binary("FloorMod", F::FloorMod),
      binary("Pow", power),
      binary("Atan2", F::Atan2, "y, x -> z:T"),
      binary("Maximum", F::Max),
      binary("Minimum", F::Min),
      binary("BitwiseAnd", F::And),
      binary("BitwiseOr", F::Or),
      binary("BitwiseXor", F::Xor),
      binary("FloorDiv",
             [](X x, X y) {
               return isIn(x.dtype(), Ints) ? apply(F::FloorDiv, {x, y}) : apply(F::Floor, {x / y});
             }),
      binary("SquaredDifference",
             [](X x, X y) {
               Array difference = x - y;
               return conjugate(difference) * difference;
             }),
      binary("TruncateDiv",
             [](X x, X y) {
               Array exact = x / y;
               return isIn(x.dtype(), Floats)
                          ? select(exact < 0, rounded<F::Ceil>(exact), rounded<F::Floor>(exact))
                          : exact;
             }),
      binary("Xlogy", [](X x, X y) { return select(equal(x, 0), x, x * log(y)); }),
      binary("Xlog1py", [](X x, X y) { return select(equal(x, 0), x, x * apply(F::Log1p, {y})); }),
      binary("Xdivy", [](X x, X y) { return select(equal(x, 0), x, x / y); }),
      binary("DivNoNan", [](X x, X y) { return select(equal(y, 0), 0, x / y); }),
      binary("MulNoNan", [](X x, X y) { return select(equal(y, 0), 0, x * y); }),
      {"AddN", "inputs* -> sum:T", addAll},

      binary("Less", F::Less, comparison),
      binary("LessEqual", F::LessEqual, comparison),
      binary(
          "Greater", [](X x, X y) { return x > y; }, comparison),
      binary(
          "GreaterEqual", [](X x, X y) { return x >= y; }, comparison),
      binary("LogicalAnd", F::And, comparison),
      binary("LogicalOr", F::Or, comparison),
      {"Equal", comparison, equality<F::Equal>, {{"incompatible_shape_error", true}}},
      {"NotEqual", comparison, equality<F::NotEqual>, {{"incompatible_shape_error", true}}},
      {"ApproximateEqual",
       comparison,
       [](const TfOp &op) {
         return abs(op[0] - requireShape(op[1], op[0].shape(), "y")) <= op.real("tolerance");
       },
       {{"tolerance", 1e-5}}},

      {"Select", "condition, t, e -> output:T", selectRows},
      {"SelectV2", "condition, t, e -> output:T",
       [](const TfOp &op) { return select(op[0], op[1], op[2]); }},
      {"ClipByValue", "t, clip_value_min, clip_value_max -> output:T",
       [](const TfOp &op) {
         auto bound = [&](size_t index) {
           return op[index].rank() == 0 ? op[index]
                                        : requireShape(op[index], op[0].shape(), "a bound");
         };
         return clip(op[0], bound(1), bound(2));
       }},
  };
}

const OpFamily elementwiseFamily(Tier::Elementwise, elementwiseOps);

} // namespace
} // namespace headrace
