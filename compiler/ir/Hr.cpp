#include "compiler/ir/Hr.h"

#include "compiler/ir/Enums.h"
#include "compiler/ir/Primitives.h"
#include "compiler/ir/Types.h"
#include "runtime/program/Messages.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "HrDialect.cpp.inc"
#include "HrEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "HrAttrs.cpp.inc"
#include "HrInterfaces.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "HrTypes.cpp.inc"
#define GET_OP_CLASSES
#include "HrOps.cpp.inc"

namespace headrace {

Location nodeLocation(MLIRContext *context, StringRef node, StringRef op) {
  return NameLoc::get(StringAttr::get(context, node), NameLoc::get(StringAttr::get(context, op)));
}

StringRef nodeOf(Location location) {
  auto name = location->findInstanceOf<NameLoc>();
  return name ? name.getName().getValue() : "";
}

StringRef originOf(Location location) {
  auto name = location->findInstanceOf<NameLoc>();
  return name ? nodeOf(name.getChildLoc()) : "";
}

} // namespace headrace

namespace headrace::hr {

void HrDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "HrAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "HrOps.cpp.inc"
      >();
  addTypes<OnDeviceType>();
}

void HostOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getReads() || getWrites())
    effects.emplace_back(MemoryEffects::Read::get());
  if (getWrites())
    effects.emplace_back(MemoryEffects::Write::get());
}

void CollectiveOp::build(OpBuilder &builder, OperationState &state, TypeRange types,
                         format::CollectiveKind kind, ValueRange inputs, int32_t mesh,
                         ArrayRef<int32_t> axes, StringRef cause) {
  build(builder, state, types, kind, inputs, /*outputs=*/ValueRange(), /*range=*/ValueRange(),
        /*sizes=*/ValueRange(), mesh, axes, cause, /*function=*/nullptr, /*source_dim=*/0,
        /*target_dim=*/0, /*target_mesh=*/0, /*source_layout=*/nullptr, /*target_layout=*/nullptr);
}

/// On tensors it is a function like any other, since every device has the same program.
void CollectiveOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (!getOutputs().empty())
    effects.emplace_back(MemoryEffects::Write::get());
}

Primitive primitiveOf(PrimitiveOp op) {
  // Files store these lists, so one may only grow at its end.
  using Lists = std::vector<std::vector<int64_t>>;
  auto one = [](uint64_t number) { return std::vector{static_cast<int64_t>(number)}; };
  auto attributes = visitPrimitive<Lists>(
      op, [](ReduceOp op) { return Lists{op.getAxes().vec()}; },
      [](ContractOp op) { return Lists{op.getLhsLabels().vec(), op.getRhsLabels().vec()}; },
      [&](ConvolveOp op) {
        return Lists{op.getStrides().vec(), op.getDilations().vec(), one(op.getGroups())};
      },
      [](PoolOp op) { return Lists{op.getWindow().vec(), op.getStrides().vec()}; },
      [](TransposeOp op) { return Lists{op.getPermutation().vec()}; },
      [](BroadcastOp op) { return Lists{op.getAxes().vec()}; },
      [](SliceOp op) { return Lists{op.getStrides().vec()}; },
      [&](OneOf<ConcatOp, ScanOp> auto op) { return Lists{one(op.getAxis())}; },
      [&](GatherOp op) { return Lists{one(op.getAxis()), one(op.getBatchAxes())}; },
      [&](ScatterOp op) { return Lists{one(op.getSkipsNegative())}; },
      [](PackOp op) {
        EncodingAttr code = op.getLayout().getEncoding();
        return code ? Lists{{code.getProducts(), code.getSmallPairs(), code.getGroup(),
                             code.hasNibbles()}}
                    : Lists();
      },
      [](OneOf<ElementwiseOp, ReshapeOp, PadOp, UpdateSliceOp, SortOp, RandomBitsOp, IotaOp,
               FromSizesOp, WinogradFilterOp> auto) { return Lists(); });
  auto kind = visitPrimitive<PrimitiveKind>(op, []<typename Op>(Op) { return Op::kind; });
  return {kind, functionOf(op), std::move(attributes)};
}

OperandRange tensorsOf(PrimitiveOp op) {
  return op->getOperands().take_front(
      llvm::count_if(op->getOperandTypes(), llvm::IsaPred<TensorType>));
}

OperandRange parametersOf(PrimitiveOp op) {
  return op->getOperands().drop_front(tensorsOf(op).size()).drop_back(op.getSizes().size());
}

Function functionOf(Operation *op) {
  return visitPrimitive<Function>(cast<PrimitiveOp>(op), [](auto op) {
    if constexpr (requires { op.getFunction(); })
      return op.getFunction();
    else
      return Function::Cast;
  });
}

ElementwiseOp definedBy(Value value, Function function) {
  auto op = value.getDefiningOp<ElementwiseOp>();
  return op && op.getFunction() == function ? op : nullptr;
}

const char *failureOf(Operation *op) {
  auto primitive = dyn_cast<PrimitiveOp>(op);
  if (!primitive)
    return nullptr;
  return visitPrimitive<const char *>(
      primitive,
      [](ElementwiseOp op) {
        // Both failures come from a second operand that is zero or negative.
        Value last = op.getInputs().back();
        auto splat = dyn_cast_or_null<IntegerAttr>(splatOf(last));
        bool isSafe = splat && splat.getValue().isStrictlyPositive();
        return isSafe ? nullptr : headrace::failureOf(op.getFunction(), dtypeOf(last));
      },
      [](OneOf<GatherOp, ScatterOp> auto) { return indexOutOfRange; },
      [](OneOf<ReduceOp, ContractOp, ConvolveOp, PoolOp, TransposeOp, ReshapeOp, BroadcastOp,
               SliceOp, PadOp, ConcatOp, UpdateSliceOp, ScanOp, SortOp, RandomBitsOp, IotaOp,
               FromSizesOp, PackOp, WinogradFilterOp> auto) { return nullptr; });
}

bool isStored(Operation *op) {
  return op && (isa<ConstantOp, WeightOp>(op) || op->hasAttr(frozenAttr));
}

bool isKnown(Value value) {
  Operation *op = value.getDefiningOp();
  if (isStored(op))
    return true;
  return isa_and_present<BroadcastOp, ReshapeOp, IotaOp>(op) &&
         cast<PrimitiveOp>(op).getSizes().empty() && llvm::all_of(op->getOperands(), isKnown);
}

TypedAttr splatOf(Value value) {
  while (isa_and_present<BroadcastOp, ReshapeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant || !constant.getValue().isSplat())
    return nullptr;
  return dyn_cast<TypedAttr>(constant.getValue().getSplatValue<Attribute>());
}

} // namespace headrace::hr
