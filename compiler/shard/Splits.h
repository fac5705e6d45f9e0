/// The ways in which one dimension can be sharded.
///
/// A *split* is what a layout has for a dimension. A *plain* one is an axis, which may be joint,
/// and gives each device one run of the dimension. A *tiling* sees the dimension as several, some
/// of which have axes. It is how a reshape keeps blocks where they are:
///
///   [batch, length] as [-, x]  ->  [batch * length] as the tiling (batch, length on x)
#pragma once

#include "compiler/ir/Meshes.h"
#include "compiler/shard/WholeSizes.h"
#include "runtime/core/Link.h"

namespace headrace {

/// A set of one mesh's plain axes, with a bit for each.
using AxisSet = uint64_t;

/// One of the dimensions that a split sees. A plain split has only one.
struct Part {
  bool operator==(const Part &) const = default;

  Size size;
  int32_t axis = Layout::unsharded;
};
using Parts = SmallVector<Part, 3>;

inline bool isTiling(int32_t split) { return split >= Mesh::mostAxes; }
inline Layout wholeOn(int32_t mesh, size_t rank) {
  return {mesh, std::vector(rank, Layout::unsharded)};
}

/// Whether some device is not in every mesh.
inline bool runsDiffer(ArrayRef<Mesh> meshes) {
  return meshes.size() > 1 || deviceCountOf(meshes) != std::ssize(meshes.front().devices);
}

/// What the passes that shard a function know of it: its meshes, its sizes and its tilings.
class Splits {
public:
  /// With `isPortable`, the code is for another runtime, which has only the basic collectives.
  Splits(func::FuncOp function, bool isPortable);

  /// Leaves an `hr.tiling` in the function for each tiling so far, for a later pass to read.
  void declareTilings(func::FuncOp function) const;

  Parts partsOf(int32_t split, const Size &size) const;
  /// The simplest split that gives these blocks.
  int32_t splitOf(int32_t mesh, ArrayRef<Part> parts);
  /// Splits for dimensions of `sizes` that give the blocks of `parts`, if there are any.
  std::optional<std::vector<int32_t>> cut(int32_t mesh, Parts parts, ArrayRef<Size> sizes);

  AxisSet axesOf(int32_t mesh, int32_t split) const;
  AxisSet axesOf(const Layout &layout) const;
  AxisSet allAxesOf(int32_t mesh) const {
    return llvm::maskTrailingOnes<AxisSet>(meshes[mesh].axes.size());
  }
  int64_t countOf(int32_t mesh, AxisSet axes) const;
  /// Whether `fine` has the axes of `coarse` where that has them, and further ones.
  bool refines(int32_t mesh, int32_t fine, int32_t coarse, const Size &size);

  /// A block's size, with its padding.
  Size blockOf(int32_t mesh, const Part &part) const;
  Sizes blockShape(ArrayRef<Size> whole, const Layout &layout) const;
  /// Whether no block of the part has padding.
  bool isEven(int32_t mesh, const Part &part) const;

  /// For reports. A tiling is shown as the joint of its axes.
  Layout withoutTilings(Layout layout) const;
  std::string describe(const Layout &layout) const {
    return withoutTilings(layout).toString(meshes);
  }

  const std::vector<Mesh> meshes;
  const WholeSizes sizes;
  const Link link;
  const bool isPortable;

private:
  std::vector<Parts> tilings;
};

/// The plain axes of a set, in order.
SmallVector<int32_t> listOf(AxisSet axes);

std::optional<Size> exactQuotient(const Size &a, const Size &b);

} // namespace headrace
