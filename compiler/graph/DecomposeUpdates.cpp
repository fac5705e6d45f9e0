#include "compiler/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_DECOMPOSEUPDATES
#include "Passes.h.inc"

namespace {

struct DecomposeUpdates : HeadracePass<impl::DecomposeUpdatesBase<DecomposeUpdates>> {
  void transform() override { fail(Fault::Unsupported, "this pass is not written yet"); }
};

} // namespace
} // namespace headrace
