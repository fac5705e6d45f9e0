/// The hashes by which TensorFlow puts features in buckets. A model's weights depend on every bit.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace headrace::host {

/// FarmHash's Fingerprint64.
uint64_t fastHash(std::string_view bytes);

/// SipHash-2-4.
uint64_t strongHash(std::array<uint64_t, 2> key, std::string_view bytes);

/// The hash of a pair, from the hashes of its parts.
uint64_t combineHashes(uint64_t first, uint64_t second);

} // namespace headrace::host
