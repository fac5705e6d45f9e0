#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace headrace {

/// Places buffers in one block of memory, so that those alive at the same time do not overlap.
///
/// The largest goes first, and each takes the lowest gap that holds it. A planner keeps its
/// vectors, so planning for new sizes allocates nothing.
class ArenaPlanner {
public:
  struct Block {
    size_t bytes = 0;
    int32_t first = 0, last = 0; ///< Alive from one instruction to another, inclusive.
    size_t offset = 0;
  };

  std::vector<Block> blocks;

  /// Sets each block's offset, and returns the arena's size.
  size_t plan();

private:
  std::vector<Block *> bySize, byOffset;
};

} // namespace headrace
