#include "compiler/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_EXTRACTHOSTOPS
#include "Passes.h.inc"

namespace {

struct ExtractHostOps : HeadracePass<impl::ExtractHostOpsBase<ExtractHostOps>> {
  void transform() override { fail(Fault::Unsupported, "this pass is not written yet"); }
};

} // namespace
} // namespace headrace
