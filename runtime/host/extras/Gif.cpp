#include "runtime/host/extras/ImageFormats.h"

#include <gif_lib.h>

#include <algorithm>

namespace headrace::host {
namespace {

int readBytes(GifFileType *gif, GifByteType *target, int wanted) {
  std::string_view &rest = *static_cast<std::string_view *>(gif->UserData);
  size_t count = rest.copy(reinterpret_cast<char *>(target), wanted);
  rest.remove_prefix(count);
  return static_cast<int>(count);
}

/// Paints a frame over `canvas`, which shows through its clear pixels.
void paint(GifFileType &gif, int index, int64_t height, int64_t width, uint8_t *canvas) {
  const SavedImage &frame = gif.SavedImages[index];
  const GifImageDesc &place = frame.ImageDesc;
  const ColorMapObject *palette = place.ColorMap ? place.ColorMap : gif.SColorMap;
  GraphicsControlBlock control{.TransparentColor = NO_TRANSPARENT_COLOR};
  DGifSavedExtensionToGCB(&gif, index, &control);
  for (int64_t y = 0; y < std::min<int64_t>(place.Height, height - place.Top); ++y) {
    for (int64_t x = 0; x < std::min<int64_t>(place.Width, width - place.Left); ++x) {
      int entry = frame.RasterBits[y * place.Width + x];
      if (entry == control.TransparentColor)
        continue;
      if (!palette || entry >= palette->ColorCount)
        fail(Fault::Run, "the GIF file uses the color {}, which its palette lacks", entry);
      auto [red, green, blue] = palette->Colors[entry];
      std::ranges::copy(std::array{red, green, blue},
                        canvas + ((place.Top + y) * width + place.Left + x) * 3);
    }
  }
}

} // namespace

Tensor decodeGif(std::string_view file) {
  int status = 0;
  auto close = [](GifFileType *gif) { DGifCloseFile(gif, nullptr); };
  std::unique_ptr<GifFileType, decltype(close)> gif(DGifOpen(&file, readBytes, &status));
  if (!gif || DGifSlurp(gif.get()) != GIF_OK) {
    const char *reason = GifErrorString(gif ? gif->Error : status);
    fail(Fault::Run, "the GIF file is not valid: {}", reason ? reason : "it is damaged");
  }
  // TensorFlow's canvas is as large as the largest frame, whatever the file says of its screen.
  int64_t height = 0, width = 0;
  for (const SavedImage &frame : std::span(gif->SavedImages, gif->ImageCount)) {
    height = std::max<int64_t>(height, frame.ImageDesc.Height);
    width = std::max<int64_t>(width, frame.ImageDesc.Width);
  }
  Tensor frames = blankImage(DType::UInt8, {gif->ImageCount, height, width, 3});
  int64_t frameBytes = height * width * 3;
  for (int index = 0; index < gif->ImageCount; ++index) {
    uint8_t *canvas = static_cast<uint8_t *>(frames.data) + index * frameBytes;
    if (index > 0)
      std::copy_n(canvas - frameBytes, frameBytes, canvas);
    paint(*gif, index, height, width, canvas);
  }
  return frames;
}

} // namespace headrace::host
