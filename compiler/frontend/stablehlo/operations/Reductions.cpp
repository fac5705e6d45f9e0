// Reductions with any reducer. One that is a single function, or JAX's argmax, has a primitive. Any
// other is applied to whole arrays, a few times over.

#include "compiler/frontend/Positions.h"
#include "compiler/frontend/stablehlo/operations/Operations.h"
#include "compiler/frontend/stablehlo/operations/Scalars.h"
#include "compiler/ir/builder/Bits.h"
#include "compiler/ir/builder/Indexing.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace headrace::xla {
namespace {

constexpr int64_t mostUnrolledTaps = 32;

Arrays checkedInputs(ArrayRef<Array> inputs, ArrayRef<Array> initial) {
  if (dtypesOf(inputs) != dtypesOf(initial))
    fail(Fault::Model, "its inputs and its initial values differ in number or type");
  for (const Array &value : initial)
    requireRank(value, 0, "an initial value");
  return requireOneShape(inputs);
}

/// The reducer as a function that `hr.reduce` takes.
std::optional<Function> reducingFunctionOf(const Computation &reducer) {
  std::optional<Function> function = reducer.asFunction();
  return function == Function::Cast || function == Function::Sub ? std::nullopt : function;
}

Array startingFrom(const Array &initial, Function function, const Array &total) {
  return isIdentityOf(function, initial) ? total : apply(function, {initial, total});
}

/// `Max` or `Min`, if the reducer is JAX's for such an extreme and its lowest index.
std::optional<Function> extremeSoughtBy(const Computation &reducer, ArrayRef<Array> inputs) {
  if (inputs.size() != 2 || !isIn(inputs[0].dtype(), Reals) || !isIn(inputs[1].dtype(), Ints))
    return std::nullopt;
  DType values = inputs[0].dtype(), indices = inputs[1].dtype();
  for (Function function : {Function::Max, Function::Min}) {
    auto build = [&](ArrayRef<Array> pair) {
      const Array &a = pair[0], &i = pair[1], &b = pair[2], &j = pair[3];
      Array wins = (function == Function::Max ? a > b : a < b) | notEqual(a, a);
      return Arrays{select(wins, a, b), select(wins | (equal(a, b) & (i < j)), i, j)};
    };
    if (reducer.isSameAs(Computation(inputs[0].builder(), {values, indices, values, indices},
                                     {values, indices}, build)))
      return function;
  }
  return std::nullopt;
}

/// Combines neighbours along the first axis. An odd one at the end is kept as it is.
Arrays halve(ArrayRef<Array> rows, const Computation &reducer) {
  Size count = rows[0].size(0), pairs = floorDiv(count, 2);
  auto everyOther = [&](int64_t first) {
    return each(rows,
                [&](const Array &x) { return slice(x, {first, 0}, {pairs, x.size(1)}, {2, 1}); });
  };
  Arrays halved = reducer(everyOther(0), everyOther(1));
  for (auto [half, x] : llvm::zip(halved, rows))
    half = concat({half, sliceAxis(x, 0, pairs * 2, count - pairs * 2)}, 0);
  return halved;
}

Arrays reduceAsTree(ArrayRef<Array> inputs, ArrayRef<Array> initial, ArrayRef<int64_t> axes,
                    const Computation &reducer, ControlFlow &flow) {
  Axes order(axes), others = axesBelow(inputs[0].rank(), axes);
  order.append(others);
  Sizes shape = pick(inputs[0].shape(), others);
  Size count = productOf(pick(inputs[0].shape(), axes)), width = productOf(shape);
  Arrays rows;
  for (auto [x, first] : llvm::zip(inputs, initial))
    rows.push_back(
        concat({broadcastTo(first, {1, width}), reshape(transpose(x, order), {count, width})}, 0));
  if (count.number()) {
    while (rows[0].size(0) != 1)
      rows = halve(rows, reducer);
  } else {
    rows = flow.loop(
        rows, [](ArrayRef<Array> left) { return isBelow(1, left[0].size(0)); },
        [&](ArrayRef<Array> left) {
          // The loop does not know that they all shrink alike.
          return halve(requireOneShape(left), reducer);
        });
  }
  return each(rows, [&](const Array &x) { return reshape(sliceAxis(x, 0, 0, 1), shape); });
}

/// Running totals along `axis`. Each step doubles how far back they reach.
Arrays scanByDoubling(ArrayRef<Array> inputs, int64_t axis, const Computation &reducer,
                      ControlFlow &flow) {
  GraphBuilder &builder = inputs[0].builder();
  const Size &length = inputs[0].size(axis);
  Arrays state(inputs);
  state.push_back(sizeScalar(builder, DType::Int64, 1));
  auto goesOn = [&](ArrayRef<Array> values) {
    return isBelow(builder.readSizes(values.back().value()).front(), length);
  };
  state = flow.loop(state, goesOn, [&](ArrayRef<Array> values) {
    Array sources = iota(builder, DType::Int64, length) - values.back(),
          inside = maximum(sources, 0);
    ArrayRef<Array> totals = values.drop_back();
    Arrays next =
        reducer(each(totals, [&](const Array &x) { return gather(x, inside, axis); }), totals);
    for (auto [longer, total] : llvm::zip(next, totals))
      longer = select(broadcast(sources >= 0, total.shape(), axis), longer, total);
    next.push_back(values.back() * 2);
    return next;
  });
  state.pop_back();
  return state;
}

/// The axes along which the windows do anything.
Axes windowedAxesOf(const Windows &windows) {
  return llvm::filter_to_vector(axesBelow(std::ssize(windows.sizes)), [&](int64_t axis) {
    return windows.sizes[axis] != 1 || windows.strides[axis] != 1 ||
           windows.baseDilations[axis] != 1 || windows.low[axis] != 0 || windows.high[axis] != 0;
  });
}

/// JAX writes a cumulative sum as windows that are as long as the axis, and padded on one side.
std::optional<Arrays> asRunningTotals(ArrayRef<Array> inputs, ArrayRef<Array> initial,
                                      const Windows &windows, const Computation &reducer,
                                      ControlFlow &flow) {
  Axes windowed = windowedAxesOf(windows);
  if (windowed.size() != 1)
    return std::nullopt;
  int64_t axis = windowed.front();
  const Size &length = inputs[0].size(axis), &low = windows.low[axis], &high = windows.high[axis];
  if (windows.sizes[axis] != length || low + high != length - 1 || (low != 0 && high != 0) ||
      windows.strides[axis] * windows.dilations[axis] * windows.baseDilations[axis] != 1)
    return std::nullopt;
  Axes reversed = low == 0 ? Axes{axis} : Axes();
  auto turn = [&](const Array &x) { return reverseAxes(x, reversed); };
  if (std::optional<Function> function = reducingFunctionOf(reducer))
    return Arrays{
        startingFrom(initial[0], *function, turn(scan(*function, turn(inputs[0]), axis)))};
  return reducer(initial, each(scanByDoubling(each(inputs, turn), axis, reducer, flow), turn));
}

/// Integers in the same order as the floats, where NaN lies at the end that `function` seeks.
Array poolingKeysOf(Function function, const Array &floats) {
  Array x = convert(floats, accumulatorOf(floats.dtype())), keys = totalOrderOf(x);
  Function opposite = function == Function::Max ? Function::Min : Function::Max;
  return select(equal(x, x), keys, identityOf(opposite, x.builder(), keys.dtype()));
}

/// As `pool`, but an extreme of floats is NaN if any of them is, as in XLA.
Array poolKeepingNan(Function function, const Array &image, const Window &window) {
  if (!isIn(image.dtype(), Floats) || (function != Function::Max && function != Function::Min))
    return pool(function, image, window);
  GraphBuilder &builder = image.builder();
  Array keys;
  // Padding stays last, where it can be folded into the windows.
  if (auto padding = image.value().getDefiningOp<hr::PadOp>()) {
    keys = poolingKeysOf(function, image.with(padding.getInput()));
    keys = keys.with(builder.create<hr::PadOp>(
        keys.dtype(), image.shape(), keys.value(),
        poolingKeysOf(function, image.with(padding.getValue())).value(), padding.getBefore()));
  } else {
    keys = poolingKeysOf(function, image);
  }
  // A window may hold nothing but padding.
  DType wide = accumulatorOf(image.dtype());
  Array extremes = apply(
      function, {pool(function, keys, window), totalOrderOf(identityOf(function, builder, wide))});
  return convert(fromTotalOrder(extremes, wide), image.dtype());
}

Array poolWindows(Function function, const Array &input, const Windows &windows,
                  ArrayRef<Size> positions) {
  Axes windowed = windowedAxesOf(windows), others = axesBelow(input.rank(), windowed);
  if (windowed.empty())
    return input;
  bool padsItself = llvm::count(windows.baseDilations, 1) == input.rank() &&
                    llvm::all_of(windows.low, [](const Size &low) { return low.isNonNegative(); });
  Array x = padsItself
                ? input
                : windows.padded(input, identityOf(function, input.builder(), input.dtype()));
  // Vectors run along the channels, so an image that has them first gives one of its axes for that.
  size_t batchAxes = std::min<size_t>(windowed.front(), std::max<size_t>(others.size(), 2) - 1);
  ArrayRef<int64_t> batch = ArrayRef(others).take_front(batchAxes);
  ArrayRef<int64_t> channels = ArrayRef(others).drop_front(batch.size());
  Axes order(batch);
  order.append(windowed);
  llvm::append_range(order, channels);
  Array image = reshape(transpose(x, order),
                        joined({productOf(pick(x.shape(), batch)), pick(x.shape(), windowed),
                                productOf(pick(x.shape(), channels))}));
  Window window{.sizes = staticShapeOf(pick(windows.sizes, windowed)),
                .strides = Axes(pick(windows.strides, windowed)),
                .dilations = Axes(windowed.size(), 1),
                .before = padsItself ? pick(windows.low, windowed) : Sizes(windowed.size()),
                .positions = pick(positions, windowed)};
  return transpose(reshape(poolKeepingNan(function, image, window), pick(positions, order)),
                   invertPermutationVector(order));
}

/// What one place in the windows sees of a padded array. Places count in row-major order.
Array tapOfWindows(const Array &padded, const Windows &windows, ArrayRef<Size> positions,
                   Size tap) {
  Sizes starts(padded.rank());
  for (int64_t axis = padded.rank(); axis-- > 0;) {
    Size earlier = floorDiv(tap, max(windows.sizes[axis], 1));
    starts[axis] = (tap - earlier * windows.sizes[axis]) * windows.dilations[axis];
    tap = earlier;
  }
  return slice(padded, starts, positions, windows.strides);
}

} // namespace

