// libjpeg needs its error handler not to return. This one throws through its frames, which on
// x86-64 always have unwind tables; `Reader` then frees all that it holds.

#include "runtime/host/extras/ImageFormats.h"

#include <algorithm>
#include <cstdio> // jpeglib.h needs it first.
#include <utility>

#include <jpeglib.h>

namespace headrace::host {
namespace {

[[noreturn]] void reject(j_common_ptr state) {
  char reason[JMSG_LENGTH_MAX];
  state->err->format_message(state, reason);
  fail(Fault::Run, "the JPEG file is not valid: {}", reason);
}

[[noreturn]] void rejectAsCutShort() { fail(Fault::Run, "the JPEG file is cut short"); }

/// A libjpeg source for a file in memory. It treats a truncated file as TensorFlow does.
struct JpegSource : jpeg_source_mgr {
  JpegSource(std::string_view file, bool recovers)
      : jpeg_source_mgr{.next_input_byte = reinterpret_cast<const uint8_t *>(file.data()),
                        .bytes_in_buffer = file.size(),
                        .init_source = [](j_decompress_ptr) {},
                        .fill_input_buffer = refill,
                        .skip_input_data = skip,
                        .resync_to_restart = jpeg_resync_to_restart,
                        .term_source = [](j_decompress_ptr) {}},
        recovers(recovers) {}

  /// libjpeg calls this at the end of the data. Any bytes left in the buffer belong to a block that
  /// it could not finish. When recovering, it reads them again; otherwise it stops.
  static boolean refill(j_decompress_ptr state) {
    static constexpr uint8_t endOfImage[] = {0xff, JPEG_EOI};
    auto &source = static_cast<JpegSource &>(*state->src);
    std::span rest(source.next_input_byte, source.bytes_in_buffer);
    if (!rest.empty() && !source.recovers)
      return FALSE;
    // These bytes are fillers, which the library would skip for ever.
    if (!std::ranges::all_of(rest, [](uint8_t byte) { return byte == 0xff; }))
      return TRUE;
    if (!source.recovers || std::exchange(source.hasEnded, true))
      rejectAsCutShort();
    source.next_input_byte = endOfImage;
    source.bytes_in_buffer = sizeof endOfImage;
    return TRUE;
  }

  static void skip(j_decompress_ptr state, long count) {
    jpeg_source_mgr &source = *state->src;
    if (std::cmp_greater(count, source.bytes_in_buffer)) {
      source.bytes_in_buffer = 0;
      refill(state);
    } else if (count > 0) {
      source.next_input_byte += count;
      source.bytes_in_buffer -= count;
    }
  }

  bool recovers, hasEnded = false;
};

/// Limits a progressive JPEG's scans. Each costs a pass over the whole image, however few bytes it
/// has, so a small file could otherwise take very long.
void limitScans(j_common_ptr state) {
  constexpr int mostScans = 500;
  if (reinterpret_cast<j_decompress_ptr>(state)->input_scan_number > mostScans)
    fail(Fault::Run, "the JPEG file has more than {} scans", mostScans);
}

struct Reader : jpeg_decompress_struct {
  Reader() : jpeg_decompress_struct{} {
    err = jpeg_std_error(&errors);
    errors.error_exit = reject;
    errors.emit_message = [](j_common_ptr, int) {};
    jpeg_create_decompress(this);
    progress = &monitor;
  }
  Reader(const Reader &) = delete;
  Reader &operator=(const Reader &) = delete;
  ~Reader() { jpeg_destroy_decompress(this); }

  jpeg_error_mgr errors{};
  jpeg_progress_mgr monitor{limitScans};
};

struct JpegWriter : jpeg_compress_struct {
  JpegWriter() : jpeg_compress_struct{} {
    err = jpeg_std_error(&errors);
    errors.error_exit = reject;
    errors.emit_message = [](j_common_ptr, int) {};
    jpeg_create_compress(this);
    dest = &destination;
  }
  JpegWriter(const JpegWriter &) = delete;
  JpegWriter &operator=(const JpegWriter &) = delete;
  ~JpegWriter() { jpeg_destroy_compress(this); }

  /// libjpeg calls this when it has filled all of `file`.
  static boolean grow(j_compress_ptr state) {
    std::string &file = static_cast<JpegWriter *>(state)->file;
    size_t used = file.size();
    file.resize(2 * used + 4096);
    state->dest->next_output_byte = reinterpret_cast<uint8_t *>(file.data()) + used;
    state->dest->free_in_buffer = file.size() - used;
    return TRUE;
  }

