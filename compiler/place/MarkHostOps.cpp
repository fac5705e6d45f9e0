#include "compiler/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_MARKHOSTOPS
#include "Passes.h.inc"

namespace {

struct MarkHostOps : HeadracePass<impl::MarkHostOpsBase<MarkHostOps>> {
  void transform() override { fail(Fault::Unsupported, "this pass is not written yet"); }
};

} // namespace
} // namespace headrace
