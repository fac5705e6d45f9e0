// Convolutions and pools.

#include "compiler/ops/Layers.h"

namespace headrace {
namespace {

using format::Relation;

/// An op's image, seen with its channels last whatever its `data_format`.
class Image {
public:
  Image(const TfOp &op, int64_t rank) : Image(op, rank, op[0]) {}
  Image(const TfOp &op, int64_t rank, const Array &given) : op(op), order(axesBelow(rank)) {
    requireRank(given, rank, "the input");
    if (hasChannelsFirst(op))
      std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    array = transpose(given, order);
  }

  /// A list with an entry for each axis, in the order of `array`'s axes.
  Axes perAxis(const Axes &values, StringRef name) const {
    constexpr int64_t largest = 1 << 24;
    if (values.size() != order.size() ||
        llvm::any_of(values, [](int64_t value) { return value < 1 || value > largest; }))
      fail(Fault::Model, "'{}' is {}; expected {} positive numbers", name.str(),
           describe(Sizes(ArrayRef(values))), order.size());
    return Axes(pick(values, order));
  }

  /// The entries for the axes of positions.
  Axes perPosition(const Axes &values, StringRef name) const {
    Axes all = perAxis(values, name);
    if (all.front() != 1 || all.back() != 1)
      fail(Fault::Unsupported, "'{}' must be 1 for the batch and the channels", name.str());
    return Axes(ArrayRef(all).drop_front().drop_back());
  }

  /// Applies the op's `padding` to a window's sizes, strides and dilations.
  Window place(Window window) const {
    window.inside = true;
    for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
      const Size &size = array.shape()[axis + 1];
      int64_t stride = window.strides[axis];
      Size span = Size(window.sizes[axis] - 1) * window.dilations[axis] + 1;
      auto [before, after] = paddingOf(order[axis + 1], size, span, stride);
      Size positions = op.text("padding") == "SAME"
                           ? ceilDiv(size, stride)
                           : floorDiv(size + before + after - span, stride) + 1;
      if (op.text("padding") != "SAME")
        op.builder().require(Relation::AtMost, span - stride - before - after, size,
                             "the window does not fit in a dimension of size {1}");
      window.before.push_back(before);
      window.positions.push_back(positions);
      window.inside &= before + after == 0;
    }
    return window;
  }

  Array restore(const Array &result) const {
    Axes inverse(order.size());
    for (int64_t axis = 0; axis < std::ssize(order); ++axis)
      inverse[order[axis]] = axis;
    return transpose(result, inverse);
  }

  Array array;

private:
  std::pair<Size, Size> paddingOf(int64_t axis, const Size &size, const Size &span,
                                  int64_t stride) const {
    StringRef padding = op.text("padding");
    if (padding == "VALID" || (padding == "SAME" && span == 1))
      return {0, 0};
    if (padding == "SAME") {
      Size total = max((ceilDiv(size, stride) - 1) * stride + span - size, 0);
      return {floorDiv(total, 2), total - floorDiv(total, 2)};
    }
    Axes amounts = padding == "EXPLICIT" ? op.integers("explicit_paddings") : Axes();
    if (amounts.size() != 2 * order.size() || *llvm::min_element(amounts) < 0)
      fail(Fault::Model, "the padding '{}' with amounts {} is not valid", padding.str(),
           describe(Sizes(ArrayRef(amounts))));
    return {amounts[2 * axis], amounts[2 * axis + 1]};
  }

