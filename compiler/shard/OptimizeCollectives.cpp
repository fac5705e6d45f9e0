// optimize-collectives cleans up after partition, which reduces each partial sum at once. An
// all-reduce is linear, so it can wait until the sum is smallest or others have been added to it.
//
//   all_reduce(q) + all_reduce(k) + residual  ->  all_reduce(q + k) + residual

#include "compiler/shard/LinearOps.h"
#include "compiler/shard/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_OPTIMIZECOLLECTIVES
#include "ShardPasses.h.inc"

namespace {

using format::CollectiveKind;

/// The slice that keeps a device's block of `value`, if nothing else uses that.
hr::SliceOp blockTakenFrom(Value value) {
  Operation *user = onlyUserOf(value);
  if (isa_and_present<hr::PadOp>(user) && user->hasAttr(splitsAttr))
    user = onlyUserOf(user->getResult(0));
  return user && user->hasAttr(splitsAttr) ? dyn_cast<hr::SliceOp>(user) : nullptr;
}

class Optimizer {
public:
  Optimizer(func::FuncOp function, const OptimizeCollectivesOptions &options)
      : function(function), options(options), splits(function, /*isPortable=*/false),
        builder(function.front()) {}

  void run() {
    for (hr::CollectiveOp op : collect<hr::CollectiveOp>(function))
      while (op && isSum(op) && !op->use_empty())
        op = delay(op);
    eraseDeadOps(function);
    for (hr::CollectiveOp op : collect<hr::CollectiveOp>(function))
      if (op.getKind() == CollectiveKind::AllReduce && op->getNumResults() == 1)
        finish(op);
    eraseDeadOps(function);
    function.walk([](Operation *op) { op->removeAttr(splitsAttr); });
  }

private:
  bool isOn(StringRef name) const { return !llvm::is_contained(options.disabled, name); }
  static bool isSum(hr::CollectiveOp op) {
    return op.getKind() == CollectiveKind::AllReduce && op.getFunction() == Function::Add &&
           op->getNumResults() == 1;
  }
  static int32_t meshOf(hr::CollectiveOp op) { return static_cast<int32_t>(op.getMesh()); }

  AxisSet axesOf(hr::CollectiveOp op) const {
    return splits.axesOf({meshOf(op), op.getAxes().vec()});
  }
  bool keepsNarrow(hr::CollectiveOp op) const {
    return splits.countOf(meshOf(op), axesOf(op)) <= options.narrowGroup;
  }

  /// The slice's axis and dimension, if `sum` could be a reduce-scatter for it.
  std::optional<std::pair<int32_t, size_t>> scatterFor(hr::CollectiveOp sum,
                                                       hr::SliceOp slice) const {
    if (!slice || !isOn("reduce-scatter"))
      return std::nullopt;
    auto place = slice->getAttrOfType<DenseI32ArrayAttr>(splitsAttr);
    if ((splits.axesOf(meshOf(sum), place[0]) & ~axesOf(sum)) != 0)
      return std::nullopt;
    return std::pair(place[0], place[1]);
  }

  /// Moves `sum` to a later value, if that pays. Returns what takes its place, or else null.
  hr::CollectiveOp delay(hr::CollectiveOp sum) {
    if (hr::CollectiveOp after = isOn("hoist") ? hoist(sum) : nullptr)
      return after;
    auto bytesOf = [&](Value tensor) {
      // A sum of 16-bit floats travels in float32, unless the group is small.
      DType dtype = keepsNarrow(sum) ? dtypeOf(tensor) : accumulatorOf(dtypeOf(tensor));
      return splits.sizes.typicalBytes(shapeOf(tensor), dtype);
    };
    LinearOps linear(sum, keepsNarrow(sum), /*onlyCasts=*/!isOn("add-first"), onParts);
    double now = bytesOf(sum.getResult(0));
    for (Value value : linear.chainFrom(sum.getResult(0))) {
      bool gains = linear.joinsSums(value) || scatterFor(sum, blockTakenFrom(value));
      if (bytesOf(value) > now || (bytesOf(value) == now && !gains))
        continue;
      builder.moveTo(value.getDefiningOp()->getNextNode());
      Device device(builder, splits, meshOf(sum));
      linear.makePartial(device, value);
      hr::CollectiveOp later = sumLike(device, sum, {builder, value});
      value.replaceAllUsesExcept(later.getResult(0), later);
      return later;
    }
    return nullptr;
  }

  hr::CollectiveOp sumLike(Device &device, hr::CollectiveOp model, const Array &partial) {
    builder.setLocation(model.getLoc());
    hr::CollectiveOp op = device.create(CollectiveKind::AllReduce, partial, partial.shape(),
                                        model.getAxes(), model.getCause());
    op.setFunctionAttr(model.getFunctionAttr());
    if (Attribute mark = model->getAttr(partialAttr))
      op->setAttr(partialAttr, mark);
    return op;
  }

