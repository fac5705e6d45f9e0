// What a graph for a TPU or for XLA says about placement. `form-tpu-clusters` removes the ops that
// have no rewrite.

#include "compiler/ops/OpTable.h"

namespace headrace {
namespace {

Results needsEmbeddingHardware(const TfOp &) {
  fail(Fault::Unsupported, "it needs a TPU's embedding hardware");
}

OpDefs markerOps() {
  return {
      {"XlaSharding", "input -> output:T", [](const TfOp &op) { return op[0]; }},
      {"TPUReplicateMetadata", "->", nullptr},
      {"TPUReplicatedInput", "inputs* -> output:T", nullptr},
      {"TPUReplicatedOutput", "input -> outputs*num_replicas:T", nullptr},
      {"TPUPartitionedInput", "inputs* -> output:T", nullptr},
      {"TPUPartitionedInputV2", "inputs* -> output:T", nullptr},
      {"TPUPartitionedOutput", "inputs -> output*num_splits:T", nullptr},
      {"TPUPartitionedOutputV2", "inputs -> output*num_splits:T", nullptr},
      {"TPUCompilationResult", "-> output:string", nullptr},
      {"RecvTPUEmbeddingActivations",
       "-> outputs*num_outputs:float32",
       needsEmbeddingHardware,
       {},
       Effect::Writes},
      {"SendTPUEmbeddingGradients",
       "inputs*, learning_rates* ->",
       needsEmbeddingHardware,
       {},
       Effect::Writes},
  };
}

const OpFamily family(Tier::Elementwise, markerOps);

} // namespace
} // namespace headrace
