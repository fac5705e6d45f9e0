#include "runtime/host/forests/ForestFiles.h"

#include "runtime/checkpoint/Wire.h"
#include "runtime/core/Error.h"
#include "runtime/core/MemoryMeter.h"

#define ZLIB_CONST
#include <zlib.h>

namespace headrace::host {
namespace {

std::string inflateGzip(std::string_view packed) {
  constexpr size_t chunk = 1 << 16;
  constexpr int withGzipHeader = MAX_WBITS + 16;
  z_stream stream{};
  if (inflateInit2(&stream, withGzipHeader) != Z_OK)
    throw std::bad_alloc();
  std::unique_ptr<z_stream, int (*)(z_stream *)> closer(&stream, inflateEnd);
  std::string bytes;
  int status = Z_OK;
  while (status == Z_OK) {
    if (const MemoryMeter *meter = MemoryMeter::current())
      meter->requireRoom(stream.total_out);
    bytes.resize(stream.total_out + chunk);
    stream.next_in = reinterpret_cast<const Bytef *>(packed.data()) + stream.total_in;
    stream.avail_in = std::min(packed.size() - stream.total_in, chunk);
    stream.next_out = reinterpret_cast<Bytef *>(bytes.data()) + stream.total_out;
    stream.avail_out = chunk;
    status = inflate(&stream, Z_NO_FLUSH);
  }
  if (status != Z_STREAM_END)
    fail(Fault::Model, "its compressed nodes are damaged");
  bytes.resize(stream.total_out);
  return bytes;
}

} // namespace

/// A file starts with "BS", a 16-bit version, a byte that says if the rest is compressed, and three
/// that are unused. Then each record has a 32-bit length.
void NodeRecords::openNextFile() {
  if (opened >= fileCount)
    fail(Fault::Model, "its nodes end before its trees do");
  std::string name = fmt::format("nodes-{:05}-of-{:05}", opened++, fileCount);
  rest = read(name);
  if (rest.size() < 8 || !rest.starts_with("BS"))
    fail(Fault::Model, "its file '{}' is not a sequence of nodes", name);
  std::string_view header = wire::takeBytes(rest, 8);
  if (static_cast<uint8_t>(header[2]) > 1 || header[3] != 0 || static_cast<uint8_t>(header[4]) > 1)
    fail(Fault::Unsupported, "its file '{}' is of a newer format", name);
  if (header[4])
    rest = inflated = inflateGzip(rest);
}

std::string_view NodeRecords::take() {
  while (rest.empty())
    openNextFile();
  uint32_t length = wire::takeFixed32(rest);
  return wire::takeBytes(rest, length);
}

} // namespace headrace::host
