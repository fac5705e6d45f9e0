// Ops that decode image files. Each accepts any format that fits the rank of its result.

#include "compiler/frontend/tensorflow/ops/host/Expect.h"
#include "compiler/frontend/tensorflow/split/ControlFlowBuilder.h"

namespace headrace {
namespace {

Array decode(const TfOp &op, ArrayRef<StringRef> attributes, int64_t channels, bool hasFrames) {
  requireType(op[0], Strings);
  requireRank(op[0], 0, "the contents");
  DType dtype = op.resultType(0);
  if (channels < 0 || channels > 4 || channels == 2)
    fail(Fault::Model, "it asks for {} channels; expected 0, 1, 3 or 4", channels);
  if (dtype != DType::UInt8 && dtype != DType::UInt16 && dtype != DType::Float32)
    fail(Fault::Model, "it asks for {}; expected uint8, uint16 or float32", nameOf(dtype));

  OpBuilder &raw = op.builder().raw();
  NamedAttrList settings;
  settings.set("dtype", TypeAttr::get(typeOf(dtype, raw.getContext())));
  settings.set("channels", raw.getI64IntegerAttr(channels));
  settings.set("frames", raw.getBoolAttr(hasFrames));
  // The kernel reads every format. An export must use the op that the model did.
  settings.set("decoder", raw.getStringAttr(tf::nameOf(op.source())));
  for (StringRef name : attributes)
    settings.set(name, op.attribute(name));
  HostResult image(
      dtype, {Extent::found(0), Extent::found(1), channels ? Extent(channels) : Extent::found(2)});
  if (hasFrames)
    image.extents.insert(image.extents.begin(), Extent::found(3));
  return callHost(op.builder(), "DecodeImage", op[0], settings.getAttrs(), image)[0];
}

Rewrite still(std::vector<StringRef> attributes) {
  return [attributes = std::move(attributes)](const TfOp &op) {
    return decode(op, attributes, op.integer("channels"), /*hasFrames=*/false);
  };
}

/// The window has the first row and column, the height and the width.
Results decodeWindow(const TfOp &op) {
  expectStrings(op, 0, 0);
  Array window = requireShape(expect(op, 1, DType::Int32), Size(4), "crop_window");
  int64_t channels = op.integer("channels");
  if (channels != 0 && channels != 1 && channels != 3)
    fail(Fault::Model, "it asks for {} channels; expected 0, 1 or 3", channels);
  auto extent = [&](int64_t axis) { return firstExtent(sliceAxis(window, 0, axis + 2, 1), axis); };
  return op.onHost(
      {{DType::UInt8, {extent(0), extent(1), channels ? Extent(channels) : Extent::found(2)}}});
}

/// With `expand_animations`, a file in a format for animations has an axis for its frames, even if
/// it has only one.
Results decodeAnyFormat(const TfOp &op) {
  auto decodeCase = [&](size_t hasFrames) {
    return SmallVector{decode(op, {"expand_animations"}, op.integer("channels"), hasFrames)};
  };
  if (!op.flag("expand_animations"))
    return decodeCase(0);
  expectStrings(op, 0, 0);
  GraphBuilder &builder = op.builder();
  Array start = callHost(
      builder, "Substr",
      {op[0], scalar(builder, DType::Int32, 0), scalar(builder, DType::Int32, 4)},
      {{"unit", builder.raw().getStringAttr("BYTE")}}, HostResult(DType::String, Sizes()))[0];
  Array hasFrames =
      equal(start, stringScalar(builder, "GIF8")) | equal(start, stringScalar(builder, "RIFF"));
  return buildBranch(builder, op.source(), builder.readSizes(hasFrames.value()).front(),
                     /*caseCount=*/2, decodeCase);
}

OpDefs imageFileOps() {
  std::vector<Default> jpeg = {{"channels", 0},
                               {"ratio", 1},
                               {"fancy_upscaling", true},
                               {"try_recover_truncated", false},
                               {"acceptable_fraction", 1.0},
                               {"dct_method", ""}};
  return {
      {"DecodeJpeg", "contents -> image:uint8",
       still({"ratio", "fancy_upscaling", "try_recover_truncated", "acceptable_fraction",
              "dct_method"}),
       jpeg},
      {"DecodeAndCropJpeg", "contents, crop_window -> image:uint8", decodeWindow, jpeg},
      {"DecodeWebP",
       "contents -> image:dtype",
       [](const TfOp &op) { return decode(op, {}, op.integer("channels"), /*hasFrames=*/true); },
       {{"channels", 0}, {"dtype", DType::UInt8}}},
      {"DecodePng",
       "contents -> image:dtype",
       still({}),
       {{"channels", 0}, {"dtype", DType::UInt8}}},
      {"DecodeBmp", "contents -> image:uint8", still({}), {{"channels", 0}}},
      {"DecodeGif", "contents -> image:uint8",
       [](const TfOp &op) { return decode(op, {}, 3, /*hasFrames=*/true); }},
      {"DecodeImage",
       "contents -> image:dtype",
       decodeAnyFormat,
       {{"channels", 0}, {"dtype", DType::UInt8}, {"expand_animations", true}}},
  };
}

const OpFamily imageFileFamily(Tier::Host, imageFileOps);

} // namespace
} // namespace headrace
