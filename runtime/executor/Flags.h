#pragma once

#include <string>

namespace headrace {

/// For a variable that may have no value, the hidden one that says whether it has.
inline std::string flagNameOf(std::string_view variable) {
  return ":initialized:" + std::string(variable);
}

} // namespace headrace
