#include "runtime/core/Tensor.h"

#include "runtime/core/Error.h"
#include "runtime/core/MemoryMeter.h"
#include "runtime/core/Residency.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

namespace headrace {

int64_t elementCount(std::span<const int64_t> shape) {
  // Leaves room to multiply by an element's size, and to add up the buffers of an arena.
  constexpr int64_t limit = int64_t{1} << 48;
  int64_t count = 1;
  bool empty = false;
  for (int64_t size : shape) {
    empty |= size == 0;
    if (size < 0 || __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) ||
        count > limit)
      fail(Fault::Run, "no tensor can have the shape {}", describe(shape));
  }
  return empty ? 0 : count;
}

std::string describe(std::span<const int64_t> shape) {
  std::string text = "[";
  for (int64_t size : shape) {
    text += text.size() > 1 ? ", " : "";
    text += size == unknownSize ? "?" : std::to_string(size);
  }
  return text + "]";
}

std::shared_ptr<void> allocateBytes(size_t bytes) {
  MemoryMeter *meter = MemoryMeter::current();
  if (meter)
    meter->requireRoom(bytes);
  size_t asked = bytes;
  // Huge pages spare large buffers most of their page faults and TLB misses.
  constexpr size_t hugePage = size_t{2} << 20;
  // A last one that would be half full is filled up.
  if (size_t rest = bytes % hugePage; rest >= hugePage / 2)
    bytes = std::max(bytes, bytes + hugePage - rest);
  bool huge = bytes >= hugePage;
  void *memory = nullptr;
  if (posix_memalign(&memory, huge ? hugePage : bufferAlignment, std::max<size_t>(bytes, 1)))
    fail(Fault::System, "out of memory for a buffer of {} bytes", bytes);
  if (huge)
    madvise(memory, bytes, MADV_HUGEPAGE);
  if (!meter)
    return {memory, std::free};
  meter->add(asked);
  return {memory, [meter = meter->shared_from_this(), asked](void *memory) {
            std::free(memory);
            meter->remove(asked);
          }};
}

Tensor Tensor::allocate(DType dtype, Shape shape) {
  Tensor tensor{dtype, std::move(shape)};
  if (dtype == DType::String) {
    if (MemoryMeter *meter = MemoryMeter::current())
      meter->requireRoom(tensor.size() * sizeof(std::string));
    auto strings = std::make_shared<std::vector<std::string>>(tensor.size());
    tensor.data = strings->data();
    tensor.owner = strings;
  } else {
    std::shared_ptr<void> memory = allocateBytes(tensor.byteSize());
    tensor.data = memory.get();
    tensor.owner = memory;
  }
  return tensor;
}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor tensor = allocate(dtype, std::move(shape));
  if (dtype != DType::String)
    std::fill_n(static_cast<char *>(tensor.data), tensor.byteSize(), 0);
  return tensor;
}

Tensor Tensor::copy() const {
  Tensor other = allocate(dtype, shape);
  other.copyFrom(data);
  return other;
}

Tensor Tensor::fromBytes(DType dtype, Shape shape, std::string_view bytes,
                         std::shared_ptr<const void> owner) {
  Tensor tensor{dtype, std::move(shape), const_cast<char *>(bytes.data()),
                borrow(bytes, std::move(owner))};
  if (bytes.size() != tensor.byteSize())
    fail(Fault::Model, "a {} tensor of shape {} takes {} bytes, but {} are stored", nameOf(dtype),
         describe(tensor.shape), tensor.byteSize(), bytes.size());
  if (reinterpret_cast<uintptr_t>(tensor.data) % sizeOf(dtype) == 0)
    return tensor;
  Tensor aligned = allocate(dtype, tensor.shape);
  aligned.copyFrom(bytes.data());
  return aligned;
}

void copyElements(DType dtype, const void *source, int64_t count, void *target) {
  if (dtype == DType::String)
    std::copy_n(static_cast<const std::string *>(source), count,
                static_cast<std::string *>(target));
  else
    std::copy_n(static_cast<const char *>(source), count * sizeOf(dtype),
                static_cast<char *>(target));
}

} // namespace headrace
