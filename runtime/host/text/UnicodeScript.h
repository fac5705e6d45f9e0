// The script of a character, by the linked ICU's version of Unicode and by TensorFlow's.

#pragma once

#include <unicode/uchar.h>
#include <unicode/uscript.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace headrace::host {

struct ScriptRange {
  int32_t first, last, script;
};

/// What Unicode 15.1 and 16 added, in order. The scripts are ICU's codes.
inline constexpr auto kScriptsAfterUnicode15 = std::to_array<ScriptRange>(
    {{0x897, 0x897, 2},       {0x1B4E, 0x1B4F, 62},    {0x1B7F, 0x1B7F, 62},
     {0x1C89, 0x1C8A, 8},     {0x2427, 0x2429, 0},     {0x2FFC, 0x2FFF, 0},
     {0x31E4, 0x31E5, 0},     {0x31EF, 0x31EF, 0},     {0xA7CB, 0xA7CD, 25},
     {0xA7DA, 0xA7DC, 25},    {0x105C0, 0x105F3, 206}, {0x10D40, 0x10D65, 201},
     {0x10D69, 0x10D85, 201}, {0x10D8E, 0x10D8F, 201}, {0x10EC2, 0x10EC4, 2},
     {0x10EFC, 0x10EFC, 2},   {0x11380, 0x11389, 207}, {0x1138B, 0x1138B, 207},
     {0x1138E, 0x1138E, 207}, {0x11390, 0x113B5, 207}, {0x113B7, 0x113C0, 207},
     {0x113C2, 0x113C2, 207}, {0x113C5, 0x113C5, 207}, {0x113C7, 0x113CA, 207},
     {0x113CC, 0x113D5, 207}, {0x113D7, 0x113D8, 207}, {0x113E1, 0x113E2, 207},
     {0x116D0, 0x116E3, 28},  {0x11BC0, 0x11BE1, 205}, {0x11BF0, 0x11BF9, 205},
     {0x11F5A, 0x11F5A, 198}, {0x13460, 0x143FA, 71},  {0x16100, 0x16139, 202},
     {0x16D40, 0x16D79, 203}, {0x18CFF, 0x18CFF, 191}, {0x1CC00, 0x1CCF9, 0},
     {0x1CD00, 0x1CEB3, 0},   {0x1E5D0, 0x1E5FA, 204}, {0x1E5FF, 0x1E5FF, 204},
     {0x1F8B2, 0x1F8BB, 0},   {0x1F8C0, 0x1F8C1, 0},   {0x1FA89, 0x1FA89, 0},
     {0x1FA8F, 0x1FA8F, 0},   {0x1FABE, 0x1FABE, 0},   {0x1FAC6, 0x1FAC6, 0},
     {0x1FADC, 0x1FADC, 0},   {0x1FADF, 0x1FADF, 0},   {0x1FAE9, 0x1FAE9, 0},
     {0x1FBCB, 0x1FBEF, 0},   {0x2EBF0, 0x2EE5D, 17}});

/// -1 for what is not a code point.
inline int32_t scriptOf(int32_t code) {
  UErrorCode status = U_ZERO_ERROR;
  return uscript_getScript(code, &status);
}

/// Unicode 16 is TensorFlow's version. ICU has a later one from its version 78 on.
inline int32_t scriptInUnicode16(int32_t code) {
  const int32_t script = scriptOf(code);
  if (script == USCRIPT_UNKNOWN) {
    const auto *range =
        std::ranges::lower_bound(kScriptsAfterUnicode15, code, {}, &ScriptRange::last);
    return range != kScriptsAfterUnicode15.end() && range->first <= code ? range->script : script;
  }
  if (U_ICU_VERSION_MAJOR_NUM < 78)
    return script;
  UVersionInfo age;
  u_charAge(code, age);
  return age[0] > 16 ? USCRIPT_UNKNOWN : script;
}

} // namespace headrace::host
