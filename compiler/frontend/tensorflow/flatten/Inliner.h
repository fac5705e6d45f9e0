#pragma once

#include "compiler/frontend/tensorflow/Passes.h"
#include "compiler/frontend/tensorflow/flatten/CallSites.h"

namespace headrace {

/// Copies functions' bodies to where they are called. It checks each call against its function,
/// and refuses recursion and runaway growth.
class Inliner {
public:
  /// Whether If, Case and While are inlined too, as ops with regions.
  enum class ControlFlow : uint8_t { Keep, FormRegions };

  Inliner(SymbolTable &symbols, ControlFlow controlFlow)
      : symbols(symbols), controlFlow(controlFlow) {}

  /// Leaves no call in `function`, nor in the regions of its ops.
  void flatten(func::FuncOp function);

  /// Builds what `op` does, on `operands` in place of its own.
  SmallVector<Value> expand(OpBuilder &builder, Operation *op, ValueRange operands);

  /// Builds the If or Case `op` on `operands` again, with regions in place of its functions.
  Operation *formConditional(OpBuilder &builder, Operation *op, ValueRange operands);

private:
  bool expands(Operation *op) const;
  void expandInside(Operation *root);
  SmallVector<Value> inlineCall(OpBuilder &builder, Operation *call, ValueRange operands);
  Operation *formLoop(OpBuilder &builder, Operation *op, ValueRange operands);
  /// Builds `op` again, with a region in place of the function that its attribute `key` names.
  Operation *formComputation(OpBuilder &builder, Operation *op, ValueRange operands, StringRef key);
  Operation *formCountedLoop(OpBuilder &builder, Operation *op, ValueRange operands);

  func::FuncOp calleeOf(Operation *caller, StringRef key, Attribute name,
                        std::optional<TypeRange> operands);
  SmallVector<Value> copyBody(OpBuilder &builder, func::FuncOp callee, ValueRange operands);

  SymbolTable &symbols;
  ControlFlow controlFlow;
  SmallVector<func::FuncOp> active;
  CallSite site;      ///< Of the op whose function is being copied.
  size_t nesting = 0; ///< The branches and loops among `active`.
  size_t cloned = 0;
};

} // namespace headrace
