#include "compiler/frontend/tensorflow/import/GraphInputs.h"

#include "compiler/frontend/tensorflow/ops/OpTable.h"

namespace headrace {
namespace {

/// An iterator that the call itself starts is no pipeline from outside, and becomes a loop.
bool endsPipeline(const formats::Node &node, const PrunedGraph &pruned) {
  if (node.inputs.empty() || node.op != "IteratorGetNext")
    return !node.inputs.empty() && node.op.starts_with("QueueDequeue") && !findOp(node.op);
  return llvm::none_of(pruned.nodes, [&](const formats::Node *other) {
    return other->op == "MakeIterator" && !other->inputs.empty() &&
           other->inputs.back().node == node.inputs[0].node;
  });
}

PartialShape shapeInList(const formats::Node &node, std::string_view name, int64_t index) {
  const auto *list = node.attribute<formats::Attribute::List>(name);
  const auto *shape = list && index < std::ssize(*list)
                          ? std::get_if<PartialShape>(&(*list)[index].value)
                          : nullptr;
  return shape ? *shape : std::nullopt;
}

PartialShape shapeFromPipeline(const formats::Graph &graph, const formats::Node &end,
                               int64_t index) {
  if (end.op == "IteratorGetNext")
    return shapeInList(end, "output_shapes", index);
  auto queue = graph.nodes.find(end.inputs[0].node);
  PartialShape shape =
      queue == graph.nodes.end() ? std::nullopt : shapeInList(queue->second, "shapes", index);
  // The ops that take several elements at once have their number as a second input.
  if (shape && end.inputs.size() > 1)
    shape->insert(shape->begin(), unknownSize);
  return shape;
}

} // namespace

std::vector<TensorSpec> findPipelineOutputs(const formats::Graph &graph, const PrunedGraph &pruned,
                                            const Signature &signature) {
  auto isEnd = [&](const formats::Node *node) { return endsPipeline(*node, pruned); };
  if (llvm::none_of(pruned.nodes, isEnd))
    return {};
  // A tensor that is fetched has a null reader.
  std::map<std::string, std::vector<const formats::Node *>> readers;
  for (const formats::Node *node : pruned.nodes)
    for (const formats::Edge &edge : node->inputs)
      readers[tensorName(edge)].push_back(node);
  for (const TensorSpec &output : signature.outputs)
    readers[output.tensor].push_back(nullptr);
  for (const TensorSpec &fed : signature.inputs)
    readers.erase(fed.tensor);

  auto onlyRenamerOf = [&](const formats::Edge &edge) -> const formats::Node * {
    auto found = readers.find(tensorName(edge));
    const formats::Node *reader =
        found != readers.end() && found->second.size() == 1 ? found->second.front() : nullptr;
    bool renames = reader && reader->inputs.size() == 1 && reader->controlInputs.empty() &&
                   (reader->op == "Identity" || reader->op == "PlaceholderWithDefault");
    return renames ? reader : nullptr;
  };
  std::vector<TensorSpec> inputs;
  for (const auto &[tensor, nodes] : readers) {
    formats::Edge edge = formats::Edge::parse(tensor);
    auto source = graph.nodes.find(edge.node);
    if (source == graph.nodes.end() || !isEnd(&source->second))
      continue;
    PartialShape shape = shapeFromPipeline(graph, source->second, edge.index);
    while (const formats::Node *renamer = onlyRenamerOf(edge))
      edge = {renamer->name};
    inputs.push_back(
        {.name = edge.index == 0 ? edge.node : tensor, .tensor = tensorName(edge), .shape = shape});
  }
  return inputs;
}

void declarePredicatesScalar(const PrunedGraph &pruned, std::vector<TensorSpec> &inputs) {
  // Readers come first in this order, so a predicate is followed through any number of Identities.
  std::set<std::string> predicates;
  for (const formats::Node *node : llvm::reverse(pruned.nodes)) {
    if (node->op == "Switch" && node->inputs.size() == 2)
      predicates.insert(tensorName(node->inputs[1]));
    else if (node->op == "Identity" && node->inputs.size() == 1 &&
             predicates.contains(tensorName({node->name})))
      predicates.insert(tensorName(node->inputs[0]));
  }
  for (TensorSpec &input : inputs)
    if (!input.shape && predicates.contains(input.tensor))
      input.shape = Shape();
}

} // namespace headrace
