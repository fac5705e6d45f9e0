// Boxed list elements and ragged variants stay strings, but in a form that TensorFlow can read. A
// ragged tensor is the row lengths of each level and then its values, with semicolons between.

#include "compiler/backend/tensorflow/Legalize.h"
#include "compiler/backend/tensorflow/TensorText.h"
#include "compiler/ir/builder/Array.h"
#include "compiler/ir/builder/Indexing.h"

namespace headrace::tf_export {
namespace {

Array lengthsOf(const Array &splits) {
  Size rows = max(splits.size(0) - 1, 0);
  return sliceAxis(splits, 0, 1, rows) - sliceAxis(splits, 0, 0, rows);
}

Array splitsOf(const Array &lengths) { return padAxis(scan(Function::Add, lengths, 0), 0, 1, 0); }

Array writeRagged(ArrayRef<Array> parts, bool isBatch) {
  GraphBuilder &builder = parts.back().builder();
  SmallVector<Array> splits = llvm::map_to_vector(
      parts.drop_back(), [](const Array &x) { return convert(x, DType::Int64); });
  if (isBatch && splits.empty())
    return writeRows(parts.back());
  // Where each variant's rows start on the present level.
  Array bounds = isBatch ? splits.front()
                         : sizeVector(builder, DType::Int64,
                                      {0, splits.empty() ? Size(0) : splits[0].size(0) - 1});
  Array texts = stringScalar(builder, "");
  for (const Array &level : llvm::drop_begin(splits, isBatch)) {
    texts = texts + writePieces(lengthsOf(level), lengthsOf(bounds)) + stringScalar(builder, ";");
    bounds = gather(level, bounds, 0);
  }
  const Array &values = parts.back();
  texts = texts + (splits.empty() ? writeRows(reshape(values, joined({Size(1), values.shape()})))
                                  : writePieces(values, lengthsOf(bounds)));
  return isBatch ? texts : reshape(texts, {});
}

SmallVector<Array> readRagged(hr::HostOp op, const Array &variants) {
  GraphBuilder &builder = variants.builder();
  auto integerIn = [&](StringRef name) {
    return cast<IntegerAttr>(op.getSettings().get(name)).getInt();
  };
  int64_t levels = integerIn("levels"), rank = integerIn("value_rank");
  DType dtype = dtypeOf(op.getResults().back());
  Size count = variants.elementCount();
  Array texts = reshape(variants, count);
  if (cast<BoolAttr>(op.getSettings().get("is_dense")).getValue()) {
    Array all = readTensors(texts, dtype, zeros(builder, DType::Int64, Size(rank)), false).values;
    return {reshape(all, joined({variants.shape(), ArrayRef(all.shape()).drop_front()}))};
  }

  Array parts = requireShape(splitTexts(texts, ";").second, count * (levels + 1), "the variants");
  SmallVector<Array> results;
  for (int64_t axis = 1; axis < variants.rank(); ++axis)
    results.push_back(
        iota(builder, DType::Int64, productOf(ArrayRef(variants.shape()).take_front(axis)) + 1) *
        sizeScalar(builder, DType::Int64, variants.size(axis)));
  for (int64_t level = 0; level <= levels; ++level) {
    bool isLast = level == levels;
    ReadTensors read =
        readTensors(slice(parts, Size(level), count, levels + 1), isLast ? dtype : DType::Int64,
                    zeros(builder, DType::Int64, Size(isLast ? rank : 1)), /*joins=*/true);
    if (level == 0 && variants.rank() > 0)
      results.push_back(splitsOf(read.lengths));
    results.push_back(isLast ? read.values : splitsOf(read.values));
  }
  return results;
}

/// `x` with the type of `old`, whose sizes may be numbers where those of `x` are not.
Array fitted(const Array &x, Value old) {
  Sizes shape = x.shape();
  for (auto [size, known] : llvm::zip_equal(shape, cast<ShapedType>(old.getType()).getShape()))
    if (ShapedType::isStatic(known))
      size = known;
  return convert(requireShape(x, shape, "a list's element"), dtypeOf(old));
}

} // namespace

Replacement legalizeBoxes(hr::HostOp op, GraphBuilder &builder) {
  SmallVector<Array> x =
      llvm::map_to_vector(op.getInputs(), [&](Value input) { return Array(builder, input); });
  auto flag = [&](StringRef name) { return cast<BoolAttr>(op.getSettings().get(name)).getValue(); };
  StringRef kernel = op.getKernel();
  SmallVector<Array> results;
  if (kernel == "_Box") {
    results = {x.size() > 1 ? writePieces(x[0], x[1]) : writeRows(x[0])};
  } else if (kernel == "_BoxLike") {
    results = {writeRows(x[0])};
  } else if (kernel == "_ZerosLikeBoxes") {
    results = {writeZerosLike(x[0], cast<IntegerAttr>(op.getSettings().get("rank")).getInt())};
  } else if (kernel == "_RankOfBoxes") {
    results = {readRank(x[0])};
  } else if (kernel == "_Unbox") {
    ReadTensors read = readTensors(x[0], dtypeOf(op.getResult(0)), x[1], flag("joins"),
                                   x.size() > 2 ? std::optional(x[2]) : std::nullopt);
    results = {read.values, read.lengths};
    results.truncate(op.getNumResults());
  } else if (kernel == "RaggedTensorToVariant") {
    results = {writeRagged(x, flag("batched_input"))};
  } else if (kernel == "RaggedTensorFromVariant") {
    results = readRagged(op, x[0]);
  } else {
    return std::nullopt;
  }
  for (auto [result, old] : llvm::zip_equal(results, op.getResults()))
    result = fitted(result, old);
  return results;
}

} // namespace headrace::tf_export
