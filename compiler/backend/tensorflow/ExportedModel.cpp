#include "compiler/backend/tensorflow/ExportedModel.h"

#include "compiler/backend/cpu/emit/ProgramTables.h"
#include "compiler/backend/export/Export.h"
#include "compiler/backend/tensorflow/Exporter.h"
#include "compiler/backend/tensorflow/Legalize.h"
#include "compiler/ir/Entry.h"
#include "compiler/shard/Splits.h"
#include "runtime/core/Hash.h"
#include "runtime/executor/State.h"

namespace headrace::tf_export {
namespace {

/// The node names of a signature's inputs, outputs and targets. Callers rely on them, so they are
/// reserved before any other node is named.
struct Interface {
  Interface(const ExportedSignature &exported, Scope &graph, std::string prefix,
            bool keepsTensorNames)
      : prefix(std::move(prefix)) {
    std::map<std::string, std::string> claimed;
    for (const TensorSpec &input : exported.signature.inputs)
      claimed[input.name] = inputs.emplace_back(graph.claim(this->prefix + input.name));
    for (const TensorSpec &output : exported.signature.outputs) {
      if (!keepsTensorNames) {
        outputs.push_back({graph.claim(this->prefix + output.name)});
        continue;
      }
      formats::Edge &edge = outputs.emplace_back(formats::Edge::parse(output.tensor));
      auto [place, isNew] = claimed.try_emplace(edge.node);
      edge.node = isNew ? place->second = graph.claim(edge.node) : place->second;
    }
    for (const std::string &target : exported.signature.targets)
      targets.push_back(graph.claim(this->prefix + target));
  }

  std::string prefix;
  std::vector<std::string> inputs, targets;
  std::vector<formats::Edge> outputs;
};

class ModelExporter {
public:
  ModelExporter(const Export &work, ExportedModel &model) : work(work), model(model) {}

  void addSignature(const ExportedSignature &exported, const Interface &names) {
    if (!exported.meshes.empty() && runsDiffer(exported.meshes))
      fail(Fault::Unsupported, "a model is exported only for one mesh that has all the devices");
    exported.optimize(layouts,
                      [&](func::FuncOp function) { addFunction(exported, function, names); });
  }

  Library library;
  std::vector<std::string> roots;

private:
  void addFunction(const ExportedSignature &exported, func::FuncOp function,
                   const Interface &names) {
    SmallVector<InputPattern> patterns = inputPatternsOf(function->getParentOfType<ModuleOp>());
    legalize(function);
    pinLayouts(function);

    Signature &signature = model.signatures.emplace_back(exported.signature.name);
    Outputs inputs = addInputs(exported, patterns, names, signature), results;
    std::vector<std::string> effects;
    int32_t firstInstance = exported.meshes.empty() ? 0 : instanceKeyOf(function);
    for (int64_t device = 0; device < deviceCountOf(exported.meshes); ++device) {
      std::string prefix = names.prefix;
      if (!exported.meshes.empty()) {
        prefix += fmt::format("device_{}/", device);
        model.graph.device = model.store.device = fmt::format("/device:CPU:{}", device);
      }
      Exporter exporter({model.graph, model.store, library, exported.meshes, prefix, device,
                         work.storedValues(function, device), firstInstance});
      for (auto [argument, input] : llvm::zip(function.getArguments(), inputs))
        exporter.bind(argument, input);
      if (device == 0)
        requireSpecializedValues(exported, patterns, inputs, exporter);
      // Each device has the whole of every output.
      Outputs own = exporter.exportBlock(function.front());
      if (device == 0)
        results = own;
      llvm::append_range(effects, exporter.effects.all());
    }
    model.graph.device = model.store.device = "";

    ArrayRef<int64_t> varying = outputsOfVaryingRank(function);
    for (int64_t output : llvm::reverse(varying))
      results[output] = withRankOf(results.pop_back_val(), results[output],
                                   std::ssize(declaredShapeOf(function.getResultTypes()[output])));
    addOutputs(names, results, effects);
    for (auto [spec, edge, value] : llvm::zip(exported.signature.outputs, names.outputs,
                                              function.front().getTerminator()->getOperands()))
      signature.outputs.push_back({spec.name, fmt::format("{}:{}", edge.node, edge.index),
                                   spec.dtype, declaredShapeOf(value.getType())});
    for (int64_t output : varying)
      signature.outputs[output].shape.reset();
  }

  /// `padded`, which has `paddedRank`, with only as many of its last sizes as `empty` has rows.
  /// Each rank is a case, since Headrace could not load a reshape to a shape of unknown length.
  Output withRankOf(const Output &empty, const Output &padded, int64_t paddedRank) {
    Scope &graph = model.graph;
    Captures captures;
    SmallVector<formats::FunctionName> cases;
    for (int64_t rank = 0; rank <= paddedRank; ++rank) {
      Scope body(graph, captures);
      Output result = body.use(padded);
      if (rank < paddedRank)
        result = body.typed("Squeeze", result,
                            {Setting::list("squeeze_dims", axesBelow(paddedRank - rank))});
      cases.push_back(tf_export::addFunction(library, "rank", body.finish(result, {})));
    }
    Output shape = graph.typed("Shape", empty, {{"out_type", DType::Int32}});
    // That is [rank, 0].
    Output rank = graph.typed("Max", {shape, graph.integer(0, DType::Int32)});
    return graph.add("StatelessCase", {rank, padded},
                     {Setting::list("Tin", dtypesOf(padded)),
                      Setting::list("Tout", dtypesOf(padded)),
                      Setting::list("branches", cases)})[0];
  }

