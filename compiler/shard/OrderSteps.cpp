// order-steps is a list scheduler. Each mesh has a clock, a collective takes the time that the cost
// model gives it, and of the steps whose operands are there, the one that can start first goes
// next. So other work fills the wait for a collective, and micro-batches move through meshes as a
// wave.

#include "compiler/shard/Gathers.h"
#include "compiler/shard/Passes.h"
#include "compiler/shard/PlanCost.h"
#include "compiler/transforms/clusters/FormClusters.h"
#include "runtime/program/Costs.h"

namespace headrace {

#define GEN_PASS_DEF_ORDERSTEPS
#include "ShardPasses.h.inc"

namespace {

using format::CollectiveKind;

bool isCollective(Operation *op, ArrayRef<CollectiveKind> kinds) {
  auto collective = dyn_cast<hr::CollectiveOp>(op);
  return collective && llvm::is_contained(kinds, collective.getKind());
}

bool isReduction(Operation *op) {
  return isCollective(op, {CollectiveKind::AllReduce, CollectiveKind::ReduceScatter});
}

bool computes(Operation *op) {
  return isa<hr::LaunchOp>(op) ||
         (isa<hr::PrimitiveOp>(op) && !isa<hr::ReshapeOp>(op) && !hr::isKnown(op->getResult(0)));
}

bool canFail(Operation *op) {
  auto launch = dyn_cast<hr::LaunchOp>(op);
  return launch ? !launch.getFailures().empty() : hr::failureOf(op) != nullptr;
}

/// Merges independent all-reduces of one kind, so that the devices meet less often.
Operation *merge(ArrayRef<hr::CollectiveOp> sums, Operation *before) {
  SmallVector<Value> inputs, results;
  SmallVector<Location> locations;
  for (hr::CollectiveOp sum : sums) {
    llvm::append_range(inputs, sum.getInputs());
    llvm::append_range(results, sum.getResults());
    locations.push_back(sum.getLoc());
  }
  hr::CollectiveOp first = sums.front();
  OpBuilder builder(before);
  auto merged = hr::CollectiveOp::create(builder, builder.getFusedLoc(locations),
                                         ValueRange(results).getTypes(), CollectiveKind::AllReduce,
                                         inputs, static_cast<int32_t>(first.getMesh()),
                                         first.getAxes(), first.getCause());
  merged.setFunctionAttr(first.getFunctionAttr());
  for (auto [old, result] : llvm::zip(results, merged.getResults()))
    old.replaceAllUsesWith(result);
  return merged;
}

class Scheduler {
public:
  Scheduler(Block &block, const Splits &splits, bool combines)
      : block(block), splits(splits), combines(combines), clocks(splits.meshes.size()) {}

  void run() {
    findDependences();
    classify();
    for (Step &step : steps)
      if (!step.isLazy && step.awaited == 0)
        offer(step);
    while (!instant.empty() || !ready.empty() || !buckets.empty()) {
      if (!instant.empty()) {
        place(*instant.front());
        instant.pop_front();
        continue;
      }
      auto next = std::ranges::min_element(ready, {}, [&](Step *step) { return rankOf(*step); });
      if (next == ready.end() || ((*next)->isLast && !buckets.empty())) {
        while (!buckets.empty())
          flush(buckets.front().first);
        continue;
      }
      Step &step = **next;
      ready.erase(next);
      start(step);
    }
    for (Step &step : steps)
      place(step);
    for (Operation *op : replaced)
      op->erase();
  }

private:
  struct Step {
    Operation *op = nullptr;
    size_t position = 0;
    SmallVector<Step *> sources, users;
    SmallVector<Step *> waiters; ///< The users that are not lazy, and those of the lazy ones.
    size_t awaited = 0;
    /// It only expands what is there, so it goes right before its first user.
    bool isLazy = false;
    bool isUrgent = false; ///< It is a collective, or a reduction waits for it.
    bool isLast = false; ///< It uses a reduction's result and leads to no other, as an update does.
    bool isPlaced = false;
    double seconds = 0, arrival = 0, finish = 0;
  };

  struct Bucket {
    SmallVector<Step *> sums;
    double bytes = 0;
  };

