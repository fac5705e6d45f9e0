// Bytes in strings: base64 with the alphabet for URLs, and raw numbers.

#include "runtime/host/ByteCodecs.h"

#include "runtime/host/Rows.h"
#include "runtime/host/Simple.h"

namespace headrace::host {
namespace {

constexpr std::string_view alphabet =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// The six bits of each character, or -1.
constexpr std::array<int8_t, 256> digitValues = [] {
  std::array<int8_t, 256> values{};
  values.fill(-1);
  for (int8_t digit = 0; digit < 64; ++digit)
    values[alphabet[digit]] = digit;
  return values;
}();

Kernel encodeBase64(const Attributes &attributes) {
  return forEachString(DType::String, [pads = attributes.flag("pad")](std::string_view bytes) {
    std::string text(pads ? (bytes.size() + 2) / 3 * 4 : (bytes.size() * 4 + 2) / 3, '=');
    char *next = text.data();
    auto encode = [&](size_t start, size_t count) {
      uint32_t bits = 0;
      for (size_t byte = 0; byte < count; ++byte)
        bits |= uint32_t{static_cast<uint8_t>(bytes[start + byte])} << (16 - 8 * byte);
      for (size_t digit = 0; digit <= count; ++digit)
        *next++ = alphabet[bits >> (18 - 6 * digit) & 63];
    };
    size_t start = 0;
    for (; start + 3 <= bytes.size(); start += 3)
      encode(start, 3);
    if (start < bytes.size())
      encode(start, bytes.size() - start);
    return text;
  });
}

/// A second input is a length to which each string is cut, or padded with zeros.
Kernel decodeRaw(const Attributes &attributes) {
  return [dtype = attributes.dtype("out_type"),
          isLittleEndian = attributes.flag("little_endian")](const Call &call) {
    std::span<const std::string> strings = call[0].elements<std::string>();
    bool isPadded = call.inputs.size() > 1;
    if (isPadded && scalarOf<int32_t>(call[1]) < 1)
      fail(Fault::Run, "its fixed length must be positive, but is {}", scalarOf<int32_t>(call[1]));
    size_t length = isPadded ? scalarOf<int32_t>(call[1]) : strings.empty() ? 0 : strings[0].size();
    if (length % sizeOf(dtype))
      fail(Fault::Run, "{} bytes are not a whole number of {}", length, nameOf(dtype));
    Shape shape = call[0].shape;
    shape.push_back(length / sizeOf(dtype));
    Tensor result = Tensor::allocate(dtype, shape);
    char *const begin = static_cast<char *>(result.data);
    char *end = begin;
    for (const std::string &bytes : strings) {
      if (bytes.size() != length && !isPadded)
        fail(Fault::Run, "its strings have {} and {} bytes; expected one length", length,
             bytes.size());
      std::fill(end + bytes.copy(end, length), end + length, 0);
      end += length;
    }
    size_t number = sizeOf(dtype) / (isIn(dtype, Complexes) ? 2 : 1);
    for (char *next = begin; !isLittleEndian && next != end; next += number)
      std::reverse(next, next + number);
    // Compiled code relies on a bool's other bits being clear.
    if (dtype == DType::Bool)
      std::transform(begin, end, begin, [](char byte) { return byte != 0; });
    return std::vector{result};
  };
}

KernelDefs byteKernels() {
  return {
      {"EncodeBase64", encodeBase64},
      {"DecodeBase64", [](const Attributes &) { return forEachString(DType::String, fromBase64); }},
      {"DecodeRaw", decodeRaw},
      {"DecodePaddedRaw", decodeRaw},
  };
}

const KernelFamily byteFamily(byteKernels);

} // namespace

std::string fromBase64(std::string_view text) {
  if (text.size() % 4 == 0)
    text.remove_suffix(text.ends_with("==") + text.ends_with('='));
  if (text.size() % 4 == 1)
    fail(Fault::Run, "no base64 text has {} characters", text.size());
  std::string bytes(text.size() * 3 / 4, '\0');
  char *next = bytes.data();
  uint32_t bits = 0;
  int count = 0;
  for (uint8_t character : text) {
    if (digitValues[character] < 0)
      fail(Fault::Run, "the byte {:#x} is not in base64's alphabet for URLs", character);
    bits = bits << 6 | digitValues[character];
    if ((count += 6) >= 8)
      *next++ = static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

} // namespace headrace::host
