#pragma once

#include "runtime/core/Mesh.h"
#include "runtime/program/Program.h"

namespace headrace {

/// The constants that the variant's buffers refer to, but for those that only the instructions of
/// meshes without `device` use.
std::vector<int32_t> constantsUsedBy(int64_t device, const format::VariantT &variant,
                                     std::span<const Mesh> meshes);

} // namespace headrace
