// Arithmetic on sparse tensors: of two entry by entry, and along the axes of one.

#include "runtime/host/Numbers.h"
#include "runtime/host/Simple.h"
#include "runtime/host/SparseTensor.h"

#include <cmath>

namespace headrace::host {
namespace {

using Results = std::vector<Tensor>;
using Index = std::span<const int64_t>;

constexpr int64_t noEntry = -1;

SparseIndices indicesIn(const Tensor &matrix) { return {matrix, matrix.shape[0], matrix.shape[1]}; }

Tensor matrixOf(std::vector<int64_t> numbers, int64_t rows, int64_t columns) {
  Tensor matrix = indexVector(std::move(numbers));
  matrix.shape = {rows, columns};
  return matrix;
}

/// Merges two ordered lists. Calls `visit` for each index, with its entry in each or `noEntry`.
template <typename Visit>
void merge(const SparseIndices &a, const SparseIndices &b, Visit visit) {
  int64_t i = 0, j = 0;
  while (i < a.size() && j < b.size()) {
    // Which list is ahead cannot be predicted, so this has no branch on it.
    int order = 0;
    Index x = a[i], y = b[j];
    for (size_t axis = x.size(); axis-- > 0;)
      order = x[axis] == y[axis] ? order : (x[axis] > y[axis]) - (x[axis] < y[axis]);
    visit(order <= 0 ? i : noEntry, order >= 0 ? j : noEntry);
    i += order <= 0;
    j += order >= 0;
  }
  for (; i < a.size(); ++i)
    visit(i, noEntry);
  for (; j < b.size(); ++j)
    visit(noEntry, j);
}

enum class Combination : uint8_t { Sum, Maximum, Minimum };

template <typename W>
double magnitudeOf(W x) {
  if constexpr (std::is_same_v<W, Complex>)
    return std::abs(x);
  else
    return std::abs(static_cast<double>(x));
}

/// A sum of two entries is dropped if it is smaller than the last input.
KernelMaker combine(Combination how) {
  auto kernel = [how](const Call &call) {
    IndexList shape(call[2]), other(call[5]);
    if (!std::ranges::equal(shape, other) || shape.size() == 0)
      fail(Fault::Run, "the shapes are {} and {}; expected equal ones, of at least one dimension",
           describe(shape.span()), describe(other.span()));
    SparseIndices a(call[0], call[1].size(), shape.size()),
        b(call[3], call[4].size(), shape.size());
    double least = how == Combination::Sum ? numberIn<double>(call[6]) : 0;
    std::vector<int64_t> indices;
    indices.reserve(call[0].size() + call[3].size());
    Tensor values;
    withWideType(call[1].dtype, [&]<typename W>(W) {
      std::vector<W> first = widened<W>(call[1]), second = widened<W>(call[4]), kept;
      Tensor rounded = Tensor::allocate(call[1].dtype, {});
      kept.reserve(a.size() + b.size());
      merge(a, b, [&](int64_t i, int64_t j) {
        W x = i == noEntry ? W() : first[i], y = j == noEntry ? W() : second[j];
        W value = i == noEntry ? y : j == noEntry ? x : x + y;
        if constexpr (!std::is_same_v<W, Complex>)
          if (how != Combination::Sum)
            value = y != y || (how == Combination::Maximum ? x < y : y < x) ? y : x;
        if (how == Combination::Sum && i != noEntry && j != noEntry) {
          narrow<W>({&value, 1}, rounded);
          if (!(least <= magnitudeOf(numberIn<W>(rounded))))
            return;
        }
        for (int64_t number : i == noEntry ? b[j] : a[i])
          indices.push_back(number);
        kept.push_back(value);
      });
      values = narrowed(kept, call[1].dtype, {std::ssize(kept)});
    });
    Results results = {indexMatrix(std::move(indices), shape.size()), values};
    if (how == Combination::Sum)
      results.push_back(call[2]);
    return results;
  };
  return [kernel](const Attributes &) -> Kernel { return kernel; };
}

/// For each of `wanted`, the value at the same one of `present`, or zero. Both lists ascend.
Tensor valuesAt(const Tensor &wanted, const SparseIndices &present, const Tensor &values) {
  Tensor found = Tensor::zeros(values.dtype, {wanted.shape[0]});
  RowCopier copy(values, found);
  merge(indicesIn(wanted), present, [&](int64_t to, int64_t from) {
    if (to != noEntry && from != noEntry)
      copy(from, to);
  });
  return found;
}

Results gradientOfSum(const Call &call) {
  SparseIndices sum(call[3], call[0].size(), call[1].shape[1]);
  return {valuesAt(call[1], sum, call[0]), valuesAt(call[2], sum, call[0])};
}

/// A slice keeps its entries in their order, whatever that is.
Results gradientOfSlice(const Call &call) {
  IndexList start(call[2]);
  SparseIndices whole(call[1], call[1].shape[0], start.size());
  SparseIndices part(call[3], call[0].size(), start.size());
  Tensor gradient = Tensor::zeros(call[0].dtype, {whole.size()});
  int64_t next = 0;
  for (int64_t entry = 0; entry < whole.size() && next < part.size(); ++entry) {
    bool isNext = true;
    for (int64_t axis = 0; axis < start.size(); ++axis)
      isNext &= static_cast<uint64_t>(whole[entry][axis]) - start[axis] ==
                static_cast<uint64_t>(part[next][axis]);
    if (isNext)
      RowCopier(call[0], gradient)(next++, entry);
  }
  if (next < part.size())
    fail(Fault::Run, "only {} of the slice's {} entries are in its input", next, part.size());
  return {gradient};
}

/// Numbers of entries, cut into groups of which none is empty.
struct Runs {
  int64_t size() const { return std::ssize(splits) - 1; }
  Index operator[](int64_t group) const {
    return Index(entries).subspan(splits[group], splits[group + 1] - splits[group]);
  }

