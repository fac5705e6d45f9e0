#pragma once

#include "runtime/core/Tensor.h"

#include <string_view>

namespace headrace::checkpoint {

/// The length of an extent that spans its dimension.
constexpr int64_t wholeDimension = -1;

struct Extent {
  int64_t start = 0;
  int64_t length = wholeDimension;

  bool operator==(const Extent &) const = default;
};

/// A box within a tensor: one extent for each dimension.
using Slice = std::vector<Extent>;

/// `slice` with every length spelled out. Fails unless it lies within `shape`.
Slice resolve(Slice slice, const Shape &shape);

/// The lengths of a resolved slice.
Shape shapeOf(const Slice &slice);

/// What two resolved slices of one tensor share; some length is zero if that is nothing.
Slice intersect(const Slice &a, const Slice &b);

/// The resolved slice that an element of RestoreV2's `shape_and_slices` asks of a tensor of
/// `shape`. Empty text asks for all of it.
///
///   "130 2 65,65:-"   is rows 65 to 129 of a tensor of shape [130, 2]
Slice parseSlice(std::string_view text, const Shape &shape);

/// The shape of the tensor that such a text, which is not empty, describes a part of.
Shape wholeShapeOf(std::string_view text);

/// The text for the resolved `slice` of a tensor of `shape`.
std::string sliceText(const Slice &slice, const Shape &shape);

/// The key under which the index has the elements of `slice`, as stored, of the tensor `name`.
std::string sliceKey(std::string_view name, const Slice &slice);

} // namespace headrace::checkpoint
