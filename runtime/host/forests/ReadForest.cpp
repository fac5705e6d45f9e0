#include "runtime/host/forests/ReadForest.h"

#include "runtime/checkpoint/Wire.h"
#include "runtime/core/Error.h"
#include "runtime/host/forests/Slices.h"

#include <cmath>
#include <map>

namespace headrace::host {
namespace {

using Column = Forest::Column;

/// The values of a field of floats or doubles.
template <typename T>
std::vector<T> realsIn(std::string_view message, uint32_t number) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  std::vector<T> values;
  for (wire::Fields field(message); field.next();)
    if (field.number() == number)
      field.forEachNumber(sizeof(T) == 4 ? wire::Encoding::fixed32 : wire::Encoding::fixed64,
                          [&](uint64_t bits) {
                            values.push_back(std::bit_cast<T>(static_cast<Bits>(bits)));
                            return true;
                          });
  return values;
}

template <typename T>
T realIn(std::string_view message, uint32_t number) {
  std::vector<T> values = realsIn<T>(message, number);
  return values.empty() ? 0 : values.back();
}

int64_t integerOr(std::string_view message, uint32_t number, int64_t fallback) {
  std::vector<int64_t> values = wire::repeatedIntegers(message, number);
  return values.empty() ? fallback : values.back();
}

/// A column of the data that the forest was trained on.
struct Feature {
  enum Kind { Number = 1, Category = 4, Set = 5, Flag = 7, BinnedNumber = 9 };

  explicit Feature(std::string_view message) {
    enum { Type = 1, Name, Numbers = 5, Categories, Bins = 8 };
    enum { Mean = 1, CategoryCount = 2, Boundaries = 1 };
    kind = wire::integerField(message, Type);
    name = wire::bytesField(message, Name);
    mean = static_cast<float>(realIn<double>(wire::messageField(message, Numbers), Mean));
    boundaries = realsIn<float>(wire::messageField(message, Bins), Boundaries);
    categories = wire::messageField(message, Categories);
    categoryCount = static_cast<int32_t>(std::clamp<int64_t>(
        wire::integerField(categories, CategoryCount), 0, std::numeric_limits<int32_t>::max()));
  }

  bool isNumber() const { return kind == Number || kind == BinnedNumber; }

  /// The names of the categories after the first, which stands for unknown ones.
  std::vector<std::string> classNames() const {
    enum { AreIntegers = 5, Items = 7, Index = 1 };
    std::vector<std::string> names;
    for (int32_t index = 1; index < categoryCount; ++index)
      names.push_back(std::to_string(index));
    if (wire::integerField(categories, AreIntegers))
      return names;
    for (std::string_view item : wire::repeatedBytes(categories, Items)) {
      wire::MapEntry entry(item);
      if (int64_t index = wire::integerField(entry.value, Index);
          index > 0 && index < categoryCount)
        names[index - 1] = entry.key;
    }
    return names;
  }

  int64_t kind;
  std::string_view name, categories;
  float mean;
  std::vector<float> boundaries;
  int32_t categoryCount;
  std::optional<uint32_t> input; ///< Its place among the op's features of its kind.
};

/// Turns the files' conditions into the nodes of a `Forest`, with the columns and tests that they
/// need.
class Conditions {
public:
  Conditions(Forest &forest, std::span<const Feature> features)
      : forest(forest), features(features) {}

  /// All of the node but where it leads.
  Forest::Node read(std::string_view message) {
    enum { HoldsIfMissing = 1, Attribute, Condition };
    enum { IsMissing = 1, AtLeast, IsTrue, InList, InBitmap, BinAtLeast, Oblique };
    bool holdsIfMissing = wire::integerField(message, HoldsIfMissing);
    wire::Fields condition(wire::messageField(message, Condition));
    if (!condition.next())
      fail(Fault::Model, "it has a node with an empty condition");
    if (condition.number() == Oblique)
      return oblique(condition.bytes());
    const Feature &feature = inputAt(wire::integerField(message, Attribute));
    switch (condition.number()) {
    case IsMissing:
      return isMissing(feature);
    case AtLeast:
      return atLeast(feature, realIn<float>(condition.bytes(), 1), holdsIfMissing);
    case BinAtLeast:
      return atLeast(feature, boundaryBelow(feature, wire::integerField(condition.bytes(), 1)),
                     holdsIfMissing);
    case IsTrue:
      require(feature.kind == Feature::Flag, feature);
      return {columnOf({Column::Kind::Flag, *feature.input, holdsIfMissing}), 1, 1};
    case InList:
      return isAmong(feature, wire::repeatedIntegers(condition.bytes(), 1), holdsIfMissing);
    case InBitmap:
      return isAmong(feature, bitsSetIn(wire::bytesField(condition.bytes(), 1)), holdsIfMissing);
    default:
      fail(Fault::Unsupported, "it has a condition of the unknown kind {}", condition.number());
    }
  }

private:
  static void require(bool fits, const Feature &feature) {
    if (!fits)
      fail(Fault::Model, "it has a condition that does not fit the feature '{}'", feature.name);
  }

