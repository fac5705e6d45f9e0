#pragma once

#include "compiler/Precompiled.h"

namespace headrace {

/// Writes the sizes, checks, constants, buffers, instructions and kernel list of `variant` from a
/// function on buffers. The kernels that it launches must be finished, but not yet in the LLVM
/// dialect.
void emitVariant(func::FuncOp function, format::VariantT &variant);

} // namespace headrace
