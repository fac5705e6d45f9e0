// Ops that resample images. Positions are computed in float32, step for step as TensorFlow's are,
// since a last bit decides which pixel is nearest.

#include "compiler/ops/Layers.h"

namespace headrace {
namespace {

/// Where the pixels along one axis of a resized image lie in the original.
class Sampling {
public:
  Sampling(const TfOp &op, int64_t axis)
      : alignsCorners(op.flag("align_corners")), centres(op.flag("half_pixel_centers")) {
    requireRank(op[0], 4, "the images");
    Sizes sizes = op.sizes(1);
    if (sizes.size() != 2 || (alignsCorners && centres))
      fail(Fault::Input, "expected two sizes, and not both align_corners and half_pixel_centers");
    Size from = op[0].size(axis), to = sizes[axis - 1];
    for (const Size &size : {from, to})
      op.builder().require(format::Relation::AtMost, 1, size, "an image has the size {1}");
    auto real = [&](const Size &size) { return sizeScalar(op.builder(), DType::Float32, size); };
    last = real(from - 1);
    Array steps = iota(op.builder(), DType::Float32, to);
    positions = alignsCorners ? steps * (last / real(max(to - 1, 1)))
                              : (centres ? steps + 0.5 : steps) * (real(from) / real(to));
  }

  Array nearest() const {
    Array below = apply(Function::Floor, {positions});
    return pixel(alignsCorners ? select(positions - below >= 0.5, below + 1, below) : below);
  }

  Array interpolate(const Array &x, int64_t axis) const {
    Array exact = centres ? positions - 0.5 : positions, below = apply(Function::Floor, {exact});
    Array low = gather(x, pixel(below), axis),
          high = gather(x, pixel(apply(Function::Ceil, {exact})), axis);
    return low + (high - low) * perChannel(exact - below, low, axis);
  }

private:
  Array pixel(const Array &whole) const {
    return convert(minimum(maximum(whole, 0), last), DType::Int32);
  }

  bool alignsCorners, centres;
  Array last, positions;
};

Array resizeBilinear(const TfOp &op) {
  Sampling rows(op, 1), columns(op, 2);
  return rows.interpolate(columns.interpolate(convert(op[0], DType::Float32), 2), 1);
}

Array resizeNearest(const TfOp &op) {
  Sampling rows(op, 1), columns(op, 2);
  return gather(gather(op[0], columns.nearest(), 2), rows.nearest(), 1);
}

OpDefs imageOps() {
  std::vector<Default> defaults = {{"align_corners", false}, {"half_pixel_centers", false}};
  return {
      {"ResizeBilinear", "images, size! -> resized_images:float32", resizeBilinear, defaults},
      {"ResizeNearestNeighbor", "images, size! -> resized_images:T", resizeNearest, defaults},
  };
}

const OpFamily family(Tier::All, imageOps);

} // namespace
} // namespace headrace
