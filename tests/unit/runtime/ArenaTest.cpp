#include "runtime/executor/Arena.h"

#include "runtime/core/Tensor.h"

#include <gtest/gtest.h>

#include <random>

namespace headrace {
namespace {

TEST(Arena, AChainNeedsRoomForTwoLinks) {
  ArenaPlanner planner;
  for (int32_t link = 0; link < 10; ++link)
    planner.blocks.push_back({1024, link, link + 1});
  EXPECT_EQ(planner.plan(), 2048U);
}

TEST(Arena, ASmallBlockFillsAGap) {
  ArenaPlanner planner;
  planner.blocks = {{4096, 0, 0}, {2048, 0, 3}, {1024, 2, 3}, {1000, 3, 4}};
  EXPECT_EQ(planner.plan(), 4096U + 2048U);
}

TEST(Arena, BlocksThatLiveTogetherNeverOverlap) {
  std::mt19937 random(1);
  ArenaPlanner planner;
  for (int round = 0; round < 200; ++round) {
    planner.blocks.resize(random() % 40);
    for (ArenaPlanner::Block &block : planner.blocks) {
      auto first = static_cast<int32_t>(random() % 30);
      block = {random() % 5000, first, first + static_cast<int32_t>(random() % 8)};
    }
    size_t total = planner.plan();
    for (const ArenaPlanner::Block &a : planner.blocks) {
      ASSERT_EQ(a.offset % bufferAlignment, 0U);
      ASSERT_LE(a.offset + a.bytes, total);
      for (const ArenaPlanner::Block &b : planner.blocks)
        if (&a != &b && a.first <= b.last && b.first <= a.last && a.bytes && b.bytes)
          ASSERT_TRUE(a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
    }
  }
}

} // namespace
} // namespace headrace
