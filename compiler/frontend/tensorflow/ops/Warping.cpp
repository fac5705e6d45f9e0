// Ops that sample images at positions that are data: crops and projective transforms.

#include "compiler/frontend/tensorflow/ops/Arranging.h"
#include "compiler/frontend/tensorflow/ops/Formulas.h"
#include "compiler/frontend/tensorflow/ops/Layers.h"
#include "compiler/frontend/tensorflow/ops/RandomStream.h"
#include "compiler/ir/builder/Indexing.h"

#include <cmath>

namespace headrace {
namespace {

using format::Relation;

Array withChannels(const Array &x) { return reshape(x, joined({x.shape(), Size(1)})); }

/// Column `index` of a matrix, for each image of a batch: [rows, 1, 1].
Array parameter(const Array &matrix, int64_t index) {
  return reshape(sliceAxis(matrix, 1, index, 1), {matrix.size(0), 1, 1});
}

/// Reads pixels of a batch of images. Positions are floats that broadcast to [images, rows,
/// columns].
class Pixels {
public:
  explicit Pixels(const Array &images) : images(images), builder(images.builder()) {
    requireRank(images, 4, "the images");
    requireType(images, Reals);
    height = sizeScalar(builder, DType::Float32, images.size(1));
    width = sizeScalar(builder, DType::Float32, images.size(2));
  }

  Array contains(const Array &y, const Array &x) const {
    return (y >= 0) & (y <= height - 1) & (x >= 0) & (x <= width - 1);
  }

  /// At whole positions. One outside the image gives some pixel inside it.
  Array at(const Array &image, const Array &y, const Array &x) const {
    return gather(mergeLeading(images, 3), numberOf(image, y, x), 0);
  }

  /// Which pixel of the whole batch that is.
  Array numberOf(const Array &image, const Array &y, const Array &x) const {
    auto number = [&](int64_t axis) {
      return sizeScalar(builder, DType::Int64, images.size(axis));
    };
    Array within = convert(y, DType::Int64) * number(2) + convert(x, DType::Int64);
    return image * (number(1) * number(2)) + select(contains(y, x), within, 0);
  }

  Array height, width;

private:
  Array images;
  GraphBuilder &builder;
};

Sizes resultSizes(const TfOp &op, size_t index) {
  requireShape(op[index], Size(2), "the result's size");
  Sizes sizes = op.sizes(index);
  for (const Size &size : sizes)
    op.builder().require(Relation::AtMost, 1, size, "the result would have the size {1}");
  return sizes;
}

/// Evenly spaced positions from edge to edge of each box, or its middle if there is only one.
Array acrossBoxes(const Array &boxes, int64_t axis, const Array &extent, const Size &count) {
  GraphBuilder &builder = boxes.builder();
  Array low = parameter(boxes, axis - 1), high = parameter(boxes, axis + 1),
        gaps = sizeScalar(builder, DType::Float32, count - 1);
  Array steps = countAlong(builder, DType::Float32, count, axis, 3);
  return select(gaps > 0,
                roundedProduct(low, extent - 1) +
                    roundedProduct(steps, (high - low) * (extent - 1) / gaps),
                (low + high) * 0.5 * (extent - 1));
}

Array cropAndResize(const TfOp &op) {
  Pixels pixels(op[0]);
  Size count = op[1].size(0);
  Array boxes = requireShape(op[1], {count, 4}, "the boxes");
  requireAll(abs(boxes) < HUGE_VAL, "a box is not finite: it has {0}", boxes);
  Sizes sizes = resultSizes(op, 3);
  Array image =
      reshape(checkedIndices(requireShape(op[2], count, "box_ind"), op[0].size(0)), {count, 1, 1});
  Array y = acrossBoxes(boxes, 1, pixels.height, sizes[0]),
        x = acrossBoxes(boxes, 2, pixels.width, sizes[1]);
  auto at = [&](const Array &row, const Array &column) {
    return convert(pixels.at(image, row, column), DType::Float32);
  };
  auto between = [&](const Array &position, function_ref<Array(const Array &)> read) {
    Array low = read(floor(position));
    return low + (read(ceil(position)) - low) * withChannels(position - floor(position));
  };
  Array values = op.text("method") == "nearest"
                     ? at(roundAwayFromZero(y), roundAwayFromZero(x))
                     : between(y, [&](const Array &row) {
                         return between(x, [&](const Array &column) { return at(row, column); });
                       });
  return select(withChannels(pixels.contains(y, x)), values, op.real("extrapolation_value"));
}

/// What both gradients of a crop start from. The boxes and their images are operands `first` and
/// on.
struct CropGradient {
  CropGradient(const TfOp &op, const Array &images, size_t first) : pixels(images) {
    requireRank(op[0], 4, "the gradient");
    Size count = op[0].size(0);
    Array boxes = requireShape(op[first], {count, 4}, "the boxes");
    image = reshape(checkedIndices(requireShape(op[first + 1], count, "box_ind"), images.size(0)),
                    {count, 1, 1});
    y = acrossBoxes(boxes, 1, pixels.height, op[0].size(1));
    x = acrossBoxes(boxes, 2, pixels.width, op[0].size(2));
    gradient =
        requireShape(op[0], {count, op[0].size(1), op[0].size(2), images.size(3)}, "the gradient");
    isInside = withChannels(pixels.contains(y, x));
  }

