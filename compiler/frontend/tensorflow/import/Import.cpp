// Imports a signature in three steps: `prune` finds the nodes and functions that it needs,
// `functionalizeControlFlow` turns TensorFlow 1's control flow into If and While, and
// `FunctionImporter` makes one generic `tf` op of each node. Only element types are known here;
// shapes come later.

#include "compiler/frontend/tensorflow/import/Import.h"

#include "compiler/frontend/stablehlo/StableHlo.h"
#include "compiler/frontend/tensorflow/flatten/CallSites.h"
#include "compiler/frontend/tensorflow/flatten/VariableOps.h"
#include "compiler/frontend/tensorflow/formats/RestoreOp.h"
#include "compiler/frontend/tensorflow/import/Calls.h"
#include "compiler/frontend/tensorflow/import/Functionalize.h"
#include "compiler/frontend/tensorflow/import/NodeResults.h"
#include "compiler/frontend/tensorflow/import/Prune.h"
#include "compiler/frontend/tensorflow/import/Weights.h"
#include "compiler/frontend/tensorflow/ops/OpTable.h"
#include "compiler/frontend/tensorflow/placement/ShardingSpecs.h"
#include "compiler/graphdef/Resources.h"
#include "runtime/checkpoint/QuantizedTypes.h"

namespace headrace {
namespace {

using formats::Node;

constexpr std::array<std::string_view, 4> meaningfulAnnotations = {
    tf::outsideCompilationAttr, "_tpu_replicate", "_replication_info", shardingAttr};

/// The value of a Const that becomes a weight, which the IR refers to only by name. Null for any
/// other node.
const formats::TensorProto *weightOf(const Node &node) {
  const auto *tensor = node.op == "Const" ? node.attribute<formats::TensorProto>("value") : nullptr;
  bool isWeight =
      tensor && (tensor->type.dtype() == DType::String ||
                 (!tensor->isSplat && elementCount(tensor->shape) > largestInlineConstant));
  return isWeight ? tensor : nullptr;
}

/// Limits the bytes that the weights expand to. A TensorProto repeats its last listed value to fill
/// its shape, so a tiny file could otherwise ask for any amount of memory.
void limitRepetition(const PrunedGraph &pruned, const Limits &limits) {
  uint64_t bytes = 0;
  pruned.forEachNode([&](const Node &node) {
    auto count = [&] {
      if (const formats::TensorProto *tensor = weightOf(node))
        bytes = llvm::SaturatingAdd(bytes, tensor->repeatedBytes());
      enforceLimit(limits, &Limits::constantBytes, bytes, "constants expand to more bytes than");
    };
    withContext(count, "node '{}' ({})", node.name, node.op);
  });
}

/// Whether `node` is a stateful random op.
bool drawsNumbers(const Node &node) {
  const OpDef *definition = findOp(node.op);
  return definition && definition->defaultOf("seed2") && definition->effect == Effect::Writes;
}

/// Marks each stateful random op, and each call that may lead to one, with a `CallSite`. After
/// inlining, those marks give each copy of the op a counter of its own.
class SiteMarker {
public:
  SiteMarker(const formats::Graph &graph, const Signature &signature, const PrunedGraph &pruned)
      : graph(graph), signature(signature.name) {
    pruned.forEachNode([&](const Node &node) {
      isNeeded |= drawsNumbers(node);
      const auto *count = node.attribute<int64_t>("num_replicas");
      if (const std::string *cluster = clusterOf(node);
          cluster && count && node.op == "TPUReplicateMetadata")
        replicasOfCluster[*cluster] = std::max<int64_t>(*count, 1);
    });
  }

