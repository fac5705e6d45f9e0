#pragma once

#include <string>

namespace headrace::host {

/// Decodes the alphabet for URLs, with or without padding.
std::string fromBase64(std::string_view text);

} // namespace headrace::host