Arrays reduceGeneral(ArrayRef<Array> given, ArrayRef<Array> initial, ArrayRef<int64_t> givenAxes,
                     const Computation &reducer, ControlFlow &flow) {
  Arrays inputs = checkedInputs(given, initial);
  const Array &x = inputs.front();
  requireAxes(givenAxes, x.rank());
  Axes axes(givenAxes);
  llvm::sort(axes);
  if (std::optional<Function> function = reducingFunctionOf(reducer))
    return {startingFrom(initial[0], *function, reduce(*function, x, axes))};
  if (std::optional<Function> function = extremeSoughtBy(reducer, inputs)) {
    Array best = reduce(*function, x, axes);
    Array wins = equal(x, broadcast(best, x.shape(), axesBelow(x.rank(), axes))) | notEqual(x, x);
    Array never = identityOf(Function::Min, x.builder(), inputs[1].dtype());
    return reducer(initial,
                   Arrays{best, reduce(Function::Min, select(wins, inputs[1], never), axes)});
  }
  return reduceAsTree(inputs, initial, axes, reducer, flow);
}

Arrays reduceWindows(ArrayRef<Array> given, ArrayRef<Array> initial, const Windows &windows,
                     const Computation &reducer, ControlFlow &flow) {
  Arrays inputs = checkedInputs(given, initial);
  Sizes positions = windows.positionsIn(inputs[0].builder(), inputs[0].shape());
  Arrays totals = each(initial, [&](const Array &first) { return broadcastTo(first, positions); });
  Size taps = productOf(windows.sizes);
  if (productOf(positions) == 0 || taps == 0 || inputs[0].elementCount() == 0)
    return totals;
  if (std::optional<Arrays> running = asRunningTotals(inputs, initial, windows, reducer, flow))
    return *running;
  std::optional<Function> function = reducingFunctionOf(reducer);
  if (function && taps.number() && llvm::count(windows.dilations, 1) == inputs[0].rank())
    return {
        startingFrom(initial[0], *function, poolWindows(*function, inputs[0], windows, positions))};

  for (auto [x, first] : llvm::zip(inputs, initial))
    x = windows.padded(x, function ? identityOf(*function, x.builder(), x.dtype()) : first);
  return flow.repeat(taps, mostUnrolledTaps, totals, [&](const Size &tap, ArrayRef<Array> soFar) {
    return reducer(soFar, each(inputs, [&](const Array &x) {
                     return tapOfWindows(x, windows, positions, tap);
                   }));
  });
}

