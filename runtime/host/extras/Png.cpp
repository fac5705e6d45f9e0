// libpng's errors are thrown through its frames, as libjpeg's are in Jpeg.cpp.

#include "runtime/host/extras/ImageFormats.h"

#include <png.h>

#include <cstring>

namespace headrace::host {
namespace {

[[noreturn]] void reject(png_structp, const char *reason) {
  fail(Fault::Run, "the PNG file is not valid: {}", reason);
}

void readBytes(png_structp png, png_bytep target, size_t count) {
  std::string_view &rest = *static_cast<std::string_view *>(png_get_io_ptr(png));
  if (count > rest.size())
    reject(png, "it is cut short");
  std::memcpy(target, rest.data(), count);
  rest.remove_prefix(count);
}

struct Reader {
  Reader()
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, reject,
                                   [](png_structp, const char *) {})),
        info(png_create_info_struct(png)) {}
  Reader(const Reader &) = delete;
  Reader &operator=(const Reader &) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png;
  png_infop info;
};

struct PngWriter {
  PngWriter()
      : png(png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, reject,
                                    [](png_structp, const char *) {})),
        info(png_create_info_struct(png)) {}
  PngWriter(const PngWriter &) = delete;
  PngWriter &operator=(const PngWriter &) = delete;
  ~PngWriter() { png_destroy_write_struct(&png, &info); }

  png_structp png;
  png_infop info;
};

void appendBytes(png_structp png, png_bytep bytes, size_t count) {
  static_cast<std::string *>(png_get_io_ptr(png))->append(bytes, bytes + count);
}

/// Has the library give `channels`, or the file's own if that is 0. Returns how many.
int64_t chooseChannels(png_structp png, png_infop info, int64_t channels) {
  int type = png_get_color_type(png, info), depth = png_get_bit_depth(png, info);
  bool hasPalette = type == PNG_COLOR_TYPE_PALETTE, hasColor = type & PNG_COLOR_MASK_COLOR;
  bool hasAlpha = type & PNG_COLOR_MASK_ALPHA,
       hasClearColor = png_get_valid(png, info, PNG_INFO_tRNS);
  if (channels == 0)
    channels = hasPalette ? 3 + hasClearColor : png_get_channels(png, info);

  if (channels % 2 == 1)
    png_set_strip_alpha(png);
  else if (hasClearColor)
    png_set_tRNS_to_alpha(png);
  else if (!hasAlpha)
    // TensorFlow's opaque is the largest value of the file's depth, even below 8 bits.
    png_set_add_alpha(png, (1 << depth) - 1, PNG_FILLER_AFTER);

  if (hasPalette)
    png_set_palette_to_rgb(png);
  if (hasColor && channels < 3)
    png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  else if (!hasColor && channels >= 3)
    png_set_gray_to_rgb(png);
  if (!hasColor && depth < 8)
    png_set_expand_gray_1_2_4_to_8(png);
  return channels;
}

} // namespace

Tensor decodePng(std::string_view file, int64_t channels, bool isDeep) {
  Reader reader;
  auto [png, info] = std::pair(reader.png, reader.info);
  if (!info)
    fail(Fault::System, "out of memory for a PNG decoder");
  png_set_read_fn(png, &file, readBytes);
  png_read_info(png, info);
  channels = chooseChannels(png, info, channels);
  bool readsDeep = isDeep && png_get_bit_depth(png, info) == 16;
  if (readsDeep)
    png_set_swap(png);
  else
    png_set_strip_16(png);
  png_set_packing(png);
  int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);

  Tensor image =
      blankImage(readsDeep ? DType::UInt16 : DType::UInt8,
                 {png_get_image_height(png, info), png_get_image_width(png, info), channels});
  size_t rowBytes = image.byteSize() / image.shape[0];
  if (png_get_rowbytes(png, info) != rowBytes)
    fail(Fault::Run, "the PNG file cannot give {} channels", channels);
  for (int pass = 0; pass < passes; ++pass)
    for (int64_t row = 0; row < image.shape[0]; ++row)
      png_read_row(png, static_cast<png_bytep>(image.data) + row * rowBytes, nullptr);
  png_read_end(png, nullptr);
  if (isDeep == readsDeep)
    return image;
  Tensor deep = Tensor::allocate(DType::UInt16, image.shape);
  std::ranges::transform(image.elements<uint8_t>(), static_cast<uint16_t *>(deep.data),
                         [](uint8_t value) { return value * 257; });
  return deep;
}

std::string encodePng(const Tensor &image, int compression) {
  constexpr int colorTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                PNG_COLOR_TYPE_RGB_ALPHA};
  constexpr int mostMemory = 9;
  int64_t height = image.shape[0], width = image.shape[1], channels = image.shape[2];
  if (image.size() == 0 || channels > 4 || std::max(height, width) > PNG_UINT_31_MAX)
    fail(Fault::Run, "a PNG file cannot hold the shape {}", describe(image.shape));
  std::string file;
  PngWriter writer;
  png_set_write_fn(writer.png, &file, appendBytes, [](png_structp) {});
  png_set_compression_level(writer.png, compression);
  png_set_compression_mem_level(writer.png, mostMemory);
  png_set_IHDR(writer.png, writer.info, width, height, 8 * sizeOf(image.dtype),
               colorTypes[channels - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  png_write_info(writer.png, writer.info);
  png_set_swap(writer.png);
  for (int64_t row = 0; row < height; ++row)
    png_write_row(writer.png,
                  static_cast<png_bytep>(image.data) + row * (image.byteSize() / height));
  png_write_end(writer.png, nullptr);
  return file;
}

} // namespace headrace::host
