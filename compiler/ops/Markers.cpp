// What a graph for a TPU or for XLA says about placement. `form-tpu-clusters` removes the ops that
// have no rewrite.

#include "compiler/ops/OpTable.h"

namespace headrace {
namespace {

Results needsEmbeddingHardware(const TfOp &) {
  fail(Fault::Unsupported, "it needs a TPU's embedding hardware");
}

/// With one device and one replica, a value is its own only shard and its own sum.
Array unchanged(const TfOp &op) { return op[0]; }

OpDefs markerOps() {
  return {
      {"XlaSharding", "input -> output:T", unchanged},
      {"Relayout", "input -> output:T", unchanged},
      {"RelayoutLike", "input, layout_input? -> output:T", unchanged},
      {"CopyToMesh", "input -> output:T", unchanged},
      {"CopyToMeshGrad", "input, forward_input? -> output:T", unchanged},
      {"CrossReplicaSum", "input, group_assignment -> output:T", unchanged},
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
