#pragma once

#include <cstdint>
#include <cstdio>
#include <string>

namespace headrace::cli {

/// Whether `stream` goes to a terminal that understands escape sequences.
bool isTerminal(FILE *stream);

enum class Style : uint8_t { Heading, Error, Note };

/// `text` as it is, unless `stream` goes to a terminal and NO_COLOR is unset or empty.
std::string styled(std::string_view text, Style style, FILE *stream);

/// Prints "error: " and the message, which keeps its line breaks but no other control characters.
void printError(const std::string &message);

} // namespace headrace::cli