  void mark(std::string_view function, const Node &node, Operation *op) const {
    if (!isNeeded || (!drawsNumbers(node) && calleesOf(node, graph).empty()))
      return;
    mlir::Builder attributes(op);
    CallSite marks{.replicas = attributes.getI64IntegerAttr(replicasOf(node))};
    if (drawsNumbers(node) || inlinesCallees(node, graph))
      marks.site = attributes.getI64IntegerAttr(static_cast<int64_t>(
          llvm::xxh3_64bits(fmt::format("{}:{}:{}", signature, function, node.name))));
    marks.applyTo(op);
  }

private:
  static const std::string *clusterOf(const Node &node) {
    const auto *name = node.attribute<std::string>("_tpu_replicate");
    return name ? name : node.attribute<std::string>("_replication_info");
  }

  int64_t replicasOf(const Node &node) const {
    auto isSet = [&](std::string_view key) {
      const auto *seed = node.attribute<int64_t>(key);
      return seed && *seed != 0;
    };
    // On the host, TensorFlow runs a separate kernel for each replica. If they are seeded, they all
    // draw the same numbers.
    if (node.attributes.contains(std::string_view(tf::outsideCompilationAttr)) &&
        (isSet("seed") || isSet("seed2")))
      return 1;
    const std::string *cluster = clusterOf(node);
    auto found = cluster ? replicasOfCluster.find(*cluster) : replicasOfCluster.end();
    return found == replicasOfCluster.end() ? CallSite::inheritedReplicas : found->second;
  }

  const formats::Graph &graph;
  std::string_view signature;
  bool isNeeded = false;
  std::map<std::string, int64_t> replicasOfCluster;
};

/// Fills one function of the module.
class FunctionImporter {
public:
  /// `name` says where the nodes are from: a function of the model's library, or if it is empty,
  /// the main graph.
  FunctionImporter(const formats::SourceModel &model, const SiteMarker &sites, ModuleOp module,
                   std::string_view name)
      : model(model), sites(sites), name(name), builder(OpBuilder::atBlockEnd(module.getBody())) {}

  void import(const Body &body) {
    auto function = func::FuncOp::create(builder, builder.getUnknownLoc(),
                                         body.name.empty() ? entryName.str() : symbolOf(body.name),
                                         builder.getFunctionType({}, {}));
    if (!body.name.empty())
      function.setPrivate();
    builder.setInsertionPointToEnd(function.addEntryBlock());
    for (const auto &[tensor, dtype] : body.arguments)
      given[tensor] = function.front().addArgument(typeFor(dtype), builder.getUnknownLoc());
    if (body.name.empty())
      pinInputs(body);
    for (const Node *node : body.nodes)
      withContext(
          [&] {
            importNode(*node);
            for (auto [index, value] : llvm::enumerate(imported.at(node->name).values))
              value = pin(value, *node, index);
          },
          "node '{}' ({})", node->name, node->op);
    SmallVector<Value> values = lookUp(body.results);
    func::ReturnOp::create(builder, builder.getUnknownLoc(), values);
    function.setType(builder.getFunctionType(function.front().getArgumentTypes(),
                                             ValueRange(values).getTypes()));
  }

private:
  struct Imported {
    std::vector<NodeResult> results;
    SmallVector<Value, 1> values;
  };

  Type typeFor(DType dtype) { return tensorTypeOf(dtype, std::nullopt, builder.getContext()); }

  Value lookUp(const formats::Edge &edge) {
    if (auto found = given.find(tensorName(edge)); found != given.end() && edge.output.empty())
      return found->second;
    const auto &[results, values] = imported.at(edge.node);
    return values[indexOf(edge, results)];
  }

  SmallVector<Value> lookUp(ArrayRef<formats::Edge> edges) {
    return llvm::map_to_vector(edges, [&](const formats::Edge &edge) { return lookUp(edge); });
  }

