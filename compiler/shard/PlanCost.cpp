#include "compiler/shard/PlanCost.h"

#include "runtime/program/Costs.h"

#include "llvm/ADT/StringSet.h"

namespace headrace {
namespace {

double bytesOf(Value tensor, const Splits &splits) {
  return splits.sizes.typicalBytes(shapeOf(tensor), dtypeOf(tensor));
}

/// Whether a kernel can compute the op's elements as it reads them.
bool isPointwise(Operation *op) {
  return isa<hr::ElementwiseOp, hr::BroadcastOp, hr::ReshapeOp, hr::SliceOp, hr::IotaOp,
             hr::TransposeOp>(op);
}

class Estimator {
public:
  explicit Estimator(func::FuncOp function) : splits(function, /*isPortable=*/false) {
    cost.bytes += visit(function.front(), 1);
    cost.bytes += largestGathered;
  }

  PlanCost cost;

private:
  /// Whether the value is likely to be in memory, and not only in the registers of a kernel.
  static bool isStored(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || !isPointwise(op))
      return true;
    return isa<hr::ElementwiseOp>(op) && llvm::any_of(value.getUsers(), [&](Operation *user) {
             return isa<hr::ReshapeOp>(user) ? !llvm::all_of(user->getUsers(), isPointwise)
                                             : !isPointwise(user) && !isa<hr::ReduceOp>(user);
           });
  }

