#pragma once

#include "runtime/host/forests/Forest.h"

#include <algorithm>
#include <cmath>

namespace headrace::host {

/// As a `Category` column has it. One that the forest does not know counts as its first.
inline uint32_t categoryOf(int32_t value, int32_t count) {
  return value < -1 || value >= count ? 1 : value + 1;
}

/// Some of the examples, with their columns. Each tree takes all of them in turn, so that its nodes
/// stay in the cache.
class Block {
public:
  /// A *group* of so many examples has each column's values side by side.
  static constexpr int64_t lanes = 8;

  Block(const Forest &forest, const Examples &examples, int64_t first, int64_t count)
      : forest(forest), first(first), count(count), examples(examples),
        groupSize(std::ssize(forest.columns) * lanes),
        values((count + lanes - 1) / lanes * groupSize) {
    for (int64_t row = 0; row < count; ++row) {
      uint32_t *value = values.data() + placeOf(row);
      for (const Forest::Column &column : forest.columns) {
        *value = valueOf(column, first + row);
        value += lanes;
      }
    }
  }

  /// The row's value in column `c` is at `c * lanes`.
  const uint32_t *valuesOf(int64_t row) const { return values.data() + placeOf(row); }

  uint32_t categoryAt(int64_t row, uint32_t feature) const {
    return valueOf({Forest::Column::Kind::Category, feature}, first + row);
  }

  /// Whether `holds` for any item of the row's set. A missing set has the one item 0.
  template <typename Predicate>
  bool anyItem(int64_t row, uint32_t feature, const Predicate &holds) const {
    const int64_t *split =
        examples.setSplits + (first + row) * forest.setItemCounts.size() + feature;
    std::span items(examples.setItems + split[0], examples.setItems + split[1]);
    if (!items.empty() && items.front() == -1)
      return holds(0);
    return std::ranges::any_of(items, [&](int32_t item) {
      return item != -1 && holds(categoryOf(item, forest.setItemCounts[feature]));
    });
  }

  /// For a node that is decided by one of the forest's `tests`.
  bool passes(const Forest::Node &node, int64_t row) const {
    const Forest::Test &test = forest.tests[node.mask];
    if (const auto *categories = std::get_if<Forest::CategoryTest>(&test))
      return categories->has(valuesOf(row)[node.column * lanes]);
    if (const auto *items = std::get_if<Forest::SetTest>(&test))
      return anyItem(row, items->feature, [&](uint32_t item) { return items->has(item); });
    return passes(std::get<Forest::ObliqueTest>(test), first + row);
  }

  const Forest &forest;
  const int64_t first, count;

private:
  int64_t placeOf(int64_t row) const { return row / lanes * groupSize + row % lanes; }

  uint32_t valueOf(const Forest::Column &column, int64_t example) const {
    using enum Forest::Column::Kind;
    switch (column.kind) {
    case Number: {
      float number = examples.numbers[example * forest.numberCount + column.feature];
      return std::isnan(number) ? column.whenMissing : Forest::orderOf(number);
    }
    case Flag: {
      float flag = examples.flags[example * forest.flagCount + column.feature];
      return std::isnan(flag) ? column.whenMissing : flag != 0;
    }
    case Category:
    case CategoryBit: {
      uint32_t category =
          categoryOf(examples.categories[example * forest.categoryCounts.size() + column.feature],
                     forest.categoryCounts[column.feature]);
      return column.kind == Category ? category : 1U << category;
    }
    case Zero:
      break;
    }
    return 0;
  }

  bool passes(const Forest::ObliqueTest &test, int64_t example) const {
    // A fused multiply-add would round in another way than the training did.
#pragma clang fp contract(off)
    const float *numbers = examples.numbers + example * forest.numberCount;
    float sum = 0;
    for (auto [feature, weight, whenMissing] : test.terms)
      sum += weight * (std::isnan(numbers[feature]) ? whenMissing : numbers[feature]);
    return sum >= test.threshold;
  }

  const Examples &examples;
  int64_t groupSize;
  std::vector<uint32_t> values;
};

} // namespace headrace::host