  const Feature &inputAt(int64_t index) const {
    if (index < 0 || index >= std::ssize(features) || !features[index].input)
      fail(Fault::Model, "it has a condition on column {}, which is none of its inputs", index);
    return features[index];
  }

  uint32_t columnOf(const Column &column) {
    auto [place, isNew] = columns.try_emplace(column, forest.columns.size());
    if (isNew)
      forest.columns.push_back(column);
    return place->second;
  }

  Forest::Node decidedBy(Forest::Test test, uint32_t column = 0) {
    forest.tests.push_back(std::move(test));
    return {column, static_cast<uint32_t>(forest.tests.size() - 1), 0};
  }

  static float boundaryBelow(const Feature &feature, int64_t bin) {
    if (bin <= 0)
      return -INFINITY;
    return bin <= std::ssize(feature.boundaries) ? feature.boundaries[bin - 1] : NAN;
  }

  static std::vector<int64_t> bitsSetIn(std::string_view bitmap) {
    std::vector<int64_t> indices;
    for (int64_t index = 0; index < 8 * std::ssize(bitmap); ++index)
      if (bitmap[index / 8] >> index % 8 & 1)
        indices.push_back(index);
    return indices;
  }

  /// No number reaches a threshold of NaN.
  Forest::Node atLeast(const Feature &feature, float threshold, bool holdsIfMissing) {
    require(feature.isNumber(), feature);
    return {columnOf({Column::Kind::Number, *feature.input, holdsIfMissing ? Forest::allBits : 0}),
            Forest::allBits, std::isnan(threshold) ? Forest::allBits : Forest::orderOf(threshold)};
  }

  Forest::Node isMissing(const Feature &feature) {
    if (feature.isNumber())
      return atLeast(feature, NAN, /*holdsIfMissing=*/true);
    if (feature.kind == Feature::Flag)
      return {columnOf({Column::Kind::Flag, *feature.input, 2}), 2, 2};
    return isAmong(feature, {}, /*holdsIfMissing=*/true);
  }

  Forest::Node isAmong(const Feature &feature, std::vector<int64_t> categories,
                       bool holdsIfMissing) {
    require(feature.kind == Feature::Category || feature.kind == Feature::Set, feature);
    std::erase_if(categories, [&](int64_t it) { return it < 0 || it >= feature.categoryCount; });
    if (holdsIfMissing)
      categories.push_back(-1);
    // A long list may have a long bitmap, but a small file cannot ask for much memory.
    Forest::CategorySet set;
    set.bits.resize(std::min<size_t>(feature.categoryCount / 64 + 1, 4 + categories.size()));
    for (int64_t category : categories) {
      if (auto bit = static_cast<uint32_t>(category + 1); bit / 64 < set.bits.size())
        set.bits[bit / 64] |= uint64_t{1} << bit % 64;
      else
        set.sparse.push_back(bit);
    }
    std::ranges::sort(set.sparse);

    if (feature.kind == Feature::Set)
      return decidedBy(Forest::SetTest{std::move(set), *feature.input});
    if (feature.categoryCount < 32)
      return {columnOf({Column::Kind::CategoryBit, *feature.input}),
              static_cast<uint32_t>(set.bits[0]), 1};
    return decidedBy(Forest::CategoryTest{std::move(set)},
                     columnOf({Column::Kind::Category, *feature.input}));
  }

  /// An older file has no values for missing numbers, and TensorFlow then takes their means.
  Forest::Node oblique(std::string_view message) {
    enum { Attributes = 1, Weights, Threshold, WhenMissing };
    std::vector<int64_t> attributes = wire::repeatedIntegers(message, Attributes);
    std::vector<float> weights = realsIn<float>(message, Weights);
    std::vector<float> whenMissing = realsIn<float>(message, WhenMissing);
    Forest::ObliqueTest test{.threshold = realIn<float>(message, Threshold)};
    for (size_t index = 0; index < attributes.size(); ++index) {
      const Feature &feature = inputAt(attributes[index]);
      require(feature.isNumber() && index < weights.size(), feature);
      test.terms.push_back({*feature.input, weights[index],
                            index < whenMissing.size() ? whenMissing[index] : feature.mean});
    }
    return decidedBy(std::move(test));
  }

