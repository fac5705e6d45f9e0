// Grayscale dilation: the maximum, over a window, of each pixel plus its tap of the filter.

#include "compiler/frontend/tensorflow/ops/Arranging.h"
#include "compiler/frontend/tensorflow/ops/Formulas.h"
#include "compiler/frontend/tensorflow/ops/Windows.h"
#include "compiler/ir/builder/Indexing.h"
#include "runtime/evaluator/Extremes.h"

namespace headrace {
namespace {

class Dilation {
public:
  explicit Dilation(const TfOp &op) : op(op), image(op, 4), x(image.array) {
    requireType(x, Reals);
    requireRank(op[1], 3, "the filter");
    filter = requireShape(op[1], {op[1].size(0), op[1].size(1), x.size(3)}, "the filter");
    window = image.place({.sizes = {fixedSize(filter.size(0), "a size of the filter"),
                                    fixedSize(filter.size(1), "a size of the filter")},
                          .strides = image.perPosition(op.integers("strides"), "strides"),
                          .dilations = image.perPosition(op.integers("rates"), "rates")});
    Array places = reshape(iota(op.builder(), DType::Int64, x.size(1) * x.size(2)),
                           {1, x.size(1), x.size(2), 1});
    pixels = patchesOf(padForWindows(places, window, places.scalar(-1)), window);
    // As in TensorFlow, a maximum starts from the lowest finite number, and passes over NaN.
    lowest = isIn(x.dtype(), Floats)
                 ? x.scalar(lowestOf(x.dtype()))
                 : reduce(Function::Max, zeros(op.builder(), x.dtype(), Size(0)), 0);
    sums = patchesOf(padForWindows(x, window, x.scalar(0)), window) + mergeLeading(filter, 2);
    sums = select((pixels >= 0) & (sums > lowest), sums, lowest);
    maxima = reduce(Function::Max, sums, tapAxis);
  }

  Array imageGradient() const {
    auto nearest = [&](size_t axis) {
      return maximum(windowStarts(op.builder(), window, axis), 0);
    };
    Array corner = nearest(0) * number(x.size(2)) + nearest(1);
    Array images = countAlong(op.builder(), DType::Int64, x.size(0), 0, 4);
    return spread(images * number(x.size(1) * x.size(2)) + firstWinner(pixels, corner), x);
  }

  Array filterGradient() const {
    Array taps = countAlong(op.builder(), DType::Int64, tapCountOf(window), 0, 2);
    return spread(firstWinner(taps, number(0)), filter);
  }

  Array maxima;

private:
  static constexpr int64_t tapAxis = 3;

  Array number(const Size &size) const { return sizeScalar(op.builder(), DType::Int64, size); }

  /// The least of `labels` among the taps that have the maximum, or `fallback` if there is none.
  Array firstWinner(const Array &labels, const Array &fallback) const {
    Array wins = equal(sums, unreduce(maxima, sums, tapAxis));
    return select(maxima > lowest, reduce(Function::Min, select(wins, labels, 0x1p62), tapAxis),
                  fallback);
  }

  /// Adds each window's gradient to its channel of a row of `like`.
  Array spread(const Array &rows, const Array &like) const {
    Array terms = convert(image.resultLike(2, window, x.size(3)), accumulatorOf(x.dtype()));
    Array offsets = rows * number(x.size(3)) + iota(op.builder(), DType::Int64, x.size(3));
    Array totals = scatter(Function::Add, zeros(op.builder(), terms.dtype(), like.elementCount()),
                           offsets, terms);
    return convert(reshape(totals, like.shape()), x.dtype());
  }

  const TfOp &op;
  Image image;
  Array x, filter, lowest;
  Window window;
  Array pixels, sums; ///< [batch, positions..., taps, channels]; a pixel in the padding is -1.
};

OpDefs dilationOps() {
  Default channelsLast = {"data_format", "NHWC"};
  return {
      {"Dilation2D",
       "input, filter -> output:T",
       [](const TfOp &op) { return Dilation(op).maxima; },
       {channelsLast}},
      {"Dilation2DBackpropInput",
       "input, filter, out_backprop -> in_backprop:T",
       [](const TfOp &op) { return Dilation(op).imageGradient(); },
       {channelsLast}},
      {"Dilation2DBackpropFilter",
       "input, filter, out_backprop -> filter_backprop:T",
       [](const TfOp &op) { return Dilation(op).filterGradient(); },
       {channelsLast}},
  };
}

const OpFamily dilationFamily(Tier::All, dilationOps);

} // namespace
} // namespace headrace
