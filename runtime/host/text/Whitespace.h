#pragma once

#include "runtime/host/text/TokenRows.h"

#include <bit>
#include <utility>

namespace headrace::host {

/// Finds the runs of characters that are not white space.
class WordFinder {
public:
  /// `spaces` has a bit for each code point.
  explicit WordFinder(std::string_view spaces) : spaces(spaces) {
    for (uint32_t code = 0; code < 0x80; ++code)
      if (isSpace(code))
        asciiSpaces += static_cast<char>(code);
  }

  /// Calls `visit(start, end)` for each word. As in tensorflow_text, a word ends at the last byte
  /// of the space after it, so it keeps the other bytes of a space that is not ASCII.
  template <typename Visit>
  [[gnu::flatten]] void forEachWord(std::string_view text, const Visit &visit) const {
    int64_t start = -1;
    auto crossEdge = [&](int64_t offset) {
      if (start < 0)
        start = offset;
      else
        visit(std::exchange(start, -1), offset);
    };
    for (int64_t next = 0; next < std::ssize(text);) {
      int64_t end = std::min(next + 64, std::ssize(text));
      if (std::optional<uint64_t> spaceBits = findAsciiSpaces(text.substr(next, end - next))) {
        uint64_t edges = *spaceBits ^ (2 * *spaceBits + (start < 0));
        for (edges &= ~uint64_t{0} >> (64 - (end - next)); edges; edges &= edges - 1)
          crossEdge(next + std::countr_zero(edges));
        next = end;
      }
      while (next < end) {
        int64_t offset = next;
        if (bool atSpace = isSpace(takeCharacter(text, next)); atSpace == (start >= 0))
          crossEdge(atSpace ? next - 1 : offset);
      }
    }
    if (start >= 0)
      crossEdge(std::ssize(text));
  }

private:
  bool isSpace(uint32_t code) const {
    return code / 8 < spaces.size() && (spaces[code / 8] >> code % 8 & 1);
  }

  /// A bit for each of up to 64 bytes, if all are ASCII. That finds words' ends, which are hard to
  /// foresee, without a branch.
  std::optional<uint64_t> findAsciiSpaces(std::string_view text) const {
    using Bytes = int8_t __attribute__((ext_vector_type(64)));
    using Flags = bool __attribute__((ext_vector_type(64)));
    Bytes bytes = 0, found = 0;
    std::memcpy(&bytes, text.data(), text.size());
    if (std::bit_cast<uint64_t>(__builtin_convertvector(bytes < 0, Flags)))
      return std::nullopt;
    for (char space : asciiSpaces)
      found |= bytes == static_cast<int8_t>(space);
    return std::bit_cast<uint64_t>(__builtin_convertvector(found < 0, Flags));
  }

  std::string_view spaces;
  std::string asciiSpaces;
};

} // namespace headrace::host
