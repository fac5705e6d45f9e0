#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace headrace {

/// Catches accidental damage.
uint64_t checksum(std::string_view bytes);

/// 128 bits of hash as hexadecimal digits, to name `bytes` by.
std::string fingerprint(std::string_view bytes);

} // namespace headrace
