#include "runtime/checkpoint/Crc.h"

#include <isa-l/crc.h>

#include <bit>

namespace headrace::checkpoint {

Crc &Crc::add(std::string_view bytes) {
  // ISA-L takes the length as an int, and tensors can be longer.
  constexpr size_t longestPiece = size_t{1} << 30;
  while (!bytes.empty()) {
    std::string_view piece = bytes.substr(0, longestPiece);
    auto *data = reinterpret_cast<unsigned char *>(const_cast<char *>(piece.data()));
    state = crc32_iscsi(data, static_cast<int>(piece.size()), state);
    bytes.remove_prefix(piece.size());
  }
  return *this;
}

uint32_t Crc::masked() const { return std::rotr(value(), 15) + 0xa282ead8; }

} // namespace headrace::checkpoint