  std::vector<int64_t> entries, splits;
};

/// A sparse tensor's entries, in groups whose indices differ only along some axes.
struct EntryGroups : Runs {
  EntryGroups(const Call &call, std::span<const int64_t> axes, bool keepsAxes) {
    IndexList whole(call[2]);
    SparseIndices all(call[0], call[1].size(), whole.size());
    std::vector<char> isReduced(whole.size());
    for (int64_t axis : axes) {
      if (axis < -whole.size() || axis >= whole.size())
        fail(Fault::Run, "there is no axis {} in a tensor of rank {}", axis, whole.size());
      isReduced[axis < 0 ? axis + whole.size() : axis] = true;
    }
    auto project = [&](Index index, int64_t reduced, std::vector<int64_t> &target) {
      for (size_t axis = 0; axis < index.size(); ++axis)
        if (keepsAxes || !isReduced[axis])
          target.push_back(isReduced[axis] ? reduced : index[axis]);
    };
    project(whole.span(), 1, shape);
    std::vector<int64_t> numbers;
    for (int64_t entry = 0; entry < all.size(); ++entry)
      project(all[entry], 0, numbers);
    Tensor projected = matrixOf(std::move(numbers), all.size(), std::ssize(shape));
    SparseIndices keys = indicesIn(projected);
    entries = keys.order();
    for (int64_t at = 0; at < all.size(); ++at) {
      Index key = keys[entries[at]];
      if (at > 0 && std::ranges::equal(key, keys[entries[at - 1]]))
        continue;
      splits.push_back(at);
      indices.insert(indices.end(), key.begin(), key.end());
    }
    splits.push_back(all.size());
  }

