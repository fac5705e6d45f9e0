// Pools and their gradients.

#include "compiler/frontend/tensorflow/ops/Arranging.h"
#include "compiler/frontend/tensorflow/ops/Formulas.h"
#include "compiler/frontend/tensorflow/ops/Windows.h"
#include "compiler/ir/builder/Indexing.h"
#include "runtime/evaluator/Extremes.h"

#include <cmath>

namespace headrace {
namespace {

using format::Relation;

/// Matches TensorFlow's 3-D max pool where the channels do not fill a vector. That goes through
/// each window in order, and starts again after a NaN: (3, NaN, 1) gives 1, and (3, NaN) gives NaN.
Array maximaAfterLastNan(const Array &x, const Window &window, int64_t taps) {
  Array padded = padForWindows(x, window, x.scalar(lowestOf(x.dtype())));
  Array maxima = tapOf(padded, window, 0);
  for (int64_t tap = 1; tap < taps; ++tap) {
    Array pixels = tapOf(padded, window, tap);
    maxima = select(pixels < maxima, maxima, pixels);
  }
  return maxima;
}

/// A max pool with TensorFlow's edge cases. `hr.pool` ignores NaN. TensorFlow also starts from the
/// lowest finite number and not from -inf: always in 2-D, and in 3-D where a window reaches the
/// padding.
Array poolMaxima(const Array &x, const Window &window) {
  constexpr int64_t tensorFlowLanes = 8, mostUnrolled = 64;
  if (!isIn(x.dtype(), Floats))
    return pool(Function::Max, x, window);
  Array lowest = x.scalar(lowestOf(x.dtype()));
  if (window.sizes.size() < 3)
    return maximum(pool(Function::Max, x, window), lowest);

  int64_t taps = fixedSize(tapCountOf(window), "the window");
  if (provablyAtMost(x.size(-1), tensorFlowLanes - 1) && taps <= mostUnrolled)
    return maximaAfterLastNan(x, window, taps);
  Array maxima = pool(Function::Max, x, window);
  if (window.inside)
    return maxima;
  Array isPadded = scalar(x.builder(), DType::Bool, 0);
  for (auto [axis, size] : llvm::enumerate(positionsOf(x))) {
    Array starts = windowStarts(x.builder(), window, axis);
    isPadded = isPadded | (starts < 0) |
               (starts > sizeScalar(x.builder(), DType::Int64, size - window.sizes[axis]));
  }
  return maximum(maxima, select(isPadded, lowest, -HUGE_VAL));
}

/// The maxima along the last axis. As in TensorFlow, the first element stands until one is greater,
/// so a NaN wins only if it comes first.
Array maximaOfRuns(const Array &x) {
  int64_t axis = x.rank() - 1;
  if (!isIn(x.dtype(), Floats))
    return reduce(Function::Max, x, axis);
  Array isFirst = equal(iota(x.builder(), DType::Int32, x.size(axis)), 0);
  return reduce(Function::Max, select(equal(x, x) | isFirst, x, -HUGE_VAL), axis);
}

Array maxPool(const TfOp &op, int64_t rank, const Axes &sizes, const Axes &strides) {
  Image image(op, rank);
  const Array &x = image.array;
  int64_t depth = image.perAxis(sizes, "ksize").back();
  Axes amounts = op.text("padding") == "EXPLICIT" ? op.integers("explicit_paddings") : Axes();
  for (auto [side, amount] : llvm::enumerate(ArrayRef(amounts).take_front(2 * sizes.size())))
    if (amount >= sizes[side / 2])
      fail(Fault::Input, "a padding of {} fills a window of size {}", amount, sizes[side / 2]);
  if (depth == 1)
    return image.restore(poolMaxima(x, image.poolWindow(sizes, strides)));

  if (sizes != strides || llvm::count(sizes, 1) != rank - 1)
    fail(Fault::Unsupported,
         "a pool over channels must have no other window, and a stride to match");
  Sizes shape = x.shape();
  shape.back() = floorDiv(shape.back(), depth);
  op.builder().require(Relation::Equal, x.size(-1), shape.back() * depth,
                       "a window of " + Twine(depth) + " does not divide the {0} channels");
  shape.push_back(depth);
  return image.restore(maximaOfRuns(reshape(x, shape)));
}

template <int64_t Rank>
Array maxPoolOfAttributes(const TfOp &op) {
  return maxPool(op, Rank, op.integers("ksize"), op.integers("strides"));
}

Window windowOfAttributes(const TfOp &op, const Image &image) {
  return image.poolWindow(op.integers("ksize"), op.integers("strides"));
}

/// Padding does not count.
template <int64_t Rank>
Array averagePool(const TfOp &op) {
  Image image(op, Rank);
  requireType(image.array, Floats);
  Array x = convert(image.array, accumulatorOf(image.array.dtype()));
  Window window = windowOfAttributes(op, image);
  return image.restore(
      convert(pool(Function::Add, x, window) / pixelsInWindows(x, window), image.array.dtype()));
}

/// How many windows can cover one pixel, along each axis.
Sizes overlapsOf(const Window &window) {
  Sizes overlaps;
  for (auto [size, stride] : llvm::zip(window.sizes, window.strides))
    overlaps.push_back(ceilDiv(size, stride));
  return overlaps;
}

/// Sums, for each pixel of an image, a term from every window that covers it. This is how a pool's
/// gradient is computed without a scatter.
///
/// The padded image is viewed as blocks of one stride: [batch, (blocks, pixels)..., channels]. A
/// window starts at each block, so a pixel is covered by the window of its own block and by those
/// of a few blocks before it. Each such shift is one elementwise term. Along one axis, a window of
/// 3 with a stride of 2 needs two terms, and windows that do not overlap need one.
class Coverage {
public:
  Coverage(const Array &image, const Window &window)
      : image(image), window(window), shifts(overlapsOf(window)) {
    constexpr int64_t mostShifts = 1 << 10;
    for (auto [axis, size] : llvm::enumerate(positionsOf(image))) {
      int64_t stride = window.strides[axis];
      blocks.push_back(ceilDiv(size + window.before[axis], stride));
      split.append({blocks.back(), stride});
      spans.push_back(blocks.back() * stride);
    }
    if (!provablyAtMost(productOf(shifts), mostShifts))
      fail(Fault::Unsupported, "more than {} windows overlap in a pixel", mostShifts);
    split = joined({image.size(0), split, image.size(-1)});
  }

