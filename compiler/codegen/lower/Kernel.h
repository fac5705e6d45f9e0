#pragma once

#include "compiler/codegen/Target.h"
#include "compiler/codegen/lower/ScalarBuilder.h"

#include "llvm/ADT/MapVector.h"

namespace headrace {

/// The function that one fusion becomes, while it is being built.
///
/// Its arguments are flat buffers for the inputs, then for the outputs, then sizes. Each is added
/// when it is first needed, and nothing in the function names a node or a weight, so equal
/// fusions give equal functions.
class Kernel {
public:
  /// The function is made at the end of `module`.
  Kernel(hr::FusionOp fusion, ModuleOp module);

  /// Ends the function, and gives it its type.
  void finish(StringRef kind, const std::string &schedule);

  /// A size of the graph, in terms of the kernel's arguments.
  Size local(const Size &size);
  Sizes local(ValueRange indices);
  Sizes shape(Value tensor);

  /// Whether the kernel loads `tensor`, and does not compute it.
  bool isInMemory(Value tensor) const;
  Value bufferOf(Value tensor);
  /// The buffer for `tensor` if it is one of the results, or null.
  Value outputOf(Value tensor);
  Type elementType(Value tensor) const {
    return kernelTypeOf(dtypeOf(tensor), tensor.getContext());
  }

  /// Has the kernel report the failure of `op` unless `condition` holds.
  void check(LoopBuilder &at, Value condition, Operation *op);

  Block &body() { return *fusion.getBody(); }
  ValueRange results() { return body().getTerminator()->getOperands(); }

  hr::FusionOp fusion;
  Target target;
  func::FuncOp function;
  LoopBuilder builder;

  /// Values of the fusion that an earlier loop nest has stored, and where.
  DenseMap<Value, Value> stored;

  // What a launch needs.
  SmallVector<Value> inputs;
  SmallVector<Size::Symbol> symbols;
  llvm::MapVector<Operation *, std::string> failures;
  /// Estimates, in the graph's sizes. `elements` counts the positions that the kernel visits.
  Size flops, elements;
};

// Each generator fills in a kernel for one kind of group.
void generateProduct(Kernel &kernel, Operation *anchor);
void generateWindows(Kernel &kernel, Operation *anchor);
void generateReductions(Kernel &kernel, hr::ReduceOp first);
void generateElementwise(Kernel &kernel);

} // namespace headrace
