/// Numbers to and from text, in TensorFlow's notation whatever the process's locale.
#pragma once

#include "runtime/core/Tensor.h"

namespace headrace::host {

inline bool isSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/// Without the ASCII white space at either end.
std::string_view stripped(std::string_view text);

/// Allows white space around the number. A float may be hexadecimal, and overflows to an infinity.
template <typename T>
std::optional<T> parseNumber(std::string_view text);

/// Sets one element of a tensor of strings, or of numbers of 32 or 64 bits. Fails if it cannot.
void parseInto(std::string_view text, const Tensor &tensor, int64_t index);

/// As `printf` with one conversion.
template <typename T>
std::string printed(const char *format, T number);

} // namespace headrace::host
