// Ops that resize images, one axis at a time, and their gradients. Positions are computed in
// float32, step for step as TensorFlow's are, since a last bit decides which pixel is nearest.

#include "compiler/frontend/tensorflow/ops/Arranging.h"
#include "compiler/frontend/tensorflow/ops/Formulas.h"
#include "compiler/frontend/tensorflow/ops/Layers.h"
#include "compiler/ir/builder/Indexing.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cfloat>
#include <numbers>

namespace headrace {
namespace {

using format::Relation;

Array real(GraphBuilder &builder, const Size &size) {
  return sizeScalar(builder, DType::Float32, size);
}

Array asColumn(const Array &x) { return reshape(x, {x.size(0), 1}); }

/// Each new pixel along an axis as a weighted sum of a few old ones.
struct Blend {
  /// Each argument is [new pixels, terms]. A position outside the image is clamped to its edge.
  /// `counts` masks the terms; without it, all of them are used.
  Blend(const Array &positions, Array weights, const Size &from,
        std::optional<Array> counts = std::nullopt)
      : pixels(convert(
            select(positions > 0, minimum(positions, real(positions.builder(), from - 1)), 0),
            DType::Int32)),
        weights(std::move(weights)), counts(std::move(counts)), from(from) {}

  Array apply(const Array &x, int64_t axis) const {
    // All that lies after the axis is one row, along which vectors run.
    ArrayRef<Size> outer = ArrayRef(x.shape()).take_front(axis),
                   inner = ArrayRef(x.shape()).drop_front(axis + 1);
    Array terms = gather(reshape(x, joined({outer, from, productOf(inner)})), pixels, axis);
    auto spread = [&](const Array &table) {
      return broadcast(table, terms.shape(), {axis, axis + 1});
    };
    // Mask the terms themselves, since a zero weight times an infinite pixel would be NaN.
    terms = convert(terms, DType::Float32);
    Array counted = counts ? select(spread(*counts), terms, 0) : terms;
    return reshape(reduce(Function::Add, counted * spread(weights), axis + 1),
                   joined({outer, pixels.size(0), inner}));
  }

  /// The transpose of `apply`.
  Array distribute(const Array &gradients, int64_t axis) const {
    // With the axis first, the batch is a dimension of the rows, and a mesh can shard it.
    Axes order = axesBelow(gradients.rank(), axis);
    order.insert(order.begin(), axis);
    Array rows = transpose(gradients, order);
    ArrayRef<Size> row = ArrayRef(rows.shape()).drop_front();
    Sizes shape = joined({pixels.shape(), row});
    Array terms = broadcast(rows, shape, axesBelow(rows.rank() + 1, 1)) *
                  broadcast(convert(weights, rows.dtype()), shape, {0, 1});
    Array sums = zeros(rows.builder(), rows.dtype(), joined({from, row}));
    return transpose(scatter(Function::Add, sums, pixels, terms), invertPermutationVector(order));
  }

  /// The transpose as a blend. Each old pixel takes a run of new ones, from the first in which it
  /// has any weight, and all runs are as long as the longest.
  Blend transposed() const {
    GraphBuilder &builder = pixels.builder();
    auto number = [&](const Size &size) { return sizeScalar(builder, DType::Int64, size); };
    Size to = pixels.size(0);
    Array hasWeight = notEqual(weights, 0), sources = convert(pixels, DType::Int64);
    Array targets = broadcastTo(countAlong(builder, DType::Int64, to, 0, 2), pixels.shape());
    auto extreme = [&](Function function, const Size &otherwise) {
      return scatter(function, broadcastTo(number(otherwise), from), select(hasWeight, sources, -1),
                     targets, Negatives::Skip);
    };
    Array last = extreme(Function::Max, -1),
          first = select(last < 0, 0, extreme(Function::Min, to));
    Size longest = builder.readSizes(reduce(Function::Max, last - first + 1, 0).value())[0];
    Size terms = max(longest, 1);

    Array places = sources * number(terms) + targets - gather(first, sources, 0);
    Array table = scatter(Function::Add, zeros(builder, weights.dtype(), from * terms),
                          select(hasWeight, places, -1), weights, Negatives::Skip);
    Array positions =
        asColumn(convert(first, DType::Float32)) + iota(builder, DType::Float32, terms);
    return {positions, reshape(table, {from, terms}), to,
            positions < real(builder, to * min(longest, 1))};
  }

