/// Turns values into a cache key without naming their fields, so that none can be forgotten,
/// and such text back into values.
#pragma once

#include "runtime/program/InstructionSets.h"

#include <fmt/format.h>

#include <charconv>
#include <ranges>

namespace headrace {

/// Appends text that differs for any two different values of type `T`.
///
/// `T` is a number, an enum, a string, a shared string, or an optional, a container or a struct of
/// those. Any other type, such as a pointer or a class with private fields, fails to compile.
template <typename T>
void appendToKey(std::string &key, const T &value) {
  if constexpr (std::is_arithmetic_v<T>) {
    key += fmt::format("{} ", value);
  } else if constexpr (std::is_enum_v<T>) {
    appendToKey(key, static_cast<int64_t>(value));
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    // The length says where the text ends, whatever characters it has.
    appendToKey(key, value.size());
    key += value;
  } else if constexpr (std::is_same_v<T, const InstructionSet *>) {
    // The row itself is a constant of the library, whose build id is in every key.
    appendToKey(key, value->name);
  } else if constexpr (requires { value.has_value(); } ||
                       std::is_same_v<T, std::shared_ptr<const std::string>>) {
    appendToKey(key, static_cast<bool>(value));
    if (value)
      appendToKey(key, *value);
  } else if constexpr (std::ranges::sized_range<T>) {
    appendToKey(key, std::ranges::size(value));
    for (const auto &element : value)
      appendToKey(key, element);
  } else {
    // This binds every field. It is C++26, which Clang also accepts in C++20.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wc++26-extensions"
    const auto &[... fields] = value;
#pragma clang diagnostic pop
    (appendToKey(key, fields), ...);
  }
}

/// Removes from `key` what `appendToKey` wrote for a `T`, and gives that value to `value`, which
/// must be empty. Only the build that wrote it can read it.
template <typename T>
void takeFromKey(std::string_view &key, T &value) {
  auto take = [&]<typename Part>(Part part) {
    takeFromKey(key, part);
    return part;
  };
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    std::string_view word = key.substr(0, key.find(' '));
    key = key.substr(word.size() + 1);
    if constexpr (std::is_same_v<T, bool>) {
      value = word == "true";
    } else {
      std::conditional_t<std::is_enum_v<T>, int64_t, T> number = 0;
      std::from_chars(word.data(), word.data() + word.size(), number);
      value = static_cast<T>(number);
    }
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = key.substr(0, take(size_t()));
    key.remove_prefix(value.size());
  } else if constexpr (requires { value.has_value(); }) {
    if (take(false))
      takeFromKey(key, value.emplace());
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (size_t count = take(size_t()); count > 0; --count)
      takeFromKey(key, value[take(typename T::key_type())]);
  } else if constexpr (std::ranges::sized_range<T>) {
    for (size_t count = take(size_t()); count > 0; --count)
      value.insert(value.end(), take(typename T::value_type()));
  } else {
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wc++26-extensions"
    auto &[... fields] = value;
#pragma clang diagnostic pop
    (takeFromKey(key, fields), ...);
  }
}

} // namespace headrace
