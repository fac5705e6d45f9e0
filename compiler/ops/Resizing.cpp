// Ops that resize images, one axis at a time, and their gradients. Positions are computed in
// float32, step for step as TensorFlow's are, since a last bit decides which pixel is nearest.

#include "compiler/builder/Indexing.h"
#include "compiler/ops/Arranging.h"
#include "compiler/ops/Formulas.h"
#include "compiler/ops/Layers.h"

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
  /// Both are [new pixels, terms]. Positions outside the image stand for its edge.
  Blend(const Array &positions, Array weights, const Size &from)
      : pixels(convert(
            select(positions > 0, minimum(positions, real(positions.builder(), from - 1)), 0),
            DType::Int32)),
        weights(std::move(weights)), from(from) {}

  Array apply(const Array &x, int64_t axis) const {
    Array terms = gather(x, pixels, axis);
    return reduce(Function::Add, terms * broadcast(weights, terms.shape(), {axis, axis + 1}),
                  axis + 1);
  }

  /// The transpose of `apply`.
  Array distribute(const Array &gradients, int64_t axis) const {
    GraphBuilder &builder = gradients.builder();
    ArrayRef<Size> outer = ArrayRef(gradients.shape()).take_front(axis),
                   inner = ArrayRef(gradients.shape()).drop_front(axis + 1);
    Size count = productOf(outer), row = productOf(inner);
    Array rows =
        countAlong(builder, DType::Int64, count, 0, 3) * sizeScalar(builder, DType::Int64, from) +
        convert(pixels, DType::Int64);
    Array terms = reshape(gradients, {count, pixels.size(0), 1, row}) *
                  reshape(convert(weights, gradients.dtype()), joined({weights.shape(), Size(1)}));
    return reshape(
        scatter(Function::Add, zeros(builder, terms.dtype(), {count * from, row}), rows, terms),
        joined({outer, from, inner}));
  }

  Array pixels, weights;
  Size from;
};

Array cubicNear(const Array &x, double a) { return polynomial(x, {1, 0, -(a + 3), a + 2}); }
Array cubicFar(const Array &x, double a) { return polynomial(x, {-4 * a, 8 * a, -5 * a, a}); }
Array cubic(const Array &x, double a) { return select(x < 1, cubicNear(x, a), cubicFar(x, a)); }

/// Scales each row to a sum of 1, unless it has next to none.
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

  Blend nearest() const {
    return {asColumn(alignsCorners ? roundAwayFromZero(scaled) : floor(scaled)),
            broadcastTo(scale.scalar(1), {to, 1}), from};
  }

  Array pickNearest(const Array &x, int64_t axis) const {
    return gather(x, reshape(nearest().pixels, to), axis);
  }

  Blend linear() const {
    Array below = asColumn(floor(exact)), fraction = asColumn(exact) - below;
    Array isUpper = iota(builder, DType::Float32, 2) > 0;
    return {select(isUpper, asColumn(ceil(exact)), below), select(isUpper, fraction, 1 - fraction),
            from};
  }

  Array interpolate(const Array &x, int64_t axis) const {
    auto at = [&](const Array &whole) {
      return gather(x, convert(clamp(whole, 0, real(builder, from - 1)), DType::Int32), axis);
    };
    Array low = at(floor(exact)), high = at(ceil(exact));
    return low + (high - low) * perChannel(exact - floor(exact), low, axis);
  }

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

  /// Each old pixel counts as much as the new one covers it.
  Blend area() const {
    Array start = asColumn(scaled), end = asColumn(roundedProduct(steps + 1, scale));
    Array positions =
        floor(start) + iota(builder, DType::Float32, ceilDiv(from, max(to - 1, 1)) + 2);
    return {positions, maximum(minimum(positions + 1, end) - maximum(positions, start), 0) / scale,
            from};
  }

private:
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

Array resizeBilinear(const TfOp &op) {
  Resize resize(op);
  return resize.rows.interpolate(resize.columns.interpolate(convert(op[0], DType::Float32), 2), 1);
}

Array resizeNearest(const TfOp &op) {
  Resize resize(op);
  return resize.rows.pickNearest(resize.columns.pickNearest(op[0], 2), 1);
}

using Method = Blend (Sampling::*)() const;

template <Method Blending>
Array resizeBy(const TfOp &op) {
  Resize resize(op);
  Array x = (resize.rows.*Blending)().apply(convert(op[0], DType::Float32), 1);
  return (resize.columns.*Blending)().apply(x, 2);
}