Array selectAndScatter(const Array &x, const Array &source, const Array &initial,
                       const Windows &windows, const Computation &keepsFirst,
                       const Computation &update, ControlFlow &flow) {
  GraphBuilder &builder = x.builder();
  requireRank(initial, 0, "the initial value");
  Sizes positions = windows.positionsIn(builder, x.shape());
  // The padding has the place -1, which is never picked and which a scatter leaves out.
  Array places = reshape(iota(builder, DType::Int64, x.elementCount()), x.shape());
  Arrays padded = {windows.padded(x, x.scalar(0)), windows.padded(places, places.scalar(-1))};
  Arrays picked = {zeros(builder, x.dtype(), positions), broadcastTo(places.scalar(-1), positions)};
  Size taps = productOf(positions) == 0 ? Size(0) : productOf(windows.sizes);
  picked = flow.repeat(taps, mostUnrolledTaps, picked, [&](const Size &tap, ArrayRef<Array> best) {
    Arrays next =
        each(padded, [&](const Array &all) { return tapOfWindows(all, windows, positions, tap); });
    Array keeps = (next[1] < 0) | ((best[1] >= 0) & keepsFirst(best[0], next[0])[0]);
    return Arrays{select(keeps, best[0], next[0]), select(keeps, best[1], next[1])};
  });
  SliceLayout elements{.collapsed = {0}, .indexed = {0}, .componentAxis = x.rank()};
  Arrays flat = scatterSlices(broadcastTo(initial, x.elementCount()), picked[1], source, elements,
                              /*areUnique=*/false, update, flow);
  return reshape(flat[0], x.shape());
}

} // namespace headrace::xla
