#pragma once

#include "compiler/ir/builder/Builder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace headrace {

/// The sizes of a function's tensors, in terms of its arguments' sizes wherever that can be proved.
/// Only those can be sharded, as every device must know them before the call.
///
/// A loop, a branch or a host op gives each `?` a new symbol, even if the batch passes through it
/// unchanged, and two arguments have two symbols even if a check says that they are equal.
class WholeSizes {
public:
  explicit WholeSizes(func::FuncOp function);

  Sizes shapeOf(Value tensor) const;
  Size resolve(const Size &size) const;
  /// Has the ops that ask a tensor for a resolved size use the arguments' instead, since that
  /// tensor is about to become a block.
  void replaceSymbols(func::FuncOp function, GraphBuilder &builder) const;

  /// A guess for the cost model. It is exact if the size is a number.
  double typical(const Size &size) const;
  double typicalBytes(ArrayRef<Size> shape, DType dtype) const;

private:
  void learnFrom(Block &block);
  void learnFrom(hr::CheckOp check);
  void learnFrom(hr::LoopOp loop);
  void learnFrom(hr::BranchOp branch);
  void learnFrom(hr::HostOp op);
  void equate(Value tensor, size_t dim, const Size &size);

  DenseMap<std::pair<Value, int64_t>, Size> equals;
  ArrayAttr typicalShapes;
  int64_t devices;
};

} // namespace headrace
