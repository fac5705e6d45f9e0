#include "compiler/driver/Pipeline.h"

#include "compiler/backend/cpu/Passes.h"
#include "compiler/backend/stablehlo/Passes.h"
#include "compiler/shard/Passes.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Transforms/Passes.h"

namespace headrace {
namespace {

PipelineStage optimizingStage(const PipelineOptions &options) {
  PipelineStage stage("hr-optimize");
  // This comes before any guess about sizes, so that it also holds for the calls that fail one.
  if (!options.isExport)
    stage.add(createProveIndependentRows());
  stage.add(createSimplifySizes({.speculate = options.speculate}));
  stage.addOnEach<func::FuncOp>(createCSEPass());
  // Loops come before sharding, so that what leaves one takes its collectives along.
  stage.add(createCountIterations(), createGrowInPlace(), createHoistInvariants(),
            createHoistMatmuls(), createSinkMatmuls(), createHoistInvariants());
  // In low precision, a scale that is folded in joins the weights' own.
  bool foldsAll = options.isExport || options.codegen.precision != Precision::Float32;
  stage.add(createSimplifyPrimitives(), createFoldScales({.onlySmall = !foldsAll}));
  // Other runtimes have slow int32 convolutions, or none.
  if (!options.isExport && !options.codegen.usesDevice())
    stage.add(createUseQuantizedProducts());
  return stage;
}

PipelineStage precisionStage(const PipelineOptions &options) {
  PipelineStage stage("hr-precision");
  std::string precision(nameOf(options.codegen.precision));
  // A range that is found in the call would keep a slice or a stride from moving up.
  stage.add(createPushSlices(), createPushStrides(), createEqualizeWeights({precision}));
  if (options.probes == LayerProbes::Observers) {
    stage.add(createObserveLayers({precision}));
    return stage;
  }
  // Layers are measured one by one, and a mesh could not split merged weights.
  if (options.probes == LayerProbes::None && options.meshes.empty())
    stage.add(createMergeMatmuls());
  stage.add(createLowerPrecision({precision, options.calibration ? *options.calibration : "",
                                  options.probes == LayerProbes::Switches}));
  stage.addOnEach<func::FuncOp>(createCSEPass());
  return stage;
}

PipelineStage shardingStage(const PipelineOptions &options) {
  PipelineStage stage("hr-shard");
  bool isPortable = options.isExport || options.codegen.usesDevice();
  if (options.planning)
    stage.add(createChooseLayouts({options.planning->memory, isPortable}));
  stage.add(createPropagateLayouts({isPortable}),
            createPartition({isPortable, options.codegen.localIo && !options.isExport}));
  stage.addOnEach<func::FuncOp>(createCSEPass());
  stage.add(createOptimizeCollectives(
      {llvm::to_vector(options.codegen.disabledOptimizations), options.codegen.narrowGroup}));
  return stage;
}

PipelineStage clusteringStage(const PipelineOptions &options) {
  PipelineStage stage("hr-cluster");
  stage.add(createFlattenBranches(), createDissolveConcats(), createPushSlices());
  stage.add(createPushStrides(), createMergeMatmuls());
  stage.add(createFormClusters({options.codegen.minClusterSize}));
  return stage;
}

PipelineStage kernelStage(const PipelineOptions &options) {
  PipelineStage stage("cpu-kernels");
  stage.add(createPrepareMatmuls(), createFuseAttention());
  stage.add(createNarrowOperands(),
            createSelectSchedules({options.batchVaries, options.imagesVary}),
            createApplySchedules(), createGatherFromPanels());
  stage.add(createSplitReductions(), createFusePrimitives(), createOutlineKernels());
  return stage;
}

PipelineStage bufferStage(const PipelineOptions &options) {
  PipelineStage stage("cpu-buffers");
  auto isOn = [&](StringRef name) {
    return !llvm::is_contained(options.codegen.disabledOptimizations, name);
  };
  // Nothing uses the added reads until they have buffers, so no pass in between may erase dead ops.
  stage.add(createReadForWrite());
  if (!options.meshes.empty())
    stage.add(createOrderSteps({isOn("combine")}));
  stage.add(createAssignBuffers());
  if (!options.reference)
    stage.add(createAliasVariables(), createForwardBuffers(), createRemoveCopies());
  if (!options.meshes.empty() && isOn("overlap"))
    stage.add(createOverlapCollectives());
  return stage;
}

PipelineStage loopStage(const PipelineOptions &) {
  PipelineStage stage("cpu-loops");
  stage.add(createTileReductions(), createFuseFills(), createPlaceTemporaries(),
            createScalarizeOperands(), createTileElementwise(), createPeelLoops(),
            createVectorizeTiles(), createDistributeLoops());
  return stage;
}

PipelineStage vectorStage(const PipelineOptions &) {
  PipelineStage stage("cpu-vectors");
  stage.add(createLegalizeBooleans(), createLowerMultiReductions(), createApproximateMath(),
            createSelectArithmetic());
  stage.addOnEach<func::FuncOp>(createCSEPass());
  return stage;
}

PipelineStage emittingStage(const PipelineOptions &options) {
  PipelineStage stage("cpu-emit");
  stage.add(createEmitVariant({.plugin = options.codegen.plugin}));
  stage.addOnEach<ModuleOp>(createLowerToLlvm());
  stage.add(createLinkKernels());
  return stage;
}

/// `PipelineOptions` as `headrace-opt` takes them. Each stage reads those that concern it.
struct StageFlags : PassPipelineOptions<StageFlags> {
  Option<bool> speculate{*this, "speculate", llvm::cl::init(true)};
  ListOption<std::string> disabled{*this, "disable"};
  Option<unsigned> narrowGroup{*this, "narrow-group", llvm::cl::init(0)};
  Option<unsigned> minClusterSize{*this, "min-cluster-size", llvm::cl::init(1)};
  Option<std::string> plugin{*this, "plugin"};
  Option<std::string> precision{*this, "precision", llvm::cl::init("int8")};

