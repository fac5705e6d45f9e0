// A tokenizer whose tokens are one or more whole words.

#include "runtime/host/text/DoubleArray.h"
#include "runtime/host/text/Whitespace.h"

#include <random>

namespace headrace::host {
namespace {

/// What may be split from the end of a word.
constexpr std::array<std::string_view, 11> wordEndings = {".",  ",",  "!",   "?",   "'d", "'m",
                                                          "'s", "'t", "'ll", "'re", "'ve"};

class PhraseModel {
public:
  explicit PhraseModel(const Tensor &bytes) : model(bytes) {}

  void tokenize(std::string_view original, TokenRows &tokens) const {
    std::string words = respace(original);
    for (size_t start = 0; start < words.size();) {
      std::string_view rest = std::string_view(words).substr(start);
      auto [id, length] = choosePhrase(rest);
      tokens.ids.push_back(length ? id : model.number<int32_t>(UnknownId));
      tokens.pieces.emplace_back(length ? rest.substr(0, length) : model.text(Unknown));
      start += 1 + (length ? length : std::min(rest.find(' '), rest.size()));
    }
  }

  std::string join(std::span<const int32_t> ids) const {
    if (!model.flag(CanDetokenize))
      fail(Fault::Run, "its tokenizer was made without support_detokenization");
    FlatVector<uint32_t> vocabulary = model.vector<uint32_t>(Vocabulary);
    std::string text;
    for (bool isFirst = true; int32_t id : ids) {
      if (id < 0 || std::cmp_greater_equal(id, vocabulary.size()))
        fail(Fault::Run, "the id {} is outside its vocabulary of {}", id, vocabulary.size());
      std::string_view phrase = model.textAt(vocabulary, id);
      if (splitsEndings ? !text.empty() && std::ranges::count(wordEndings, phrase) == 0 : !isFirst)
        text += ' ';
      text += phrase;
      isFirst = false;
    }
    return text;
  }

private:
  enum { StopPercent, Unknown, UnknownId, CanDetokenize, Vocabulary, Trie, Spaces, SplitsEndings };

  /// The words, with one space between them.
  std::string respace(std::string_view text) const {
    std::string words;
    finder.forEachWord(text, [&](int64_t start, int64_t end) {
      std::string_view word = text.substr(start, end - start);
      if (!words.empty())
        words += ' ';
      words += word;
      for (std::string_view ending : wordEndings)
        if (splitsEndings && word.ends_with(ending))
          words.insert(words.size() - ending.size(), 1, ' ');
    });
    return words;
  }

  /// The id and the length of the longest phrase that `words` starts with, unless chance stops at a
  /// shorter one. The length is 0 if there is none.
  std::pair<int64_t, size_t> choosePhrase(std::string_view words) const {
    std::pair<int64_t, size_t> chosen;
    bool isStopped = false;
    trie.forEachPrefix(words, [&](uint32_t id, size_t length) {
      if (isStopped || (length < words.size() && words[length] != ' '))
        return;
      chosen = {id, length};
      isStopped = stopPercent > 0 && drawPercent() < stopPercent;
    });
    return chosen;
  }

  static int drawPercent() {
    thread_local std::minstd_rand random{std::random_device()()};
    return std::uniform_int_distribution(0, 99)(random);
  }

  FlatTable model;
  DoubleArray trie = trieIn(model, Trie);
  WordFinder finder{model.text(Spaces)};
  int32_t stopPercent = model.number<int32_t>(StopPercent);
  bool splitsEndings = model.flag(SplitsEndings);
};

std::vector<Tensor> tokenizePhrases(const Call &call) {
  PhraseModel model(call[1]);
  TokenRows rows = tokenizeEach(
      call[0], 40, [&](const std::string &text, int64_t, auto &out) { model.tokenize(text, out); });
  return {rows.takePieces(), rows.takeIds(), rows.takeSplits()};
}

std::vector<Tensor> joinPhrases(const Call &call) {
  PhraseModel model(call[2]);
  std::span<const int32_t> ids = call[0].elements<const int32_t>();
  return {joinEach(call[0], call[1], 30, [&](int64_t begin, int64_t end) {
    return model.join(ids.subspan(begin, end - begin));
  })};
}

KernelDefs phraseKernels() {
  return {{"PhraseTokenize", always(tokenizePhrases)},
          {"TFText>PhraseDetokenize", always(joinPhrases)}};
}

const KernelFamily phraseFamily(phraseKernels);

} // namespace
} // namespace headrace::host
