#include "compiler/frontend/tensorflow/ops/Choice.h"

namespace headrace {
namespace {

/// The case of a branch on the choice's selector that the builder is in.
std::optional<size_t> caseTaken(const Choice &choice, GraphBuilder &builder) {
  size_t count = choice.alternatives.size();
  if (std::optional<int64_t> number = choice.selector.number())
    return std::min<size_t>(*number, count - 1);
  for (Region *region = builder.raw().getInsertionBlock()->getParent(); region;
       region = region->getParentRegion())
    if (auto branch = dyn_cast<hr::BranchOp>(region->getParentOp());
        branch && branch.getCases().size() == count &&
        Size::of(branch.getSelector()) == choice.selector)
      return region->getRegionNumber();
  return std::nullopt;
}

Array chosenSoFar(Array value) {
  while (isChoice(value.value())) {
    Choice choice = Choice::in(value);
    std::optional<size_t> taken = caseTaken(choice, value.builder());
    if (!taken)
      break;
    value = choice.alternatives[*taken];
  }
  return value;
}

Form formOfView(const Array &view) {
  SmallVector<Array> parts = partsOf(view);
  return {parts[0].dtype(), view.builder().readSizes(parts[1].value())};
}

} // namespace

Choice Choice::in(const Array &bundle) {
  SmallVector<Array> parts = partsOf(bundle);
  Size selector = bundle.builder().readSizes(parts.pop_back_val().value()).front();
  return {selector, parts};
}

std::optional<Choice> Choice::of(const Array &value) {
  Array open = chosenSoFar(value);
  return isChoice(open.value()) ? std::optional(in(open)) : std::nullopt;
}

Array Choice::bundle() const {
  if (alternatives.size() == 1)
    return resolve(alternatives.front());
  GraphBuilder &builder = alternatives.front().builder();
  SmallVector<Array> parts = alternatives;
  parts.push_back(sizeScalar(builder, DType::Int64, selector));
  return resolve(makeBundle(builder, choiceKind, parts));
}

Array makeView(const Array &tensor, ArrayRef<Size> shape) {
  requireType(tensor, Values);
  GraphBuilder &builder = tensor.builder();
  return makeBundle(builder, viewKind, {tensor, sizeVector(builder, DType::Int64, shape)});
}

Array viewOfPadded(const Array &padded, ArrayRef<std::optional<Size>> known) {
  Sizes shape(ArrayRef(padded.shape()).take_back(known.size()));
  for (auto [size, wanted] : llvm::zip(shape, known))
    size = wanted.value_or(size);
  return makeView(padded, shape);
}

Array padToRank(const Array &x, size_t rank) {
  return reshape(x, joined({Sizes(rank - x.shape().size(), 1), x.shape()}));
}

Array resolve(const Array &value) {
  Array chosen = chosenSoFar(value);
  if (!bundleOf(chosen.value(), viewKind))
    return chosen;
  return reshape(partsOf(chosen).front(), formOfView(chosen).shape);
}

SmallVector<Form> formsOf(const Array &value) {
  if (isAbsent(value.value()))
    return {};
  if (bundleOf(value.value(), viewKind))
    return {formOfView(value)};
  if (!isChoice(value.value()))
    return {Form{value.dtype(), value.shape()}};
  SmallVector<Form> forms;
  for (const Array &alternative : Choice::in(value).alternatives)
    forms.append(formsOf(alternative));
  return forms;
}

bool ranksDiffer(ArrayRef<Form> forms) {
  return llvm::any_of(forms,
                      [&](const Form &form) { return form.shape.size() != forms[0].shape.size(); });
}

size_t highestRankOf(ArrayRef<Form> forms) {
  size_t rank = 0;
  for (const Form &form : forms)
    rank = std::max(rank, form.shape.size());
  return rank;
}

Size positionAmong(ArrayRef<int64_t> ranks, const Size &rank) {
  Size position;
  for (int64_t lower : ranks.drop_back())
    position += isBelow(lower, rank);
  return position;
}

} // namespace headrace
