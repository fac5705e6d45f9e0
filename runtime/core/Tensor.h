#pragma once

#include "runtime/core/DType.h"

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace headrace {

using Shape = std::vector<int64_t>;

/// A size that a signature or a graph leaves open.
constexpr int64_t unknownSize = -1;

/// A declared shape: absent when even the rank is unknown.
using PartialShape = std::optional<Shape>;

/// Fails if a size is negative, or the tensor would be too large to address.
int64_t elementCount(std::span<const int64_t> shape);

/// "[?, 224, 3]"
std::string describe(std::span<const int64_t> shape);

/// Memory is allocated, and laid out in arenas and files, on cache lines.
constexpr size_t bufferAlignment = 64;

constexpr size_t alignUp(size_t bytes, size_t alignment = bufferAlignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

/// Uninitialized, aligned memory. It counts against this thread's `MemoryMeter`.
std::shared_ptr<void> allocateBytes(size_t bytes);

void copyElements(DType dtype, const void *source, int64_t count, void *target);

/// A dense row-major array. Copies share their elements.
struct Tensor {
  DType dtype = DType::Float32;
  Shape shape;
  void *data = nullptr;
  /// Keeps `data` alive; null when it is borrowed.
  std::shared_ptr<const void> owner;

  /// Numbers are left uninitialized, and strings empty.
  static Tensor allocate(DType dtype, Shape shape);

  /// Zeros, false or empty strings.
  static Tensor zeros(DType dtype, Shape shape);

  /// The numbers in `bytes`, which `owner` keeps alive. They are copied only if misaligned.
  static Tensor fromBytes(DType dtype, Shape shape, std::string_view bytes,
                          std::shared_ptr<const void> owner);

  int64_t rank() const { return std::ssize(shape); }
  int64_t size() const { return elementCount(shape); }
  size_t byteSize() const { return size() * sizeOf(dtype); }

  template <typename T>
  std::span<T> elements() const {
    return {static_cast<T *>(data), static_cast<size_t>(size())};
  }

  /// The same elements, in memory of their own.
  Tensor copy() const;

  /// Overwrites the elements with as many from `source`.
  void copyFrom(const void *source) const { copyElements(dtype, source, size(), data); }
};

} // namespace headrace
