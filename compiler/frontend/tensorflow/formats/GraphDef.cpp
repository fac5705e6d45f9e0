#include "compiler/frontend/tensorflow/formats/GraphDef.h"

#include "compiler/frontend/tensorflow/formats/Collections.h"
#include "compiler/frontend/tensorflow/formats/CollectiveNodes.h"
#include "compiler/frontend/tensorflow/formats/NodeDef.h"
#include "compiler/frontend/tensorflow/formats/RestoreOp.h"
#include "runtime/checkpoint/Wire.h"
#include "runtime/core/Error.h"

#include <algorithm>
#include <array>
#include <set>

namespace headrace::formats {
namespace {

using Owner = std::shared_ptr<const void>;

/// The GraphDef version of TensorFlow 2.19, whose reading of graphs Headrace follows.
constexpr int64_t consumerVersion = 2129;

enum { GraphNode = 1, GraphLibrary = 2, GraphVersions = 4 };
enum {
  FunctionSignature = 1,
  FunctionNode = 3,
  FunctionRet = 4,
  FunctionAttr = 5,
  FunctionControlRet = 6
};
enum { OpName = 1, OpInput = 2, OpOutput = 3 };

/// Checks that a VersionDef admits this reader, and gives its producer.
int64_t decodeVersions(std::string_view message) {
  enum { Producer = 1, MinConsumer, BadConsumers };
  int64_t needed = wire::integerField(message, MinConsumer);
  if (needed > consumerVersion)
    fail(Fault::Unsupported,
         "the graph is too new: it needs a reader of GraphDef version {}, and Headrace reads "
         "version {}; update Headrace, or export the model with an older TensorFlow",
         needed, consumerVersion);
  if (std::ranges::count(wire::repeatedIntegers(message, BadConsumers), consumerVersion))
    fail(Fault::Unsupported, "the graph refuses readers of GraphDef version {}, as Headrace is",
         consumerVersion);
  return wire::integerField(message, Producer);
}

/// Reads no further, so that damage after the name is reported with the name.
std::string_view nameOfNode(std::string_view message) {
  enum { Name = 1 };
  for (wire::Fields field(message); field.next();)
    if (field.number() == Name)
      return field.bytes();
  return {};
}

/// Decodes nodes in the order of their names. Each then goes at the end of the map without a
/// search, and lies in memory beside its neighbours there, which keeps walks over a large graph
/// fast.
Nodes decodeNodes(std::span<const std::string_view> messages, int64_t producer,
                  const Owner &owner) {
  std::vector<std::pair<std::string_view, std::string_view>> named;
  for (std::string_view message : messages)
    named.emplace_back(nameOfNode(message), message);
  std::ranges::sort(named, {}, [](const auto &node) { return node.first; });
  Nodes nodes;
  for (auto [name, message] : named)
    addNode(nodes, message, producer, owner);
  return nodes;
}

Function::Argument decodeArgument(std::string_view message) {
  enum { Name = 1, Type = 3 };
  return {std::string(wire::bytesField(message, Name)),
          TypeCode::fromEnum(wire::integerField(message, Type))};
}

Function decodeFunction(std::string_view message, int64_t producer, const Owner &owner) {
  Function function;
  std::string_view signature;
  std::vector<std::string_view> nodes;
  std::map<std::string_view, std::string_view> returned;
  for (wire::Fields field(message); field.next();) {
    if (field.number() == FunctionSignature) {
      signature = field.bytes();
    } else if (field.number() == FunctionNode) {
      nodes.push_back(field.bytes());
    } else if (field.number() == FunctionRet) {
      wire::MapEntry entry(field.bytes());
      returned[entry.key] = entry.value;
    } else if (field.number() == FunctionControlRet) {
      function.controlResults.emplace_back(wire::MapEntry(field.bytes()).value);
    }
  }
  function.nodes = decodeNodes(nodes, producer, owner);
  // A map's order in the file is arbitrary.
  std::ranges::sort(function.controlResults);

  function.name = wire::bytesField(signature, OpName);
  for (std::string_view input : wire::repeatedBytes(signature, OpInput))
    function.arguments.push_back(decodeArgument(input));
  for (std::string_view output : wire::repeatedBytes(signature, OpOutput)) {
    auto [name, type] = decodeArgument(output);
    auto result = returned.extract(name);
    if (!result)
      fail(Fault::Model, "its output '{}' has no value", name);
    function.results.push_back(Edge::parse(result.mapped()));
    function.resultNames.push_back(name);
    function.resultTypes.push_back(type);
  }
  return function;
}

/// The library's functions by name, still encoded.
std::map<std::string_view, std::string_view> listFunctions(std::string_view graph) {
  enum { LibraryFunction = 1 };
  std::map<std::string_view, std::string_view> functions;
  for (std::string_view library : wire::repeatedBytes(graph, GraphLibrary))
    for (std::string_view function : wire::repeatedBytes(library, LibraryFunction))
      functions[wire::bytesField(wire::messageField(function, FunctionSignature), OpName)] =
          function;
  return functions;
}

/// Visits every name in `node` that may be a function's.
template <typename Visit>
void forEachCallee(const Node &node, Visit &&visit) {
  auto visitIfFunction = [&](const Attribute &attribute) {
    if (const auto *function = std::get_if<FunctionName>(&attribute.value))
      visit(function->name);
  };
  visit(node.op);
  for (const auto &[key, attribute] : node.attributes) {
    visitIfFunction(attribute);
    if (const auto *list = std::get_if<Attribute::List>(&attribute.value))
      std::ranges::for_each(*list, visitIfFunction);
  }
}

/// Enforces the limit on nodes before they are decoded, since a decoded node takes many times the
/// memory of its encoding.
class NodeCounter {
public:
  explicit NodeCounter(const Limits &limits) : limits(limits) {}

