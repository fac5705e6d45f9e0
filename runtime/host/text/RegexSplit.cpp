// Splitting text at the matches of a regular expression.

#include "runtime/host/text/TokenRows.h"

#include <re2/re2.h>

namespace headrace::host {
namespace {

/// The delimiters are what the first group of one pattern matches. Those that match a second
/// pattern are tokens too.
class RegexSplitter {
public:
  RegexSplitter(const std::string &delimiterPattern, const std::string &keptPattern)
      : delimiter(delimiterPattern, RE2::Quiet), kept(keptPattern, RE2::Quiet) {
    for (const RE2 *regex : {&delimiter, &kept})
      if (!regex->ok())
        fail(Fault::Run, "the pattern '{}' is not valid: {}", regex->pattern(), regex->error());
    // Finding a group takes a second, slower pass. The usual pattern is all one group.
    if (delimiterPattern.starts_with('(') && delimiterPattern.ends_with(')') &&
        RE2(delimiterPattern.substr(1, delimiterPattern.size() - 2), RE2::Quiet).ok())
      group = 0;
  }

  bool isFor(const std::string &delimiterPattern, const std::string &keptPattern) const {
    return delimiter.pattern() == delimiterPattern && kept.pattern() == keptPattern;
  }

  void split(std::string_view text, TokenRows &tokens) const {
    int64_t start = 0;
    std::array<re2::StringPiece, 2> matches;
    // Each search sees only the rest of the text, which matters to `^` and `\b`.
    while (delimiter.NumberOfCapturingGroups() > 0 &&
           delimiter.Match(text.substr(start), 0, text.size() - start, RE2::UNANCHORED,
                           matches.data(), group + 1)) {
      re2::StringPiece found = matches[group];
      int64_t next = matches[0].end() - text.data();
      // TensorFlow would never return from the first of these, and would crash on the second.
      if (next == start || !found.data())
        fail(Fault::Run, "the pattern '{}' matches no text as a delimiter, at byte {} of a string",
             delimiter.pattern(), start);
      int64_t end = found.data() - text.data();
      if (start < end)
        tokens.addSpan(start, end);
      if (!kept.pattern().empty() && RE2::FullMatch(found, kept))
        tokens.addSpan(end, end + std::ssize(found));
      start = next;
    }
    if (start < std::ssize(text))
      tokens.addSpan(start, std::ssize(text));
  }

private:
  RE2 delimiter, kept;
  int group = 1;
};

/// The patterns are inputs, but nearly always the same ones, so the kernel keeps the last.
class LastSplitter {
public:
  std::shared_ptr<const RegexSplitter> get(const std::string &delimiter, const std::string &kept) {
    std::scoped_lock lock(mutex);
    if (!last || !last->isFor(delimiter, kept))
      last = std::make_shared<const RegexSplitter>(delimiter, kept);
    return last;
  }

private:
  std::mutex mutex;
  std::shared_ptr<const RegexSplitter> last;
};

Kernel splitAtMatches(const Attributes &) {
  return [last = std::make_shared<LastSplitter>()](const Call &call) {
    std::shared_ptr<const RegexSplitter> splitter =
        last->get(scalarOf<std::string>(call[1]), scalarOf<std::string>(call[2]));
    TokenRows rows = tokenizeEach(call[0], 100, [&](const std::string &text, int64_t, auto &out) {
      // As in tensorflow_text, the text ends at a zero byte.
      splitter->split(text.c_str(), out);
    });
    return std::vector{cutParts(call[0], rows), rows.takeStarts(), rows.takeEnds(),
                       rows.takeSplits()};
  };
}

KernelDefs regexSplitKernels() { return {{"RegexSplitWithOffsets", splitAtMatches}}; }

const KernelFamily regexSplitFamily(regexSplitKernels);

} // namespace
} // namespace headrace::host
