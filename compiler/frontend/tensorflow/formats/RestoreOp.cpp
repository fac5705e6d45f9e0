// Finds each variable's checkpoint key by tracing the graph's restore op, without running it. Both
// operands of every assignment are followed back through calls and copies:
//
//   AssignVariableOp(w, Identity(RestoreV2(keys = ["a", "b"]):1))    gives w the key "b"

#include "compiler/frontend/tensorflow/formats/RestoreOp.h"

#include "compiler/frontend/tensorflow/formats/TableNames.h"
#include "runtime/core/Error.h"

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <unordered_set>

namespace headrace::formats {
namespace {

/// Bounds on the tracing. Real savers stay far below them; they stop a graph that has a cycle, or
/// whose nested calls multiply.
constexpr int maxCallDepth = 32;
constexpr int64_t maxSteps = int64_t{1} << 24;
constexpr int64_t stepsPerCall = 64;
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
    for (const Node *node : nodesNeededBy(graph, {&restoreOp.name, 1}))
      visit(*node, main);
    return std::move(restored);
  }

  const Node *traceResult(const Node &node) {
    try {
      return originOf({node.name}, {graph.nodes}).node;
    } catch (const Error &) {
      return nullptr;
    }
  }

private:
  void visit(const Node &node, const Frame &frame) {
    spend(1 + std::ssize(node.inputs));
    if ((node.op == "Assign" || node.op == "AssignVariableOp") && node.inputs.size() == 2)
      visitAssignment(node, frame);
    else if ((node.op.starts_with("LookupTableImport") ||
              node.op.starts_with("LookupTableInsert")) &&
             node.inputs.size() == 3 && !wantsShapes)
      visitTableWrite(node, frame);
    else if (const Function *callee = calleeOf(node, graph))
      visitCall(node, *callee, frame);
    returnedFrom.clear();
  }

  Frame enter(const Node &call, const Function &callee, const Frame &caller) {
    if (caller.depth == maxCallDepth)
      fail(Fault::Model, "its calls are nested more than {} deep", maxCallDepth);
    Frame frame{callee.nodes, &caller, {}, caller.depth + 1};
    for (size_t i = 0; i < std::min(call.inputs.size(), callee.arguments.size()); ++i)
      frame.arguments[callee.arguments[i].name] = &call.inputs[i];
    return frame;
  }

  void visitCall(const Node &call, const Function &callee, const Frame &caller) {
    Frame frame = enter(call, callee, caller);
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

  /// Records where a mutable table's keys and values are saved. Failing to trace them is an error,
  /// since the table would otherwise be silently empty.
  void visitTableWrite(const Node &write, const Frame &frame) {
    Origin handle = originOf(write.inputs[0], frame);
    const Node *table = handle.node;
    // A static table can be skipped, as using it fails if nothing has filled it.
    if (table && table->op.find("HashTable") != std::string::npos &&
        table->op.find("Mutable") == std::string::npos)
      return;
    Origin keys = originOf(write.inputs[1], frame), values = originOf(write.inputs[2], frame);
    if (!table || !table->op.starts_with("Mutable"))
      fail(Fault::Unsupported, "node '{}' restores a table that is chosen as the graph runs",
           write.name);
    if (!isRestored(keys) || !isRestored(values) || keys.isReshaped || values.isReshaped)
      fail(Fault::Unsupported,
           "node '{}' restores the table '{}' from values that it computes; Headrace takes a "
           "table's entries only as the checkpoint has them",
           write.name, tableLabelOf(*table));
    RestoredTable saved{savedValueOf(keys), savedValueOf(values)};
    for (const Edge &input : table->inputs) {
      const Node *key = originOf(input, *handle.frame).node;
      const auto *value =
          key && key->op == "Const" ? key->attribute<TensorProto>("value") : nullptr;
      if (!value)
        fail(Fault::Unsupported, "the dense table '{}' needs constant empty and deleted keys",
             tableLabelOf(*table));
      // Keys that are vectors are refused only in the signatures that use the table.
      if (!value->shape.empty())
        return;
      saved.vacantKeys.push_back(value->decode().copy());
    }
    if (const auto *shape = table->attribute<PartialShape>("value_shape"))
      saved.valueShape = shape->value_or(Shape());
    auto [place, isNew] = restored.tables.try_emplace(tableLabelOf(*table), saved);
    if (!isNew && place->second.keys.key != saved.keys.key)
      fail(Fault::Unsupported, "the table '{}' is restored from both '{}' and '{}'", place->first,
           place->second.keys.key, saved.keys.key);
  }

  static bool isRestored(const Origin &value) {
    return value.node && value.node->op == "RestoreV2" && value.node->inputs.size() == 3;
  }

  SavedValue savedValueOf(const Origin &value) {
    return {stringOperand(value, 1), stringOperand(value, 2), value.isReshaped};
  }

  /// Looks through arguments and results of calls, and through ops that pass their elements on
  /// unchanged.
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
      if (const Function *callee = calleeOf(node, graph)) {
        // Only a call by name has the function's own names for its outputs.
        auto named = std::ranges::find(callee->resultNames, edge->output);
        int64_t index = node.op == callee->name && !edge->output.empty()
                            ? named - callee->resultNames.begin()
                            : edge->index;
        if (index >= std::ssize(callee->results))
          return {};
        spend(stepsPerCall + std::ssize(node.inputs));
        frame = &returnedFrom.emplace_back(enter(node, *callee, *frame));
        edge = &callee->results[index];
        continue;
      }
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
  std::deque<Frame> returnedFrom; ///< Keeps alive the frames that an `Origin` may point to.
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

std::map<const Node *, std::string> traceCreators(const Graph &graph) {
  std::map<const Node *, std::string> creators;
  Tracer tracer(graph);
  for (const auto &[name, node] : graph.nodes)
    if (const Node *origin = node.inputs.empty() ? tracer.traceResult(node) : nullptr)
      creators.emplace(origin, name);
  return creators;
}

std::vector<const Node *> nodesNeededBy(const Graph &graph, std::span<const std::string> targets) {
  std::vector<const Node *> needed;
  std::unordered_set<const Node *> seen;
  auto reach = [&](const std::string &name) {
    auto found = graph.nodes.find(name);
    if (found != graph.nodes.end() && seen.insert(&found->second).second)
      needed.push_back(&found->second);
  };
  std::ranges::for_each(targets, reach);
  for (size_t next = 0; next < needed.size();) {
    const Node &node = *needed[next++];
    for (const Edge &input : node.inputs)
      reach(input.node);
    std::ranges::for_each(node.controlInputs, reach);
  }
  return needed;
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
