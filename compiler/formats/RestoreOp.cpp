#include "compiler/formats/RestoreOp.h"

#include "runtime/core/Error.h"

#include <unordered_map>
#include <unordered_set>

namespace headrace::formats {
namespace {

/// Real savers stay far below these. A graph with a cycle, or with calls that multiply, does not.
constexpr int maxCallDepth = 32;
constexpr int64_t maxSteps = int64_t{1} << 24;
constexpr int64_t maxKeyBytes = int64_t{1} << 28;

/// The main graph, or the body of a function during one call.
struct Frame {
  const Nodes &nodes;
  const Frame *caller = nullptr;
  std::unordered_map<std::string_view, const Edge *> arguments; ///< Edges in the caller's frame.
  int depth = 0;
};

/// The output of a node that a value comes from.
struct Origin {
  const Node *node = nullptr; ///< Null if the graph does not say.
  int64_t index = 0;
  const Frame *frame = nullptr;
  bool isReshaped = false;
};

class Tracer {
public:
  explicit Tracer(const Graph &graph) : graph(graph) {}

  RestoredShapes traceShapes() {
    wantsShapes = true;
    try {
      for (const auto &[name, node] : graph.nodes)
        visit(node, {graph.nodes});
    } catch (const Error &) { // NOLINT(bugprone-empty-catch): the other shapes stay unknown.
    }
    return std::move(shapes);
  }

  Restored trace(const Node &restoreOp) {
    Frame main{graph.nodes};
    std::vector<const Node *> unvisited{&restoreOp};
    std::unordered_set<const Node *> seen{&restoreOp};
    auto reach = [&](const std::string &name) {
      auto found = graph.nodes.find(name);
      if (found != graph.nodes.end() && seen.insert(&found->second).second)
        unvisited.push_back(&found->second);
    };
    while (!unvisited.empty()) {
      const Node &node = *unvisited.back();
      unvisited.pop_back();
      visit(node, main);
      for (const Edge &input : node.inputs)
        reach(input.node);
      for (const std::string &input : node.controlInputs)
        reach(input);
    }
    return std::move(restored);
  }

private:
  void visit(const Node &node, const Frame &frame) {
    spend(1 + std::ssize(node.inputs));
    if ((node.op == "Assign" || node.op == "AssignVariableOp") && node.inputs.size() == 2)
      visitAssignment(node, frame);
    else if (node.op.starts_with("LookupTableImport") && node.inputs.size() == 3)
      visitImport(node, frame);
    else if (const Function *callee = calleeOf(node, graph))
      visitCall(node, *callee, frame);
  }

  void visitCall(const Node &call, const Function &callee, const Frame &caller) {
    if (caller.depth == maxCallDepth)
      fail(Fault::Model, "its calls are nested more than {} deep", maxCallDepth);
    Frame frame{callee.nodes, &caller, {}, caller.depth + 1};
    for (size_t i = 0; i < std::min(call.inputs.size(), callee.arguments.size()); ++i)
      frame.arguments[callee.arguments[i].name] = &call.inputs[i];
    for (const auto &[name, node] : callee.nodes)
      visit(node, frame);
  }

  void visitAssignment(const Node &assignment, const Frame &frame) {
    Origin target = originOf(assignment.inputs[0], frame);
    Origin value = originOf(assignment.inputs[1], frame);
    if (!target.node || !isVariable(*target.node) || target.frame->caller || !value.node)
      return;
    if (wantsShapes) {
      if (const auto *shape = target.node->attribute<PartialShape>("shape");
          shape && isRestored(value) && !value.isReshaped)
        shapes[{value.node, value.index}] = *shape;
      return;
    }
    if (value.node->op == "Restore" || value.node->op == "RestoreSlice")
      fail(Fault::Unsupported, "it reads the checkpoint format of TensorFlow 0.11 and before; "
                               "save the model again with SaverDef.V2");
    if (isRestored(value))
      restored.variables[target.node->name] = savedValueOf(value);
  }

  void visitImport(const Node &import, const Frame &frame) {
    Origin table = originOf(import.inputs[0], frame);
    Origin keys = originOf(import.inputs[1], frame), values = originOf(import.inputs[2], frame);
    if (!wantsShapes && table.node && !table.frame->caller && isRestored(keys) &&
        isRestored(values))
      restored.tables[table.node->name] = {savedValueOf(keys), savedValueOf(values)};
  }

