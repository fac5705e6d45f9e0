#include "compiler/frontend/tensorflow/formats/Creators.h"

#include "compiler/frontend/tensorflow/formats/RestoreOp.h"
#include "compiler/graphdef/Resources.h"

#include <algorithm>
#include <utility>

namespace headrace::formats {
namespace {

void nameAnonymousTables(Nodes &nodes, const std::map<const Node *, std::string> &objects) {
  constexpr std::string_view prefix = "Anonymous";
  for (auto &[name, node] : nodes) {
    auto object = objects.find(&node);
    if (object != objects.end() && node.op.starts_with(prefix) &&
        node.op.find("HashTable") != std::string::npos) {
      node.op = node.op.substr(prefix.size()) + "V2";
      node.attributes["shared_name"] = {"anonymous/" + object->second};
    }
  }
}

} // namespace

std::vector<Creator> hoistCreators(Graph &graph) {
  std::map<const Node *, std::string> objects = traceCreators(graph);
  // A dense table has inputs, so tracing does not find it.
  for (const auto &[name, node] : graph.nodes)
    if (node.op == "AnonymousMutableDenseHashTable")
      objects.emplace(&node, name);
  nameAnonymousTables(graph.nodes, objects);
  for (auto &[name, function] : graph.functions)
    nameAnonymousTables(function.nodes, objects);

  std::vector<Creator> creators;
  for (const auto &[origin, name] : objects) {
    Node &node = graph.nodes.at(name);
    const Function *callee = calleeOf(node, graph);
    bool isTable = origin->op.find("HashTable") != std::string::npos;
    if (!callee || callee->results.size() != 1 || !origin->inputs.empty() ||
        !(isTable || (origin->op == "VarHandleOp" && !isAnonymous(*origin))))
      continue;
    Node call = std::exchange(node, {name, origin->op, {}, {}, origin->attributes});
    if (const auto *shared = origin->attribute<std::string>("shared_name");
        isTable && (!shared || shared->empty()))
      node.attributes["shared_name"] = {origin->name};
    while (graph.nodes.contains(call.name))
      call.name += "/create";
    creators.push_back({call.name, name});
    graph.nodes.emplace(call.name, call);
  }
  // In a model that was saved only once, the ops that fill a table are in the main graph itself.
  for (const auto &[name, node] : graph.nodes)
    if ((node.op == "LookupTableInsertV2" || node.op == "LookupTableImportV2") &&
        !node.inputs.empty() && graph.nodes.contains(node.inputs[0].node))
      creators.push_back({name, node.inputs[0].node});
  // The call that makes a resource comes before what fills it.
  std::ranges::sort(creators, {}, [](const Creator &it) {
    return std::tuple(it.handle, !it.node.ends_with("/create"), it.node);
  });
  return creators;
}

} // namespace headrace::formats
