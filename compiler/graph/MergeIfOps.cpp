#include "compiler/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_MERGEIFOPS
#include "Passes.h.inc"

namespace {

struct MergeIfOps : HeadracePass<impl::MergeIfOpsBase<MergeIfOps>> {
  void transform() override { fail(Fault::Unsupported, "this pass is not written yet"); }
};

} // namespace
} // namespace headrace
