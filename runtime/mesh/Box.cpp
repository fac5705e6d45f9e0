#include "runtime/mesh/Box.h"

#include <cstring>

namespace headrace {

bool Box::isDense() const {
  Box dense = denseAt(data);
  for (size_t level = 0; level < counts.size(); ++level)
    if (counts[level] > 1 && strides[level] != dense.strides[level])
      return false;
  return true;
}

Box Box::denseAt(char *start) const {
  return {start, run, counts, {run * counts[2] * counts[1], run * counts[2], run}};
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

} // namespace headrace
