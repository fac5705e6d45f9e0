// overlap-collectives splits a collective in two. It starts where it stands, and is finished by an
// `hr.await` before the first op that needs its outputs or would disturb its inputs.

#include "compiler/backend/cpu/Passes.h"
#include "compiler/backend/cpu/buffers/Buffers.h"
#include "compiler/ir/DeviceSteps.h"

namespace headrace {

#define GEN_PASS_DEF_OVERLAPCOLLECTIVES
#include "CpuPasses.h.inc"

namespace {

using format::CollectiveKind;

/// What the others send depends on data, so their rounds cannot be planned at the start.
bool canOverlap(hr::CollectiveOp op) {
  using enum CollectiveKind;
  return !llvm::is_contained({Lookup, Route, OwnBlock}, op.getKind()) &&
         dtypeOf(op.getInputs().front()) != DType::String;
}

bool sharesBuffer(ValueRange some, ValueRange others) {
  return llvm::any_of(some, [&](Value a) {
    return llvm::any_of(others, [&](Value b) { return rootOf(a) == rootOf(b); });
  });
}

/// Whether `op` has to wait for the collective.
bool needs(Operation *op, hr::CollectiveOp started) {
  if (op->hasTrait<OpTrait::IsTerminator>() || isa<hr::LoopOp>(op))
    return true;
  auto conflicts = [&](Operation *inner) {
    auto launch = dyn_cast<hr::LaunchOp>(inner);
    auto collective = dyn_cast<hr::CollectiveOp>(inner);
    ValueRange changed = launch       ? launch.getOutputs()
                         : collective ? collective.getOutputs()
                                      : inner->getOperands();
    // An assignment may copy into the memory of a variable that is being sent.
    auto write = dyn_cast<hr::WriteVariableOp>(inner);
    bool waits = (collective && inner != op) || (write && write.getInPlace()) ||
                 sharesBuffer(inner->getOperands(), started.getOutputs()) ||
                 sharesBuffer(changed, started.getInputs());
    return waits ? WalkResult::interrupt() : WalkResult::advance();
  };
  return !isa<hr::ViewOp, hr::DimOp>(op) && op->walk(conflicts).wasInterrupted();
}

class Overlapper {
public:
  void run(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if (auto free = dyn_cast<memref::DeallocOp>(op)) {
        postpone(free);
        continue;
      }
      for (size_t index = 0; index < flights.size();) {
        if (needs(&op, flights[index].op))
          finish(index, &op);
        else
          ++index;
      }
      for (Flight &flight : flights)
        flight.hidesWork |= isa<hr::LaunchOp, hr::EvaluateOp, hr::HostOp, hr::DeviceExecuteOp>(op);
      if (auto collective = dyn_cast<hr::CollectiveOp>(op); collective && canOverlap(collective))
        start(collective);
    }
  }

private:
  struct Flight {
    hr::CollectiveOp op;
    bool hidesWork = false;
    SmallVector<memref::DeallocOp> frees;
  };

  /// Each collective under way holds memory. A reduce-scatter holds the most, since its input is
  /// much larger than what stays of it.
  void start(hr::CollectiveOp op) {
    constexpr size_t mostUnderWay = 4;
    auto scatters = [](const Flight &flight) {
      return hr::CollectiveOp(flight.op).getKind() == CollectiveKind::ReduceScatter;
    };
    if (const Flight *earlier = llvm::find_if(flights, scatters);
        earlier != flights.end() && op.getKind() == CollectiveKind::ReduceScatter)
      finish(earlier - flights.begin(), op);
    if (flights.size() == mostUnderWay)
      finish(0, op);
    flights.push_back({op});
  }

  void postpone(memref::DeallocOp free) {
    for (Flight &flight : llvm::reverse(flights))
      if (sharesBuffer(free.getMemref(), flight.op->getOperands()))
        return flight.frees.push_back(free);
  }

  void finish(size_t index, Operation *before) {
    Flight flight = std::move(flights[index]);
    flights.erase(flights.begin() + index);
    if (!flight.hidesWork) {
      // It stays one step, and its buffers are free unless another collective has them too.
      for (memref::DeallocOp free : flight.frees)
        postpone(free);
      return;
    }
    flight.op.setOverlaps(true);
    OpBuilder builder(before);
    SmallVector<Value> buffers(flight.op.getOutputs());
    llvm::append_range(buffers, flight.op.getInputs());
    hr::AwaitOp::create(builder, flight.op.getLoc(), buffers);
    for (memref::DeallocOp free : flight.frees) {
      free->moveBefore(before);
      postpone(free);
    }
  }

  SmallVector<Flight> flights;
};

struct OverlapCollectives : HeadracePass<impl::OverlapCollectivesBase<OverlapCollectives>> {
  void transform() override {
    SetVector<Block *> blocks;
    for (hr::CollectiveOp op : collect<hr::CollectiveOp>(getOperation()))
      blocks.insert(op->getBlock());
    for (Block *block : blocks)
      Overlapper().run(*block);
  }
};

} // namespace
} // namespace headrace
