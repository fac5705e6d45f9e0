#include "compiler/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_SOFTPLACE
#include "Passes.h.inc"

namespace {

struct SoftPlace : HeadracePass<impl::SoftPlaceBase<SoftPlace>> {
  void transform() override { fail(Fault::Unsupported, "this pass is not written yet"); }
};

} // namespace
} // namespace headrace
