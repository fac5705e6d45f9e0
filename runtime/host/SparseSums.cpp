// Sums over sparse and ragged tensors. Each adds multiples of one matrix's rows to another's.

#include "runtime/evaluator/Wide.h"
#include "runtime/host/Simple.h"
#include "runtime/host/SparseTensor.h"

namespace headrace::host {
namespace {

Tensor converted(const Tensor &tensor, DType dtype) {
  if (tensor.dtype == dtype)
    return tensor;
  Tensor result = Tensor::allocate(dtype, tensor.shape);
  withWideType(tensor.dtype, [&]<typename W>(W) { narrow<W>(widened<W>(tensor), result); });
  return result;
}

/// Calls `visit` with a zero of the type in which `dtype` is summed, and that type.
template <typename Visit>
void withSumType(DType dtype, Visit visit) {
  if (dtype == DType::Float64)
    visit(0.0, dtype);
  else if (isIn(dtype, Floats))
    visit(0.0f, DType::Float32);
  else if (isIn(dtype, Complexes))
    visit(Complex(), DType::Complex128);
  else
    visit(int64_t{}, DType::Int64);
}

/// For each i: row `to[i]` of the result += `factors[i]` * row `from[i]` of `source`.
struct RowSums {
  std::span<const int64_t> from, to;
  const Tensor *factors = nullptr; ///< All are 1 if there are none.

  Tensor of(const Tensor &source, int64_t rows) const {
    requireBelow(from, source.shape[0]);
    requireBelow(to, rows);
    Tensor result;
    withSumType(source.dtype, [&]<typename T>(T, DType sumType) {
      Tensor terms = converted(source, sumType),
             scales = factors ? converted(*factors, sumType) : Tensor();
      auto addAs = [&]<typename Sum>(Sum, DType resultType) {
        result = Tensor::zeros(resultType, withRows(rows, source.shape));
        add(static_cast<const T *>(terms.data), static_cast<const T *>(scales.data),
            rowWidth(source), static_cast<Sum *>(result.data));
      };
      if constexpr (std::is_same_v<T, float>)
        if (hasLongSum(rows))
          return addAs(0.0, DType::Float64);
      addAs(T(), sumType);
    });
    return converted(result, source.dtype);
  }

private:
  static void requireBelow(std::span<const int64_t> indices, int64_t limit) {
    for (int64_t index : indices)
      if (index < 0 || index >= limit)
        fail(Fault::Run, "the index {} is not in [0, {})", index, limit);
  }

  /// Whether a row has so many terms that a float32 sum would drift.
  bool hasLongSum(int64_t rows) const {
    constexpr uint8_t mostTerms = 128;
    if (to.size() <= mostTerms)
      return false;
    std::vector<uint8_t> terms(rows);
    return std::ranges::any_of(to, [&](int64_t row) { return ++terms[row] > mostTerms; });
  }

