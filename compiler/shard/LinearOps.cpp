#include "compiler/shard/LinearOps.h"

#include "compiler/ir/Bounds.h"

namespace headrace {
namespace {

constexpr int longestChain = 24;

bool isAddition(Operation *op) {
  return hr::definedBy(op->getResult(0), Function::Add) ||
         hr::definedBy(op->getResult(0), Function::Sub);
}

bool isZeroSplat(Value tensor) {
  TypedAttr splat = hr::splatOf(tensor);
  return splat && matchPattern(splat, m_AnyZeroFloat());
}

} // namespace

Operation *onlyUserOf(Value value) {
  auto users = llvm::make_filter_range(value.getUsers(), std::not_fn(llvm::IsaPred<hr::DimOp>));
  return llvm::hasSingleElement(users) ? *users.begin() : nullptr;
}

LinearOps::LinearOps(hr::CollectiveOp sum, bool keepsNarrow, bool onlyCasts,
                     DenseSet<Operation *> &onParts)
    : mesh(sum.getMesh()), axes(sum.getAxes()),
      meetsAlike(sum->hasAttr(partialAttr) && isIn(dtypeOf(sum.getResult(0)), Floats)),
      keepsNarrow(keepsNarrow), onlyCasts(onlyCasts), onParts(onParts) {}

hr::CollectiveOp LinearOps::asSum(Value value) const {
  auto op = value.getDefiningOp<hr::CollectiveOp>();
  bool isLike = op && op.getKind() == format::CollectiveKind::AllReduce &&
                op.getFunction() == Function::Add && op->getNumResults() == 1 &&
                op.getMesh() == mesh && op.getAxes() == ArrayRef(axes);
  return isLike ? op : nullptr;
}

/// A scale must be finite: a part that is zero times infinity would make the sum NaN.
bool LinearOps::isScale(hr::ElementwiseOp op, Value operand) const {
  Value other = op.getInputs()[op.getInputs()[0] == operand ? 1 : 0];
  if (!meetsAlike && !hr::splatOf(other))
    return false;
  Bounds bounds = Bounds::of(other);
  if (!std::isfinite(bounds.low) || !std::isfinite(bounds.high))
    return false;
  return op.getFunction() == Function::Mul ||
         (op.getInputs()[0] == operand && isIn(dtypeOf(operand), Floats) &&
          (bounds.low > 0 || bounds.high < 0));
}

/// Whether the op is linear in `operand`, but for what it may add.
bool LinearOps::isLinearIn(Operation *op, Value operand) const {
  if (!op || op->getBlock() != operand.getParentBlock() || !isa<hr::PrimitiveOp>(op) ||
      onParts.contains(op))
    return false;
  if (isa<hr::ReshapeOp, hr::TransposeOp>(op))
    return true;
  if (hr::definedBy(op->getResult(0), Function::Cast)) {
    DType from = dtypeOf(operand), to = dtypeOf(op->getResult(0));
    return isIn(from, Floats) && isIn(to, Floats) &&
           (sizeOf(to) > sizeOf(from) || (keepsNarrow && from == DType::Float32));
  }
  if (onlyCasts)
    return false;
  if (auto slice = dyn_cast<hr::SliceOp>(op))
    return symbolicSizesOf(sizesOf(slice.getStarts())).empty() && !op->hasAttr(splitsAttr) &&
           slice.getType().hasStaticShape();
  if (auto reduction = dyn_cast<hr::ReduceOp>(op))
    return reduction.getFunction() == Function::Add;
  auto elementwise = dyn_cast<hr::ElementwiseOp>(op);
  if (!elementwise)
    return false;
  switch (elementwise.getFunction()) {
  case Function::Neg:
  case Function::Add:
  case Function::Sub:
    return true;
  case Function::Mul:
  case Function::Div:
    return isScale(elementwise, operand);
  case Function::Select:
    return meetsAlike && llvm::any_of(elementwise.getInputs().drop_front(), isZeroSplat);
  default:
    return false;
  }
}

bool LinearOps::canBePartial(Value value, int depth) const {
  if (value == alreadyPartial)
    return true;
  Operation *op = value.getDefiningOp(), *user = onlyUserOf(value);
  if (!op || !user || user->getBlock() != op->getBlock() || depth == 0)
    return false;
  if (asSum(value))
    return true;
  auto leads = [&](Value operand) {
    return isLinearIn(op, operand) && canBePartial(operand, depth - 1);
  };
  if (!isa<hr::PrimitiveOp>(op))
    return false;
  OperandRange tensors = hr::tensorsOf(cast<hr::PrimitiveOp>(op));
  return isAddition(op) && !meetsAlike ? llvm::all_of(tensors, leads)
                                       : llvm::any_of(tensors, leads);
}

SmallVector<Value> LinearOps::chainFrom(Value value) const {
  SmallVector<Value> chain;
  while (chain.size() < longestChain / 2) {
    Operation *op = onlyUserOf(value);
    if (!isLinearIn(op, value) || (isAddition(op) && !meetsAlike && !joinsSums(op->getResult(0))))
      break;
    chain.push_back(value = op->getResult(0));
  }
  return chain;
}

bool LinearOps::joinsSums(Value value) const {
  auto op = value.getDefiningOp<hr::ElementwiseOp>();
  return op && isAddition(op) && llvm::all_of(op.getInputs(), [&](Value operand) {
           return canBePartial(operand, longestChain);
         });
}

void LinearOps::makePartial(Device &device, Value value) {
  if (value == alreadyPartial)
    return;
  if (hr::CollectiveOp sum = asSum(value))
    return value.replaceAllUsesWith(sum.getInputs()[0]);
  Operation *op = value.getDefiningOp();
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<RankedTensorType>(operand.get().getType()))
      continue;
    if (isLinearIn(op, operand.get()) && canBePartial(operand.get(), longestChain)) {
      makePartial(device, operand.get());
      if (!isAddition(op))
        break;
    } else if (isAddition(op)) {
      // What all members have must be added by only one of them.
      GraphBuilder &builder = device.builder;
      OpBuilder::InsertionGuard guard(builder.raw());
      builder.raw().setInsertionPoint(op);
      Device here(builder, device.splits, device.mesh);
      operand.set(select(here.isFirstAlong(axes), Array(builder, operand.get()), -0.0).value());
      onParts.insert(operand.get().getDefiningOp());
    }
  }
  onParts.insert(op);
}

} // namespace headrace
