// Order statistics and histograms.

#include "compiler/frontend/BitFields.h"
#include "compiler/frontend/tensorflow/ops/Formulas.h"
#include "compiler/frontend/tensorflow/ops/OpTable.h"
#include "compiler/frontend/tensorflow/split/ControlFlowBuilder.h"
#include "compiler/ir/builder/Indexing.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace headrace {
namespace {

using format::Relation;

/// The largest unsigned key that `count` of each row reach. It is found a bit at a time, from the
/// highest, which takes linear time and whole vectors where a sort would not.
Array keyReachedBy(const TfOp &op, const Array &keys, const Size &count) {
  GraphBuilder &builder = op.builder();
  int64_t last = keys.rank() - 1, width = static_cast<int64_t>(widthOf(keys.dtype()));
  Sizes rows(ArrayRef(keys.shape()).drop_back());
  Provenance provenance = builder.provenance();
  auto stepIn = [&](ArrayRef<Array> carried) { return builder.readSizes(carried[1].value())[0]; };
  Array found = buildLoop(
      builder, op.source(),
      {zeros(builder, keys.dtype(), rows), sizeScalar(builder, DType::Int32, 0)},
      [&](ArrayRef<Array> carried) { return isBelow(stepIn(carried), width); },
      [&](ArrayRef<Array> carried) {
        builder.setProvenance(provenance);
        Size step = stepIn(carried);
        Array tried = carried[0] | (1 << sizeScalar(builder, keys.dtype(), width - 1 - step));
        Array reaches = keys >= reshape(tried, joined({rows, Size(1)}));
        Array isReached = reduce(Function::Add, convert(reaches, DType::Int32), last) >=
                          sizeScalar(builder, DType::Int32, count);
        return SmallVector<Array>{select(isReached, tried, carried[0]),
                                  sizeScalar(builder, DType::Int32, step + 1)};
      })[0];
  builder.setProvenance(provenance);
  return requireShape(found, rows, "the keys");
}

/// NaN counts as the largest.
Array nthElement(const TfOp &op) {
  requireType(op[0], Reals);
  Array x = convert(op[0], accumulatorOf(op[0].dtype()));
  int64_t last = x.axis(-1);
  requireRank(op[1], 0, "n");
  Size n = op.size(1);
  op.builder().require(Relation::AtMost, 0, n, "n is {1}; expected at least 0");
  op.builder().require(Relation::AtMost, n + 1, x.size(last), "there is no element {2} among {1}",
                       {n});
  Size count = op.flag("reverse") ? n + 1 : x.size(last) - n;

  // Inverting some bits makes keys that are ordered as the numbers are.
  bool isFloat = isIn(x.dtype(), Floats);
  Array bits = bitsOf(isFloat ? replaceNan(x, NAN) : x);
  Array all = bitPattern(op.builder(), bits.dtype(), ~uint64_t{0});
  Array sign = bits.scalar(1) << (widthOf(bits.dtype()) - 1);
  auto inverted = [&](const Array &word, const Array &isNegative) {
    if (isIn(x.dtype(), UnsignedInts))
      return word;
    return apply(Function::Xor, {word, isFloat ? select(isNegative, all, sign) : sign});
  };
  Array key = keyReachedBy(op, inverted(bits, bits >= sign), count);
  return convert(bitcast(inverted(key, key < sign), x.dtype()), op[0].dtype());
}

/// The exact answer meets any target for the recall, and is what TensorFlow's CPU gives too.
Results approximateTopK(const TfOp &op) {
  requireType(op[0], Floats);
  if (!op.flag("aggregate_to_topk"))
    fail(Fault::Unsupported, "without aggregate_to_topk, its results are those of a TPU's tiles");
  int64_t axis = op[0].axis(op.integer("reduction_dimension")), last = op[0].rank() - 1;
  Axes order = axesBelow(last + 1, axis);
  order.push_back(axis);
  Array x = transpose(op[0], order);
  Array places = positionsOfLargest(op.flag("is_max_k") ? x : -x, op.integer("k"));
  Axes back = invertPermutationVector(order);
  return {transpose(gather(x, places, last, last), back), transpose(places, back)};
}

Array histogram(const TfOp &op) {
  GraphBuilder &builder = op.builder();
  requireType(op[0], Reals);
  requireRank(op[2], 0, "nbins");
  Size bins = op.size(2);
  builder.require(Relation::AtMost, 1, bins, "nbins is {1}; expected a positive number");
  Array range = requireShape(op[1], Size(2), "value_range"), x = mergeLeading(op[0], op[0].rank());
  Array low = reshape(sliceAxis(range, 0, 0, 1), {}), high = reshape(sliceAxis(range, 0, 1, 1), {});
  requireAll(low < high, "the range from {0} to {1} is empty", {low, high});
  requireAll(equal(x, x), "a value is NaN");
  auto wide = [](const Array &numbers) { return convert(numbers, DType::Float64); };
  Array count = sizeScalar(builder, DType::Float64, bins);
  Array step = wide(high) / count - wide(low) / count;
  Array place = (wide(maximum(x, low)) - wide(low)) / step;
  Array bin = convert(clamp(replaceNan(place, 0), 0, count - 1), DType::Int32);
  DType dtype = op.dtype("dtype");
  return scatter(Function::Add, zeros(builder, dtype, bins), bin,
                 broadcastTo(scalar(builder, dtype, 1), x.shape()));
}

/// A bucket holds the values up to and with its boundary, and the last also all beyond.
Results bucketizeFeatures(const TfOp &op) {
  size_t features = op.resultCount();
  if (op.operandCount() != 2 * features)
    fail(Fault::Model, "it has {} inputs; expected {}", op.operandCount(), 2 * features);
  Results buckets;
  for (size_t feature = 0; feature < features; ++feature) {
    Array values = op[feature], boundaries = op[features + feature];
    requireRank(boundaries, 1, "a feature's boundaries");
    Size count = values.elementCount(), inner = max(boundaries.size(0) - 1, 0);
    Array places = searchSorted(reshape(sliceAxis(boundaries, 0, 0, inner), {1, inner}),
                                reshape(values, {1, count}), /*afterEqual=*/false, DType::Int32);
    buckets.push_back(reshape(places, count));
  }
  return buckets;
}

OpDefs statisticsOps() {
  return {
      {"NthElement", "input, n! -> values:T", nthElement, {{"reverse", false}}},
      {"ApproxTopK",
       "input -> values:T, indices:int32",
       approximateTopK,
       {{"reduction_dimension", -1}, {"is_max_k", true}, {"aggregate_to_topk", true}}},
      {"HistogramFixedWidth",
       "values, value_range, nbins! -> out:dtype",
       histogram,
       {{"dtype", DType::Int32}}},
      {"BoostedTreesBucketize", "values_and_boundaries* -> buckets*num_features:int32",
       bucketizeFeatures},
  };
}

const OpFamily statisticsFamily(Tier::All, statisticsOps);

} // namespace
} // namespace headrace
