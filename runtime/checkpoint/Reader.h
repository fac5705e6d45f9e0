#pragma once

#include "runtime/checkpoint/Index.h"
#include "runtime/checkpoint/Saved.h"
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

  /// What `read` would give, to be read later, whole or in boxes. It has no name.
  static SavedTensor defer(const std::shared_ptr<const Reader> &reader, const std::string &name,
                           const std::string &slice = {});

  /// Changes whenever a tensor does, since the index holds every tensor's CRC.
  const std::string &fingerprint() const { return indexFingerprint; }

private:
  /// An entry that has data, and its place in its tensor.
  struct Stored {
    Slice slice;
    const Entry *entry = nullptr;
  };

  void checkEntriesFitShards() const;
  template <typename Work>
  auto aboutTensor(std::string_view name, const Work &work) const;
  const Entry &entryOf(std::string_view name) const;
  std::vector<Stored> storedIn(std::string_view name, const Slice &wanted) const;
  std::string_view bytesOf(const Entry &entry) const;
  void checkInPassing(const Entry &entry) const;
  Tensor readBox(std::string_view name, std::string_view slice, Slice box) const;
  Tensor readSlice(std::string_view name, std::string_view slice) const;
  Tensor readStored(const Entry &entry, DType dtype) const;

  std::filesystem::path prefix;
  Index index;
  std::string indexFingerprint;
  std::vector<std::shared_ptr<const MappedFile>> shards;
};

} // namespace headrace::checkpoint