  void findDependences() {
    DenseMap<Operation *, Step *> stepOf;
    Step *lastEffect = nullptr, *lastCheck = nullptr;
    SmallVector<Step *> fallible;
    for (Operation &op : block.without_terminator()) {
      Step &step = *(stepOf[&op] = &steps.emplace_back(&op, steps.size()));
      llvm::SmallSetVector<Step *, 8> sources;
      op.walk([&](Operation *inner) {
        for (Value operand : inner->getOperands())
          sources.insert(stepOf.lookup(operand.getDefiningOp()));
      });
      // A kernel may rely on a check to stay inside its buffers. Effects keep their order, and
      // stay after the kernels whose failure would prevent them.
      sources.insert(lastCheck);
      if (!isa<hr::LaunchOp>(op) && !isMemoryEffectFree(&op)) {
        sources.insert(std::exchange(lastEffect, &step));
        sources.insert_range(std::exchange(fallible, {}));
      }
      lastCheck = isa<hr::CheckOp>(op) ? &step : lastCheck;
      if (canFail(&op))
        fallible.push_back(&step);
      sources.remove(nullptr);
      step.sources.assign(sources.begin(), sources.end());
      for (Step *source : step.sources)
        source->users.push_back(&step);
    }
  }

  double bytesOf(ValueRange values) const {
    double bytes = 0;
    for (Value value : values)
      if (isa<RankedTensorType>(value.getType()))
        bytes += splits.sizes.typicalBytes(shapeOf(value), dtypeOf(value));
    return bytes;
  }

  double secondsOf(Operation *op) const {
    if (auto collective = dyn_cast<hr::CollectiveOp>(op))
      return headrace::secondsOf(collective, splits);
    if (auto launch = dyn_cast<hr::LaunchOp>(op))
      return secondsOfKernel(splits.sizes.typical(Size::of(launch.getFlops())),
                             splits.sizes.typical(Size::of(launch.getBytes())));
    return computes(op) ? secondsOfKernel(0, bytesOf(op->getOperands())) : 0;
  }

  bool isLazy(const Step &step) const {
    if (isCollective(step.op, CollectiveKind::AllGather) || isa<hr::ReshapeOp>(step.op))
      return true;
    auto launch = dyn_cast<hr::LaunchOp>(step.op);
    if (!launch || step.users.size() != 1 || canFail(launch))
      return false;
    double written = bytesOf(launch.getResults());
    return bytesOf(launch.getInputs()) <= written &&
           splits.sizes.typical(Size::of(launch.getFlops())) <= written;
  }

  void classify() {
    constexpr unsigned longestLazyChain = 8;
    DenseMap<Step *, unsigned> chain;
    for (Step &step : steps) {
      step.seconds = secondsOf(step.op);
      unsigned length = 0;
      for (Step *source : step.sources) {
        length = std::max(length, chain.lookup(source));
        step.isLast |= source->isLast || isReduction(source->op);
      }
      step.isLazy = length < longestLazyChain && isLazy(step);
      chain[&step] = step.isLazy ? length + 1 : 0;
    }
    for (Step &step : llvm::reverse(steps)) {
      llvm::SmallSetVector<Step *, 8> waiters;
      for (Step *user : step.users) {
        step.isLast &= user->isLast;
        if (user->isLazy)
          waiters.insert_range(user->waiters);
        else
          waiters.insert(user);
      }
      step.isLast &= !isReduction(step.op) && !isCollective(step.op, CollectiveKind::Transfer);
      step.waiters.assign(waiters.begin(), waiters.end());
      step.isUrgent = isa<hr::CollectiveOp>(step.op) ||
                      llvm::any_of(step.waiters, [](Step *user) { return isReduction(user->op); });
      for (Step *waiter : step.isLazy ? ArrayRef<Step *>() : ArrayRef(step.waiters))
        ++waiter->awaited;
    }
  }

  double &clockOf(Operation *op) {
    auto mesh = op->getAttrOfType<IntegerAttr>(hr::meshAttr);
    return clocks.at(mesh ? mesh.getInt() : 0);
  }

  double startOf(const Step &step) {
    return computes(step.op) ? std::max(step.arrival, clockOf(step.op)) : step.arrival;
  }

