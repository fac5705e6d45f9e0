#include "compiler/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_ALIASVARIABLES
#include "Passes.h.inc"

namespace {

struct AliasVariables : HeadracePass<impl::AliasVariablesBase<AliasVariables>> {
  void transform() override { fail(Fault::Unsupported, "this pass is not written yet"); }
};

} // namespace
} // namespace headrace
