#include "runtime/host/extras/Bytes.h"
#include "runtime/host/extras/ImageFormats.h"

namespace headrace::host {

/// Like TensorFlow, this takes the bytes of an 8-bit file for gray, whatever its palette.
Tensor decodeBmp(std::string_view file, int64_t channels) {
  int64_t start = fieldAt<uint32_t>(file, 10, "BMP"), width = fieldAt<int32_t>(file, 18, "BMP");
  int64_t signedHeight = fieldAt<int32_t>(file, 22, "BMP"), height = std::abs(signedHeight);
  int64_t bits = fieldAt<uint16_t>(file, 28, "BMP"), stored = bits / 8;
  if (bits != 8 && bits != 24 && bits != 32)
    fail(Fault::Run, "the BMP file has {} bits for each pixel; expected 8, 24 or 32", bits);
  int64_t rowBytes = (width * stored + 3) / 4 * 4;
  if (start + elementCount({{height, rowBytes}}) - (rowBytes - width * stored) > std::ssize(file))
    fail(Fault::Run, "the BMP file is cut short");
  channels = channels ? channels : stored;
  if (channels == 1 && stored > 1)
    fail(Fault::Run, "a BMP file in color cannot give 1 channel");

  Tensor image = blankImage(DType::UInt8, {height, width, channels});
  auto *next = static_cast<uint8_t *>(image.data);
  for (int64_t y = 0; y < height; ++y) {
    // Rows go upwards unless the height is negative, and a pixel is blue, green, red and alpha.
    const char *pixel = file.data() + start + (signedHeight < 0 ? y : height - 1 - y) * rowBytes;
    for (int64_t x = 0; x < width; ++x, pixel += stored) {
      for (int64_t color = 0; color < std::min<int64_t>(channels, 3); ++color)
        *next++ = pixel[stored == 1 ? 0 : 2 - color];
      if (channels == 4)
        *next++ = stored == 4 ? pixel[3] : 255;
    }
  }
  return image;
}

} // namespace headrace::host
