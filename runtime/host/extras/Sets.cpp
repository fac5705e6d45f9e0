// Ops that compare the rows of two tensors, as sets or as sequences. A row is all entries whose
// indices differ only along the last axis.

#include "runtime/host/Numbers.h"
#include "runtime/host/Simple.h"
#include "runtime/host/SparseTensor.h"

#include <cmath>

namespace headrace::host {
namespace {

using Results = std::vector<Tensor>;
using Symbols = std::vector<int64_t>;
using Row = std::span<int64_t>;

/// Gives each value an integer, its *symbol*, such that the symbols are ordered as the values are.
class Alphabet {
public:
  explicit Alphabet(std::initializer_list<Tensor> all) : dtype(all.begin()->dtype) {
    for (const Tensor &values : all)
      for (int64_t index = 0, count = isIn(dtype, Ints) ? 0 : values.size(); index < count; ++index)
        words.push_back(bytesOf(values, index));
    std::ranges::sort(words);
    words.erase(std::ranges::unique(words).begin(), words.end());
  }

  Symbols symbolsOf(const Tensor &values) const {
    if (isIn(dtype, Ints))
      return widened<int64_t>(values);
    Symbols symbols(values.size());
    for (int64_t index = 0; int64_t &symbol : symbols)
      symbol = std::ranges::lower_bound(words, bytesOf(values, index++)) - words.begin();
    return symbols;
  }

  /// For integers or strings.
  Tensor valuesOf(const Symbols &symbols) const {
    if (isIn(dtype, Ints))
      return narrowed(symbols, dtype, {std::ssize(symbols)});
    std::vector<std::string> texts;
    for (int64_t symbol : symbols)
      texts.emplace_back(words[symbol]);
    return stringVector(std::move(texts));
  }

private:
  std::string_view bytesOf(const Tensor &values, int64_t index) const {
    if (dtype == DType::String)
      return static_cast<const std::string *>(values.data)[index];
    return {static_cast<const char *>(values.data) + index * sizeOf(dtype), sizeOf(dtype)};
  }

  DType dtype;
  std::vector<std::string_view> words;
};

/// Symbols in ascending order of their rows, which are taken off one after another.
struct RowQueue {
  static constexpr int64_t none = INT64_MAX;

  /// The row-major offset of the next row that has entries.
  int64_t next() const { return taken < offsets.size() ? offsets[taken] : none; }

  Row take(int64_t offset) {
    size_t first = taken;
    while (next() == offset)
      ++taken;
    return Row(symbols).subspan(first, taken - first);
  }

  Symbols symbols;
  std::vector<int64_t> offsets; ///< Of each symbol's row.
  size_t taken = 0;
};

/// Calls `visit` with each offset at which either has entries, and the two rows there.
template <typename Visit>
void forEachPair(RowQueue a, RowQueue b, Visit visit) {
  while (a.next() != RowQueue::none || b.next() != RowQueue::none) {
    int64_t offset = std::min(a.next(), b.next());
    visit(offset, a.take(offset), b.take(offset));
  }
}

/// A dense tensor, or the three parts of a sparse one.
struct RowSource {
  const Tensor &values() const { return parts[parts.size() / 2]; }

  /// The shape without its last size.
  Shape outerShape() const {
    Shape shape = parts.size() == 1 ? parts[0].shape : widened<int64_t>(parts[2]);
    if (shape.size() < 2)
      fail(Fault::Run, "an input has the shape {}; expected at least rank 2", describe(shape));
    shape.pop_back();
    return shape;
  }

  RowQueue rows(const Alphabet &alphabet, const Shape &outer, bool validates) const {
    RowQueue queue{alphabet.symbolsOf(values())};
    int64_t count = std::ssize(queue.symbols);
    elementCount(outer);
    if (parts.size() == 1) {
      for (int64_t row = 0; std::ssize(queue.offsets) < count; ++row)
        queue.offsets.insert(queue.offsets.end(), parts[0].shape.back(), row);
      return queue;
    }
    SparseIndices indices(parts[0], count, parts[2].size());
    indices.requireInside(validates ? widened<int64_t>(parts[2]) : joined(outer, {{INT64_MAX}}));
    queue.offsets = indices.offsetsIn(outer);
    auto placeOf = [&](int64_t at) { return std::pair(queue.offsets[at], indices[at].back()); };
    for (int64_t entry = 1; validates && entry < count; ++entry)
      if (placeOf(entry) <= placeOf(entry - 1))
        fail(Fault::Run, "the index [{}] is repeated or out of order",
             fmt::join(indices[entry], ", "));
    if (validates || std::ranges::is_sorted(queue.offsets))
      return queue;
    std::vector<int64_t> order = firstIntegers(count);
    std::ranges::sort(order, {}, [&](int64_t at) { return std::pair(queue.offsets[at], at); });
    RowQueue sorted;
    for (int64_t entry : order) {
      sorted.symbols.push_back(queue.symbols[entry]);
      sorted.offsets.push_back(queue.offsets[entry]);
    }
    return sorted;
  }

