#include "runtime/program/Blocks.h"

#include "runtime/checkpoint/Assembly.h"
#include "runtime/core/Error.h"

#include <algorithm>

namespace headrace {

std::vector<Mesh> meshesOf(const format::VariantT &variant) {
  std::vector<Mesh> meshes;
  meshes.reserve(variant.meshes.size());
  for (const std::string &text : variant.meshes)
    meshes.push_back(Mesh::parse(text));
  return meshes;
}

Layout layoutOf(const format::LayoutT *stored, int32_t mesh) {
  return stored ? Layout{stored->mesh, stored->axes} : Layout{mesh};
}

bool shardsAnything(const format::LayoutT &layout) {
  return std::ranges::any_of(layout.axes, [](int32_t axis) { return axis >= 0; });
}

checkpoint::Slice boxOf(const Layout &layout, const Shape &shape, std::span<const Mesh> meshes,
                        int64_t device) {
  checkpoint::Slice box = checkpoint::parseSlice("", shape);
  if (!layout.isSharded())
    return box;
  if (layout.axes.size() != shape.size())
    fail(Fault::Run, "a tensor of shape {} cannot have the layout '{}'", describe(shape),
         layout.toString(meshes));
  const Mesh &mesh = meshes[layout.mesh];
  Shape block = layout.blockShape(shape, mesh);
  for (size_t dim = 0; dim < shape.size(); ++dim)
    if (layout.axes[dim] >= 0)
      box[dim] = {block[dim] * mesh.coordinateOf(device, layout.axes[dim]), block[dim]};
  return box;
}

Tensor readBlock(const checkpoint::SavedTensor &tensor, const checkpoint::Slice &box) {
  return tensor.readBox ? tensor.readBox(box) : checkpoint::cutBox(tensor.read(), box);
}

} // namespace headrace
