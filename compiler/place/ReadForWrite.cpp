#include "compiler/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_READFORWRITE
#include "Passes.h.inc"

namespace {

struct ReadForWrite : HeadracePass<impl::ReadForWriteBase<ReadForWrite>> {
  void transform() override { fail(Fault::Unsupported, "this pass is not written yet"); }
};

} // namespace
} // namespace headrace
