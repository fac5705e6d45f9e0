#pragma once

#include "runtime/checkpoint/Slice.h"

namespace headrace::checkpoint {

/// The elements of one resolved slice of a tensor.
struct Piece {
  Slice slice;
  Tensor elements;
};

/// The elements of `wanted`, copied out of `pieces`, which must hold each of them exactly once.
/// Nothing is copied if a single piece is just what is wanted.
Tensor assemble(DType dtype, const Slice &wanted, std::span<const Piece> pieces);

} // namespace headrace::checkpoint