  void importNode(const Node &node) {
    MLIRContext *context = builder.getContext();
    Location location = nodeLocation(context, node.name, node.op);
    std::vector<NodeResult> results = resultsOf(node, model.graph);
    if (const formats::TensorProto *tensor = weightOf(node)) {
      Type type = tensorTypeOf(tensor->type.dtype(), tensor->shape, context);
      imported[node.name] = {
          results, {hr::WeightOp::create(builder, location, type, weightNameOf(name, node))}};
      return;
    }

    bool callsByName = model.graph.functions.contains(node.op);
    OperationState state(location, callsByName ? "tf.StatefulPartitionedCall" : "tf." + node.op);
    state.addOperands(lookUp(node.inputs));
    for (const NodeResult &result : results)
      state.addTypes(typeFor(result.dtype));
    importAttributes(node, state.attributes);
    if (const auto *module = node.attribute<std::string>("module");
        module && node.op == "XlaCallModule")
      state.attributes.set(forwardedAttr,
                           builder.getDenseI64ArrayAttr(xla::forwardedInputs(
                               *module, node.inputs.size(), results.size(), model.limits)));
    if (callsByName)
      state.attributes.set("f", FlatSymbolRefAttr::get(context, symbolOf(node.op)));
    Operation *op = builder.create(state);
    sites.mark(name, node, op);
    imported[node.name] = {results, op->getResults()};
  }

  /// If `node` has a sharding attribute, passes its result through an XlaSharding op. An attribute
  /// would be lost when the node is rewritten, but an op is not.
  Value pin(Value value, const Node &node, size_t result) {
    const auto *sharding = node.attribute<std::string>(shardingAttr);
    const OpDef *definition = findOp(node.op);
    // A TensorFlow 1 reference variable must reach its users directly, or they could not update it.
    bool mayBeReference = formats::isVariable(node) || node.op.starts_with("Ref") ||
                          (definition && definition->updatedCount() > 0);
    if (!sharding || node.op == "XlaSharding" || mayBeReference || !isIn(dtypeOf(value), Values))
      return value;
    NamedAttrList attributes;
    for (std::string_view key : meaningfulAnnotations)
      if (const auto *text = node.attribute<std::string>(key))
        attributes.append(key, builder.getStringAttr(*text));
    attributes.set(shardingAttr, builder.getStringAttr(shardingOfResult(*sharding, result)));
    return createNode(builder, nodeLocation(builder.getContext(), node.name, node.op),
                      "XlaSharding", value, typeFor(dtypeOf(value)), attributes)
        ->getResult(0);
  }

  void pinInputs(const Body &body) {
    for (const auto &[tensor, dtype] : body.arguments) {
      auto node = model.graph.nodes.find(std::string_view(StringRef(tensor).rsplit(':').first));
      if (node != model.graph.nodes.end() && node->second.op == "Placeholder")
        given[tensor] = pin(given[tensor], node->second, 0);
    }
  }

  void importAttributes(const Node &node, NamedAttrList &attributes) {
    MLIRContext *context = builder.getContext();
    for (const auto &[key, attribute] : node.attributes) {
      // Attributes that start with '_' are mostly hints to TensorFlow's runtime. MLIR would take a
      // name with a dot for a dialect's attribute.
      if (key.empty() || key.find('.') != std::string::npos ||
          (key.starts_with('_') && !llvm::is_contained(meaningfulAnnotations, key)))
        continue;
      // A module may hold all of the model's weights, so the IR has only its name.
      if (node.op == "XlaCallModule" && key == "module" && node.attribute<std::string>(key))
        attributes.append(key, builder.getStringAttr(moduleNameOf(name, node)));
      else if (Attribute value = toAttribute(attribute, context))
        attributes.append(key, value);
    }
    if (node.op == "SaveV2")
      refuseQuantizedTypes(node);
    if (formats::isVariable(node))
      nameVariable(node, attributes);
    if (!name.empty() &&
        (node.op.starts_with("MutableHashTable") || node.op.starts_with("MutableDenseHashTable")))
      nameTableOfFunction(node, attributes);
  }

  /// The IR has them as plain integers, and TensorFlow would not restore a checkpoint of those.
  static void refuseQuantizedTypes(const Node &save) {
    if (const auto *types = save.attribute<formats::Attribute::List>("dtypes"))
      for (const formats::Attribute &item : *types)
        if (const auto *type = std::get_if<formats::TypeCode>(&item.value);
            type && isQuantizedType(type->code))
          fail(Fault::Unsupported, "it saves a quantized type; use save_checkpoint instead");
  }

