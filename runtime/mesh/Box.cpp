#include "runtime/mesh/Box.h"

#include <algorithm>
#include <cstring>

namespace headrace {
namespace {

/// Calls `visit(data, done, count)` for each stretch of contiguous bytes among those asked for.
template <typename Visit>
void forEachStretch(const Box &box, int64_t offset, int64_t bytes, Visit visit) {
  if (bytes == 0)
    return;
  if (box.isDense())
    return visit(box.data + offset, 0, bytes);
  for (int64_t index = offset / box.run, skipped = offset % box.run, done = 0; done < bytes;) {
    int64_t count = std::min(box.run - skipped, bytes - done);
    visit(box.runAt(index++) + std::exchange(skipped, 0), done, count);
    done += count;
  }
}

} // namespace

bool Box::isDense() const {
  int64_t inner = run;
  for (size_t level = counts.size(); level-- > 0; inner *= counts[level])
    if (counts[level] > 1 && strides[level] != inner)
      return false;
  return true;
}

char *Box::runAt(int64_t index) const {
  int64_t row = index / counts[2];
  return data + row / counts[1] * strides[0] + row % counts[1] * strides[1] +
         index % counts[2] * strides[2];
}

void Box::copyTo(const Box &target) const {
  if (bytes() == 0)
    return;
  if (isDense() && target.isDense()) {
    std::memcpy(target.data, data, bytes());
    return;
  }
  for (int64_t i = 0; i < counts[0]; ++i)
    for (int64_t j = 0; j < counts[1]; ++j)
      for (int64_t k = 0; k < counts[2]; ++k)
        std::memcpy(target.data + i * target.strides[0] + j * target.strides[1] +
                        k * target.strides[2],
                    data + i * strides[0] + j * strides[1] + k * strides[2], run);
}

void Box::clear() const {
  for (int64_t index = 0; index < runs(); ++index)
    std::memset(runAt(index), 0, run);
}

void Box::read(int64_t offset, int64_t bytes, char *target) const {
  forEachStretch(*this, offset, bytes, [&](const char *own, int64_t done, int64_t count) {
    std::memcpy(target + done, own, count);
  });
}

void Box::write(int64_t offset, int64_t bytes, const char *source) const {
  forEachStretch(*this, offset, bytes, [&](char *own, int64_t done, int64_t count) {
    std::memcpy(own, source + done, count);
  });
}

} // namespace headrace