  std::span<const Tensor> parts;
};

/// Sorts the row, and gives its distinct symbols.
Row asSet(Row row) {
  // In a short row, counting the smaller ones has no branch to mispredict.
  constexpr size_t shortRow = 24;
  if (row.size() <= shortRow) {
    std::array<int64_t, shortRow> given{};
    std::ranges::copy(row, given.begin());
    // Equal symbols get one place, and the places after it are filled below.
    std::ranges::fill(row, INT64_MIN);
    for (int64_t symbol : Row(given).first(row.size()))
      row[std::ranges::count_if(Row(given).first(row.size()),
                                [&](int64_t other) { return other < symbol; })] = symbol;
    for (size_t at = 1; at < row.size(); ++at)
      row[at] = std::max(row[at], row[at - 1]);
  } else {
    std::ranges::sort(row);
  }
  return {row.begin(), std::ranges::unique(row).begin()};
}

/// The first input has `firstParts` parts, and the second has the rest.
KernelMaker setOperation(size_t firstParts) {
  return [firstParts](const Attributes &attributes) {
    std::string name = attributes.text("set_operation");
    for (char &letter : name)
      letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    if (name != "a-b" && name != "b-a" && name != "intersection" && name != "union")
      fail(Fault::Model, "its operation is '{}'; expected a-b, b-a, intersection or union", name);
    return [=, validates = attributes.flag("validate_indices")](const Call &call) -> Results {
      RowSource a{call.inputs.first(firstParts)}, b{call.inputs.subspan(firstParts)};
      Shape outer = a.outerShape();
      if (outer != b.outerShape())
        fail(Fault::Run, "its sets are arranged as {} and as {}", describe(outer),
             describe(b.outerShape()));
      Alphabet alphabet({a.values(), b.values()});
      Symbols indices, symbols, index(outer.size() + 1);
      int64_t widest = 0;
      bool isUnion = name == "union", isIntersection = name == "intersection";
      RowQueue first = a.rows(alphabet, outer, validates),
               second = b.rows(alphabet, outer, validates);
      if (name == "b-a")
        std::swap(first, second);
      forEachPair(std::move(first), std::move(second), [&](int64_t offset, Row ofA, Row ofB) {
        int64_t before = std::ssize(symbols);
        Row x = asSet(ofA), y = asSet(ofB);
        if (isUnion)
          std::ranges::set_union(x, y, std::back_inserter(symbols));
        else if (isIntersection)
          std::ranges::set_intersection(x, y, std::back_inserter(symbols));
        else
          std::ranges::set_difference(x, y, std::back_inserter(symbols));
        for (int64_t axis = std::ssize(outer) - 1, rest = offset; axis >= 0; rest /= outer[axis--])
          index[axis] = rest % outer[axis];
        for (index.back() = 0; index.back() < std::ssize(symbols) - before; ++index.back())
          std::ranges::copy(index, std::back_inserter(indices));
        widest = std::max(widest, index.back());
      });
      outer.push_back(widest);
      return {indexMatrix(std::move(indices), std::ssize(outer)), alphabet.valuesOf(symbols),
              indexVector(outer)};
    };
  };
}

Kernel setSizes(const Attributes &attributes) {
  return [validates = attributes.flag("validate_indices")](const Call &call) -> Results {
    RowSource sets{call.inputs};
    Tensor sizes = Tensor::zeros(DType::Int32, sets.outerShape());
    forEachPair(sets.rows(Alphabet({sets.values()}), sizes.shape, validates), {},
                [&](int64_t offset, Row row, Row) {
                  static_cast<int32_t *>(sizes.data)[offset] =
                      static_cast<int32_t>(asSet(row).size());
                });
    return {sizes};
  };
}

/// `costs` is only room to work in.
int64_t levenshteinDistance(Row a, Row b, std::vector<int64_t> &costs) {
  costs.resize(b.size());
  std::iota(costs.begin(), costs.end(), 1);
  int64_t cost = std::ssize(b);
  for (int64_t taken = 0; int64_t symbol : a) {
    int64_t diagonal = taken++;
    cost = taken;
    for (size_t at = 0; at < b.size(); ++at) {
      int64_t above = costs[at];
      costs[at] = cost = std::min(cost + 1, std::min(above + 1, diagonal + (symbol != b[at])));
      diagonal = above;
    }
  }
  return cost;
}

Kernel editDistances(const Attributes &attributes) {
  return [normalizes = attributes.flag("normalize")](const Call &call) -> Results {
    RowSource guesses{call.inputs.first(3)}, truths{call.inputs.last(3)};
    Shape outer = guesses.outerShape(), other = truths.outerShape();
    if (outer.size() != other.size())
      fail(Fault::Run, "its inputs have the ranks {} and {}", outer.size() + 1, other.size() + 1);
    std::ranges::transform(outer, other, outer.begin(), std::ranges::max);
    Tensor distances = Tensor::zeros(DType::Float32, outer);
    Alphabet alphabet({guesses.values(), truths.values()});
    std::vector<int64_t> costs;
    forEachPair(guesses.rows(alphabet, outer, /*validates=*/false),
                truths.rows(alphabet, outer, /*validates=*/false),
                [&](int64_t offset, Row guess, Row truth) {
                  static_cast<float *>(distances.data)[offset] =
                      static_cast<float>(levenshteinDistance(guess, truth, costs)) /
                      (normalizes ? static_cast<float>(truth.size()) : 1);
                });
    return {distances};
  };
}

KernelDefs setKernels() {
  return {{"DenseToDenseSetOperation", setOperation(1)},
          {"DenseToSparseSetOperation", setOperation(1)},
          {"SparseToSparseSetOperation", setOperation(3)},
          {"SetSize", setSizes},
          {"EditDistance", editDistances}};
}

const KernelFamily setFamily(setKernels);

} // namespace
} // namespace headrace::host
