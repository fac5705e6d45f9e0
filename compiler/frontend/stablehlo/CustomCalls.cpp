// What JAX writes as calls of a named target, because StableHLO has no op for it.

#include "compiler/frontend/stablehlo/Translator.h"
#include "compiler/frontend/stablehlo/operations/Algebra.h"
#include "compiler/frontend/stablehlo/operations/Operations.h"
#include "compiler/frontend/stablehlo/operations/Scalars.h"
#include "compiler/ir/builder/ComplexNumbers.h"
#include "runtime/program/Messages.h"

namespace headrace::xla {
namespace {

using format::Relation;

/// An entry of the dictionary in which a call has its settings.
int64_t settingOf(const HloOp &op, StringRef key, StringRef dictionary = "mhlo.backend_config") {
  std::optional<vhlo::Encoded> all = op.source.find(dictionary);
  std::optional<vhlo::Encoded> value =
      (all ? *all : op.source.attribute("backend_config")).find(key);
  if (!value)
    fail(Fault::Model, "it lacks the setting '{}'", key.str());
  return value->integer();
}

/// If any result has a size that is not static, the last operands are the shapes of all.
size_t shapeOperandCountOf(const HloOp &op) {
  return op.integers("indices_of_shape_operands").size();
}

Sizes shapeOfResult(const HloOp &op, size_t index) {
  Axes operands = op.integers("indices_of_shape_operands");
  return index < operands.size() ? op.shape(operands[index]) : op.resultShape(index);
}

const vhlo::Body &calledComputationOf(const HloOp &op) {
  std::vector<vhlo::Encoded> names = op.source.attribute("called_computations").items();
  return op.translator.module.function(vhlo::entryOf(names, 0).text());
}

Size onlySizeIn(const HloOp &op, size_t index) {
  requireRank(op[index], 0, "a count");
  return op.sizes(index).front();
}

/// The message has blanks for the other operands. A comparison is checked as the relation that it
/// is, since later passes make use of sizes that are known to be equal.
Arrays assertShape(const HloOp &op) {
  if (!op.translator.call.assertsShapes)
    return {};
  GraphBuilder &builder = op.builder();
  std::string message;
  for (const MessagePiece &piece : splitMessage(op.source.attribute("error_message").text()))
    message +=
        escapeBlanks(piece.text) + (piece.blank ? fmt::format("{{{}}}", *piece.blank + 2) : "");
  SmallVector<Shown, 0> shown;
  for (size_t index = 1; index < op.terms.size(); ++index)
    shown.emplace_back(onlySizeIn(op, index));

  requireRank(op[0], 0, "the condition");
  requireType(op[0], Bools);
  const Term *left = op.term(0).operandOf("compare", 0),
             *right = op.term(0).operandOf("compare", 1);
  std::optional<Sizes> a = right ? sizesIn(left->array) : std::nullopt,
                       b = a ? sizesIn(right->array) : a;
  auto compares = [&](Comparison direction) {
    return b && op.term(0).op->attribute("comparison_direction").integer() ==
                    static_cast<int64_t>(direction);
  };
  if (compares(Comparison::Equal))
    builder.require(Relation::Equal, a->front(), b->front(), message, shown);
  else if (compares(Comparison::AtLeast))
    builder.require(Relation::AtMost, b->front(), a->front(), message, shown);
  else
    builder.require(Relation::NotEqual, builder.readSizes(op[0].value()).front(), 0, message,
                    shown);
  return {};
}

Arrays reduceDynamicWindows(const HloOp &op) {
  size_t count = op.resultCount(), first = 2 * count;
  Windows windows{.sizes = op.sizes(first),
                  .strides = op.numbers(first + 1),
                  .dilations = op.numbers(first + 3),
                  .baseDilations = op.numbers(first + 2)};
  windows.setPadding(op.sizes(first + 4));
  Arrays initial = op.operands(count, count);
  return reduceWindows(op.operands(0, count), initial, windows,
                       op.reducer(calledComputationOf(op), initial), op.flow());
}

/// Exact, as it is in XLA on a CPU.
Arrays approximateTopK(const HloOp &op) {
  Arrays inputs = op.operands(0, op.resultCount());
  int64_t axis = op[0].axis(settingOf(op, "reduction_dim"));
  Sizes shape = shapeOfResult(op, 0);
  requireCount(shape.size(), op[0].rank(), "axes in its result");
  return sortGeneral(inputs, axis, shape[axis], op.comparator(calledComputationOf(op), inputs));
}

/// LAPACK's last result says whether it succeeded. Here a failure shows as NaN in the others.
Arrays withSuccess(const HloOp &op, Arrays results) {
  results.push_back(zeros(op.builder(), DType::Int32, ArrayRef(op[0].shape()).drop_back(2)));
  return results;
}

Array unusedResult(const HloOp &op, size_t index) {
  return zeros(op.builder(), op.resultType(index).dtype, shapeOfResult(op, index));
}

bool readsLowerTriangle(const HloOp &op) { return settingOf(op, "uplo") == 'L'; }

Array lapackTriangularSolve(const HloOp &op) {
  int64_t form = settingOf(op, "trans_x");
  bool hasFactor = op.terms.size() - shapeOperandCountOf(op) > 2;
  return solveTriangular(op[0], hasFactor ? op[1] * op[2] : op[1],
                         {settingOf(op, "side") == 'L', readsLowerTriangle(op),
                          settingOf(op, "diag") == 'U', form != 'N', form == 'C'});
}

Arrays lapackHermitian(const HloOp &op) {
  Arrays pairs = hermitianEigenpairs(op[0], readsLowerTriangle(op));
  return withSuccess(op, {pairs[1], pairs[0]});
}

Arrays lapackEigenpairs(const HloOp &op) {
  if (settingOf(op, "compute_left") != 'N')
    fail(Fault::Unsupported, "left eigenvectors are not supported");
  Arrays pairs = generalEigenpairs(op[0]), results = {pairs[0]};
  if (!isIn(op[0].dtype(), Complexes))
    results = {realPart(pairs[0]), imaginaryPart(pairs[0])};
  results.append({unusedResult(op, results.size()), pairs[1]});
  return withSuccess(op, results);
}

Arrays lapackSingularValues(const HloOp &op) {
  int64_t mode = settingOf(op, "mode");
  Arrays results = {op[0]};
  results.append(singularValues(op[0], mode != 'N', mode == 'A'));
  if (mode == 'N')
    results.append({unusedResult(op, 2), unusedResult(op, 3)});
  return withSuccess(op, results);
}

ArrayRef<Rule> targetRules() {
  using X = const HloOp &;
  static const Rule rules[] = {
      {"shape_assertion", assertShape},
      {"stablehlo.dynamic_reduce_window", reduceDynamicWindows},
      {"stablehlo.dynamic_rng_bit_generator", [](X op) { return drawBits(op, op.shape(1)); }},
      {"stablehlo.dynamic_top_k", [](X op) { return largestOf(op[0], onlySizeIn(op, 1)); }},
      {"stablehlo.dynamic_approx_top_k", approximateTopK},
      {"ApproxTopK", approximateTopK},
      {"mhlo.topk", [](X op) { return largestOf(op[0], settingOf(op, "k", "mhlo.attributes")); }},
      {"mhlo.erf", [](X op) { return apply(Function::Erf, {op[0]}); }},
      {"mhlo.tan", [](X op) { return apply(Function::Tan, {op[0]}); }},

      // As `lapack_` and a letter for the element type, then this, then `_ffi`.
      {"potrf",
       [](X op) { return withSuccess(op, {choleskyFactor(op[0], readsLowerTriangle(op))}); }},
      {"trsm", lapackTriangularSolve},
      {"getrf", [](X op) { return withSuccess(op, factorLu(op[0], op.flow())); }},
      {"geqrf", [](X op) { return factorQr(op[0], op.flow()); }},
      {"orgqr", [](X op) { return multiplyReflectors(op[0], op[1], op.flow()); }},
      {"ungqr", [](X op) { return multiplyReflectors(op[0], op[1], op.flow()); }},
      {"syevd", lapackHermitian},
      {"heevd", lapackHermitian},
      {"geev", lapackEigenpairs},
      {"gesdd", lapackSingularValues},
      {"gesvd", lapackSingularValues},
  };
  return rules;
}

} // namespace

Arrays customCall(const HloOp &op) {
  std::string_view target = op.source.attribute("call_target_name").text();
  StringRef name = target;
  if (name.starts_with("lapack_") && name.consume_back("_ffi"))
    name = name.substr(StringRef("lapack_s").size());
  const Rule *rule = findRule(targetRules(), name);
  if (!rule)
    fail(Fault::Unsupported, "the target '{}' is not supported", target);
  return (*rule)(op);
}

Arrays drawBits(const HloOp &op, ArrayRef<Size> shape) {
  constexpr int64_t threeFry = 1;
  if (op.integer("rng_algorithm") == threeFry)
    fail(Fault::Unsupported,
         "the algorithm THREE_FRY is not supported; expected DEFAULT or PHILOX");
  return generateBits(op[0], op.resultType(1).dtype, shape);
}

std::optional<Arrays> knownComposite(const HloOp &op) {
  std::string_view name = op.source.attribute("name").text();
  if (name == "chlo.erf")
    return Arrays{apply(Function::Erf, {op[0]})};
  if (name == "chlo.top_k")
    return largestOf(op[0], settingOf(op, "k", "composite_attributes"));
  return std::nullopt;
}

} // namespace headrace::xla
