// Convolutions and their gradients.

#include "compiler/frontend/TransposedConvolution.h"
#include "compiler/frontend/tensorflow/ops/Arranging.h"
#include "compiler/frontend/tensorflow/ops/Windows.h"
#include "compiler/ir/Meshes.h"

namespace headrace {
namespace {

using format::Relation;

Array convolveImage(const Image &image, const Array &filter) {
  return image.convolveWith(filter, groupsOf(image.array, filter.size(-2)));
}

template <int64_t Rank>
Array convolution(const TfOp &op) {
  return convolveImage(Image(op, Rank), op[1]);
}

/// Of any rank, and with any number of batch axes.
Array generalConvolution(const TfOp &op) {
  Array x = op[0], filter = op[1];
  int64_t batchAxes = op.integer("batch_dims");
  if (filter.rank() < 3 || batchAxes != x.rank() - filter.rank() + 1 || batchAxes < 0)
    fail(Fault::Input, "cannot convolve {}, which has {} batch axes, with {}", describe(x.shape()),
         batchAxes, describe(filter.shape()));
  ArrayRef<Size> batch = ArrayRef(x.shape()).take_front(batchAxes);
  Image image(op, filter.rank(),
              reshape(x, joined({productOf(batch), ArrayRef(x.shape()).drop_front(batchAxes)})));
  op.builder().require(Relation::Equal, image.array.size(-1),
                       filter.size(-2) * op.integer("groups"),
                       "the input has {0} channels, but the filter expects {1}");
  Array result = convolveImage(image, filter);
  return reshape(result, joined({batch, ArrayRef(result.shape()).drop_front()}));
}

/// A depthwise filter, as that of a convolution with a group for each channel.
Array asGrouped(const Array &filter) {
  requireRank(filter, 4, "the filter");
  return reshape(filter, {filter.size(0), filter.size(1), 1, filter.size(2) * filter.size(3)});
}

Array depthwiseConvolution(const TfOp &op) {
  Image image(op, 4);
  return image.convolveWith(asGrouped(op[1]), fixedSize(op[1].size(2), "the filter's depth"));
}

template <int64_t Rank>
Array inputGradient(const TfOp &op) {
  Array filter = op[1];
  Sizes shape = op.shape(0);
  // The sizes of the batch and the channels may be left out.
  if (Rank == 4 && shape.size() == 2)
    shape = hasChannelsFirst(op) ? joined({op[2].size(0), filter.size(-2), shape})
                                 : joined({op[2].size(0), shape, filter.size(-2)});
  Image image(op, Rank, filter.dtype(), shape);
  Window window = image.filterWindow(filter.shape());
  int64_t groups = groupsOf(image.array, filter.size(-2));
  op.builder().require(Relation::Equal, filter.size(-1), floorDiv(filter.size(-1), groups) * groups,
                       "the filter's {0} features do not divide into {2} groups", {Size(groups)});
  return image.restore(transposeConvolution(image.resultLike(2, window, filter.size(-1)), filter,
                                            window, groups, positionsOf(image.array)));
}

/// Each feature gets a gradient of its own, and a channel's is the sum of its features'.
Array depthwiseInputGradient(const TfOp &op) {
  Array filter = asGrouped(op[1]);
  Image image(op, 4, filter.dtype(), op.shape(0));
  op.builder().require(Relation::Equal, image.array.size(-1), op[1].size(2),
                       "the input has {0} channels, but the filter expects {1}");
  Window window = image.filterWindow(filter.shape());
  Array each = transposeConvolution(image.resultLike(2, window, filter.size(-1)), filter, window,
                                    fixedSize(filter.size(-1), "the filter's depth"),
                                    positionsOf(image.array));
  Sizes shape = joined({ArrayRef(each.shape()).drop_back(), op[1].size(2), op[1].size(3)});
  return image.restore(reduce(Function::Add, reshape(each, shape), 4));
}

/// Computes the filter's gradient as a convolution in which the batch and the channels trade
/// places, as do the strides and the dilations. `gradients` acts as the filter, so its spatial
/// sizes must be static.
Array convolveWithGradients(const Array &image, const Array &gradients, const Window &window) {
  int64_t last = image.rank() - 1;
  Axes swapped = axesBelow(image.rank()), batchLast = swapped;
  std::swap(swapped.front(), swapped.back());
  std::rotate(batchLast.begin(), batchLast.begin() + 1, batchLast.begin() + last);
  Window over{.sizes = staticShapeOf(window.positions),
              .strides = window.dilations,
              .dilations = window.strides,
              .before = window.before,
              .positions = Sizes(ArrayRef(window.sizes)),
              .inside = window.inside};
  return transpose(convolve(transpose(image, swapped), transpose(gradients, batchLast), over, 1),
                   batchLast);
}

/// Computes the filter's gradient as a matmul of the gradients with the image's patches (im2col).
Array multiplyByPatches(const Array &image, const Array &gradients, const Window &window,
                        int64_t groups) {
  Size pixels = productOf(ArrayRef(gradients.shape()).drop_back()), taps = tapCountOf(window);
  Array patches = reshape(patchesOf(padForWindows(image, window, image.scalar(0)), window),
                          {pixels, taps, groups, floorDiv(image.size(-1), groups)});
  Array perGroup = reshape(gradients, {pixels, groups, floorDiv(gradients.size(-1), groups)});
  return transpose(contract(patches, {4, 1, 0, 2}, perGroup, {4, 0, 3}, 4), {1, 2, 0, 3});
}

template <int64_t Rank>
Array filterGradient(const TfOp &op) {
  constexpr int64_t fewImages = 7;
  Image image(op, Rank);
  Sizes shape = op.shape(1);
  Window window = image.filterWindow(shape);
  int64_t groups = groupsOf(image.array, shape[Rank - 2]);
  op.builder().require(Relation::Equal, shape.back(), floorDiv(shape.back(), groups) * groups,
                       "the filter's {0} features do not divide into {2} groups", {Size(groups)});
  Array gradients = image.resultLike(2, window, shape.back());
  // The convolution's innermost loop runs over the batch, so a small batch uses the matmul. A mesh
  // could not split the image's rows in that.
  bool hasFewImages = provablyAtMost(gradients.size(0), fewImages) && meshesOf(op.source()).empty();
  bool convolves = groups == 1 && tapCountOf(window) != 1 &&
                   productOf(window.positions).number() > 0 && !hasFewImages;
  return reshape(convolves ? convolveWithGradients(image.array, gradients, window)
                           : multiplyByPatches(image.array, gradients, window, groups),
                 shape);
}

/// A sum over the pixels for each tap. The sums share one pass over the gradients, with vectors
/// along the channels.
Array depthwiseFilterGradient(const TfOp &op) {
  constexpr int64_t mostUnrolled = 49;
  Image image(op, 4);
  Sizes shape = op.shape(1);
  Window window = image.filterWindow(shape);
  op.builder().require(Relation::Equal, image.array.size(-1), shape[2],
                       "the input has {0} channels, but the filter expects {1}");
  DType wide = accumulatorOf(image.array.dtype());
  Array gradients = convert(image.resultLike(2, window, shape[2] * shape[3]), wide);
  Array x = convert(image.array, wide);
  ArrayRef<Size> pixels = ArrayRef(x.shape()).drop_back();
  Array repeated = reshape(broadcast(x, joined({x.shape(), shape[3]}), axesBelow(4)),
                           joined({pixels, gradients.size(-1)}));
  Array padded = padForWindows(repeated, window, x.scalar(0));

  SmallVector<Array> sums;
  if (int64_t taps = fixedSize(tapCountOf(window), "the window"); taps <= mostUnrolled) {
    for (int64_t tap = 0; tap < taps; ++tap)
      sums.push_back(reduce(Function::Add, tapOf(padded, window, tap) * gradients, {0, 1, 2}));
  } else {
    Array patches = patchesOf(padded, window);
    sums = {reduce(Function::Add, patches * unreduce(gradients, patches, 3), {0, 1, 2})};
  }
  return convert(reshape(concat(sums, 0), shape), image.array.dtype());
}

template <int64_t Rank>
Array extractPatches(const TfOp &op) {
  Image image(op, Rank);
  Window window = image.place({.sizes = image.perPosition(op.integers("ksizes"), "ksizes"),
                               .strides = image.perPosition(op.integers("strides"), "strides"),
                               .dilations = image.perPosition(op.integers("rates"), "rates")});
  Array x = image.array;
  return reshape(patchesOf(padForWindows(x, window, x.scalar(0)), window),
                 joined({x.size(0), window.positions, tapCountOf(window) * x.size(-1)}));
}

OpDefs convolutionOps() {
  Default undilated = {"dilations", std::vector<int64_t>()};
  std::vector<Default> flat = {{"data_format", "NHWC"}, undilated},
                       deep = {{"data_format", "NDHWC"}, undilated};
  constexpr StringLiteral forward = "input, filter -> output:T",
                          ofInput = "input_sizes!, filter, out_backprop -> output:T",
                          ofFilter = "input, filter_sizes!, out_backprop -> output:T";
  return {
      {"Conv",
       forward,
       generalConvolution,
       {{"data_format", "CHANNELS_LAST"}, undilated, {"batch_dims", 1}, {"groups", 1}}},
      {"Conv2D", forward, convolution<4>, flat},
      {"Conv2DBackpropInput", ofInput, inputGradient<4>, flat},
      {"Conv2DBackpropFilter", ofFilter, filterGradient<4>, flat},
      {"Conv3D", forward, convolution<5>, deep},
      {"Conv3DBackpropInputV2", ofInput, inputGradient<5>, deep},
      {"Conv3DBackpropFilterV2", ofFilter, filterGradient<5>, deep},
      {"DepthwiseConv2dNative", forward, depthwiseConvolution, flat},
      {"DepthwiseConv2dNativeBackpropInput", ofInput, depthwiseInputGradient, flat},
      {"DepthwiseConv2dNativeBackpropFilter", ofFilter, depthwiseFilterGradient, flat},
      {"_FusedConv2D",
       "input, filter, args* -> output:T",
       [](const TfOp &op) {
         if (op.text("filter_format") != "HWIO")
           fail(Fault::Unsupported, "its filter is laid out for a GPU; expected HWIO");
         return applyFusedOps(op, convolution<4>(op), hasChannelsFirst(op) ? 1 : -1);
       },
       {flat[0],
        undilated,
        {"filter_format", "HWIO"},
        {"fused_ops", std::vector<int64_t>()},
        {"epsilon", 1e-4},
        {"leakyrelu_alpha", 0.2}}},
      {"ExtractImagePatches", "images -> patches:T", extractPatches<4>, {flat[0]}},
      {"ExtractVolumePatches",
       "input -> patches:T",
       extractPatches<5>,
       {deep[0], {"rates", std::vector<int64_t>(5, 1)}}},
  };
}

const OpFamily convolutionFamily(Tier::All, convolutionOps);

} // namespace
} // namespace headrace
