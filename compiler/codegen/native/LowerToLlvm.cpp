#include "compiler/Passes.h"
#include "compiler/codegen/Nest.h"
#include "compiler/codegen/vector/Number.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace headrace {

#define GEN_PASS_DEF_LOWERTOLLVM
#include "Passes.h.inc"

namespace {

/// Gives a kernel the signature of a `KernelFunction`.
class CallingConvention {
public:
  CallingConvention(func::FuncOp function, const LLVMTypeConverter &types)
      : function(function), types(types), builder(&function.front().front()),
        pointer(LLVM::LLVMPointerType::get(function.getContext())) {}

  void apply() {
    Block &entry = function.front();
    SmallVector<BlockArgument> old(entry.getArguments());
    auto add = [&](Type type) -> Value { return entry.addArgument(type, builder.getLoc()); };
    Value buffers = add(pointer), sizes = add(pointer);
    SmallVector<Value> share = {add(builder.getIndexType()), add(builder.getIndexType())};
    Value scratch = add(pointer);

    int32_t nextBuffer = 0, nextSize = 0;
    for (BlockArgument argument : old) {
      if (isa<MemRefType>(argument.getType()))
        argument.replaceAllUsesWith(
            asBuffer(read(buffers, nextBuffer++, pointer), argument.getType()));
      else
        argument.replaceAllUsesWith(arith::IndexCastOp::create(
            builder, argument.getType(), read(sizes, nextSize++, builder.getI64Type())));
    }
    entry.eraseArguments(0, old.size());

    Value status = memref::AllocaOp::create(builder, MemRefType::get({}, builder.getI32Type()));
    memref::StoreOp::create(builder, number(0), status);
    for (Operation *op : collect(function)) {
      builder.setInsertionPoint(op);
      if (isa<hr::TaskOp>(op))
        op->replaceAllUsesWith(share);
      else if (isa<hr::ScratchOp>(op))
        op->getResult(0).replaceAllUsesWith(asBuffer(scratch, op->getResult(0).getType()));
      else if (auto check = dyn_cast<cf::AssertOp>(op))
        record(check, status);
      else if (isa<func::ReturnOp>(op))
        func::ReturnOp::create(builder, memref::LoadOp::create(builder, status).getResult());
      else
        continue;
      op->erase();
    }
    updateType(function);
  }

private:
  Value number(int64_t value) { return arith::ConstantIntOp::create(builder, value, 32); }

  Value read(Value array, int32_t position, Type type) {
    return LLVM::LoadOp::create(
        builder, type, LLVM::GEPOp::create(builder, pointer, type, array, LLVM::GEPArg(position)));
  }

  /// Nothing asks a buffer for its size, so only its address is filled in.
  Value asBuffer(Value address, Type type) {
    auto descriptor = MemRefDescriptor::poison(builder, builder.getLoc(), types.convertType(type));
    descriptor.setAlignedPtr(builder, builder.getLoc(), address);
    return UnrealizedConversionCastOp::create(builder, type, Value(descriptor)).getResult(0);
  }

  /// A failed check has made its operands harmless, so the kernel notes it and goes on.
  void record(cf::AssertOp check, Value status) {
    int64_t code = 1;
    check.getMsg().getAsInteger(10, code);
    Value before = memref::LoadOp::create(builder, status);
    memref::StoreOp::create(
        builder, arith::SelectOp::create(builder, check.getArg(), before, number(code)), status);
  }

  func::FuncOp function;
  const LLVMTypeConverter &types;
  LoopBuilder builder;
  Type pointer;
};

/// Spells out the two ops on sizes that mean more than `arith` says.
void expandSizes(func::FuncOp function) {
  for (Operation *op : collect(function)) {
    if (op->getNumResults() != 1 || !getElementTypeOrSelf(op->getResult(0)).isIndex())
      continue;
    LoopBuilder builder(op);
    auto operand = [&](unsigned index) { return Number(builder, op->getOperand(index)); };
    // A divisor may be 0. The quotient is then unused, as the loops over that size are empty.
    if (isa<arith::DivUIOp, arith::FloorDivSIOp>(op) &&
        !matchPattern(op->getOperand(1), m_Constant()))
      op->setOperand(1, arith::MaxUIOp::create(builder, operand(1), operand(1).like(1)));
    if (isa<hr::BroadcastSizeOp>(op)) {
      Value isOne =
          arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, operand(0), operand(0).like(1));
      op->getResult(0).replaceAllUsesWith(operand(0).unless({builder, isOne}, operand(1)));
      op->erase();
    }
  }
}

/// Rewrites the ops that LLVM has no exact instruction or intrinsic for.
LogicalResult expandOps(ModuleOp module) {
  ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  target.addIllegalOp<math::ErfOp, math::ErfcOp, math::AsinhOp, math::AcoshOp, math::AtanhOp,
                      math::ExpM1Op, math::Log1pOp, arith::FloorDivSIOp>();
  if (!module
           .walk([&](Operation *op) {
             return target.isIllegal(op) ? WalkResult::interrupt() : WalkResult::advance();
           })
           .wasInterrupted())
    return success();
  RewritePatternSet patterns(module.getContext());
  populateMathToLibmConversionPatterns(patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  return applyPartialConversion(module, target, std::move(patterns));
}

LogicalResult convertOps(ModuleOp module, const LLVMTypeConverter &types) {
  RewritePatternSet patterns(module.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*module.getContext());
  target.addLegalOp<ModuleOp>();
  if (failed(applyFullConversion(module, target, std::move(patterns))))
    return failure();
  reconcileUnrealizedCasts(collect<UnrealizedConversionCastOp>(module));
  return success();
}

struct LowerToLlvm : HeadracePass<impl::LowerToLlvmBase<LowerToLlvm>> {
  void transform() override {
    LLVMTypeConverter types(&getContext());
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      expandSizes(function);
      if (function->hasAttr(kernelKindAttr))
        CallingConvention(function, types).apply();
    }
    if (failed(expandOps(getOperation())) || failed(convertOps(getOperation(), types)))
      signalPassFailure();
  }
};

} // namespace
} // namespace headrace
