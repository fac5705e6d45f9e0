#include "compiler/ops/Layers.h"

namespace headrace {
namespace {

template <bool Logarithm>
Array softmax(const TfOp &op) {
  requireType(op[0], Floats);
  Array x = convert(op[0], accumulatorOf(op[0].dtype()));
  int64_t axis = x.axis(-1);
  Array shifted = x - unreduce(reduce(Function::Max, x, axis), x, axis);
  Array powers = exp(shifted), total = reduce(Function::Add, powers, axis);
  return convert(Logarithm ? shifted - unreduce(log(total), x, axis)
                           : powers * unreduce(1 / total, x, axis),
                 op[0].dtype());
}

Results batchNorm(const TfOp &op) {
  Array x = op[0], scale = op[1], offset = op[2], average = op[3], variance = op[4];
  int64_t channel = x.axis(hasChannelsFirst(op) ? 1 : -1);
  Array runningAverage = average, runningVariance = variance;
  if (op.flag("is_training")) {
    Axes axes = axesBelow(x.rank(), channel);
    Array wide = convert(x, scale.dtype());
    average = mean(wide, axes);
    Array centered = wide - unreduce(average, wide, axes);
    variance = mean(centered * centered, axes);

    Size count = productOf(pick(x.shape(), axes));
    Array unbiased = variance * (sizeScalar(op.builder(), scale.dtype(), count) /
                                 sizeScalar(op.builder(), scale.dtype(), max(count - 1, 1)));
    double rate = op.real("exponential_avg_factor");
    runningAverage = rate == 1 ? average : runningAverage * (1 - rate) + average * rate;
    runningVariance = rate == 1 ? unbiased : runningVariance * (1 - rate) + unbiased * rate;
  }
  Results results = {normalize(x, channel, scale, offset, average, variance, op.real("epsilon")),
                     runningAverage, runningVariance, average, variance};
  // The third reserved space is for GPUs alone.
  results.resize(op.resultCount(), scale.scalar(0));
  return results;
}

OpDefs normalizationOps() {
  std::vector<Default> batchNormDefaults = {{"epsilon", 1e-4},
                                            {"exponential_avg_factor", 1.0},
                                            {"data_format", "NHWC"},
                                            {"is_training", true}};
  return {
      {"Softmax", "logits -> softmax:T", softmax<false>},
      {"LogSoftmax", "logits -> logsoftmax:T", softmax<true>},
      {"FusedBatchNorm",
       "x, scale, offset, mean, variance -> y:T, batch_mean:T, batch_variance:T, "
       "reserve_space_1:T, reserve_space_2:T",
       batchNorm, batchNormDefaults},
      {"FusedBatchNormV2",
       "x, scale, offset, mean, variance -> y:T, batch_mean:U, batch_variance:U, "
       "reserve_space_1:U, reserve_space_2:U",
       batchNorm, batchNormDefaults},
      {"FusedBatchNormV3",
       "x, scale, offset, mean, variance -> y:T, batch_mean:U, batch_variance:U, "
       "reserve_space_1:U, reserve_space_2:U, reserve_space_3:U",
       batchNorm, batchNormDefaults},
  };
}

const OpFamily family(Tier::All, normalizationOps);

} // namespace
} // namespace headrace
