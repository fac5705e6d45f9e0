#include "compiler/codegen/fusion/Groups.h"

namespace headrace {

#define GEN_PASS_DEF_FUSEPRIMITIVES
#include "Passes.h.inc"

unsigned costOf(Operation *op) {
  if (isa<hr::ElementwiseOp>(op))
    return traitsOf(hr::functionOf(op)).cost;
  if (isa<hr::ScanOp, hr::RandomBitsOp>(op))
    return 24;
  return isa<hr::GatherOp>(op) ? 4 : isa<hr::ReduceOp>(op) ? 1 : 0;
}

namespace {

struct FusePrimitives : HeadracePass<impl::FusePrimitivesBase<FusePrimitives>> {
  void transform() override {
    for (tf::ClusterOp cluster : collect<tf::ClusterOp>(getOperation())) {
      groupEpilogues(*cluster.getBody());
      groupReductions(*cluster.getBody());
      groupProducers(*cluster.getBody());
    }
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace headrace
