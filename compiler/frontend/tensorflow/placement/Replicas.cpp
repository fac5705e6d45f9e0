#include "compiler/frontend/tensorflow/placement/Replicas.h"

#include "compiler/ir/Meshes.h"

namespace headrace {
namespace {

/// Divergence analysis, as for a GPU's threads: finds the values and the control flow that may
/// differ between replicas. Divergence starts at the replica's index and stops at collectives.
class Divergence {
public:
  explicit Divergence(Value coordinate) {
    for (mark(coordinate); !pending.empty();)
      for (OpOperand &use : pending.pop_back_val().getUses())
        follow(use);
  }

  bool feeds(Operation *op) const {
    return llvm::any_of(op->getOperands(), [&](Value value) { return values.contains(value); });
  }

  /// Whether some replicas may run `op` more often than others.
  bool steers(Operation *op) const {
    for (; op; op = op->getParentOp())
      if (controls.contains(op))
        return true;
    return false;
  }

private:
  void mark(ValueRange more) {
    for (Value value : more)
      if (values.insert(value).second)
        pending.push_back(value);
  }

  void markCarried(hr::LoopOp loop, unsigned index) {
    mark({loop.getResult(index), loop.getTest().getArgument(index),
          loop.getStep().getArgument(index)});
  }

  void follow(OpOperand &use) {
    Operation *user = use.getOwner();
    unsigned index = use.getOperandNumber();
    if (isa<hr::YieldOp>(user)) {
      auto loop = dyn_cast<hr::LoopOp>(user->getParentOp());
      if (!loop) {
        mark(user->getParentOp()->getResult(index));
      } else if (user->getParentRegion() == &loop.getStep()) {
        markCarried(loop, index);
      } else {
        controls.insert(loop);
        mark(loop.getResults());
      }
    } else if (auto loop = dyn_cast<hr::LoopOp>(user)) {
      markCarried(loop, index);
    } else if (!isa<hr::CollectiveOp>(user)) {
      if (isa<hr::BranchOp>(user))
        controls.insert(user);
      mark(user->getResults());
    }
  }

  DenseSet<Value> values;
  DenseSet<Operation *> controls;
  SmallVector<Value> pending;
};

/// Fails if a layout uses the replicas' axis. Each replica computes its own values, so shards along
/// that axis would not be parts of one tensor.
void requireNoneShardedAlong(func::FuncOp function, int32_t axis) {
  bool isUsed = false;
  auto noteAxes = [&, mesh = meshesOf(function).front()](ArrayRef<int32_t> axes) {
    for (int32_t joint : axes)
      isUsed |= llvm::is_contained(mesh.partsOf(joint), axis);
  };
  auto note = [&](Attribute layout) {
    if (layout)
      noteAxes(toLayout(layout).axes);
  };
  if (auto layouts = function->getParentOp()->getAttrOfType<DictionaryAttr>(layoutAttr))
    for (NamedAttribute variable : layouts)
      note(variable.getValue());
  for (unsigned index = 0; index < function.getNumArguments(); ++index)
    note(function.getArgAttr(index, layoutAttr));
  function.walk([&](hr::LayoutOp op) { noteAxes(op.getAxes()); });
  if (isUsed)
    fail(Fault::Input, "no layout can use the axis '{}', along which the graph's replicas lie",
         replicaAxis);
}

void requireInStep(Operation *op, const Divergence &divergence) {
  bool differs = divergence.feeds(op) || divergence.steers(op);
  auto host = dyn_cast<hr::HostOp>(op);
  if (auto write = dyn_cast<hr::WriteVariableOp>(op); write && differs)
    fail(Fault::Unsupported,
         "the replicas may give the variable '{}' different values, and Headrace keeps one for "
         "all; sum the update with CrossReplicaSum",
         write.getVariable().str());
  if (host && host.getWrites() && differs && host.getKernel() != "Assert")
    fail(Fault::Unsupported, "its effect may differ between replicas, which share one state");
  if (isa<hr::CollectiveOp>(op) && divergence.steers(op))
    fail(Fault::Unsupported,
         "it is in a conditional or a loop whose condition may differ between replicas");
}

} // namespace

int32_t findReplicaAxis(Operation *op, int64_t count) {
  std::vector<Mesh> meshes = meshesOf(op);
  if (meshes.size() == 1)
    for (auto [index, axis] : llvm::enumerate(meshes[0].axes))
      if (axis.name == replicaAxis && axis.size == count)
        return static_cast<int32_t>(index);
  fail(Fault::Unsupported, "it is for {} replicas, so it needs one mesh with the axis {}={}", count,
       replicaAxis, count);
}

void requireReplicasInStep(func::FuncOp function) {
  // Before partitioning, the only `hr.coordinate` ops are those that give a replica its index.
  for (hr::CoordinateOp coordinate : function.front().getOps<hr::CoordinateOp>()) {
    requireNoneShardedAlong(function, static_cast<int32_t>(coordinate.getAxis()));
    Divergence divergence(coordinate);
    for (Operation *op : collect(function))
      atNode(op, [&] { requireInStep(op, divergence); });
    if (divergence.feeds(function.front().getTerminator()))
      fail(Fault::Model, "an output leaves its replicas without a TPUReplicatedOutput");
  }
}

} // namespace headrace
