// The generator of 3x3 convolutions by Winograd's method. A block of patches is transformed, then
// multiplied by one panel of features after another, each of which is transformed back at once. So
// only the image, the weights and the result leave the cache.

#include "compiler/codegen/lower/Epilogue.h"
#include "compiler/codegen/lower/Multiplier.h"
#include "compiler/codegen/lower/Stage.h"
#include "compiler/codegen/lower/WinogradArithmetic.h"

namespace headrace {
namespace {

class WinogradGenerator {
public:
  WinogradGenerator(Kernel &kernel, hr::ConvolveOp op, const WinogradPlan &plan)
      : b(kernel.builder), plan(plan), transforms(plan.side), image(kernel.bufferOf(op.getInput())),
        weights(kernel.bufferOf(op.getFilter())), imageShape(kernel.shape(op.getInput())),
        shape(kernel.shape(op)), padding(kernel.local(op.getPadding())),
        grid({shape[0], ceilDiv(shape[1], plan.side), ceilDiv(shape[2], plan.side)}),
        channels(imageShape.back().number().value_or(0)), lanes(plan.tile.lanes),
        width(plan.tile.columns()), rowLength(llvm::alignTo(channels, lanes)),
        panels(ceilDiv(shape.back(), width)), vectorType(VectorType::get(lanes, b.getF32Type())),
        factors(allocateMatrices(rowLength)), sums(allocateMatrices(width)),
        multiplier(b, plan.tile, b.getF32Type()), epilogue(kernel, op, shape) {}

  void run() {
    Size patches = b.pin(productOf(grid));
    auto [begin, end] = b.shareOf(ceilDiv(patches, plan.blockPatches) * panels);

    b.loop(floorDiv(begin, panels), ceilDiv(end, panels), 1, [&](const Size &block) {
      Value zeros = b.allocateZeros(b.getF32Type(), rowLength);
      Size first = b.pin(block * plan.blockPatches),
           count = b.pin(extentOf(patches, plan.blockPatches, first));
      b.loop(0, count, 1,
             [&](const Size &row) { transformPatch(cornerOf(first + row), row, zeros); });
      b.loop(max(begin - block * panels, 0), min(end - block * panels, panels), 1,
             [&](const Size &panel) {
               b.loop(0, plan.products(), 1,
                      [&](const Size &product) { multiply(product, panel, count); });
               b.loop(0, count, 1,
                      [&](const Size &row) { finishPatch(cornerOf(first + row), row, panel); });
             });
    });
  }

private:
  /// A matrix for each product, with a row for each patch. A gap after each puts their rows in
  /// different sets of the cache.
  View allocateMatrices(int64_t columns) {
    constexpr int64_t line = bufferAlignment / sizeof(float);
    int64_t stride = (llvm::divideCeilSigned(plan.blockPatches * columns, line) | 1) * line;
    return {b.allocate(b.getF32Type(), plan.products() * stride), 0, {stride, columns}};
  }

  Size offsetIn(const View &matrices, int64_t row, int64_t column) const {
    return matrices.strides[0] * (row * (plan.side + 2) + column);
  }

  /// The batch, row and column of a patch's first result.
  Sizes cornerOf(const Size &patch) {
    Sizes corner = delinearize(b.pin(patch), grid);
    return {b.pin(corner[0]), b.pin(corner[1] * plan.side), b.pin(corner[2] * plan.side)};
  }

