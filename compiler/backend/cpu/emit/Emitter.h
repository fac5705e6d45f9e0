#pragma once

#include "compiler/backend/cpu/buffers/Buffers.h"
#include "compiler/backend/cpu/emit/ProgramTables.h"

namespace headrace {

/// Turns the ops of a function on buffers into instructions.
class Emitter {
public:
  Emitter(func::FuncOp function, format::VariantT &variant)
      : symbols(function->getParentOp()), variant(variant), size(variant.sizes),
        constants(variant) {}

  void emitBlock(Block &block);
  /// Says, for reports, which nodes a device has left to the host.
  void emitLeftToHost(func::FuncOp function);

private:
  // Instructions and buffers.
  int32_t now() const { return static_cast<int32_t>(variant.instructions.size()); }
  template <typename Action>
  format::InstructionT &add(Operation *op, Action action) {
    format::InstructionT &instruction = addEmpty(op);
    instruction.action.Set(std::move(action));
    return instruction;
  }
  format::InstructionT &addEmpty(Operation *op);
  /// A register for a figure in reports, which is not worth computing while the program runs.
  int32_t estimate(const Size &figure);
  /// The buffer that `view` is of. It stays alive at least until the next instruction.
  int32_t use(Value view);
  format::BufferT describeBuffer(Value root);
  std::unique_ptr<format::ViewT> viewOf(Value view);
  void release(Operation *op, Value root);
  int32_t kernelNumber(func::FuncOp kernel);

  // What computes, in EmitVariant.cpp.
  void emit(hr::CheckOp op);
  void emit(hr::LaunchOp op);
  void emit(hr::EvaluateOp op);
  void emit(hr::HostOp op);
  void emit(hr::ReadSizesOp op);
  void emit(memref::AllocOp op);
  void emit(memref::CopyOp op);
  void emit(memref::DeallocOp op) { release(op, rootOf(op.getMemref())); }
  void emit(hr::CloneOp op);
  void emit(func::ReturnOp op);

  // Control flow and variables, in EmitControl.cpp.
  void emit(hr::BranchOp op);
  void emit(hr::LoopOp op);
  void emit(hr::ReadVariableOp op);
  void emit(hr::WriteVariableOp op);
  int32_t variableNumber(Operation *op, StringRef name, Type type);
  /// Notes that `op` gives the variable a new value, and returns the variable's number.
  int32_t writtenVariable(Operation *op, StringRef name, Type type, bool inPlace);
  format::InstructionT &assign(Operation *op, ValueRange sources, ValueRange targets);
  /// Emits the block, and then gives what it yields to `targets`.
  void emitRegion(Block &block, ValueRange targets);
  format::JumpT &jump(Operation *op, format::JumpKind kind, const Size &selector = 0);
  /// The next instruction, as the target of a jump.
  int32_t label();

  // The steps that drive a device, in EmitDevice.cpp.
  void emit(hr::DeviceSendOp op);
  void emit(hr::DeviceFetchOp op);
  void emit(hr::DeviceReadOp op);
  void emit(hr::DeviceWriteOp op);
  void emit(hr::DeviceExecuteOp op);
  void emit(hr::DeviceFreeOp op) { release(op, op.getHandle()); }

  // The mesh, in EmitMesh.cpp.
  void emit(hr::CollectiveOp op);
  void emit(hr::AwaitOp op);
  /// Lets all devices know the sizes that `op` has found on its own mesh.
  void shareSizes(Operation *op);

  SymbolTable symbols;
  format::VariantT &variant;
  SizeEmitter size;
  ConstantEmitter constants;
  DenseMap<Value, int32_t> buffers;
  DenseMap<int32_t, int32_t> bufferOfConstant;
  DenseMap<Operation *, int32_t> kernels;
  DenseMap<Value, int32_t> started; ///< Instructions of collectives, by their first outputs.
  /// Whether the next instruction only ever runs right after the last one.
  bool fallsThrough = false;
};

/// Gives the variant the layouts that `partition` has left on the function for reports.
void emitLayouts(func::FuncOp function, format::VariantT &variant);

/// Writes the sizes, checks, constants, buffers, instructions and kernel list of `variant` from a
/// function on buffers. The kernels that it launches must be finished, but not yet in the LLVM
/// dialect.
void emitVariant(func::FuncOp function, format::VariantT &variant);

} // namespace headrace
