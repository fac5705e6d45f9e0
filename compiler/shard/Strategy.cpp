#include "compiler/shard/Strategy.h"

#include "runtime/program/Costs.h"

namespace headrace {
namespace {

using format::CollectiveKind;

bool isIndexed(const Factor &factor) { return factor.kind == Factor::Kind::Indexed; }

double secondsAmong(const Splits &splits, int32_t mesh, AxisSet axes, CollectiveKind kind,
                    double bytes) {
  int64_t members = splits.countOf(mesh, axes);
  return members == 1 ? 0 : secondsOfCollective(kind, members, bytes, splits.link);
}

double shareOf(const Splits &splits, double bytes, const Layout &layout) {
  return bytes / static_cast<double>(splits.countOf(layout.mesh, splits.axesOf(layout)));
}

} // namespace

Strategy::Strategy(const Rule &rule, Splits &splits, int32_t mesh, ArrayRef<Voter> voters,
                   function_ref<bool(const Factor &)> disliked)
    : rule(&rule), mesh(mesh), splits(&splits), chosen(rule.factors.size(), Layout::unsharded) {
  struct Vote {
    size_t factor;
    int32_t split;
    double weight = 0;
  };
  SmallVector<Vote> votes;
  for (auto [number, factor] : llvm::enumerate(rule.factors)) {
    size_t first = votes.size(), last = SIZE_MAX;
    for (size_t tensor : llvm::make_first_range(factor.dims)) {
      if (std::exchange(last, tensor) == tensor || !voters[tensor].layout)
        continue;
      int32_t split = splitIn(factor, tensor, *voters[tensor].layout);
      if (split < 0 || !canSplit(factor, split))
        continue;
      Vote *same = std::find_if(votes.begin() + first, votes.end(),
                                [&](const Vote &vote) { return vote.split == split; });
      (same == votes.end() ? votes.emplace_back(number, split) : *same).weight +=
          voters[tensor].weight;
    }
  }
  auto rank = [&](const Vote &vote) {
    return std::tuple(-vote.weight, disliked && disliked(rule.factors[vote.factor]), vote.factor,
                      vote.split);
  };
  llvm::sort(votes, [&](const Vote &a, const Vote &b) { return rank(a) < rank(b); });
  for (const Vote &vote : votes)
    if (chosen[vote.factor] < 0 && fits(vote.factor, vote.split))
      chosen[vote.factor] = vote.split;
  // An axis that is still free may divide a factor further.
  for (const Vote &vote : votes) {
    const Factor &factor = rule.factors[vote.factor];
    if (chosen[vote.factor] != vote.split && fits(vote.factor, vote.split) &&
        splits.refines(mesh, vote.split, chosen[vote.factor],
                       productOf(sizesIn(factor, factor.dims.front().first))))
      chosen[vote.factor] = vote.split;
  }
}

Sizes Strategy::sizesIn(const Factor &factor, size_t tensor) const {
  Sizes sizes;
  for (auto [owner, dim] : factor.dims)
    if (owner == tensor)
      sizes.push_back(rule->shapes[tensor][dim]);
  if (factor.kind == Factor::Kind::Compound && tensor == 1)
    sizes.push_back(factor.window.stride);
  return sizes;
}

int32_t Strategy::splitIn(const Factor &factor, size_t tensor, const Layout &layout) const {
  auto own = llvm::make_second_range(
      llvm::make_filter_range(factor.dims, [=](auto place) { return place.first == tensor; }));
  if (factor.kind != Factor::Kind::Compound ||
      llvm::all_of(own, [&](size_t dim) { return layout.axes[dim] < 0; }))
    return layout.axes[*own.begin()];
  Parts parts;
  for (size_t dim : own)
    parts.append(splits->partsOf(layout.axes[dim], rule->shapes[tensor][dim]));
  if (tensor == 1)
    parts.push_back({factor.window.stride});
  int32_t split = splits->splitOf(mesh, parts);
  if (isTiling(split) || cutFor(factor, 1 - tensor, split))
    return split;

  // The blocks end inside the other side's rows. Moving their ends is far cheaper than a gather,
  // provided that there are rows for most devices.
  Sizes other = sizesIn(factor, 1 - tensor);
  auto devices = static_cast<double>(splits->meshes[mesh].sizeAlong(split));
  if (2 * splits->sizes.typical(other.front()) <= devices)
    return Layout::unsharded;
  return splits->splitOf(mesh, {{other.front(), split}, {productOf(ArrayRef(other).drop_front())}});
}

std::optional<std::vector<int32_t>> Strategy::cutFor(const Factor &factor, size_t tensor,
                                                     int32_t split) const {
  Sizes sizes = sizesIn(factor, tensor);
  auto result = splits->cut(mesh, splits->partsOf(split, productOf(sizes)), sizes);
  return result && (tensor == 0 || result->back() < 0) ? result : std::nullopt;
}

bool Strategy::canSplit(const Factor &factor, int32_t split) const {
  using enum Factor::Kind;
  if (factor.kind == Passed || factor.kind == Reduced)
    return true;
  if (factor.kind == Compound)
    return cutFor(factor, 0, split) && cutFor(factor, 1, split);
  if (isTiling(split))
    return false;
  auto [tensor, dim] = factor.dims.back();
  const Size &size = rule->shapes[tensor][dim];
  // A padded tap would be zero, which an infinite pixel turns into NaN.
  if (factor.kind == Swept)
    return splits->isEven(mesh, {size, split});
  return factor.kind != Ranked || (!isDataDependent(rule->shapes.back().back()) &&
                                   splits->sizes.typical(rule->shapes.back().back()) <
                                       splits->sizes.typical(splits->blockOf(mesh, {size, split})));
}

/// Whether the factor can have `split` beside what the others have.
bool Strategy::fits(size_t factor, int32_t split) const {
  AxisSet axes = splits->axesOf(mesh, split);
  for (auto [index, other] : llvm::enumerate(rule->factors)) {
    AxisSet taken = splits->axesOf(mesh, chosen[index]);
    if (index == factor || (axes & taken) == 0)
      continue;
    const Factor &own = rule->factors[factor], &ofIndices = isIndexed(own) ? other : own;
    // Each update must be sent by just one of the devices that share a table.
    bool routes = rule->canRouteRows && (isIndexed(own) || isIndexed(other)) &&
                  ofIndices.dims.front().first == 1 && (!ofIndices.isPartial() || axes == taken);
    if (!routes)
      return false;
  }
  return true;
}

Layout Strategy::layoutOf(size_t tensor) const {
  Layout layout = wholeOn(mesh, rule->shapes[tensor].size());
  for (auto [factor, split] : sharded()) {
    std::vector<int32_t> pieces;
    if (factor.kind == Factor::Kind::Compound)
      pieces = cutFor(factor, tensor, split).value_or(pieces);
    size_t next = 0;
    for (auto [owner, dim] : factor.dims)
      if (owner == tensor)
        layout.axes[dim] = pieces.empty() ? split : pieces[next++];
  }
  return layout;
}

AxisSet Strategy::axesWhere(function_ref<bool(const Factor &)> test) const {
  AxisSet axes = 0;
  for (auto [factor, split] : sharded())
    if (test(factor))
      axes |= splits->axesOf(mesh, split);
  return axes;
}

bool Strategy::routesRows() const {
  return (axesWhere(isIndexed) & axesWhere(std::not_fn(isIndexed))) != 0;
}

double secondsToMove(const Splits &splits, double bytes, const Layout &from, const Layout &to) {
  AxisSet leaving = 0, wanted = splits.axesOf(to);
  for (auto [old, split] : llvm::zip(from.axes, to.axes))
    leaving |= splits.axesOf(from.mesh, old) & ~splits.axesOf(to.mesh, split);
  double block = shareOf(splits, bytes, from);
  return secondsAmong(splits, from.mesh, leaving & wanted, CollectiveKind::AllToAll, block) +
         secondsAmong(splits, from.mesh, leaving & ~wanted, CollectiveKind::AllGather, block);
}

double secondsToRun(const Splits &splits, Operation *op, const Strategy &strategy,
                    ArrayRef<double> bytes, const Layout &wanted) {
  auto blockBytes = [&](size_t tensor) {
    return shareOf(splits, bytes[tensor], strategy.layoutOf(tensor));
  };
  size_t last = bytes.size() - 1;
  int32_t mesh = strategy.mesh;
  bool isGather = isa<hr::GatherOp>(op), isScatter = isa<hr::ScatterOp>(op);
  // A gather or a scatter touches only the rows that it names.
  double rows = blockBytes(isScatter ? 2 : last), traffic = rows;
  for (size_t tensor = isGather || isScatter ? 1 : 0; tensor < last; ++tensor)
    traffic += blockBytes(tensor);
  double seconds = secondsOfKernel(0, traffic) +
                   secondsToMove(splits, bytes.back(), strategy.layoutOf(last), wanted);
  if (strategy.routesRows())
    return seconds + secondsAmong(splits, mesh, strategy.axesWhere(isIndexed),
                                  isGather ? CollectiveKind::Lookup : CollectiveKind::Route, rows);
  AxisSet partial = strategy.axesWhere([&](const Factor &factor) {
    return factor.isPartial() || factor.kind == Factor::Kind::Ranked ||
           (isGather && isIndexed(factor));
  });
  bool scatters = (partial & ~splits.axesOf(wanted)) == 0;
  return seconds +
         secondsAmong(splits, mesh, partial,
                      scatters ? CollectiveKind::ReduceScatter : CollectiveKind::AllReduce,
                      blockBytes(last));
}

} // namespace headrace
