// Groups that grow backwards, over the ops that feed them.

#include "compiler/backend/cpu/buffers/Buffers.h"
#include "compiler/backend/cpu/fusion/Groups.h"

namespace headrace {
namespace {

/// How a group comes to read a value.
struct Access {
  /// The nearest use that changes the index, such as a transpose, or null if the value is read at
  /// the group's own index. A value that is reached by two routes would be computed twice.
  OpOperand *route = nullptr;
  bool repeats = false; ///< Each element is read many times.
  bool skips = false;   ///< Some elements are not read.
};

/// Whether the op is only arithmetic on indices, which any number of groups may redo.
bool isFree(Operation *op) {
  if (auto constant = dyn_cast<hr::ConstantOp>(op))
    return constant.getValue().isSplat();
  return !hr::isStored(op) &&
         isa<hr::BroadcastOp, hr::ReshapeOp, hr::SliceOp, hr::IotaOp, hr::FromSizesOp>(op);
}

/// How many elements `op` gives if each unknown size is large, since those are the calls in which a
/// wasted pass over a tensor counts.
double elementsWhenLarge(Operation *op) {
  constexpr int64_t large = 1 << 14;
  double count = 1;
  for (const Size &size : shapeOf(op->getResult(0))) {
    SmallVector<double> values;
    auto keep = [&](double value) -> int64_t {
      values.push_back(value);
      return std::ssize(values) - 1;
    };
    auto combine = [&](format::SizeOp kind, int64_t left, int64_t right, bool) {
      double a = values[left], b = values[right];
      return keep(kind == format::SizeOp::Add        ? a + b
                  : kind == format::SizeOp::Mul      ? a * b
                  : kind == format::SizeOp::FloorDiv ? a / b
                  : kind == format::SizeOp::Min      ? std::min(a, b)
                                                     : std::max(a, b));
    };
    int64_t root = size.emit({[&](int64_t number) { return keep(static_cast<double>(number)); },
                              [&](const Size::Symbol &) { return keep(large); }, combine});
    count *= values[root];
  }
  return count;
}

/// The elementwise ops of which gathers and slices read only a small part, as when a photo is
/// scaled and then shrunk. Each reader computes the elements that it needs, and none are stored.
DenseSet<Operation *> sampledOpsOf(Block &cluster) {
  // Each reader is another copy of the op to compile.
  constexpr int64_t mostReaders = 8;
  struct Reads {
    double elements = 0;
    int64_t readers = 0;
  };
  DenseMap<Operation *, Reads> partlyRead;
  auto readsOf = [&](Operation *op) -> std::optional<Reads> {
    Reads all;
    for (Operation *user : SetVector<Operation *>(op->user_begin(), op->user_end())) {
      auto gather = dyn_cast<hr::GatherOp>(user);
      bool picks = isa<hr::SliceOp>(user) || (gather && gather.getIndices().getDefiningOp() != op);
      if (user->getBlock() != &cluster || !(picks || partlyRead.contains(user)))
        return std::nullopt;
      Reads own = partlyRead.contains(user) ? partlyRead[user] : Reads{elementsWhenLarge(user), 1};
      all = {all.elements + own.elements, all.readers + own.readers};
      if (all.readers > mostReaders)
        return std::nullopt;
    }
    return all;
  };

  DenseSet<Operation *> sampled;
  for (Operation &op : llvm::reverse(cluster)) {
    if (!isa<hr::ElementwiseOp, hr::ReshapeOp, hr::SliceOp>(op) || !isLive(&op))
      continue;
    std::optional<Reads> reads = readsOf(&op);
    if (!reads || hr::failureOf(&op) || !(2 * reads->elements < elementsWhenLarge(&op)))
      continue;
    partlyRead[&op] = *reads;
    if (isa<hr::ElementwiseOp>(op))
      sampled.insert(&op);
  }
  return sampled;
}

/// Clones into a group each producer that is cheaper to compute there than to store and load.
class ProducerInliner {
public:
  /// Ops that read a tensor which is `overwritten` by then are not pulled in. That would move the
  /// read after the write, and the whole tensor would have to be copied.
  ProducerInliner(hr::FusionOp group, const DenseMap<Operation *, size_t> &positions,
                  const DenseSet<Value> &overwritten, const DenseSet<Operation *> &sampled)
      : group(group), body(*group.getBody()), positions(positions), overwritten(overwritten),
        sampled(sampled), isAttention(group.getKind() == hr::KernelKind::Attention) {
    for (Operation &op : body) {
      accesses[&op] = {};
      addCandidates(&op);
    }
  }

  /// Latest first, so that each op is judged after all of its users.
  void run() {
    while (!candidates.empty()) {
      Operation *producer = candidates.extract(std::prev(candidates.end())).mapped();
      if (std::optional<Access> access = judge(producer))
        pull(producer, *access);
    }
  }

private:
  bool isInlined(OpOperand &use) const {
    bool isDestination = hr::updatesInPlace(use.getOwner()) && use.getOperandNumber() == 0;
    // Attention copies its operands block by block, and can compute them as it does.
    bool readsMemory = isAnchor(use.getOwner()) && !isAttention;
    return use.getOwner()->getBlock() == &body && !readsMemory && !standsAlone(use.getOwner()) &&
           !isDestination;
  }

