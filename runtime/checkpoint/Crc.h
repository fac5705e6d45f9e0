#pragma once

#include <cstdint>
#include <string_view>

namespace headrace::checkpoint {

/// A running CRC-32C.
class Crc {
public:
  Crc &add(std::string_view bytes);

  uint32_t value() const { return ~state; }

  /// The form that checkpoints store, which stays strong over data that holds CRCs itself.
  uint32_t masked() const;

private:
  uint32_t state = ~uint32_t{0};
};

} // namespace headrace::checkpoint
