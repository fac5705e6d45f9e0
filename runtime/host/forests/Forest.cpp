#include "runtime/host/forests/Forest.h"

#include "runtime/host/Tasks.h"
#include "runtime/host/forests/Slices.h"

#include <cmath>

namespace headrace::host {
namespace {

/// Takes `Width` examples down a tree together, so that the wait for one's next node is filled by
/// the others.
template <int64_t Width, bool HasTests, typename Visit>
void descend(const Block &block, const Forest::Tree &tree, int64_t row, const Visit &visit) {
  // Every so many steps it pays to see whether all have reached a leaf.
  constexpr uint32_t stepsAtOnce = 6;
  const Forest::Node *nodes = block.forest.nodes.data();
  const uint32_t *group = block.valuesOf(row);
  std::array<uint32_t, Width> places;
  places.fill(tree.root);
  for (uint32_t left = tree.depth; left > 0;) {
    for (uint32_t end = left - std::min(left, stepsAtOnce); left > end; --left) {
#pragma unroll
      for (int64_t lane = 0; lane < Width; ++lane) {
        const Forest::Node &node = nodes[places[lane]];
        uint32_t value = group[node.column * Block::lanes + lane];
        if (HasTests && node.threshold == 0)
          places[lane] = node.next + block.passes(node, row + lane);
        else
          places[lane] = node.next + ((value & node.mask) >= node.threshold);
      }
    }
    if (left > 0 && std::ranges::all_of(places, [&](uint32_t at) { return nodes[at].next == at; }))
      break;
  }
#pragma unroll
  for (int64_t lane = 0; lane < Width; ++lane)
    visit(row + lane, nodes[places[lane]].threshold - 1);
}

/// Finds the leaves of a block's examples, in whichever way is faster for each tree.
class LeafFinder {
public:
  explicit LeafFinder(const Block &block) : block(block) {
    if (const SlicePlan &plan = *block.forest.slicePlan; plan.paysFor(block.count))
      slices.emplace(plan, block);
  }

  /// Calls `visit(row, leaf)` for each example, with its leaf's index among all leaves.
  template <typename Visit>
  void forEachLeaf(size_t index, const Visit &visit) {
    constexpr int64_t lanes = Block::lanes;
    const Forest::Tree &tree = block.forest.trees[index];
    int64_t row = 0, count = block.count;
    if (slices && slices->covers(index)) {
      const Slices::Leaves &leaves = slices->findLeaves(index);
#pragma unroll 4
      for (size_t firstLeaf = tree.firstLeaf; row < count; ++row)
        visit(row, firstLeaf + leaves[row]);
      return;
    }
    for (; row + lanes <= count; row += lanes)
      tree.hasTests ? descend<lanes, true>(block, tree, row, visit)
                    : descend<lanes, false>(block, tree, row, visit);
    for (; row < count; ++row)
      descend<1, true>(block, tree, row, visit);
  }

private:
  const Block &block;
  std::optional<Slices> slices;
};

/// Calls `work` for each block of examples. Threads share the blocks.
template <typename Work>
void forEachBlock(const Forest &forest, const Examples &examples, const Work &work) {
  constexpr int64_t cachedValues = 1 << 13, lanes = Block::lanes;
  int64_t size = Slices::width;
  if (!forest.slicePlan->paysFor(size))
    size = std::clamp<int64_t>(cachedValues / forest.columns.size() / lanes * lanes, lanes, size);
  runTasks((examples.count + size - 1) / size, [&](int64_t index) {
    work(Block(forest, examples, index * size, std::min(size, examples.count - index * size)));
  });
}

void applyLink(Forest::Link link, std::span<float> sums, std::span<float> predictions) {
  using enum Forest::Link;
  float largest = std::ranges::max(sums), total = 0;
  for (float &sum : sums) {
    if (link == Exp)
      sum = std::exp(std::clamp(sum, -19.0F, 19.0F));
    else if (link == Sigmoid)
      sum = 1 / (1 + std::exp(-sum));
    else if (link == Softmax)
      total += sum = std::exp(sum - largest);
    else if (link == Votes)
      sum = std::clamp(sum, 0.0F, 1.0F);
  }
  if (link == Softmax)
    for (float &sum : sums)
      sum /= total;
  // Of two classes, only the second has a sum.
  if (predictions.size() > sums.size())
    predictions[0] = 1 - sums[0];
  std::ranges::copy(sums, predictions.last(sums.size()).begin());
}

} // namespace

bool Forest::CategorySet::has(uint32_t category) const {
  if (category / 64 < bits.size())
    return bits[category / 64] >> category % 64 & 1;
  return std::ranges::binary_search(sparse, category);
}

void Forest::predict(const Examples &examples, float *predictions) const {
  size_t width = initialSums.size();
  forEachBlock(*this, examples, [&](const Block &block) {
    LeafFinder finder(block);
    std::vector<float> sums;
    sums.reserve(block.count * width);
    for (int64_t row = 0; row < block.count; ++row)
      sums.insert(sums.end(), initialSums.begin(), initialSums.end());
    const float *values = leafValues.data();
    for (size_t tree = 0; tree < trees.size(); ++tree) {
      float *target = sums.data() + trees[tree].firstSum;
      if (!leafClasses.empty())
        finder.forEachLeaf(tree, [=, classes = leafClasses.data()](int64_t row, size_t leaf) {
          target[row * width + classes[leaf]] += values[leaf];
        });
      else if (valuesPerLeaf == 1)
        finder.forEachLeaf(tree,
                           [=](int64_t row, size_t leaf) { target[row * width] += values[leaf]; });
      else
        finder.forEachLeaf(tree, [=](int64_t row, size_t leaf) {
          for (size_t index = 0; index < width; ++index)
            target[row * width + index] += values[leaf * width + index];
        });
    }
    for (int64_t row = 0; row < block.count; ++row)
      applyLink(link, std::span(sums).subspan(row * width, width),
                {predictions + (block.first + row) * labels.size(), labels.size()});
  });
}

void Forest::findLeaves(const Examples &examples, int32_t *leaves) const {
  forEachBlock(*this, examples, [&](const Block &block) {
    LeafFinder finder(block);
    for (size_t tree = 0; tree < trees.size(); ++tree)
      finder.forEachLeaf(tree, [&](int64_t row, size_t leaf) {
        leaves[(block.first + row) * trees.size() + tree] = leaf - trees[tree].firstLeaf;
      });
  });
}

} // namespace headrace::host
