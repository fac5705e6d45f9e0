#include "compiler/shard/LayoutGraph.h"
#include "compiler/shard/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_PROPAGATELAYOUTS
#include "ShardPasses.h.inc"

void propagateLayouts(func::FuncOp function, bool isPortable) {
  Splits splits(function, isPortable);
  LayoutGraph graph(function, splits);
  graph.propagate();
  graph.annotate();
}

namespace {

struct PropagateLayouts : HeadracePass<impl::PropagateLayoutsBase<PropagateLayouts>> {
  using HeadracePass::HeadracePass;

  void transform() override {
    if (!meshesOf(getOperation()).empty())
      propagateLayouts(getOperation(), portable);
  }
};

} // namespace
} // namespace headrace
