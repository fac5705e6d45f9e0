/// Values whose rank depends on data.
///
/// Each primitive has one rank, so while composites are being split, such a value is a bundle of
/// alternatives, and a size says which of them it is in a call. An op that takes it is split once
/// for each, in the cases of a branch on that size. If the cases give one rank, the result is a
/// plain tensor again, and what follows is compiled only once.
///
///   squeeze(x), for x of shape [n, 3]:   n == 1 ? view(x, [3]) : view(x, [n, 3])
#pragma once

#include "compiler/frontend/tensorflow/ops/Bundles.h"

namespace headrace {

constexpr StringLiteral choiceKind = "choice";
/// A tensor and a shape to give it. That happens only in the case where the shape is right.
constexpr StringLiteral viewKind = "view";

inline bool isChoice(Value value) { return bundleOf(value, choiceKind); }

struct Choice {
  /// What is still open about `value` where its builder is: a branch around that place may have
  /// chosen already. Nothing if `value` is no choice, or nothing is open.
  static std::optional<Choice> of(const Array &value);
  /// The parts of a bundle, wherever the builder is.
  static Choice in(const Array &bundle);
  /// The alternative itself, if there is only one.
  Array bundle() const;

  /// The number of the alternative, or if there is no such one, the last.
  Size selector;
  /// Each is a tensor, a view or another choice; or is absent, if its case has failed.
  SmallVector<Array> alternatives;
};

Array makeView(const Array &tensor, ArrayRef<Size> shape);
/// A view of `padded` without its leading sizes of 1. `known` has a place for each of the others.
Array viewOfPadded(const Array &padded, ArrayRef<std::optional<Size>> known);
/// With leading sizes of 1.
Array padToRank(const Array &x, size_t rank);

/// `value`, as far as the branches around its builder have chosen it. The result is not a view.
Array resolve(const Array &value);

struct Form {
  DType dtype;
  Sizes shape;
};

/// Those of the tensors that `value` may be.
SmallVector<Form> formsOf(const Array &value);
bool ranksDiffer(ArrayRef<Form> forms);
size_t highestRankOf(ArrayRef<Form> forms);

/// A selector: the position of `rank` among `ranks`, which ascend.
Size positionAmong(ArrayRef<int64_t> ranks, const Size &rank);

} // namespace headrace
