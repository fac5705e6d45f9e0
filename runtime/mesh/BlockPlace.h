#pragma once

#include "runtime/core/Mesh.h"

namespace headrace {

/// Which block of a tensor one device has, whatever the tensor's sizes.
class BlockPlace {
public:
  BlockPlace(const Layout &layout, std::span<const Mesh> meshes, int64_t device);

  /// Whether the device is in the layout's mesh.
  bool isHeld() const { return held; }
  /// Whether the device is the first of those that have the same block.
  bool isFirstHolder() const { return first; }

  /// How many blocks the dimension has, and which of them this is.
  int64_t countAlong(size_t dim) const { return dim < counts.size() ? counts[dim] : 1; }
  int64_t indexAlong(size_t dim) const { return dim < indices.size() ? indices[dim] : 0; }

  /// Whether this is one of the blocks that lie along `dim` from the first, each taken once. Their
  /// sizes in `dim` add up to the tensor's.
  bool measures(size_t dim) const;

  /// Where the block starts in a tensor of shape `whole`, and its shape without any padding.
  /// `shape` may be `whole` itself.
  void locate(const Shape &whole, Shape &start, Shape &shape) const;

private:
  std::vector<int64_t> counts, indices;
  bool held, first;
};

/// Both copy between `part` and the elements of `whole` that begin at `start`, which is all zeros
/// if it is empty.
void readPart(const Tensor &whole, const Shape &start, const Tensor &part);
void writePart(const Tensor &whole, const Shape &start, const Tensor &part);

} // namespace headrace
