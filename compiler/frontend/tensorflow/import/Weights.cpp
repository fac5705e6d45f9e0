#include "compiler/frontend/tensorflow/import/Weights.h"

#include "compiler/frontend/stablehlo/bytecode/Tables.h"
#include "runtime/core/Error.h"

#include "llvm/ADT/StringRef.h"

namespace headrace {
namespace {

using llvm::StringRef;

template <typename Kind>
const Kind *findAttribute(const formats::Graph &graph, StringRef function, StringRef node,
                          std::string_view key) {
  auto owner = graph.functions.find(std::string_view(function));
  const formats::Nodes &nodes = owner == graph.functions.end() ? graph.nodes : owner->second.nodes;
  auto found = nodes.find(std::string_view(node));
  return found == nodes.end() ? nullptr : found->second.attribute<Kind>(key);
}

/// `name` is "function:node:", and then the number of a constant or nothing.
std::optional<Tensor> findInModule(const formats::Graph &graph, StringRef name) {
  auto [owner, constant] = name.rsplit(':');
  auto [function, node] = owner.rsplit(':');
  const auto *module = findAttribute<std::string>(graph, function, node, "module");
  if (!module)
    return std::nullopt;
  if (constant.empty())
    return Tensor::fromBytes(DType::UInt8, {std::ssize(*module)}, *module, nullptr);
  uint64_t number = 0;
  if (constant.getAsInteger(/*Radix=*/10, number))
    return std::nullopt;
  vhlo::Tables tables(*module);
  return vhlo::Encoded(tables, number).elements().stored();
}

} // namespace

std::string weightNameOf(std::string_view function, const formats::Node &node) {
  return fmt::format("{}:{}", function, node.name);
}

std::string moduleNameOf(std::string_view function, const formats::Node &node) {
  return weightNameOf(function, node) + "::";
}

std::string constantNameOf(std::string_view module, uint64_t number) {
  return fmt::format("{}{}:", module.substr(0, module.size() - 1), number);
}

checkpoint::SavedTensor findWeight(const formats::SourceModel &model, std::string_view name,
                                   bool isVariable) {
  if (isVariable) {
    if (auto found = model.variableOfName.find(name); found != model.variableOfName.end()) {
      if (!model.variables[found->second].read)
        fail(Fault::Model,
             "the variable '{}' has no value; restore a checkpoint, or name the graph's init op",
             name);
      return model.variables[found->second];
    }
  } else if (name.ends_with(':')) {
    if (std::optional<Tensor> tensor = findInModule(model.graph, StringRef(name).drop_back()))
      return checkpoint::held(*tensor);
  } else {
    // No edge can reach a node with a colon in its name.
    auto [function, node] = StringRef(name).rsplit(':');
    if (const auto *tensor =
            findAttribute<formats::TensorProto>(model.graph, function, node, "value"))
      return checkpoint::held(withContext(
          [&] { return tensor->decode(model.limits.constantBytes); }, "node '{}'", node.str()));
  }
  fail(Fault::Model, "the model has no weight '{}'", name);
}

} // namespace headrace
