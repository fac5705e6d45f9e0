#include "runtime/checkpoint/Index.h"

#include "runtime/checkpoint/SortedTable.h"
#include "runtime/checkpoint/Wire.h"
#include "runtime/core/Error.h"

namespace headrace::checkpoint {
namespace {

constexpr int64_t formatVersion = 1;

/// Checks a BundleHeaderProto, and gives its number of shards.
uint64_t decodeHeader(std::string_view message) {
  enum { NumShards = 1, Endianness = 2, Version = 3, VersionMinConsumer = 2 };
  if (wire::integerField(message, Endianness) != 0)
    fail(Fault::Unsupported, "the checkpoint is big-endian; save it on a little-endian machine");
  int64_t needed = wire::integerField(wire::bytesField(message, Version), VersionMinConsumer);
  if (needed > formatVersion)
    fail(Fault::Unsupported, "the checkpoint needs version {} of the format, and Headrace reads {}",
         needed, formatVersion);
  return wire::integerField(message, NumShards);
}

Slice decodeSlice(std::string_view message) {
  enum { SliceExtent = 1, ExtentStart = 1, ExtentLength = 2 };
  Slice slice;
  for (std::string_view extentMessage : wire::repeatedBytes(message, SliceExtent)) {
    Extent &extent = slice.emplace_back();
    for (wire::Fields field(extentMessage); field.next();) {
      if (field.number() == ExtentStart)
        extent.start = field.integer();
      else if (field.number() == ExtentLength)
        extent.length = field.integer();
    }
  }
  return slice;
}

Entry decodeEntry(std::string_view message) {
  enum { Type = 1, TensorShape, ShardId, Offset, Size, Crc32c, Slices };
  Entry entry;
  for (wire::Fields field(message); field.next();) {
    switch (field.number()) {
    case Type:
      entry.typeCode = field.integer();
      break;
    case TensorShape:
      entry.shape = wire::decodeShape(field.bytes());
      break;
    case ShardId:
      entry.shard = field.integer();
      break;
    case Offset:
      entry.offset = field.integer();
      break;
    case Size:
      entry.size = field.integer();
      break;
    case Crc32c:
      entry.maskedCrc = field.bits(wire::Encoding::fixed32);
      break;
    case Slices:
      entry.slices.push_back(decodeSlice(field.bytes()));
      break;
    default:
      break;
    }
  }
  return entry;
}

} // namespace

Index Index::decode(std::string_view file) {
  Index index;
  bool hasHeader = false;
  forEachRow(file, [&](std::string_view key, std::string_view value) {
    if (key.empty()) {
      index.shardCount = decodeHeader(value);
      hasHeader = true;
      return;
    }
    Entry entry = withContext([&] { return decodeEntry(value); }, "tensor '{}'", key);
    index.entries.emplace_hint(index.entries.end(), key, std::move(entry));
  });
  if (!hasHeader)
    fail(Fault::Model, "the checkpoint's header is missing");
  return index;
}

std::filesystem::path indexPath(const std::filesystem::path &prefix) {
  return prefix.string() + ".index";
}

std::filesystem::path shardPath(const std::filesystem::path &prefix, uint64_t shard,
                                uint64_t shardCount) {
  return fmt::format("{}.data-{:05}-of-{:05}", prefix.string(), shard, shardCount);
}

} // namespace headrace::checkpoint
