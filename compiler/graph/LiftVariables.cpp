#include "compiler/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_LIFTVARIABLES
#include "Passes.h.inc"

namespace {

struct LiftVariables : HeadracePass<impl::LiftVariablesBase<LiftVariables>> {
  void transform() override { fail(Fault::Unsupported, "this pass is not written yet"); }
};

} // namespace
} // namespace headrace
