#include "runtime/checkpoint/Assembly.h"

#include "runtime/core/Error.h"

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

/// Copies what `piece` has of `target`, and marks it in `filled`.
void copyOverlap(const Piece &piece, const Piece &target, std::vector<bool> &filled) {
  Slice overlap = intersect(piece.slice, target.slice);
  if (elementCount(shapeOf(overlap)) == 0)
    return;
  int64_t rowLength = overlap.empty() ? 1 : overlap.back().length;
  Shape position;
  for (const Extent &extent : overlap)
    position.push_back(extent.start);
  do {
    int64_t to = offsetIn(target.slice, position);
    auto row = filled.begin() + to;
    if (std::find(row, row + rowLength, true) != row + rowLength)
      fail(Fault::Model, "the stored slices overlap");
    std::fill(row, row + rowLength, true);
    copyElements(piece.elements, offsetIn(piece.slice, position), target.elements, to, rowLength);
  } while (nextRow(position, overlap));
}

} // namespace

Tensor assemble(DType dtype, const Slice &wanted, std::span<const Piece> pieces) {
  if (pieces.size() == 1 && pieces[0].slice == wanted)
    return pieces[0].elements;

  // Counting first means that no more is allocated than the files really hold.
  int64_t needed = elementCount(shapeOf(wanted));
  int64_t stored = 0;
  for (const Piece &piece : pieces)
    stored += elementCount(shapeOf(intersect(piece.slice, wanted)));
  if (stored < needed)
    fail(Fault::Model, "the stored slices hold only {} of the {} elements", stored, needed);

  Piece result{wanted, Tensor::allocate(dtype, shapeOf(wanted))};
  std::vector<bool> filled(needed);
  for (const Piece &piece : pieces)
    copyOverlap(piece, result, filled);
  return result.elements;
}

} // namespace headrace::checkpoint
