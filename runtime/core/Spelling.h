/// What a mistyped name was meant to be.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace headrace {

/// The place of the name that is the fewest slips from `typed`, if that is few for its length; or
/// else of the only one that contains it. Case is ignored.
std::optional<size_t> closestName(std::string_view typed, std::span<const std::string_view> names);

/// The end of an error's message, "\nnote: did you mean 'x'?"; or nothing.
template <typename Items, typename NameOf = std::identity>
std::string didYouMean(std::string_view typed, const Items &items, NameOf nameOf = {}) {
  std::vector<std::string_view> names;
  for (const auto &item : items)
    names.push_back(std::invoke(nameOf, item));
  std::optional<size_t> closest = closestName(typed, names);
  return closest ? "\nnote: did you mean '" + std::string(names[*closest]) + "'?" : "";
}

} // namespace headrace
