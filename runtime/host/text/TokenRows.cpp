#include "runtime/host/text/TokenRows.h"

#include "runtime/host/Tasks.h"

#include <numeric>

namespace headrace::host {
namespace {

int64_t partsFor(int64_t rows, int64_t cycles) {
  constexpr int64_t cyclesPerPart = 200'000, mostParts = 64;
  return std::max<int64_t>(std::min({cycles / cyclesPerPart, rows, mostParts}), 1);
}

template <typename T>
std::vector<T> concatenate(std::vector<TokenRows> &parts, std::vector<T> TokenRows::*list) {
  std::vector<T> all;
  size_t count = 0;
  for (const TokenRows &part : parts)
    count += (part.*list).size();
  all.reserve(count);
  for (TokenRows &part : parts)
    all.insert(all.end(), std::move_iterator((part.*list).begin()),
               std::move_iterator((part.*list).end()));
  return all;
}

} // namespace

void TokenRows::truncate(size_t count) {
  pieces.resize(std::min(count, pieces.size()));
  for (std::vector<int64_t> *list : {&ids, &starts, &ends})
    list->resize(std::min(count, list->size()));
}

Tensor TokenRows::takeLengths() {
  std::adjacent_difference(splits.begin(), splits.end(), splits.begin());
  splits.erase(splits.begin());
  return takeSplits();
}

TokenRows tokenizeEach(const Tensor &texts, int64_t cyclesPerByte, const Tokenizer &tokenize) {
  std::span<const std::string> rows = texts.elements<const std::string>();
  int64_t bytes = 0, rowCount = std::ssize(rows);
  for (const std::string &text : rows)
    bytes += std::ssize(text) + 1;
  int64_t count = partsFor(rowCount, bytes * cyclesPerByte);
  std::vector<TokenRows> parts(count);
  runTasks(count, [&](int64_t part) {
    // Neighbours in `parts` share cache lines, so each is filled elsewhere.
    TokenRows tokens;
    Tokenizer own = tokenize; // NOLINT(performance-unnecessary-copy-initialization)
    for (int64_t row = rowCount * part / count; row < rowCount * (part + 1) / count; ++row) {
      own(rows[row], row, tokens);
      tokens.endRow();
    }
    parts[part] = std::move(tokens);
  });
  if (count == 1)
    return std::move(parts[0]);

  TokenRows all{concatenate(parts, &TokenRows::pieces), concatenate(parts, &TokenRows::ids),
                concatenate(parts, &TokenRows::starts), concatenate(parts, &TokenRows::ends)};
  for (const TokenRows &part : parts)
    for (int64_t before = all.splits.back(); int64_t split : std::span(part.splits).subspan(1))
      all.splits.push_back(before + split);
  return all;
}

Tensor cutParts(const Tensor &texts, const TokenRows &rows) {
  // One thread makes them all, since that costs less than reading them from another core's cache.
  std::vector<std::string> pieces;
  pieces.reserve(rows.size());
  const int64_t *starts = rows.starts.data(), *ends = rows.ends.data();
  for (int64_t row = 0, token = 0; std::string_view text : texts.elements<const std::string>())
    for (int64_t end = rows.splits[++row]; token < end; ++token)
      appendPart(pieces, text, starts[token], ends[token]);
  return stringVector(std::move(pieces));
}

Tensor joinEach(const Tensor &ids, const Tensor &splits, int64_t cyclesPerId,
                const std::function<std::string(int64_t, int64_t)> &join) {
  IndexList bounds = rowSplits(splits, ids.size());
  int64_t rows = bounds.size() - 1, count = partsFor(rows, ids.size() * cyclesPerId);
  std::vector<std::string> texts(rows);
  runTasks(count, [&](int64_t part) {
    for (int64_t row = rows * part / count; row < rows * (part + 1) / count; ++row)
      texts[row] = join(bounds[row], bounds[row + 1]);
  });
  return stringVector(std::move(texts));
}

} // namespace headrace::host
