/// A partial sum is a tensor whose value is the sum of what the members of a group hold. A linear
/// op can run on the parts, so the all-reduce may come after it.
#pragma once

#include "compiler/shard/Device.h"

namespace headrace {

/// The one op that uses the value's elements, or null.
Operation *onlyUserOf(Value value);

/// Finds and rewrites the ops that can run on the parts of one all-reduce's sum.
class LinearOps {
public:
  /// With `keepsNarrow`, the parts may be rounded to 16 bits. With `onlyCasts`, that is all.
  /// `onParts` gathers the ops that have been made to run on parts. Their operands then differ
  /// among the members, so no other sum may pass through them.
  LinearOps(hr::CollectiveOp sum, bool keepsNarrow, bool onlyCasts, DenseSet<Operation *> &onParts);

  /// The results of the linear ops that follow `value` one after another, each its only user.
  SmallVector<Value> chainFrom(Value value) const;
  /// Whether the op that gives `value` adds two sums of this group, which could be reduced as one.
  bool joinsSums(Value value) const;
  /// Has `value` and what leads to it hold parts, and takes out the all-reduces on the way.
  void makePartial(Device &device, Value value);

  /// A value to be taken for parts already, such as a loop's running total.
  Value alreadyPartial;

private:
  bool isLinearIn(Operation *op, Value operand) const;
  bool isScale(hr::ElementwiseOp op, Value operand) const;
  bool canBePartial(Value value, int depth) const;
  hr::CollectiveOp asSum(Value value) const;

  uint32_t mesh;
  SmallVector<int32_t> axes;
  bool meetsAlike; ///< Whether the other operands of the sum's users are alike on all members.
  bool keepsNarrow, onlyCasts;
  DenseSet<Operation *> &onParts;
};

} // namespace headrace
