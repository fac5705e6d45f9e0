// JAX writes some functions out as the arithmetic that approximates them. Headrace's own are
// faster, and later passes know their ranges, so an exact copy of such a formula becomes the
// function again.

#include "compiler/frontend/stablehlo/Translator.h"
#include "compiler/frontend/stablehlo/operations/Scalars.h"

namespace headrace::xla {
namespace {

/// A tree of StableHLO's ops, whose leaves are numbers and one argument.
struct Formula {
  Formula() = default; ///< The argument.
  Formula(float number) : number(number) {}
  Formula(StringRef op, std::vector<Formula> operands) : op(op), operands(std::move(operands)) {}

  friend Formula operator+(const Formula &a, const Formula &b) { return {"add", {a, b}}; }
  friend Formula operator-(const Formula &a, const Formula &b) { return {"subtract", {a, b}}; }
  friend Formula operator*(const Formula &a, const Formula &b) { return {"multiply", {a, b}}; }
  friend Formula operator/(const Formula &a, const Formula &b) { return {"divide", {a, b}}; }
  friend Formula operator-(const Formula &a) { return {"negate", {a}}; }

  /// Sets `argument` to the first value that it finds in that place.
  bool matches(const Term &term, Array &argument) const {
    Value value = term.array.value();
    if (number) {
      auto splat = value ? dyn_cast_if_present<FloatAttr>(hr::splatOf(value)) : nullptr;
      return splat && splat.getValueAsDouble() == *number;
    }
    if (op.empty()) {
      if (!argument.value())
        argument = term.array;
      return value && value == argument.value();
    }
    if (!term.operandOf(op, 0))
      return false;
    if (op == "compare" && term.op->attribute("comparison_direction").integer() !=
                               static_cast<int64_t>(Comparison::Less))
      return false;
    return llvm::equal(operands, term.operands, [&](const Formula &own, const Term *theirs) {
      return own.matches(*theirs, argument);
    });
  }

  std::optional<float> number;
  StringRef op;
  std::vector<Formula> operands;
};

Formula exponentialOf(const Formula &a) { return {"exponential", {a}}; }

Formula ifLess(const Formula &a, const Formula &b, const Formula &yes, const Formula &no) {
  return {"select", {Formula("compare", {a, b}), yes, no}};
}

/// By Horner's rule, from the highest power down.
Formula polynomialIn(const Formula &x, ArrayRef<float> coefficients) {
  Formula total = coefficients.front();
  for (float coefficient : coefficients.drop_front())
    total = total * x + coefficient;
  return total;
}

Formula logisticFormula() { return 1 / (1 + exponentialOf(-Formula())); }

/// That of the exact GELU. Narrower floats are converted to float32 around it.
Formula erfcFormula() {
  Formula x, size("abs", {x}), square = x * x;
  Formula near = polynomialIn(square, {7.85386146e-5f, -8.0101937e-4f, 0.00518832775f,
                                       -0.0268538129f, 0.112835854f, -0.37612626f, 1.12837911f});
  Formula middle = polynomialIn(1 / square, {0.0232682f, -0.138703942f, 0.368742466f, -0.582473278f,
                                             0.621000468f, -0.494451523f, 0.340488f, -0.274112701f,
                                             0.563825965f});
  Formula far = polynomialIn(1 / square, {-10.477664f, 12.9772f, -7.49551868f, 2.92101908f,
                                          -1.01526523f, 0.42184633f, -0.282076746f, 0.564189494f});
  Formula tail = ifLess(-square, -88.7228394f, 0,
                        exponentialOf(-square) * (1 / size) * ifLess(size, 2, middle, far));
  return ifLess(size, 1, 1 - x * near, ifLess(x, 0, 2 - tail, tail));
}

} // namespace

std::optional<Array> expandedFunction(const HloOp &op) {
  static const std::pair<Function, Formula> known[] = {{Function::Logistic, logisticFormula()},
                                                       {Function::Erfc, erfcFormula()}};
  Term result{Array(), &op.source, {op.terms.begin(), op.terms.end()}};
  for (const auto &[function, formula] : known)
    if (Array x; formula.matches(result, x) && isIn(x.dtype(), Floats))
      return apply(function, {x});
  return std::nullopt;
}

} // namespace headrace::xla