  template <typename T, typename Sum>
  void add(const T *terms, const T *scales, int64_t width, Sum *sums) const {
    for (size_t index = 0; index < from.size(); ++index) {
      const T *__restrict term = terms + from[index] * width;
      Sum *__restrict sum = sums + to[index] * width;
      T scale = scales ? scales[index] : T(1);
      for (int64_t column = 0; column < width; ++column)
        sum[column] += scale * term[column];
    }
  }
};

enum class Pooling : uint8_t { Sum, Mean, SqrtN };

/// For each entry, what its segment's sum is multiplied by.
Tensor poolingFactors(const IndexList &segments, int64_t segmentCount, Pooling pooling) {
  RowGroups groups(segments.span(), 1, segmentCount);
  Tensor factors = Tensor::allocate(DType::Float64, {segments.size()});
  for (int64_t index = 0; double &factor : factors.elements<double>()) {
    int64_t segment = segments[index++];
    auto count = static_cast<double>(groups.splits[segment + 1] - groups.splits[segment]);
    factor = 1 / (pooling == Pooling::Mean ? count : std::sqrt(count));
  }
  return factors;
}

void requireSameLength(const IndexList &indices, const IndexList &segments) {
  if (indices.size() != segments.size())
    fail(Fault::Run, "it has {} indices and {} segment ids", indices.size(), segments.size());
}

/// The inputs are the data, the indices, their segments and perhaps the number of segments.
template <Pooling Kind>
std::vector<Tensor> poolSegments(const Call &call) {
  IndexList indices(call[1]), segments(call[2]);
  requireSameLength(indices, segments);
  if (auto late = std::ranges::is_sorted_until(segments); late != segments.end())
    fail(Fault::Run, "the segment ids do not ascend: {} comes after {}", late[0], late[-1]);
  int64_t rows = call.inputs.size() > 3 ? IndexList(call[3])[0]
                 : segments.size()      ? segments.span().back() + 1
                                        : 0;
  Tensor factors = Kind == Pooling::Sum ? Tensor() : poolingFactors(segments, rows, Kind);
  return {RowSums{indices.span(), segments.span(), Kind == Pooling::Sum ? nullptr : &factors}.of(
      call[0], rows)};
}

template <Pooling Kind>
std::vector<Tensor> spreadSegments(const Call &call) {
  IndexList indices(call[1]), segments(call[2]);
  requireSameLength(indices, segments);
  Tensor factors =
      Kind == Pooling::Sum ? Tensor() : poolingFactors(segments, call[0].shape[0], Kind);
  return {RowSums{segments.span(), indices.span(), Kind == Pooling::Sum ? nullptr : &factors}.of(
      call[0], IndexList(call[3])[0])};
}

/// As `spreadSegments`, but it gives only the rows that an index names, and those indices.
template <Pooling Kind>
std::vector<Tensor> spreadToNamedRows(const Call &call) {
  IndexList indices(call[1]);
  std::vector<int64_t> named(indices.begin(), indices.end()), places;
  std::ranges::sort(named);
  named.erase(std::ranges::unique(named).begin(), named.end());
  for (int64_t rows = IndexList(call[3])[0]; int64_t index : indices) {
    if (index < 0 || index >= rows)
      fail(Fault::Run, "the index {} is not in [0, {})", index, rows);
    places.push_back(std::ranges::lower_bound(named, index) - named.begin());
  }
  std::array inputs = {call[0], indexVector(std::move(places)), call[2],
                       indexVector({std::ssize(named)})};
  Tensor sums = spreadSegments<Kind>({inputs, call.tables})[0];
  return {sums, indexVector(std::move(named), call[1].dtype)};
}

/// The compiler has dealt with the adjoint of the dense operand, and conjugated the values.
Kernel multiply(const Attributes &attributes) {
  return [inner = attributes.flag("adjoint_a") ? 0 : 1](const Call &call) {
    IndexList shape(call[2]);
    const Tensor &dense = call[3];
    if (shape.size() != 2 || shape[inner] != dense.shape[0])
      fail(Fault::Run, "a sparse matrix of shape {} does not fit a dense one with {} rows",
           describe(shape.span()), dense.shape[0]);
    SparseIndices indices(call[0], call[1].size(), 2);
    std::vector<int64_t> from(indices.size()), to(indices.size());
    for (int64_t entry = 0; entry < indices.size(); ++entry) {
      from[entry] = indices[entry][inner];
      to[entry] = indices[entry][1 - inner];
    }
    return std::vector{RowSums{from, to, &call[1]}.of(dense, shape[1 - inner])};
  };
}

/// `values`, `size` and `weights` as a [rowCount, size] matrix of counts. Value i is in `rows[i]`.
Tensor countInBins(std::span<const int64_t> rows, int64_t rowCount, const Tensor &values,
                   const Tensor &size, const Tensor &weights, bool isBinary) {
  IndexList bins(values);
  Shape shape = {rowCount, IndexList(size)[0]};
  int64_t total = elementCount(shape);
  bool isWeighted = weights.size() > 0 && !isBinary;
  if (isWeighted && weights.size() != bins.size())
    fail(Fault::Run, "it has {} weights for {} values", weights.size(), bins.size());
  auto forEachCounted = [&](auto visit) {
    for (int64_t index = 0; index < bins.size(); ++index) {
      if (bins[index] < 0 || rows[index] < 0 || rows[index] >= rowCount)
        fail(Fault::Run, "there is no bin {} in row {}", bins[index], rows[index]);
      if (bins[index] < shape[1])
        visit(index, rows[index] * shape[1] + bins[index]);
    }
  };
  Tensor counts;
  if (isWeighted) {
    std::vector<int64_t> from, to;
    forEachCounted([&](int64_t index, int64_t bin) {
      from.push_back(index);
      to.push_back(bin);
    });
    counts = RowSums{from, to}.of({weights.dtype, {weights.size()}, weights.data}, total);
  } else {
    constexpr int64_t exactInFloat32 = 1 << 24;
    withSumType(bins.size() <= exactInFloat32 ? weights.dtype : DType::Int64,
                [&]<typename T>(T, DType sumType) {
                  counts = Tensor::zeros(sumType, {total});
                  auto *sums = static_cast<T *>(counts.data);
                  forEachCounted([&](int64_t, int64_t bin) {
                    sums[bin] = isBinary ? T(1) : sums[bin] + T(1);
                  });
                });
    counts = converted(counts, weights.dtype);
  }
  counts.shape = shape;
  return counts;
}

Kernel countRagged(const Attributes &attributes) {
  return [isBinary = attributes.flag("binary_output")](const Call &call) {
    IndexList splits = rowSplits(call[0], call[1].size());
    std::vector<int64_t> rows;
    for (int64_t row = 0; row + 1 < splits.size(); ++row)
      rows.resize(splits[row + 1], row);
    return std::vector{countInBins(rows, splits.size() - 1, call[1], call[2], call[3], isBinary)};
  };
}

Kernel countSparse(const Attributes &attributes) {
  return [isBinary = attributes.flag("binary_output")](const Call &call) {
    IndexList shape(call[2]);
    SparseIndices indices(call[0], call[1].size(), shape.size());
    bool hasRows = shape.size() > 1;
    if (hasRows)
      indices.requireInside(shape.span());
    std::vector<int64_t> rows(indices.size());
    for (int64_t entry = 0; hasRows && entry < indices.size(); ++entry)
      rows[entry] = indices[entry][0];
    Tensor counts = countInBins(rows, hasRows ? shape[0] : 1, call[1], call[3], call[4], isBinary);
    if (!hasRows)
      counts.shape = {counts.shape[1]};
    return std::vector{counts};
  };
}

KernelDefs sparseSumKernels() {
  using enum Pooling;
  return {
      {"SparseSegmentSum", always(poolSegments<Sum>)},
      {"SparseSegmentMean", always(poolSegments<Mean>)},
      {"SparseSegmentSqrtN", always(poolSegments<SqrtN>)},
      {"SparseSegmentSumWithNumSegments", always(poolSegments<Sum>)},
      {"SparseSegmentMeanWithNumSegments", always(poolSegments<Mean>)},
      {"SparseSegmentSqrtNWithNumSegments", always(poolSegments<SqrtN>)},
      {"SparseSegmentSumGrad", always(spreadSegments<Sum>)},
      {"SparseSegmentMeanGrad", always(spreadSegments<Mean>)},
      {"SparseSegmentSqrtNGrad", always(spreadSegments<SqrtN>)},
      {"SparseSegmentSumGradV2", always(spreadToNamedRows<Sum>)},
      {"SparseSegmentMeanGradV2", always(spreadToNamedRows<Mean>)},
      {"SparseSegmentSqrtNGradV2", always(spreadToNamedRows<SqrtN>)},
      {"SparseTensorDenseMatMul", multiply},
      {"RaggedBincount", countRagged},
      {"SparseBincount", countSparse},
  };
}

const KernelFamily sparseSumFamily(sparseSumKernels);

} // namespace
} // namespace headrace::host
