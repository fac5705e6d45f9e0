#include "compiler/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_PROPAGATELAYOUTS
#include "Passes.h.inc"

namespace {

struct PropagateLayouts : HeadracePass<impl::PropagateLayoutsBase<PropagateLayouts>> {
  using HeadracePass::HeadracePass;
  void transform() override { fail(Fault::Unsupported, "this pass is not written yet"); }
};

} // namespace
} // namespace headrace