  PipelineOptions options() const {
    PipelineOptions options;
    options.codegen = {.minClusterSize = minClusterSize,
                       .disabledOptimizations = {disabled.begin(), disabled.end()},
                       .narrowGroup = narrowGroup,
                       .plugin = plugin,
                       .precision =
                           precisionNamed(precision.getValue()).value_or(Precision::Float32)};
    options.speculate = speculate;
    return options;
  }
};

void registerStage(PipelineStage (*create)(const PipelineOptions &), StringRef description) {
  PassPipelineRegistration<StageFlags> registration(
      create({}).name, description, [create](OpPassManager &manager, const StageFlags &flags) {
        create(flags.options()).moveTo(manager);
      });
}

} // namespace

Pipeline graphStages(const PipelineOptions &options) {
  Pipeline pipeline;
  if (!options.reference)
    pipeline.push_back(optimizingStage(options));
  if (!options.reference && options.codegen.precision != Precision::Float32)
    pipeline.push_back(precisionStage(options));
  if (!options.meshes.empty())
    pipeline.push_back(shardingStage(options));
  return pipeline;
}

PipelineStage offloadingStage(const PipelineOptions &options) {
  PipelineStage stage("hr-offload");
  stage.add(createOffloadClusters({options.codegen.minClusterSize}));
  return stage;
}

Pipeline cpuStages(const PipelineOptions &options) {
  Pipeline pipeline;
  if (options.reference) {
    pipeline.push_back(bufferStage(options));
  } else {
    if (options.codegen.usesDevice())
      pipeline.push_back(offloadingStage(options));
    for (auto create : {clusteringStage, kernelStage, bufferStage, loopStage, vectorStage})
      pipeline.push_back(create(options));
  }
  pipeline.push_back(emittingStage(options));
  return pipeline;
}

void registerStages() {
  registerCSEPass();
  registerSymbolDCEPass();
  registerTransformPasses();
  registerShardPasses();
  registerCpuPasses();
  registerStableHloPasses();
  registerStage(optimizingStage, "Simplify sizes and primitives, and move work out of loops");
  registerStage(precisionStage, "Lower the precision of the layers that gain from it");
  registerStage(shardingStage, "Rewrite the function for one device of its mesh");
  registerStage(offloadingStage, "Hand what a PJRT device can compile to that device");
  registerStage(clusteringStage, "Choose what is compiled, and what is left to the host");
  registerStage(kernelStage, "Fuse each cluster's primitives into kernels of linalg ops");
  registerStage(bufferStage, "Give the tensors between kernels their buffers");
  registerStage(loopStage, "Tile and vectorize each kernel, and share it among tasks");
  registerStage(vectorStage, "Spell each kernel's vector arithmetic as the CPU does it best");
  registerStage(emittingStage, "Make a variant of the Program: its tables and its native code");
}

} // namespace headrace
