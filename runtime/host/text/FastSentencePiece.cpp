// tensorflow_text's own form of SentencePiece's unigram model. It normalizes in another way than
// the library does, so it gives other pieces.

#include "runtime/host/text/DoubleArray.h"
#include "runtime/host/text/TokenRows.h"

namespace headrace::host {
namespace {

bool isBlank(char byte) { return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n'; }

/// The first field of both kinds of model is a version, of which there is one.
FlatTable openUnigramModel(const Tensor &bytes) {
  FlatTable model(bytes);
  if (model.number<int8_t>(0) != 0)
    failDamagedModel();
  return model;
}

class UnigramEncoder {
public:
  explicit UnigramEncoder(const Tensor &bytes) : model(openUnigramModel(bytes)) {}

  int32_t startId() const { return model.number<int32_t>(StartId); }
  int32_t endId() const { return model.number<int32_t>(EndId); }

  /// Adds the ids of the pieces that have the best total score, the last one first.
  void encodeBackwards(std::string_view original, std::vector<int64_t> &ids) const {
    struct Path {
      float score = 0;
      int32_t id = -1;    ///< Of its last piece.
      int64_t start = -1; ///< Of that piece, or -1 if no path ends here.
    };
    std::string text = normalize(original);
    std::vector<Path> best(text.size() + 1);
    auto offer = [&](int64_t end, Path path) {
      if (best[end].start < 0 || best[end].score < path.score)
        best[end] = path;
    };
    for (int64_t start = 0; start < std::ssize(text); ++start) {
      Path before = best[start];
      if (start > 0 && before.start < 0)
        continue;
      // Unknown bytes in a row are one piece.
      if (unknownId >= 0)
        offer(start + 1, {before.score + unknownScore, unknownId,
                          before.id == unknownId ? before.start : start});
      pieces.forEachPrefix(std::string_view(text).substr(start), [&](uint32_t id, int64_t length) {
        offer(start + length, {before.score + scores[id], static_cast<int32_t>(id), start});
      });
    }
    for (Path path = best.back(); path.start >= 0; path = best[path.start])
      ids.push_back(path.id == unknownId ? path.id : int64_t{path.id} + idOffset);
  }

private:
  enum {
    StartId = 1,
    EndId,
    UnknownId,
    UnknownScore,
    IdOffset,
    Pieces,
    Scores,
    JoinsBlanks,
    AddsBlank,
    EscapesBlanks,
    Rules,
    Replacements
  };

  std::string applyRules(std::string_view text) const {
    std::string result;
    result.reserve(text.size());
    while (!text.empty()) {
      std::optional<uint32_t> rule;
      int64_t length = 1;
      rules.forEachPrefix(text, [&](uint32_t value, int64_t matched) {
        rule = value;
        length = matched;
      });
      if (!rule)
        result += text.front();
      else if (size_t end = replacements.find('\0', *rule); end != std::string_view::npos)
        result += replacements.substr(*rule, end - *rule);
      else
        failDamagedModel();
      text.remove_prefix(length);
    }
    return result;
  }

  std::string normalize(std::string_view original) const {
    if (original.empty())
      return {};
    std::string text = applyRules(addsBlank ? " " + std::string(original) : original), result;
    result.reserve(2 * text.size());
    for (size_t start = 0, end = 1; start < text.size(); start = end++) {
      if (!isBlank(text[start])) {
        result += text[start];
        continue;
      }
      while (joinsBlanks && end < text.size() && isBlank(text[end]))
        ++end;
      if (joinsBlanks && end == text.size())
        break;
      if (escapesBlanks)
        result += "\u2581";
      else
        result += end - start > 1 ? ' ' : text[start];
    }
    return result;
  }

  FlatTable model;
  DoubleArray pieces = trieIn(model, Pieces), rules = trieIn(model, Rules);
  FlatVector<float> scores = model.vector<float>(Scores);
  std::string_view replacements = model.text(Replacements);
  int32_t unknownId = model.number<int32_t>(UnknownId, -1);
  int32_t idOffset = model.number<int32_t>(IdOffset);
  float unknownScore = model.number<float>(UnknownScore);
  bool joinsBlanks = model.flag(JoinsBlanks), addsBlank = model.flag(AddsBlank);
  bool escapesBlanks = model.flag(EscapesBlanks);
};

std::vector<Tensor> encodeUnigrams(const Call &call) {
  enum { Model, Texts, AddsStart = 4, AddsEnd, Reverses };
  UnigramEncoder encoder(call[Model]);
  TokenRows rows = tokenizeEach(call[Texts], 60, [&](const std::string &text, int64_t, auto &out) {
    int64_t first = out.size();
    if (scalarOf<bool>(call[AddsEnd]))
      out.ids.push_back(encoder.endId());
    encoder.encodeBackwards(text, out.ids);
    if (scalarOf<bool>(call[AddsStart]))
      out.ids.push_back(encoder.startId());
    if (!scalarOf<bool>(call[Reverses]))
      std::reverse(out.ids.begin() + first, out.ids.end());
  });
  return {rows.takeIds(DType::Int32), rows.takeSplits(DType::Int32)};
}

std::vector<Tensor> decodeUnigrams(const Call &call) {
  enum { IdOffset = 1, Pieces, DropsFirstBlank = 5 };
  FlatTable model = openUnigramModel(call[0]);
  FlatVector<uint32_t> pieces = model.vector<uint32_t>(Pieces);
  int64_t idOffset = model.number<int32_t>(IdOffset);
  std::span<const int32_t> ids = call[1].elements<const int32_t>();
  return {joinEach(call[1], call[2], 30, [&](int64_t begin, int64_t end) {
    std::string text;
    for (int64_t index = begin; index < end; ++index) {
      int64_t place = ids[index] - idOffset;
      if (place < 0 || std::cmp_greater_equal(place, pieces.size()))
        fail(Fault::Run, "the id {} is outside its vocabulary of {}", ids[index], pieces.size());
      std::string_view piece = model.textAt(pieces, place);
      text += piece.substr(index == begin && piece.starts_with(' ') && model.flag(DropsFirstBlank));
    }
    return text;
  })};
}

KernelDefs fastSentencePieceKernels() {
  return {{"TFText>FastSentencepieceTokenize", always(encodeUnigrams)},
          {"TFText>FastSentencepieceDetokenize", always(decodeUnigrams)}};
}

const KernelFamily fastSentencePieceFamily(fastSentencePieceKernels);

} // namespace
} // namespace headrace::host
