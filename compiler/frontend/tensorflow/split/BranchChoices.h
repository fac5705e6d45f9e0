#pragma once

#include "compiler/frontend/tensorflow/ops/Choice.h"

namespace headrace {

enum class BranchKind : uint8_t {
  OfModel, ///< A conditional.
  OfRanks, ///< The same ops, for each rank of an operand.
  Merging, ///< Makes one tensor of a `Choice`, so it must not give another.
};

/// The results of a branch that become a `Choice` on the branch's own selector.
///
/// Values that share a selector are split together: in `reshape(x, shape(x)[:1])`, each case of `x`
/// meets only its own shape. `AbstractValue` covers any other result whose rank varies, but gives
/// it a selector of its own.
class BranchChoices {
public:
  /// `yielded` has the values of each case of `draft`. This changes them into what the branch still
  /// has to carry, and leaves the builder anywhere.
  BranchChoices(hr::BranchOp draft, BranchKind kind, MutableArrayRef<SmallVector<Array>> yielded);

  /// The branch's results, from those that it has carried.
  SmallVector<Array> complete(SmallVector<Array> carried) const;

private:
  /// What is known of a shape outside the branch. Nothing for a case that has no value.
  using KnownShape = std::optional<std::vector<std::optional<Size>>>;

  Size selector;
  /// By their numbers, the results that can be made without running the branch.
  std::map<size_t, Array> madeOutside;
  /// And those that are carried with their highest rank, with their shape in each case.
  std::map<size_t, std::vector<KnownShape>> padded;
};

} // namespace headrace