  Array pixels, weights;
  std::optional<Array> counts;
  Size from;
};

/// Blends the rows of `images`, of which it reads only those that it needs, and then the columns.
Array blend(const Array &images, const Blend &rows, const Blend &columns) {
  constexpr int64_t fewChannels = 7;
  Array x = rows.apply(images, 1);
  Size batch = x.size(0), height = x.size(1), width = columns.pixels.size(0), channels = x.size(3);
  if (!provablyAtMost(channels, fewChannels))
    return columns.apply(x, 2);
  // So few channels would leave a vector almost empty, so the columns are turned into rows.
  Array turned = transpose(reshape(x, {batch, height, x.size(2) * channels}), {0, 2, 1});
  turned = columns.apply(reshape(turned, {batch, x.size(2), channels * height}), 1);
  return reshape(transpose(reshape(turned, {batch, width * channels, height}), {0, 2, 1}),
                 {batch, height, width, channels});
}

/// The rows of some images that a resize needs: those that are `wanted`, or all if that is fewer.
class NeededRows {
public:
  NeededRows(Array images, const Array &wanted) : images(std::move(images)), places(wanted) {
    GraphBuilder &builder = wanted.builder();
    Size height = this->images.size(1), count = min(height, wanted.size(0));
    if (count == height)
      return;
    Array skips = sizeScalar(builder, DType::Bool, isBelow(wanted.size(0), height));
    rows = select(skips, sliceAxis(wanted, 0, 0, count), iota(builder, DType::Int32, count));
    places = select(skips, iota(builder, DType::Int32, wanted.size(0)), wanted);
  }

  /// Some columns of the needed rows. No other pixel is read.
  Array pick(const Array &columns) const {
    if (!rows)
      return gather(images, columns, 2);
    Size pixels = images.size(1) * images.size(2);
    DType dtype = provablyAtMost(pixels, INT32_MAX) ? DType::Int32 : DType::Int64;
    Array starts = convert(*rows, dtype) * sizeScalar(images.builder(), dtype, images.size(2));
    return gather(reshape(images, {images.size(0), pixels, images.size(3)}),
                  asColumn(starts) + convert(columns, dtype), 1);
  }

  /// `count` of the wanted rows from `start` on, each as one run. `x` is shaped as `pick` gives it.
  Array wantedOf(const Array &x, const Size &start, const Size &count) const {
    Array runs = reshape(x, {x.size(0), x.size(1), x.size(2) * x.size(3)});
    if (rows && provablyAtMost(places.size(0) + 1, images.size(1)))
      return sliceAxis(runs, 1, start, count);
    return gather(runs, sliceAxis(places, 0, start, count), 1);
  }

private:
  Array images;
  std::optional<Array> rows; ///< Empty if all are needed.
  Array places;              ///< Where each wanted row is among the needed ones.
};

Array cubicNear(const Array &x, double a) { return polynomial(x, {1, 0, -(a + 3), a + 2}); }
Array cubicFar(const Array &x, double a) { return polynomial(x, {-4 * a, 8 * a, -5 * a, a}); }
Array cubic(const Array &x, double a) { return select(x < 1, cubicNear(x, a), cubicFar(x, a)); }

/// Scales each row to a sum of 1. A row whose sum is almost 0 becomes zeros.
Array normalized(const Array &weights) {
  Array total = asColumn(reduce(Function::Add, weights, 1));
  return select(abs(total) >= 1000 * FLT_MIN, weights * (1 / total), 0);
}

/// Where the pixels along one axis of a resized image lie in the original.
class Sampling {
public:
  Sampling(const TfOp &op, const Size &from, const Size &to)
      : builder(op.builder()), from(from), to(to), alignsCorners(op.flag("align_corners")),
        centres(op.flag("half_pixel_centers")) {
    if (alignsCorners && centres)
      fail(Fault::Input, "align_corners and half_pixel_centers cannot both be set");
    for (const Size &size : {from, to})
      builder.require(Relation::AtMost, 1, size, "an image has the size {1}");
    Size ends = alignsCorners ? isBelow(1, to) : 0;
    scale = real(builder, from - ends) / real(builder, to - ends);
    steps = iota(builder, DType::Float32, to);
    scaled = roundedProduct(centres ? steps + 0.5 : steps, scale);
    exact = centres ? scaled - 0.5 : scaled;
  }

