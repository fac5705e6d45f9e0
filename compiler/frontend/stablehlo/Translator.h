#pragma once

#include "compiler/frontend/stablehlo/StableHlo.h"
#include "compiler/frontend/stablehlo/bytecode/Module.h"

#include <deque>

namespace headrace::xla {

/// A value of the module. It remembers how it was computed, also across calls, so that a rule can
/// recognize an idiom of several ops.
struct Term {
  /// The operand of the op that gave this, if that op is `name`; or else null.
  const Term *operandOf(StringRef name, size_t index) const;

  Array array; ///< Null for a tuple.
  const vhlo::Op *op = nullptr;
  SmallVector<const Term *, 3> operands;
};
using Terms = SmallVector<const Term *>;

/// Goes through the module's ops in order, and builds the primitives of each. A function is built
/// again for each call, so every size is in terms of the model's inputs.
class Translator {
public:
  Translator(GraphBuilder &builder, ControlFlow &flow, const ModuleCall &call);

  Arrays callMain(ArrayRef<Array> arguments);
  /// Returns what the body returns.
  Arrays run(const vhlo::Body &body, ArrayRef<Array> arguments);

  GraphBuilder &builder;
  ControlFlow &flow;
  const ModuleCall &call;
  const vhlo::Module module;

private:
  Terms runOnTerms(const vhlo::Body &body, ArrayRef<const Term *> arguments);
  Terms translate(const vhlo::Op &op, const Terms &operands);
  /// Checks `values` against their types, which may also know more of their sizes.
  void define(const vhlo::Definitions &definitions, ArrayRef<const Term *> values);
  const Term *keep(Term term) { return &terms.emplace_back(std::move(term)); }

  std::deque<Term> terms;
  std::vector<const Term *> valueOf;
  SmallVector<const vhlo::Body *> active;
  uint64_t opsTranslated = 0;
};

/// An op as its rule sees it. Whatever is absent or of the wrong kind is an `Error`.
class HloOp {
public:
  HloOp(Translator &translator, const vhlo::Op &source, ArrayRef<const Term *> terms)
      : translator(translator), source(source), terms(terms) {}

  GraphBuilder &builder() const { return translator.builder; }
  ControlFlow &flow() const { return translator.flow; }

  const Term &term(size_t index) const;
  Array operator[](size_t index) const;
  Arrays operands(size_t begin, size_t count) const;
  /// From `begin` to the last.
  Arrays operands(size_t begin = 0) const;

  /// The elements of an operand, which may depend on data.
  Sizes sizes(size_t index) const { return sizesHeldBy((*this)[index]); }
  static Sizes sizesHeldBy(const Array &list);
  /// As `sizes`, for those of which none may be negative.
  Sizes shape(size_t index) const;
  /// As `sizes`, for those that must be known when compiling.
  Axes numbers(size_t index) const;

  int64_t integer(StringRef name) const { return source.attribute(name).integer(); }
  /// Empty if this version of the op lacks the attribute.
  Axes integers(StringRef name) const;
  Sizes integersAsSizes(StringRef name) const { return Sizes(ArrayRef(integers(name))); }

  size_t resultCount() const { return source.results.types.size(); }
  vhlo::DeclaredType resultType(size_t index = 0) const;
  /// The declared shape, which must be static.
  Sizes resultShape(size_t index = 0) const;

  const vhlo::Body &body(size_t index = 0) const;
  Computation reducer(const vhlo::Body &body, ArrayRef<Array> inputs) const;
  Computation comparator(const vhlo::Body &body, ArrayRef<Array> inputs) const;

  Translator &translator;
  const vhlo::Op &source;
  ArrayRef<const Term *> terms;
};

/// How an op, or the target of a custom call, becomes primitives.
struct Rule {
  Rule(StringRef name, Arrays (*rule)(const HloOp &)) : name(name), several(rule) {}
  Rule(StringRef name, Array (*rule)(const HloOp &)) : name(name), one(rule) {}

  Arrays operator()(const HloOp &op) const { return one ? Arrays{one(op)} : several(op); }

  StringRef name;
  Arrays (*several)(const HloOp &) = nullptr;
  Array (*one)(const HloOp &) = nullptr;
};

/// Null if none of `rules` has that name.
const Rule *findRule(ArrayRef<Rule> rules, StringRef name);

/// Whether the op gives its operands as they are, as those do that only say where a value lies.
bool forwardsOperands(const vhlo::Op &op);
/// If the op ends the formula that JAX writes for a function, that function of its argument.
std::optional<Array> expandedFunction(const HloOp &op);

ArrayRef<Rule> elementwiseRules();
ArrayRef<Rule> arrayRules();
Arrays customCall(const HloOp &op);
/// For `rng_bit_generator`, and for the custom call that it becomes if its shape is not static.
Arrays drawBits(const HloOp &op, ArrayRef<Size> shape);
/// Nothing if the composite op is best built from the function that defines it.
std::optional<Arrays> knownComposite(const HloOp &op);

} // namespace headrace::xla
