/// Codecs of image files. Each decoder gives [height, width, channels] of uint8 unless it says
/// otherwise, with the file's own channels if it is asked for 0. A damaged file is an `Error`.
#pragma once

#include "runtime/core/Error.h"
#include "runtime/core/Tensor.h"

#include <optional>

namespace headrace::host {

struct JpegOptions {
  int64_t ratio = 1; ///< Both sizes are divided by it.
  bool smoothsChroma = true;
  bool isAccurate = false;
  /// Whether to make up the rest of a file that is cut short.
  bool recovers = false;
  /// Otherwise, the share of the rows that it must have. The rest are black.
  double leastRows = 1;
};

struct PixelWindow {
  int64_t top, left, height, width;
};

/// With a `window`, it gives only that part of the image.
Tensor decodeJpeg(std::string_view file, int64_t channels, const JpegOptions &options,
                  std::optional<PixelWindow> window = std::nullopt);
/// uint16 if it `isDeep`.
Tensor decodePng(std::string_view file, int64_t channels, bool isDeep);
Tensor decodeBmp(std::string_view file, int64_t channels);
/// [frames, height, width, 3]
Tensor decodeGif(std::string_view file);
/// [frames, height, width, channels]
Tensor decodeWebp(std::string_view file, int64_t channels);
/// The shape that `decodeJpeg` would give, from the header alone, except that CMYK has 4 channels.
Shape shapeOfJpeg(std::string_view file);

struct JpegSettings {
  int quality = 95;
  bool isProgressive = false, optimizesCodes = false, halvesChroma = true;
  bool isPerInch = true; ///< Otherwise the densities are per centimetre.
  int horizontalDensity = 300, verticalDensity = 300;
  std::string xmp;
};

// These take [height, width, channels].
std::string encodeJpeg(const Tensor &image, const JpegSettings &settings);
/// `compression` is zlib's level, or -1 for its default.
std::string encodePng(const Tensor &image, int compression);

/// A few bytes can claim any size, so this is TensorFlow's limit on it.
inline void checkImageShape(const Shape &shape) {
  constexpr int64_t mostPixels = int64_t{1} << 29;
  int64_t pixels = elementCount(std::span(shape).first(shape.size() - 1));
  if (pixels == 0 || pixels >= mostPixels)
    fail(Fault::Run, "an image cannot have the shape {}", describe(shape));
}

inline Tensor blankImage(DType dtype, const Shape &shape) {
  checkImageShape(shape);
  return Tensor::zeros(dtype, shape);
}

} // namespace headrace::host
