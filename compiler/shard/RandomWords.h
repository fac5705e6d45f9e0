#pragma once

#include "compiler/shard/Device.h"

namespace headrace {

/// A vector of the first words of `hr.random_bits`. Any word follows from its position alone, so
/// each device can draw just those of its block, in any layout.
struct RandomWords {
  static std::optional<RandomWords> of(Value tensor);

  /// The block of the `count` words. Empty if the code must be portable, and the block is not one
  /// run.
  static std::optional<Array> draw(Device &device, const Array &key, const Array &counter,
                                   const Size &count, int32_t split);

  hr::RandomBitsOp bits;
};

} // namespace headrace
