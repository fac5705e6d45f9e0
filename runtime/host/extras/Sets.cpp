// Ops that compare the rows of two tensors, as sets or as sequences. A row is all entries whose
// indices differ only along the last axis.

#include "runtime/host/Numbers.h"
#include "runtime/host/Simple.h"
#include "runtime/host/SparseTensor.h"

#include <cmath>

namespace headrace::host {
namespace {

using Results = std::vector<Tensor>;
using Row = std::vector<int64_t>;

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

  Row symbolsOf(const Tensor &values) const {
    if (isIn(dtype, Ints))
      return widened<int64_t>(values);
    Row symbols(values.size());
    for (int64_t index = 0; int64_t &symbol : symbols)
      symbol = std::ranges::lower_bound(words, bytesOf(values, index++)) - words.begin();
    return symbols;
  }

  /// For integers or strings.
  Tensor valuesOf(const Row &symbols) const {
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

  /// The rows that have entries, by their row-major offsets in `outer`.
  std::map<int64_t, Row> rows(const Alphabet &alphabet, const Shape &outer, bool validates) const {
    Row symbols = alphabet.symbolsOf(values());
    std::map<int64_t, Row> found;
    elementCount(outer);
    if (parts.size() == 1) {
      int64_t width = parts[0].shape.back();
      for (int64_t start = 0; start < std::ssize(symbols); start += width)
        found.emplace_hint(found.end(), start / width,
                           Row(&symbols[start], &symbols[start] + width));
      return found;
    }
    SparseIndices indices(parts[0], std::ssize(symbols), parts[2].size());
    indices.requireInside(validates ? widened<int64_t>(parts[2]) : joined(outer, {{INT64_MAX}}));
    for (int64_t entry = 0; entry < indices.size(); ++entry) {
      if (validates && entry > 0 &&
          !std::ranges::lexicographical_compare(indices[entry - 1], indices[entry]))
        fail(Fault::Run, "the index [{}] is repeated or out of order",
             fmt::join(indices[entry], ", "));
      int64_t offset = 0;
      for (size_t axis = 0; axis < outer.size(); ++axis)
        offset = offset * outer[axis] + indices[entry][axis];
      found.try_emplace(found.end(), offset)->second.push_back(symbols[entry]);
    }
    return found;
  }

  std::span<const Tensor> parts;
};

Row &asSet(Row &row) {
  std::ranges::sort(row);
  row.erase(std::ranges::unique(row).begin(), row.end());
  return row;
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
      std::map<int64_t, Row> first = a.rows(alphabet, outer, validates),
                             second = b.rows(alphabet, outer, validates);
      if (name == "b-a")
        first.swap(second);
      for (const auto &[offset, row] : second)
        first.try_emplace(offset);
      Row indices, symbols, index(outer.size() + 1);
      int64_t widest = 0;
      for (auto &[offset, row] : first) {
        int64_t before = std::ssize(symbols);
        const Row &x = asSet(row), &y = asSet(second[offset]);
        if (name == "union")
          std::ranges::set_union(x, y, std::back_inserter(symbols));
        else if (name == "intersection")
          std::ranges::set_intersection(x, y, std::back_inserter(symbols));
        else
          std::ranges::set_difference(x, y, std::back_inserter(symbols));
        for (int64_t axis = std::ssize(outer) - 1, rest = offset; axis >= 0; rest /= outer[axis--])
          index[axis] = rest % outer[axis];
        for (index.back() = 0; index.back() < std::ssize(symbols) - before; ++index.back())
          indices.insert(indices.end(), index.begin(), index.end());
        widest = std::max(widest, index.back());
      }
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
    for (auto &[offset, row] : sets.rows(Alphabet({sets.values()}), sizes.shape, validates))
      static_cast<int32_t *>(sizes.data)[offset] = static_cast<int32_t>(asSet(row).size());
    return {sizes};
  };
}

int64_t levenshteinDistance(const Row &a, const Row &b) {
  Row costs = firstIntegers(std::ssize(b) + 1);
  for (int64_t symbol : a) {
    int64_t diagonal = costs[0]++;
    for (size_t at = 1; at < costs.size(); ++at)
      diagonal = std::exchange(costs[at], std::min({costs[at] + 1, costs[at - 1] + 1,
                                                    diagonal + (symbol != b[at - 1])}));
  }
  return costs.back();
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
    std::map<int64_t, Row> guessed = guesses.rows(alphabet, outer, /*validates=*/false),
                           wanted = truths.rows(alphabet, outer, /*validates=*/false);
    for (const auto &[offset, row] : guessed)
      wanted.try_emplace(offset);
    for (const auto &[offset, truth] : wanted)
      static_cast<float *>(distances.data)[offset] =
          static_cast<float>(levenshteinDistance(guessed[offset], truth)) /
          (normalizes ? static_cast<float>(truth.size()) : 1);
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
