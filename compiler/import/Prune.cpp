#include "compiler/import/Prune.h"

#include "compiler/ops/OpTable.h"

namespace headrace {
namespace {

using formats::Node;

/// Sorts what some nodes need, in one graph or function.
class Sorter {
public:
  /// `isGiven` says which edges come from outside.
  Sorter(const formats::Nodes &nodes, std::function<bool(const formats::Edge &)> isGiven,
         const Node *&cycle)
      : nodes(nodes), isGiven(std::move(isGiven)), cycle(cycle) {}

  /// Depth first, with a stack of its own, as a graph may be deeper than the call stack.
  void require(const formats::Edge &root) {
    visit(root, nullptr);
    while (!stack.empty() || !backEdges.empty()) {
      if (stack.empty()) {
        visit(backEdges.pop_back_val(), nullptr);
        continue;
      }
      auto [node, next] = stack.back();
      ++stack.back().second;
      if (next < node->controlInputs.size()) {
        visit({node->controlInputs[next]}, node);
      } else if (next -= node->controlInputs.size(); next < node->inputs.size()) {
        visit(node->inputs[next], node);
      } else {
        isDone[node] = true;
        order.push_back(node);
        stack.pop_back();
      }
    }
  }

  PrunedGraph::Order order;

private:
  void visit(const formats::Edge &edge, const Node *reader) {
    if (isGiven(edge))
      return;
    auto found = nodes.find(edge.node);
    if (found == nodes.end())
      fail(Fault::Model, "{} needs the node '{}', which is not in the graph",
           reader ? "node '" + reader->name + "'" : "an output", edge.node);
    if (reader && llvm::is_contained({"NextIteration", "RefNextIteration"}, found->second.op))
      return backEdges.push_back(edge);
    auto [state, isNew] = isDone.try_emplace(&found->second, false);
    if (isNew)
      stack.emplace_back(&found->second, 0);
    else if (!state->second)
      cycle = &found->second;
  }

  const formats::Nodes &nodes;
  std::function<bool(const formats::Edge &)> isGiven;
  const Node *&cycle;
  DenseMap<const Node *, bool> isDone;
  std::vector<std::pair<const Node *, size_t>> stack;
  /// Those that close a loop of TensorFlow 1 wait until their readers are in order.
  SmallVector<formats::Edge> backEdges;
};

void collectFunctions(const formats::Attribute &attribute, std::vector<std::string> &names) {
  if (const auto *function = std::get_if<formats::FunctionName>(&attribute.value))
    names.push_back(function->name);
  if (const auto *list = std::get_if<formats::Attribute::List>(&attribute.value))
    for (const formats::Attribute &item : *list)
      collectFunctions(item, names);
}

void collectFunctions(const formats::Graph &graph, const PrunedGraph::Order &nodes,
                      std::vector<std::string> &names) {
  for (const Node *node : nodes) {
    if (graph.functions.contains(node->op))
      names.push_back(node->op);
    for (const auto &[name, attribute] : node->attributes)
      if (!name.starts_with('_'))
        collectFunctions(attribute, names);
  }
}

PrunedGraph::Order sortFunction(const formats::Function &function, const Node *&cycle) {
  std::set<std::string_view> arguments;
  for (const formats::Function::Argument &argument : function.arguments)
    arguments.insert(argument.name);
  auto isArgument = [&](const formats::Edge &edge) {
    return edge.output.empty() && !function.nodes.contains(edge.node) &&
           arguments.contains(edge.node);
  };
  Sorter sorter(function.nodes, isArgument, cycle);
  for (const formats::Edge &result : function.results)
    sorter.require(result);
  for (const std::string &node : function.controlResults)
    sorter.require({node});
  return sorter.order;
}

} // namespace

std::string tensorName(const formats::Edge &edge) {
  return fmt::format("{}:{}", edge.node, edge.index);
}

std::string describeUnsupported(const std::vector<UnsupportedOp> &ops) {
  std::string text = ops.empty() ? "" : "it needs ops that Headrace does not support:";
  for (const UnsupportedOp &op : ops)
    text += fmt::format("\n  {} (node '{}'{})", op.op, op.node,
                        op.count > 1 ? fmt::format(" and {} more", op.count - 1) : "");
  return text;
}

PrunedGraph prune(const formats::Graph &graph, const Signature &signature,
                  const std::set<std::string> &fed) {
  PrunedGraph pruned;
  Sorter sorter(
      graph.nodes, [&](const formats::Edge &edge) { return fed.contains(tensorName(edge)); },
      pruned.cycle);
  for (const TensorSpec &output : signature.outputs)
    sorter.require(formats::Edge::parse(output.tensor));
  for (const std::string &target : signature.targets)
    sorter.require({target});
  pruned.nodes = std::move(sorter.order);

  std::vector<std::string> names;
  collectFunctions(graph, pruned.nodes, names);
  std::set<std::string> seen;
  for (size_t next = 0; next < names.size(); ++next) {
    std::string name = names[next];
    if (!seen.insert(name).second)
      continue;
    auto found = graph.functions.find(name);
    if (found == graph.functions.end())
      fail(Fault::Model, "the graph calls the function '{}', which it does not hold", name);
    PrunedGraph::Order order = withContext(
        [&] { return sortFunction(found->second, pruned.cycle); }, "function '{}'", name);
    collectFunctions(graph, order, names);
    pruned.functions.emplace_back(&found->second, std::move(order));
  }
  return pruned;
}

void PrunedGraph::forEachNode(const std::function<void(const Node &)> &visit) const {
  for (const Node *node : nodes)
    visit(*node);
  for (const auto &[function, order] : functions)
    for (const Node *node : order)
      visit(*node);
}

std::vector<UnsupportedOp> PrunedGraph::unsupportedOps(const formats::Graph &graph) const {
  std::map<std::string, UnsupportedOp> byName;
  forEachNode([&](const Node &node) {
    if (!findOp(node.op) && !graph.functions.contains(node.op))
      ++byName.try_emplace(node.op, node.op, 0, node.name).first->second.count;
  });
  auto ops = llvm::make_second_range(byName);
  return {ops.begin(), ops.end()};
}

} // namespace headrace