  Forest &forest;
  std::span<const Feature> features;
  std::map<Column, uint32_t> columns;
};

class ForestReader {
public:
  explicit ForestReader(const FileReader &read) : read(read), header(read("header.pb")) {
    enum { Columns = 1 };
    for (std::string_view column : wire::repeatedBytes(read("data_spec.pb"), Columns))
      features.emplace_back(column);
    for (int64_t index : wire::repeatedIntegers(header, Inputs))
      addInput(featureAt(index));
    nameOutputs();
    std::string_view kind = wire::bytesField(header, Name);
    if (kind == "GRADIENT_BOOSTED_TREES")
      readBoostedTrees(read("gradient_boosted_trees_header.pb"));
    else if (kind == "RANDOM_FOREST")
      readRandomForest(read("random_forest_header.pb"));
    else
      fail(Fault::Unsupported, "it is a '{}'; expected boosted trees or a random forest", kind);
    // A leaf reads the first column, though only to mask it.
    if (forest->columns.empty())
      forest->columns.push_back({Column::Kind::Zero});
    forest->slicePlan = std::make_shared<const SlicePlan>(*forest);
  }

  std::unique_ptr<Forest> forest = std::make_unique<Forest>();

private:
  enum HeaderField { Name = 1, TaskField, Label, Inputs = 5, GivesProbabilities = 8 };
  enum TreesField { FileCount = 1, TreeCount };
  enum NodeField { Classes = 1, Regression, NodeCondition, Uplift = 5 };
  enum Task { Classify = 1, Regress, Rank, CategoricalUplift, NumericalUplift };

  /// Adds the `valuesPerLeaf` values of a leaf.
  using LeafReader = std::function<void(std::string_view node)>;

  Feature &featureAt(int64_t index) {
    if (index < 0 || index >= std::ssize(features))
      fail(Fault::Model, "it names column {} of {}", index, features.size());
    return features[index];
  }

  void addInput(Feature &feature) {
    if (feature.isNumber()) {
      feature.input = forest->numberCount++;
    } else if (feature.kind == Feature::Flag) {
      feature.input = forest->flagCount++;
    } else if (feature.kind == Feature::Category || feature.kind == Feature::Set) {
      auto &counts = feature.kind == Feature::Set ? forest->setItemCounts : forest->categoryCounts;
      feature.input = counts.size();
      counts.push_back(feature.categoryCount);
    } else {
      fail(Fault::Unsupported, "its feature '{}' is of a kind ({}) that the op has no input for",
           feature.name, feature.kind);
    }
  }

  void nameOutputs() {
    constexpr int32_t mostClasses = 1 << 16;
    forest->labels = {""};
    if (task == Classify) {
      const Feature &label = featureAt(wire::integerField(header, Label));
      if (label.categoryCount < 2 || label.categoryCount > mostClasses)
        fail(Fault::Model, "its label has {} classes", label.categoryCount - 1);
      forest->labels = label.classNames();
    }
    hasTwoClasses = forest->labels.size() == 2;
    forest->initialSums.resize(hasTwoClasses ? 1 : forest->labels.size());
    if (hasTwoClasses && !integerOr(header, GivesProbabilities, 1))
      forest->labels = {"logit"};
  }

  void readBoostedTrees(std::string_view about) {
    enum { Loss = 3, InitialSums, GivesLogits = 9, Value = 1 };
    enum { Binomial = 1, Multinomial = 3, Focal = 6, Poisson };
    size_t width = forest->initialSums.size();
    forest->initialSums = realsIn<float>(about, InitialSums);
    int64_t loss = wire::integerField(about, Loss);
    // Multinomial loss has a sum for each class, even of two.
    if (loss == Multinomial && forest->labels.size() == 2)
      width = 2;
    if (forest->initialSums.size() != width)
      fail(Fault::Model, "it has {} initial predictions; expected {}", forest->initialSums.size(),
           width);
    if (!wire::integerField(about, GivesLogits))
      forest->link = loss == Binomial || loss == Focal ? Forest::Link::Sigmoid
                     : loss == Multinomial             ? Forest::Link::Softmax
                     : loss == Poisson                 ? Forest::Link::Exp
                                                       : Forest::Link::Identity;
    readTrees(about, [&](std::string_view node) {
      forest->leafValues.push_back(realIn<float>(wire::messageField(node, Regression), Value));
    });
    for (size_t index = 0; index < forest->trees.size(); ++index)
      forest->trees[index].firstSum = index % width;
  }

