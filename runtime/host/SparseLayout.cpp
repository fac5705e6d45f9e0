// Ops that move the values of sparse tensors, of any element type.

#include "runtime/host/Simple.h"
#include "runtime/host/SparseTensor.h"

namespace headrace::host {
namespace {

/// The element count of a sparse tensor's dense shape, which may exceed `elementCount`'s limit.
int64_t denseCount(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(count, size, &count))
      fail(Fault::Run, "no sparse tensor can have the shape [{}]", fmt::join(shape, ", "));
  return count;
}

int64_t offsetOf(std::span<const int64_t> index, std::span<const int64_t> shape) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    offset = offset * shape[axis] + index[axis];
  return offset;
}

Kernel toDense(const Attributes &attributes) {
  return [checksOrder = attributes.flag("validate_indices")](const Call &call) {
    IndexList shape(call[1]);
    const Tensor &values = call[2];
    bool isShared = values.rank() == 0;
    int64_t count = !isShared ? values.size() : call[0].rank() ? call[0].shape[0] : 1;
    SparseIndices indices(call[0], count, shape.size());
    Tensor dense = Tensor::allocate(values.dtype, {shape.begin(), shape.end()});
    std::vector<int64_t> offsets = indices.offsetsIn(shape.span());
    if (auto before =
            checksOrder ? std::ranges::adjacent_find(offsets, std::greater_equal()) : offsets.end();
        before != offsets.end())
      fail(Fault::Run, "the index [{}] is repeated or out of order",
           fmt::join(indices[before - offsets.begin() + 1], ", "));
    RowCopier(call[3], dense, 1).repeat(0, dense.size());
    RowCopier copy(values, dense, 1);
    if (isShared)
      for (int64_t offset : offsets)
        copy(0, offset);
    else
      copy.scatter(offsets);
    return std::vector{dense};
  };
}

std::vector<Tensor> reshape(const Call &call) {
  std::span<const int64_t> from = call[1].elements<int64_t>(), asked = call[2].elements<int64_t>();
  SparseIndices indices(call[0], call[0].shape[0], std::ssize(from));
  Shape to(asked.begin(), asked.end());
  int64_t count = denseCount(from);
  auto open = std::ranges::find(to, unknownSize);
  if (open != to.end()) {
    *open = 1;
    int64_t others = denseCount(to);
    *open = others ? count / others : unknownSize;
  }
  if (denseCount(to) != count ||
      (count == 0 && indices.size() > 0 && !std::ranges::equal(from, to)))
    fail(Fault::Run, "a sparse tensor of shape {} cannot take the shape {}", describe(from),
         describe(asked));
  if (std::ranges::equal(from, to))
    return {call[0], call[1]};
  Tensor moved = Tensor::allocate(DType::Int64, {indices.size(), std::ssize(to)});
  for (int64_t row = 0; row < indices.size() && !to.empty(); ++row) {
    int64_t *index = static_cast<int64_t *>(moved.data) + row * to.size();
    int64_t offset = offsetOf(indices[row], from);
    for (size_t axis = to.size() - 1; axis > 0; --axis) {
      index[axis] = offset % to[axis];
      offset /= to[axis];
    }
    index[0] = offset;
  }
  return {moved, indexVector(std::move(to))};
}

std::vector<Tensor> inOrder(const Tensor &indices, const Tensor &values, int64_t rank) {
  std::vector<int64_t> order = SparseIndices(indices, values.size(), rank).order();
  return {gatherRows(indices, order), gatherRows(values, order)};
}

std::vector<Tensor> reorder(const Call &call) { return inOrder(call[0], call[1], call[2].size()); }

/// The indices are a matrix, or for a ragged tensor a vector of rows.
std::vector<Tensor> fillEmptyRows(const Call &call) {
  const Tensor &indices = call[0], &values = call[1];
  int64_t rank = call[2].size();
  if (rank == 0)
    fail(Fault::Run, "a sparse scalar has no rows");
  int64_t count = SparseIndices(indices, values.size(), rank).size();
  int64_t rows = scalarOf<int64_t>(call[2]);
  RowGroups groups(indices.elements<int64_t>(), rank, rows);

  Tensor isEmpty = Tensor::allocate(DType::Bool, {rows});
  std::span<bool> flags = isEmpty.elements<bool>();
  for (int64_t row = 0; row < rows; ++row)
    flags[row] = groups.splits[row] == groups.splits[row + 1];
  int64_t total = count + std::ranges::count(flags, true);

  Tensor newIndices = Tensor::zeros(DType::Int64, withRows(total, indices.shape));
  Tensor newValues = Tensor::allocate(values.dtype, {total});
  std::vector<int64_t> targets(count);
  RowCopier copyIndex(indices, newIndices), copyValue(values, newValues);
  RowCopier copyDefault(call[3], newValues, 1);
  for (int64_t row = 0, target = 0; row < rows; ++row) {
    if (flags[row]) {
      static_cast<int64_t *>(newIndices.data)[target * rank] = row;
      copyDefault(0, target++);
    }
    for (int64_t at = groups.splits[row]; at < groups.splits[row + 1]; ++at) {
      int64_t entry = groups.entries[at];
      copyIndex(entry, target);
      copyValue(entry, target);
      targets[entry] = target++;
    }
  }
  return {newIndices, newValues, isEmpty, indexVector(std::move(targets))};
}

