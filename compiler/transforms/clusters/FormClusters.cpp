#include "compiler/transforms/clusters/FormClusters.h"

#include "compiler/ir/Meshes.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/clusters/HostReason.h"

namespace headrace {

#define GEN_PASS_DEF_FORMCLUSTERS
#include "TransformPasses.h.inc"

namespace {

/// Sizes and what is known when the model loads are computed by neither side.
bool needsPlacing(Operation *op) {
  return isa<hr::FusionOp>(op) || (isa<hr::PrimitiveOp>(op) && !hr::isKnown(op->getResult(0)));
}

size_t nodeCountOf(ArrayRef<Operation *> ops) {
  DenseSet<Location> nodes;
  for (Operation *op : ops)
    nodes.insert(op->getLoc());
  return nodes.size();
}

void leaveToHost(Operation *op, StringRef reason) {
  op->setAttr(hr::hostReasonAttr, StringAttr::get(op->getContext(), reason));
}

/// Whether the op only repeats elements or counts, and so is not worth storing.
bool isExpansion(Operation *op) {
  return isa_and_present<hr::BroadcastOp, hr::IotaOp>(
      withoutReshapes(op->getResult(0)).getDefiningOp());
}

/// Gives each later phase that uses an expansion a copy of its own, which its kernels can compute
/// as they go. With known sizes most expansions are in no cluster, and need none of this.
void copyExpansions(MutableArrayRef<SmallVector<Operation *>> phases,
                    const DenseMap<Operation *, unsigned> &phaseOf, Block &block) {
  for (size_t phase = phases.size(); phase-- > 0;) {
    if (phase % 2 == 0)
      continue;
    SmallVector<Operation *> copies;
    DenseMap<Operation *, Operation *> copyOf;
    auto copyOperands = [&](auto &self, Operation *user) -> void {
      for (OpOperand &use : user->getOpOperands()) {
        Operation *source = use.get().getDefiningOp();
        unsigned earlier = phaseOf.lookup(source);
        if (earlier % 2 == 0 || earlier == phase || !isExpansion(source))
          continue;
        if (!copyOf.contains(source)) {
          Operation *copy = copyOf[source] = OpBuilder::atBlockTerminator(&block).clone(*source);
          self(self, copy);
          copies.push_back(copy);
        }
        use.set(copyOf[source]->getResult(0));
      }
    };
    for (Operation *op : phases[phase])
      op->walk([&](Operation *user) { copyOperands(copyOperands, user); });
    phases[phase].insert(phases[phase].begin(), copies.begin(), copies.end());
  }
  for (SmallVector<Operation *> &ops : llvm::reverse(phases)) {
    for (Operation *&op : llvm::reverse(ops))
      if (needsPlacing(op) && op->use_empty() && isExpansion(op))
        std::exchange(op, nullptr)->erase();
    llvm::erase(ops, nullptr);
  }
}

/// Sorts the block's ops into phases, and returns the compiled ones of each.
///
/// Host ops have even phases and compiled ops odd ones, each the earliest that its operands allow.
/// No path leaves a phase and comes back to it, so clusters of one phase each form no cycle.
SmallVector<SmallVector<Operation *>> sortIntoPhases(Block &block) {
  DenseMap<Operation *, unsigned> phaseOf;
  SmallVector<SmallVector<Operation *>> phases;
  unsigned lastEffect = 0;
  for (Operation &op : block.without_terminator()) {
    bool hasEffects = !isa<hr::CheckOp>(op) && !isMemoryEffectFree(&op);
    unsigned phase = hasEffects ? lastEffect : 0;
    op.walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        phase = std::max(phase, phaseOf.lookup(operand.getDefiningOp()));
    });
    std::string reason = needsPlacing(&op) ? hostReasonOf(&op, hasComplexKernel(&op)) : "";
    bool isCompiled = needsPlacing(&op) && reason.empty();
    phase += phase % 2 != isCompiled;
    if (!reason.empty())
      leaveToHost(&op, reason);
    // A check need not wait for earlier effects, but later ones must wait for it.
    if (hasEffects || isa<hr::CheckOp>(op))
      lastEffect = std::max(lastEffect, phase);
    phaseOf[&op] = phase;
    phases.resize(std::max<size_t>(phases.size(), phase + 1));
    phases[phase].push_back(&op);
  }

  copyExpansions(phases, phaseOf, block);

  SmallVector<SmallVector<Operation *>> compiled;
  for (auto [phase, ops] : llvm::enumerate(phases)) {
    for (Operation *op : ops)
      op->moveBefore(block.getTerminator());
    // Only a host op takes a value to another mesh, so those of one phase are independent.
    llvm::MapVector<Attribute, SmallVector<Operation *>> byMesh;
    for (Operation *op : phase % 2 == 1 ? ops : SmallVector<Operation *>())
      byMesh[op->getAttr(hr::meshAttr)].push_back(op);
    llvm::append_range(compiled, llvm::make_second_range(byMesh));
  }
  return compiled;
}

void formClustersIn(Block &block, unsigned minClusterSize) {
  for (ArrayRef<Operation *> ops : sortIntoPhases(block)) {
    if (nodeCountOf(ops) < minClusterSize) {
      for (Operation *op : ops)
        leaveToHost(op, "its cluster is smaller than min-cluster-size");
      continue;
    }
    auto cluster = wrapOps<hr::ClusterOp, hr::YieldOp>(ops);
    copyMesh(ops.front(), cluster);
  }
}

struct FormClusters : HeadracePass<impl::FormClustersBase<FormClusters>> {
  using HeadracePass::HeadracePass;

  void transform() override { formClusters(getOperation(), minClusterSize); }
};

} // namespace

void dissolveClusters(func::FuncOp function) {
  for (auto [number, cluster] : llvm::enumerate(collect<hr::ClusterOp>(function))) {
    for (hr::LaunchOp launch : cluster.getOps<hr::LaunchOp>()) {
      launch->setAttr(hr::clusterAttr,
                      OpBuilder(launch).getI32IntegerAttr(static_cast<int32_t>(number)));
      copyMesh(cluster, launch);
    }
    inlineRegion(cluster);
  }
}

void formClusters(func::FuncOp function, unsigned minClusterSize) {
  SmallVector<Block *> blocks = {&function.front()};
  for (Operation *op : collect(function)) {
    // The message of a failed assertion is not worth compiling.
    auto branch = dyn_cast<hr::BranchOp>(op);
    if (isa<hr::LoopOp>(op) || (branch && !branch.getAssertion()))
      for (Region &region : op->getRegions())
        blocks.push_back(&region.front());
  }
  for (Block *block : blocks)
    formClustersIn(*block, minClusterSize);
}

} // namespace headrace