  void addCandidates(Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      if (auto found = positions.find(use.get().getDefiningOp());
          found != positions.end() && isa<TensorType>(use.get().getType()) && isInlined(use) &&
          found->first->getBlock() != &body)
        candidates.emplace(found->second, found->first);
  }

  Access accessThrough(OpOperand &use) const {
    Operation *user = use.getOwner();
    Access access = accesses.lookup(user);
    if (isa<hr::ElementwiseOp, hr::ReshapeOp, hr::ReduceOp>(user))
      return access;
    access.route = &use;
    access.skips |= isa<hr::SliceOp, hr::ContractOp>(user);
    access.repeats |= isa<hr::BroadcastOp>(user);
    // A row's index is computed once, outside the loop along the row.
    if (auto gather = dyn_cast<hr::GatherOp>(user)) {
      bool isTable = use.getOperandNumber() == 0;
      access.skips |= isTable;
      access.repeats |= isTable || gather.getAxis() != gather.getBatchAxes();
    }
    return access;
  }

  std::optional<Access> judge(Operation *producer) const {
    bool isInCluster = producer->getBlock() == group->getBlock();
    if (!isFree(producer) && !(isInCluster && isLive(producer) &&
                               isa<hr::ElementwiseOp, hr::TransposeOp, hr::GatherOp>(producer)))
      return std::nullopt;
    if (!isa<hr::ReshapeOp>(producer) && producer->getNumOperands() > 0 &&
        overwritten.contains(withoutReshapes(producer->getOperand(0))))
      return std::nullopt;
    if (!hr::isKnown(producer->getResult(0)) && (!isInCluster || accesses.size() >= mostOpsInGroup))
      return std::nullopt;

    std::optional<Access> joint;
    bool isNeededElsewhere = false;
    for (OpOperand &use : producer->getUses()) {
      if (!isInlined(use)) {
        isNeededElsewhere = true;
        continue;
      }
      Access access = accessThrough(use);
      if (joint && joint->route != access.route) {
        isNeededElsewhere = true;
        access.repeats = true;
      }
      joint = {access.route, access.repeats || (joint && joint->repeats),
               access.skips || (joint && joint->skips)};
    }
    if (!joint || isFree(producer) || sampled.contains(producer))
      return joint;
    // An op that can fail must see every element, as it does in TensorFlow.
    bool isWasteful = joint->repeats && (costOf(producer) > 1 || isa<hr::TransposeOp>(producer));
    if (isNeededElsewhere || isWasteful || (joint->skips && hr::failureOf(producer)))
      return std::nullopt;
    return joint;
  }

  void pull(Operation *producer, Access access) {
    Operation *copy = OpBuilder::atBlockBegin(&body).clone(*producer);
    producer->replaceUsesWithIf(copy->getResults(), [&](OpOperand &use) { return isInlined(use); });
    accesses[copy] = access;
    addCandidates(copy);
    // The original is erased when its turn comes, but must not hold on to its operands till then.
    if (producer->use_empty() && producer->getBlock() == group->getBlock())
      producer->dropAllReferences();
  }

  hr::FusionOp group;
  Block &body;
  const DenseMap<Operation *, size_t> &positions;
  const DenseSet<Value> &overwritten;
  const DenseSet<Operation *> &sampled;
  bool isAttention;
  DenseMap<Operation *, Access> accesses;
  std::map<size_t, Operation *> candidates;
};

} // namespace

void groupProducers(Block &cluster) {
  DenseMap<Operation *, size_t> positions;
  for (Operation *op : collect(cluster.getParentOp()->getParentOfType<func::FuncOp>()))
    positions.try_emplace(op, positions.size());

  DenseSet<Value> overwritten;
  DenseMap<Operation *, Value> firstWrites;
  for (Operation &op : cluster)
    if (hr::updatesInPlace(&op) && !hr::isKnown(op.getOperand(0)))
      if (Value tensor = withoutReshapes(op.getOperand(0)); overwritten.insert(tensor).second)
        firstWrites[&op] = tensor;

  DenseSet<Operation *> sampled = sampledOpsOf(cluster);
  SmallVector<Operation *> dead;
  for (Operation *op : llvm::map_to_vector(llvm::reverse(cluster.without_terminator()),
                                           [](Operation &op) { return &op; })) {
    if (op->use_empty()) {
      op->dropAllReferences();
      dead.push_back(op);
    } else if (auto group = dyn_cast<hr::FusionOp>(op)) {
      ProducerInliner(group, positions, overwritten, sampled).run();
    } else if (isLive(op) && !isa<hr::ReshapeOp>(op)) {
      ProducerInliner(formGroup(op), positions, overwritten, sampled).run();
    }
    if (Value tensor = firstWrites.lookup(op))
      overwritten.erase(tensor);
  }
  for (Operation *op : dead)
    op->erase();
}

} // namespace headrace
