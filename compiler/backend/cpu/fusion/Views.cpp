// Layout ops that need no kernel: matmuls read their operands, and write their parts of a
// concatenation, where those lie.

#include "compiler/backend/cpu/StridedView.h"
#include "compiler/backend/cpu/buffers/Buffers.h"
#include "compiler/backend/cpu/fusion/Groups.h"
#include "compiler/backend/cpu/schedule/CostModel.h"
#include "compiler/backend/cpu/schedule/Matmuls.h"

namespace headrace {
namespace {

/// Whether an anchor's epilogue can write the part.
bool comesFromAnchor(Value part, hr::ConcatOp op) {
  auto group = withoutReshapes(part).getDefiningOp<hr::FusionOp>();
  return group && group->getBlock() == op->getBlock() && anchorOf(group) &&
         spaceOf(group).back() == shapeOf(part).back();
}

bool isWorthSplitting(hr::ConcatOp op) {
  // Each other part gets a kernel of its own, which only a large tensor pays for.
  constexpr int64_t manyElements = 1 << 14;
  Sizes shape = shapeOf(op);
  bool hasEvenRows =
      op.getAxis() + 1 == shape.size() || productOf(ArrayRef(shape).take_front(op.getAxis())) == 1;
  auto written =
      llvm::count_if(op.getInputs(), [&](Value part) { return comesFromAnchor(part, op); });
  auto others = static_cast<int64_t>(op.getInputs().size()) - written;
  return hasEvenRows && llvm::none_of(shape, isDataDependent) && others <= written &&
         (others == 0 || typicalValueOf(productOf(shape)) >= manyElements);
}

void splitIntoUpdates(hr::ConcatOp op, GraphBuilder &builder) {
  struct Part {
    Value value;
    Sizes starts;
    Operation *before; ///< Where it is written.
  };
  SmallVector<Part, 0> parts;
  Sizes shape = shapeOf(op), starts(shape.size());
  for (Value part : op.getInputs()) {
    Operation *before = comesFromAnchor(part, op) ? part.getDefiningOp()->getNextNode() : op;
    parts.push_back({part, starts, before});
    starts[op.getAxis()] += shapeOf(part)[op.getAxis()];
  }
  llvm::sort(parts, [](const Part &a, const Part &b) {
    return a.before != b.before && a.before->isBeforeInBlock(b.before);
  });
  OpBuilder early(parts.front().before);
  Array whole(builder, tensor::EmptyOp::create(early, op.getLoc(), op.getType(),
                                               builder.indices(symbolicSizesOf(shape))));
  for (const Part &part : parts) {
    builder.moveTo(part.before);
    builder.setLocation(op.getLoc());
    whole = updateSlice(whole, whole.with(part.value), part.starts);
  }
  op.replaceAllUsesWith(whole.value());
  op.erase();
}

/// A concatenation's kernel has a loop nest for each part, and the time that LLVM takes grows with
/// the square of their number. So very many parts are first joined a few at a time.
void joinInSteps(hr::ConcatOp op, GraphBuilder &builder) {
  constexpr size_t mostParts = 48, partsPerStep = 16;
  builder.moveTo(op);
  while (op.getInputs().size() > mostParts) {
    SmallVector<Value> joined;
    for (ValueRange rest = op.getInputs(); !rest.empty();) {
      ValueRange parts = rest.take_front(partsPerStep);
      rest = rest.drop_front(parts.size());
      Sizes shape = shapeOf(parts.front());
      for (Value part : parts.drop_front())
        shape[op.getAxis()] += shapeOf(part)[op.getAxis()];
      joined.push_back(
          parts.size() == 1
              ? parts.front()
              : builder.create<hr::ConcatOp>(dtypeOf(op.getResult()), shape, parts, op.getAxis()));
    }
    op.getInputsMutable().assign(joined);
  }
}

bool isLayoutOnly(hr::FusionOp group) {
  return group.getNumResults() == 1 &&
         llvm::all_of(*group.getBody(),
                      llvm::IsaPred<hr::SliceOp, hr::TransposeOp, hr::ReshapeOp, hr::YieldOp>);
}

bool isOverwrittenByTheTimeOf(Operation *group, Value tensor) {
  return llvm::any_of(allUsersOf(withoutReshapes(tensor)), [&](Operation *user) {
    Operation *writer = group->getBlock()->findAncestorOpInBlock(*user);
    return hr::updatesInPlace(user) && !(writer && group->isBeforeInBlock(writer));
  });
}

void readInPlace(OpOperand &operand) {
  SmallVector<Operation *> reshapes;
  Value tensor = operand.get();
  for (; tensor.getDefiningOp<hr::ReshapeOp>(); tensor = reshapes.back()->getOperand(0))
    reshapes.push_back(tensor.getDefiningOp());
  auto group = tensor.getDefiningOp<hr::FusionOp>();
  if (!group || !isLayoutOnly(group))
    return;

  OpBuilder builder(operand.getOwner());
  IRMapping mapping;
  for (Operation &op : group.getBody()->without_terminator())
    builder.clone(op, mapping);
  mapping.map(tensor, mapping.lookup(group.getBody()->getTerminator()->getOperand(0)));
  for (Operation *reshape : llvm::reverse(reshapes))
    builder.clone(*reshape, mapping);
  Value copy = mapping.lookup(operand.get());
  Block *body = operand.getOwner()->getBlock();
  StridedView view = StridedView::of(copy, body);
  // A dot product loads neighbouring elements of the depth at once.
  if (isNarrowed(operand.getOwner()) && view.strides.back() != 1)
    return;
  if (view.source.getParentBlock() != body &&
      !isOverwrittenByTheTimeOf(body->getParentOp(), view.source))
    operand.set(copy);
}

} // namespace

void splitConcatenations(Block &cluster, GraphBuilder &builder) {
  for (hr::ConcatOp op : llvm::to_vector(cluster.getOps<hr::ConcatOp>()))
    if (isLive(op) && isWorthSplitting(op))
      splitIntoUpdates(op, builder);
    else if (isLive(op))
      joinInSteps(op, builder);
}

void groupViews(Block &cluster) {
  for (hr::ContractOp matmul : collect<hr::ContractOp>(cluster.getParentOp())) {
    if (!isa<hr::FusionOp>(matmul->getParentOp()))
      continue;
    readInPlace(matmul.getLhsMutable());
    readInPlace(matmul.getRhsMutable());
  }
  eraseDeadOps(cluster.getParentOp());
}

} // namespace headrace
