// libjpeg needs its error handler not to return. This one throws through its frames, which on
// x86-64 always have unwind tables; `Reader` then frees all that it holds.

#include "runtime/host/extras/ImageFormats.h"

#include <cstdio> // jpeglib.h needs it first.

#include <jerror.h>
#include <jpeglib.h>

namespace headrace::host {
namespace {

[[noreturn]] void reject(j_common_ptr state) {
  char reason[JMSG_LENGTH_MAX];
  state->err->format_message(state, reason);
  fail(Fault::Run, "the JPEG file is not valid: {}", reason);
}

/// The library would make up the rest of a file that ends early. It gets over other faults.
void onWarning(j_common_ptr state, int) {
  if (state->err->msg_code == JWRN_JPEG_EOF)
    reject(state);
}

/// Each scan takes a pass over the whole image, however few its bytes.
void limitScans(j_common_ptr state) {
  constexpr int mostScans = 500;
  if (reinterpret_cast<j_decompress_ptr>(state)->input_scan_number > mostScans)
    fail(Fault::Run, "the JPEG file has more than {} scans", mostScans);
}

struct Reader : jpeg_decompress_struct {
  Reader() : jpeg_decompress_struct{} {
    err = jpeg_std_error(&errors);
    errors.error_exit = reject;
    errors.emit_message = onWarning;
    jpeg_create_decompress(this);
    progress = &monitor;
  }
  Reader(const Reader &) = delete;
  Reader &operator=(const Reader &) = delete;
  ~Reader() { jpeg_destroy_decompress(this); }

  jpeg_error_mgr errors{};
  jpeg_progress_mgr monitor{limitScans};
};

/// Adobe's programs store how much of each ink is left out.
void inksToLight(std::span<const uint8_t> inks, bool isInverted, uint8_t *light) {
  for (size_t at = 0; at < inks.size(); at += 4) {
    auto bare = [&](size_t ink) { return isInverted ? inks[at + ink] : 255 - inks[at + ink]; };
    for (size_t ink = 0; ink < 3; ++ink)
      *light++ = bare(ink) * bare(3) / 255;
  }
}

} // namespace

Tensor decodeJpeg(std::string_view file, int64_t channels, const JpegOptions &options) {
  if (channels == 4)
    fail(Fault::Run, "a JPEG file cannot give 4 channels");
  Reader reader;
  jpeg_mem_src(&reader, reinterpret_cast<const uint8_t *>(file.data()), file.size());
  jpeg_read_header(&reader, TRUE);
  if (channels == 0)
    channels = reader.num_components == 1 ? 1 : 3;
  bool hasInks = reader.jpeg_color_space == JCS_CMYK || reader.jpeg_color_space == JCS_YCCK;
  reader.out_color_space = channels == 1 ? JCS_GRAYSCALE : hasInks ? JCS_CMYK : JCS_RGB;
  reader.do_fancy_upsampling = options.smoothsChroma;
  reader.dct_method = options.isAccurate ? JDCT_ISLOW : JDCT_IFAST;
  reader.scale_num = 1;
  reader.scale_denom = options.ratio;
  jpeg_calc_output_dimensions(&reader);
  Tensor image = blankImage(DType::UInt8, {reader.output_height, reader.output_width, channels});

  jpeg_start_decompress(&reader);
  std::vector<uint8_t> inks(reader.out_color_space == JCS_CMYK ? 4 * image.shape[1] : 0);
  try {
    while (reader.output_scanline < reader.output_height) {
      uint8_t *row =
          static_cast<uint8_t *>(image.data) + reader.output_scanline * image.shape[1] * channels;
      uint8_t *target = inks.empty() ? row : inks.data();
      jpeg_read_scanlines(&reader, &target, 1);
      inksToLight(inks, reader.saw_Adobe_marker, row);
    }
  } catch (const Error &) {
    if (reader.output_scanline < options.leastRows * reader.output_height)
      throw;
  }
  return image;
}

} // namespace headrace::host
