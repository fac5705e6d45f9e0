#include "runtime/checkpoint/Assembly.h"

#include "runtime/core/Error.h"
#include "runtime/core/MemoryMeter.h"
#include "runtime/core/Residency.h"

#include <algorithm>
#include <cstring>
#include <optional>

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

/// Copies `overlap` from `piece` to `target`, and marks it in `filled` unless that is empty.
void copyOverlap(const Piece &piece, const Piece &target, const Slice &overlap,
                 std::vector<bool> &filled) {
  if (elementCount(shapeOf(overlap)) == 0)
    return;
  int64_t rowLength = overlap.empty() ? 1 : overlap.back().length;
  Shape position;
  for (const Extent &extent : overlap)
    position.push_back(extent.start);
  std::optional<StoredBytes::Cursor> cursor;
  if (piece.stored)
    cursor.emplace(*piece.stored);
  size_t size = sizeOf(piece.elements.dtype);
  do {
    int64_t from = offsetIn(piece.slice, position), to = offsetIn(target.slice, position);
    if (!filled.empty()) {
      auto row = filled.begin() + to;
      if (std::find(row, row + rowLength, true) != row + rowLength)
        fail(Fault::Model, "the stored slices overlap");
      std::fill(row, row + rowLength, true);
    }
    if (cursor)
      cursor->copy(from * size,
                   {static_cast<char *>(target.elements.data) + to * size, rowLength * size});
    else
      copyElements(piece.elements, from, target.elements, to, rowLength);
  } while (nextRow(position, overlap));
}

/// Outside a call, a box is a device's block of a weight. There are many of those and they last, so
/// rounding each up to a huge page could double a device's memory.
Tensor allocateBox(DType dtype, Shape shape, bool isPadded) {
  if (dtype == DType::String || MemoryMeter::current())
    return (isPadded ? Tensor::zeros : Tensor::allocate)(dtype, std::move(shape));
  Tensor box{dtype, std::move(shape)};
  std::shared_ptr<void> memory = allocateForFile(box.byteSize());
  box.data = memory.get();
  box.owner = memory;
  if (isPadded)
    std::memset(box.data, 0, box.byteSize());
  return box;
}

} // namespace

Tensor assemble(DType dtype, const Slice &wanted, std::span<const Piece> pieces) {
  if (pieces.size() == 1 && pieces[0].slice == wanted)
    return pieces[0].elements;
  return assembleBox(dtype, wanted, wanted, pieces);
}

Tensor assembleBox(DType dtype, const Slice &box, const Slice &bounds,
                   std::span<const Piece> pieces) {
  // Count the stored elements before allocating, so that a false shape in the index cannot claim
  // more memory than the files hold.
  Slice wanted = intersect(box, bounds);
  int64_t needed = elementCount(shapeOf(wanted));
  int64_t stored = 0;
  for (const Piece &piece : pieces)
    stored += elementCount(shapeOf(intersect(piece.slice, wanted)));
  if (stored < needed)
    fail(Fault::Model, "the stored slices hold only {} of the {} elements", stored, needed);

  Piece result{box, allocateBox(dtype, shapeOf(box), wanted != box)};
  std::vector<bool> filled(pieces.size() > 1 ? result.elements.size() : 0);
  for (const Piece &piece : pieces)
    copyOverlap(piece, result, intersect(piece.slice, wanted), filled);
  return result.elements;
}

Tensor cutBox(const Tensor &whole, const Slice &box) {
  Piece piece{parseSlice("", whole.shape), whole};
  return assembleBox(whole.dtype, box, piece.slice, {&piece, 1});
}

Piece storedPiece(DType dtype, const Slice &slice, const StoredBytes &stored) {
  Tensor elements{dtype, shapeOf(slice)};
  if (stored.size() != elements.byteSize())
    fail(Fault::Model, "a {} tensor of shape {} takes {} bytes, but {} are stored", nameOf(dtype),
         describe(elements.shape), elements.byteSize(), stored.size());
  return {slice, elements, &stored};
}

} // namespace headrace::checkpoint
