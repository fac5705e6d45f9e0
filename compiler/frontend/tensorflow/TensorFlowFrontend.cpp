#include "compiler/frontend/tensorflow/TensorFlowFrontend.h"

#include "compiler/frontend/Workspace.h"
#include "compiler/frontend/tensorflow/Passes.h"
#include "compiler/frontend/tensorflow/TensorFlowFiles.h"
#include "compiler/frontend/tensorflow/import/Describe.h"
#include "compiler/frontend/tensorflow/import/Import.h"
#include "compiler/frontend/tensorflow/placement/ClusterFuncVariables.h"
#include "compiler/ir/PassRunner.h"
#include "compiler/transforms/Passes.h"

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

const formats::SourceModel &sourceOf(const ModelFiles &model) {
  return dynamic_cast<const TensorFlowFiles &>(model).source;
}

class TensorFlowFrontend : public Frontend {
public:
  ModelInfo describe(const ModelFiles &model) const override {
    return describeModel(sourceOf(model), [&](const Signature &signature,
                                              const std::vector<bool> &fed,
                                              function_ref<void(ModuleOp)> inspect) {
      Workspace workspace(*this, model, /*threads=*/1);
      OwningOpRef<ModuleOp> module = import(model, signature, fed, {}, workspace.context);
      PassRunner(*module, stages({}, /*writesInRegions=*/false)).run(/*stagesLeft=*/1);
      inspect(*module);
    });
  }

  void registerDialects(DialectRegistry &registry) const override { registerTfDialects(registry); }

  OwningOpRef<ModuleOp> import(const ModelFiles &model, const Signature &signature,
                               const std::vector<bool> &fed,
                               const std::set<std::string> &mutableVariables,
                               MLIRContext &context) const override {
    return importSignature(sourceOf(model), signature, llvm::to_vector_of<bool>(fed),
                           mutableVariables, context);
  }

  Pipeline stages(const std::vector<std::string> &oplist, bool writesInRegions) const override {
    Pipeline pipeline;
    pipeline.push_back(flatteningStage(oplist, writesInRegions));
    pipeline.push_back(loweringStage());
    return pipeline;
  }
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

const Frontend &tensorFlowFrontend() {
  static const TensorFlowFrontend frontend;
  return frontend;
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
