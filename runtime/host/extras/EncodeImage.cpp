// The kernels that write image files, and the one that reads only a header.

#include "runtime/host/Rows.h"
#include "runtime/host/Simple.h"
#include "runtime/host/extras/ImageFormats.h"

namespace headrace::host {
namespace {

using Results = std::vector<Tensor>;

/// A file for each image in the last three axes.
Kernel pngFiles(const Attributes &attributes) {
  int64_t level = attributes.integer("compression");
  if (level < -1 || level > 9)
    fail(Fault::Model, "its compression is {}; expected -1 to 9", level);
  return [level](const Call &call) -> Results {
    auto cut = call[0].shape.end() - 3;
    Tensor files = Tensor::allocate(DType::String, {call[0].shape.begin(), cut});
    Tensor image{call[0].dtype, {cut, call[0].shape.end()}, call[0].data};
    for (std::string &file : files.elements<std::string>()) {
      file = encodePng(image, static_cast<int>(level));
      image.data = static_cast<char *>(image.data) + image.byteSize();
    }
    return {files};
  };
}

Results jpegOf(const Tensor &image, JpegSettings settings, int64_t quality) {
  if (quality < 0 || quality > 100)
    fail(Fault::Run, "the quality is {}; expected 0 to 100", quality);
  settings.quality = static_cast<int>(quality);
  Tensor file = stringVector({encodeJpeg(image, settings)});
  file.shape = {};
  return {file};
}

Kernel jpegFile(const Attributes &attributes) {
  const std::string &format = attributes.text("format"), &unit = attributes.text("density_unit");
  if ((!format.empty() && format != "grayscale" && format != "rgb") ||
      (unit != "in" && unit != "cm"))
    fail(Fault::Model,
         "its format is '{}' and its unit '{}'; expected grayscale or rgb, and in or cm", format,
         unit);
  JpegSettings settings{.isProgressive = attributes.flag("progressive"),
                        .optimizesCodes = attributes.flag("optimize_size"),
                        .halvesChroma = attributes.flag("chroma_downsampling"),
                        .isPerInch = unit == "in",
                        .horizontalDensity = static_cast<int>(attributes.integer("x_density")),
                        .verticalDensity = static_cast<int>(attributes.integer("y_density")),
                        .xmp = attributes.text("xmp_metadata")};
  return [settings, format, quality = attributes.integer("quality")](const Call &call) {
    if (!format.empty() && call[0].shape[2] != (format == "rgb" ? 3 : 1))
      fail(Fault::Run, "an image of {} channels is not {}", call[0].shape[2], format);
    return jpegOf(call[0], settings, quality);
  };
}

Results jpegFileOfQuality(const Call &call) {
  return jpegOf(call[0], {}, scalarOf<int32_t>(call[1]));
}

Kernel jpegShape(const Attributes &attributes) {
  return [dtype = attributes.dtype("output_type")](const Call &call) -> Results {
    return {indexVector(shapeOfJpeg(scalarOf<std::string>(call[0])), dtype)};
  };
}

KernelDefs imageEncodingKernels() {
  return {{"EncodePng", pngFiles},
          {"EncodeJpeg", jpegFile},
          {"EncodeJpegVariableQuality", always(jpegFileOfQuality)},
          {"ExtractJpegShape", jpegShape}};
}

const KernelFamily imageEncodingFamily(imageEncodingKernels);

} // namespace
} // namespace headrace::host
