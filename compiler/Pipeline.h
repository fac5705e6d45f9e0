/// The passes that a model goes through, in stages.
#pragma once

#include "compiler/Passes.h"

namespace headrace {

struct PipelineOptions {
  /// Guard that sizes which might broadcast are equal, where that makes for better code.
  bool speculate = true;
  /// Leave every primitive, as TensorFlow's ops give them, to the reference evaluator.
  bool reference = false;
  FormClustersOptions clustering;
  bool shards = false;
  OptimizeCollectivesOptions collectives;
  /// Hand the clusters to a PJRT device, and compile for the CPU only what that leaves.
  bool offloads = false;
};

/// A pass on the module, or on each of its functions.
using Passes = std::vector<std::unique_ptr<Pass>>;

/// From a module as it is imported, to one function of TensorFlow ops.
Passes flatteningPasses();

/// From that function, once its arguments have ranks, to optimized primitives that suit any device.
Passes graphPasses(const PipelineOptions &options);

/// From those primitives to a PJRT device's clusters, and what they leave to the host.
std::unique_ptr<Pass> offloadingPass(const PipelineOptions &options);

/// The graph's passes, and on from there to launches and their kernels.
Passes compilingPasses(const PipelineOptions &options);

/// Runs passes on a module, and turns their failures into `Error`s.
class PassRunner {
public:
  /// Unless `dumpFolder` is empty, it gets the IR after each pass that changes it.
  PassRunner(ModuleOp module, std::filesystem::path dumpFolder);

  void run(Passes passes);
  /// Runs `pass` on each of the modules in the module.
  void runOnParts(std::unique_ptr<Pass> pass);
  /// Dumps what `step`, which is no pass, has done.
  void note(StringRef step);

private:
  void run(PassManager &manager);

  ModuleOp module;
  std::filesystem::path dumpFolder;
  std::string lastDump;
};

} // namespace headrace