  Shape shape;
  std::vector<int64_t> indices; ///< Of each group, in ascending order.
};

Tensor reduceGroups(const Runs &groups, const Tensor &values, Combination how) {
  Tensor totals;
  withWideType(values.dtype, [&]<typename W>(W) {
    std::vector<W> terms = widened<W>(values), found(groups.size());
    for (int64_t group = 0; W &total : found) {
      Index members = groups[group++];
      total = terms[members[0]];
      for (int64_t entry : members.subspan(1)) {
        if (how == Combination::Sum)
          total += terms[entry];
        else if constexpr (!std::is_same_v<W, Complex>)
          total = std::max(total, terms[entry]);
      }
    }
    totals = narrowed(found, values.dtype, {groups.size()});
  });
  return totals;
}

KernelMaker reduceSparse(Combination how, bool givesSparse) {
  return [=](const Attributes &attributes) {
    return [=, keepsAxes = attributes.flag("keep_dims")](const Call &call) -> Results {
      EntryGroups groups(call, IndexList(call[3]).span(), keepsAxes);
      Tensor totals = reduceGroups(groups, call[1], how);
      int64_t rank = std::ssize(groups.shape);
      Tensor indices = matrixOf(groups.indices, groups.size(), rank);
      if (givesSparse)
        return {indices, totals, indexVector(groups.shape)};
      Tensor dense = Tensor::zeros(totals.dtype, groups.shape);
      RowCopier(totals, dense, 1).scatter(indicesIn(indices).offsetsIn(groups.shape));
      return {dense};
    };
  };
}

/// As in TensorFlow, the results are in the order of their indices, even if the inputs are not.
Results sparseSoftmax(const Call &call) {
  if (call[2].size() < 2)
    fail(Fault::Run, "the tensor has rank {}; expected at least 2", call[2].size());
  SparseIndices indices(call[0], call[1].size(), call[2].size());
  int64_t last = call[2].size() - 1;
  std::vector<int64_t> order = indices.order();
  std::vector<double> values = widened<double>(gatherRows(call[1], order));
  for (size_t start = 0, end = 0; start < order.size(); start = end) {
    while (end < order.size() &&
           std::ranges::equal(indices[order[start]].first(last), indices[order[end]].first(last)))
      ++end;
    std::span row = std::span(values).subspan(start, end - start);
    double top = std::ranges::max(row), total = 0;
    for (double &value : row)
      total += value = std::exp(value - top);
    for (double &value : row)
      value /= total;
  }
  return {narrowed(values, call[1].dtype, call[1].shape)};
}

/// The first parts are larger by one, if the size does not divide evenly.
Kernel splitSparse(const Attributes &attributes) {
  return [parts = attributes.integer("num_split")](const Call &call) {
    IndexList shape(call[3]);
    int64_t axis = scalarOf<int64_t>(call[0]), rank = shape.size();
    if (axis < -rank || axis >= rank)
      fail(Fault::Run, "there is no axis {} in a tensor of rank {}", axis, rank);
    axis += axis < 0 ? rank : 0;
    if (parts < 1 || parts > shape[axis])
      fail(Fault::Run, "cannot split a size of {} into {} parts", shape[axis], parts);
    SparseIndices indices(call[1], call[2].size(), rank);
    std::vector<int64_t> starts;
    for (int64_t part = 0; part <= parts; ++part)
      starts.push_back(shape[axis] / parts * part + std::min(part, shape[axis] % parts));
    std::vector<std::vector<int64_t>> members(parts);
    for (int64_t entry = 0; entry < indices.size(); ++entry) {
      int64_t position = indices[entry][axis];
      if (position < 0 || position >= shape[axis])
        fail(Fault::Run, "the index {} is not in [0, {})", position, shape[axis]);
      members[std::ranges::upper_bound(starts, position) - starts.begin() - 1].push_back(entry);
    }
    Results results(3 * parts);
    for (int64_t part = 0; part < parts; ++part) {
      results[part] = gatherRows(call[1], members[part]);
      std::span numbers = results[part].elements<int64_t>();
      for (size_t at = axis; at < numbers.size(); at += rank)
        numbers[at] -= starts[part];
      results[parts + part] = gatherRows(call[2], members[part]);
      results[2 * parts + part] = call[3].copy();
      results[2 * parts + part].elements<int64_t>()[axis] = starts[part + 1] - starts[part];
    }
    return results;
  };
}

/// How often each value occurs in each row, as a sparse tensor.
struct Counter {
  explicit Counter(const Attributes &attributes)
      : least(attributes.integer("minlength")), most(attributes.integer("maxlength")),
        isBinary(attributes.flag("binary_output")) {}

