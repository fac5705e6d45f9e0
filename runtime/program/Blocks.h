/// The part of a tensor that one device of a mesh holds.
#pragma once

#include "runtime/checkpoint/Saved.h"
#include "runtime/core/Mesh.h"

namespace headrace {

/// Where the device's block lies in a tensor of `shape`. Its padding reaches past the tensor.
checkpoint::Slice boxOf(const Layout &layout, const Shape &shape, std::span<const Mesh> meshes,
                        int64_t device);

/// The elements in `box`, padded with zeros, in memory of their own.
Tensor readBlock(const checkpoint::SavedTensor &tensor, const checkpoint::Slice &box);

} // namespace headrace
