#include "runtime/host/Utf8.h"

namespace headrace::host {

int32_t takeUtf8(std::string_view &text) {
  auto lead = static_cast<uint8_t>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80)
    return lead;
  if (lead < 0xc2 || lead > 0xf4)
    return malformed;
  int following = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
  // The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF.
  int low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  int high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  int32_t code = lead & (0x3f >> following);
  for (; following > 0; --following, low = 0x80, high = 0xbf) {
    int byte = text.empty() ? 0 : static_cast<uint8_t>(text.front());
    if (byte < low || byte > high)
      return malformed;
    code = code << 6 | (byte & 0x3f);
    text.remove_prefix(1);
  }
  return code;
}

void appendUtf8(std::string &text, int32_t code) {
  int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  int marker = following ? 0xff80 >> following : 0;
  text += static_cast<char>(marker | code >> 6 * following);
  while (following-- > 0)
    text += static_cast<char>(0x80 | (code >> 6 * following & 0x3f));
}

} // namespace headrace::host
