#include "compiler/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_PARTITION
#include "Passes.h.inc"

namespace {

struct Partition : HeadracePass<impl::PartitionBase<Partition>> {
  using HeadracePass::HeadracePass;
  void transform() override { fail(Fault::Unsupported, "this pass is not written yet"); }
};

} // namespace
} // namespace headrace
