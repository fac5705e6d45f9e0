#include "runtime/host/forests/Slices.h"

#include <map>

namespace headrace::host {
namespace {

/// Fills a `SlicePlan`, one tree at a time.
class SlicePlanner {
public:
  SlicePlanner(const Forest &forest, SlicePlan &plan) : forest(forest), plan(plan) {}

  /// The tree's nodes end before `end`. Each comes after its parent.
  void addTree(const Forest::Tree &tree, uint32_t end) {
    if (end - tree.root < 2 * SlicePlan::mostLeaves) {
      for (uint32_t place = tree.root; place < end; ++place)
        if (!isLeaf(place))
          addSplit(place, tree);
      plan.cyclesPerDescents += tree.depth * (tree.hasTests ? 12 : 3);
    }
    plan.firstSplits.push_back(plan.splits.size());
  }

  void finish() {
    for (auto &[column, comparisons] : comparisonsOfColumn)
      addLadder(column, comparisons);
    // In this order, the processor can foresee how long each union's loop is.
    for (const auto &[parts, slice] : unions) {
      plan.unions.push_back({slice, static_cast<uint32_t>(parts.size())});
      plan.unionParts.insert(plan.unionParts.end(), parts.begin(), parts.end());
    }
    plan.cyclesPerBlock += 6 * plan.splits.size() + 3 * size_t{plan.sliceCount} +
                           plan.unionParts.size() + 100 * forest.trees.size();
  }

private:
  /// A longer union costs more than asking, and a feature with more categories too many slices.
  static constexpr size_t mostParts = 96;
  static constexpr int32_t mostCategories = 1 << 12;

  struct Comparison {
    uint32_t threshold, split;
  };
  struct ShorterFirst {
    bool operator()(const std::vector<uint32_t> &left, const std::vector<uint32_t> &right) const {
      return left.size() == right.size() ? left < right : left.size() < right.size();
    }
  };

  bool isLeaf(uint32_t place) const { return forest.nodes[place].next == place; }

  uint8_t firstLeafBelow(uint32_t place, const Forest::Tree &tree) const {
    while (!isLeaf(place))
      place = forest.nodes[place].next;
    return forest.nodes[place].threshold - 1 - tree.firstLeaf;
  }

  uint32_t addSlices(uint32_t count) {
    return std::exchange(plan.sliceCount, plan.sliceCount + count);
  }

  void addSplit(uint32_t place, const Forest::Tree &tree) {
    const Forest::Node &node = forest.nodes[place];
    const Forest::Column &column = forest.columns[node.column];
    std::optional<uint32_t> slice;
    if (node.threshold == 0) {
      const Forest::Test &test = forest.tests[node.mask];
      if (const auto *categories = std::get_if<Forest::CategoryTest>(&test))
        slice = unionOf(*categories, column.feature, /*isSet=*/false);
      else if (const auto *items = std::get_if<Forest::SetTest>(&test))
        slice = unionOf(*items, items->feature, /*isSet=*/true);
    } else if (column.kind == Forest::Column::Kind::CategoryBit) {
      slice = unionOf({.bits = {node.mask}}, column.feature, /*isSet=*/false);
    } else {
      // The mask of a number or a flag changes no comparison. The ladder fills in the slice.
      comparisonsOfColumn[node.column].emplace_back(node.threshold, plan.splits.size());
      slice = 0;
    }
    plan.splits.push_back({slice.value_or(place), firstLeafBelow(place, tree),
                           firstLeafBelow(node.next + 1, tree), !slice});
  }

  std::optional<uint32_t> unionOf(const Forest::CategorySet &set, uint32_t feature, bool isSet) {
    constexpr uint32_t mostSlices = 1 << 22;
    int32_t count = (isSet ? forest.setItemCounts : forest.categoryCounts)[feature];
    if (count > mostCategories || plan.sliceCount > mostSlices)
      return std::nullopt;
    std::vector<uint32_t> parts = set.sparse;
    for (size_t index = 0; index < set.bits.size(); ++index)
      for (uint64_t bits = set.bits[index]; bits; bits &= bits - 1)
        parts.push_back(64 * index + std::countr_zero(bits));
    if (parts.size() > mostParts)
      return std::nullopt;

    auto [first, isNewFeature] = firstSliceOfFeature.try_emplace({isSet, feature});
    if (isNewFeature) {
      // There is one for a missing value, and always one for an unknown category.
      first->second = addSlices(1 + std::max(count, 1));
      plan.categories.push_back({feature, first->second, isSet});
    }
    for (uint32_t &part : parts)
      part += first->second;
    auto [found, isNew] = unions.try_emplace(std::move(parts));
    if (isNew)
      found->second = addSlices(1);
    return found->second;
  }

  void addLadder(uint32_t column, std::span<Comparison> comparisons) {
    std::ranges::sort(comparisons, {}, &Comparison::threshold);
    SlicePlan::Ladder ladder{column, addSlices(1)};
    for (auto [threshold, split] : comparisons) {
      if (ladder.thresholds.empty() || ladder.thresholds.back() != threshold)
        ladder.thresholds.push_back(threshold);
      plan.splits[split].condition = ladder.first + ladder.thresholds.size();
    }
    addSlices(ladder.thresholds.size());
    plan.cyclesPerDescents -= 2 * std::bit_width(ladder.thresholds.size());
    plan.ladders.push_back(std::move(ladder));
  }