  /// Computes one term from each pixel's tap in the window (-1 if outside) and that window's
  /// values.
  using Term = function_ref<Array(const Array &tap, ArrayRef<Array> values)>;

  /// Each of `perWindow` has the shape of the pool's result, and is 0 where there is no window.
  Array sum(ArrayRef<Array> perWindow, Term term) const {
    Sizes before(image.rank()), after(image.rank());
    for (size_t axis = 0; axis < shifts.size(); ++axis) {
      before[axis + 1] = shifts[axis] - 1;
      after[axis + 1] = max(blocks[axis] - window.positions[axis], 0);
    }
    SmallVector<Array> padded = llvm::map_to_vector(
        perWindow, [&](const Array &x) { return pad(x, x.scalar(0), before, after); });

    std::optional<Array> total;
    for (int64_t shift = productOf(shifts).number().value_or(0) - 1; shift >= 0; --shift) {
      Sizes distances = distancesOf(shift);
      Array next =
          term(tapsAt(distances),
               llvm::map_to_vector(padded, [&](const Array &x) { return shifted(x, distances); }));
      total = total ? *total + next : next;
    }
    return slice(reshape(total.value_or(image), joined({image.size(0), spans, image.size(-1)})),
                 joined({Size(0), window.before, Size(0)}), image.shape());
  }

  Array imageAsBlocks() const {
    Sizes before = joined({Size(0), window.before, Size(0)}), after(image.rank());
    for (size_t axis = 0; axis < spans.size(); ++axis)
      after[axis + 1] = spans[axis] - window.before[axis] - image.shape()[axis + 1];
    return reshape(pad(image, image.scalar(0), before, after), split);
  }

private:
  Sizes distancesOf(const Size &shift) const {
    Sizes distances;
    for (auto [count, stride] : llvm::zip(shifts, stridesOf(shifts)))
      distances.push_back(floorDiv(shift, stride).divide(count).second);
    return distances;
  }

