#include "compiler/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_FORMREGIONS
#include "Passes.h.inc"

namespace {

struct FormRegions : HeadracePass<impl::FormRegionsBase<FormRegions>> {
  void transform() override { fail(Fault::Unsupported, "this pass is not written yet"); }
};

} // namespace
} // namespace headrace