  void add(std::string_view message, uint32_t nodeField) {
    for (wire::Fields field(message); field.next();)
      count += field.number() == nodeField;
    enforceLimit(limits, &Limits::nodes, count, "the graph has more nodes than");
  }

private:
  const Limits &limits;
  uint64_t count = 0;
};

/// Whether a FunctionDef asks to be run as a unit, and not inlined.
bool refusesInlining(std::string_view function) {
  enum { BoolValue = 5 };
  return std::ranges::any_of(std::array{"_noinline", "_XlaMustCompile"}, [&](const char *key) {
    return wire::integerField(mapValue(function, FunctionAttr, key), BoolValue) != 0;
  });
}

/// A library may hold several implementations of one interface, each for a kind of device, and
/// TensorFlow calls the CPU's in place of any other. Their answers can differ, as those of
/// TensorFlow Probability's samplers do.
class CpuImplementations {
public:
  explicit CpuImplementations(const std::map<std::string_view, std::string_view> &functions) {
    for (const auto &[name, function] : functions)
      if (std::string_view interface = interfaceOf(function);
          !interface.empty() && isForCpu(function))
        byInterface.emplace(interface, function);
  }

  /// The FunctionDef that runs where `function` is called.
  std::string_view inPlaceOf(std::string_view function) const {
    auto found = byInterface.find(interfaceOf(function));
    return found == byInterface.end() || isForCpu(function) ? function : found->second;
  }

private:
  static std::string_view textOf(std::string_view function, std::string_view key) {
    enum { TextValue = 2 };
    return wire::bytesField(mapValue(function, FunctionAttr, key), TextValue);
  }

  static bool isForCpu(std::string_view function) {
    return textOf(function, "api_preferred_device") == "CPU";
  }

  /// Empty for the two halves of a gradient, which pass each other values of their own.
  static std::string_view interfaceOf(std::string_view function) {
    std::string_view interface = textOf(function, "api_implements");
    return !interface.empty() && textOf(function, "forward_function_name").empty() &&
                   textOf(function, "backward_function_name").empty()
               ? interface
               : "";
  }

  std::map<std::string_view, std::string_view> byInterface;
};

/// Sets `_noinline` on each call of one of `functions`, so that the importer need only look at the
/// call.
void markCallsNotInlined(Graph &graph, const std::set<std::string> &functions) {
  auto mark = [&](Nodes &nodes) {
    for (auto &[name, node] : nodes)
      if (const Function *callee = calleeOf(node, graph);
          callee && functions.contains(callee->name))
        node.attributes["_noinline"] = {true};
  };
  mark(graph.nodes);
  for (auto &[name, function] : graph.functions)
    mark(function.nodes);
}

/// Most of a Keras model's library is traces that nothing calls, so those are never decoded.
void addReachableFunctions(Graph &graph, std::string_view message, const Owner &owner,
                           NodeCounter &counter) {
  std::map<std::string_view, std::string_view> undecoded = listFunctions(message);
  CpuImplementations implementations(undecoded);
  std::vector<const Nodes *> unsearched{&graph.nodes};
  std::set<std::string> notInlined;
  auto add = [&](const std::string &name) {
    auto encoded = undecoded.extract(name);
    if (!encoded)
      return;
    encoded.mapped() = implementations.inPlaceOf(encoded.mapped());
    counter.add(encoded.mapped(), FunctionNode);
    Function &function = graph.functions[name];
    function = withContext([&] { return decodeFunction(encoded.mapped(), graph.producer, owner); },
                           "function '{}'", name);
    function.name = name;
    unsearched.push_back(&function.nodes);
    if (refusesInlining(encoded.mapped()))
      notInlined.insert(name);
  };
  while (!unsearched.empty() && !undecoded.empty()) {
    const Nodes &nodes = *unsearched.back();
    unsearched.pop_back();
    for (const auto &[name, node] : nodes)
      forEachCallee(node, add);
  }
  if (!notInlined.empty())
    markCallsNotInlined(graph, notInlined);
}

} // namespace

Graph decodeGraph(std::string_view message, const Owner &owner, const Limits &limits) {
  NodeCounter counter(limits);
  counter.add(message, GraphNode);
  // Concatenated GraphDefs are one valid GraphDef, so the versions may come in several parts.
  std::string versions;
  for (std::string_view part : wire::repeatedBytes(message, GraphVersions))
    versions += part;
  Graph graph;
  graph.producer = decodeVersions(versions);
  std::vector<std::string_view> nodes = wire::repeatedBytes(message, GraphNode);
  graph.nodes = decodeNodes(nodes, graph.producer, owner);
  joinCollectives(graph.nodes, nodes);
  addReachableFunctions(graph, message, owner, counter);
  return graph;
}

} // namespace headrace::formats