  void offer(Step &step) {
    bool takesTime = computes(step.op) || isa<hr::CollectiveOp>(step.op) ||
                     step.op->getNumRegions() > 0 ||
                     llvm::any_of(step.sources, [](Step *source) { return !source->isPlaced; });
    // Even a free use of a collective's result would have to wait for it.
    bool waits =
        llvm::any_of(step.sources, [](Step *source) { return isa<hr::CollectiveOp>(source->op); });
    if (takesTime || waits)
      ready.push_back(&step);
    else
      instant.push_back(&step);
  }

  /// The least goes next. The order so far settles ties.
  std::tuple<bool, double, bool, size_t> rankOf(const Step &step) {
    return {step.isLast, startOf(step), !step.isUrgent, step.position};
  }

  void start(Step &step) {
    auto sum = dyn_cast<hr::CollectiveOp>(step.op);
    if (!combines || !isCollective(step.op, CollectiveKind::AllReduce))
      return place(step);
    // Large enough that latency hardly counts, and small enough to start well before the end.
    constexpr double bucketBytes = 4 << 20;
    for (Step *source : step.sources)
      place(*source);
    Attribute kind = ArrayAttr::get(sum.getContext(),
                                    {sum.getMeshAttr(), sum.getAxesAttr(), sum.getFunctionAttr(),
                                     TypeAttr::get(getElementTypeOrSelf(sum.getInputs()[0]))});
    Bucket &bucket = buckets[kind];
    bucket.sums.push_back(&step);
    bucket.bytes += bytesOf(sum.getInputs());
    // The other meshes could go on for a long time without this one.
    bool holdsUpMesh = clocks.size() > 1 && !llvm::all_of(step.waiters, std::mem_fn(&Step::isLast));
    if (bucket.bytes >= bucketBytes || holdsUpMesh)
      flush(kind);
  }

  void flush(Attribute kind) {
    SmallVector<Step *> sums = std::move(buckets[kind].sums);
    buckets.erase(kind);
    if (sums.size() == 1)
      return place(*sums.front());
    auto ops =
        llvm::map_to_vector(sums, [](Step *step) { return cast<hr::CollectiveOp>(step->op); });
    double seconds = secondsOf(merge(ops, block.getTerminator()));
    for (Step *step : sums) {
      step->seconds = seconds;
      step->arrival = std::max(step->arrival, clockOf(step->op));
      place(*step);
      replaced.push_back(step->op);
    }
  }

  void place(Step &step) {
    if (std::exchange(step.isPlaced, true))
      return;
    for (Step *source : step.sources) {
      place(*source);
      // A gather is moved up later, so its user does not wait for it.
      step.arrival = std::max(step.arrival, source->isLazy ? source->arrival : source->finish);
    }
    step.op->moveBefore(block.getTerminator());
    step.finish = startOf(step) + step.seconds;
    if (computes(step.op))
      clockOf(step.op) = step.finish;
    for (Step *waiter : step.isLazy ? ArrayRef<Step *>() : ArrayRef(step.waiters)) {
      waiter->arrival = std::max(waiter->arrival, step.finish);
      if (--waiter->awaited == 0)
        offer(*waiter);
    }
  }

  Block &block;
  const Splits &splits;
  bool combines;
  std::deque<Step> steps;
  std::vector<Step *> ready;
  std::deque<Step *> instant; ///< Ready, and taking no time.
  llvm::MapVector<Attribute, Bucket> buckets;
  std::vector<double> clocks;
  SmallVector<Operation *> replaced;
};

struct OrderSteps : HeadracePass<impl::OrderStepsBase<OrderSteps>> {
  using HeadracePass::HeadracePass;

  void transform() override {
    func::FuncOp function = getOperation();
    SetVector<Block *> blocks;
    for (hr::CollectiveOp op : collect<hr::CollectiveOp>(function))
      blocks.insert(op->getBlock());
    if (blocks.empty())
      return;
    dissolveClusters(function);
    Splits splits(function, /*isPortable=*/false);
    for (Block *block : blocks) {
      Scheduler(*block, splits, combines).run();
      repeatGathers(*block);
      prefetchGathers(*block);
    }
  }
};

} // namespace
} // namespace headrace
