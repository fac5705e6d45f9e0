#include "runtime/checkpoint/Assembly.h"

#include "runtime/core/Error.h"
#include "runtime/core/Residency.h"

#include <algorithm>
#include <cstring>

namespace headrace::checkpoint {
namespace {

/// Where the element at `position` in the whole tensor is among the elements of `slice`.
int64_t offsetIn(const Slice &slice, const Shape &position) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < slice.size(); ++axis)
    offset = offset * slice[axis].length + position[axis] - slice[axis].start;
  return offset;
}

/// Moves `position` to the start of the next row of `box`; false after the last.
bool nextRow(Shape &position, const Slice &box) {
  for (int64_t axis = std::ssize(box) - 2; axis >= 0; --axis) {
    if (++position[axis] < box[axis].start + box[axis].length)
      return true;
    position[axis] = box[axis].start;
  }
  return false;
}

void copyElements(const Tensor &source, int64_t from, const Tensor &target, int64_t to,
                  int64_t count) {
  if (source.dtype == DType::String) {
    std::copy_n(static_cast<const std::string *>(source.data) + from, count,
                static_cast<std::string *>(target.data) + to);
    return;
  }
  size_t size = sizeOf(source.dtype);
  std::memcpy(static_cast<char *>(target.data) + to * size,
              static_cast<const char *>(source.data) + from * size, count * size);
}

/// The most that is read of a mapped piece before its pages are evicted.
constexpr int64_t elementsInFlight = int64_t{1} << 20;

/// Copies `overlap` from `piece` to `target`, and marks it in `filled` unless that is empty.
void copyOverlap(const Piece &piece, const Piece &target, const Slice &overlap,
                 std::vector<bool> &filled) {
  if (elementCount(shapeOf(overlap)) == 0)
    return;
  int64_t rowLength = overlap.empty() ? 1 : overlap.back().length;
  Shape position;
  for (const Extent &extent : overlap)
    position.push_back(extent.start);
  int64_t first = offsetIn(piece.slice, position), evicted = first, reached = first;
  // A read maps its neighbours too, and so brings back pages that were evicted just before.
  auto evictRead = [&] {
    size_t size = sizeOf(piece.elements.dtype);
    if (piece.isMapped)
      evict({static_cast<const char *>(piece.elements.data) + first * size,
             (reached - first) * size});
    evicted = reached;
  };
  do {
    int64_t from = offsetIn(piece.slice, position), to = offsetIn(target.slice, position);
    if (!filled.empty()) {
      auto row = filled.begin() + to;
      if (std::find(row, row + rowLength, true) != row + rowLength)
        fail(Fault::Model, "the stored slices overlap");
      std::fill(row, row + rowLength, true);
    }
    for (int64_t done = 0; done < rowLength; done += elementsInFlight) {
      int64_t count = std::min(elementsInFlight, rowLength - done);
      copyElements(piece.elements, from + done, target.elements, to + done, count);
      reached = from + done + count;
      if (reached - evicted >= elementsInFlight)
        evictRead();
    }
  } while (nextRow(position, overlap));
  evictRead();
}

} // namespace

Tensor assemble(DType dtype, const Slice &wanted, std::span<const Piece> pieces) {
  if (pieces.size() == 1 && pieces[0].slice == wanted)
    return pieces[0].elements;
  return assembleBox(dtype, wanted, wanted, pieces);
}

Tensor assembleBox(DType dtype, const Slice &box, const Slice &bounds,
                   std::span<const Piece> pieces) {
  // Counting first means that no more is allocated than the files really hold.
  Slice wanted = intersect(box, bounds);
  int64_t needed = elementCount(shapeOf(wanted));
  int64_t stored = 0;
  for (const Piece &piece : pieces)
    stored += elementCount(shapeOf(intersect(piece.slice, wanted)));
  if (stored < needed)
    fail(Fault::Model, "the stored slices hold only {} of the {} elements", stored, needed);

  Piece result{box, (wanted == box ? Tensor::allocate : Tensor::zeros)(dtype, shapeOf(box))};
  std::vector<bool> filled(pieces.size() > 1 ? result.elements.size() : 0);
  for (const Piece &piece : pieces)
    copyOverlap(piece, result, intersect(piece.slice, wanted), filled);
  return result.elements;
}

Tensor cutBox(const Tensor &whole, const Slice &box, bool isMapped) {
  Piece piece{parseSlice("", whole.shape), whole, isMapped};
  return assembleBox(whole.dtype, box, piece.slice, {&piece, 1});
}

} // namespace headrace::checkpoint
