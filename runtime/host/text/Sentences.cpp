// Breaking text into fragments that may be sentences. Each ends with terminal punctuation, and then
// any closing quotes and brackets. One op goes by tokens, and the other by bytes.

#include "runtime/host/text/Decoder.h"
#include "runtime/host/text/TokenRows.h"

#include <unicode/uchar.h>

namespace headrace::host {
namespace {

/// What a token is, or what starts at a byte.
struct Mark {
  /// For one character. Each list has those that Unicode's properties leave out, or that they have
  /// gained since Unicode 15, as tensorflow_text has a later one.
  static Mark of(int32_t code) {
    auto isAmong = [&](std::u32string_view list) { return list.find(code) != list.npos; };
    int sentenceBreak = u_getIntPropertyValue(code, UCHAR_SENTENCE_BREAK);
    int lineBreak = u_getIntPropertyValue(code, UCHAR_LINE_BREAK);
    Mark mark;
    mark.isEllipsis = code == 0x2026;
    mark.isTerminal =
        sentenceBreak == U_SB_ATERM || sentenceBreak == U_SB_STERM ||
        isAmong(U"\u037e\u055c\u055e\u17d4\u17d5\u2026\u2cf9\u2cfa\u2cfb\ufe12\ufe15\ufe16");
    mark.opensBracket = lineBreak == U_LB_OPEN_PUNCTUATION || isAmong(U"<\ufd3e");
    mark.closesBracket = lineBreak == U_LB_CLOSE_PUNCTUATION ||
                         lineBreak == U_LB_CLOSE_PARENTHESIS || isAmong(U">\ufd3f\ufe10");
    mark.isClosing = mark.closesBracket || lineBreak == U_LB_QUOTATION || isAmong(U"`\uff02\uff07");
    mark.isPunctuation = u_ispunct(code) || u_hasBinaryProperty(code, UCHAR_DASH) ||
                         u_hasBinaryProperty(code, UCHAR_HYPHEN) || isAmong(U"<>`~\u166d");
    return mark;
  }

  /// Punctuation that may well be inside a sentence.
  bool isWeak() const { return isEllipsis || isEmoticon; }

  int64_t length = 1;
  bool isTerminal = false, isEllipsis = false, isEmoticon = false, isAcronym = false;
  bool isClosing = false, opensBracket = false, closesBracket = false, isPunctuation = false;
};

struct Fragment {
  enum Property { HasTerminal = 1, HasSeveralTerminals = 2, HasBracket = 4, IsBracketed = 8 };

