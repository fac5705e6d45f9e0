// Ops on sparse tensors. A sparse tensor is passed as three: indices, values and a dense shape.

#include "compiler/frontend/tensorflow/ops/host/Expect.h"
#include "compiler/ir/Meshes.h"
#include "compiler/ir/builder/Indexing.h"

namespace headrace {
namespace {

constexpr DType int64 = DType::Int64;

Results toDense(const TfOp &op) {
  if (expectIndices(op, 0).rank() > 2 || op[2].rank() > 1)
    fail(Fault::Input, "its indices must be at most a matrix, and its values at most a vector");
  fixedLength(expectIndices(op, 1, 1), "the output's shape");
  return op.onHost({{expect(op, 3, op[2].dtype(), 0).dtype(), op.shape(1)}});
}

Results reshapeSparse(const TfOp &op) {
  Size count = expect(op, 0, int64, 2).size(0), rank = expect(op, 2, int64, 1).size(0);
  expect(op, 1, int64, 1);
  Results results = op.onHost({{int64, {count, rank}}, {int64, {rank}}});
  // Later ops can see the sizes that were asked for. The one that is inferred stays in a tensor,
  // since it may be too large for a `Size`.
  SmallVector<Array> sizes;
  for (const Size &size : op.builder().sizesIn(op[2].value()).value_or(Sizes()))
    sizes.push_back(size.isNonNegative() ? sizeVector(op.builder(), int64, size)
                                         : sliceAxis(results[1], 0, std::ssize(sizes), 1));
  if (!sizes.empty())
    results[1] = concat(sizes, 0);
  return results;
}

Results reorder(const TfOp &op) {
  Array values = expectSparse(op);
  return op.onHost({{int64, op[0].shape()}, {values.dtype(), values.shape()}});
}

Rewrite fillEmptyRows(bool isRagged) {
  return [isRagged](const TfOp &op) -> Results {
    HostResult indices(int64, {Extent::found(0)});
    if (expect(op, 0, int64, isRagged ? 1 : 2).rank() == 2)
      indices.extents.emplace_back(op[0].size(1));
    expect(op, 2, int64, isRagged ? 0 : 1);
    DType dtype = expect(op, 3, expectRank(op, 1, 1).dtype(), 0).dtype();
    return op.onHost({indices,
                      {dtype, {Extent::found(0)}},
                      {DType::Bool, {firstExtent(op[2], 1)}},
                      {int64, op[1].shape()}});
  };
}

/// The default's gradient is the sum over the places that no value went to.
Results fillEmptyRowsGradient(const TfOp &op) {
  Array targets = expect(op, 0, int64, 1), gradient = expectRank(op, 1, 1);
  Array filled =
      scatter(Function::Cast, gradient, targets, broadcastTo(gradient.scalar(0), targets.shape()));
  return {gather(gradient, targets, 0), reduce(Function::Add, filled, {0})};
}

/// An op that gives a sparse tensor of its first input's rank.
Results givesSparse(const TfOp &op, DType dtype) {
  Size rank = op[0].size(1);
  return op.onHost(
      {{int64, {Extent::found(0), rank}}, {dtype, {Extent::found(0)}}, {int64, {rank}}});
}

Results sliceSparse(const TfOp &op) {
  expect(op, 3, int64, 1);
  expect(op, 4, int64, 1);
  return givesSparse(op, expectSparse(op).dtype());
}

Results concatSparse(const TfOp &op) {
  size_t parts = std::max<size_t>(op.operandCount() / 3, 1);
  expectOperandCount(op, 3 * parts);
  for (size_t part = 0; part < parts; ++part)
    requireSameType(expectSparse(op, part, parts), op[parts]);
  return givesSparse(op, op[parts].dtype());
}

/// A host kernel needs its operands whole, so on a mesh a table's rows are picked by a gather.
bool isOnMesh(const TfOp &op) { return !meshesOf(op.source()).empty(); }

/// The segment ops and their gradients. A fourth operand is the result's number of rows.
Rewrite segments(unsigned families) {
  return [families](const TfOp &op) -> Results {
    Array data = expectRank(op, 0, notScalar);
    requireType(data, families);
    expectIndices(op, 1, 1);
    expectIndices(op, 2, 1);
    HostResult result(data.dtype(), data.shape());
    result.extents[0] =
        op.operandCount() > 3 ? firstExtent(expectIndices(op, 3, 0), 0) : Extent::found(0);
    if (!isOnMesh(op) || tf::nameOf(op.source()).ends_with("Grad"))
      return op.onHost(result);
    SmallVector<Array> inputs = op.operands();
    inputs[0] = gather(data, op[1], 0);
    inputs[1] = iota(op.builder(), op[1].dtype(), op[1].size(0));
    return callHost(op.builder(), tf::nameOf(op.source()), inputs, {}, result);
  };
}

Array conjugateIf(bool wanted, const Array &x) {
  return wanted && isIn(x.dtype(), Complexes) ? apply(Function::Conj, {x}) : x;
}

/// Adds each value times a row of `dense` to a row of the result. `rowAxis` is the sparse matrix's.
Array multiplyByRows(const Array &indices, const Array &values, const Array &shape,
                     const Array &dense, int64_t rowAxis) {
  GraphBuilder &builder = dense.builder();
  Size count = values.size(0);
  Array pairs = requireShape(indices, {count, 2}, "the indices");
  auto along = [&](int64_t axis) { return reshape(sliceAxis(pairs, 1, axis, 1), count); };
  Sizes sizes = builder.readSizes(shape.value());
  builder.require(format::Relation::AtMost, 0, sizes[rowAxis], "the sparse matrix has {1} rows");
  builder.require(format::Relation::Equal, sizes[1 - rowAxis], dense.size(0),
                  "cannot multiply the matrices: sizes {0} and {1} differ");
  Array terms = gather(dense, along(1 - rowAxis), 0) * reshape(values, {count, 1});
  return scatter(Function::Add, zeros(builder, dense.dtype(), {sizes[rowAxis], dense.size(1)}),
                 along(rowAxis), terms);
}

Results multiply(const TfOp &op) {
  Array values = expectRank(op, 1, 1), dense = expect(op, 3, values.dtype(), 2);
  requireType(values, Numbers);
  Array shape = requireShape(expect(op, 2, int64, 1), {2}, "the sparse matrix's shape");
  bool isAdjoint = op.flag("adjoint_a");
  if (op.flag("adjoint_b"))
    dense = conjugateIf(true, transpose(dense, {1, 0}));
  if (isOnMesh(op))
    return multiplyByRows(expectIndices(op, 0, 2), conjugateIf(isAdjoint, values), shape, dense,
                          isAdjoint ? 1 : 0);
  Extent rows = firstExtent(sliceAxis(shape, 0, isAdjoint ? 1 : 0, 1), 0);
  return callHost(op.builder(), "SparseTensorDenseMatMul",
                  {expectIndices(op, 0, 2), conjugateIf(isAdjoint, values), shape, dense},
                  {{"adjoint_a", op.attribute("adjoint_a")}},
                  {{dense.dtype(), {rows, dense.size(1)}}});
}

Results countSparse(const TfOp &op) {
  expectSparse(op);
  expectIndices(op, 1);
  requireType(op[4], Numbers);
  HostResult counts(op[4].dtype(), {firstExtent(expectIndices(op, 3, 0), 0)});
  if (fixedLength(op[2], "the dense shape") > 1)
    counts.extents.insert(counts.extents.begin(), firstExtent(op[2], 1));
  return op.onHost(counts);
}

/// Checks `sparse` sparse matrices from operand `first` on, and the dense ones from there to `end`.
/// Gives the number of rows, as the last of them has it.
Extent expectColumns(const TfOp &op, size_t first, int64_t sparse, size_t end) {
  if (sparse < 0 || sparse > static_cast<int64_t>(end) || first + 3 * sparse > end)
    fail(Fault::Model, "it has too few inputs for {} sparse tensors", sparse);
  Extent rows = Extent::found(1);
  for (size_t index = first; index < first + sparse; ++index) {
    expectSparse(op, index, sparse);
    expect(op, index + sparse, {int64, DType::String});
    rows = firstExtent(op[index + 2 * sparse], 1);
  }
  for (size_t index = first + 3 * sparse; index < end; ++index)
    rows = expect(op, index, {int64, DType::String}, 2).size(0);
  return rows;
}

/// The last `options` operands are not columns.
Results crossSparse(const TfOp &op, size_t options, DType dtype) {
  Extent rows = expectColumns(op, 0, op.integer("N"), op.operands(0, options).size());
  Results results =
      op.onHost({{int64, {Extent::found(0), 2}}, {dtype, {Extent::found(0)}}, {int64, {2}}});
  results[2] = withKnownSizes(results[2], {rows.known, std::nullopt});
  return results;
}

DType crossedType(const TfOp &op) { return op.flag("hashed_output") ? int64 : DType::String; }

Results plainCross(const TfOp &op) { return crossSparse(op, 0, crossedType(op)); }

Results separatedCross(const TfOp &op) {
  expectStrings(op, op.operandCount() - 1, 0);
  return crossSparse(op, 1, DType::String);
}

Results saltedCross(const TfOp &op) {
  size_t end = op.operandCount();
  expect(op, end - 3, int64, 0);
  expect(op, end - 2, DType::Bool, 0);
  expect(op, end - 1, int64);
  return crossSparse(op, 3, int64);
}

Results raggedCross(const TfOp &op) {
  StringRef order = op.text("input_order");
  if (order.empty() || order.find_first_not_of("RSD") != StringRef::npos)
    fail(Fault::Model, "its input_order is '{}'; expected R, S or D for each input", order.str());
  size_t ragged = order.count('R'), sparse = order.count('S');
  expectOperandCount(op, 2 * ragged + 3 * sparse + order.count('D'));
  Extent splits = expectColumns(op, 2 * ragged, sparse, op.operandCount());
  if (splits.known)
    *splits.known += 1;
  for (size_t index = 0; index < ragged; ++index) {
    expect(op, index, {int64, DType::String}, 1);
    splits = expectIndices(op, ragged + index, 1).size(0);
  }
  return op.onHost({{crossedType(op), {Extent::found(0)}},
                    {indexTypeAttribute(op, "out_row_splits_type"), {splits}}});
}

OpDefs sparseOps() {
  StringRef pooled = "data, indices, segment_ids -> output:T";
  StringRef counted = "data, indices, segment_ids, num_segments -> output:T";
  StringRef spread = "grad, indices, segment_ids, output_dim0 -> output:T";
  return {
      {"SparseToDense",
       "sparse_indices, output_shape, sparse_values, default_value -> dense:T",
       toDense,
       {{"validate_indices", true}}},
      {"SparseReshape",
       "input_indices, input_shape, new_shape -> output_indices:int64, output_shape:int64",
       reshapeSparse},
      {"SparseReorder",
       "input_indices, input_values, input_shape -> output_indices:int64, output_values:T",
       reorder},
      {"SparseFillEmptyRows",
       "indices, values, dense_shape, default_value -> output_indices:int64, output_values:T, "
       "empty_row_indicator:bool, reverse_index_map:int64",
       fillEmptyRows(false)},
      {"RaggedFillEmptyRows",
       "value_rowids, values, nrows, default_value -> output_value_rowids:int64, output_values:T, "
       "empty_row_indicator:bool, reverse_index_map:int64",
       fillEmptyRows(true)},
      {"SparseSlice",
       "indices, values, shape, start, size -> output_indices:int64, output_values:T, "
       "output_shape:int64",
       sliceSparse},
      {"SparseConcat", "parts* -> output_indices:int64, output_values:T, output_shape:int64",
       concatSparse},

      {"SparseSegmentSum", pooled, segments(Reals)},
      {"SparseSegmentMean", pooled, segments(Floats)},
      {"SparseSegmentSqrtN", pooled, segments(Floats)},
      {"SparseSegmentSumWithNumSegments", counted, segments(Reals)},
      {"SparseSegmentMeanWithNumSegments", counted, segments(Floats)},
      {"SparseSegmentSqrtNWithNumSegments", counted, segments(Floats)},
      {"SparseSegmentSumGrad", spread, segments(Floats)},
      {"SparseSegmentMeanGrad", spread, segments(Floats)},
      {"SparseSegmentSqrtNGrad", spread, segments(Floats)},
      {"SparseTensorDenseMatMul",
       "a_indices, a_values, a_shape, b -> product:T",
       multiply,
       {{"adjoint_a", false}, {"adjoint_b", false}}},
      {"SparseBincount",
       "indices, values, dense_shape, size, weights -> output:T",
       countSparse,
       {{"binary_output", false}}},

      {"SparseCross",
       "columns* -> output_indices:int64, output_values:out_type, output_shape:int64", plainCross},
      {"SparseCrossV2",
       "columns*, sep -> output_indices:int64, output_values:string, output_shape:int64",
       separatedCross},
      {"SparseCrossHashed",
       "columns*, num_buckets, strong_hash, salt -> output_indices:int64, output_values:int64, "
       "output_shape:int64",
       saltedCross},
      {"RaggedCross",
       "columns* -> output_values:out_values_type, output_row_splits:out_row_splits_type",
       raggedCross},
  };
}

OpDefs compiledSparseOps() {
  return {
      {"SparseFillEmptyRowsGrad", "reverse_index_map, grad_values -> d_values:T, d_default_value:T",
       fillEmptyRowsGradient},
      {"RaggedFillEmptyRowsGrad", "reverse_index_map, grad_values -> d_values:T, d_default_value:T",
       fillEmptyRowsGradient},
  };
}

const OpFamily sparseFamily(Tier::Host, sparseOps), compiledSparse(Tier::All, compiledSparseOps);

} // namespace
} // namespace headrace
