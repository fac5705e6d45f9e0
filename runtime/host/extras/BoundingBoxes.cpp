// Boxes in images: drawing them, choosing among them, and drawing a crop at random.

#include "runtime/host/Draws.h"
#include "runtime/host/Numbers.h"
#include "runtime/host/Rows.h"
#include "runtime/host/Simple.h"

namespace headrace::host {
namespace {

using Results = std::vector<Tensor>;

/// A row of `channels` for each colour. With none given, these are TensorFlow's ten.
Tensor paletteOf(const Tensor &given, DType dtype, int64_t channels) {
  constexpr double usual[][4] = {{1, 1, 0, 1},     {0, 0, 1, 1},     {1, 0, 0, 1},   {0, 1, 0, 1},
                                 {0.5, 0, 0.5, 1}, {0.5, 0.5, 0, 1}, {0.5, 0, 0, 1}, {0, 0, 0.5, 1},
                                 {0, 1, 1, 1},     {1, 0, 1, 1}};
  if ((channels != 1 && channels != 3 && channels != 4) || given.shape[1] < channels)
    fail(Fault::Run,
         "the images have {} channels and the colours {}; expected 1, 3 or 4, and as many",
         channels, given.shape[1]);
  bool isGiven = given.shape[0] > 0;
  int64_t count = isGiven ? given.shape[0] : std::ssize(usual);
  std::vector<double> values;
  for (int64_t color = 0; color < count; ++color)
    for (int64_t channel = 0; channel < channels; ++channel)
      values.push_back(isGiven        ? given.elements<float>()[color * given.shape[1] + channel]
                       : channels > 1 ? usual[color][channel]
                                      : 1);
  return narrowed(values, dtype, {count, channels});
}

/// `Bits` is as wide as the images' elements.
template <typename Bits>
Tensor withBoxes(const Call &call) {
  Tensor images = call[0].copy();
  int64_t height = images.shape[1], width = images.shape[2], channels = images.shape[3];
  int64_t each = call[1].shape[1];
  Tensor palette = paletteOf(call[2], images.dtype, channels);
  for (int64_t box = 0; box < call[1].size() / 4 && images.size() > 0; ++box) {
    // Far outside the image, only the side matters.
    auto edge = [&](int64_t corner, int64_t size) -> int64_t {
      float place = call[1].elements<float>()[4 * box + corner] * static_cast<float>(size - 1);
      return place > -1 ? static_cast<int64_t>(std::min(place, static_cast<float>(size))) : -1;
    };
    int64_t top = edge(0, height), left = edge(1, width);
    int64_t bottom = edge(2, height), right = edge(3, width);
    if (top > bottom || left > right)
      continue;
    const Bits *color =
        static_cast<Bits *>(palette.data) + box % each % palette.shape[0] * channels;
    Bits *image = static_cast<Bits *>(images.data) + box / each * height * width * channels;
    // Paints those pixels from `first` to `last` that lie on an axis of `size`.
    auto paint = [&](int64_t start, int64_t first, int64_t last, int64_t size, int64_t stride) {
      for (int64_t channel = 0; channel < channels; ++channel)
        for (int64_t at = std::max<int64_t>(first, 0), end = std::min(last + 1, size); at < end;
             ++at)
          image[(start + at * stride) * channels + channel] = color[channel];
    };
    for (int64_t row : {top, bottom})
      if (row >= 0 && row < height)
        paint(row * width, left, right, width, 1);
    for (int64_t column : {left, right})
      if (column >= 0 && column < width)
        paint(column, top, bottom, height, width);
  }
  return images;
}

Results drawBoxes(const Call &call) {
  size_t bytes = sizeOf(call[0].dtype);
  return {bytes == 2   ? withBoxes<uint16_t>(call)
          : bytes == 4 ? withBoxes<uint32_t>(call)
                       : withBoxes<uint64_t>(call)};
}

Results suppressOverlaps(const Call &call) {
  std::span overlaps = call[0].elements<float>(), scores = call[1].elements<float>();
  int64_t most = scalarOf<int32_t>(call[2]);
  if (most < 0)
    fail(Fault::Run, "max_output_size is {}; expected at least 0", most);
  std::vector<int64_t> candidates = firstIntegers(std::ssize(scores)), kept;
  std::erase_if(candidates, [&](int64_t box) { return !(scores[box] > scalarOf<float>(call[4])); });
  std::ranges::sort(candidates, {}, [&](int64_t box) { return std::pair(-scores[box], box); });
  for (int64_t box : candidates)
    if (std::ssize(kept) < most && std::ranges::none_of(kept, [&](int64_t other) {
          return overlaps[box * scores.size() + other] > scalarOf<float>(call[3]);
        }))
      kept.push_back(box);
  return {indexVector(std::move(kept), DType::Int32)};
}

struct PixelBox {
  float area() const { return static_cast<float>((bottom - top) * (right - left)); }
  float sharedArea(const PixelBox &other) const {
    PixelBox both{std::max(top, other.top), std::max(left, other.left),
                  std::min(bottom, other.bottom), std::min(right, other.right)};
    return both.top > both.bottom || both.left > both.right ? 0 : both.area();
  }

  int64_t top, left, bottom, right;
};

/// Draws crops until one covers enough of an object. It rounds as TensorFlow does, so that a seed
/// gives the same crop.
class CropSampler {
public:
  explicit CropSampler(const Attributes &attributes)
      : ratios(rangeOf(attributes, "aspect_ratio_range", 1e9)),
        areas(rangeOf(attributes, "area_range", 1)), attempts(attributes.integer("max_attempts")),
        mayLackObjects(attributes.flag("use_image_if_no_bounding_boxes")) {
    // A host op cannot be cancelled.
    constexpr int64_t most = 1 << 20;
    if (attempts < 1 || attempts > most)
      fail(Fault::Model, "its max_attempts is {}; expected 1 to {}", attempts, most);
  }

