#pragma once

#include <array>
#include <cstdint>

namespace headrace {

/// A part of a tensor, as a grid of runs of bytes. It borrows its memory.
struct Box {
  static Box of(const void *data, int64_t bytes) {
    return {static_cast<char *>(const_cast<void *>(data)), bytes};
  }

  int64_t bytes() const { return run * counts[0] * counts[1] * counts[2]; }
  bool hasShapeOf(const Box &other) const { return run == other.run && counts == other.counts; }
  /// Whether each run follows the one before it.
  bool isDense() const;

  int64_t runs() const { return run == 0 ? 0 : counts[0] * counts[1] * counts[2]; }
  char *runAt(int64_t index) const;

  /// `target` has this shape.
  void copyTo(const Box &target) const;
  void clear() const;

  /// Both count the box's bytes as if it were dense.
  void read(int64_t offset, int64_t bytes, char *target) const;
  void write(int64_t offset, int64_t bytes, const char *source) const;

  char *data = nullptr;
  int64_t run = 0;
  std::array<int64_t, 3> counts = {1, 1, 1}, strides = {};
};

} // namespace headrace
