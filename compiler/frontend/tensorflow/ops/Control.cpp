// Control flow. None of these has a rewrite: the importer raises TensorFlow 1's ops to If and
// While, and `form-regions` replaces those.

#include "compiler/frontend/tensorflow/ops/OpTable.h"

namespace headrace {
namespace {

OpDefs controlOps() {
  return {
      {"If", "cond, input* -> output:Tout", nullptr, {}, Effect::Writes},
      {"StatelessIf", "cond, input* -> output:Tout", nullptr},
      {"Case", "branch_index, input* -> output:Tout", nullptr, {}, Effect::Writes},
      {"StatelessCase", "branch_index, input* -> output:Tout", nullptr},
      {"While", "input* -> output:T", nullptr, {}, Effect::Writes},
      {"StatelessWhile", "input* -> output:T", nullptr},
      {"For", "start, limit, delta, input* -> output:T", nullptr, {}, Effect::Writes},
      // Batching calls together changes no answer.
      {"BatchFunction",
       "in_tensors*, captured_tensors* -> out_tensors:Tout",
       nullptr,
       {},
       Effect::Writes},

      {"Switch", "data, pred -> output_false:T, output_true:T", nullptr},
      {"RefSwitch", "data, pred -> output_false:T, output_true:T", nullptr},
      {"Merge", "inputs* -> output:T, value_index:int32", nullptr},
      {"RefMerge", "inputs* -> output:T, value_index:int32", nullptr},
      {"Enter", "data -> output:T", nullptr},
      {"RefEnter", "data -> output:T", nullptr},
      {"Exit", "data -> output:T", nullptr},
      {"RefExit", "data -> output:T", nullptr},
      {"NextIteration", "data -> output:T", nullptr},
      {"RefNextIteration", "data -> output:T", nullptr},
      {"RefIdentity", "input -> output:T", nullptr},
      {"LoopCond", "input -> output:bool", nullptr},
      {"ControlTrigger", "->", nullptr},
  };
}

const OpFamily controlFamily(Tier::Elementwise, controlOps);

} // namespace
} // namespace headrace