  void transformPatch(ArrayRef<Size> corner, const Size &patch, Value zeros) {
    int64_t side = plan.side + 2;
    Sizes strides = stridesOf(imageShape);
    Size top = corner[1] - padding[0], left = corner[2] - padding[1],
         start = b.pin(dot({corner[0], top, left, 0}, strides));
    SmallVector<Value> pixels;
    for (int64_t row = 0; row < side; ++row) {
      for (int64_t column = 0; column < side; ++column) {
        Value isInside = arith::AndIOp::create(b, b.isInside(top + row, imageShape[1]),
                                               b.isInside(left + column, imageShape[2]));
        Value pixel = b.bufferFrom(image, start + strides[1] * row + column * channels);
        pixels.push_back(arith::SelectOp::create(b, isInside, pixel, b.bufferFrom(zeros, 0)));
      }
    }
    b.loop(0, channels, lanes, [&](const Size &channel) {
      Value at = b.index(channel);
      Value mask = channels % lanes ? b.maskOfFirst(lanes, channels - channel) : nullptr;
      Size target = b.pin(patch * rowLength + channel);
      transformInput(
          b, transforms,
          [&](int64_t row, int64_t column) -> Value {
            Value pixel = pixels[row * side + column];
            if (mask)
              return vector::MaskedLoadOp::create(b, vectorType, pixel, at, mask,
                                                  multiplier.zeros().front());
            return vector::LoadOp::create(b, vectorType, pixel, at);
          },
          [&](int64_t row, int64_t column, Value factor) {
            vector::StoreOp::create(b, factor, factors.buffer,
                                    b.index(target + offsetIn(factors, row, column)));
          });
    });
  }

  View weightsOf(const Size &product, const Size &panel) const {
    return {weights, (product * panels + panel) * channels * width};
  }

  /// Rows past `count` hold what an earlier kernel left there, and their sums are never read.
  void multiply(const Size &product, const Size &panel, const Size &count) {
    Size wraps = floorDiv(product + 1, plan.products()),
         nextPanel = b.pin(panel + wraps - floorDiv(panel + wraps, panels) * panels);
    View next = weightsOf(b.pin(product + 1 - wraps * plan.products()), nextPanel);
    b.loop(0, ceilDiv(count, plan.tile.rows), 1, [&](const Size &tile) {
      Sizes position = {product, tile * plan.tile.rows};
      Size start = b.pin(dot(position, factors.strides));
      SmallVector<Value> rows;
      for (int64_t row = 0; row < plan.tile.rows; ++row)
        rows.push_back(b.bufferFrom(factors.buffer, start + row * rowLength));
      View ahead = multiplier.shareOf(next, channels, tile, plan.blockPatches / plan.tile.rows);
      multiplier.store(multiplier.multiply(rows, 1, weightsOf(product, panel), ahead, {}, channels,
                                           multiplier.zeros()),
                       {sums.buffer, dot(position, sums.strides)});
    });
  }

  void finishPatch(ArrayRef<Size> corner, const Size &patch, const Size &panel) {
    Value results = b.allocate(b.getF32Type(), plan.side * plan.side * width);
    b.loop(0, width, lanes, [&](const Size &feature) {
      Size source = b.pin(patch * width + feature);
      transformOutput(
          b, transforms,
          [&](int64_t row, int64_t column) -> Value {
            return vector::LoadOp::create(b, vectorType, sums.buffer,
                                          b.index(source + offsetIn(sums, row, column)));
          },
          [&](int64_t row, int64_t column, Value result) {
            vector::StoreOp::create(b, result, results,
                                    b.index(feature + (row * plan.side + column) * width));
          });
    });
    Size feature = panel * width;
    b.loop(0, extentOf(shape[1], plan.side, corner[1]), 1, [&](const Size &row) {
      epilogue.apply({corner[0], corner[1] + row, corner[2], feature}, 2,
                     extentOf(shape[2], plan.side, corner[2]), width,
                     {results, row * plan.side * width, {width, 1}});
    });
  }

  LoopBuilder &b;
  WinogradPlan plan;
  WinogradTransforms transforms;
  Value image, weights;
  Sizes imageShape, shape, padding;
  Sizes grid; ///< Of patches.
  int64_t channels, lanes, width, rowLength;
  Size panels;
  VectorType vectorType;
  View factors, sums;
  Multiplier multiplier;
  Epilogue epilogue;
};

} // namespace

void generateWinograd(Kernel &kernel, hr::ConvolveOp op, const WinogradPlan &plan) {
  kernel.elements = productOf(shapeOf(op));
  kernel.flops = kernel.elements * ProductShape::of(op).depth * 2;
  kernel.function->setAttr(coarseAttr, kernel.builder.getUnitAttr());
  WinogradGenerator(kernel, op, plan).run();
  kernel.describe("winograd",
                  fmt::format("{0}x{0} patches in blocks of {1}, {2}x{3} tiles", plan.side,
                              plan.blockPatches, plan.tile.rows, plan.tile.columns()));
}

} // namespace headrace