/// For each number below the second input, whether the first holds it.
/// Only files of format 1 call this.
std::vector<Tensor> markIndices(const Call &call) {
  Tensor marks = Tensor::zeros(DType::Bool, {scalarOf<int64_t>(call[1])});
  for (int64_t index : call[0].elements<int64_t>()) {
    if (index < 0 || index >= marks.shape[0])
      fail(Fault::Run, "the index {} is not in [0, {})", index, marks.shape[0]);
    static_cast<bool *>(marks.data)[index] = true;
  }
  return {marks};
}

std::vector<Tensor> slice(const Call &call) {
  IndexList shape(call[2]), starts(call[3]), sizes(call[4]);
  int64_t rank = shape.size();
  if (starts.size() != rank || sizes.size() != rank)
    fail(Fault::Run, "the slice has {} starts and {} sizes for a rank of {}", starts.size(),
         sizes.size(), rank);
  SparseIndices indices(call[0], call[1].size(), rank);
  Shape part;
  for (int64_t axis = 0; axis < rank; ++axis)
    part.push_back(std::max<int64_t>(std::min(sizes[axis], shape[axis] - starts[axis]), 0));
  std::vector<int64_t> kept;
  for (int64_t row = 0; row < indices.size(); ++row) {
    bool isInside = true;
    for (int64_t axis = 0; int64_t index : indices[row]) {
      isInside &= index >= starts[axis] && index < starts[axis] + sizes[axis];
      ++axis;
    }
    if (isInside)
      kept.push_back(row);
  }
  Tensor moved = gatherRows(call[0], kept);
  for (int64_t at = 0; int64_t &index : moved.elements<int64_t>())
    index -= starts[at++ % rank];
  return {moved, gatherRows(call[1], kept), indexVector(std::move(part))};
}

/// The inputs are all indices, then all values, then all shapes.
Kernel concatenate(const Attributes &attributes) {
  return [given = attributes.integer("concat_dim")](const Call &call) {
    size_t parts = call.inputs.size() / 3;
    IndexList first(call[2 * parts]);
    int64_t rank = first.size(), axis = given < 0 ? given + rank : given, count = 0;
    if (axis < 0 || axis >= rank)
      fail(Fault::Run, "sparse tensors of rank {} have no axis {}", rank, given);
    for (size_t part = 0; part < parts; ++part)
      count += SparseIndices(call[part], call[parts + part].size(), rank).size();

    Tensor indices = Tensor::allocate(DType::Int64, {count, rank});
    Tensor values = Tensor::allocate(call[parts].dtype, {count});
    Shape shape(first.begin(), first.end());
    int64_t row = 0, offset = 0;
    for (size_t part = 0; part < parts; ++part) {
      IndexList own(call[2 * parts + part]);
      shape[axis] = own.size() == rank ? own[axis] : 0;
      if (!std::ranges::equal(own, shape))
        fail(Fault::Run, "sparse tensors of shapes {} and {} cannot be joined on axis {}",
             describe(first.span()), describe(own.span()), axis);
      int64_t rows = call[part].shape[0];
      RowCopier(call[part], indices)(0, row, rows);
      RowCopier(call[parts + part], values)(0, row, rows);
      for (; rows > 0; --rows)
        static_cast<int64_t *>(indices.data)[row++ * rank + axis] += offset;
      offset += own[axis];
    }
    shape[axis] = offset;
    std::vector<Tensor> results = inOrder(indices, values, rank);
    results.push_back(indexVector(std::move(shape)));
    return results;
  };
}

KernelDefs sparseLayoutKernels() {
  return {
      {"SparseToDense", toDense},
      {"SparseReshape", always(reshape)},
      {"SparseReorder", always(reorder)},
      {"SparseFillEmptyRows", always(fillEmptyRows)},
      {"RaggedFillEmptyRows", always(fillEmptyRows)},
      {"MarkIndices", always(markIndices)},
      {"SparseSlice", always(slice)},
      {"SparseConcat", concatenate},
  };
}

const KernelFamily sparseLayoutFamily(sparseLayoutKernels);

} // namespace
} // namespace headrace::host
