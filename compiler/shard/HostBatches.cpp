#include "compiler/shard/HostBatches.h"

namespace headrace {
namespace {

size_t rankOf(Value tensor) { return cast<ShapedType>(tensor.getType()).getRank(); }

/// The inputs that hold a matrix or a signal for each item, and how many dimensions that takes.
std::pair<OperandRange, size_t> arraysOf(hr::HostOp op) {
  static constexpr StringLiteral onMatrices[] = {"Cholesky",
                                                 "Eig",
                                                 "LogMatrixDeterminant",
                                                 "Lu",
                                                 "MatrixDeterminant",
                                                 "MatrixInverse",
                                                 "MatrixSolve",
                                                 "MatrixTriangularSolve",
                                                 "Qr",
                                                 "SelfAdjointEigV2",
                                                 "Svd"};
  OperandRange inputs = op.getInputs();
  if (llvm::is_contained(onMatrices, op.getKernel()))
    return {inputs, 2};
  if (op.getKernel() == "Fourier" || op.getKernel() == "RealFourier")
    return {inputs.take_front(), cast<ShapedType>(inputs[1].getType()).getNumElements()};
  return {inputs.take_front(0), 0};
}

} // namespace

OperandRange mappedInputsOf(hr::HostOp op) {
  static constexpr StringLiteral mapAll[] = {"Betainc",    "Igamma",    "IgammaGradA",
                                             "Igammac",    "Polygamma", "RandomGammaGrad",
                                             "StringJoin", "Substr",    "Zeta"};
  static constexpr StringLiteral mapFirst[] = {"AsString",
                                               "DecodeBase64",
                                               "DecodeCSV",
                                               "DecodeCompressed",
                                               "DecodeJSONExample",
                                               "DecodePaddedRaw",
                                               "EncodeBase64",
                                               "EncodePng",
                                               "ReduceJoin",
                                               "RegexFullMatch",
                                               "RegexReplace",
                                               "StaticRegexFullMatch",
                                               "StaticRegexReplace",
                                               "StringLength",
                                               "StringLower",
                                               "StringStrip",
                                               "StringToHashBucket",
                                               "StringToHashBucketFast",
                                               "StringToHashBucketStrong",
                                               "StringToNumber",
                                               "StringUpper",
                                               "UnicodeLower",
                                               "UnicodeUpper"};
  auto hasNo = [&](StringRef keys) {
    auto list = op.getSettings().getAs<ArrayAttr>(keys);
    return list && list.empty();
  };
  StringRef kernel = op.getKernel();
  OperandRange inputs = op.getInputs();
  if (llvm::is_contained(mapAll, kernel))
    return inputs;
  if (llvm::is_contained(mapFirst, kernel) || (kernel == "Fingerprint" && rankOf(inputs[0]) == 1) ||
      (kernel == "ParseExample" && hasNo("sparse_keys") && hasNo("ragged_keys")))
    return inputs.take_front();
  if (kernel == "SearchSorted")
    return inputs.drop_front();
  // A lookup has one default for all keys, or one for each.
  if (kernel == "LookupTableFind" && inputs.size() == 3)
    return inputs.slice(1, rankOf(inputs[2]) < rankOf(op.getResult(0)) ? 1 : 2);
  return inputs.take_front(0);
}

HostBatch HostBatch::of(hr::HostOp op, function_ref<Sizes(Value)> shapeOf) {
  auto [inputs, innerRank] = arraysOf(op);
  bool mapsElements = inputs.empty();
  // The rows of a search belong to those of its first input, which `mappedInputsOf` leaves out.
  if (mapsElements)
    inputs = op.getKernel() == "SearchSorted" ? op.getInputs() : mappedInputsOf(op);
  if (op.getKernel() == "SearchSorted")
    innerRank = 1;

  HostBatch batch;
  for (auto [index, input] : llvm::enumerate(inputs)) {
    if (mapsElements && rankOf(input) == 0)
      continue;
    Sizes own = shapeOf(input);
    own.pop_back_n(std::min(innerRank, own.size()));
    if (!batch.inputs.empty() && own != batch.shape)
      return {};
    batch.shape = own;
    batch.inputs.push_back(inputs.getBeginOperandIndex() + index);
  }
  for (Value result : op.getResults()) {
    batch.shape.truncate(std::min(batch.shape.size(), rankOf(result)));
    for (auto [dim, size] : llvm::enumerate(cast<ShapedType>(result.getType()).getShape())) {
      // A result may be an empty placeholder. A further size that the kernel finds, such as that
      // of the longest row, may depend on any item.
      bool isFound = dim >= batch.shape.size() && mapsElements && ShapedType::isDynamic(size);
      if (isFound ||
          (dim < batch.shape.size() && ShapedType::isStatic(size) && batch.shape[dim] != size))
        return {};
    }
  }
  return batch;
}

} // namespace headrace
