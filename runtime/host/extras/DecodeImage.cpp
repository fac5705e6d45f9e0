// The kernel that tells an image's format from its first bytes, and decodes it.

#include "runtime/host/Host.h"
#include "runtime/host/Numbers.h"
#include "runtime/host/Rows.h"
#include "runtime/host/extras/ImageFormats.h"

namespace headrace::host {
namespace {

JpegOptions jpegOptionsOf(const Attributes &attributes) {
  if (!attributes.values.contains("ratio"))
    return {};
  int64_t ratio = attributes.integer("ratio");
  const std::string &method = attributes.text("dct_method");
  if (ratio != 1 && ratio != 2 && ratio != 4 && ratio != 8)
    fail(Fault::Model, "its ratio is {}; expected 1, 2, 4 or 8", ratio);
  if (!method.empty() && method != "INTEGER_FAST" && method != "INTEGER_ACCURATE")
    fail(Fault::Model, "its dct_method is '{}'; expected INTEGER_FAST or INTEGER_ACCURATE", method);
  return {ratio, attributes.flag("fancy_upscaling"), method == "INTEGER_ACCURATE",
          attributes.flag("try_recover_truncated"), attributes.real("acceptable_fraction")};
}

/// Stretches integers to the range of `dtype`, which for a float is from 0 to 1.
Tensor rescaled(const Tensor &image, DType dtype) {
  if (image.dtype == dtype)
    return image;
  double scale = dtype == DType::UInt16        ? 256
                 : image.dtype == DType::UInt8 ? 1.0F / 255
                                               : 1.0F / 65535;
  std::vector<double> values = widened<double>(image);
  for (double &value : values)
    value *= scale;
  return narrowed(values, dtype, image.shape);
}

class ImageDecoder {
public:
  explicit ImageDecoder(const Attributes &attributes)
      : dtype(attributes.dtype("dtype")), channels(attributes.integer("channels")),
        hasFrames(attributes.flag("frames")), jpeg(jpegOptionsOf(attributes)) {
    if (attributes.values.contains("expand_animations"))
      expands = attributes.flag("expand_animations");
  }

  std::vector<Tensor> operator()(const Call &call) const {
    Tensor image = decode(scalarOf<std::string>(call[0]));
    if (hasFrames && image.rank() == 3)
      image.shape.insert(image.shape.begin(), 1);
    return {rescaled(image, dtype)};
  }

private:
  Tensor decode(std::string_view file) const {
    if (file.starts_with("\xff\xd8\xff"))
      return decodeJpeg(file, channels, jpeg);
    if (file.starts_with("\x89PNG\r\n\x1a\n"))
      return decodePng(file, channels, dtype != DType::UInt8);
    if (file.starts_with("BM"))
      return decodeBmp(file, channels);
    if (file.starts_with("GIF8"))
      return decodeFrames(file);
    if (file.starts_with("RIFF"))
      return decodeWebpFrames(file);
    fail(Fault::Run, "the contents are not a JPEG, PNG, GIF, BMP or WebP file");
  }

  Tensor decodeWebpFrames(std::string_view file) const {
    if (!hasFrames && expands != false)
      fail(Fault::Unsupported, "a WebP file would give a result of rank 4; use decode_webp, or "
                               "decode_image with expand_animations=False");
    Tensor frames = decodeWebp(file, channels);
    if (!hasFrames)
      frames.shape.erase(frames.shape.begin());
    return frames;
  }

  Tensor decodeFrames(std::string_view file) const {
    if (channels != 0 && channels != 3)
      fail(Fault::Run, "a GIF file has 3 channels, not {}", channels);
    if (expands == true && !hasFrames)
      fail(Fault::Unsupported, "a GIF file gives a result of rank 4, for which this program has no "
                               "code; compile the model again");
    Tensor frames = decodeGif(file);
    if (hasFrames)
      return frames;
    if (!expands.has_value() && frames.shape[0] > 1)
      fail(Fault::Run, "the GIF file has {} frames; expected one", frames.shape[0]);
    frames.shape.erase(frames.shape.begin());
    return frames;
  }

  DType dtype;
  int64_t channels;
  bool hasFrames;
  JpegOptions jpeg;
  std::optional<bool> expands; ///< Only for an op that is told what to do with an animation.
};

Kernel decodeWindow(const Attributes &attributes) {
  return [channels = attributes.integer("channels"),
          options = jpegOptionsOf(attributes)](const Call &call) {
    std::span window = call[1].elements<int32_t>();
    return std::vector{decodeJpeg(scalarOf<std::string>(call[0]), channels, options,
                                  PixelWindow{window[0], window[1], window[2], window[3]})};
  };
}

KernelDefs imageKernels() {
  return {{"DecodeImage", [](const Attributes &attributes) { return ImageDecoder(attributes); }},
          {"DecodeAndCropJpeg", decodeWindow}};
}

const KernelFamily imageFamily(imageKernels);

} // namespace
} // namespace headrace::host
