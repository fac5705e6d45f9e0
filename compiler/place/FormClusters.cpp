#include "compiler/graph/Specialize.h"
#include "compiler/ops/OpTable.h"
#include "compiler/shard/Meshes.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/StringSet.h"

namespace headrace {

#define GEN_PASS_DEF_FORMCLUSTERS
#include "Passes.h.inc"

namespace {

/// The TensorFlow op that `op` is, or is a part of.
StringRef originOf(Operation *op) {
  StringRef own = tf::nameOf(op);
  return own.empty() ? tf::originOf(op->getLoc()) : own;
}

/// Which ops to compile.
class Policy {
public:
  explicit Policy(ArrayRef<std::string> oplist) {
    if (oplist.empty())
      widest = Tier::All;
    for (StringRef item : oplist) {
      std::optional<Tier> tier = llvm::StringSwitch<std::optional<Tier>>(item)
                                     .Case("tier1", Tier::Elementwise)
                                     .Case("tier2", Tier::ReductionsAndLayout)
                                     .Case("all", Tier::All)
                                     .Default(std::nullopt);
      item.consume_front("tf.");
      if (tier)
        widest = std::max(widest, tier);
      else if (findOp(item))
        names.insert(item);
      else
        fail(Fault::Input, "the oplist has '{}'; expected a supported op, tier1, tier2 or all",
             item.str());
    }
  }

  /// Why `op` runs on the host; empty if it is compiled.
  std::string reasonFor(Operation *op) const {
    if (auto reason = op->getAttrOfType<StringAttr>(hr::hostReasonAttr))
      return reason.str();
    const OpDef *definition = findOp(originOf(op));
    if (!isa<hr::PrimitiveOp>(op) &&
        (!definition || !definition->rewrite || definition->tier == Tier::Host ||
         definition->effect != Effect::None))
      return "it has no lowering";
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      if (isa<TensorType>(value.getType()) && !isIn(dtypeOf(value), Reals | Bools))
        return fmt::format("no kernel takes {}", nameOf(dtypeOf(value)));
    bool isListed = widest >= (definition ? std::min(definition->tier, Tier::All) : Tier::All) ||
                    names.contains(originOf(op));
    return isListed ? "" : "it is not in the oplist";
  }

private:
  std::optional<Tier> widest;
  llvm::StringSet<> names;
};

/// Sizes and what is known when the model loads are computed by neither side.
bool needsPlacing(Operation *op) {
  return !tf::nameOf(op).empty() || (isa<hr::PrimitiveOp>(op) && !hr::isKnown(op->getResult(0)));
}

size_t nodeCountOf(ArrayRef<Operation *> ops) {
  DenseSet<Location> nodes;
  for (Operation *op : ops)
    nodes.insert(op->getLoc());
  return nodes.size();
}

void recordConstraints(tf::ClusterOp cluster) {
  constexpr std::array<StringLiteral, 3> spellings = {"rank", "shape", "value"};
  DenseMap<Value, Constraint> constraints = constraintsOf(*cluster.getBody());
  SetVector<Value> operands;
  getUsedValuesDefinedAbove(cluster.getRegion(), operands);
  SmallVector<StringRef> names;
  for (Value operand : operands)
    if (isa<TensorType>(operand.getType()))
      names.push_back(spellings[static_cast<size_t>(constraints.lookup(operand))]);
  cluster->setAttr("hr.operand_constraints", OpBuilder(cluster).getStrArrayAttr(names));
}

void leaveToHost(Operation *op, StringRef reason) {
  op->setAttr(hr::hostReasonAttr, StringAttr::get(op->getContext(), reason));
}

/// Sorts the block's ops into phases, and returns the compiled ones of each.
///
/// Host ops have even phases and compiled ops odd ones, each the earliest that its operands allow.
/// No path leaves a phase and comes back to it, so clusters of one phase each form no cycle.
SmallVector<SmallVector<Operation *>> sortIntoPhases(Block &block, const Policy &policy) {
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
    std::string reason = needsPlacing(&op) ? policy.reasonFor(&op) : "";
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

struct FormClusters : HeadracePass<impl::FormClustersBase<FormClusters>> {
  using HeadracePass::HeadracePass;

  void transform() override {
    Policy policy(oplist);
    SmallVector<Block *> blocks = {&getOperation().front()};
    for (Operation *op : collect(getOperation())) {
      // The message of a failed assertion is not worth compiling.
      auto branch = dyn_cast<hr::BranchOp>(op);
      if (isa<hr::LoopOp>(op) || (branch && !branch.getAssertion()))
        for (Region &region : op->getRegions())
          blocks.push_back(&region.front());
    }
    for (Block *block : blocks)
      formClusters(*block, policy);
  }

  void formClusters(Block &block, const Policy &policy) {
    for (ArrayRef<Operation *> ops : sortIntoPhases(block, policy)) {
      if (nodeCountOf(ops) < minClusterSize) {
        for (Operation *op : ops)
          leaveToHost(op, "its cluster is smaller than min-cluster-size");
        continue;
      }
      auto cluster = wrapOps<tf::ClusterOp, tf::ReturnOp>(ops);
      recordConstraints(cluster);
      copyMesh(ops.front(), cluster);
    }
  }
};

} // namespace
} // namespace headrace