  Array tapsAt(ArrayRef<Size> distances) const {
    GraphBuilder &builder = image.builder();
    auto number = [&](const Size &size) { return sizeScalar(builder, DType::Int32, size); };
    Array tap = number(0);
    for (auto [axis, distance] : llvm::enumerate(distances)) {
      int64_t stride = window.strides[axis];
      Array along = countAlong(builder, DType::Int32, stride, 2 * static_cast<int64_t>(axis) + 2,
                               std::ssize(split)) +
                    number(distance * stride);
      Array size = number(window.sizes[axis]);
      tap = select((tap >= 0) & (along < size), tap * size + along, -1);
    }
    return tap;
  }

  Array shifted(const Array &padded, ArrayRef<Size> distances) const {
    Sizes starts(image.rank());
    Axes axes = {0};
    for (auto [axis, distance] : llvm::enumerate(distances)) {
      starts[axis + 1] = shifts[axis] - 1 - distance;
      axes.push_back(2 * static_cast<int64_t>(axis) + 1);
    }
    axes.push_back(std::ssize(split) - 1);
    return broadcast(slice(padded, starts, pick(split, axes)), split, axes);
  }

  Array image;
  Window window;
  Sizes shifts, blocks, spans, split;
};

/// Up to this many taps or overlapping windows, a gradient has a term of its own for each. Beyond,
/// it goes along one axis at a time, in loops.
constexpr int64_t mostUnrolledTaps = 16;

Array asInt64(const Array &like, const Size &size) {
  return sizeScalar(like.builder(), DType::Int64, size);
}

/// Sums, for each pixel along one axis of positions, `perWindow` over the windows that cover it.
Array sumOverWindows(const Array &perWindow, const Window &window, int64_t axis,
                     const Size &pixels) {
  GraphBuilder &builder = perWindow.builder();
  int64_t size = window.sizes[axis], stride = window.strides[axis];
  const Size &count = window.positions[axis];
  Array pixel =
      countAlong(builder, DType::Int64, pixels, 0, 2) + asInt64(perWindow, window.before[axis]);
  // With no window at all there is no term, and so nothing to gather.
  Size overlaps = overlapsOf(window)[axis] * min(count, 1);
  Array which = pixel / asInt64(perWindow, stride) - iota(builder, DType::Int64, overlaps);
  Array covers = (which >= 0) & (which < asInt64(perWindow, count)) &
                 (pixel - which * asInt64(perWindow, stride) < asInt64(perWindow, size));
  Array terms = gather(perWindow, select(covers, which, 0), axis + 1);
  return reduce(Function::Add,
                select(broadcast(covers, terms.shape(), {axis + 1, axis + 2}), terms, 0), axis + 2);
}

template <int64_t Rank>
Array averagePoolGradient(const TfOp &op) {
  requireType(op[1], Floats);
  Image image(op, Rank, op[1].dtype(), op.shape(0));
  Window window = windowOfAttributes(op, image);
  Array x = convert(image.array, accumulatorOf(op[1].dtype()));
  Array shares =
      convert(image.resultLike(1, window, x.size(-1)), x.dtype()) / pixelsInWindows(x, window);
  if (provablyAtMost(productOf(overlapsOf(window)), mostUnrolledTaps)) {
    shares = Coverage(x, window).sum(shares, [](const Array &tap, ArrayRef<Array> values) {
      return select(tap >= 0, values[0], 0);
    });
  } else {
    for (int64_t axis = 0; axis < Rank - 2; ++axis)
      shares = sumOverWindows(shares, window, axis, x.size(axis + 1));
  }
  return image.restore(convert(shares, op[1].dtype()));
}

/// The tap of each window that has its maximum. As in TensorFlow, the first pixel holds that place
/// until one is greater, so it keeps a tie, and a NaN wins only there.
Array winningTaps(const Array &x, const Window &window) {
  GraphBuilder &builder = x.builder();
  int64_t count = fixedSize(tapCountOf(window), "the window");
  auto number = [&](int64_t tap) { return sizeScalar(builder, DType::Int32, tap); };
  Array padded = padForWindows(x, window, x.scalar(0)), yes = scalar(builder, DType::Bool, 1);
  Array isPixel =
      padForWindows(broadcastTo(yes, joined({Size(1), positionsOf(x), Size(1)})), window, !yes);

  Array best = tapOf(padded, window, 0);
  Array winner = window.inside ? number(0) : select(tapOf(isPixel, window, 0), number(0), -1);
  for (int64_t tap = 1; tap < count; ++tap) {
    Array value = tapOf(padded, window, tap), wins = best < value;
    if (!window.inside)
      wins = (wins | (winner < 0)) & tapOf(isPixel, window, tap);
    best = select(wins, value, best);
    winner = select(wins, number(tap), winner);
  }
  return broadcastTo(winner, best.shape());
}

/// As `winningTaps`, but it gives the pixel's place in its image. It finds the first maximum in
/// each row of a window, and then the first of those, so its work follows the window's side.
Array winningPixels(const Array &x, const Window &window) {
  GraphBuilder &builder = x.builder();
  Size pixels = productOf(positionsOf(x));
  builder.require(Relation::AtMost, pixels, INT32_MAX, "an image has {0} pixels; the most is {1}");
  bool hasNan = isIn(x.dtype(), Floats);
  Array best = hasNan ? select(equal(x, x), x, -HUGE_VAL) : x, firsts = x;
  Array places = reshape(iota(builder, DType::Int32, pixels), joined({positionsOf(x), Size(1)}));
  Array winners = broadcastTo(places, x.shape());
  for (int64_t axis = x.rank() - 2; axis > 0; --axis) {
    Axes ones(x.rank() - 2, 1);
    Window line{.sizes = ones,
                .strides = ones,
                .dilations = ones,
                .before = Sizes(ones.size()),
                .positions = Sizes(positionsOf(best))};
    line.sizes[axis - 1] = window.sizes[axis - 1];
    line.strides[axis - 1] = window.strides[axis - 1];
    line.before[axis - 1] = window.before[axis - 1];
    line.positions[axis - 1] = window.positions[axis - 1];
    // A tap in the padding takes the nearest pixel, which is in the window too.
    auto inside = [&](const Array &at) { return clamp(at, 0, asInt64(x, x.size(axis) - 1)); };
    Array starts = reshape(windowStarts(builder, window, axis - 1), {line.positions[axis - 1], 1});
    Array taps = inside(starts + iota(builder, DType::Int64, line.sizes[axis - 1]));
    Array maxima = pool(Function::Max, best, line), values = gather(best, taps, axis);
    Array wins = equal(values, unreduce(maxima, values, axis + 1));
    winners = reduce(Function::Min, select(wins, gather(winners, taps, axis), INT32_MAX), axis + 1);
    best = maxima;
    Array first = reshape(inside(starts), starts.size(0));
    firsts = gather(firsts, first, axis);
    places = gather(places, first, axis - 1);
  }
  // In an export, a window of only -inf has no winner, as TensorFlow's maximum of it is finite.
  return hasNan ? select(equal(firsts, firsts) & (winners < INT32_MAX), winners, places) : winners;
}

/// For each image, the offset of its first element in the batch.
Array imageStarts(const Array &x) {
  return countAlong(x.builder(), DType::Int64, x.size(0), 0, x.rank()) *
         asInt64(x, productOf(positionsOf(x)) * x.size(-1));
}

/// The offset in the batch of each window's winner.
Array winningOffsets(const Array &x, const Window &window) {
  return imageStarts(x) + convert(winningPixels(x, window), DType::Int64) * asInt64(x, x.size(-1)) +
         iota(x.builder(), DType::Int64, x.size(-1));
}

/// Adds each window's gradient to its winner.
Array scatterToWinners(const Array &x, const Array &offsets, const Array &gradients) {
  Array terms = convert(gradients, accumulatorOf(x.dtype()));
  Array sums =
      scatter(Function::Add, zeros(x.builder(), terms.dtype(), x.elementCount()), offsets, terms);
  return convert(reshape(sums, x.shape()), x.dtype());
}

Results maxPoolWithWinners(const TfOp &op) {
  Image image(op, 4);
  const Array &x = image.array;
  Array offsets = winningOffsets(x, windowOfAttributes(op, image));
  return {gather(mergeLeading(x, 4), offsets, 0),
          convert(op.flag("include_batch_in_index") ? offsets : offsets - imageStarts(x),
                  op.dtype("Targmax"))};
}

Array gradientOfWinners(const TfOp &op) {
  Image image(op, 4);
  const Array &x = image.array;
  Array gradients = image.resultLike(1, windowOfAttributes(op, image), x.size(-1));
  requireType(op[2], SignedInts);
  Array offsets = convert(requireShape(op[2], gradients.shape(), "argmax"), DType::Int64);
  return scatterToWinners(x, op.flag("include_batch_in_index") ? offsets : offsets + imageStarts(x),
                          gradients);
}

/// Picks from the last operand where the first has each window's maximum.
Array maxPoolSecondGradient(const TfOp &op) {
  Image image(op, 4);
  Array picked = Image(op, 4, requireShape(op[2], op[0].shape(), "the gradient")).array;
  Array offsets = winningOffsets(image.array, windowOfAttributes(op, image));
  return image.restore(gather(mergeLeading(picked, 4), offsets, 0));
}

Array maxPoolGradient(const TfOp &op, const Axes &sizes, const Axes &strides) {
  Image image(op, 4);
  Window window = image.poolWindow(sizes, strides);
  Array gradients = image.resultLike(2, window, image.array.size(-1));
  if (!provablyAtMost(tapCountOf(window), mostUnrolledTaps))
    return image.restore(
        scatterToWinners(image.array, winningOffsets(image.array, window), gradients));
  Array sums = Coverage(image.array, window)
                   .sum({winningTaps(image.array, window), gradients},
                        [](const Array &tap, ArrayRef<Array> values) {
                          return select(equal(select(tap < 0, -2, tap), values[0]), values[1], 0);
                        });
  return image.restore(sums);
}

/// In three dimensions, TensorFlow gives the gradient to every pixel that is close to the maximum.
Array deepMaxPoolGradient(const TfOp &op) {
  constexpr double close = 1e-5;
  Image image(op, 5);
  requireType(image.array, Floats);
  Window window = windowOfAttributes(op, image);
  Coverage coverage(image.array, window);
  Array pixels = coverage.imageAsBlocks();
  Size channels = image.array.size(-1);
  return image.restore(
      coverage.sum({image.resultLike(1, window, channels), image.resultLike(2, window, channels)},
                   [&](const Array &tap, ArrayRef<Array> values) {
                     return select((tap >= 0) & (abs(pixels - values[0]) < close), values[1], 0);
                   }));
}

OpDefs poolOps() {
  Default float32 = {"T", DType::Float32};
  std::vector<Default> flat = {{"data_format", "NHWC"}, float32},
                       deep = {{"data_format", "NDHWC"}, float32};
  std::vector<Default> indexed = {
      {"data_format", "NHWC"}, {"Targmax", DType::Int64}, {"include_batch_in_index", false}};
  constexpr StringLiteral ofMaximum = "orig_input, orig_output, grad -> output:T",
                          ofAverage = "orig_input_shape!, grad -> output:T";
  return {
      {"MaxPool", "input -> output:T", maxPoolOfAttributes<4>, flat},
      {"MaxPoolV2", "input, ksize!, strides! -> output:T",
       [](const TfOp &op) { return maxPool(op, 4, op.numbers(1), op.numbers(2)); }, flat},
      {"MaxPool3D", "input -> output:T", maxPoolOfAttributes<5>, deep},
      {"AvgPool", "value -> output:T", averagePool<4>, flat},
      {"AvgPool3D", "input -> output:T", averagePool<5>, deep},
      {"MaxPoolGrad", ofMaximum,
       [](const TfOp &op) {
         return maxPoolGradient(op, op.integers("ksize"), op.integers("strides"));
       },
       flat},
      {"MaxPoolGradV2", "orig_input, orig_output, grad, ksize!, strides! -> output:T",
       [](const TfOp &op) { return maxPoolGradient(op, op.numbers(3), op.numbers(4)); }, flat},
      {"MaxPoolGradGrad", ofMaximum, maxPoolSecondGradient, flat},
      {"MaxPoolWithArgmax", "input -> output:T, argmax:Targmax", maxPoolWithWinners, indexed},
      {"MaxPoolGradWithArgmax", "input, grad, argmax -> output:T", gradientOfWinners, indexed},
      {"MaxPool3DGrad", ofMaximum, deepMaxPoolGradient, deep},
      {"AvgPoolGrad", ofAverage, averagePoolGradient<4>, flat},
      {"AvgPool3DGrad", ofAverage, averagePoolGradient<5>, deep},
  };
}

const OpFamily poolFamily(Tier::All, poolOps);

} // namespace
} // namespace headrace
