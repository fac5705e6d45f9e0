#include "compiler/frontend/tensorflow/split/BranchChoices.h"

#include "compiler/frontend/tensorflow/split/AbstractValue.h"

namespace headrace {
namespace {

/// The elements of a shape, a list of axes or the like, if they are known when compiling.
std::optional<Sizes> knownElementsOf(const Array &value) {
  if (!isIn(value.dtype(), Ints | Bools) || !isSmall(value.value()))
    return std::nullopt;
  return value.builder().sizesIn(value.value());
}

bool isKnownInEachCase(const Array &value) {
  if (isChoice(value.value()) || bundleOf(value.value(), broadcastAxesKind))
    return llvm::all_of(partsOf(value), isKnownInEachCase);
  return isAbsent(value.value()) || knownElementsOf(value);
}

/// Whether these could be shapes, whose different lengths would then be ranks.
bool lengthsDiffer(ArrayRef<Form> forms) {
  constexpr int64_t longestShape = 8;
  auto mayBeShape = [](const Form &form) {
    return (form.dtype == DType::Int32 || form.dtype == DType::Int64) && form.shape.size() == 1 &&
           form.shape[0].number().value_or(longestShape + 1) <= longestShape;
  };
  return llvm::all_of(forms, mayBeShape) &&
         llvm::any_of(forms, [&](const Form &form) { return form.shape != forms[0].shape; });
}

/// Makes `value` again where the builder is, if that takes nothing that `scope` computes.
std::optional<Array> makeOutside(const Array &value, Operation *scope) {
  GraphBuilder &builder = value.builder();
  auto areSeen = [&](ArrayRef<Size> sizes) {
    return llvm::all_of(sizes, [&](const Size &size) { return seenOutside(size, scope); });
  };
  if (!isInside(value.value(), scope))
    return value;
  if (std::optional<Sizes> elements = knownElementsOf(value); elements && areSeen(*elements))
    return value.with(builder.fromSizes(value.dtype(), staticShapeOf(value.shape()), *elements));
  if (auto reshaping = value.value().getDefiningOp<hr::ReshapeOp>();
      reshaping && !isInside(reshaping.getInput(), scope) && areSeen(value.shape()))
    return makeView(value.with(reshaping.getInput()), value.shape());
  auto bundle = value.value().getDefiningOp<hr::BundleOp>();
  if (!bundle)
    return std::nullopt;
  SmallVector<Array> parts;
  for (const Array &part : partsOf(value)) {
    std::optional<Array> outside = makeOutside(part, scope);
    // Only a choice may hold a view.
    if (!outside || (bundleOf(outside->value(), viewKind) && !isChoice(bundle)))
      return std::nullopt;
    parts.push_back(*outside);
  }
  return makeBundle(builder, bundle.getKind(), parts, bundle.getDetailAttr());
}

/// A choice among `values`, or the one value if they do not differ.
std::optional<Array> makeChoiceOutside(hr::BranchOp branch, ArrayRef<Array> values) {
  Choice choice{Size::of(branch.getSelector())};
  SmallVector<Array> present;
  for (const Array &value : values) {
    std::optional<Array> outside = makeOutside(value, branch);
    if (!outside)
      return std::nullopt;
    choice.alternatives.push_back(*outside);
    if (!isAbsent(value.value()))
      present.push_back(*outside);
  }
  auto isLikeFirst = [&](const Array &other) {
    const Array &first = present.front();
    return other.value() == first.value() ||
           (other.shape() == first.shape() && knownElementsOf(first) &&
            knownElementsOf(other) == knownElementsOf(first));
  };
  return llvm::all_of(present, isLikeFirst) ? resolve(present.front()) : choice.bundle();
}

} // namespace

BranchChoices::BranchChoices(hr::BranchOp draft, BranchKind kind,
                             MutableArrayRef<SmallVector<Array>> yielded)
    : selector(Size::of(draft.getSelector())) {
  // A choice among choices grows with each operand, while one that is carried has a case per rank.
  constexpr size_t mostAlternatives = 32;
  for (size_t result = 0; kind != BranchKind::Merging && result < yielded[0].size(); ++result) {
    SmallVector<Array> values;
    SmallVector<Form> forms;
    for (ArrayRef<Array> all : yielded)
      forms.append(formsOf(values.emplace_back(all[result])));
    bool areTensors = llvm::all_of(forms, [&](const Form &form) {
      return isIn(form.dtype, Values) && form.dtype == forms[0].dtype;
    });
    bool differ = areTensors && (ranksDiffer(forms) || lengthsDiffer(forms));
    if (!differ &&
        (kind == BranchKind::OfModel || forms.empty() || !llvm::all_of(values, isKnownInEachCase)))
      continue;

    GraphBuilder &builder = values.front().builder();
    builder.raw().setInsertionPoint(draft);
    if (std::optional<Array> outside =
            forms.size() <= mostAlternatives ? makeChoiceOutside(draft, values) : std::nullopt) {
      madeOutside[result] = *outside;
      for (SmallVector<Array> &all : yielded)
        all[result] = makeBundle(builder, absentKind);
      continue;
    }
    if (!differ || llvm::any_of(values, [](const Array &x) { return isChoice(x.value()); }))
      continue;
    for (auto [all, region] : llvm::zip(yielded, draft.getCases())) {
      KnownShape &known = padded[result].emplace_back();
      if (isAbsent(all[result].value()))
        continue;
      known.emplace();
      for (const Size &size : all[result].shape())
        known->push_back(seenOutside(size, draft));
      builder.raw().setInsertionPointToEnd(&region.front());
      all[result] = padToRank(all[result], highestRankOf(forms));
    }
  }
}

SmallVector<Array> BranchChoices::complete(SmallVector<Array> carried) const {
  for (const auto &[result, value] : madeOutside)
    carried[result] = value;
  for (const auto &[result, shapes] : padded) {
    Choice choice{selector};
    for (const KnownShape &known : shapes)
      choice.alternatives.push_back(known ? viewOfPadded(carried[result], *known)
                                          : makeBundle(carried[result].builder(), absentKind));
    carried[result] = choice.bundle();
  }
  return carried;
}

} // namespace headrace
