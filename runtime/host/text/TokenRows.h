/// What the tokenizers share: their ragged results, and the loop over their strings.
#pragma once

#include "runtime/host/Rows.h"
#include "runtime/host/Simple.h"
#include "runtime/host/Utf8.h"

namespace headrace::host {

/// Tokens in rows. A tokenizer fills the lists that its op gives, and leaves the others empty.
struct TokenRows {
  int64_t size() const { return std::max({pieces.size(), ids.size(), starts.size()}); }
  void addSpan(int64_t start, int64_t end) {
    starts.push_back(start);
    ends.push_back(end);
  }
  /// Drops the tokens from `count` on.
  void truncate(size_t count);
  void endRow() { splits.push_back(size()); }

  // Each of these leaves its list empty.
  Tensor takePieces() { return stringVector(std::move(pieces)); }
  Tensor takeIds(DType dtype = DType::Int64) { return indexVector(std::move(ids), dtype); }
  Tensor takeStarts(DType dtype = DType::Int64) { return indexVector(std::move(starts), dtype); }
  Tensor takeEnds(DType dtype = DType::Int64) { return indexVector(std::move(ends), dtype); }
  Tensor takeSplits(DType dtype = DType::Int64) { return indexVector(std::move(splits), dtype); }
  /// The splits as the length of each row.
  Tensor takeLengths();

  std::vector<std::string> pieces;
  std::vector<int64_t> ids, starts, ends, splits = {0};
};

/// Adds the tokens of the string at `index`, without ending their row.
using Tokenizer = std::function<void(const std::string &text, int64_t index, TokenRows &tokens)>;

/// A row for each string. If there is enough work, by `cyclesPerByte`, threads share it. Each share
/// has its own copy of `tokenize`, which may therefore keep memory from one string to the next.
TokenRows tokenizeEach(const Tensor &texts, int64_t cyclesPerByte, const Tokenizer &tokenize);

/// Appends a part of `text`. A short one is copied with the bytes after it and then cut, because a
/// copy of unknown length would branch on that length.
[[gnu::flatten]] inline void appendPart(std::vector<std::string> &parts, std::string_view text,
                                        int64_t start, int64_t end) {
  constexpr int64_t inlineBytes = 15; // What a string holds without allocating.
  if (end - start <= inlineBytes && start + inlineBytes <= std::ssize(text))
    parts.emplace_back(&text[start], &text[start] + inlineBytes).erase(end - start);
  else
    parts.emplace_back(text.data() + start, text.data() + end);
}

/// The tokens of `rows` as the parts of `texts` that their offsets mark. This is faster than a list
/// of pieces, which moves each string whenever it grows.
Tensor cutParts(const Tensor &texts, const TokenRows &rows);

/// A string for each row of `ids`, from what `join` makes of the row. Threads share this too.
Tensor joinEach(const Tensor &ids, const Tensor &splits, int64_t cyclesPerId,
                const std::function<std::string(int64_t begin, int64_t end)> &join);

/// As `takeUtf8`, for the character at `offset`, which it moves on.
inline int32_t takeCharacter(std::string_view text, int64_t &offset) {
  if (auto byte = static_cast<uint8_t>(text[offset]); byte < 0x80) {
    ++offset;
    return byte;
  }
  std::string_view rest = text.substr(offset);
  int32_t code = takeUtf8(rest);
  offset = rest.data() - text.data();
  return code;
}

} // namespace headrace::host