  Pixels pixels;
  Array image, y, x, gradient, isInside;
};

Array cropGradientOfImage(const TfOp &op) {
  requireShape(op[3], Size(4), "image_size");
  Array blank = zeros(op.builder(), DType::Float32, op.shape(3)), sums = mergeLeading(blank, 3);
  CropGradient crop(op, blank, 1);
  auto add = [&](const Array &row, const Array &column, const Array &terms) {
    sums = scatter(Function::Add, sums, crop.pixels.numberOf(crop.image, row, column),
                   select(crop.isInside, terms, 0));
  };
  auto neighbors = [](const Array &position) {
    Array share = withChannels(position - floor(position));
    return std::array{std::pair(floor(position), 1 - share), std::pair(ceil(position), share)};
  };
  if (op.text("method") == "nearest")
    add(roundAwayFromZero(crop.y), roundAwayFromZero(crop.x), crop.gradient);
  else if (op.text("method") != "bilinear")
    fail(Fault::Model, "there is no method '{}'", op.text("method").str());
  else
    for (const auto &[row, ofRow] : neighbors(crop.y))
      for (const auto &[column, ofColumn] : neighbors(crop.x))
        add(row, column, crop.gradient * ofRow * ofColumn);
  return convert(reshape(sums, blank.shape()), op.dtype("T"));
}

Array cropGradientOfBoxes(const TfOp &op) {
  if (op.text("method") != "bilinear")
    fail(Fault::Model, "its method is '{}'; expected bilinear", op.text("method").str());
  CropGradient crop(op, op[1], 2);
  auto at = [&](const Array &row, const Array &column) {
    return convert(crop.pixels.at(crop.image, row, column), DType::Float32);
  };
  Array corner = at(floor(crop.y), floor(crop.x));
  Array down = at(ceil(crop.y), floor(crop.x)) - corner,
        across = at(floor(crop.y), ceil(crop.x)) - corner;
  Array twist = at(ceil(crop.y), ceil(crop.x)) - corner - down - across;
  SmallVector<Array> columns(4);
  for (int64_t axis : {1, 2}) {
    const Array &other = axis == 1 ? crop.x : crop.y;
    Array slope = (axis == 1 ? down : across) + twist * withChannels(other - floor(other));
    Array pull = select(crop.isInside, slope * crop.gradient, 0) *
                 ((axis == 1 ? crop.pixels.height : crop.pixels.width) - 1);
    // How far each sample is from the box's first edge to its second.
    Size count = op[0].size(axis);
    Array gaps = sizeScalar(op.builder(), DType::Float32, count - 1);
    Array share =
        select(gaps > 0, countAlong(op.builder(), DType::Float32, count, axis, 4) / gaps, 0.5);
    columns[axis - 1] = withChannels(reduce(Function::Add, pull * (1 - share), {1, 2, 3}));
    columns[axis + 1] = withChannels(reduce(Function::Add, pull * share, {1, 2, 3}));
  }
  return concat(columns, 1);
}

/// What a glimpse sees outside its image: zeros, or noise that is spread as the image's values are.
Array glimpseBackground(const TfOp &op, const Sizes &shape) {
  StringRef noise = op.text("noise");
  bool isUniform = op.flag("uniform_noise");
  if (noise.empty())
    noise = isUniform ? "uniform" : "gaussian";
  if (noise != "uniform" && (isUniform || (noise != "zero" && noise != "gaussian")))
    fail(Fault::Model, "its noise '{}' is unknown, or contradicts uniform_noise", noise.str());
  Array x = op[0];
  if (noise == "zero")
    return x.scalar(0);
  Size count = productOf(shape);
  RandomStream stream = RandomStream::reserve(op, count);
  Axes axes = noise == "uniform" ? Axes{1, 2, 3} : Axes{1, 2};
  auto each = [&](const Array &reduced) {
    return reshape(reduced, {shape[0], 1, 1, noise == "uniform" ? 1 : shape[3]});
  };
  Array low = each(reduce(Function::Min, x, axes)), high = each(reduce(Function::Max, x, axes));
  if (noise == "uniform")
    return low + reshape(stream.uniform(x.dtype(), count), shape) * (high - low);
  Array middle = each(mean(x, axes)), spread = sqrt(each(mean((x - middle) * (x - middle), axes)));
  return clamp(middle + reshape(stream.normal(x.dtype(), count), shape) * spread, low, high);
}

Array extractGlimpses(const TfOp &op) {
  Pixels pixels(op[0]);
  requireType(op[0], Floats);
  requireShape(op[1], Size(2), "the size");
  Sizes shape = joined({op[0].size(0), op.shape(1), op[0].size(3)});
  Array offsets = requireShape(op[2], {shape[0], 2}, "the offsets");
  auto along = [&](int64_t axis, const Array &extent) {
    Array start = parameter(offsets, axis - 1);
    bool isShare = op.flag("normalized");
    if (isShare)
      start = roundedProduct(start, extent);
    if (op.flag("centered"))
      start = isShare ? start * 0.5 + extent * 0.5 -
                            sizeScalar(op.builder(), DType::Float32, shape[axis]) * 0.5
                      : start + extent * 0.5;
    return truncate(start) + countAlong(op.builder(), DType::Float32, shape[axis], axis, 3);
  };
  Array y = along(1, pixels.height), x = along(2, pixels.width);
  return select(withChannels(pixels.contains(y, x)),
                pixels.at(countAlong(op.builder(), DType::Int64, shape[0], 0, 3), y, x),
                glimpseBackground(op, shape));
}

/// Brings a position outside the image back into it, as `fill_mode` says.
Array bringInside(const Array &position, const Array &extent, StringRef mode) {
  if (mode == "CONSTANT")
    return position;
  Array moved = position;
  if (mode == "REFLECT") {
    Array period = extent * 2, rest = position - period * truncate(position / period);
    moved = select(position < 0, select(rest < -extent, rest + period, -rest - 1),
                   select(rest >= extent, period - rest - 1, rest));
  } else if (mode == "WRAP") {
    Array turns = truncate(position / maximum(extent - 1, 1));
    moved = select(position < 0, position + extent * (1 - turns),
                   select(position > extent - 1, position - extent * turns, position));
  } else if (mode != "NEAREST") {
    fail(Fault::Input, "there is no fill mode '{}'", mode.str());
  }
  return clamp(moved, 0, extent - 1);
}

Array projectiveTransform(const TfOp &op) {
  GraphBuilder &builder = op.builder();
  Array images = op[0], transforms = requireShape(op[1], {op[1].size(0), 8}, "the transforms");
  Pixels pixels(images);
  transforms = broadcastChecked(transforms, {images.size(0), 8});
  Array fill = op.operandCount() > 3
                   ? convert(requireShape(op[3], {}, "the fill value"), images.dtype())
                   : images.scalar(0);
  Sizes sizes = resultSizes(op, 2);
  Array rows = countAlong(builder, DType::Float32, sizes[0], 1, 3),
        columns = iota(builder, DType::Float32, sizes[1]);
  auto combine = [&](int64_t first) {
    return roundedProduct(parameter(transforms, first), columns) +
           roundedProduct(parameter(transforms, first + 1), rows);
  };
  Array depth = combine(6) + 1;
  StringRef mode = op.text("fill_mode"), interpolation = op.text("interpolation");
  Array x = bringInside((combine(0) + parameter(transforms, 2)) / depth, pixels.width, mode),
        y = bringInside((combine(3) + parameter(transforms, 5)) / depth, pixels.height, mode);

  Array image = countAlong(builder, DType::Int64, images.size(0), 0, 3);
  auto at = [&](const Array &row, const Array &column) {
    return select(withChannels(pixels.contains(row, column)), pixels.at(image, row, column), fill);
  };
  // A last bit of float32 shows in float64, and in integers, which are truncated.
  auto weigh = [&](const Array &weights, const Array &values) {
    Array reals = convert(values, DType::Float32);
    return images.dtype() != DType::Float32 ? roundedProduct(withChannels(weights), reals)
                                            : withChannels(weights) * reals;
  };
  auto between = [&](const Array &position, function_ref<Array(const Array &)> read) {
    Array low = floor(position), high = low + 1;
    return weigh(high - position, read(low)) + weigh(position - low, read(high));
  };
  if (interpolation != "NEAREST" && interpolation != "BILINEAR")
    fail(Fault::Input, "there is no interpolation '{}'", interpolation.str());
  Array values = interpolation == "NEAREST"
                     ? at(roundAwayFromZero(y), roundAwayFromZero(x))
                     : between(y, [&](const Array &row) {
                         return between(x, [&](const Array &column) { return at(row, column); });
                       });
  return select(withChannels(equal(depth, 0)), fill, convert(values, images.dtype()));
}

OpDefs warpingOps() {
  Default constant = {"fill_mode", "CONSTANT"};
  return {
      {"CropAndResize",
       "image, boxes, box_ind, crop_size! -> crops:float32",
       cropAndResize,
       {{"method", "bilinear"}, {"extrapolation_value", 0.0}}},
      {"CropAndResizeGradImage",
       "grads, boxes, box_ind, image_size! -> output:T",
       cropGradientOfImage,
       {{"method", "bilinear"}}},
      {"CropAndResizeGradBoxes",
       "grads, image, boxes, box_ind -> output:float32",
       cropGradientOfBoxes,
       {{"method", "bilinear"}}},
      {"ExtractGlimpseV2",
       "input, size!, offsets -> glimpse:float32",
       extractGlimpses,
       {{"centered", true},
        {"normalized", true},
        {"uniform_noise", true},
        {"noise", "uniform"},
        {"seed", 0},
        {"seed2", 0}},
       Effect::Writes},
      {"ImageProjectiveTransformV2",
       "images, transforms, output_shape! -> transformed_images:dtype",
       projectiveTransform,
       {constant}},
      {"ImageProjectiveTransformV3",
       "images, transforms, output_shape!, fill_value -> transformed_images:dtype",
       projectiveTransform,
       {constant}},
  };
}

const OpFamily warpingFamily(Tier::All, warpingOps);

} // namespace
} // namespace headrace
