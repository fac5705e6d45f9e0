#include "compiler/builder/Builder.h"
#include "compiler/codegen/fusion/Groups.h"

namespace headrace {

#define GEN_PASS_DEF_FUSEPRIMITIVES
#include "Passes.h.inc"

namespace {

struct FusePrimitives : HeadracePass<impl::FusePrimitivesBase<FusePrimitives>> {
  void transform() override {
    GraphBuilder builder(getOperation().front());
    for (tf::ClusterOp cluster : collect<tf::ClusterOp>(getOperation())) {
      groupEpilogues(*cluster.getBody());
      splitConcatenations(*cluster.getBody(), builder);
      groupReductions(*cluster.getBody());
      groupProducers(*cluster.getBody());
      groupSiblings(*cluster.getBody());
      groupViews(*cluster.getBody());
      groupChains(*cluster.getBody());
    }
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace headrace
