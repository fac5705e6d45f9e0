#include "runtime/mesh/BlockPlace.h"

#include <algorithm>

namespace headrace {
namespace {

/// Calls `visit(inWhole, inPart, elements)` for each run that is contiguous in both.
template <typename Visit>
void forEachRun(const Tensor &whole, const Shape &start, const Tensor &part, Visit visit) {
  int64_t size = part.size(), run = 1, inner = part.rank();
  if (size == 0)
    return;
  for (bool isFull = true; isFull && inner > 0;) {
    run *= part.shape[--inner];
    isFull = part.shape[inner] == whole.shape[inner];
  }
  auto width = static_cast<int64_t>(sizeOf(part.dtype));
  for (int64_t first = 0; first < size; first += run) {
    int64_t offset = 0;
    for (int64_t dim = part.rank(), rest = first, stride = 1; dim-- > 0;) {
      offset += (rest % part.shape[dim] + (start.empty() ? 0 : start[dim])) * stride;
      rest /= part.shape[dim];
      stride *= whole.shape[dim];
    }
    visit(static_cast<char *>(whole.data) + offset * width,
          static_cast<char *>(part.data) + first * width, run);
  }
}

} // namespace

BlockPlace::BlockPlace(const Layout &layout, std::span<const Mesh> meshes, int64_t device) {
  const Mesh &mesh = meshes[std::max(layout.mesh, 0)];
  std::vector<bool> shards(mesh.axes.size());
  for (int32_t axis : layout.axes) {
    counts.push_back(axis < 0 ? 1 : mesh.sizeAlong(axis));
    indices.push_back(axis < 0 ? 0 : mesh.coordinateOf(device, axis));
    for (int32_t part : mesh.partsOf(axis))
      shards[part] = true;
  }
  first = held = mesh.contains(device);
  for (int32_t axis = 0; axis < std::ssize(shards); ++axis)
    first &= shards[axis] || mesh.coordinateOf(device, axis) == 0;
}

bool BlockPlace::measures(size_t dim) const {
  for (size_t other = 0; other < indices.size(); ++other)
    if (other != dim && indices[other] != 0)
      return false;
  return first;
}

void BlockPlace::locate(const Shape &whole, Shape &start, Shape &shape) const {
  start.resize(whole.size());
  shape.resize(whole.size());
  for (size_t dim = 0; dim < whole.size(); ++dim) {
    int64_t size = whole[dim], block = (size + countAlong(dim) - 1) / countAlong(dim);
    start[dim] = std::min(block * indexAlong(dim), size);
    shape[dim] = std::min(block, size - start[dim]);
  }
}

void readPart(const Tensor &whole, const Shape &start, const Tensor &part) {
  forEachRun(whole, start, part, [&](const char *from, char *to, int64_t elements) {
    copyElements(part.dtype, from, elements, to);
  });
}

void writePart(const Tensor &whole, const Shape &start, const Tensor &part) {
  forEachRun(whole, start, part, [&](char *to, const char *from, int64_t elements) {
    copyElements(part.dtype, from, elements, to);
  });
}

} // namespace headrace