  void readRandomForest(std::string_view about) {
    enum { WinnerTakesAll = 3, Value = 1, Effects = 4 };
    auto treeCount = static_cast<float>(wire::integerField(about, TreeCount));
    bool winnerTakesAll = integerOr(about, WinnerTakesAll, 1);
    forest->valuesPerLeaf = winnerTakesAll ? 1 : forest->initialSums.size();
    forest->link = task == Classify ? Forest::Link::Votes : Forest::Link::Identity;
    readTrees(about, [&](std::string_view node) {
      if (task == Classify)
        return winnerTakesAll ? addVote(wire::messageField(node, Classes), treeCount)
                              : addShares(wire::messageField(node, Classes), treeCount);
      bool isUplift = task == CategoricalUplift || task == NumericalUplift;
      forest->leafValues.push_back(
          (isUplift ? realIn<float>(wire::messageField(node, Uplift), Effects)
                    : realIn<float>(wire::messageField(node, Regression), Value)) /
          treeCount);
    });
  }

  /// Class 0 is the unknown one. Of two others, only the second has a sum.
  size_t firstSummedClass() const { return hasTwoClasses ? 2 : 1; }

  void addVote(std::string_view leaf, float treeCount) {
    enum { Winner = 1 };
    size_t sum = wire::integerField(leaf, Winner) - firstSummedClass();
    bool counts = sum < forest->initialSums.size();
    forest->leafValues.push_back(counts ? 1 / treeCount : 0);
    if (forest->initialSums.size() > 1)
      forest->leafClasses.push_back(counts ? sum : 0);
  }

  void addShares(std::string_view leaf, float treeCount) {
    enum { Distribution = 2, Counts = 1, Total };
    std::string_view distribution = wire::messageField(leaf, Distribution);
    std::vector<double> counts = realsIn<double>(distribution, Counts);
    auto total = realIn<double>(distribution, Total);
    if (counts.size() != firstSummedClass() + forest->valuesPerLeaf)
      fail(Fault::Model, "it has a leaf with counts for {} classes", counts.size());
    for (double count : std::span(counts).subspan(firstSummedClass()))
      forest->leafValues.push_back(static_cast<float>(count / total / treeCount));
  }

  /// The files have each node before its children, and the child for false before that for true.
  void readTrees(std::string_view about, const LeafReader &readLeaf) {
    constexpr size_t mostNodes = size_t{1} << 30;
    struct Pending {
      uint32_t node, depth;
    };
    NodeRecords records(read, wire::integerField(about, FileCount));
    Conditions conditions(*forest, features);
    std::vector<Forest::Node> &nodes = forest->nodes;
    uint32_t leafCount = 0;
    for (int64_t left = wire::integerField(about, TreeCount); left > 0; --left) {
      Forest::Tree tree{.root = static_cast<uint32_t>(nodes.size()), .firstLeaf = leafCount};
      nodes.emplace_back();
      for (std::vector<Pending> pending = {{tree.root, 0}}; !pending.empty();) {
        auto [place, depth] = pending.back();
        pending.pop_back();
        if (nodes.size() > mostNodes)
          fail(Fault::Unsupported, "it has more than {} nodes", mostNodes);
        std::string_view record = records.take();
        std::string_view condition = wire::messageField(record, NodeCondition);
        if (condition.empty()) {
          nodes[place] = {0, 0, ++leafCount, place};
          tree.depth = std::max(tree.depth, depth);
          readLeaf(record);
          continue;
        }
        auto next = static_cast<uint32_t>(nodes.size());
        nodes[place] = conditions.read(condition);
        nodes[place].next = next;
        tree.hasTests |= nodes[place].threshold == 0;
        nodes.resize(next + 2);
        pending.insert(pending.end(), {{next + 1, depth + 1}, {next, depth + 1}});
      }
      forest->trees.push_back(tree);
    }
  }

  const FileReader &read;
  std::string_view header;
  int64_t task = wire::integerField(header, TaskField);
  std::vector<Feature> features;
  bool hasTwoClasses = false;
};

} // namespace

std::unique_ptr<Forest> readForest(const FileReader &read) {
  return std::move(ForestReader(read).forest);
}

} // namespace headrace::host
