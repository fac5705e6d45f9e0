#pragma once

#include "compiler/shard/Factors.h"

namespace headrace {

/// One way to shard one op: a split for each factor of its rule.
class Strategy {
public:
  /// What one of the op's tensors has to say.
  struct Voter {
    const Layout *layout = nullptr; ///< Null to abstain.
    double weight = 1;
  };

  /// Gives each factor the split that its dimensions have among `voters`, of which there is one for
  /// each tensor. Where they disagree or compete for an axis, the greater weight wins. A tie goes
  /// against the factors that are `disliked`.
  Strategy(const Rule &rule, Splits &splits, int32_t mesh, ArrayRef<Voter> voters,
           function_ref<bool(const Factor &)> disliked = {});

  bool operator==(const Strategy &other) const { return chosen == other.chosen; }

  /// The layout that the op then needs a tensor in, or gives it in.
  Layout layoutOf(size_t tensor) const;

  /// Each factor that is sharded, with its split.
  auto sharded() const {
    return llvm::make_filter_range(llvm::zip(rule->factors, chosen),
                                   [](const auto &entry) { return std::get<1>(entry) >= 0; });
  }
  /// The axes of the factors that pass `test`.
  AxisSet axesWhere(function_ref<bool(const Factor &)> test) const;
  /// Whether an axis shards both a table and the indices into it.
  bool routesRows() const;

  const Rule *rule;
  int32_t mesh;

private:
  int32_t splitIn(const Factor &factor, size_t tensor, const Layout &layout) const;
  std::optional<std::vector<int32_t>> cutFor(const Factor &factor, size_t tensor,
                                             int32_t split) const;
  Sizes sizesIn(const Factor &factor, size_t tensor) const;
  bool canSplit(const Factor &factor, int32_t split) const;
  bool fits(size_t factor, int32_t split) const;

  Splits *splits;
  SmallVector<int32_t> chosen;
};

/// Estimates for choosing among strategies, in seconds.
double secondsToMove(const Splits &splits, double bytes, const Layout &from, const Layout &to);
/// The op's own work and collectives, up to having its result in the layout `wanted`. `bytes` has
/// the whole size of each tensor.
double secondsToRun(const Splits &splits, Operation *op, const Strategy &strategy,
                    ArrayRef<double> bytes, const Layout &wanted);

} // namespace headrace
