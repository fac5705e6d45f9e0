// Order statistics and histograms.

#include "compiler/frontend/tensorflow/ops/Formulas.h"
#include "compiler/frontend/tensorflow/ops/OpTable.h"
#include "compiler/ir/builder/Indexing.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace headrace {
namespace {

using format::Relation;

Array nthElement(const TfOp &op) {
  Array x = op[0];
  int64_t last = x.axis(-1);
  requireRank(op[1], 0, "n");
  Size n = op.size(1);
  op.builder().require(Relation::AtMost, 0, n, "n is {1}; expected at least 0");
  op.builder().require(Relation::AtMost, n + 1, x.size(last), "there is no element {2} among {1}",
                       {n});
  Size count = op.flag("reverse") ? n + 1 : x.size(last) - n;
  Array place = sliceAxis(positionsOfLargest(x, count), last, count - 1, 1);
  return reshape(gather(x, place, last, last), ArrayRef(x.shape()).drop_back());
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