  int64_t start, end;
  /// Where its terminal punctuation starts, or -1, and where that ends.
  int64_t terminal = -1, closing = -1;
  int64_t properties = 0;
};

/// The fragment from `start` on, with the properties that both ops find in the same way.
template <typename MarkAt>
Fragment findFragment(int64_t start, int64_t size, const MarkAt &markAt) {
  Fragment fragment{start, start};
  for (bool isClosing = false; fragment.end < size;) {
    Mark mark = markAt(fragment.end);
    bool isTerminal = mark.isTerminal || mark.isEmoticon;
    if (fragment.terminal < 0) {
      if (isTerminal || mark.isAcronym)
        fragment.terminal = fragment.end;
    } else if (!mark.closesBracket && !(isClosing ? isTerminal && mark.isWeak() : isTerminal)) {
      break;
    } else {
      isClosing |= !isTerminal;
    }
    fragment.end += mark.length;
    if (!isClosing)
      fragment.closing = fragment.end;
  }
  if (fragment.terminal >= 0)
    fragment.properties |= Fragment::HasTerminal;
  for (int64_t at = fragment.closing; at < fragment.end; ++at)
    if (markAt(at).closesBracket)
      fragment.properties |= Fragment::HasBracket;
  return fragment;
}

/// Moves `terminal` past the last weak punctuation, if there is more after that.
template <typename IsAfterWeak>
void skipWeakTerminals(Fragment &fragment, const IsAfterWeak &isAfterWeak) {
  int64_t at = fragment.closing;
  while (at > fragment.terminal && !isAfterWeak(at))
    --at;
  if (at < fragment.closing)
    fragment.terminal = at;
}

class FragmentLists {
public:
  void add(const Fragment &fragment) {
    rows.addSpan(fragment.start, fragment.end);
    rows.ids.push_back(fragment.properties);
    terminals.push_back(fragment.terminal);
  }
  void endRow() { rows.endRow(); }
  std::vector<Tensor> take() {
    return {rows.takeStarts(), rows.takeEnds(), rows.takeIds(), indexVector(std::move(terminals)),
            rows.takeLengths()};
  }

private:
  TokenRows rows;
  std::vector<int64_t> terminals;
};

Mark markOfToken(std::string_view word, int64_t properties, Decoder &decoder) {
  constexpr int64_t emoticon = 0x80, acronym = 0x100;
  if (word.empty())
    fail(Fault::Run, "one of its tokens is empty");
  std::string_view rest = word;
  int32_t code = decoder.take(rest).code;
  Mark mark = rest.empty() ? Mark::of(code) : Mark();
  mark.isClosing |= word == "''";
  mark.isEllipsis |= word == "...";
  mark.isTerminal |= mark.isEllipsis;
  mark.isEmoticon = properties & emoticon;
  mark.isAcronym = (properties & acronym) && word.ends_with('.');
  return mark;
}

void breakTokens(std::span<const Mark> marks, FragmentLists &lists) {
  bool bracketStartsFragment = false;
  for (int64_t start = 0; start < std::ssize(marks);) {
    Fragment fragment =
        findFragment(start, std::ssize(marks), [&](int64_t at) { return marks[at]; });
    for (int64_t at = start; at < fragment.end; ++at)
      if (marks[at].opensBracket)
        bracketStartsFragment = at == start;
    if (bracketStartsFragment && (fragment.properties & Fragment::HasBracket))
      fragment.properties |= Fragment::IsBracketed;
    if (fragment.terminal >= 0) {
      for (int64_t at = fragment.terminal + 1; at < fragment.closing; ++at)
        if (marks[at].isPunctuation && !marks[at].isWeak())
          fragment.properties |= Fragment::HasSeveralTerminals;
      skipWeakTerminals(fragment, [&](int64_t at) { return marks[at - 1].isWeak(); });
    }
    lists.add(fragment);
    start = fragment.end;
  }
}

Kernel breakTokenRows(const Attributes &attributes) {
  return [encoding = attributes.text("input_encoding")](const Call &call) {
    IndexList lengths(call[0]), properties(call[4]);
    std::span<const std::string> words = call[3].elements<const std::string>();
    int64_t left = std::ssize(words);
    for (int64_t length : lengths)
      left = length < 0 || left < 0 ? -1 : left - length;
    if (left != 0 || call[1].shape != call[3].shape || call[2].shape != call[3].shape ||
        properties.size() < std::ssize(words))
      fail(Fault::Run, "its row lengths, offsets and properties do not all fit {} tokens",
           words.size());

    Decoder decoder(encoding);
    FragmentLists lists;
    std::vector<Mark> marks;
    for (int64_t next = 0; int64_t length : lengths) {
      for (marks.clear(); std::ssize(marks) < length; ++next)
        marks.push_back(markOfToken(words[next], properties[next], decoder));
      breakTokens(marks, lists);
      lists.endRow();
    }
    return lists.take();
  };
}

/// The length of the emoticon that `text` starts with, or 0.
int64_t emoticonLength(std::string_view text) {
  // Those that tensorflow_text finds. Of two that start alike, the earlier one counts.
  constexpr std::string_view known =
      R"x(:(:) :) :( :o) :] :3 :> =] =) :} :^) :-D :-))))) :-)))) :-))) :-)) :-) >:[ :-( :-c :c )x"
      R"x(:-< :< :-[ :[ :{ ;( :-|| :@ >:( :'-( :'( :'-) :') D:< >:O :-O :-o :* :-* :^* ;-) ;) )x"
      R"x(*-) *) ;-] ;] ;^) :-, >:P :-P :p =p :-p :P =P ;p ;-p ;P ;-P >:\ >:/ :-/ :-. :/ :\ =/ )x"
      R"x(=\ :| :-| :$ :-# :# O:-) 0:-) 0:) 0;^) >:) >;) >:-) }:-) }:) 3:-) >_>^ ^<_< |;-) |-O )x"
      R"x(:-J :-& :& #-) <3 8-) ^_^ :D =D O=) }=) B) B-) =| -_- o_o; u_u :-\ :s :S :-s :-S ;* )x"
      R"x(;-*=( >.< >:-( >=( ;_; T_T ='( >_< D: :o =o o.o :O =O O.O x_x X-( X( X-o X-O :X) )x"
      R"x((=^.^=) (=^..^=) =^_^= -<@% (]:{ <\3 ~@~ 8'( XD DX )x";
  static const auto byFirstByte = [&] {
    std::array<std::vector<std::string_view>, 256> lists;
    for (std::string_view rest = known; !rest.empty(); rest.remove_prefix(rest.find(' ') + 1))
      lists[static_cast<uint8_t>(rest[0])].push_back(rest.substr(0, rest.find(' ')));
    return lists;
  }();
  for (std::string_view emoticon : byFirstByte[static_cast<uint8_t>(text[0])])
    if (text.starts_with(emoticon))
      return std::ssize(emoticon);
  return 0;
}

/// The length of the capitals with periods that `text` starts with, if there are two or more, or 0.
int64_t acronymLength(std::string_view text) {
  size_t length = 0;
  while (length + 1 < text.size() && text[length] >= 'A' && text[length] <= 'Z' &&
         text[length + 1] == '.')
    length += 2;
  return length > 2 ? length : 0;
}

/// Anything but punctuation is one byte long, even where its character is longer.
Mark markAtByte(std::string_view text, int64_t offset) {
  static const auto ofAscii = [] {
    std::array<Mark, 0x80> marks;
    for (int32_t code = 0; code < 0x80; ++code)
      marks[code] = Mark::of(code);
    return marks;
  }();
  if (offset == std::ssize(text))
    return {};
  text.remove_prefix(offset);
  int64_t length = 0;
  int32_t code = takeCharacter(text, length);
  Mark mark = code == malformed ? Mark() : code < 0x80 ? ofAscii[code] : Mark::of(code);
  if (text.starts_with("...")) {
    mark.isEllipsis = true;
    mark.length = 3;
  } else if (int64_t emoticon = emoticonLength(text)) {
    mark.isEmoticon = true;
    mark.length = emoticon;
  } else if (mark.isTerminal || mark.isClosing) {
    mark.length = text.starts_with("''") ? 2 : length;
  }
  return mark;
}

void breakText(std::string_view text, FragmentLists &lists) {
  auto markAt = [&](int64_t offset) { return markAtByte(text, offset); };
  auto nextAfter = [](int64_t at, const Mark &mark) {
    return at + (mark.isWeak() ? mark.length : 1);
  };
  for (int64_t start = 0; start < std::ssize(text);) {
    if (int64_t end = start; u_isUWhiteSpace(takeCharacter(text, end))) {
      ++start;
      continue;
    }
    // Only this pass looks for acronyms. The others stop at each letter, and would measure a long
    // one again and again.
    Fragment fragment = findFragment(start, std::ssize(text), [&](int64_t offset) {
      Mark mark = markAt(offset);
      if (int64_t acronym = mark.isWeak() ? 0 : acronymLength(text.substr(offset))) {
        mark.isAcronym = true;
        mark.length = acronym;
      }
      return mark;
    });
    if (fragment.terminal >= 0) {
      int64_t at = nextAfter(fragment.terminal, markAt(fragment.terminal));
      while (at < fragment.closing) {
        Mark mark = markAt(at);
        if (mark.isPunctuation && !mark.isWeak())
          fragment.properties |= Fragment::HasSeveralTerminals;
        at = nextAfter(at, mark);
      }
      // Here tensorflow_text looks at what starts at the offset, and not at what ends there.
      skipWeakTerminals(fragment, [&](int64_t offset) { return markAt(offset).isWeak(); });
    }
    lists.add(fragment);
    start = fragment.end;
  }
}

std::vector<Tensor> breakTexts(const Call &call) {
  FragmentLists lists;
  for (const std::string &text : call[0].elements<const std::string>()) {
    breakText(text, lists);
    lists.endRow();
  }
  return lists.take();
}

KernelDefs sentenceKernels() {
  return {{"SentenceFragments", breakTokenRows}, {"SentenceFragmentsV2", always(breakTexts)}};
}

const KernelFamily sentenceFamily(sentenceKernels);

} // namespace
} // namespace headrace::host
