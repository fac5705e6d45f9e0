// Arithmetic on sparse tensors, and the ops that compare their rows as sets or as sequences.

#include "compiler/frontend/tensorflow/ops/host/Expect.h"
#include "compiler/ir/builder/Indexing.h"

namespace headrace {
namespace {

using format::Relation;

constexpr DType indexType = DType::Int64;

/// The indices, the values and the shape of a sparse result.
SmallVector<HostResult> sparseResult(DType dtype, const Extent &rank, int64_t id = 0) {
  return {
      {indexType, {Extent::found(id), rank}}, {dtype, {Extent::found(id)}}, {indexType, {rank}}};
}

/// The sizes in a dense shape, as far as the compiler sees them. The kernel finds the others.
std::vector<Extent> extentsIn(const Array &shape) {
  std::vector<Extent> extents;
  for (int64_t axis = 0, rank = fixedLength(shape, "the dense shape"); axis < rank; ++axis)
    extents.push_back(firstExtent(sliceAxis(shape, 0, axis, 1), axis));
  return extents;
}

Results givesDense(const TfOp &op, DType dtype, ArrayRef<Extent> extents) {
  return op.onHost(HostResult(dtype, Sizes(), extents));
}

Results combineSparse(const TfOp &op) {
  bool isSum = op.resultCount() == 3;
  requireType(expectSparse(op), isSum ? Numbers : Reals);
  requireSameType(op[1], expectSparse(op, 3));
  if (isSum)
    requireType(expectRank(op, 6, 0), Reals);
  Results results = op.onHost(ArrayRef<HostResult>(sparseResult(op[1].dtype(), op[2].size(0)))
                                  .take_front(op.resultCount()));
  if (isSum)
    results[2] = op[2];
  return results;
}

Results gradientOfSparseSum(const TfOp &op) {
  DType dtype = expectRank(op, 0, 1).dtype();
  for (size_t index : {1, 2, 3})
    op.builder().require(Relation::Equal, expect(op, index, indexType, 2).size(1), op[1].size(1),
                         "its indices have {0} and {1} columns");
  return op.onHost({{dtype, {op[1].size(0)}}, {dtype, {op[2].size(0)}}});
}

Results gradientOfSparseSlice(const TfOp &op) {
  expect(op, 2, indexType, 1);
  expect(op, 3, indexType, 2);
  return op.onHost({{expectRank(op, 0, 1).dtype(), {expect(op, 1, indexType, 2).size(0)}}});
}

Array addToDense(const TfOp &op) {
  Array dense = op[3], values = expectRank(op, 1, 1);
  Array sizes = requireShape(expectIndices(op, 2), Size(dense.rank()), "the sparse tensor's shape");
  Array wanted = sizeVector(op.builder(), sizes.dtype(), dense.shape());
  requireAll(equal(sizes, wanted), "the sparse tensor has the size {0} where the dense one has {1}",
             {sizes, wanted});
  Array indices = requireShape(expectIndices(op, 0), {values.size(0), dense.rank()}, "the indices");
  return reshape(scatter(Function::Add, mergeLeading(dense, dense.rank()),
                         checkedOffsetsOf(indices, dense.shape()), values),
                 dense.shape());
}

/// Each value meets its element of the dense operand, which may be broadcast.
template <Function Combine>
Array withDenseElements(const TfOp &op) {
  GraphBuilder &builder = op.builder();
  Array values = expectSparse(op), dense = op[3];
  Size rank = op[2].size(0), skipped = rank - dense.rank();
  builder.require(Relation::AtMost, dense.rank(), rank,
                  "the dense operand has rank {0}, and the sparse one only {1}");
  Array indices = requireShape(op[0], {values.size(0), rank}, "the indices");
  if (dense.rank() == 0)
    return apply(Combine, {values, dense});
  Array own = sizeVector(builder, indexType, dense.shape());
  Array wanted = sliceAxis(op[2], 0, skipped, dense.rank());
  requireAll(equal(own, wanted) | equal(own, 1), "cannot broadcast the dense size {0} to {1}",
             {own, wanted});
  indices = select(equal(own, 1), 0, sliceAxis(indices, 1, skipped, dense.rank()));
  return apply(Combine, {values, gather(mergeLeading(dense, dense.rank()),
                                        checkedOffsetsOf(indices, dense.shape()), 0)});
}

/// The sizes that a reduction leaves.
std::vector<Extent> reducedExtents(const TfOp &op) {
  std::vector<Extent> whole = extentsIn(op[2]), left;
  SmallVector<bool> isReduced(whole.size());
  for (int64_t axis : op.numbers(3))
    isReduced[Array::normalizeAxis(axis, std::ssize(whole))] = true;
  for (auto [extent, goes] : llvm::zip(whole, isReduced))
    if (!goes || op.flag("keep_dims"))
      left.push_back(goes ? Extent(1) : extent);
  return left;
}

Rewrite sparseReduction(unsigned families) {
  return [families](const TfOp &op) -> Results {
    requireType(expectSparse(op), families);
    expect(op, 3, DType::Int32);
    if (op.resultCount() == 1)
      return givesDense(op, op[1].dtype(), reducedExtents(op));
    Extent rank = op.flag("keep_dims") ? Extent(op[2].size(0)) : Extent::found(1);
    if (op[2].size(0).number() && op.builder().valueOf(op[3].value()))
      rank = std::ssize(reducedExtents(op));
    return op.onHost(sparseResult(op[1].dtype(), rank));
  };
}

Results softmaxOfRows(const TfOp &op) {
  requireType(expectSparse(op), Floats);
  return op.onHost({{op[1].dtype(), op[1].shape()}});
}

Results splitIntoParts(const TfOp &op) {
  expect(op, 0, indexType, 0);
  DType dtype = expectSparse(op, 1).dtype();
  SmallVector<HostResult> results;
  for (size_t kind = 0; kind < 3; ++kind)
    for (int64_t part = 0; part < op.integer("num_split"); ++part)
      results.push_back(sparseResult(dtype, op[3].size(0), part)[kind]);
  return op.onHost(results);
}

Results spreadToNamedRows(const TfOp &op) {
  Array gradient = expectRank(op, 0, notScalar);
  requireType(gradient, Floats);
  expectIndices(op, 2, 1);
  expect(op, 3, DType::Int32, 0);
  HostResult rows(gradient.dtype(), gradient.shape());
  rows.extents[0] = Extent::found(0);
  return op.onHost({rows, {expectIndices(op, 1, 1).dtype(), {Extent::found(0)}}});
}

/// The weights are the last operand.
Results countValues(const TfOp &op, const Extent &rank) {
  Array weights = op[op.operandCount() - 1];
  requireType(weights, Reals);
  return op.onHost(sparseResult(weights.dtype(), rank));
}

Results countDenseValues(const TfOp &op) {
  if (expectIndices(op, 0, notScalar).rank() > 2)
    fail(Fault::Input, "the values have shape {}; expected a vector or a matrix",
         describe(op[0].shape()));
  return countValues(op, op[0].rank());
}

Results countSparseValues(const TfOp &op) {
  expectSparse(op);
  expectIndices(op, 1);
  return countValues(op, max(min(op[2].size(0), 2), 1));
}

Results countRaggedValues(const TfOp &op) {
  expect(op, 0, indexType, 1);
  expectIndices(op, 1, 1);
  return countValues(op, 2);
}

Rewrite setOperation(bool isFirstSparse, bool isSecondSparse) {
  return [=](const TfOp &op) -> Results {
    size_t second = isFirstSparse ? 3 : 1;
    Array values = isFirstSparse ? expectSparse(op) : op[0];
    requireType(values, Ints | Strings);
    requireSameType(values, isSecondSparse ? expectSparse(op, second) : op[second]);
    Results results = op.onHost(
        sparseResult(values.dtype(), isFirstSparse ? op[2].size(0) : Size(values.rank())));
    if (!isFirstSparse && values.rank() > 0) {
      SmallVector<std::optional<Size>> known(values.shape().begin(), values.shape().end());
      known.back().reset();
      results[2] = withKnownSizes(results[2], known);
    }
    return results;
  };
}

/// The sizes of the dense shape at operand 2, without the last.
std::vector<Extent> extentsOfRows(const TfOp &op) {
  std::vector<Extent> extents = extentsIn(op[2]);
  if (extents.size() < 2)
    fail(Fault::Input, "its input has rank {}; expected at least 2", extents.size());
  extents.pop_back();
  return extents;
}

Results setSizes(const TfOp &op) {
  requireType(expectSparse(op), Ints | Strings);
  return givesDense(op, DType::Int32, extentsOfRows(op));
}

Results editDistances(const TfOp &op) {
  requireSameType(expectSparse(op), expectSparse(op, 3));
  std::vector<Extent> extents = extentsOfRows(op);
  for (auto [axis, extent] : llvm::enumerate(extents))
    extent = Extent::found(static_cast<int64_t>(axis));
  return givesDense(op, DType::Float32, extents);
}

Results isotonicRegression(const TfOp &op) {
  requireType(expectRank(op, 0, notScalar), Reals);
  DType dtype = op.dtype("output_dtype");
  if (!isIn(dtype, Floats))
    fail(Fault::Model, "the op does not give {}", nameOf(dtype));
  return op.onHost({{dtype, op[0].shape()}, {DType::Int32, op[0].shape()}});
}

Results ctcLoss(const TfOp &op) {
  Array logits = expect(op, 0, {DType::Float32, DType::Float64}, 3);
  expect(op, 1, indexType, 2);
  expect(op, 2, DType::Int32, 1);
  requireShape(expect(op, 3, DType::Int32), logits.size(1), "sequence_length");
  return op.onHost({{logits.dtype(), {logits.size(1)}}, {logits.dtype(), logits.shape()}});
}

OpDefs sparseArithmeticOps() {
  StringRef both = "a_indices, a_values, a_shape, b_indices, b_values, b_shape -> "
                   "output_indices:int64, output_values:T";
  StringRef toDense = "input_indices, input_values, input_shape, reduction_axes! -> output:T";
  StringRef toSparse = "input_indices, input_values, input_shape, reduction_axes -> "
                       "output_indices:int64, output_values:T, output_shape:int64";
  StringRef spread = "grad, indices, segment_ids, dense_output_dim0 -> output:T, "
                     "sorted_unique_indices:Tidx";
  std::vector<Default> drops = {{"keep_dims", false}}, narrow = {{"Tidx", DType::Int32}};
  std::vector<Default> anyLength = {{"minlength", -1}, {"maxlength", -1}};
  std::vector<Default> validates = {{"validate_indices", true}};
  return {
      {"SparseAdd",
       "a_indices, a_values, a_shape, b_indices, b_values, b_shape, thresh -> sum_indices:int64, "
       "sum_values:T, sum_shape:int64",
       combineSparse},
      {"SparseSparseMaximum", both, combineSparse},
      {"SparseSparseMinimum", both, combineSparse},
      {"SparseAddGrad",
       "backprop_val_grad, a_indices, b_indices, sum_indices -> a_val_grad:T, b_val_grad:T",
       gradientOfSparseSum},
      {"SparseSliceGrad",
       "backprop_val_grad, input_indices, input_start, output_indices -> val_grad:T",
       gradientOfSparseSlice},
      {"SparseReduceSum", toDense, sparseReduction(Numbers), drops},
      {"SparseReduceMax", toDense, sparseReduction(Reals), drops},
      {"SparseReduceSumSparse", toSparse, sparseReduction(Numbers), drops},
      {"SparseReduceMaxSparse", toSparse, sparseReduction(Reals), drops},
      {"SparseSoftmax", "sp_indices, sp_values, sp_shape -> output:T", softmaxOfRows},
      {"SparseSplit",
       "split_dim, indices, values, shape -> output_indices*num_split:int64, "
       "output_values*num_split:T, output_shape*num_split:int64",
       splitIntoParts},
      {"SparseSegmentSumGradV2", spread, spreadToNamedRows, narrow},
      {"SparseSegmentMeanGradV2", spread, spreadToNamedRows, narrow},
      {"SparseSegmentSqrtNGradV2", spread, spreadToNamedRows, narrow},
      {"DenseCountSparseOutput",
       "values, weights -> output_indices:int64, output_values:output_type, "
       "output_dense_shape:int64",
       countDenseValues, anyLength},
      {"SparseCountSparseOutput",
       "indices, values, dense_shape, weights -> output_indices:int64, output_values:output_type, "
       "output_dense_shape:int64",
       countSparseValues, anyLength},
      {"RaggedCountSparseOutput",
       "splits, values, weights -> output_indices:int64, output_values:output_type, "
       "output_dense_shape:int64",
       countRaggedValues, anyLength},

      {"DenseToDenseSetOperation",
       "set1, set2 -> result_indices:int64, result_values:T, result_shape:int64",
       setOperation(false, false), validates},
      {"DenseToSparseSetOperation",
       "set1, set2_indices, set2_values, set2_shape -> result_indices:int64, result_values:T, "
       "result_shape:int64",
       setOperation(false, true), validates},
      {"SparseToSparseSetOperation",
       "set1_indices, set1_values, set1_shape, set2_indices, set2_values, set2_shape -> "
       "result_indices:int64, result_values:T, result_shape:int64",
       setOperation(true, true), validates},
      {"SetSize", "set_indices, set_values, set_shape -> size:int32", setSizes, validates},
      {"EditDistance",
       "hypothesis_indices, hypothesis_values, hypothesis_shape, truth_indices, truth_values, "
       "truth_shape -> output:float32",
       editDistances,
       {{"normalize", true}}},
      {"IsotonicRegression",
       "input -> output:output_dtype, segments:int32",
       isotonicRegression,
       {{"output_dtype", DType::Float32}}},
      {"CTCLoss",
       "inputs, labels_indices, labels_values, sequence_length -> loss:T, gradient:T",
       ctcLoss,
       {{"T", DType::Float32},
        {"preprocess_collapse_repeated", false},
        {"ctc_merge_repeated", true},
        {"ignore_longer_outputs_than_inputs", false}}},
  };
}

OpDefs mixedSparseOps() {
  StringRef ports = "sp_indices, sp_values, sp_shape, dense -> output:T";
  return {{"SparseTensorDenseAdd", "a_indices, a_values, a_shape, b -> output:T", addToDense},
          {"SparseDenseCwiseAdd", ports, withDenseElements<Function::Add>},
          {"SparseDenseCwiseMul", ports, withDenseElements<Function::Mul>},
          {"SparseDenseCwiseDiv", ports, withDenseElements<Function::Div>}};
}

const OpFamily sparseArithmetic(Tier::Host, sparseArithmeticOps),
    mixedSparse(Tier::All, mixedSparseOps);

} // namespace
} // namespace headrace