  /// Records the variables' layouts, so that later signatures shard them in the same way.
  void pinLayouts(func::FuncOp function) {
    for (Operation *op : collect(function)) {
      auto name = op->getAttrOfType<StringAttr>("variable");
      std::unique_ptr<format::LayoutT> layout = name ? blockLayoutOf(op) : nullptr;
      if (layout && name.str() != entropyVariable)
        layouts[name.str()] = {layout->mesh, layout->axes};
    }
  }

  /// TensorFlow remembers the shapes of each instance key for the whole process. Hash the IR, so
  /// that different exports use different keys.
  static int32_t instanceKeyOf(func::FuncOp function) {
    std::string text;
    llvm::raw_string_ostream(text) << *function->getParentOp();
    return static_cast<int32_t>(checksum(text) % (INT32_MAX / 2));
  }

  Outputs addInputs(const ExportedSignature &exported, ArrayRef<InputPattern> patterns,
                    const Interface &names, Signature &signature) {
    Outputs inputs(patterns.size());
    for (auto [index, spec, name] : llvm::enumerate(exported.signature.inputs, names.inputs)) {
      const InputPattern &pattern = patterns[index];
      if (pattern.isAbsent)
        continue;
      Settings settings = {{"dtype", spec.dtype}, {"shape", PartialShape(pattern.shape)}};
      inputs[index] = model.graph.addNode(name, "Placeholder", {}, settings).outputs.front();
      signature.inputs.push_back({spec.name, name + ":0", spec.dtype, pattern.shape});
      roots.push_back(name);
    }
    return inputs;
  }

  void requireSpecializedValues(const ExportedSignature &exported, ArrayRef<InputPattern> patterns,
                                ArrayRef<Output> inputs, Exporter &exporter) {
    Scope &graph = model.graph;
    for (auto [index, spec, pattern] : llvm::enumerate(exported.signature.inputs, patterns)) {
      if (!pattern.value)
        continue;
      Tensor given = toTensor(pattern.value);
      graph.origin = inputs[index].edge.node;
      Output same = graph.typed("Equal", {inputs[index], graph.constant(given)});
      Output axes = graph.integers(axesBelow(given.rank()), DType::Int32);
      exporter.require(
          graph.add("All", {same, axes}).front(),
          graph.text(fmt::format("input '{}' does not have the value that it was exported for",
                                 spec.name)));
    }
  }

  void addOutputs(const Interface &names, ArrayRef<Output> results, ArrayRef<std::string> effects) {
    // Outputs that shared a node keep their result numbers. Unused numbers get a copy as a filler.
    std::map<std::string, Outputs> nodes;
    for (auto [edge, result] : llvm::zip(names.outputs, results)) {
      Outputs &all = nodes[edge.node];
      all.resize(std::max<size_t>(all.size(), edge.index + 1), result);
      all[edge.index] = result;
    }
    for (const auto &[name, all] : nodes) {
      if (llvm::is_contained(roots, name))
        continue; // An input that is fetched.
      bool isOne = all.size() == 1;
      Setting types = isOne ? Setting("T", all[0].dtype) : Setting::list("T", dtypesOf(all));
      model.graph.addNode(name, isOne ? "Identity" : "IdentityN", all, {types}, effects);
      roots.push_back(name);
    }
    for (const std::string &name : names.targets)
      roots.push_back(model.graph.addNode(name, "NoOp", {}, {}, effects).name);
  }

  const Export &work;
  ExportedModel &model;
  LayoutsByName layouts;
};

} // namespace

ExportedModel::ExportedModel(const Export &work, NodeResultsOf results, bool isSavedModel)
    : graph(results), store(work, graph, isSavedModel) {
  bool keepsTensorNames = work.info.format == "graphdef";
  std::vector<Interface> interfaces;
  interfaces.reserve(work.signatures.size());
  for (const ExportedSignature &exported : work.signatures)
    interfaces.emplace_back(exported, graph,
                            work.signatures.size() > 1 ? exported.signature.name + "/" : "",
                            keepsTensorNames);
  initializer = graph.claim("init");

  ModelExporter exporter(work, *this);
  for (auto [exported, names] : llvm::zip(work.signatures, interfaces))
    withContext([&] { exporter.addSignature(exported, names); }, "signature '{}'",
                exported.signature.name);
  store.addInitializer(initializer);
  store.addSaver();

  std::vector<std::string> &roots = exporter.roots;
  roots.push_back(initializer);
  if (store.saver)
    roots.insert(roots.end(), {store.saver->save, store.saver->restore});
  for (const Store::Variable &variable : store.variables)
    roots.push_back(variable.snapshot);
  encoded = encodeGraph(graph.takeNodes(roots), exporter.library);
  if (encoded.size() > largestMessage)
    fail(Fault::Unsupported, "its graph takes more than the 2 GB that TensorFlow can read");
}

} // namespace headrace::tf_export