  static bool isRestored(const Origin &value) {
    return value.node && value.node->op == "RestoreV2" && value.node->inputs.size() == 3;
  }

  SavedValue savedValueOf(const Origin &value) {
    return {stringOperand(value, 1), stringOperand(value, 2), value.isReshaped};
  }

  /// Looks through arguments, and through ops that pass their elements on unchanged.
  Origin originOf(const Edge &start, const Frame &startFrame) {
    const Edge *edge = &start;
    const Frame *frame = &startFrame;
    bool isReshaped = false;
    while (true) {
      spend(1);
      auto argument = frame->arguments.find(edge->node);
      if (edge->output.empty() && argument != frame->arguments.end()) {
        edge = argument->second;
        frame = frame->caller;
        continue;
      }
      auto found = frame->nodes.find(edge->node);
      if (found == frame->nodes.end())
        return {};
      const Node &node = found->second;
      bool forwards = node.op == "Identity" || node.op == "RefIdentity" || node.op == "IdentityN" ||
                      node.op == "Reshape";
      if (!forwards || edge->index >= std::ssize(node.inputs))
        return {&node, edge->index, frame, isReshaped};
      isReshaped |= node.op == "Reshape";
      edge = &node.inputs[edge->index];
    }
  }

  /// The element of a RestoreV2's list of keys or of slices that belongs to the output `result`.
  std::string stringOperand(const Origin &result, size_t operand) {
    const Node *list = originOf(result.node->inputs[operand], *result.frame).node;
    const auto *proto = list ? list->attribute<TensorProto>("value") : nullptr;
    if (!proto || list->op != "Const" || proto->type.dtype() != DType::String)
      fail(Fault::Unsupported, "node '{}' does not list its tensors in constants",
           result.node->name);
    if (result.index >= elementCount(proto->shape))
      fail(Fault::Model, "node '{}' has no output {}", result.node->name, result.index);

    auto [place, isNew] = decoded.try_emplace(proto);
    if (isNew) {
      place->second = proto->isSplat ? proto->decodeFirst() : proto->decode();
      for (const std::string &element : place->second.elements<std::string>())
        spendBytes(sizeOf(DType::String) + element.size());
    }
    const auto &element = place->second.elements<std::string>()[proto->isSplat ? 0 : result.index];
    spendBytes(element.size());
    return element;
  }

  void spend(int64_t steps) {
    if ((stepsLeft -= steps) < 0)
      fail(Fault::Model, "it has a cycle, or far too many steps");
  }

  void spendBytes(size_t bytes) {
    if ((keyBytesLeft -= static_cast<int64_t>(bytes)) < 0)
      fail(Fault::Model, "its checkpoint keys are far too long");
  }

  const Graph &graph;
  bool wantsShapes = false;
  Restored restored;
  RestoredShapes shapes;
  std::unordered_map<const TensorProto *, Tensor> decoded;
  int64_t stepsLeft = maxSteps;
  int64_t keyBytesLeft = maxKeyBytes;
};

} // namespace

bool isVariable(const Node &node) {
  return node.op == "VarHandleOp" || node.op == "VariableV2" || node.op == "Variable";
}

const Function *calleeOf(const Node &node, const Graph &graph) {
  const auto *named = node.op == "PartitionedCall" || node.op == "StatefulPartitionedCall"
                          ? node.attribute<FunctionName>("f")
                          : nullptr;
  auto found = graph.functions.find(named ? named->name : node.op);
  return found == graph.functions.end() ? nullptr : &found->second;
}

RestoredShapes traceRestoredShapes(const Graph &graph) { return Tracer(graph).traceShapes(); }

Restored traceRestoreOp(const Graph &graph, std::string_view restoreOp) {
  auto trace = [&] {
    auto found = graph.nodes.find(Edge::parse(restoreOp).node);
    if (found == graph.nodes.end())
      fail(Fault::Model, "the graph has no such node");
    return Tracer(graph).trace(found->second);
  };
  return withContext(trace, "restore op '{}'", restoreOp);
}

} // namespace headrace::formats
