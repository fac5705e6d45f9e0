#include "compiler/shard/Gathers.h"

#include "compiler/shard/PlanCost.h"

namespace headrace {
namespace {

/// A vector, such as a bias, is too small to be worth a second gather.
bool gathersMatrix(Operation *op) {
  return gathersWeight(op) && cast<ShapedType>(op->getResultTypes()[0]).getRank() > 1;
}

/// Copies the op that gives `value`, and the reshapes and gathers that lead to it.
Value repeat(OpBuilder &builder, Value value, DenseMap<Value, Value> &copies) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<hr::ReshapeOp>(op) && !gathersWeight(op))
    return value;
  if (Value copy = copies.lookup(value))
    return copy;
  Value source = repeat(builder, op->getOperand(0), copies);
  Operation *copy = builder.clone(*op);
  copy->setOperand(0, source);
  return copies[value] = copy->getResult(0);
}

} // namespace

void repeatGathers(Block &block) {
  constexpr int64_t mostInBetween = 2;
  struct Use {
    int64_t lastAt = 0;
    bool isRepeated = false;
    DenseMap<Value, Value> copies;
  };
  DenseMap<Operation *, Use> uses;
  int64_t gathers = 0;
  for (Operation &op : block.without_terminator()) {
    if (gathersMatrix(&op))
      uses[&op].lastAt = ++gathers;
    if (isa<hr::ReshapeOp>(op) || gathersWeight(&op))
      continue;
    for (OpOperand &operand : op.getOpOperands()) {
      auto found = uses.find(withoutReshapes(operand.get()).getDefiningOp());
      if (found == uses.end())
        continue;
      Use &use = found->second;
      if (gathers - use.lastAt > mostInBetween)
        use = Use{++gathers, /*isRepeated=*/true, DenseMap<Value, Value>()};
      use.lastAt = gathers;
      if (OpBuilder builder(&op); use.isRepeated)
        operand.set(repeat(builder, operand.get(), use.copies));
    }
  }
}

void prefetchGathers(Block &block) {
  // The first kernel after the last run of gathers.
  Operation *previousStep = nullptr;
  bool awaitsStep = false;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    auto gather = dyn_cast<hr::CollectiveOp>(op);
    if (!gather || gather.getKind() != format::CollectiveKind::AllGather) {
      if (isa<hr::LaunchOp>(op) && std::exchange(awaitsStep, false))
        previousStep = &op;
      continue;
    }
    awaitsStep = true;
    if (!previousStep || gather.getForOutput())
      continue;
    Operation *place = previousStep;
    for (Value operand : op.getOperands())
      if (Operation *source = operand.getDefiningOp();
          source && source->getBlock() == &block && !source->isBeforeInBlock(place))
        place = source->getNextNode();
    if (place != &op)
      op.moveBefore(place);
  }
}

} // namespace headrace