  /// The stored value whose memory `value` is a view of, or else `value`.
  static Value viewed(Value value) {
    while (isa_and_present<hr::ReshapeOp, hr::TransposeOp>(value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    return value;
  }

  double elementsOf(Value tensor) const {
    return bytesOf(tensor, splits) / static_cast<double>(sizeOf(dtypeOf(tensor)));
  }

  double secondsOf(hr::PrimitiveOp op) const {
    Value result = op->getResult(0);
    OperandRange tensors = hr::tensorsOf(op);
    if (hr::isKnown(result) || (isPointwise(op) && !isa<hr::ElementwiseOp>(op)))
      return 0;
    if (isa<hr::GatherOp>(op))
      return secondsOfKernel(0, 2 * bytesOf(result, splits));
    if (hr::updatesInPlace(op)) {
      bool fills = !isStored(viewed(tensors.front()));
      return secondsOfKernel(0, 3 * bytesOf(tensors.back(), splits) +
                                    (fills ? bytesOf(result, splits) : 0));
    }
    double bytes = isStored(result) ? bytesOf(result, splits) : 0;
    for (Value tensor : tensors)
      bytes += isStored(viewed(tensor)) ? bytesOf(tensor, splits) : 0;
    // Other work gets about a quarter of the peak that products reach.
    constexpr double slowdown = 4;
    double flops = slowdown * elementsOf(isa<hr::ReduceOp>(op) ? tensors.front() : result);
    if (auto product = dyn_cast<hr::ContractOp>(*op)) {
      const auto *summed = llvm::find(product.getLhsLabels(), product.getType().getRank());
      flops = 2 * elementsOf(result) *
              splits.sizes.typical(shapeOf(tensors[0])[summed - product.getLhsLabels().begin()]);
    } else if (isa<hr::ConvolveOp>(op)) {
      flops = 2 * elementsOf(result) *
              splits.sizes.typical(productOf(ArrayRef(shapeOf(tensors[1])).drop_back()));
    }
    return secondsOfKernel(flops, bytes);
  }

  /// Adds up the block's time, and returns the most working memory that it needs.
  double visit(Block &block, double repeats) {
    constexpr double usualTrips = 8;
    DenseMap<Operation *, double> freedAfter;
    double live = 0, peak = 0;
    for (Operation &op : block) {
      if (auto primitive = dyn_cast<hr::PrimitiveOp>(op))
        cost.seconds += repeats * secondsOf(primitive);
      else if (auto collective = dyn_cast<hr::CollectiveOp>(op))
        cost.seconds += repeats * timesOf(collective) * headrace::secondsOf(collective, splits);
      for (Value result : op.getResults()) {
        if (double bytes = workingBytesOf(result); bytes > 0) {
          live += bytes;
          freedAfter[lastUserOf(result, block)] += bytes;
        }
      }
      double inner = 0;
      for (Region &region : op.getRegions())
        inner = std::max(inner,
                         visit(region.front(), repeats * (isa<hr::LoopOp>(op) ? usualTrips : 1)));
      peak = std::max(peak, live + inner);
      live -= freedAfter.lookup(&op);
    }
    return peak;
  }

  /// A weight that both passes of a training step use is gathered for each.
  static double timesOf(hr::CollectiveOp op) {
    return gathersWeight(op) && !op->hasOneUse() ? 2 : 1;
  }

  /// Counts a weight or a variable as it goes, since those are not working memory.
  double workingBytesOf(Value value) {
    Operation *op = value.getDefiningOp();
    if (!isa<RankedTensorType>(value.getType()))
      return 0;
    double bytes = bytesOf(value, splits);
    if (auto read = dyn_cast<hr::ReadVariableOp>(op))
      cost.bytes += counted.insert(read.getVariable()).second ? bytes : 0;
    else if (isa<hr::WeightOp>(op))
      cost.bytes += bytes;
    else if (gathersWeight(op))
      largestGathered = std::max(largestGathered, 2 * bytes);
    else if (!hr::isKnown(value) && isStored(value) &&
             llvm::none_of(value.getUsers(), llvm::IsaPred<hr::WriteVariableOp>))
      return bytes;
    return 0;
  }

  /// Looks through ops that store nothing, as their users read the value in their place.
  Operation *lastUserOf(Value value, Block &block) {
    if (Operation *known = lastUsers.lookup(value))
      return known;
    Operation *last = value.getDefiningOp();
    for (Operation *user : value.getUsers()) {
      Operation *end = block.findAncestorOpInBlock(*user);
      if (end == user && isPointwise(user) && !isStored(user->getResult(0)) && depth < 64) {
        ++depth;
        end = lastUserOf(user->getResult(0), block);
        --depth;
      }
      // An update waits until all gradients are there.
      if (end == user && llvm::any_of(user->getUsers(), llvm::IsaPred<hr::WriteVariableOp>))
        end = block.getTerminator();
      last = last->isBeforeInBlock(end) ? end : last;
    }
    return lastUsers[value] = last;
  }

  Splits splits;
  llvm::StringSet<> counted;
  DenseMap<Value, Operation *> lastUsers;
  unsigned depth = 0;
  double largestGathered = 0;
};

} // namespace

PlanCost PlanCost::of(func::FuncOp partitioned) { return Estimator(partitioned).cost; }

double secondsOf(hr::CollectiveOp op, const Splits &splits) {
  using enum format::CollectiveKind;
  auto mesh = static_cast<int32_t>(op.getMesh());
  double bytes = 0;
  for (Value input : op.getInputs())
    bytes += bytesOf(input, splits);
  if (op.getKind() == Lookup)
    bytes = bytesOf(op.getResult(0), splits);
  if (op.getKind() == Halo)
    bytes = std::abs(bytesOf(op.getResult(0), splits) - bytes);
  return secondsOfCollective(op.getKind(),
                             splits.countOf(mesh, splits.axesOf({mesh, op.getAxes().vec()})), bytes,
                             splits.link);
}

bool gathersWeight(Operation *op) {
  auto gather = dyn_cast_or_null<hr::CollectiveOp>(op);
  if (!gather || gather.getKind() != format::CollectiveKind::AllGather)
    return false;
  // A few steps may lie between, such as a transpose, a cast or a gather along another axis.
  constexpr int mostSteps = 6;
  for (int step = 0; op && step < mostSteps; ++step) {
    if (isa<hr::ReadVariableOp>(op) || hr::isStored(op))
      return true;
    auto launch = dyn_cast<hr::LaunchOp>(op);
    bool hasOneSource =
        launch ? launch.getInputs().size() == 1
               : isa<hr::CollectiveOp, hr::ReshapeOp, hr::TransposeOp>(op) ||
                     (op->getNumResults() == 1 && hr::definedBy(op->getResult(0), Function::Cast));
    op = hasOneSource ? op->getOperand(0).getDefiningOp() : nullptr;
  }
  return false;
}

} // namespace headrace
