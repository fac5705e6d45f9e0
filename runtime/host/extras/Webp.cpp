#include "runtime/host/extras/ImageFormats.h"

#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>

namespace headrace::host {
namespace {

[[noreturn]] void rejectWebp() { fail(Fault::Run, "the WebP file is not valid"); }

/// Each frame is drawn over those before it, in four channels.
Tensor decodeAnimation(const WebPData &data) {
  std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo about;
  if (!decoder || !WebPAnimDecoderGetInfo(decoder.get(), &about))
    rejectWebp();
  Tensor frames =
      blankImage(DType::UInt8, {about.frame_count, about.canvas_height, about.canvas_width, 4});
  size_t frameBytes = frames.byteSize() / about.frame_count;
  for (size_t frame = 0; frame < about.frame_count; ++frame) {
    uint8_t *pixels = nullptr;
    if (int time = 0; !WebPAnimDecoderGetNext(decoder.get(), &pixels, &time))
      rejectWebp();
    std::memcpy(static_cast<uint8_t *>(frames.data) + frame * frameBytes, pixels, frameBytes);
  }
  return frames;
}

} // namespace

Tensor decodeWebp(std::string_view file, int64_t channels) {
  WebPData data{reinterpret_cast<const uint8_t *>(file.data()), file.size()};
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK)
    rejectWebp();
  int64_t own = features.has_alpha || features.has_animation ? 4 : 3;
  if (channels != 0 && channels != own)
    fail(Fault::Run, "the WebP file has {} channels, not {}", own, channels);
  // This also bounds the canvas that the library allocates for an animation.
  Tensor image = blankImage(DType::UInt8, {1, features.height, features.width, own});
  if (features.has_animation)
    return decodeAnimation(data);
  auto *decode = own == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (!decode(data.bytes, data.size, static_cast<uint8_t *>(image.data), image.byteSize(),
              features.width * own))
    rejectWebp();
  return image;
}

} // namespace headrace::host
