// Finds the results of a module that are just its arguments, without building anything.

#include "compiler/frontend/stablehlo/Translator.h"

namespace headrace::xla {
namespace {

/// For each of some values, the number of the function's argument that it is.
using Origins = std::vector<std::optional<size_t>>;

class ForwardingAnalysis {
public:
  ForwardingAnalysis(const vhlo::Module &module, const Limits &limits)
      : module(module), limits(limits) {}

  /// A function that calls itself finds nothing for that call.
  const Origins &resultsOf(const vhlo::Body &function, uint64_t depth = 0) {
    auto [entry, isNew] = results.try_emplace(&function);
    if (!isNew || depth > limits.callDepth)
      return entry->second;
    DenseMap<size_t, std::optional<size_t>> originOf;
    for (size_t index = 0; index < function.arguments.types.size(); ++index)
      originOf[function.arguments.first + index] = index;
    for (const vhlo::Op &op : function.ops) {
      Origins operands;
      for (size_t value : op.operands)
        operands.push_back(originOf.lookup(value));
      if (op.name == "return")
        entry->second = operands;
      Origins passed = passedOnBy(op, operands, depth);
      for (size_t index = 0; index < std::min(passed.size(), op.results.types.size()); ++index)
        originOf[op.results.first + index] = passed[index];
    }
    return entry->second;
  }

private:
  Origins passedOnBy(const vhlo::Op &op, const Origins &operands, uint64_t depth) {
    if (forwardsOperands(op))
      return operands;
    if (op.dialect != "vhlo" || op.name != "call")
      return {};
    Origins passed = resultsOf(module.function(op.attribute("callee").text()), depth + 1);
    for (std::optional<size_t> &origin : passed)
      origin = origin && *origin < operands.size() ? operands[*origin] : std::nullopt;
    return passed;
  }

  const vhlo::Module &module;
  const Limits &limits;
  std::map<const vhlo::Body *, Origins> results;
};

} // namespace

bool forwardsOperands(const vhlo::Op &op) {
  if (op.dialect == "sdy")
    return op.bodies.empty() && op.operands.size() == op.results.types.size();
  if (op.dialect == "vhlo" && op.name == "custom_call")
    return llvm::is_contained(
        {"Sharding", "LayoutConstraint", "annotate_device_placement", "xla.sdy.FuncResultSharding"},
        op.attribute("call_target_name").text());
  return op.name == "optimization_barrier" || op.name == "unrealized_conversion_cast";
}

SmallVector<int64_t> forwardedInputs(std::string_view bytes, size_t inputs, size_t outputs,
                                     const Limits &limits) {
  vhlo::Module module(bytes, limits);
  const vhlo::Body &main = module.function("main");
  Origins origins = ForwardingAnalysis(module, limits).resultsOf(main);
  SmallVector<int64_t> forwarded(outputs, -1);
  ArrayRef<uint64_t> types = main.arguments.types;
  auto isToken = [&](uint64_t type) {
    return module.tables.type(type).kind == vhlo::DeclaredType::Kind::Token;
  };
  // Tokens would shift the others. The one further argument that can come first is the platform.
  if (types.size() < inputs || origins.size() != outputs || llvm::any_of(types, isToken))
    return forwarded;
  size_t hidden = types.size() - inputs;
  for (auto [input, origin] : llvm::zip(forwarded, origins))
    if (origin && *origin >= hidden)
      input = static_cast<int64_t>(*origin - hidden);
  return forwarded;
}

} // namespace headrace::xla
