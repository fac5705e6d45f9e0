// Control flow. None of these has a rewrite: `form-regions` replaces the ops that name functions.

#include "compiler/ops/OpTable.h"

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
      // Batching calls together changes no answer.
      {"BatchFunction",
       "in_tensors*, captured_tensors* -> out_tensors:Tout",
       nullptr,
       {},
       Effect::Writes},
  };
}

const OpFamily family(Tier::Elementwise, controlOps);

} // namespace
} // namespace headrace
