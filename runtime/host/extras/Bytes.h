#pragma once

#include "runtime/core/Error.h"

#include <cstring>

namespace headrace::host {

/// The little-endian number at `offset` in a file of that `format`.
template <typename T>
T fieldAt(std::string_view file, size_t offset, const char *format) {
  if (offset > file.size() || file.size() - offset < sizeof(T))
    fail(Fault::Run, "the {} file is cut short", format);
  T value;
  std::memcpy(&value, file.data() + offset, sizeof(T));
  return value;
}

} // namespace headrace::host
