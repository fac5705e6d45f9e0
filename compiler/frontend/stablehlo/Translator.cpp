#include "compiler/frontend/stablehlo/Translator.h"

#include "compiler/frontend/stablehlo/operations/Operations.h"
#include "runtime/core/Fork.h"

#include "llvm/ADT/ScopeExit.h"

namespace headrace::xla {
namespace {

using Kind = vhlo::DeclaredType::Kind;

Array arrayOf(const Term &term) {
  if (!term.array.value())
    fail(Fault::Unsupported, "it has a tuple where a tensor is expected");
  return term.array;
}

/// A token only orders effects, and primitives stay in order without one.
Array token(GraphBuilder &builder) { return scalar(builder, DType::Bool, 0); }

Array conform(const Array &x, const vhlo::DeclaredType &type) {
  if (x.dtype() != type.dtype)
    fail(Fault::Model, "a value is declared as {}, but is {}", nameOf(type.dtype),
         nameOf(x.dtype()));
  if (!type.shape)
    return x;
  requireRank(x, std::ssize(*type.shape), "a value");
  Sizes shape = x.shape();
  for (auto [size, declared] : llvm::zip(shape, *type.shape))
    size = declared == unknownSize ? size : declared;
  return requireShape(x, shape, "a value");
}

} // namespace

const Term *Term::operandOf(StringRef name, size_t index) const {
  return op && StringRef(op->name) == name && index < operands.size() ? operands[index] : nullptr;
}

Translator::Translator(GraphBuilder &builder, ControlFlow &flow, const ModuleCall &call)
    : builder(builder), flow(flow), call(call),
      module(call.module, hr::limitsOf(builder.context())), valueOf(module.valueCount) {}

Arrays Translator::callMain(ArrayRef<Array> arguments) {
  const vhlo::Body &main = module.function("main");
  size_t given = arguments.size();
  Terms all;
  for (uint64_t index : main.arguments.types) {
    vhlo::DeclaredType type = module.tables.type(index);
    if (all.empty() && call.platform)
      all.push_back(keep({sizeScalar(builder, type.dtype, *call.platform)}));
    else if (type.kind == Kind::Token)
      all.push_back(keep({token(builder)}));
    else if (!arguments.empty())
      all.push_back(keep({arguments.consume_front()}));
  }
  if (!arguments.empty() || all.size() != main.arguments.types.size())
    fail(Fault::Model, "its StableHLO module does not take {} inputs", given);
  Terms returned = runOnTerms(main, all);

  // Only a value's definition has its type.
  DenseSet<size_t> tokens;
  auto addTokens = [&](const vhlo::Definitions &values) {
    for (auto [offset, type] : llvm::enumerate(values.types))
      if (module.tables.type(type).kind == Kind::Token)
        tokens.insert(values.first + offset);
  };
  addTokens(main.arguments);
  for (const vhlo::Op &op : main.ops)
    addTokens(op.results);
  Arrays results;
  for (auto [term, value] : llvm::zip(returned, main.ops.back().operands))
    if (!tokens.contains(value))
      results.push_back(arrayOf(*term));
  return results;
}

Arrays Translator::run(const vhlo::Body &body, ArrayRef<Array> arguments) {
  Terms given;
  for (const Array &argument : arguments)
    given.push_back(keep({argument}));
  Arrays results;
  for (const Term *term : runOnTerms(body, given))
    results.push_back(arrayOf(*term));
  return results;
}

Terms Translator::runOnTerms(const vhlo::Body &body, ArrayRef<const Term *> arguments) {
  const Limits &limits = hr::limitsOf(builder.context());
  if (llvm::is_contained(active, &body))
    fail(Fault::Unsupported, "a function of its StableHLO module calls itself");
  enforceLimit(limits, &Limits::callDepth, active.size(), "calls and regions nest deeper than");
  active.push_back(&body);
  llvm::scope_exit leave([&] { active.pop_back(); });

  define(body.arguments, arguments);
  for (const vhlo::Op &op : body.ops) {
    pauseForFork();
    // Calls and nested loops multiply the ops of a module, however small it is.
    enforceLimit(limits, &Limits::nodes, ++opsTranslated, "StableHLO expands to more ops than");
    Terms operands;
    for (size_t value : op.operands)
      operands.push_back(valueOf[value]);
    if (llvm::is_contained(operands, nullptr))
      vhlo::failDamaged("a function uses a value from outside");
    if (op.name == "return" && &op == &body.ops.back())
      return operands;
    auto build = [&] { define(op.results, translate(op, operands)); };
    // An error names only the innermost op.
    if (llvm::is_contained({"call", "composite", "while", "if", "case"}, op.name))
      build();
    else
      withContext(build, "StableHLO's {}", op.name);
  }
  vhlo::failDamaged("a region does not end in a return");
}

Terms Translator::translate(const vhlo::Op &op, const Terms &operands) {
  HloOp view(*this, op, operands);
  auto toTerms = [&](ArrayRef<Array> results) {
    Terms made;
    for (const Array &result : results) {
      bool isUnchanged = operands.size() == 1 && operands[0]->array.value() == result.value();
      made.push_back(isUnchanged ? operands[0]
                                 : keep({result, &op, {operands.begin(), operands.end()}}));
    }
    return made;
  };
  if (forwardsOperands(op))
    return operands;
  if (op.dialect == "sdy" && op.name == "sharding_group")
    return {};
  if (op.dialect != "vhlo")
    fail(Fault::Unsupported, "the op is of the dialect '{}', which is not supported", op.dialect);
  if (op.name == "call")
    return runOnTerms(module.function(op.attribute("callee").text()), operands);
  if (op.name == "composite") {
    std::optional<Arrays> known = knownComposite(view);
    return known ? toTerms(*known)
                 : runOnTerms(module.function(op.attribute("decomposition").text()), operands);
  }
  if (op.name == "tuple")
    return {keep({Array(), &op, {operands.begin(), operands.end()}})};
  if (op.name == "get_tuple_element") {
    const Term *element = view.term(0).operandOf("tuple", view.integer("index"));
    if (!element)
      fail(Fault::Unsupported, "its operand is no tuple that has such an element");
    return {element};
  }
  if (op.name == "create_token" || op.name == "after_all")
    return {keep({token(builder)})};
  if (std::optional<Array> whole = expandedFunction(view))
    return toTerms(*whole);
  for (ArrayRef<Rule> rules : {elementwiseRules(), arrayRules()})
    if (const Rule *rule = findRule(rules, op.name))
      return toTerms((*rule)(view));
  fail(Fault::Unsupported, "the op is not supported");
}

void Translator::define(const vhlo::Definitions &definitions, ArrayRef<const Term *> values) {
  requireCount(values.size(), definitions.types.size(), "arguments or results");
  for (size_t index = 0; index < values.size(); ++index) {
    const Term *term = values[index];
    vhlo::DeclaredType type = module.tables.type(definitions.types[index]);
    if (type.kind == Kind::Tensor)
      if (Array fitted = conform(arrayOf(*term), type); fitted.value() != term->array.value())
        term = keep({fitted});
    valueOf[definitions.first + index] = term;
  }
}

const Term &HloOp::term(size_t index) const {
  if (index >= terms.size())
    fail(Fault::Model, "it has {} operands; expected more than {}", terms.size(), index);
  return *terms[index];
}

Array HloOp::operator[](size_t index) const { return arrayOf(term(index)); }

Arrays HloOp::operands(size_t begin, size_t count) const {
  Arrays arrays;
  for (size_t index = 0; index < count; ++index)
    arrays.push_back((*this)[begin + index]);
  return arrays;
}

Arrays HloOp::operands(size_t begin) const {
  return operands(begin, std::max(terms.size(), begin) - begin);
}

Sizes HloOp::sizesHeldBy(const Array &list) {
  requireType(list, Ints);
  if (!isSmall(list.value()))
    fail(Fault::Model, "an operand has shape {}; expected a short list", describe(list.shape()));
  return list.builder().readSizes(list.value());
}

Sizes HloOp::shape(size_t index) const {
  Sizes values = sizes(index);
  for (const Size &size : values)
    builder().require(format::Relation::AtMost, 0, size, "it has the negative size {1}");
  return values;
}

Axes HloOp::numbers(size_t index) const {
  Sizes values = sizes(index);
  if (!symbolicSizesOf(values).empty())
    fail(Fault::Unsupported, "its operand {} must be known when compiling; give the inputs' shapes",
         index);
  return staticShapeOf(values);
}

Axes HloOp::integers(StringRef name) const {
  std::optional<vhlo::Encoded> list = source.find(name);
  return list ? Axes(ArrayRef(list->integers())) : Axes();
}

vhlo::DeclaredType HloOp::resultType(size_t index) const {
  return source.tables->type(vhlo::entryOf(source.results.types, index));
}

Sizes HloOp::resultShape(size_t index) const {
  PartialShape shape = resultType(index).shape;
  if (!shape || llvm::is_contained(*shape, unknownSize))
    fail(Fault::Model, "it does not say the shape of its result");
  return Sizes(ArrayRef(*shape));
}

const vhlo::Body &HloOp::body(size_t index) const { return vhlo::entryOf(source.bodies, index); }

Computation HloOp::reducer(const vhlo::Body &body, ArrayRef<Array> inputs) const {
  return Computation::ofReducer(builder(), inputs, [&](ArrayRef<Array> arguments) {
    return translator.run(body, arguments);
  });
}

Computation HloOp::comparator(const vhlo::Body &body, ArrayRef<Array> inputs) const {
  return Computation::ofComparator(builder(), inputs, [&](ArrayRef<Array> arguments) {
    return translator.run(body, arguments);
  });
}

const Rule *findRule(ArrayRef<Rule> rules, StringRef name) {
  const Rule *found = std::ranges::find(rules, name, &Rule::name);
  return found == rules.end() ? nullptr : found;
}

Arrays callModule(GraphBuilder &builder, ControlFlow &flow, const ModuleCall &call,
                  ArrayRef<Array> arguments) {
  return Translator(builder, flow, call).callMain(arguments);
}

} // namespace headrace::xla
