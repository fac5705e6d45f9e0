// Ops on ragged tensors. A ragged tensor is passed as the row splits of each level, and then the
// values.

#include "compiler/frontend/tensorflow/ops/host/Expect.h"

namespace headrace {
namespace {

/// Checks the ragged tensor with `levels` levels that comes first, and gives its values.
Array expectRagged(const TfOp &op, size_t levels) {
  for (size_t level = 0; level < levels; ++level)
    expectIndices(op, level, 1);
  return expectRank(op, levels, levels > 0 ? notScalar : anyRank);
}

Size rowCountOf(const Array &splits) { return max(splits.size(0) - 1, 0); }

Results raggedToDense(const TfOp &op) {
  SmallVector<StringRef> kinds = op.texts("row_partition_types");
  expectOperandCount(op, 3 + kinds.size());
  bool hasRowCount = kinds.size() > 1 && kinds[0] == "FIRST_DIM_SIZE";
  if (kinds.empty() || !(hasRowCount || kinds[0] == "ROW_SPLITS"))
    fail(Fault::Model, "its row partitions do not give the number of rows");
  Array first = expectIndices(op, 3, hasRowCount ? 0 : 1), values = expectRank(op, 1, notScalar);
  HostResult dense(values.dtype(), {hasRowCount ? firstExtent(first, 0) : rowCountOf(first)});
  for (size_t index = hasRowCount; index < kinds.size(); ++index) {
    if (kinds[index] != "ROW_SPLITS" && kinds[index] != "VALUE_ROWIDS")
      fail(Fault::Model, "it has a row partition of the kind '{}'", kinds[index].str());
    expectIndices(op, 3 + index, 1);
    dense.extents.push_back(Extent::found(index + 1));
  }
  if (expectIndices(op, 0).rank() > 0) {
    std::optional<Sizes> asked = op.builder().sizesIn(op[0].value());
    for (size_t axis = 0; axis < dense.extents.size(); ++axis)
      if (asked && axis < asked->size() && (*asked)[axis].isNonNegative())
        dense.extents[axis] = (*asked)[axis];
      else if (axis == 0 && !(asked && !asked->empty() && asked->front() == unknownSize))
        dense.extents[0] = Extent::found(0);
  }
  Sizes inner(ArrayRef(values.shape()).drop_front());
  llvm::append_range(dense.extents, inner);

  SmallVector<Array> inputs = op.operands();
  if (expect(op, 2, values.dtype()).elementCount() != 1)
    inputs[2] = requireShape(broadcastTo(op[2], broadcastShape(op.builder(), op[2].shape(), inner)),
                             inner, "the default");
  return callHost(op.builder(), "RaggedTensorToTensor", inputs,
                  {{"row_partition_types", op.attribute("row_partition_types")}}, dense);
}

Results toSparse(const TfOp &op) {
  int64_t levels = std::ssize(op.operands(0, 1));
  Array values = expectRagged(op, levels);
  int64_t rank = levels + values.rank();
  Results results = op.onHost({{DType::Int64, {values.elementCount(), rank}},
                               {values.dtype(), {values.elementCount()}},
                               {DType::Int64, {rank}}});
  SmallVector<std::optional<Size>> known(levels + 1);
  known[0] = rowCountOf(op[0]);
  llvm::append_range(known, ArrayRef(values.shape()).drop_front());
  results[2] = withKnownSizes(results[2], known);
  return results;
}

Results ranges(const TfOp &op) {
  using enum DType;
  DType dtype = expect(op, 0, {Float32, Float64, Int32, Int64}).dtype();
  Size rows = 1;
  for (size_t index = 0; index < 3; ++index)
    if (expect(op, index, dtype).rank() > 0)
      rows = expectRank(op, index, 1).size(0);
  return op.onHost({{indexTypeAttribute(op, "Tsplits"), {rows + 1}}, {dtype, {Extent::found(0)}}});
}

/// The splits of each axis of `shape` but the first, then `more` levels of any length.
SmallVector<HostResult> splitsUnder(ArrayRef<Size> shape, int64_t more, DType dtype) {
  SmallVector<HostResult> levels;
  for (size_t axis = 1; axis <= shape.size(); ++axis)
    levels.push_back({dtype, {productOf(shape.take_front(axis)) + 1}});
  for (int64_t level = 0; level < more; ++level)
    levels.push_back({dtype, {Extent::found(level + 1)}});
  return levels;
}

Results gatherRagged(const TfOp &op) {
  int64_t levels = std::ssize(op.operands(0, 2));
  Array values = expectRagged(op, levels), indices = expectIndices(op, levels + 1);
  SmallVector<HostResult> results = splitsUnder(indices.shape(), levels - 1, op[0].dtype());
  results.emplace_back(values.dtype(), values.shape()).extents[0] = Extent::found(0);
  return op.onHost(results);
}

Results countRagged(const TfOp &op) {
  Size rows = rowCountOf(expect(op, 0, DType::Int64, 1));
  expectIndices(op, 1);
  requireType(op[3], Numbers);
  return op.onHost({{op[3].dtype(), {rows, firstExtent(expectIndices(op, 2, 0), 0)}}});
}

Results toVariant(const TfOp &op) {
  size_t levels = op.operandCount() - 1;
  expectRagged(op, levels);
  Sizes shape;
  if (op.flag("batched_input"))
    shape = {levels > 0 ? rowCountOf(op[0]) : expectRank(op, 0, notScalar).size(0)};
  return op.onHost({{DType::String, shape}});
}

/// The rank of the values in each element of `variants`, from the op that encoded them.
std::optional<int64_t> tracedValueRank(const Array &variants) {
  hr::HostOp host = tracedProducer(variants, {"RaggedTensorToVariant"});
  if (!host)
    return std::nullopt;
  int64_t rank = cast<ShapedType>(host.getInputs().back().getType()).getRank();
  bool isBatch = cast<ShapedType>(host.getResult(0).getType()).getRank() > 0;
  return isBatch && host.getInputs().size() == 1 ? rank - 1 : rank;
}

Results fromVariant(const TfOp &op) {
  Array variants = expectStrings(op, 0);
  int64_t all = op.integer("output_ragged_rank"), own = op.integer("input_ragged_rank");
  if (own == -1)
    own = all == 0 ? 0 : all - variants.rank();
  // Dense tensors are stacked into a dense one, if the result is to have no ragged axis.
  bool isDense = all == 0 && own == 0;
  if (own < 0 || all + 1 != static_cast<int64_t>(op.resultCount()) ||
      (isDense ? variants.rank() > 1 : all != variants.rank() + own))
    fail(Fault::Input, "variants of shape {} with {} ragged axes cannot give {}",
         describe(variants.shape()), own, all);
  int64_t least = isDense ? 0 : 1, rank = std::max(tracedValueRank(variants).value_or(0), least);

  SmallVector<HostResult> results;
  if (!isDense)
    results = splitsUnder(variants.shape(), own, indexTypeAttribute(op, "Tsplits"));
  if (!isIn(op.dtype("Tvalues"), Values))
    fail(Fault::Unsupported, "a ragged tensor cannot hold {}", nameOf(op.dtype("Tvalues")));
  HostResult &values =
      results.emplace_back(op.dtype("Tvalues"), isDense ? variants.shape() : Sizes());
  for (int64_t axis = 0; axis < rank; ++axis)
    values.extents.push_back(Extent::found(-axis));
  OpBuilder &builder = op.builder().raw();
  return callHost(op.builder(), "RaggedTensorFromVariant", variants,
                  {{"Tvalues", op.attribute("Tvalues")},
                   {"Tsplits", op.attribute("Tsplits")},
                   {"levels", builder.getI64IntegerAttr(own)},
                   {"value_rank", builder.getI64IntegerAttr(rank)},
                   {"is_dense", builder.getBoolAttr(isDense)}},
                  results);
}

Results variantGradient(const TfOp &op) {
  expectStrings(op, 0);
  expectIndices(op, 1); // A scalar stands for no splits.
  fixedLength(expect(op, 2, DType::Int32, 1), "dense_values_shape");
  if (!isIn(op.dtype("Tvalues"), Floats | Complexes))
    fail(Fault::Unsupported, "a gradient cannot be {}", nameOf(op.dtype("Tvalues")));
  return op.onHost({{op.dtype("Tvalues"), op.shape(2)}});
}

OpDefs raggedOps() {
  Default wideSplits = {"Tsplits", DType::Int64};
  return {
      {"RaggedTensorToTensor", "shape, values, default_value, row_partition_tensors* -> result:T",
       raggedToDense},
      {"RaggedTensorToSparse",
       "rt_nested_splits*, rt_dense_values -> sparse_indices:int64, sparse_values:T, "
       "sparse_dense_shape:int64",
       toSparse},
      {"RaggedRange",
       "starts, limits, deltas -> rt_nested_splits:Tsplits, rt_dense_values:T",
       ranges,
       {{"T", DType::Int32}, wideSplits}},
      {"RaggedGather",
       "params_nested_splits*, params_dense_values, indices -> "
       "output_nested_splits*OUTPUT_RAGGED_RANK:Tsplits, output_dense_values:Tvalues",
       gatherRagged,
       {wideSplits}},
      {"RaggedBincount",
       "splits, values, size, weights -> output:T",
       countRagged,
       {{"binary_output", false}}},
      {"RaggedTensorToVariant", "rt_nested_splits*, rt_dense_values -> encoded_ragged:variant",
       toVariant},
      {"RaggedTensorToVariantGradient",
       "encoded_ragged_grad, row_splits, dense_values_shape -> dense_values_grad:Tvalues",
       variantGradient},
      {"RaggedTensorFromVariant",
       "encoded_ragged -> output_nested_splits*output_ragged_rank:Tsplits, "
       "output_dense_values:Tvalues",
       fromVariant,
       {wideSplits}},
  };
}

const OpFamily raggedFamily(Tier::Host, raggedOps);

} // namespace
} // namespace headrace