  Array nearestPixels() const {
    return pixelsAt(alignsCorners ? roundAwayFromZero(scaled) : floor(scaled));
  }

  Blend linear() const {
    Array below = asColumn(floor(exact)), fraction = asColumn(exact) - below;
    Array isUpper = iota(builder, DType::Float32, 2) > 0;
    return {select(isUpper, asColumn(ceil(exact)), below), select(isUpper, fraction, 1 - fraction),
            from};
  }

  // The pixels on either side of each new one, and how far it lies from the first.
  Array lowPixels() const { return pixelsAt(floor(exact)); }
  Array highPixels() const { return pixelsAt(ceil(exact)); }
  Array fractions() const { return exact - floor(exact); }

  Blend cubical() const {
    // TensorFlow looks the weights up in a table with this many steps to a pixel.
    constexpr double resolution = 1024;
    Array below = asColumn(floor(exact)), offsets = iota(builder, DType::Float32, 4) - 1;
    Array fraction = roundToEven((asColumn(exact) - below) * resolution) / resolution;
    Array positions = below + offsets,
          weights = cubic(abs(offsets - fraction), centres ? -0.5 : -0.75);
    if (centres)
      weights =
          normalized(select((positions >= 0) & (positions < real(builder, from)), weights, 0));
    return {positions, weights, from};
  }

  /// Weights each old pixel by how much of it the new one covers. The weights sum to `step()`.
  Blend area() const {
    Array start = asColumn(scaled), end = asColumn(roundedProduct(steps + 1, scale));
    Array positions =
        floor(start) + iota(builder, DType::Float32, ceilDiv(from, max(to - 1, 1)) + 2);
    Array covered = minimum(positions + 1, end) - maximum(positions, start);
    return {positions, covered, from, covered > 0};
  }

  /// How many old pixels make a new one.
  const Array &step() const { return scale; }

private:
  Array pixelsAt(const Array &whole) const {
    return convert(clamp(whole, 0, real(builder, from - 1)), DType::Int32);
  }

  GraphBuilder &builder;
  Size from, to;
  bool alignsCorners, centres;
  Array scale, steps, scaled, exact;
};

Sizes sizesOfImage(const Array &images) {
  requireRank(images, 4, "the images");
  return {images.size(1), images.size(2)};
}

Sizes givenSizes(const TfOp &op) {
  requireShape(op[1], Size(2), "the size");
  return op.sizes(1);
}

struct Resize {
  Resize(const TfOp &op, ArrayRef<Size> from, ArrayRef<Size> to)
      : rows(op, from[0], to[0]), columns(op, from[1], to[1]) {}
  explicit Resize(const TfOp &op) : Resize(op, sizesOfImage(op[0]), givenSizes(op)) {}

