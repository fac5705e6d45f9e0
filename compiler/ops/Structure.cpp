// Ops that compute nothing: constants, inputs, calls and variables.

#include "compiler/ops/OpTable.h"

namespace headrace {
namespace {

Results forward(const TfOp &op) {
  Results results;
  for (size_t index = 0; index < op.operandCount(); ++index)
    results.push_back(op[index]);
  return results;
}

Array constant(const TfOp &op) {
  auto value = dyn_cast<DenseElementsAttr>(op.attribute("value"));
  if (!value)
    fail(Fault::Model, "its attribute 'value' is not a tensor of numbers");
  auto create = [&](DenseElementsAttr elements) {
    return Array(op.builder(), op.builder().constant(toTensor(elements)));
  };
  if (!value.isSplat() || value.getNumElements() <= largestInlineConstant)
    return create(value);
  return broadcastTo(create(value.resizeSplat(value.getType().clone(ArrayRef<int64_t>()))),
                     Sizes(value.getType().getShape()));
}

Results unfed(const TfOp &) { fail(Fault::Model, "the signature does not feed this placeholder"); }

Results unsaved(const TfOp &) { fail(Fault::Model, "the variable has no value in the checkpoint"); }

OpDefs structuralOps() {
  return {
      {"Const", "-> output:dtype", constant},
      {"Placeholder", "-> output:dtype", unfed},
      {"PlaceholderWithDefault", "input -> output:dtype", forward},
      {"NoOp", "->", forward},
      {"Identity", "input -> output:T", forward},
      {"IdentityN", "input* -> output:T", forward},
      {"Snapshot", "input -> output:T", forward},
      {"StopGradient", "input -> output:T", forward},
      {"PreventGradient", "input -> output:T", forward},

      {"PartitionedCall", "args* -> output:Tout", nullptr},
      {"StatefulPartitionedCall", "args* -> output:Tout", nullptr, {}, Effect::Writes},

      // By the time of the rewrites, a frozen variable's handle has become its value.
      {"VarHandleOp", "-> resource:resource", unsaved},
      {"Variable", "-> ref:dtype", unsaved, {}, Effect::Reads},
      {"VariableV2", "-> ref:dtype", unsaved, {}, Effect::Reads},
      {"ReadVariableOp", "resource -> value:dtype", forward, {}, Effect::Reads},
  };
}

const OpFamily family(Tier::Elementwise, structuralOps);

} // namespace
} // namespace headrace