  /// Value i is in `rows[i]`. With no `rowCount`, the result is a vector.
  Results count(const std::vector<int64_t> &rows, std::optional<int64_t> rowCount,
                const Tensor &values, const Tensor &weights) const {
    IndexList bins(values);
    if (weights.size() > 0 && weights.shape != values.shape)
      fail(Fault::Run, "the weights have shape {}, and the values {}", describe(weights.shape),
           describe(values.shape));
    std::vector<int64_t> counted, indices;
    for (int64_t entry = 0; entry < bins.size(); ++entry) {
      if (bins[entry] < 0 || bins[entry] == INT64_MAX || rows[entry] < 0 ||
          rows[entry] >= rowCount.value_or(1))
        fail(Fault::Run, "there is no bin {} in row {}", bins[entry], rows[entry]);
      if (most < 0 || bins[entry] < most)
        counted.push_back(entry);
    }
    auto keyOf = [&](int64_t entry) { return std::pair(rows[entry], bins[entry]); };
    std::ranges::sort(counted, {}, keyOf);
    Runs runs;
    int64_t width = most < 0 ? std::max<int64_t>(least, 1) : most;
    for (int64_t at = 0; at < std::ssize(counted); ++at) {
      auto [row, bin] = keyOf(counted[at]);
      if (at > 0 && keyOf(counted[at - 1]) == keyOf(counted[at]))
        continue;
      runs.splits.push_back(at);
      if (rowCount)
        indices.push_back(row);
      indices.push_back(bin);
      width = std::max(width, bin + 1);
    }
    runs.splits.push_back(std::ssize(counted));
    runs.entries = std::move(counted);
    std::vector<int64_t> sizes;
    for (int64_t run = 0; run < runs.size(); ++run)
      sizes.push_back(isBinary ? 1 : std::ssize(runs[run]));
    return {indexMatrix(std::move(indices), rowCount ? 2 : 1),
            weights.size() > 0 && !isBinary ? reduceGroups(runs, weights, Combination::Sum)
                                            : narrowed(sizes, weights.dtype, {runs.size()}),
            indexVector(rowCount ? Shape{*rowCount, width} : Shape{width})};
  }

  int64_t least, most;
  bool isBinary;
};

Kernel countDenseValues(const Attributes &attributes) {
  return [counter = Counter(attributes)](const Call &call) {
    std::vector<int64_t> rows(call[0].size());
    bool hasRows = call[0].rank() > 1;
    for (int64_t entry = 0; hasRows && entry < std::ssize(rows); ++entry)
      rows[entry] = entry / call[0].shape[1];
    return counter.count(rows, hasRows ? std::optional(call[0].shape[0]) : std::nullopt, call[0],
                         call[1]);
  };
}

Kernel countSparseValues(const Attributes &attributes) {
  return [counter = Counter(attributes)](const Call &call) {
    IndexList shape(call[2]);
    SparseIndices indices(call[0], call[1].size(), shape.size());
    indices.requireInside(shape.span());
    std::vector<int64_t> rows(indices.size());
    bool hasRows = shape.size() > 1;
    for (int64_t entry = 0; hasRows && entry < indices.size(); ++entry)
      rows[entry] = indices[entry][0];
    return counter.count(rows, hasRows ? std::optional(shape[0]) : std::nullopt, call[1], call[3]);
  };
}

Kernel countRaggedValues(const Attributes &attributes) {
  return [counter = Counter(attributes)](const Call &call) {
    IndexList splits = rowSplits(call[0], call[1].size());
    std::vector<int64_t> rows;
    for (int64_t row = 0; row + 1 < splits.size(); ++row)
      rows.resize(splits[row + 1], row);
    return counter.count(rows, splits.size() - 1, call[1], call[2]);
  };
}

KernelDefs sparseArithmeticKernels() {
  using enum Combination;
  return {
      {"SparseAdd", combine(Sum)},
      {"SparseSparseMaximum", combine(Maximum)},
      {"SparseSparseMinimum", combine(Minimum)},
      {"SparseAddGrad", always(gradientOfSum)},
      {"SparseSliceGrad", always(gradientOfSlice)},
      {"SparseReduceSum", reduceSparse(Sum, /*givesSparse=*/false)},
      {"SparseReduceMax", reduceSparse(Maximum, /*givesSparse=*/false)},
      {"SparseReduceSumSparse", reduceSparse(Sum, /*givesSparse=*/true)},
      {"SparseReduceMaxSparse", reduceSparse(Maximum, /*givesSparse=*/true)},
      {"SparseSoftmax", always(sparseSoftmax)},
      {"SparseSplit", splitSparse},
      {"DenseCountSparseOutput", countDenseValues},
      {"SparseCountSparseOutput", countSparseValues},
      {"RaggedCountSparseOutput", countRaggedValues},
  };
}

const KernelFamily sparseArithmeticFamily(sparseArithmeticKernels);

} // namespace
} // namespace headrace::host
