#include "runtime/executor/ThreadBlocks.h"

#include "runtime/core/Error.h"
#include "runtime/program/Blocks.h"

namespace headrace {

ThreadBlocks::ThreadBlocks(const format::VariantT &variant, int64_t devices)
    : variant(variant), shapes(variant.outputs.size()) {
  std::vector<Mesh> meshes = meshesOf(variant);
  for (int64_t device = 0; device < devices; ++device) {
    Part &part = parts.emplace_back();
    for (const auto &pattern : variant.inputs) {
      Layout layout = layoutOf(pattern->layout.get());
      part.inputPlaces.emplace_back();
      if (!pattern->absent && layout.isSharded())
        part.inputPlaces.back().emplace(layout, meshes, device);
    }
    for (const auto &layout : variant.output_layouts)
      part.outputPlaces.emplace_back(layoutOf(layout.get()), meshes, device);
    part.copies.resize(variant.inputs.size());
    part.outputs.resize(variant.outputs.size());
  }
}

std::span<const Input> ThreadBlocks::cutInputs(int64_t device, std::span<const Input> whole) {
  Part &part = parts[device];
  part.inputs.assign(whole.begin(), whole.end());
  for (size_t index = 0; index < whole.size(); ++index) {
    Tensor &own = part.inputs[index].tensor, &copy = part.copies[index];
    own.owner.reset();
    if (!part.inputPlaces[index])
      continue;
    part.inputPlaces[index]->locate(whole[index].tensor.shape, part.start, own.shape);
    if (!copy.owner || copy.shape != own.shape)
      copy = Tensor::allocate(own.dtype, own.shape);
    own.data = copy.data;
    readPart(whole[index].tensor, part.start, own);
  }
  return part.inputs;
}

void ThreadBlocks::joinOutputs(std::span<const Executor> members, const Executor::Frame &frame) {
  for (size_t index = 0; index < shapes.size(); ++index) {
    const format::ViewT &view = *variant.outputs[index];
    // Every device has an output that is not sharded.
    bool isSharded = shardsAnything(*variant.output_layouts.at(index));
    auto forEachBlock = [&](auto visit) {
      for (size_t device = 0; device < parts.size(); ++device) {
        const BlockPlace &place = parts[device].outputPlaces[index];
        if (isSharded ? !place.isFirstHolder() : device > 0)
          continue;
        members[device].readShape(view, block.shape);
        block.data = parts[device].outputs[index];
        visit(place, parts[device].start);
      }
    };
    whole.dtype = block.dtype = static_cast<DType>(variant.buffers[view.buffer]->dtype);
    whole.shape.assign(view.shape.size(), 0);
    forEachBlock([&](const BlockPlace &place, Shape &) {
      for (size_t dim = 0; dim < whole.shape.size(); ++dim)
        whole.shape[dim] += !isSharded || place.measures(dim) ? block.shape[dim] : 0;
    });
    whole.data = frame.placeOutput(index, whole.size());
    forEachBlock([&](const BlockPlace &place, Shape &start) {
      place.locate(whole.shape, start, shapes[index]);
      if (shapes[index] != block.shape)
        fail(Fault::Internal, "a block of an output of shape {} has the shape {}, and not {}",
             describe(whole.shape), describe(block.shape), describe(shapes[index]));
      writePart(whole, start, block);
    });
    shapes[index] = whole.shape;
  }
}

} // namespace headrace