  /// Puts the function's name into that of an unshared table, since two functions may have nodes of
  /// the same name whose tables must stay apart.
  void nameTableOfFunction(const Node &node, NamedAttrList &attributes) {
    const auto *shared = node.attribute<std::string>("shared_name");
    const auto *sharesByNode = node.attribute<bool>("use_node_name_sharing");
    if ((!shared || shared->empty()) && !(sharesByNode && *sharesByNode))
      attributes.set("shared_name", builder.getStringAttr(fmt::format("{}/{}", name, node.name)));
  }

  void nameVariable(const Node &node, NamedAttrList &attributes) {
    std::string shared = formats::sharedNameOf(node);
    auto found = name.empty()
                     ? model.variableOfNode.find(node.name)
                     : llvm::find_if(model.variableOfNode, [&](const auto &entry) {
                         return formats::sharedNameOf(model.graph.nodes.at(entry.first)) == shared;
                       });
    if (found != model.variableOfNode.end()) {
      const formats::Variable &variable = model.variables[found->second];
      attributes.append(variableAttr, builder.getStringAttr(variable.name));
      if (!variable.read)
        attributes.append(startsEmptyAttr, builder.getUnitAttr());
      attributes.append(savedTypeAttr, TypeAttr::get(tensorTypeOf(variable.dtype, variable.shape,
                                                                  builder.getContext())));
    } else if (name.empty() || !formats::isAnonymous(node)) {
      // The checkpoint lacks this variable. The colon keeps its name apart from the saved ones.
      attributes.append(variableAttr, builder.getStringAttr(":" + shared));
    }
  }

  const formats::SourceModel &model;
  const SiteMarker &sites;
  std::string_view name;
  OpBuilder builder;
  llvm::StringMap<Value> given;
  std::unordered_map<std::string_view, Imported> imported;
};

void importBody(const formats::SourceModel &model, const SiteMarker &sites, ModuleOp module,
                const Body &body) {
  FunctionalBodies functional = functionalizeControlFlow(body, model.graph, model.limits);
  for (const Body &part : functional.bodies)
    FunctionImporter(model, sites, module, body.name).import(part);
}

} // namespace

OwningOpRef<ModuleOp> importSignature(const formats::SourceModel &model, const Signature &signature,
                                      ArrayRef<bool> fed,
                                      const std::set<std::string> &mutableVariables,
                                      MLIRContext &context) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  Body entry;
  std::set<std::string> fedTensors;
  for (auto [input, isFed] : llvm::zip_equal(signature.inputs, fed)) {
    entry.arguments.push_back({isFed ? input.tensor : "", input.dtype});
    if (isFed)
      fedTensors.insert(input.tensor);
  }

  PrunedGraph pruned = prune(model.graph, signature, fedTensors);
  if (std::string problem = describeUnsupported(pruned.unsupportedOps(model.graph));
      !problem.empty())
    throw Error(Fault::Unsupported, problem);
  if (pruned.cycle)
    fail(Fault::Model, "node '{}' depends on itself", pruned.cycle->name);
  limitRepetition(pruned, model.limits);

  entry.nodes = pruned.nodes;
  for (const TensorSpec &output : signature.outputs)
    entry.results.push_back(formats::Edge::parse(output.tensor));
  SiteMarker sites(model.graph, signature, pruned);
  importBody(model, sites, *module, entry);
  for (const auto &[function, nodes] : pruned.functions) {
    Body body{function->name, {}, nodes, function->results};
    for (const formats::Function::Argument &argument : function->arguments)
      body.arguments.push_back({tensorName({argument.name}), argument.type.dtype()});
    importBody(model, sites, *module, body);
  }
  module->walk([&](Operation *op) {
    if (auto name = op->getAttrOfType<StringAttr>(variableAttr);
        name && mutableVariables.contains(name.str()))
      op->setAttr(mutableAttr, UnitAttr::get(&context));
  });
  return module;
}

} // namespace headrace
