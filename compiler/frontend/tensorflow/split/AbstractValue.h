#pragma once

#include "compiler/frontend/tensorflow/ops/Choice.h"
#include "compiler/frontend/tensorflow/ops/List.h"

namespace headrace {

/// Whether `value` is defined in a region of `scope`, which may be null.
bool isInside(Value value, Operation *scope);
/// Nothing if `size` cannot be computed outside `scope`.
std::optional<Size> seenOutside(const Size &size, Operation *scope);

/// What is known when compiling of all the values that meet at one place: those that the branches
/// of a conditional give, or that a loop carries in its iterations.
///
/// Abstract values form a lattice. `join` keeps only the facts that both sides have, such as a size
/// that is equal in both. The default, for an absent value, is its bottom. What is still known need
/// not pass through the `hr.branch` or `hr.loop`, so only the rest is carried: a counter as a size,
/// a list as its rows, and a tensor that is the same on every path not at all. Tensors of several
/// ranks are carried with the highest, beside their true one, and come out as a `Choice`.
class AbstractValue {
public:
  /// What is known of `value` alone, seen from outside `scope`, which may be null.
  static AbstractValue of(const Array &value, Operation *scope);

  /// The least upper bound of this and `other`. Fails if their types differ.
  AbstractValue join(const AbstractValue &other) const;
  bool operator==(const AbstractValue &) const = default;

  /// Appends what has to be carried of `value`, which is one of the values that this stands for.
  void carry(const Array &value, SmallVectorImpl<Value> &carried) const;
  /// Appends the types of what `carry` appends.
  void addTypes(MLIRContext *context, SmallVectorImpl<Type> &types) const;
  /// Makes the value again from the front of `carried`, which it drops.
  Array rebuild(GraphBuilder &builder, ValueRange &carried) const;

  bool isCount() const { return kind == Kind::Count; }
  /// For an integer whose arithmetic may wrap around, as that of sizes does not.
  void stopCounting() { *this = {Kind::Tensor, dtype}; }

private:
  enum class Kind : uint8_t { Absent, Count, Tensor, Ranks, Optional, List };
  using MaybeSize = std::optional<Size>;

  AbstractValue(Kind kind = Kind::Absent, DType dtype = DType::Variant)
      : kind(kind), dtype(dtype) {}

  static AbstractValue ofForm(const Form &form, Operation *scope);
  static AbstractValue ofCount(const Size &count, DType dtype, Operation *scope);
  AbstractValue joinTensors(const AbstractValue &other) const;
  AbstractValue joinRanks(const AbstractValue &other) const;
  size_t rank() const { return isCount() ? 0 : sizes.size(); }
  /// For several ranks: the tensor that is carried.
  AbstractValue padded() const;
  Array rebuildChoice(GraphBuilder &builder, ValueRange &carried) const;
  AbstractValue joinLists(const AbstractValue &other) const;
  AbstractValue boxed() const;
  void carryList(const Array &value, SmallVectorImpl<Value> &carried) const;
  Array filler(GraphBuilder &builder) const;

  Kind kind;
  DType dtype;
  /// The one tensor from outside that all of the values are.
  Value same;
  /// A tensor's shape, or the count. Each is absent if it differs.
  std::vector<MaybeSize> sizes;
  /// An optional's parts; a list's length, rows, `tooLong` and `timesShown`; or a tensor for each
  /// rank, in ascending order.
  std::vector<AbstractValue> parts;
  ListType list;
  Attribute boxedStructure; ///< What the list's would be, if it had to be boxed.
  bool hasSpareRows = false;
};

} // namespace headrace
