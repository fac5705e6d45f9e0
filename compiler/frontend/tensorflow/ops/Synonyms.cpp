// Ops that are other ops of the table, in another spelling or joined into one.

#include "compiler/frontend/tensorflow/ops/Arranging.h"
#include "compiler/frontend/tensorflow/ops/Composing.h"
#include "compiler/frontend/tensorflow/ops/Layers.h"
#include "compiler/ir/builder/Indexing.h"

namespace headrace {
namespace {

using format::Relation;

Array unchanged(const TfOp &op) { return op[0]; }

/// A scalar is true unless it is zero or an empty string, and any other tensor unless it is empty.
Array toBool(const TfOp &op) {
  if (op[0].rank() > 0)
    return sizeScalar(op.builder(), DType::Int64, op[0].elementCount()) > 0;
  return notEqual(op[0], zeros(op.builder(), op[0].dtype(), {}));
}

/// Which branch of a Case is for the CPU. The one after those that are named is for any device.
Array branchForCpu(const TfOp &op) {
  auto devices = op.texts("device_names");
  return sizeScalar(op.builder(), DType::Int32, llvm::find(devices, "CPU") - devices.begin());
}

Results accumulate(const TfOp &op) {
  requirePartialShape(op[0], op.partialShape("shape"), "an input");
  return rewriteAs(op, "AddN", op.operands());
}

Array concatRows(const TfOp &op) {
  SmallVector<Array> rows = op.operands();
  for (const Array &row : rows)
    op.builder().require(Relation::Equal, row.size(0), 1, "an input has {0} rows; expected one");
  Array all = concat(rows, 0);
  requirePartialShape(all, op.partialShape("shape"), "the result");
  return all;
}

/// A row's number wraps around.
template <Function Update>
Array updateRows(const TfOp &op) {
  requireRank(op[1], 1, "i");
  requireType(op[1], SignedInts);
  Array rows = sizeScalar(op.builder(), op[1].dtype(), max(op[0].size(0), 1));
  return scatter(Update == Function::Add && op[0].dtype() == DType::Bool ? Function::Or : Update,
                 op[0], apply(Function::FloorMod, {op[1], rows}), op[2]);
}

Array reverseFlagged(const TfOp &op) {
  requireType(requireShape(op[1], Size(op[0].rank()), "dims"), Bools);
  Tensor flags = op.tensor(1);
  Axes axes;
  for (auto [axis, isReversed] : llvm::enumerate(flags.elements<bool>()))
    if (isReversed)
      axes.push_back(static_cast<int64_t>(axis));
  return reverseAxes(op[0], axes);
}

/// The attributes `src_format` and `dst_format`, which have the same letters.
std::pair<std::string, std::string> formatsOf(const TfOp &op) {
  std::string from = op.text("src_format").str(), to = op.text("dst_format").str();
  if ((from.size() != 4 && from.size() != 5) || !std::ranges::is_permutation(from, to) ||
      std::set(from.begin(), from.end()).size() != from.size())
    fail(Fault::Model, "its formats are '{}' and '{}'; expected the same 4 or 5 letters", from, to);
  return {from, to};
}

/// Where each of `letters` is in `format`.
Array placesIn(const TfOp &op, DType dtype, const std::string &format, const std::string &letters) {
  Sizes places;
  for (char letter : letters)
    places.push_back(static_cast<int64_t>(format.find(letter)));
  return sizeVector(op.builder(), dtype, places);
}

Array mapDimensions(const TfOp &op) {
  requireType(op[0], SignedInts);
  auto [from, to] = formatsOf(op);
  Array axes = apply(Function::FloorMod, {op[0], static_cast<double>(from.size())});
  return gather(placesIn(op, op[0].dtype(), to, from), axes, 0);
}

/// The vector may lack the batch and the channels.
Array permuteVector(const TfOp &op) {
  auto [from, to] = formatsOf(op);
  std::optional<int64_t> length = op[0].size(0).number();
  if (!length)
    fail(Fault::Unsupported, "the length of its input must be known when compiling");
  if (*length == std::ssize(from) - 2)
    for (std::string *format : {&from, &to})
      std::erase_if(*format, [](char letter) { return !StringRef("DHW").contains(letter); });
  Sizes shape = {std::ssize(from), 2};
  shape.resize(op[0].rank() > 1 ? 2 : 1);
  return gather(requireShape(op[0], shape, "the input"), placesIn(op, DType::Int32, from, to), 0);
}

Array unravel(const TfOp &op) {
  requireType(op[0], SignedInts);
  requireRank(op[1], 1, "dims");
  if (op[0].rank() > 1)
    fail(Fault::Input, "the indices have shape {}; expected a scalar or a vector",
         describe(op[0].shape()));
  requireAll(op[1] > 0, "a dimension has the size {0}; expected a positive one", op[1]);
  Array sizes = maximum(convert(op[1], DType::Int64), 1), indices = convert(op[0], DType::Int64);
  Array total = reduce(Function::Mul, sizes, 0);
  requireAll((indices >= 0) & (indices < total), "the index {0} is not in [0, {1})",
             {indices, total});
  Sizes column = joined({sizes.shape(), Sizes(indices.rank(), 1)});
  Array strides = maximum(total / maximum(scan(Function::Mul, sizes, 0), 1), 1);
  return convert(apply(Function::FloorMod, {indices, reshape(strides * sizes, column)}) /
                     reshape(strides, column),
                 op[0].dtype());
}

/// The paddings and the filter are the last two operands.
Results padAndConvolve(const TfOp &op, const Array &image) {
  size_t last = op.operandCount() - 1;
  if (op.text("mode") != "REFLECT" && op.text("mode") != "SYMMETRIC")
    fail(Fault::Model, "its mode is '{}'; expected REFLECT or SYMMETRIC", op.text("mode").str());
  Array padded = rewriteAs(op, "MirrorPad", {image, op[last - 1]}, settingsNamed(op, {"mode"}))[0];
  return rewriteAs(op, "Conv2D", {padded, op[last]}, settingsNamed(op, {"strides", "padding"}));
}

Results resizePadAndConvolve(const TfOp &op) {
  Array resized = rewriteAs(op, "ResizeBilinear", {op[0], op[1]},
                            flagSetting(op, "align_corners", op.flag("resize_align_corners")))[0];
  return padAndConvolve(op, convert(resized, op[0].dtype()));
}

Results multiplySparse(const TfOp &op) {
  requireType(op[0], Floats);
  requireType(op[1], Floats);
  return rewriteAs(op, "MatMul", {convert(op[0], DType::Float32), convert(op[1], DType::Float32)},
                   settingsNamed(op, {"transpose_a", "transpose_b"}));
}

/// cuDNN has the blank first among the classes, where TensorFlow's CPU kernel has it last.
Results ctcLossWithBlankFirst(const TfOp &op) {
  requireRank(op[0], 3, "the logits");
  op.builder().require(Relation::AtMost, 1, op[0].size(2), "there are no classes");
  auto rotated = [](const Array &x, const Size &first) {
    return concat({sliceAxis(x, 2, first, x.size(2) - first), sliceAxis(x, 2, 0, first)}, 2);
  };
  SmallVector<NamedAttribute> settings =
      settingsNamed(op, {"preprocess_collapse_repeated", "ctc_merge_repeated",
                         "ignore_longer_outputs_than_inputs"});
  Results results =
      rewriteAs(op, "CTCLoss", {rotated(op[0], 1), op[1], op[2] - 1, op[3]}, settings);
  results[1] = rotated(results[1], results[1].size(2) - 1);
  return results;
}

OpDefs synonymOps() {
  using enum Function;
  std::vector<Default> formats = {
      {"T", DType::Int32}, {"src_format", "NHWC"}, {"dst_format", "NCHW"}};
  constexpr StringLiteral inPlace = "x, i, v -> y:T";
  return {
      {"GuaranteeConst", "input -> output:T", unchanged},
      {"DeepCopy", "x -> y:T", unchanged},
      {"ToBool", "input -> output:bool", toBool},
      {"DeviceIndex", "-> index:int32", branchForCpu},
      {"AccumulateNV2", "inputs* -> sum:T", accumulate},
      {"ParallelConcat", "values* -> output:T", concatRows},
      {"InplaceUpdate", inPlace, updateRows<Cast>},
      {"InplaceAdd", inPlace, updateRows<Add>},
      {"InplaceSub", inPlace, updateRows<Sub>},
      {"Reverse", "tensor, dims! -> output:T", reverseFlagged},
      {"DataFormatDimMap", "x -> y:T", mapDimensions, formats},
      {"DataFormatVecPermute", "x -> y:T", permuteVector, formats},
      {"UnravelIndex", "indices, dims -> output:Tidx", unravel, {{"Tidx", DType::Int32}}},
      {"FusedPadConv2D", "input, paddings!, filter -> output:T",
       [](const TfOp &op) { return padAndConvolve(op, op[0]); }},
      {"FusedResizeAndPadConv2D",
       "input, size!, paddings!, filter -> output:T",
       resizePadAndConvolve,
       {{"resize_align_corners", false}}},
      {"SparseMatMul",
       "a, b -> product:float32",
       multiplySparse,
       {{"transpose_a", false}, {"transpose_b", false}}},
  };
}

OpDefs hostSynonymOps() {
  return {
      {"CTCLossV2",
       "inputs, labels_indices, labels_values, sequence_length -> loss:float32, gradient:float32",
       ctcLossWithBlankFirst,
       {{"preprocess_collapse_repeated", false},
        {"ctc_merge_repeated", true},
        {"ignore_longer_outputs_than_inputs", false}}}};
}

const OpFamily synonymFamily(Tier::All, synonymOps), hostSynonyms(Tier::Host, hostSynonymOps);

} // namespace
} // namespace headrace