  Sampling rows, columns;
};

Sizes resizedShape(const TfOp &op) {
  return joined({op[0].size(0), givenSizes(op), op[0].size(3)});
}

Array interpolate(const Array &low, const Array &high, const Array &fractions, int64_t axis) {
  return low + (high - low) * perChannel(fractions, low, axis);
}

/// Between the pixels of two images. A few channels would not fill a vector, so then each row is
/// one run, with a fraction for each of its elements.
Array interpolateColumns(const Array &left, const Array &right, const Array &fractions) {
  constexpr int64_t manyChannels = 8;
  int64_t channels = left.size(3).number().value_or(manyChannels);
  if (channels < 2 || channels >= manyChannels)
    return interpolate(left, right, fractions, 2);
  Sizes runs = {left.size(0), left.size(1), left.size(2) * channels};
  Array columns = iota(left.builder(), DType::Int32, runs[2]) / static_cast<double>(channels);
  return reshape(
      interpolate(reshape(left, runs), reshape(right, runs), gather(fractions, columns, 0), 2),
      left.shape());
}

/// Along the columns first, as TensorFlow rounds.
Array resizeBilinear(const TfOp &op) {
  Resize resize(op);
  Sizes shape = resizedShape(op);
  NeededRows needed(op[0], concat({resize.rows.lowPixels(), resize.rows.highPixels()}, 0));
  Array left = convert(needed.pick(resize.columns.lowPixels()), DType::Float32);
  Array right = convert(needed.pick(resize.columns.highPixels()), DType::Float32);
  Array x = interpolateColumns(left, right, resize.columns.fractions());
  Array upper = needed.wantedOf(x, 0, shape[1]), lower = needed.wantedOf(x, shape[1], shape[1]);
  return reshape(interpolate(upper, lower, resize.rows.fractions(), 1), shape);
}

Array resizeNearest(const TfOp &op) {
  Resize resize(op);
  Sizes shape = resizedShape(op);
  NeededRows needed(op[0], resize.rows.nearestPixels());
  return reshape(needed.wantedOf(needed.pick(resize.columns.nearestPixels()), 0, shape[1]), shape);
}

Array resizeBicubic(const TfOp &op) {
  Resize resize(op);
  Blend rows = resize.rows.cubical();
  return blend(op[0], rows, resize.columns.cubical());
}

/// It divides last, so that huge values overflow where TensorFlow's do.
Array resizeArea(const TfOp &op) {
  Resize resize(op);
  Blend rows = resize.rows.area();
  Array sums = blend(op[0], rows, resize.columns.area());
  return sums * (1 / (resize.rows.step() * resize.columns.step()));
}

using Method = Blend (Sampling::*)() const;

template <Method Blending>
Array resizeGradient(const TfOp &op) {
  Resize resize(op, sizesOfImage(op[1]), sizesOfImage(op[0]));
  DType dtype = op.resultType(0);
  Array x = (resize.rows.*Blending)().distribute(convert(op[0], accumulatorOf(dtype)), 1);
  return convert((resize.columns.*Blending)().distribute(x, 2), dtype);
}

/// Each new pixel has one old one, so a single scatter does both axes.
Array resizeNearestGradient(const TfOp &op) {
  GraphBuilder &builder = op.builder();
  Sizes from = givenSizes(op);
  Resize resize(op, from, sizesOfImage(op[0]));
  Array x = convert(op[0], accumulatorOf(op[0].dtype()));
  Array pixels = asColumn(convert(resize.rows.nearestPixels(), DType::Int64)) *
                     sizeScalar(builder, DType::Int64, from[1]) +
                 convert(resize.columns.nearestPixels(), DType::Int64);
  Array sums = zeros(builder, x.dtype(), {productOf(from), x.size(0), x.size(3)});
  sums = scatter(Function::Add, sums, pixels, transpose(x, {1, 2, 0, 3}));
  sums = transpose(reshape(sums, joined({from, x.size(0), x.size(3)})), {2, 0, 1, 3});
  return convert(sums, op[0].dtype());
}

/// A filter's weight at each distance below its radius.
struct Filter {
  double radius;
  std::function<Array(const Array &)> weigh;
  bool includesRadius = false;
};

Filter filterNamed(const std::string &name) {
  using std::numbers::pi;
  using X = const Array &;
  if (name == "lanczos1" || name == "lanczos3" || name == "lanczos5") {
    double radius = name.back() - '0';
    auto weigh = [radius](X x) {
      return select(x <= 1e-3, 1,
                    sin(x * pi) * sin(x * pi / radius) * radius / (x * x * (pi * pi)));
    };
    // Rounding leaves a tiny weight at the radius, which shows if the pixel is huge.
    return {radius, weigh, /*includesRadius=*/true};
  }
  if (name == "gaussian")
    return {1.5, [](X x) { return exp(x * x * -2); }};
  if (name == "box")
    return {1, [](X x) { return select(x < 0.5, 1, select(x > 0.5, x.scalar(0), 0.5)); }};
  if (name == "triangle")
    return {1, [](X x) { return 1 - x; }};
  if (name == "keyscubic")
    return {2, [](X x) { return cubic(x, -0.5); }};
  if (name == "mitchellcubic")
    return {2, [](X x) {
              return select(x < 1, polynomial(x, {8.0 / 9, 0, -2, 7.0 / 6}),
                            polynomial(x, {16.0 / 9, -10.0 / 3, 2, -7.0 / 18}));
            }};
  fail(Fault::Input, "there is no kernel type '{}'", name);
}

Blend scaledAndMoved(const TfOp &op, int64_t axis, const Size &from, const Size &to) {
  GraphBuilder &builder = op.builder();
  for (const Size &size : {from, to})
    builder.require(Relation::AtMost, 1, size, "an image has the size {1}");
  auto setting = [&](size_t index, StringRef name) {
    return reshape(sliceAxis(requireShape(op[index], Size(2), name), 0, axis - 1, 1), {});
  };
  Array scale = setting(2, "the scale"), inverse = 1 / scale, size = real(builder, from);
  requireAll(scale > 0, "the scale must be positive, but is {0}", scale);
  Filter filter = filterNamed(op.text("kernel_type").lower());
  // Shrinking widens the filter, so that it passes no detail that the result cannot hold.
  Array width = op.flag("antialias") ? maximum(inverse, 1) : scale.scalar(1);
  Array reach = roundedProduct(width, width.scalar(filter.radius));
  Size terms =
      builder.readSizes(convert(minimum(ceil(reach) * 2 + 1, size), DType::Int64).value())[0];

  Array centre = asColumn(roundedProduct(iota(builder, DType::Float32, to) + 0.5, inverse) -
                          roundedProduct(inverse, setting(3, "the translation")));
  // Like TensorFlow, this goes on for `terms` pixels or to the edge, even with weights of zero.
  Array isInside = (centre >= 0) & (centre <= size);
  Array first = select(isInside, clamp(ceil(centre - reach - 0.5), 0, size - 1), 0),
        last = clamp(floor(centre + reach - 0.5), 0, size - 1);
  Array positions = first + iota(builder, DType::Float32, max(terms, 1));
  Array distance = abs((positions + 0.5 - centre) * (1 / width));
  Array isNear = filter.includesRadius ? distance <= filter.radius : distance < filter.radius;
  Array weights = select(isInside & (positions <= last) & isNear, filter.weigh(distance), 0);
  return {positions, normalized(weights), from, positions < size};
}

Array scaleAndTranslate(const TfOp &op) {
  Sizes from = sizesOfImage(op[0]), to = givenSizes(op);
  Blend rows = scaledAndMoved(op, 1, from[0], to[0]);
  return blend(op[0], rows, scaledAndMoved(op, 2, from[1], to[1]));
}

Array scaleAndTranslateGradient(const TfOp &op) {
  Sizes from = sizesOfImage(op[1]), to = sizesOfImage(op[0]);
  Blend rows = scaledAndMoved(op, 1, from[0], to[0]).transposed();
  return blend(op[0], rows, scaledAndMoved(op, 2, from[1], to[1]).transposed());
}

OpDefs resizingOps() {
  std::vector<Default> corners = {{"align_corners", false}, {"half_pixel_centers", false}},
                       filtered = {{"kernel_type", "lanczos3"}, {"antialias", true}};
  constexpr StringLiteral toFloats = "images, size! -> resized_images:float32",
                          gradient = "grads, original_image? -> output:T";
  return {
      {"ResizeBilinear", toFloats, resizeBilinear, corners},
      {"ResizeNearestNeighbor", "images, size! -> resized_images:T", resizeNearest, corners},
      {"ResizeBicubic", toFloats, resizeBicubic, corners},
      {"ResizeArea", toFloats, resizeArea, corners},
      {"ScaleAndTranslate", "images, size!, scale, translation -> resized_images:float32",
       scaleAndTranslate, filtered},
      {"ResizeBilinearGrad", gradient, resizeGradient<&Sampling::linear>, corners},
      {"ResizeNearestNeighborGrad", "grads, size! -> output:T", resizeNearestGradient, corners},
      {"ResizeBicubicGrad", gradient, resizeGradient<&Sampling::cubical>, corners},
      {"ScaleAndTranslateGrad", "grads, original_image?, scale, translation -> output:T",
       scaleAndTranslateGradient, filtered},
  };
}

const OpFamily resizingFamily(Tier::All, resizingOps);

} // namespace
} // namespace headrace
