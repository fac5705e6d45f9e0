// Splitting text at white space, where its script changes, where a model says, or into bytes.

#include "runtime/host/text/UnicodeScript.h"
#include "runtime/host/text/Whitespace.h"

#include <unicode/uchar.h>

namespace headrace::host {
namespace {

/// Finding a word costs less than moving it, or than reading it from another core's cache. So one
/// thread first counts the words, and then writes each where it stays.
std::vector<Tensor> splitAtSpaces(const Call &call) {
  WordFinder finder(scalarOf<std::string>(call[1]));
  std::span<const std::string> texts = call[0].elements<const std::string>();
  std::vector<int64_t> splits = {0};
  for (int64_t count = 0; const std::string &text : texts) {
    if (!std::in_range<int32_t>(text.size()))
      fail(Fault::Run, "a string of {} bytes is too long for int32 offsets", text.size());
    finder.forEachWord(text, [&](int64_t, int64_t) { ++count; });
    splits.push_back(count);
  }
  Tensor starts = Tensor::allocate(DType::Int32, {splits.back()});
  Tensor ends = Tensor::allocate(DType::Int32, starts.shape);
  auto *nextStart = static_cast<int32_t *>(starts.data),
       *nextEnd = static_cast<int32_t *>(ends.data);
  std::vector<std::string> words;
  words.reserve(splits.back());
  for (const std::string &text : texts)
    finder.forEachWord(text, [&](int64_t start, int64_t end) {
      appendPart(words, text, start, end);
      *nextStart++ = static_cast<int32_t>(start);
      *nextEnd++ = static_cast<int32_t>(end);
    });
  return {stringVector(std::move(words)), indexVector(std::move(splits)), starts, ends};
}

/// Splits rows of code points into tokens, each a run of one `kindOf(code, isSpace)`. Spaces that
/// are dropped may still lie inside a token, if they are of its kind.
template <typename KindOf>
std::vector<Tensor> splitCodePoints(const Call &call, bool keepsSpaces, const KindOf &kindOf) {
  std::span<const int32_t> codes = call[0].elements<const int32_t>();
  IndexList splits = rowSplits(call[1], std::ssize(codes));
  TokenRows tokens;
  std::vector<int64_t> kept, firstKept;
  kept.reserve(codes.size());
  for (int64_t row = 0; row + 1 < splits.size(); ++row) {
    std::optional<int> openKind;
    for (int64_t offset = 0; offset < splits[row + 1] - splits[row]; ++offset) {
      int32_t code = codes[splits[row] + offset];
      bool isSpace = u_isUWhiteSpace(code);
      int kind = kindOf(code, isSpace);
      if (openKind != kind)
        openKind.reset();
      if (isSpace && !keepsSpaces)
        continue;
      if (!openKind) {
        openKind = kind;
        tokens.addSpan(offset, offset);
        firstKept.push_back(std::ssize(kept));
      }
      kept.push_back(code);
      tokens.ends.back() = offset + 1;
    }
    tokens.endRow();
  }
  firstKept.push_back(std::ssize(kept));
  return {indexVector(std::move(kept), DType::Int32),
          indexVector(std::move(firstKept), call[1].dtype), tokens.takeStarts(), tokens.takeEnds(),
          tokens.takeSplits(call[1].dtype)};
}

std::vector<Tensor> splitCodePointsAtSpaces(const Call &call) {
  return splitCodePoints(call, false, [](int32_t, bool isSpace) -> int { return isSpace; });
}

Kernel splitByScript(const Attributes &attributes) {
  return [keepsSpaces = attributes.flag("keep_whitespace")](const Call &call) {
    return splitCodePoints(call, keepsSpaces, [&](int32_t code, bool isSpace) {
      return 2 * scriptOf(code) + (keepsSpaces && isSpace);
    });
  };
}

std::vector<Tensor> findScripts(const Call &call) {
  Tensor scripts = Tensor::allocate(DType::Int32, call[0].shape);
  std::ranges::transform(call[0].elements<const int32_t>(), scripts.elements<int32_t>().begin(),
                         scriptInUnicode16);
  return {scripts};
}

/// Starts a token at each character for which `startsToken(its index)`, and drops white space. A
/// character's length is what its first byte claims.
template <typename StartsToken>
void splitWhereTold(std::string_view text, int64_t decisions, bool splitsAtSpaces,
                    const StartsToken &startsToken, TokenRows &tokens) {
  bool mustStart = true;
  for (int64_t start = 0, index = 0; start < std::ssize(text); ++index) {
    if (index == decisions)
      fail(Fault::Run, "a string has more characters than its {} labels or logits", decisions);
    auto lead = static_cast<uint8_t>(text[start]);
    std::string_view character =
        text.substr(start, 1 + (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0));
    int64_t taken = 0, end = start + std::ssize(character);
    if (u_isUWhiteSpace(takeCharacter(character, taken))) {
      mustStart |= splitsAtSpaces;
    } else if (std::exchange(mustStart, false) || startsToken(index)) {
      tokens.pieces.emplace_back(character);
      tokens.addSpan(start, end);
    } else {
      tokens.pieces.back() += character;
      tokens.ends.back() = end;
    }
    start = end;
  }
}

Kernel splitByLabels(const Attributes &attributes) {
  return [splitsAtSpaces = attributes.flag("force_split_at_break_character")](const Call &call) {
    std::span<const int32_t> labels = call[1].elements<const int32_t>();
    IndexList splits = rowSplits(call[2], std::ssize(labels));
    if (splits.size() != call[0].size() + 1)
      fail(Fault::Run, "it has {} rows of labels for {} strings", splits.size() - 1,
           call[0].size());
    TokenRows rows = tokenizeEach(call[0], 20, [&](const std::string &text, int64_t at, auto &out) {
      splitWhereTold(
          text, splits[at + 1] - splits[at], splitsAtSpaces,
          [&](int64_t index) { return labels[splits[at] + index] == 0; }, out);
    });
    return std::vector{rows.takePieces(), rows.takeSplits(), rows.takeStarts(), rows.takeEnds()};
  };
}

std::vector<Tensor> splitByLogits(const Call &call) {
  const Shape &shape = call[1].shape;
  if (shape[0] != call[0].size() || shape[2] != 2)
    fail(Fault::Run, "the logits have shape {}; expected [{}, any, 2]", describe(shape),
         call[0].size());
  TokenRows rows = tokenizeEach(call[0], 20, [&](const std::string &text, int64_t at, auto &out) {
    const float *logits = static_cast<const float *>(call[1].data) + at * shape[1] * 2;
    splitWhereTold(
        text, shape[1], scalarOf<bool>(call[2]),
        [&](int64_t index) { return logits[2 * index] > logits[2 * index + 1]; }, out);
  });
  return {rows.takePieces(), rows.takeSplits(), rows.takeStarts(), rows.takeEnds()};
}

std::vector<Tensor> splitIntoBytes(const Call &call) {
  std::vector<int64_t> splits = {0};
  for (const std::string &text : call[0].elements<const std::string>())
    splits.push_back(splits.back() + std::ssize(text));
  Tensor bytes = Tensor::allocate(DType::UInt8, {splits.back()});
  Tensor starts = Tensor::allocate(DType::Int32, bytes.shape);
  Tensor ends = Tensor::allocate(DType::Int32, bytes.shape);
  for (size_t row = 0; const std::string &text : call[0].elements<const std::string>()) {
    int64_t first = splits[row++];
    std::ranges::copy(text, static_cast<char *>(bytes.data) + first);
    std::ranges::generate_n(static_cast<int32_t *>(starts.data) + first, std::ssize(text),
                            [next = 0]() mutable { return next++; });
  }
  std::ranges::transform(starts.elements<int32_t>(), ends.elements<int32_t>().begin(),
                         [](int32_t start) { return start + 1; });
  return {bytes, indexVector(std::move(splits)), starts, ends};
}

std::vector<Tensor> splitAtOffsets(const Call &call) {
  IndexList starts(call[1]), ends(call[2]), splits = rowSplits(call[3], starts.size());
  if (ends.size() != starts.size() || splits.size() != call[0].size() + 1)
    fail(Fault::Run, "it has {} starts and {} ends in {} rows, for {} strings", starts.size(),
         ends.size(), splits.size() - 1, call[0].size());
  TokenRows rows = tokenizeEach(call[0], 5, [&](const std::string &text, int64_t at, auto &out) {
    for (int64_t index = splits[at]; index < splits[at + 1]; ++index) {
      if (starts[index] < 0 || starts[index] > ends[index] || ends[index] > std::ssize(text))
        fail(Fault::Run, "the offsets {} to {} are not inside string {}, which has {} bytes",
             starts[index], ends[index], at, text.size());
      out.addSpan(starts[index], ends[index]);
    }
  });
  return {cutParts(call[0], rows), rows.takeSplits()};
}

KernelDefs splitterKernels() {
  return {
      {"TFText>WhitespaceTokenizeWithOffsetsV2", always(splitAtSpaces)},
      {"WhitespaceTokenizeWithOffsets", always(splitCodePointsAtSpaces)},
      {"UnicodeScriptTokenizeWithOffsets", splitByScript},
      {"UnicodeScript", always(findScripts)},
      {"SplitMergeTokenizeWithOffsets", splitByLabels},
      {"TokenizerFromLogits", always(splitByLogits)},
      {"TFText>ByteSplitWithOffsets", always(splitIntoBytes)},
      {"TFText>ByteSplitByOffsets", always(splitAtOffsets)},
  };
}

const KernelFamily splitterFamily(splitterKernels);

} // namespace
} // namespace headrace::host
