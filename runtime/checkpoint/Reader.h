#pragma once

#include "runtime/checkpoint/Index.h"
#include "runtime/core/File.h"

namespace headrace::checkpoint {

/// Reads a checkpoint in TensorFlow's TensorBundle format. It never changes once it is open, so
/// threads may share it, and the tensors that it gives may outlive it.
class Reader {
public:
  /// Opens "<prefix>.index" and maps every shard, without touching their contents. Fails if a shard
  /// is missing, or shorter than the index says.
  explicit Reader(std::filesystem::path prefix);

  /// Null if there is no such tensor.
  const Entry *find(std::string_view name) const;

  /// Of every tensor, in order.
  std::vector<std::string> names() const;

  /// The tensor `name`, or the part of it that `slice` describes (see `parseSlice`), once its CRC
  /// is checked. Numbers that are stored aligned and in one piece stay in the mapped file.
  Tensor read(std::string_view name, std::string_view slice = {}) const;

  /// Changes whenever a tensor does, since the index holds every tensor's CRC.
  const std::string &fingerprint() const { return indexFingerprint; }

private:
  void checkEntriesFitShards() const;
  Tensor readSlice(std::string_view name, std::string_view slice) const;
  Tensor readStored(const Entry &entry, DType dtype) const;

  std::filesystem::path prefix;
  Index index;
  std::string indexFingerprint;
  std::vector<std::shared_ptr<const MappedFile>> shards;
};

} // namespace headrace::checkpoint
