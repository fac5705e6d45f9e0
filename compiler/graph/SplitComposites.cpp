#include "compiler/Passes.h"
#include "compiler/ops/OpTable.h"

namespace headrace {

#define GEN_PASS_DEF_SPLITCOMPOSITES
#include "Passes.h.inc"

namespace {

void rewrite(Operation *op, const OpDef &definition, GraphBuilder &builder) {
  SmallVector<Value> inputs(op->getOperands());
  Results results = definition.rewrite(TfOp(op, inputs, definition, builder));
  if (results.size() != op->getNumResults())
    fail(Fault::Model, "it has {} outputs, but its inputs give {}", op->getNumResults(),
         results.size());
  for (auto [declared, result] : llvm::zip(op->getResults(), results)) {
    if (dtypeOf(declared) != result.dtype() && dtypeOf(declared) != DType::Resource)
      fail(Fault::Model, "its output is declared as {}, but its inputs give {}",
           nameOf(dtypeOf(declared)), nameOf(result.dtype()));
    declared.replaceAllUsesWith(result.value());
  }
}

struct SplitComposites : HeadracePass<impl::SplitCompositesBase<SplitComposites>> {
  void transform() override {
    func::FuncOp function = getOperation();
    eraseDeadOps(function);
    GraphBuilder builder(function.front());
    for (Operation *op : collect(function)) {
      const OpDef *definition = findOp(tf::nameOf(op));
      if (!definition || !definition->rewrite)
        continue;
      // IR that was written by hand has no nodes, but `--oplist` still needs each op's origin.
      if (tf::nodeOf(op->getLoc()).empty())
        op->setLoc(tf::nodeLocation(&getContext(), definition->name, definition->name));
      builder.moveTo(op);
      atNode(op, [&] { rewrite(op, *definition, builder); });
      op->erase();
    }
    eraseDeadOps(function);
    updateType(function);
  }
};

} // namespace
} // namespace headrace
