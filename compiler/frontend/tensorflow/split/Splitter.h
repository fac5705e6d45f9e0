#pragma once

#include "compiler/frontend/tensorflow/Passes.h"
#include "compiler/frontend/tensorflow/ops/Choice.h"

namespace headrace {

/// Builds primitives that do what a block of TensorFlow ops does, and leaves those ops as they
/// are. So it can go over a loop's body several times, until it knows what the loop carries.
class Splitter {
public:
  explicit Splitter(GraphBuilder &builder) : builder(builder) {}

  /// Builds wherever the builder is. Values from outside stand for themselves.
  void split(ArrayRef<Operation *> ops);
  Value lookUp(Value source) const { return mapping.lookupOrDefault(source); }
  /// Returns what the block yields.
  SmallVector<Array> splitBlock(Block &block, ArrayRef<Array> arguments = {});

private:
  using Arrays = SmallVector<Array>;

  Arrays arraysOf(ValueRange sources);
  void splitOp(Operation *op);
  Arrays splitNode(Operation *op);

  /// An operand for each of whose alternatives `op` has to be split.
  std::optional<Choice> choiceFor(Operation *op);
  /// Splits the first of `ops` for each alternative, perhaps with some more, and drops those.
  void splitAlternatives(ArrayRef<Operation *> &ops, const Choice &choice);

  Size truthOf(const Array &condition);
  Arrays splitIf(tf::IfRegionOp op);
  Arrays splitCase(tf::CaseRegionOp op);
  Arrays splitLoop(tf::WhileRegionOp op);

  GraphBuilder &builder;
  IRMapping mapping;
  size_t nodesSplit = 0;
  size_t combinations = 1; ///< Of ranks, for which the present op is being split.
};

} // namespace headrace
