// Strings that zlib, gzip or Zstandard has compressed.

#include "runtime/core/MemoryMeter.h"
#include "runtime/host/Simple.h"

#include <zlib.h>
#include <zstd.h>

#include <cstring>

namespace headrace::host {
namespace {

/// All that `produce` writes, until it leaves room unused. A few bytes can stand for very many, so
/// they collect in a tensor, which counts against the call's limit on memory.
std::string collectBytes(const std::function<size_t(std::span<uint8_t> room)> &produce) {
  constexpr size_t firstRoom = 1 << 12, mostRoom = 1 << 30;
  Tensor bytes = Tensor::allocate(DType::UInt8, {firstRoom});
  for (size_t used = 0;;) {
    std::span room = bytes.elements<uint8_t>().subspan(used);
    size_t made = produce(room);
    used += made;
    if (made < room.size())
      return {static_cast<const char *>(bytes.data), used};
    Tensor larger =
        Tensor::allocate(DType::UInt8, {static_cast<int64_t>(used + std::min(used, mostRoom))});
    std::memcpy(larger.data, bytes.data, used);
    bytes = larger;
  }
}

/// As in TensorFlow, a stream that is cut short gives what it has, and gzip's may be concatenated.
std::string inflated(const std::string &packed, bool isGzip) {
  constexpr int gzipHeader = 16;
  z_stream stream{.next_in = reinterpret_cast<Bytef *>(const_cast<char *>(packed.data())),
                  .avail_in = static_cast<uInt>(packed.size())};
  if (packed.size() > UINT32_MAX || inflateInit2(&stream, MAX_WBITS + isGzip * gzipHeader) != Z_OK)
    fail(Fault::Run, "cannot decompress {} bytes", packed.size());
  std::unique_ptr<z_stream, decltype(&inflateEnd)> cleanUp(&stream, inflateEnd);
  return collectBytes([&](std::span<uint8_t> room) {
    stream.next_out = room.data();
    stream.avail_out = room.size();
    int status = inflate(&stream, Z_NO_FLUSH);
    while (status == Z_STREAM_END && isGzip && stream.avail_in > 0 && inflateReset(&stream) == Z_OK)
      status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
      fail(Fault::Run, "the compressed bytes are not valid: {}",
           stream.msg ? stream.msg : zError(status));
    return room.size() - stream.avail_out;
  });
}

std::string fromZstandard(const std::string &packed) {
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> state(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!state)
    throw std::bad_alloc();
  ZSTD_inBuffer input{packed.data(), packed.size(), 0};
  size_t pending = 1;
  std::string text = collectBytes([&](std::span<uint8_t> room) {
    ZSTD_outBuffer output{room.data(), room.size(), 0};
    for (bool moves = true;
         moves && output.pos < output.size && (pending || input.pos < input.size);) {
      size_t before = input.pos + output.pos;
      if (ZSTD_isError(pending = ZSTD_decompressStream(state.get(), &output, &input)))
        fail(Fault::Run, "the compressed bytes are not valid: {}", ZSTD_getErrorName(pending));
      moves = input.pos + output.pos > before;
    }
    return output.pos;
  });
  if (pending)
    fail(Fault::Run, "the compressed bytes are cut short");
  return text;
}

Kernel decompress(const Attributes &attributes) {
  const std::string &kind = attributes.text("compression_type");
  if (!kind.empty() && kind != "ZLIB" && kind != "GZIP" && kind != "ZSTD")
    fail(Fault::Model, "its compression_type is '{}'; expected ZLIB, GZIP, ZSTD or none", kind);
  return [kind](const Call &call) {
    uint64_t total = 0;
    return std::vector{mapStrings(call[0], DType::String, [&](const std::string &packed) {
      std::string text = kind.empty()     ? packed
                         : kind == "ZSTD" ? fromZstandard(packed)
                                          : inflated(packed, kind == "GZIP");
      if (MemoryMeter *meter = MemoryMeter::current())
        meter->requireRoom(total += text.size());
      return text;
    })};
  };
}

KernelDefs decompressionKernels() { return {{"DecodeCompressed", decompress}}; }

const KernelFamily decompressionFamily(decompressionKernels);

} // namespace
} // namespace headrace::host
