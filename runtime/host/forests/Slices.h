/// Takes 128 examples through a small tree at once.
///
/// A *slice* is a set of a block's examples, with a bit for each. First every condition gets the
/// slice of the examples that pass it, at little cost, since conditions on one feature share the
/// work. A node then splits the slice that reaches it with two instructions. That visits all nodes,
/// where an example's own descent visits only a path, so it pays for small trees and many examples.
#pragma once

#include "runtime/host/forests/Block.h"

#include <array>

namespace headrace::host {

/// How to compute a block's slices, which are numbered, and what the trees do with them.
struct SlicePlan {
  static constexpr uint32_t mostLeaves = 256;

  explicit SlicePlan(const Forest &forest);

  /// Whether slices are faster than descents, for a block of so many examples.
  bool paysFor(int64_t examples) const { return examples * cyclesPerDescents > cyclesPerBlock; }

  /// Slice `first + n` has the examples whose column reaches at least `n` of the thresholds.
  struct Ladder {
    uint32_t column, first;
    std::vector<uint32_t> thresholds; ///< Ascending.
  };
  /// Slice `first + c` has the examples whose feature is, or has, the category `c`.
  struct Categories {
    uint32_t feature, first;
    bool isSet;
  };
  /// Makes a slice of the next `count` in `unionParts`.
  struct Union {
    uint32_t slice, count;
  };

  /// The examples of a subtree wait at its first leaf. A split moves those that pass its condition
  /// on to the first leaf of its second child.
  struct Split {
    /// A slice or, if that would cost too much, a node to ask about each example that gets there.
    uint32_t condition;
    uint8_t from, to;
    bool isAsked;
  };

  uint32_t sliceCount = 0;
  std::vector<Ladder> ladders;
  std::vector<Categories> categories;
  std::vector<Union> unions;
  std::vector<uint32_t> unionParts;
  /// Tree `t` has those from `firstSplits[t]` to `firstSplits[t + 1]`; none, if it is too large.
  std::vector<Split> splits;
  std::vector<uint32_t> firstSplits = {0};

  /// Estimates, for the trees that have splits.
  int64_t cyclesPerDescents = 0, cyclesPerBlock = 0;
};

/// The slices of one block.
class Slices {
public:
  static constexpr int64_t width = 128;
  using Leaves = std::array<uint8_t, width>;

  Slices(const SlicePlan &plan, const Block &block);

  bool covers(size_t tree) const { return plan.firstSplits[tree] < plan.firstSplits[tree + 1]; }

  /// Each example's leaf, as an index within the tree. Valid until the next call.
  const Leaves &findLeaves(size_t tree);

private:
  /// Row `r` is bit `r / 16` of byte `r % 16`, so that one shift gives 16 rows a byte each.
  using Slice = uint64_t __attribute__((vector_size(width / 8)));

  static void add(Slice &slice, int64_t row) {
    reinterpret_cast<uint8_t *>(&slice)[row % 16] |= 1 << row / 16;
  }

  void fill(const SlicePlan::Ladder &ladder);
  void fill(const SlicePlan::Categories &categories);
  Slice ask(const Forest::Node &node, Slice rows) const;

  const SlicePlan &plan;
  const Block &block;
  std::vector<Slice> slices;
  Slice allRows = {};
  Leaves leaves;
};

} // namespace headrace::host