  jpeg_error_mgr errors{};
  jpeg_destination_mgr destination{.init_destination = [](j_compress_ptr state) { grow(state); },
                                   .empty_output_buffer = grow,
                                   .term_destination = [](j_compress_ptr) {}};
  std::string file;
};

/// Converts CMYK to RGB. Adobe's programs store the four values inverted.
void inksToLight(std::span<const uint8_t> inks, bool isInverted, uint8_t *light) {
  for (size_t at = 0; at < inks.size(); at += 4) {
    auto bare = [&](size_t ink) { return isInverted ? inks[at + ink] : 255 - inks[at + ink]; };
    for (size_t ink = 0; ink < 3; ++ink)
      *light++ = bare(ink) * bare(3) / 255;
  }
}

} // namespace

Tensor decodeJpeg(std::string_view file, int64_t channels, const JpegOptions &options,
                  std::optional<PixelWindow> window) {
  if (channels == 4)
    fail(Fault::Run, "a JPEG file cannot give 4 channels");
  JpegSource source(file, options.recovers);
  Reader reader;
  reader.src = &source;
  if (jpeg_read_header(&reader, TRUE) == JPEG_SUSPENDED)
    rejectAsCutShort();
  if (channels == 0)
    channels = reader.num_components == 1 ? 1 : 3;
  bool hasInks = reader.jpeg_color_space == JCS_CMYK || reader.jpeg_color_space == JCS_YCCK;
  reader.out_color_space = channels == 1 ? JCS_GRAYSCALE : hasInks ? JCS_CMYK : JCS_RGB;
  reader.do_fancy_upsampling = options.smoothsChroma;
  reader.dct_method = options.isAccurate ? JDCT_ISLOW : JDCT_IFAST;
  reader.scale_num = 1;
  reader.scale_denom = options.ratio;
  jpeg_calc_output_dimensions(&reader);
  checkImageShape({reader.output_height, reader.output_width, channels});
  auto [top, left, height, width] =
      window.value_or(PixelWindow{0, 0, reader.output_height, reader.output_width});
  if (std::min(top, left) < 0 || std::min(height, width) < 1 ||
      top + height > reader.output_height || left + width > reader.output_width)
    fail(Fault::Run, "the window of {}x{} at ({}, {}) is not inside the image of {}x{}", height,
         width, top, left, reader.output_height, reader.output_width);
  Tensor image = blankImage(DType::UInt8, {height, width, channels});

  if (!jpeg_start_decompress(&reader))
    rejectAsCutShort();
  // The library moves the first column back to the start of its block. It then smooths the colours
  // only among the columns that it decodes, so cropping afterwards would give other pixels.
  JDIMENSION firstColumn = left, columns = width;
  if (window)
    jpeg_crop_scanline(&reader, &firstColumn, &columns);
  bool givesInks = reader.out_color_space == JCS_CMYK;
  std::vector<uint8_t> decoded(columns * reader.output_components);
  std::span wanted = std::span(decoded).subspan((left - firstColumn) * reader.output_components,
                                                width * reader.output_components);
  // The rows above are read and dropped, as jpeg_skip_scanlines cannot stop at the file's end.
  int64_t done = 0;
  for (uint8_t *target = decoded.data();
       done < height && jpeg_read_scanlines(&reader, &target, 1) > 0;) {
    if (reader.output_scanline <= top)
      continue;
    uint8_t *row = static_cast<uint8_t *>(image.data) + done++ * width * channels;
    if (givesInks)
      inksToLight(wanted, reader.saw_Adobe_marker, row);
    else
      std::ranges::copy(wanted, row);
  }
  if (static_cast<double>(done) < std::min(options.leastRows, 1.0) * static_cast<double>(height))
    fail(Fault::Run, "the JPEG file is cut short, after {} of its {} rows", done, height);
  return image;
}

Shape shapeOfJpeg(std::string_view file) {
  JpegSource source(file, /*recovers=*/false);
  Reader reader;
  reader.src = &source;
  if (jpeg_read_header(&reader, TRUE) == JPEG_SUSPENDED)
    rejectAsCutShort();
  return {reader.image_height, reader.image_width, reader.num_components};
}

std::string encodeJpeg(const Tensor &image, const JpegSettings &settings) {
  int64_t height = image.shape[0], width = image.shape[1], channels = image.shape[2];
  if ((channels != 1 && channels != 3) || std::min(height, width) < 1 ||
      std::max(height, width) > JPEG_MAX_DIMENSION)
    fail(Fault::Run, "a JPEG file cannot hold the shape {}", describe(image.shape));
  JpegWriter writer;
  writer.image_height = height;
  writer.image_width = width;
  writer.input_components = channels;
  writer.in_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&writer);
  writer.optimize_coding = settings.optimizesCodes;
  writer.density_unit = settings.isPerInch ? 1 : 2;
  writer.X_density = settings.horizontalDensity;
  writer.Y_density = settings.verticalDensity;
  jpeg_set_quality(&writer, settings.quality, TRUE);
  if (settings.isProgressive)
    jpeg_simple_progression(&writer);
  if (!settings.halvesChroma)
    writer.comp_info[0].h_samp_factor = writer.comp_info[0].v_samp_factor = 1;

  jpeg_start_compress(&writer, TRUE);
  if (!settings.xmp.empty()) {
    std::string marker = std::string("http://ns.adobe.com/xap/1.0/") + '\0' + settings.xmp;
    jpeg_write_marker(&writer, JPEG_APP0 + 1, reinterpret_cast<const uint8_t *>(marker.data()),
                      marker.size());
  }
  while (writer.next_scanline < writer.image_height) {
    uint8_t *row = static_cast<uint8_t *>(image.data) + writer.next_scanline * width * channels;
    jpeg_write_scanlines(&writer, &row, 1);
  }
  jpeg_finish_compress(&writer);
  return writer.file.substr(0, writer.file.size() - writer.destination.free_in_buffer);
}

} // namespace headrace::host
