#include "compiler/frontend/tensorflow/Passes.h"
#include "compiler/frontend/tensorflow/ops/Bundles.h"
#include "compiler/frontend/tensorflow/placement/Replicas.h"
#include "compiler/frontend/tensorflow/split/ControlFlowBuilder.h"
#include "compiler/frontend/tensorflow/split/Splitter.h"
#include "compiler/ir/Entry.h"

namespace headrace {

#define GEN_PASS_DEF_SPLITCOMPOSITES
#include "TensorFlowPasses.h.inc"

namespace {

/// The region that reports a failed assertion, if `op` is in one.
Region *reportAround(Operation *op) {
  for (Region *region = op->getParentRegion(); region; region = region->getParentRegion())
    if (auto branch = dyn_cast<hr::BranchOp>(region->getParentOp());
        branch && branch.getAssertion())
      return region;
  return nullptr;
}

/// Moves the ops that only an assertion's message needs into the region that reports it, so that
/// they run only on failure.
void sinkIntoReports(func::FuncOp function) {
  SmallVector<Operation *> ops = collect(function);
  for (Operation *op : llvm::reverse(ops)) {
    if (op->use_empty() || !isMemoryEffectFree(op) || hr::failureOf(op) || reportAround(op))
      continue;
    Region *report = reportAround(*op->user_begin());
    if (report &&
        llvm::all_of(op->getUsers(), [&](Operation *user) { return reportAround(user) == report; }))
      op->moveBefore(&report->front(), report->front().begin());
  }
}

/// Makes a tensor of each `Choice` that the function returns, as `outputsOfVaryingRank` describes.
void returnChoices(func::FuncOp function, GraphBuilder &builder) {
  Operation *terminator = function.front().getTerminator();
  SmallVector<int64_t> varying;
  for (unsigned output : llvm::seq(terminator->getNumOperands())) {
    if (!isChoice(terminator->getOperand(output)))
      continue;
    Array choice(builder, terminator->getOperand(output));
    builder.setLocation(choice.value().getLoc());
    Padded merged = mergeAlternatives(choice, highestRankOf(formsOf(choice)));
    terminator->setOperand(output, merged.tensor.value());
    if (!ranksDiffer(formsOf(choice)))
      continue;
    varying.push_back(output);
    terminator->insertOperands(terminator->getNumOperands(),
                               zeros(builder, DType::Bool, {merged.rank, 0}).value());
  }
  if (!varying.empty())
    function->setAttr(varyingRanksAttr, builder.raw().getDenseI64ArrayAttr(varying));
}

struct SplitComposites : HeadracePass<impl::SplitCompositesBase<SplitComposites>> {
  void transform() override {
    func::FuncOp function = getOperation();
    eraseDeadOps(function);
    Block &entry = function.front();
    SmallVector<Operation *> sources(llvm::make_pointer_range(entry.without_terminator()));
    Operation *terminator = entry.getTerminator();
    GraphBuilder builder(entry);
    builder.moveTo(terminator);
    Splitter splitter(builder);
    splitter.split(sources);

    for (OpOperand &result : terminator->getOpOperands())
      result.set(splitter.lookUp(result.get()));
    returnChoices(function, builder);
    for (OpOperand &result : terminator->getOpOperands()) {
      if (isAbsent(result.get()))
        fail(Fault::Input, "output {} comes from a branch that was not taken",
             result.getOperandNumber());
      if (result.get().getDefiningOp<hr::BundleOp>())
        fail(Fault::Unsupported, "output {} is a list or a handle, which a call cannot return",
             result.getOperandNumber());
    }
    for (Operation *op : llvm::reverse(sources))
      op->erase();
    eraseDeadOps(function);
    requireReplicasInStep(function);
    sinkIntoReports(function);
    updateType(function);
  }
};

} // namespace
} // namespace headrace
