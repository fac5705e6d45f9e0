#include "compiler/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_OPTIMIZECOLLECTIVES
#include "Passes.h.inc"

namespace {

struct OptimizeCollectives : HeadracePass<impl::OptimizeCollectivesBase<OptimizeCollectives>> {
  using HeadracePass::HeadracePass;
  void transform() override { fail(Fault::Unsupported, "this pass is not written yet"); }
};

} // namespace
} // namespace headrace