template <Method Blending>
Array resizeGradient(const TfOp &op) {
  bool isNearest = Blending == &Sampling::nearest;
  Resize resize(op, isNearest ? givenSizes(op) : sizesOfImage(op[1]), sizesOfImage(op[0]));
  DType dtype = op.resultType(0);
  Array x = (resize.rows.*Blending)().distribute(convert(op[0], accumulatorOf(dtype)), 1);
  return convert((resize.columns.*Blending)().distribute(x, 2), dtype);
}

/// A filter's weight at each distance below its radius.
struct Filter {
  double radius;
  std::function<Array(const Array &)> weigh;
};

Filter filterNamed(const std::string &name) {
  using std::numbers::pi;
  using X = const Array &;
  if (name == "lanczos1" || name == "lanczos3" || name == "lanczos5") {
    double radius = name.back() - '0';
    return {radius, [radius](X x) {
              return select(x <= 1e-3, 1,
                            sin(x * pi) * sin(x * (pi / radius)) * radius / (x * x * (pi * pi)));
            }};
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
  requireAll(scale > 0, "the scale must be positive");
  Filter filter = filterNamed(op.text("kernel_type").lower());
  // Shrinking widens the filter, so that it passes no detail that the result cannot hold.
  Array width = op.flag("antialias") ? maximum(inverse, 1) : scale.scalar(1);
  Array reach = roundedProduct(width, width.scalar(filter.radius));
  Size terms =
      builder.readSizes(convert(minimum(ceil(reach) * 2 + 1, size), DType::Int64).value())[0];

  Array centre = asColumn(roundedProduct(iota(builder, DType::Float32, to) + 0.5, inverse) -
                          roundedProduct(inverse, setting(3, "the translation")));
  Array positions =
      clamp(ceil(centre - reach - 0.5), 0, size - 1) + iota(builder, DType::Float32, max(terms, 1));
  Array distance = abs((positions + 0.5 - centre) * (1 / width));
  Array counts = (centre >= 0) & (centre <= size) & (positions < size) & (distance < filter.radius);
  return {positions, normalized(select(counts, filter.weigh(distance), 0)), from};
}

Array scaleAndTranslate(const TfOp &op) {
  Sizes from = sizesOfImage(op[0]), to = givenSizes(op);
  Array x = scaledAndMoved(op, 1, from[0], to[0]).apply(convert(op[0], DType::Float32), 1);
  return scaledAndMoved(op, 2, from[1], to[1]).apply(x, 2);
}

Array scaleAndTranslateGradient(const TfOp &op) {
  Sizes from = sizesOfImage(op[1]), to = sizesOfImage(op[0]);
  Array x = scaledAndMoved(op, 1, from[0], to[0]).distribute(op[0], 1);
  return scaledAndMoved(op, 2, from[1], to[1]).distribute(x, 2);
}

OpDefs resizingOps() {
  std::vector<Default> corners = {{"align_corners", false}, {"half_pixel_centers", false}},
                       filtered = {{"kernel_type", "lanczos3"}, {"antialias", true}};
  constexpr StringLiteral toFloats = "images, size! -> resized_images:float32",
                          gradient = "grads, original_image? -> output:T";
  return {
      {"ResizeBilinear", toFloats, resizeBilinear, corners},
      {"ResizeNearestNeighbor", "images, size! -> resized_images:T", resizeNearest, corners},
      {"ResizeBicubic", toFloats, resizeBy<&Sampling::cubical>, corners},
      {"ResizeArea", toFloats, resizeBy<&Sampling::area>, corners},
      {"ScaleAndTranslate", "images, size!, scale, translation -> resized_images:float32",
       scaleAndTranslate, filtered},
      {"ResizeBilinearGrad", gradient, resizeGradient<&Sampling::linear>, corners},
      {"ResizeNearestNeighborGrad", "grads, size! -> output:T", resizeGradient<&Sampling::nearest>,
       corners},
      {"ResizeBicubicGrad", gradient, resizeGradient<&Sampling::cubical>, corners},
      {"ScaleAndTranslateGrad", "grads, original_image?, scale, translation -> output:T",
       scaleAndTranslateGradient, filtered},
  };
}

const OpFamily family(Tier::All, resizingOps);

} // namespace
} // namespace headrace
