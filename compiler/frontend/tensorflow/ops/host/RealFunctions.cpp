// Special functions that iterate until they converge.

#include "compiler/frontend/tensorflow/ops/OpTable.h"

namespace headrace {
namespace {

Array onEachNumber(const TfOp &op) {
  SmallVector<Array> inputs = op.operands();
  requireType(op[0], Floats);
  Sizes shape;
  for (const Array &input : inputs) {
    requireSameType(op[0], input);
    shape = broadcastShape(op.builder(), shape, input.shape());
  }
  for (Array &input : inputs)
    input = broadcastTo(input, shape);
  return callHost(op.builder(), tf::nameOf(op.source()), inputs,
                  NamedAttribute("T", TypeAttr::get(typeOf(op[0].dtype(), op.builder().context()))),
                  HostResult(op[0].dtype(), shape))[0];
}

OpDefs realFunctionOps() {
  OpDefs rows = {{"Betainc", "a, b, x -> z:T", onEachNumber},
                 {"Zeta", "x, q -> z:T", onEachNumber},
                 {"RandomGammaGrad", "alpha, sample -> output:T", onEachNumber}};
  for (StringRef name : {"Igamma", "Igammac", "IgammaGradA", "Polygamma"})
    rows.emplace_back(name, "a, x -> z:T", onEachNumber);
  return rows;
}

const OpFamily realFunctionFamily(Tier::Host, realFunctionOps);

} // namespace
} // namespace headrace
