#include "compiler/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_FORMTPUCLUSTERS
#include "Passes.h.inc"

namespace {

struct FormTpuClusters : HeadracePass<impl::FormTpuClustersBase<FormTpuClusters>> {
  void transform() override { fail(Fault::Unsupported, "this pass is not written yet"); }
};

} // namespace
} // namespace headrace
