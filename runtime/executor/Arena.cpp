#include "runtime/executor/Arena.h"

#include "runtime/core/Tensor.h"

#include <algorithm>

namespace headrace {

size_t ArenaPlanner::plan() {
  bySize.clear();
  byOffset.clear();
  for (Block &block : blocks)
    bySize.push_back(&block);
  std::ranges::sort(bySize, [](const Block *a, const Block *b) {
    return a->bytes != b->bytes ? a->bytes > b->bytes : a < b;
  });

  size_t total = 0;
  for (Block *block : bySize) {
    block->offset = 0;
    for (const Block *other : byOffset) {
      if (other->last < block->first || block->last < other->first)
        continue;
      if (block->offset + block->bytes <= other->offset)
        break;
      block->offset = std::max(block->offset, alignUp(other->offset + other->bytes));
    }
    byOffset.insert(std::ranges::upper_bound(byOffset, block->offset, {}, &Block::offset), block);
    total = std::max(total, alignUp(block->offset + block->bytes));
  }
  return total;
}

} // namespace headrace