  const TfOp &op;
  Axes order;
};

int64_t fixedSize(const Size &size, StringRef what) {
  std::optional<int64_t> number = size.number();
  if (!number)
    fail(Fault::Unsupported, "{} must be known when compiling; give the inputs' shapes",
         what.str());
  if (*number < 1)
    fail(Fault::Input, "{} is 0", what.str());
  return *number;
}

Window filterWindow(const TfOp &op, const Image &image, const Array &filter) {
  Window window{.strides = image.perPosition(op.integers("strides"), "strides"),
                .dilations = image.perPosition(op.integers("dilations"), "dilations")};
  for (const Size &size : ArrayRef(filter.shape()).drop_back(2))
    window.sizes.push_back(fixedSize(size, "a size of the filter"));
  return image.place(window);
}

Array convolveImage(const TfOp &op, const Image &image, const Array &filter, int64_t groups) {
  return image.restore(convolve(image.array, filter, filterWindow(op, image, filter), groups));
}

/// Puts `stride` - 1 zeros after each element along `axis`.
Array spaceOut(const Array &x, int64_t axis, int64_t stride) {
  Sizes split = x.shape(), joined = x.shape(), none(x.rank() + 1), after = none;
  split.insert(split.begin() + axis + 1, 1);
  after[axis + 1] = stride - 1;
  joined[axis] *= stride;
  return reshape(pad(reshape(x, split), x.scalar(0), none, after), joined);
}

/// A convolution's transpose is one with a stride of 1, over the spaced-out gradients, by the
/// filter turned round.
template <int64_t Rank>
Array transposedConvolution(const TfOp &op) {
  Array filter = op[1], gradients = Image(op, Rank, op[2]).array;
  requireRank(filter, Rank, "the filter");
  Image image(op, Rank, broadcastTo(gradients.scalar(0), op.shape(0)));
  Window window = filterWindow(op, image, filter);
  op.builder().require(Relation::Equal, image.array.size(0), gradients.size(0),
                       "the batch sizes are {0} and {1}");
  op.builder().assume(Relation::Equal, image.array.size(-1), filter.size(-2),
                      "the filter has {1} channels for {0}; groups are not supported");

  Sizes starts(Rank);
  Axes directions(Rank, 1), order = axesBelow(Rank);
  for (int64_t axis = 0; axis < Rank - 2; ++axis) {
    op.builder().require(Relation::Equal, gradients.size(axis + 1), window.positions[axis],
                         "the gradients have the size {0}; expected {1}");
    gradients = spaceOut(gradients, axis + 1, std::exchange(window.strides[axis], 1));
    starts[axis] = window.sizes[axis] - 1;
    directions[axis] = -1;
    window.before[axis] = starts[axis] * window.dilations[axis] - window.before[axis];
    window.positions[axis] = image.array.size(axis + 1);
  }
  window.inside = false;
  std::swap(order[Rank - 2], order[Rank - 1]);
  return image.restore(convolve(
      gradients, transpose(slice(filter, starts, filter.shape(), directions), order), window, 1));
}

template <int64_t Rank>
Array convolution(const TfOp &op) {
  Image image(op, Rank);
  Array filter = op[1];
  requireRank(filter, Rank, "the filter");
  // An unknown number of channels is taken to be the filter's, in one group.
  Size channels = image.array.size(-1),
       groups = floorDiv(channels, fixedSize(filter.size(-2), "the filter's depth"));
  if (!channels.number())
    op.builder().assume(Relation::Equal, channels, filter.size(-2), "the input has {1} channels");
  return convolveImage(op, image, filter, std::max<int64_t>(groups.number().value_or(1), 1));
}

Array depthwiseConvolution(const TfOp &op) {
  Array filter = op[1];
  requireRank(filter, 4, "the filter");
  return convolveImage(
      op, Image(op, 4),
      reshape(filter, {filter.size(0), filter.size(1), 1, filter.size(2) * filter.size(3)}),
      fixedSize(filter.size(2), "the filter's depth"));
}

Window poolWindow(const Image &image, const Axes &sizes, const Axes &strides) {
  return image.place({.sizes = image.perPosition(sizes, "ksize"),
                      .strides = image.perPosition(strides, "strides"),
                      .dilations = Axes(image.array.rank() - 2, 1)});
}

Array maxPool(const TfOp &op, int64_t rank, const Axes &sizes, const Axes &strides) {
  Image image(op, rank);
  const Array &x = image.array;
  int64_t depth = image.perAxis(sizes, "ksize").back();
  if (depth == 1)
    return image.restore(pool(Function::Max, x, poolWindow(image, sizes, strides)));

  if (sizes != strides || llvm::count(sizes, 1) != rank - 1)
    fail(Fault::Unsupported,
         "a pool over channels must have no other window, and a stride to match");
  Sizes shape = x.shape();
  shape.back() = floorDiv(shape.back(), depth);
  op.builder().require(Relation::Equal, x.size(-1), shape.back() * depth,
                       "the window does not divide the {0} channels");
  shape.push_back(depth);
  return image.restore(reduce(Function::Max, reshape(x, shape), rank));
}

template <int64_t Rank>
Array maxPoolOfAttributes(const TfOp &op) {
  return maxPool(op, Rank, op.integers("ksize"), op.integers("strides"));
}

/// Padding does not count, so each position's divisor is the same pool of ones.
template <int64_t Rank>
Array averagePool(const TfOp &op) {
  Image image(op, Rank);
  requireType(image.array, Floats);
  Array x = convert(image.array, accumulatorOf(image.array.dtype()));
  Window window = poolWindow(image, op.integers("ksize"), op.integers("strides"));
  Sizes plane = x.shape();
  plane.front() = plane.back() = 1;
  Array counts = window.inside
                     ? sizeScalar(op.builder(), x.dtype(), productOf(Sizes(ArrayRef(window.sizes))))
                     : pool(Function::Add, broadcastTo(x.scalar(1), plane), window);
  return image.restore(convert(pool(Function::Add, x, window) / counts, image.array.dtype()));
}

OpDefs windowOps() {
  Default flat = {"data_format", "NHWC"}, deep = {"data_format", "NDHWC"};
  std::vector<Default> convolutionDefaults = {flat, {"dilations", std::vector<int64_t>(4, 1)}};
  return {
      {"Conv2D", "input, filter -> output:T", convolution<4>, convolutionDefaults},
      {"Conv3D",
       "input, filter -> output:T",
       convolution<5>,
       {deep, {"dilations", std::vector<int64_t>(5, 1)}}},
      {"Conv2DBackpropInput", "input_sizes!, filter, out_backprop -> output:T",
       transposedConvolution<4>, convolutionDefaults},
      {"Conv3DBackpropInputV2",
       "input_sizes!, filter, out_backprop -> output:T",
       transposedConvolution<5>,
       {deep, {"dilations", std::vector<int64_t>(5, 1)}}},
      {"DepthwiseConv2dNative", "input, filter -> output:T", depthwiseConvolution,
       convolutionDefaults},
      {"_FusedConv2D",
       "input, filter, args* -> output:T",
       [](const TfOp &op) {
         return applyFusedOps(op, convolution<4>(op), hasChannelsFirst(op) ? 1 : -1);
       },
       {flat,
        convolutionDefaults[1],
        {"fused_ops", std::vector<int64_t>()},
        {"epsilon", 1e-4},
        {"leakyrelu_alpha", 0.2}}},
      {"MaxPool", "input -> output:T", maxPoolOfAttributes<4>, {flat, {"T", DType::Float32}}},
      {"MaxPoolV2",
       "input, ksize!, strides! -> output:T",
       [](const TfOp &op) { return maxPool(op, 4, op.numbers(1), op.numbers(2)); },
       {flat, {"T", DType::Float32}}},
      {"MaxPool3D", "input -> output:T", maxPoolOfAttributes<5>, {deep}},
      {"AvgPool", "value -> output:T", averagePool<4>, {flat}},
      {"AvgPool3D", "input -> output:T", averagePool<5>, {deep}},
  };
}

const OpFamily family(Tier::All, windowOps);

} // namespace
} // namespace headrace