  /// Whether the loop only adds to a carried value, and never reads it.
  static bool onlyAccumulates(hr::LoopOp loop, unsigned index) {
    if (!isa<RankedTensorType>(loop.getType(index)) ||
        llvm::any_of(loop.getTest().getArgument(index).getUsers(),
                     std::not_fn(llvm::IsaPred<hr::DimOp>)))
      return false;
    Operation *yield = loop.getStep().front().getTerminator();
    Value total = loop.getStep().getArgument(index);
    for (Operation *op = onlyUserOf(total); op != yield; op = onlyUserOf(total)) {
      if (!op || op->getBlock() != yield->getBlock() || op->getNumResults() != 1)
        return false;
      Value next = op->getResult(0);
      if (!isa<hr::ReshapeOp>(op) && !hr::definedBy(next, Function::Add) &&
          !(hr::definedBy(next, Function::Sub) && op->getOperand(0) == total))
        return false;
      total = next;
    }
    return yield->getOperand(index) == total;
  }

  /// If each iteration adds `sum` to a total, accumulates the parts instead, and does one
  /// all-reduce after the loop.
  hr::CollectiveOp hoist(hr::CollectiveOp sum) {
    auto loop = dyn_cast<hr::LoopOp>(sum->getParentOp());
    if (!loop || sum->getParentRegion() != &loop.getStep())
      return nullptr;
    Operation *yield = sum->getBlock()->getTerminator();
    for (auto [index, next] : llvm::enumerate(yield->getOperands())) {
      if (!onlyAccumulates(loop, index))
        continue;
      LinearOps linear(sum, keepsNarrow(sum), /*onlyCasts=*/false, onParts);
      linear.alreadyPartial = loop.getStep().getArgument(index);
      Array initial(builder, loop.getInitial()[index]), partial(builder, loop.getResult(index));
      bool keepsShape = splits.sizes.shapeOf(next) == splits.sizes.shapeOf(initial.value());
      if (!keepsShape || !llvm::is_contained(linear.chainFrom(sum.getResult(0)), next) ||
          !llvm::is_contained(linear.chainFrom(linear.alreadyPartial), next))
        continue;
      builder.moveTo(loop);
      {
        Device device(builder, splits, meshOf(sum));
        linear.makePartial(device, next);
        loop->setOperand(index, zeros(builder, initial.dtype(), initial.shape()).value());
      }
      SmallVector<OpOperand *> uses;
      for (OpOperand &use : partial.value().getUses())
        if (!isa<hr::DimOp>(use.getOwner()))
          uses.push_back(&use);
      builder.moveTo(loop->getNextNode());
      Device device(builder, splits, meshOf(sum));
      hr::CollectiveOp after = sumLike(device, sum, reshape(partial, initial.shape()));
      Array total = initial + Array(builder, after.getResult(0));
      for (OpOperand *use : uses)
        use->set(total.value());
      return after;
    }
    return nullptr;
  }

  /// Sums 16-bit floats in float32 in a large group, since the rounding error grows with the number
  /// of terms. Makes a reduce-scatter if each device keeps only its own block.
  void finish(hr::CollectiveOp op) {
    Array partial(builder, op.getInputs()[0]);
    DType dtype = partial.dtype();
    bool widens = isSum(op) && isIn(dtype, Floats) && sizeOf(dtype) == 2 &&
                  !op->hasAttr(exactAttr) && !keepsNarrow(op);
    hr::SliceOp slice = blockTakenFrom(op.getResult(0));
    std::optional<std::pair<int32_t, size_t>> scatter = scatterFor(op, slice);
    if (!widens && !scatter)
      return;
    builder.moveTo(op);
    Device device(builder, splits, meshOf(op));
    partial = widens ? convert(partial, DType::Float32) : partial;
    if (!scatter) {
      Array sum = partial.with(sumLike(device, op, partial).getResult(0));
      return op.getResult(0).replaceAllUsesWith(convert(sum, dtype).value());
    }
    auto [axis, dim] = *scatter;
    Size size = partial.shape()[dim], length = device.blockOf({size, axis});
    Array block = device.exchange(CollectiveKind::ReduceScatter, partial, axis, dim, size, dim,
                                  {length, 0, length}, op.getCause());
    block.value().getDefiningOp<hr::CollectiveOp>().setFunctionAttr(op.getFunctionAttr());
    block = device.allReduce(block, op.getFunction().value_or(Function::Add),
                             axesOf(op) & ~splits.axesOf(meshOf(op), axis), op.getCause());
    slice.replaceAllUsesWith(convert(block, dtype).value());
  }

  func::FuncOp function;
  const OptimizeCollectivesOptions &options;
  Splits splits;
  GraphBuilder builder;
  DenseSet<Operation *> onParts;
};

struct OptimizeCollectives : HeadracePass<impl::OptimizeCollectivesBase<OptimizeCollectives>> {
  using HeadracePass::HeadracePass;

  void transform() override {
    if (!meshesOf(getOperation()).empty())
      optimizeCollectives(getOperation(), {llvm::to_vector(disabled), narrowGroup});
  }
};

} // namespace

void optimizeCollectives(func::FuncOp function, const OptimizeCollectivesOptions &options) {
  Optimizer(function, options).run();
}

} // namespace headrace
