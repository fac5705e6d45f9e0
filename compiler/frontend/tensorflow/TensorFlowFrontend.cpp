#include "compiler/frontend/tensorflow/TensorFlowFrontend.h"

#include "compiler/frontend/Workspace.h"
#include "compiler/frontend/tensorflow/Passes.h"
#include "compiler/frontend/tensorflow/import/Describe.h"
#include "compiler/frontend/tensorflow/import/Import.h"
#include "compiler/frontend/tensorflow/import/Weights.h"
#include "compiler/frontend/tensorflow/placement/ClusterFuncVariables.h"
#include "compiler/ir/PassRunner.h"
#include "compiler/transforms/Passes.h"
#include "runtime/checkpoint/ModelFolder.h"
#include "runtime/core/Hash.h"

#include "mlir/Transforms/Passes.h"

namespace headrace {
namespace {

PipelineStage flatteningStage(ArrayRef<std::string> oplist, bool writesInRegions = false) {
  PipelineStage stage("tf-flatten");
  stage.add(createInlineCalls(), createSymbolDCEPass(), createFormTpuClusters(),
            createFormRegions(), createLowerDatasets(), createSymbolDCEPass(), createMergeIfOps());
  // Marking goes by element types, which lifted variables lack until composites are split.
  stage.add(createMarkHostOps({.oplist = llvm::to_vector(oplist)}), createInlineTpuClusters());
  stage.add(createDecomposeUpdates(), createFreezeVariables(),
            createLiftVariables({.inRegions = writesInRegions}));
  return stage;
}

PipelineStage loweringStage() {
  PipelineStage stage("tf-to-hr");
  stage.add(createSpecializeInputs(), createSplitComposites());
  return stage;
}

void registerTfDialects(DialectRegistry &registry) {
  registry.insert<tf::TfDialect, tf::TfDeviceDialect>();
  registerClusterFuncVariables(registry);
}

SavedState savedStateOf(const formats::SourceModel &source) {
  return {source.variables,    source.tables,
          source.otherEntries, source.file,
          source.folder,       fingerprint(source.fingerprint + source.folder->fingerprint()),
          source.signatureDefs};
}

class TensorFlowFrontend : public Frontend {
public:
  explicit TensorFlowFrontend(formats::SourceModel model) : model(std::move(model)) {}

  ModelInfo describe() const override {
    return describeModel(model, [&](const Signature &signature, const std::vector<bool> &fed,
                                    function_ref<void(ModuleOp)> inspect) {
      Workspace workspace(*this, /*threads=*/1);
      OwningOpRef<ModuleOp> module = import(signature, fed, {}, workspace.context);
      PassRunner(*module, stages({}, /*writesInRegions=*/false)).run(/*stagesLeft=*/1);
      inspect(*module);
    });
  }
  SavedState savedState() const override { return savedStateOf(model); }
  const Signature *initializer() const override {
    return model.initializer ? &*model.initializer : nullptr;
  }
  checkpoint::SavedTensor weight(std::string_view name, bool isVariable) const override {
    return findWeight(model, name, isVariable);
  }

  const std::string &fingerprint() const override { return model.fingerprint; }
  const Limits &limits() const override { return model.limits; }

  std::map<std::string_view, size_t> nodeCounts() const override {
    std::map<std::string_view, size_t> counts;
    auto count = [&](const formats::Nodes &nodes) {
      for (const auto &[name, node] : nodes)
        ++counts[node.op];
    };
    count(model.graph.nodes);
    for (const auto &[name, function] : model.graph.functions)
      count(function.nodes);
    return counts;
  }

  std::vector<std::filesystem::path> paths() const override {
    if (model.format == formats::SourceModel::Format::GraphDef)
      return {model.file};
    std::filesystem::path folder = model.file.parent_path();
    return {model.file, folder / "variables", folder / "assets"};
  }

  void registerDialects(DialectRegistry &registry) const override { registerTfDialects(registry); }

  OwningOpRef<ModuleOp> import(const Signature &signature, const std::vector<bool> &fed,
                               const std::set<std::string> &mutableVariables,
                               MLIRContext &context) const override {
    return importSignature(model, signature, llvm::to_vector_of<bool>(fed), mutableVariables,
                           context);
  }

  Pipeline stages(const std::vector<std::string> &oplist, bool writesInRegions) const override {
    Pipeline pipeline;
    pipeline.push_back(flatteningStage(oplist, writesInRegions));
    pipeline.push_back(loweringStage());
    return pipeline;
  }

private:
  formats::SourceModel model;
};

/// Lets a pass answer to the flag that TensorFlow's own tools have for its job.
void registerAlias(StringRef flag, std::unique_ptr<Pass> (*create)()) {
  PassPipelineRegistration<> registration(
      flag, "TensorFlow's name for --" + create()->getArgument().str(),
      [create](OpPassManager &manager) { manager.addPass(create()); });
}

struct FlatteningFlags : PassPipelineOptions<FlatteningFlags> {
  ListOption<std::string> oplist{*this, "oplist"};
  Option<bool> inRegions{*this, "in-regions", llvm::cl::init(false)};
};

void registerFrontendStages() {
  PassPipelineRegistration<FlatteningFlags> flattening(
      flatteningStage({}).name, "From an imported graph to one function of TensorFlow ops",
      [](OpPassManager &manager, const FlatteningFlags &flags) {
        flatteningStage(llvm::to_vector_of<std::string>(flags.oplist), flags.inRegions)
            .moveTo(manager);
      });
  PassPipelineRegistration<> lowering(
      loweringStage().name, "From that function to primitives",
      [](OpPassManager &manager) { loweringStage().moveTo(manager); });
}

} // namespace

std::shared_ptr<const Frontend> openTensorFlowModel(const std::filesystem::path &path,
                                                    const FrontendOptions &options) {
  return std::make_shared<TensorFlowFrontend>(
      formats::readModel(path, {options.tags, options.fetch, options.init, options.limits,
                                options.mapFiles, options.feed}));
}

void registerTensorFlowFrontend(DialectRegistry &registry) {
  registerTfDialects(registry);
  registerTensorFlowPasses();
  registerAlias("tfrt-merge-tf-if-ops", createMergeIfOps);
  registerAlias("tf-mark-ops-for-outside-compilation",
                [] { return createMarkHostOps({.tensorflowMarks = true}); });
  registerAlias("tf-tpu-resource-read-for-write", createReadForWrite);
  registerFrontendStages();
}

} // namespace headrace