  /// After the stream come the image's shape, the objects, and how much of one a crop must cover.
  Results operator()(const Call &call) const {
    IndexList shape(call[2]);
    float leastShare = scalarOf<float>(call[4]);
    if (std::min(shape[0], shape[1]) < 0 || std::max(shape[0], shape[1]) >= INT32_MAX ||
        !(leastShare >= 0))
      fail(Fault::Run, "cannot crop the shape {} so that it covers {} of an object",
           describe(shape.span()), leastShare);
    PixelBox image{0, 0, shape[0], shape[1]}, crop = image;
    std::vector<PixelBox> objects = objectsIn(call[3], image);
    Draws draws(call, 0);
    for (int64_t attempt = 0; attempt < attempts; ++attempt) {
      std::optional<PixelBox> drawn = draw(draws, image.bottom, image.right);
      if (drawn && std::ranges::any_of(objects, [&](const PixelBox &object) {
            return object.area() >= 1 && drawn->sharedArea(object) / object.area() >= leastShare;
          })) {
        crop = *drawn;
        break;
      }
    }
    auto share = [](int64_t part, int64_t whole) -> double {
      return static_cast<float>(part) / static_cast<float>(whole);
    };
    return {
        narrowed<int64_t>({crop.top, crop.left, 0}, call[2].dtype, {3}),
        narrowed<int64_t>({crop.bottom - crop.top, crop.right - crop.left, -1}, call[2].dtype, {3}),
        narrowed<double>({share(crop.top, shape[0]), share(crop.left, shape[1]),
                          share(crop.bottom, shape[0]), share(crop.right, shape[1])},
                         DType::Float32, {1, 1, 4})};
  }

private:
  static std::array<float, 2> rangeOf(const Attributes &attributes, const char *name, double most) {
    const std::vector<double> &ends = attributes.reals(name);
    if (ends.size() != 2 ||
        !std::ranges::all_of(ends, [&](double x) { return x > 0 && x <= most; }))
      fail(Fault::Model, "its {} must be two positive numbers of at most {}", name, most);
    return {static_cast<float>(ends[0]), static_cast<float>(ends[1])};
  }

  std::vector<PixelBox> objectsIn(const Tensor &boxes, const PixelBox &image) const {
    std::vector<PixelBox> objects;
    for (std::span rest = boxes.elements<float>(); !rest.empty(); rest = rest.subspan(4)) {
      auto edge = [&](size_t corner, int64_t size) {
        if (!(rest[corner] >= 0 && rest[corner] <= 1))
          fail(Fault::Run, "a box has the coordinate {}; expected 0 to 1", rest[corner]);
        return static_cast<int64_t>(rest[corner] * static_cast<float>(size));
      };
      objects.push_back({edge(0, image.bottom), edge(1, image.right), edge(2, image.bottom),
                         edge(3, image.right)});
    }
    if (objects.empty() && !mayLackObjects)
      fail(Fault::Run, "there are no boxes, which needs use_image_if_no_bounding_boxes");
    return objects.empty() ? std::vector{image} : objects;
  }

  std::optional<PixelBox> draw(Draws &draws, int64_t rows, int64_t columns) const {
    float ratio = draws.fraction<float>() * (ratios[1] - ratios[0]);
    ratio += ratios[0];
    if (rows == 0 || columns == 0 || areas[0] > areas[1] || !(ratio > 0))
      return std::nullopt;
    auto pixels = [&](float share) {
      return share * static_cast<float>(columns) * static_cast<float>(rows);
    };
    auto rounded = [](float x) -> int64_t { return std::lrint(std::min(x, 0x1p31F)); };
    auto widthFor = [&](int64_t height) { return rounded(static_cast<float>(height) * ratio); };
    auto areaFor = [&](int64_t height) { return static_cast<float>(height * widthFor(height)); };
    auto below = [&](int64_t limit) -> int64_t {
      return limit > 0 ? draws.below<uint32_t>(limit) : 0;
    };

    float least = pixels(areas[0]), most = pixels(areas[1]);
    int64_t tallest = rounded(std::sqrt(most / ratio));
    if (widthFor(tallest) > columns) {
      tallest = static_cast<int64_t>((static_cast<double>(columns) + 0.5 - 1e-7) / ratio);
      tallest -= widthFor(tallest) > columns;
    }
    tallest = std::min(tallest, rows);
    int64_t height = std::min(rounded(std::sqrt(least / ratio)), tallest);
    if (height < tallest)
      height += below(tallest - height + 1);
    height += areaFor(height) < least;
    height -= areaFor(height) > most;
    int64_t width = widthFor(height);
    if (areaFor(height) < least || areaFor(height) > most || height < 1 || height > rows ||
        width < 1 || width > columns)
      return std::nullopt;
    int64_t top = below(rows - height), left = below(columns - width);
    return PixelBox{top, left, top + height, left + width};
  }

  std::array<float, 2> ratios, areas;
  int64_t attempts;
  bool mayLackObjects;
};

KernelDefs boundingBoxKernels() {
  return {{"DrawBoundingBoxesV2", always(drawBoxes)},
          {"NonMaxSuppressionWithOverlaps", always(suppressOverlaps)},
          {"DistortedCrop", [](const Attributes &attributes) { return CropSampler(attributes); }}};
}

const KernelFamily boundingBoxFamily(boundingBoxKernels);

} // namespace
} // namespace headrace::host
