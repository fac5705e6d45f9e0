/// The part of a tensor that one device of a mesh holds.
#pragma once

#include "runtime/checkpoint/Saved.h"
#include "runtime/core/Mesh.h"
#include "runtime/program/Program.h"

namespace headrace {

std::vector<Mesh> meshesOf(const format::VariantT &variant);

/// A missing one is unsharded, on `mesh`.
Layout layoutOf(const format::LayoutT *stored, int32_t mesh = 0);
bool shardsAnything(const format::LayoutT &layout);

/// Where the device's block lies in a tensor of `shape`. Its padding reaches past the tensor.
checkpoint::Slice boxOf(const Layout &layout, const Shape &shape, std::span<const Mesh> meshes,
                        int64_t device);

/// The elements in `box`, padded with zeros, in memory of their own.
Tensor readBlock(const checkpoint::SavedTensor &tensor, const checkpoint::Slice &box);

} // namespace headrace