  const Forest &forest;
  SlicePlan &plan;
  std::map<uint32_t, std::vector<Comparison>> comparisonsOfColumn;
  std::map<std::pair<bool, uint32_t>, uint32_t> firstSliceOfFeature;
  std::map<std::vector<uint32_t>, uint32_t, ShorterFirst> unions;
};

} // namespace

SlicePlan::SlicePlan(const Forest &forest) {
  SlicePlanner planner(forest, *this);
  const std::vector<Forest::Tree> &trees = forest.trees;
  for (size_t index = 0; index < trees.size(); ++index)
    planner.addTree(trees[index],
                    index + 1 < trees.size() ? trees[index + 1].root : forest.nodes.size());
  planner.finish();
}

Slices::Slices(const SlicePlan &plan, const Block &block)
    : plan(plan), block(block), slices(plan.sliceCount) {
  for (int64_t row = 0; row < block.count; ++row)
    add(allRows, row);
  for (const SlicePlan::Ladder &ladder : plan.ladders)
    fill(ladder);
  for (const SlicePlan::Categories &categories : plan.categories)
    fill(categories);
  const uint32_t *part = plan.unionParts.data();
  for (auto [slice, count] : plan.unions) {
    Slice all = {};
#pragma unroll 4
    for (const uint32_t *end = part + count; part < end; ++part)
      all |= slices[*part];
    slices[slice] = all;
  }
}

void Slices::fill(const SlicePlan::Ladder &ladder) {
  constexpr int64_t lanes = Block::lanes;
  const uint32_t *thresholds = ladder.thresholds.data();
  size_t count = ladder.thresholds.size();
  Slice *rungs = &slices[ladder.first];
  // A group's binary searches run side by side. Rows past the block's last reach no tree.
  for (int64_t row = 0; row < block.count; row += lanes) {
    const uint32_t *values = block.valuesOf(row) + ladder.column * lanes;
    std::array<size_t, lanes> places = {};
    for (size_t left = count; left > 1; left -= left / 2)
#pragma unroll
      for (int64_t lane = 0; lane < lanes; ++lane)
        places[lane] += __builtin_unpredictable(values[lane] >= thresholds[places[lane] + left / 2])
                            ? left / 2
                            : 0;
#pragma unroll
    for (int64_t lane = 0; lane < lanes; ++lane)
      add(rungs[places[lane] + (values[lane] >= thresholds[places[lane]])], row + lane);
  }
  for (Slice above = {}; count > 0; --count)
    rungs[count] = above |= rungs[count];
}

void Slices::fill(const SlicePlan::Categories &categories) {
  for (int64_t row = 0; row < block.count; ++row) {
    auto addRow = [&](uint32_t category) {
      add(slices[categories.first + category], row);
      return false;
    };
    categories.isSet ? block.anyItem(row, categories.feature, addRow)
                     : addRow(block.categoryAt(row, categories.feature));
  }
}

Slices::Slice Slices::ask(const Forest::Node &node, Slice rows) const {
  static_assert(std::endian::native == std::endian::little);
  Slice passing = {};
  for (int word = 0; word < 2; ++word) {
    uint64_t passed = 0;
    for (uint64_t left = rows[word]; left; left &= left - 1) {
      int bit = std::countr_zero(left);
      passed |= uint64_t{block.passes(node, bit % 8 * 16 + word * 8 + bit / 8)} << bit;
    }
    passing[word] = passed;
  }
  return passing;
}

const Slices::Leaves &Slices::findLeaves(size_t tree) {
  std::span splits(&plan.splits[plan.firstSplits[tree]],
                   plan.firstSplits[tree + 1] - plan.firstSplits[tree]);
  const Slice *passing = slices.data();
  std::array<Slice, SlicePlan::mostLeaves> atLeaf;
  atLeaf[0] = allRows;
  for (SlicePlan::Split split : splits) {
    Slice rows = atLeaf[split.from];
    Slice moved = split.isAsked ? ask(block.forest.nodes[split.condition], rows)
                                : rows & passing[split.condition];
    atLeaf[split.from] = rows ^ moved;
    atLeaf[split.to] = moved;
  }

  // The rows in the upper half of the leaves have the highest bit of the index. Folding that half
  // onto the lower one gives the next bit in the same way.
  constexpr uint64_t lowBits = 0x0101010101010101;
  std::array<Slice, 8> indices = {};
  for (size_t count = splits.size() + 1, half = std::bit_ceil(count) / 2; half > 0;
       count = std::exchange(half, half / 2)) {
    Slice upper = {};
    for (size_t leaf = half; leaf < count; ++leaf) {
      upper |= atLeaf[leaf];
      atLeaf[leaf - half] |= atLeaf[leaf];
    }
#pragma unroll
    for (int bit = 0; bit < 8; ++bit)
      indices[bit] = indices[bit] << 1 | (upper >> bit & lowBits);
  }
  return leaves = std::bit_cast<Leaves>(indices);
}

} // namespace headrace::host
