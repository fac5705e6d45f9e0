#include "compiler/shard/Splits.h"

namespace headrace {
namespace {

Link linkOf(func::FuncOp function) {
  auto given = function->getParentOp()->getAttrOfType<DenseF64ArrayAttr>(linkAttr);
  return given && given.size() == 2 ? Link{given[0], given[1]} : Link();
}

} // namespace

SmallVector<int32_t> listOf(AxisSet axes) {
  SmallVector<int32_t> list;
  for (; axes != 0; axes &= axes - 1)
    list.push_back(std::countr_zero(axes));
  return list;
}

std::optional<Size> exactQuotient(const Size &a, const Size &b) {
  auto [quotient, remainder] = a.divide(b);
  return remainder == 0 && b != 0 ? std::optional(quotient) : std::nullopt;
}

Splits::Splits(func::FuncOp function, bool isPortable)
    : meshes(meshesOf(function)), sizes(function), link(linkOf(function)), isPortable(isPortable) {
  for (const Mesh &mesh : meshes)
    if (mesh.axes.size() > std::numeric_limits<AxisSet>::digits)
      fail(Fault::Unsupported, "a mesh has {} axes; expected at most {}", mesh.axes.size(),
           std::numeric_limits<AxisSet>::digits);
  for (hr::TilingOp op : function.getOps<hr::TilingOp>()) {
    if (op.getNumber() != Mesh::mostAxes + tilings.size())
      fail(Fault::Input, "the tiling {} is out of order", op.getNumber());
    Parts &parts = tilings.emplace_back();
    for (auto [size, axis] : llvm::zip(sizesOf(op.getSizes()), op.getAxes()))
      parts.push_back({size, axis});
  }
}

void Splits::declareTilings(func::FuncOp function) const {
  GraphBuilder builder(function.front());
  builder.raw().setInsertionPoint(function.front().getTerminator());
  for (auto [index, parts] : llvm::enumerate(tilings)) {
    auto values =
        llvm::map_to_vector(parts, [&](const Part &part) { return builder.index(part.size); });
    auto axes = llvm::map_to_vector(parts, [](const Part &part) { return part.axis; });
    hr::TilingOp::create(builder.raw(), builder.currentLocation(), Mesh::mostAxes + index, values,
                         axes);
  }
}

Parts Splits::partsOf(int32_t split, const Size &size) const {
  return isTiling(split) ? tilings.at(split - Mesh::mostAxes)
                         : Parts{{size, std::max(split, Layout::unsharded)}};
}

int32_t Splits::splitOf(int32_t mesh, ArrayRef<Part> parts) {
  Parts merged;
  for (const Part &part : parts) {
    if (part.axis < 0 && part.size == 1)
      continue;
    if (!merged.empty() && part.axis < 0) {
      Part both{merged.back().size * part.size, merged.back().axis};
      if (blockOf(mesh, both) == blockOf(mesh, merged.back()) * part.size) {
        merged.back() = both;
        continue;
      }
    }
    merged.push_back(part);
  }
  if (merged.size() <= 1)
    return merged.empty() ? Layout::unsharded : merged.front().axis;
  auto found = llvm::find(tilings, merged);
  if (found == tilings.end())
    found = tilings.insert(found, merged);
  return Mesh::mostAxes + static_cast<int32_t>(found - tilings.begin());
}

std::optional<std::vector<int32_t>> Splits::cut(int32_t mesh, Parts parts, ArrayRef<Size> sizes) {
  std::vector<int32_t> result;
  Part *next = parts.begin();
  for (Size left : sizes) {
    Parts own;
    while (left != 1) {
      if (next == parts.end())
        return std::nullopt;
      if (std::optional<Size> rest = exactQuotient(left, next->size)) {
        own.push_back(*next++);
        left = *rest;
        continue;
      }
      // The part goes on into the next dimension, and its axis stays with the outer piece.
      std::optional<Size> inner = exactQuotient(next->size, left);
      if (!inner || blockOf(mesh, {left, next->axis}) * *inner != blockOf(mesh, *next))
        return std::nullopt;
      own.push_back({std::exchange(left, 1), next->axis});
      *next = {*inner};
    }
    result.push_back(splitOf(mesh, own));
  }
  if (std::any_of(next, parts.end(), [](const Part &part) { return part.axis >= 0; }))
    return std::nullopt;
  return result;
}

AxisSet Splits::axesOf(int32_t mesh, int32_t split) const {
  if (split < std::ssize(meshes[mesh].axes))
    return split < 0 ? 0 : AxisSet{1} << split;
  AxisSet axes = 0;
  if (isTiling(split))
    for (const Part &part : tilings.at(split - Mesh::mostAxes))
      axes |= axesOf(mesh, part.axis);
  else
    for (int32_t axis : meshes[mesh].partsOf(split))
      axes |= AxisSet{1} << axis;
  return axes;
}

AxisSet Splits::axesOf(const Layout &layout) const {
  AxisSet axes = 0;
  for (int32_t split : layout.axes)
    axes |= axesOf(layout.mesh, split);
  return axes;
}

int64_t Splits::countOf(int32_t mesh, AxisSet axes) const {
  int64_t count = 1;
  for (int32_t axis : listOf(axes))
    count *= meshes[mesh].axes[axis].size;
  return count;
}

bool Splits::refines(int32_t mesh, int32_t fine, int32_t coarse, const Size &size) {
  AxisSet all = axesOf(mesh, fine), kept = axesOf(mesh, coarse);
  if (all == kept || (all & kept) != kept)
    return false;
  Parts parts = partsOf(fine, size);
  for (Part &part : parts) {
    std::vector<int32_t> axes = meshes[mesh].partsOf(part.axis);
    while (!axes.empty() && (kept >> axes.back() & 1) == 0)
      axes.pop_back();
    part.axis = meshes[mesh].join(axes);
  }
  return splitOf(mesh, parts) == std::max(coarse, Layout::unsharded);
}

Size Splits::blockOf(int32_t mesh, const Part &part) const {
  return part.axis < 0 ? part.size : ceilDiv(part.size, meshes[mesh].sizeAlong(part.axis));
}

Sizes Splits::blockShape(ArrayRef<Size> whole, const Layout &layout) const {
  Sizes shape(whole);
  for (auto [size, split] : llvm::zip_equal(shape, layout.axes)) {
    if (split < 0)
      continue;
    Parts parts = partsOf(split, size);
    size = 1;
    for (const Part &part : parts)
      size *= blockOf(layout.mesh, part);
  }
  return shape;
}

bool Splits::isEven(int32_t mesh, const Part &part) const {
  return part.axis < 0 || part.size.isMultipleOf(meshes[mesh].sizeAlong(part.axis));
}

Layout Splits::withoutTilings(Layout layout) const {
  const Mesh &mesh = meshes[layout.mesh];
  for (int32_t &split : llvm::make_filter_range(layout.axes, isTiling)) {
    std::vector<int32_t> axes;
    for (const Part &part : partsOf(split, 0))
      llvm::append_range(axes, mesh.partsOf(part.axis));
    split = mesh.join(axes);
  }
  return layout;
}

} // namespace headrace
