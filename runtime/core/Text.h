#pragma once

#include <algorithm>
#include <string_view>

namespace headrace {

/// Removes the text up to `separator`, and the separator if there is one.
inline std::string_view takeUntil(std::string_view &text, char separator) {
  std::string_view front = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(front.size() + 1, text.size()));
  return front;
}

} // namespace headrace
