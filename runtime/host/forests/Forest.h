/// A decision forest, laid out so that several examples go down a tree together, without branches.
#pragma once

#include "runtime/host/Rows.h"
#include "runtime/host/Table.h"

#include <bit>
#include <variant>

namespace headrace::host {

/// An op's features. The matrices have a row for each example.
struct Examples {
  int64_t count;
  const float *numbers, *flags; ///< NaN is a missing value.
  const int32_t *categories;    ///< -1 is a missing value.
  /// The items of set `s` of example `e` start at `setSplits[e * sets + s]`.
  const int32_t *setItems;
  const int64_t *setSplits;
};

struct SlicePlan;

struct Forest : Table::Derived {
  /// A 32-bit value that is worked out once for each example, from one feature, for nodes to test.
  struct Column {
    enum class Kind : uint8_t {
      Zero,
      Number,      ///< Its `orderOf`, or `whenMissing`.
      Flag,        ///< 0 or 1, or `whenMissing`.
      Category,    ///< Its index plus one, or 0 if it is missing.
      CategoryBit, ///< The bit of that number, for a feature that has few categories.
    };
    auto operator<=>(const Column &) const = default;

    Kind kind;
    uint32_t feature; ///< Among the features of its kind.
    uint32_t whenMissing = 0;
  };
  static constexpr uint32_t allBits = 0xffffffff;

  /// Orders floats as unsigned integers do, and leaves 0 and `allBits` free.
  static uint32_t orderOf(float number) {
    auto bits = std::bit_cast<uint32_t>(number + 0.0F); // The sum turns -0 into 0.
    return bits >> 31 ? ~bits : bits | 1U << 31;
  }

  /// An example goes to `nodes[next + 1]` if `(column & mask) >= threshold`, and else to
  /// `nodes[next]`. That one form compares numbers and finds a category in a small set.
  ///
  /// A leaf leads to itself: its mask is 0, and its threshold is one more than its index among all
  /// leaves. With a threshold of 0, the node is decided by `tests[mask]` instead.
  struct Node {
    uint32_t column, mask, threshold, next;
  };

  /// Some of a feature's categories, numbered as a `Category` column has them.
  struct CategorySet {
    bool has(uint32_t category) const;

    std::vector<uint64_t> bits;
    std::vector<uint32_t> sparse; ///< Sorted. Those for which `bits` would be too long.
  };
  struct CategoryTest : CategorySet {};
  /// Whether a set has any of these items.
  struct SetTest : CategorySet {
    uint32_t feature;
  };
  /// Whether a weighted sum of numbers reaches a threshold.
  struct ObliqueTest {
    struct Term {
      uint32_t feature;
      float weight, whenMissing;
    };
    std::vector<Term> terms;
    float threshold;
  };
  using Test = std::variant<CategoryTest, SetTest, ObliqueTest>;

  struct Tree {
    uint32_t root, depth = 0, firstLeaf;
    uint32_t firstSum = 0; ///< Where its leaves' values are added.
    bool hasTests = false;
  };

  /// What turns an example's sums into its predictions.
  enum class Link : uint8_t { Identity, Exp, Sigmoid, Softmax, Votes };

  /// Both fill a matrix with a row for each example: of `labels.size()` predictions, or of the
  /// index of its leaf within each tree.
  void predict(const Examples &examples, float *predictions) const;
  void findLeaves(const Examples &examples, int32_t *leaves) const;

  /// How many features there are of each kind. Of the last two, how many categories each one has.
  uint32_t numberCount = 0, flagCount = 0;
  std::vector<int32_t> categoryCounts, setItemCounts;

  std::vector<Column> columns;
  std::vector<Node> nodes;
  std::vector<Test> tests;
  std::vector<Tree> trees;
  std::shared_ptr<const SlicePlan> slicePlan;

  uint32_t valuesPerLeaf = 1;
  std::vector<float> leafValues, initialSums;
  /// If each leaf votes for one class, the sum to which it adds its one value.
  std::vector<uint32_t> leafClasses;
  Link link = Link::Identity;
  std::vector<std::string> labels; ///< What each prediction is of.
};

} // namespace headrace::host
