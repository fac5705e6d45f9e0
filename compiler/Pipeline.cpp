#include "compiler/Pipeline.h"

#include "runtime/core/File.h"

#include "mlir/Transforms/Passes.h"

namespace headrace {
namespace {

template <typename... Pointers>
void add(Passes &passes, Pointers... more) {
  (passes.push_back(std::move(more)), ...);
}

} // namespace

Passes flatteningPasses() {
  Passes passes;
  add(passes, createInlineCalls(), createSymbolDCEPass(), createFormTpuClusters(),
      createMergeIfOps(), createFormRegions(), createSymbolDCEPass(), createMergeIfOps());
  // Marking goes by element types, which lifted variables lack until composites are split.
  add(passes, createSoftPlace(), createMarkHostOps(), createExtractHostOps());
  add(passes, createDecomposeUpdates(), createFreezeVariables(), createLiftVariables());
  return passes;
}

Passes graphPasses(const PipelineOptions &options) {
  Passes passes;
  add(passes, createSplitComposites());
  if (!options.reference) {
    add(passes, createSimplifySizes({.speculate = options.speculate}), createCSEPass());
    // Loops come before sharding, so that what leaves one takes its collectives along.
    add(passes, createCountTrips(), createGrowInPlace(), createHoistInvariants(),
        createHoistProducts(), createSinkProducts(), createHoistInvariants());
    add(passes, createSimplifyPrimitives(), createFoldScales());
  }
  if (options.shards)
    add(passes, createPropagateLayouts(), createPartition(), createCSEPass(),
        createOptimizeCollectives(options.collectives));
  return passes;
}

std::unique_ptr<Pass> offloadingPass(const PipelineOptions &options) {
  return createOffloadClusters({options.clustering.minClusterSize, options.clustering.oplist});
}

Passes compilingPasses(const PipelineOptions &options) {
  Passes passes = graphPasses(options);
  if (options.reference) {
    add(passes, createAssignBuffers());
    return passes;
  }
  if (options.offloads)
    add(passes, offloadingPass(options));
  add(passes, createPushStrides(), createMergeProducts());
  add(passes, createFormClusters(options.clustering), createMarkReplicas(), createReadForWrite());
  // Kernels, and the buffers between them.
  add(passes, createPrepareProducts(), createPackInvariants(), createSplitReductions(),
      createFusePrimitives(), createOutlineKernels(), createAssignBuffers(), createAliasVariables(),
      createForwardBuffers(), createRemoveCopies());
  // Each kernel's loops.
  add(passes, createTileReductions(), createFuseFills(), createPlaceTemporaries(),
      createScalarizeOperands(), createTileElementwise(), createPeelLoops(), createVectorizeTiles(),
      createDistributeLoops());
  // Its vectors.
  add(passes, createLegalizeBooleans(), createLowerMultiReductions(), createApproximateMath(),
      createSelectArithmetic(), createCSEPass());
  return passes;
}

PassRunner::PassRunner(ModuleOp module, std::filesystem::path dumpFolder)
    : module(module), dumpFolder(std::move(dumpFolder)) {
  note("import");
}

void PassRunner::run(PassManager &manager) {
  std::optional<Error> error;
  ScopedDiagnosticHandler handler(module.getContext(), [&](Diagnostic &diagnostic) {
    if (!error && diagnostic.getSeverity() == DiagnosticSeverity::Error)
      error = Error(faultOf(diagnostic), diagnostic.str());
  });
  if (failed(manager.run(module)))
    throw error.value_or(Error(Fault::Internal, "a pass failed without saying why"));
}

void PassRunner::run(Passes passes) {
  // Function passes that follow each other run as one, on several functions at a time.
  PassManager manager(module.getContext(), ModuleOp::getOperationName(),
                      PassManager::Nesting::Implicit);
  for (std::unique_ptr<Pass> &pass : passes) {
    StringRef name = pass->getArgument();
    if (name == "cse")
      manager.addNestedPass<func::FuncOp>(std::move(pass));
    else
      manager.addPass(std::move(pass));
    if (dumpFolder.empty() && &pass != &passes.back())
      continue;
    run(manager);
    manager.clear();
    note(name);
  }
}

void PassRunner::runOnParts(std::unique_ptr<Pass> pass) {
  StringRef name = pass->getArgument();
  PassManager manager(module.getContext(), ModuleOp::getOperationName());
  manager.addNestedPass<ModuleOp>(std::move(pass));
  run(manager);
  note(name);
}

void PassRunner::note(StringRef step) {
  if (dumpFolder.empty())
    return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream);
  if (text == lastDump)
    return;
  // Numbering goes on after what is there, since one model may be compiled several times.
  std::filesystem::create_directories(dumpFolder);
  auto count = std::distance(std::filesystem::directory_iterator(dumpFolder), {});
  std::string_view pieces[] = {text};
  writeAtomically(dumpFolder / fmt::format("{:03}-{}.mlir", count, step.str()), pieces);
  lastDump = std::move(text);
}

} // namespace headrace
