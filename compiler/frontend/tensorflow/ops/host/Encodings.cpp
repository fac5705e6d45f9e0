// Ops that turn tensors into bytes and back: messages, hashes, and files of images and sound.

#include "compiler/frontend/tensorflow/ops/Composing.h"
#include "compiler/frontend/tensorflow/ops/host/Expect.h"

namespace headrace {
namespace {

HostResult oneString() { return {DType::String, Sizes()}; }

DType valueTypeAttribute(const TfOp &op, StringRef name) {
  if (!isIn(op.dtype(name), Values))
    fail(Fault::Unsupported, "the op does not give {}", nameOf(op.dtype(name)));
  return op.dtype(name);
}

/// What the users of a tensor say of its rank.
struct RankHints {
  void addUsersOf(Value value) {
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      auto declared = user->getAttrOfType<tf::ShapeAttr>("shape");
      if (tf::nameOf(user) == "Identity")
        addUsersOf(user->getResult(0));
      else if (tf::nameOf(user) == "EnsureShape" && declared && declared.getRanked())
        rank = std::ssize(declared.getSizes());
      else
        isOnlyReshaped &= tf::nameOf(user) == "Reshape" && use.getOperandNumber() == 0;
    }
  }

  std::optional<int64_t> rank;
  bool isOnlyReshaped = true;
};

Results parseTensor(const TfOp &op) {
  Array message = expectStrings(op, 0, 0);
  DType dtype = valueTypeAttribute(op, "out_type");
  RankHints hints;
  hints.addUsersOf(op.source()->getResult(0));
  if (hr::HostOp writer = tracedProducer(message, {"SerializeTensor"}); writer && !hints.rank)
    hints.rank = cast<ShapedType>(writer.getInputs()[0].getType()).getRank();
  if (std::optional<std::string> known = knownText(message))
    hints.rank = std::ssize(formats::TensorProto::parse(*known, nullptr).shape);
  if (!hints.rank && !hints.isOnlyReshaped)
    fail(Fault::Unsupported, "the rank of its result must be known when compiling; pass the result "
                             "to tf.ensure_shape or tf.reshape");
  HostResult result(dtype, Sizes());
  for (int64_t axis = 0; axis < hints.rank.value_or(1); ++axis)
    result.extents.push_back(Extent::found(axis));
  return callHost(op.builder(), "ParseTensor", message,
                  {typeSetting(op, "out_type", dtype),
                   flagSetting(op, "flattens", !hints.rank),
                   {"rank", op.builder().raw().getI64IntegerAttr(hints.rank.value_or(1))}},
                  result);
}

/// A variant holds the same strings.
Results serializeSparse(const TfOp &op, bool byRows) {
  DType dtype = expectSparse(op).dtype();
  typeAttribute(op, "out_type", {DType::String, DType::Variant});
  HostResult messages(DType::String, {3});
  if (byRows)
    messages.extents.insert(messages.extents.begin(), firstExtent(op[2], 0));
  return callHost(op.builder(), tf::nameOf(op.source()), op.operands(), typeSetting(op, "T", dtype),
                  messages);
}

Results deserializeSparse(const TfOp &op, int64_t rank) {
  Array messages = expectStrings(op, 0, rank);
  DType dtype = valueTypeAttribute(op, "dtype");
  Extent axes = Extent::found(1);
  if (hr::HostOp writer = tracedProducer(messages, {"SerializeSparse", "SerializeManySparse"}))
    if (std::optional<int64_t> own = shapeOf(writer.getInputs()[2])[0].number())
      axes = *own - (writer.getKernel() == "SerializeManySparse") + messages.rank() - 1;
  return callHost(op.builder(), tf::nameOf(op.source()), messages, typeSetting(op, "dtype", dtype),
                  {{DType::Int64, {Extent::found(0), axes}},
                   {dtype, {Extent::found(0)}},
                   {DType::Int64, {axes}}});
}

Results decodeProto(const TfOp &op) {
  Sizes shape = expectStrings(op, 0).shape();
  SmallVector<HostResult> results = {
      {DType::Int32, shape, Extent(std::ssize(op.texts("field_names")))}};
  for (DType dtype : op.dtypes("output_types"))
    results.emplace_back(dtype, shape, Extent::found(std::ssize(results)));
  return op.onHost(results);
}

Rewrite eachString(DType dtype) {
  return [dtype](const TfOp &op) -> Results {
    return op.onHost({{dtype, expectStrings(op, 0).shape()}});
  };
}

Results fingerprintRows(const TfOp &op) {
  expectStrings(op, 1, 0);
  return op.onHost({{DType::UInt8, {expectRank(op, 0, notScalar).size(0), 8}}});
}

Results encodePng(const TfOp &op) {
  Array images = expect(op, 0, {DType::UInt8, DType::UInt16});
  if (images.rank() < 3)
    fail(Fault::Input, "the image has shape {}; expected at least rank 3",
         describe(images.shape()));
  return op.onHost({{DType::String, ArrayRef(images.shape()).drop_back(3)}});
}

/// A second operand is the quality, or the rate of samples.
Rewrite encodeFile(DType dtype, int64_t rank) {
  return [=](const TfOp &op) -> Results {
    expect(op, 0, dtype, rank);
    if (op.operandCount() > 1)
      expect(op, 1, DType::Int32, 0);
    return op.onHost(oneString());
  };
}

Results jpegShape(const TfOp &op) {
  expectStrings(op, 0, 0);
  return op.onHost({{indexTypeAttribute(op, "output_type"), {3}}});
}

OpDefs encodingOps() {
  std::vector<Default> asStrings = {{"out_type", DType::String}};
  StringRef serializes =
      "sparse_indices, sparse_values, sparse_shape -> serialized_sparse:out_type";
  StringRef deserializes =
      "serialized_sparse -> sparse_indices:int64, sparse_values:dtype, sparse_shape:int64";
  return {
      {"ParseTensor", "serialized -> output:out_type", parseTensor},
      {"SerializeTensor", "tensor -> serialized:string",
       [](const TfOp &op) { return op.onHost(oneString()); }},
      {"SerializeSparse", serializes,
       [](const TfOp &op) { return serializeSparse(op, /*byRows=*/false); }, asStrings},
      {"SerializeManySparse", serializes,
       [](const TfOp &op) { return serializeSparse(op, /*byRows=*/true); }, asStrings},
      {"DeserializeSparse", deserializes,
       [](const TfOp &op) { return deserializeSparse(op, notScalar); }},
      {"DeserializeManySparse", deserializes,
       [](const TfOp &op) { return deserializeSparse(op, 2); }},
      {"DecodeProtoV2",
       "bytes -> sizes:int32, values:output_types",
       decodeProto,
       {{"descriptor_source", "local://"}, {"message_format", "binary"}, {"sanitize", false}}},
      {"DecodeJSONExample", "json_examples -> binary_examples:string", eachString(DType::String)},
      {"DecodeCompressed",
       "bytes -> output:string",
       eachString(DType::String),
       {{"compression_type", ""}}},
      {"StringToHashBucket", "string_tensor -> output:int64", eachString(DType::Int64)},
      {"Fingerprint", "data, method -> fingerprint:uint8", fingerprintRows},
      {"EncodePng", "image -> contents:string", encodePng, {{"compression", -1}}},
      {"EncodeJpeg",
       "image -> contents:string",
       encodeFile(DType::UInt8, 3),
       {{"format", ""},
        {"quality", 95},
        {"progressive", false},
        {"optimize_size", false},
        {"chroma_downsampling", true},
        {"density_unit", "in"},
        {"x_density", 300},
        {"y_density", 300},
        {"xmp_metadata", ""}}},
      {"EncodeJpegVariableQuality", "images, quality -> contents:string",
       encodeFile(DType::UInt8, 3)},
      {"EncodeWav", "audio, sample_rate -> contents:string", encodeFile(DType::Float32, 2)},
      {"ExtractJpegShape",
       "contents -> image_shape:output_type",
       jpegShape,
       {{"output_type", DType::Int32}}},
  };
}

const OpFamily encodingFamily(Tier::Host, encodingOps);

} // namespace
} // namespace headrace
