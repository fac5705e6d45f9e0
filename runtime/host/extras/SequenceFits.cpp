// How well a sequence fits: its nearest descending one, and the likelihood of its labels.

#include "runtime/core/MemoryMeter.h"
#include "runtime/host/Host.h"
#include "runtime/host/Numbers.h"
#include "runtime/host/SparseTensor.h"

#include <cmath>

namespace headrace::host {
namespace {

using Results = std::vector<Tensor>;

/// Pools adjacent violators along the last axis. It gives each element its pool's mean and number.
Kernel isotonicRegression(const Attributes &attributes) {
  struct Pool {
    double mean() const { return sum / static_cast<double>(count); }
    double sum;
    int64_t count;
  };
  return [dtype = attributes.dtype("output_dtype")](const Call &call) -> Results {
    std::vector<double> values = widened<double>(call[0]);
    std::vector<int64_t> numbers(values.size());
    std::vector<Pool> pools;
    for (size_t at = 0; at < values.size(); pools.clear()) {
      for (double value : std::span(values).subspan(at, call[0].shape.back())) {
        Pool last{value, 1};
        for (; !pools.empty() && last.mean() > pools.back().mean(); pools.pop_back())
          last = {last.sum + pools.back().sum, last.count + pools.back().count};
        pools.push_back(last);
      }
      for (int64_t number = 0; const Pool &pool : pools) {
        std::fill_n(&values[at], pool.count, pool.mean());
        std::fill_n(&numbers[at], pool.count, number++);
        at += pool.count;
      }
    }
    return {narrowed(values, dtype, call[0].shape), narrowed(numbers, DType::Int32, call[0].shape)};
  };
}

double logOfSum(double a, double b) {
  if (a == -HUGE_VAL || b == -HUGE_VAL)
    return a == -HUGE_VAL ? b : a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

/// Connectionist temporal classification, by the forward-backward algorithm of Graves and others
/// (2006). The logits are [steps, batch, classes].
class CtcLoss {
public:
  explicit CtcLoss(const Attributes &attributes)
      : collapses(attributes.flag("preprocess_collapse_repeated")),
        merges(attributes.flag("ctc_merge_repeated")),
        skipsLong(attributes.flag("ignore_longer_outputs_than_inputs")) {}

  Results operator()(const Call &call) const {
    int64_t steps = call[0].shape[0], batch = call[0].shape[1], classes = call[0].shape[2];
    if (steps == 0 || batch == 0 || classes == 0)
      fail(Fault::Run, "the logits have the shape {}; expected no size of 0",
           describe(call[0].shape));
    SparseIndices indices(call[1], call[2].size(), 2);
    IndexList values(call[2]), lengths(call[3]);
    RowGroups groups(call[1].elements<int64_t>(), 2, batch);
    Tensor gradients = Tensor::zeros(call[0].dtype, call[0].shape);
    std::vector<double> losses(batch), scores;
    for (int64_t item = 0; item < batch; ++item) {
      int64_t length = lengths[item];
      if (length < 0 || length > steps)
        fail(Fault::Run, "a sequence's length is {}, of only {} steps", length, steps);
      std::vector<int64_t> labels;
      for (int64_t at = groups.splits[item]; at < groups.splits[item + 1]; ++at)
        labels.push_back(values[groups.entries[at]]);
      if (labels.empty())
        fail(Fault::Run, "sequence {} has no labels", item);
      std::vector<int64_t> states = statesOf(labels, classes);
      if (std::ssize(labels) > length && !skipsLong)
        fail(Fault::Run, "sequence {} has {} labels, but only {} steps", item, labels.size(),
             length);
      if (length == 0 || std::ssize(labels) > length)
        continue;
      // The two passes each keep a number for every step and state.
      if (MemoryMeter *meter = MemoryMeter::current())
        meter->requireRoom(2 * length * states.size() * sizeof(double));
      scores.resize(length * classes);
      auto row = [&](int64_t step) { return std::span(scores).subspan(step * classes, classes); };
      for (int64_t step = 0; step < length; ++step)
        widen<double>(call[0], (step * batch + item) * classes, row(step));
      losses[item] = lossAndGradient(scores, classes, states);
      for (int64_t step = 0; step < length; ++step)
        narrow<double>(row(step), gradients, (step * batch + item) * classes);
    }
    return {narrowed(losses, call[0].dtype, {batch}), gradients};
  }

private:
  /// The labels with a blank before and after each. Those past the last class pad the end.
  std::vector<int64_t> statesOf(const std::vector<int64_t> &labels, int64_t classes) const {
    int64_t blank = classes - 1;
    std::vector<int64_t> states = {blank};
    bool hasEnded = false;
    for (size_t at = 0; at < labels.size(); ++at) {
      if (collapses && at > 0 && labels[at] == labels[at - 1])
        continue;
      if (labels[at] >= blank)
        hasEnded = true;
      else if (hasEnded || labels[at] < 0)
        fail(Fault::Run, "the label {} is not one of the {} classes, or follows one that is not",
             labels[at], classes - 1);
      else
        states.insert(states.end(), {labels[at], blank});
    }
    return states;
  }

  /// For each step and state, the log probability of the paths that lead to it from the first step,
  /// or `backwards` from the last, without that of the step itself.
  std::vector<double> arrivals(const std::vector<double> &logs, int64_t classes,
                               std::vector<int64_t> states, bool backwards) const {
    int64_t steps = std::ssize(logs) / classes, count = std::ssize(states);
    if (backwards)
      std::ranges::reverse(states);
    std::vector<double> all(steps * count, -HUGE_VAL), left(count);
    std::fill_n(all.begin(), std::min<int64_t>(count, 2), 0);
    for (int64_t step = 1; step < steps; ++step) {
      const double *scores = &logs[(backwards ? steps - step : step - 1) * classes];
      for (int64_t state = 0; state < count; ++state) {
        left[state] = all[(step - 1) * count + state] + scores[states[state]];
        bool isLabel = state % 2 == 1;
        double sum = merges || !isLabel ? left[state] : -HUGE_VAL;
        if (state > 0)
          sum = logOfSum(sum, left[state - 1]);
        if (state > 1 && isLabel && !(merges && states[state] == states[state - 2]))
          sum = logOfSum(sum, left[state - 2]);
        all[step * count + state] = sum;
      }
    }
    if (backwards)
      std::ranges::reverse(all);
    return all;
  }

  /// Replaces the logits of one sequence by their gradient.
  double lossAndGradient(std::vector<double> &scores, int64_t classes,
                         const std::vector<int64_t> &states) const {
    for (size_t start = 0; start < scores.size(); start += classes) {
      std::span row = std::span(scores).subspan(start, classes);
      double top = std::ranges::max(row), total = 0;
      for (double score : row)
        total += std::exp(score - top);
      for (double shift = top + std::log(total); double &score : row)
        score -= shift;
    }
    std::vector<double> through = arrivals(scores, classes, states, /*backwards=*/false);
    std::vector<double> after = arrivals(scores, classes, states, /*backwards=*/true);
    auto placeOf = [&](size_t at) {
      return at / states.size() * classes + states[at % states.size()];
    };
    for (size_t at = 0; at < through.size(); ++at)
      through[at] += after[at] + scores[placeOf(at)];
    double likelihood =
        std::accumulate(&through[0], &through[0] + states.size(), -HUGE_VAL, logOfSum);
    for (double &score : scores)
      score = std::exp(score);
    for (size_t at = 0; at < through.size() && likelihood != -HUGE_VAL; ++at)
      scores[placeOf(at)] -= std::exp(through[at] - likelihood);
    return -likelihood;
  }

  bool collapses, merges, skipsLong;
};

KernelDefs sequenceFitKernels() {
  return {{"IsotonicRegression", isotonicRegression},
          {"CTCLoss", [](const Attributes &attributes) { return CtcLoss(attributes); }}};
}

const KernelFamily sequenceFitFamily(sequenceFitKernels);

} // namespace
} // namespace headrace::host
