#include "compiler/ir/ShapeRules.h"

namespace headrace {
namespace {

using format::Relation;

Sizes rejected(ShapeConstraints &constraints, const Twine &message) {
  constraints.reject(message);
  return {};
}

std::string listed(ArrayRef<int64_t> numbers) {
  std::string text;
  for (int64_t number : numbers)
    text += (text.empty() ? "" : ", ") + std::to_string(number);
  return "[" + text + "]";
}

bool isAxis(int64_t axis, size_t rank) { return axis >= 0 && std::cmp_less(axis, rank); }

bool areDistinctAxes(ArrayRef<int64_t> axes, size_t rank) {
  return llvm::all_of(
      axes, [&](int64_t axis) { return isAxis(axis, rank) && llvm::count(axes, axis) == 1; });
}

bool areAscendingAxes(ArrayRef<int64_t> axes, size_t rank) {
  return llvm::is_sorted(axes) && areDistinctAxes(axes, rank);
}

/// Each of these rejects what it returns false for.
bool checkAxis(ShapeConstraints &constraints, int64_t axis, size_t rank) {
  if (!isAxis(axis, rank))
    constraints.reject("there is no axis " + Twine(axis) + " in a tensor of rank " + Twine(rank));
  return isAxis(axis, rank);
}

bool checkRank(ShapeConstraints &constraints, ArrayRef<Size> shape, size_t rank, StringRef role) {
  if (shape.size() != rank)
    constraints.reject(role + " has shape " + describe(shape) + "; expected rank " + Twine(rank));
  return shape.size() == rank;
}

bool checkCount(ShapeConstraints &constraints, size_t count, size_t expected, StringRef items) {
  if (count != expected)
    constraints.reject("there are " + Twine(count) + " " + items + "; expected " + Twine(expected));
  return count == expected;
}

bool checkPositive(ShapeConstraints &constraints, ArrayRef<int64_t> numbers, StringRef items) {
  bool arePositive = llvm::all_of(numbers, [](int64_t number) { return number > 0; });
  if (!arePositive)
    constraints.reject("the " + items + " " + listed(numbers) + " must be positive");
  return arePositive;
}

bool checkWindow(ShapeConstraints &constraints, ArrayRef<Size> input, const Window &window) {
  size_t axes = window.sizes.size();
  return checkRank(constraints, input, axes + 2, "the input") &&
         checkCount(constraints, window.strides.size(), axes, "strides") &&
         checkCount(constraints, window.before.size(), axes, "amounts of padding") &&
         checkCount(constraints, window.positions.size(), axes,
                    "axes of positions in the result") &&
         checkPositive(constraints, window.strides, "strides");
}

void expectSizes(ShapeConstraints &constraints, ArrayRef<Size> sizes, ArrayRef<Size> expected,
                 StringRef role) {
  for (auto [size, wanted] : llvm::zip_equal(sizes, expected))
    constraints.expect(Relation::Equal, size, wanted, role + " has the size {0}; expected {1}");
}

} // namespace

Sizes elementwiseShape(ShapeConstraints &constraints, ArrayRef<Sizes> inputs) {
  Sizes shape = inputs.front();
  for (const Sizes &input : inputs.drop_front()) {
    if (!checkRank(constraints, input, shape.size(), "an input"))
      return {};
    expectSizes(constraints, input, shape, "an input");
  }
  return shape;
}

Sizes reduceShape(ShapeConstraints &constraints, ArrayRef<Size> input, ArrayRef<int64_t> axes) {
  if (!areAscendingAxes(axes, input.size()))
    return rejected(constraints,
                    "the axes " + listed(axes) + " must ascend, below " + Twine(input.size()));
  return pick(input, axesBelow(std::ssize(input), axes));
}

Sizes contractShape(ShapeConstraints &constraints, ArrayRef<Size> lhs, ArrayRef<int64_t> lhsLabels,
                    ArrayRef<Size> rhs, ArrayRef<int64_t> rhsLabels, int64_t rank) {
  for (auto [shape, labels] : {std::pair(lhs, lhsLabels), std::pair(rhs, rhsLabels)}) {
    if (!checkCount(constraints, labels.size(), shape.size(), "labels on an operand"))
      return {};
    if (!areDistinctAxes(labels, rank + 1) || !llvm::is_contained(labels, rank))
      return rejected(constraints, "the labels " + listed(labels) +
                                       " must be distinct, and their largest " + Twine(rank));
  }
  for (int64_t label = 0; label < rank; ++label)
    if (!llvm::is_contained(lhsLabels, label) && !llvm::is_contained(rhsLabels, label))
      return rejected(constraints, "no operand has the label " + Twine(label));

  Sizes shape(rank + 1);
  for (auto [label, size] : llvm::zip_equal(rhsLabels, rhs))
    shape[label] = size;
  for (auto [label, size] : llvm::zip_equal(lhsLabels, lhs)) {
    if (llvm::is_contained(rhsLabels, label) && size != shape[label])
      constraints.require(Relation::Equal, size, shape[label],
                          "cannot multiply the shapes {2} and {3}: sizes {0} and {1} differ",
                          {lhs, rhs});
    shape[label] = size;
  }
  shape.pop_back();
  return shape;
}

Sizes convolveShape(ShapeConstraints &constraints, ArrayRef<Size> input, ArrayRef<Size> filter,
                    const Window &window, int64_t groups) {
  if (!checkWindow(constraints, input, window) ||
      !checkRank(constraints, filter, input.size(), "the filter") ||
      !checkCount(constraints, window.dilations.size(), window.sizes.size(), "dilations") ||
      !checkPositive(constraints, window.dilations, "dilations"))
    return {};
  for (auto [size, taps] : llvm::zip(filter, window.sizes))
    constraints.expect(Relation::Equal, size, taps, "the filter has the size {0}; its window {1}");
  const Size &channels = filter[filter.size() - 2], &features = filter.back();
  constraints.require(Relation::Equal, input.back(), channels * groups,
                      "the input has {0} channels, but the filter expects {1}");
  constraints.require(Relation::Equal, features, floorDiv(features, groups) * groups,
                      "the filter's {0} features do not divide into " + Twine(groups) + " groups");
  return joined({input.front(), window.positions, features});
}

Sizes poolShape(ShapeConstraints &constraints, ArrayRef<Size> input, const Window &window) {
  if (!checkWindow(constraints, input, window))
    return {};
  return joined({input.front(), window.positions, input.back()});
}

Sizes scanShape(ShapeConstraints &constraints, ArrayRef<Size> input, int64_t axis) {
  checkAxis(constraints, axis, input.size());
  return Sizes(input);
}

Sizes sortShape(ShapeConstraints &constraints, ArrayRef<Size> input, const Size &count) {
  if (!checkAxis(constraints, 0, input.size()))
    return {};
  constraints.require(Relation::AtMost, 0, count, "cannot take {1} elements");
  constraints.require(Relation::AtMost, count, input.back(), "cannot take {0} elements of {1}");
  constraints.require(Relation::AtMost, input.back(), INT32_MAX, "cannot sort {0} elements");
  return joined({input.drop_back(), count});
}

Sizes transposeShape(ShapeConstraints &constraints, ArrayRef<Size> input,
                     ArrayRef<int64_t> permutation) {
  if (permutation.size() != input.size() || !areDistinctAxes(permutation, input.size()))
    return rejected(constraints, listed(permutation) + " is not a permutation of " +
                                     Twine(input.size()) + " axes");
  return pick(input, permutation);
}

Sizes reshapeShape(ShapeConstraints &constraints, ArrayRef<Size> input, ArrayRef<Size> shape) {
  auto isNumber = [](const Size &size) { return size.number().has_value(); };
  // Products of symbols are slow, and nothing tests them.
  if (llvm::all_of(input, isNumber) && llvm::all_of(shape, isNumber))
    constraints.expect(Relation::Equal, productOf(input), productOf(shape),
                       "the input has {0} elements, and the result {1}");
  return Sizes(shape);
}

Sizes broadcastOpShape(ShapeConstraints &constraints, ArrayRef<Size> input, ArrayRef<Size> shape,
                       ArrayRef<int64_t> axes, ArrayRef<int64_t> stretched) {
  if (!checkCount(constraints, axes.size(), input.size(), "axes"))
    return {};
  if (!areAscendingAxes(axes, shape.size()))
    return rejected(constraints,
                    "the axes " + listed(axes) + " must ascend, below " + Twine(shape.size()));
  if (!areAscendingAxes(stretched, input.size()))
    return rejected(constraints, "the stretched axes " + listed(stretched) +
                                     " must ascend, below " + Twine(input.size()));
  for (auto [axis, size, target] : llvm::enumerate(input, axes))
    if (size != 1 || !llvm::is_contained(stretched, axis))
      constraints.expect(Relation::Equal, size, shape[target], "cannot repeat the size {0} to {1}");
  return Sizes(shape);
}

Sizes sliceShape(ShapeConstraints &constraints, ArrayRef<Size> input, size_t starts,
                 ArrayRef<int64_t> strides, ArrayRef<Size> shape) {
  if (!checkCount(constraints, starts, input.size(), "starts") ||
      !checkCount(constraints, strides.size(), input.size(), "strides") ||
      !checkRank(constraints, shape, input.size(), "the result"))
    return {};
  return Sizes(shape);
}

Sizes padShape(ShapeConstraints &constraints, ArrayRef<Size> input, ArrayRef<Size> value,
               ArrayRef<Size> before, ArrayRef<Size> after) {
  if (!checkRank(constraints, value, 0, "the value to pad with") ||
      !checkCount(constraints, before.size(), input.size(), "amounts of padding") ||
      !checkCount(constraints, after.size(), input.size(), "axes in the result"))
    return {};
  Sizes shape(input);
  for (auto [size, low, high] : llvm::zip_equal(shape, before, after)) {
    for (const Size &amount : {low, high})
      constraints.require(Relation::AtMost, 0, amount, "the padding {1} is negative");
    size += low + high;
  }
  return shape;
}

Sizes concatShape(ShapeConstraints &constraints, ArrayRef<Sizes> parts, int64_t axis) {
  if (parts.empty())
    return rejected(constraints, "there is no tensor to join");
  Sizes shape = parts.front();
  if (!checkAxis(constraints, axis, shape.size()))
    return {};
  for (const Sizes &part : parts.drop_front()) {
    if (!checkRank(constraints, part, shape.size(), "a tensor to join"))
      return {};
    for (int64_t other : axesBelow(std::ssize(shape), axis))
      constraints.require(Relation::Equal, shape[other], part[other],
                          "the tensors to join have sizes {0} and {1} in dimension " +
                              Twine(other));
    shape[axis] += part[axis];
  }
  return shape;
}

Sizes gatherShape(ShapeConstraints &constraints, ArrayRef<Size> input, ArrayRef<Size> indices,
                  int64_t axis, int64_t batchAxes) {
  if (!checkAxis(constraints, axis, input.size()))
    return {};
  if (batchAxes < 0 || batchAxes > axis || batchAxes > std::ssize(indices))
    return rejected(constraints, "cannot gather along axis " + Twine(axis) + " with " +
                                     Twine(batchAxes) + " batch axes and indices of shape " +
                                     describe(indices));
  for (int64_t batch = 0; batch < batchAxes; ++batch)
    constraints.require(Relation::Equal, input[batch], indices[batch],
                        "the tensor and its indices have the batch sizes {0} and {1}");
  Sizes shape =
      joined({input.take_front(axis), indices.drop_front(batchAxes), input.drop_front(axis + 1)});
  // A kernel reads element 0 in place of a bad index, so there must be one.
  if (!provablyAtMost(1, input[axis]))
    constraints.require(Relation::AtMost, min(productOf(shape), 1), input[axis],
                        "every index is out of range for an axis of size {1}");
  return shape;
}

Sizes updateSliceShape(ShapeConstraints &constraints, ArrayRef<Size> input, ArrayRef<Size> update,
                       size_t starts, const std::optional<Size> &length) {
  if (!checkRank(constraints, update, input.size(), "the update") ||
      !checkCount(constraints, starts, input.size(), "starts"))
    return {};
  return length && !input.empty() ? joined({*length, input.drop_front()}) : Sizes(input);
}

Sizes scatterShape(ShapeConstraints &constraints, ArrayRef<Size> input, ArrayRef<Size> indices,
                   ArrayRef<Size> updates) {
  if (!checkAxis(constraints, 0, input.size()) ||
      !checkRank(constraints, indices, 1, "the tensor of indices") ||
      !checkRank(constraints, updates, input.size(), "the tensor of updates"))
    return {};
  expectSizes(constraints, updates, joined({indices, input.drop_front()}), "the tensor of updates");
  return Sizes(input);
}

Sizes randomBitsShape(ShapeConstraints &constraints, ArrayRef<Size> key, ArrayRef<Size> counter,
                      const Size &rows) {
  if (!checkRank(constraints, key, 1, "the key") ||
      !checkRank(constraints, counter, counter.size() > 1 ? 2 : 1, "the counter"))
    return {};
  expectSizes(constraints, key, Size(1), "the key");
  expectSizes(constraints, counter.take_back(), Size(2), "the counter");
  return joined({counter.drop_back(), rows, Size(4)});
}

Sizes iotaShape(ShapeConstraints &constraints, ArrayRef<Size> shape) {
  checkRank(constraints, shape, 1, "the result");
  return Sizes(shape);
}

Sizes fromSizesShape(ShapeConstraints &constraints, size_t values, ArrayRef<Size> shape) {
  if (productOf(shape) != static_cast<int64_t>(values))
    constraints.reject(Twine(values) + " values do not fill the shape " + describe(shape));
  return Sizes(shape);
}

Size panelRowsOf(const Size &depth, hr::EncodingAttr encoding) {
  if (!encoding || encoding.getGroup() == 0)
    return depth;
  return floorDiv(depth, encoding.getGroup()) * encoding.getUnitRows();
}

Sizes packShape(ShapeConstraints &constraints, ArrayRef<Size> matrices, int64_t width,
                hr::EncodingAttr encoding) {
  if (!checkRank(constraints, matrices, 3, "the input"))
    return {};
  return {matrices[0], ceilDiv(matrices[2], width), panelRowsOf(matrices[1], encoding), width};
}

Sizes winogradFilterShape(ShapeConstraints &constraints, ArrayRef<Size> taps, int64_t patch,
                          int64_t width) {
  if (!checkRank(constraints, taps, 3, "the tensor of taps"))
    return {};
  return packShape(constraints, {hr::winogradMatrices(patch), taps[1], taps[2]}, width);
}

} // namespace headrace
