#pragma once

#include "runtime/model/Options.h"

#include <filesystem>

namespace headrace {

/// The files of the compile cache. Only regular files that are named as `pathOf` names them count,
/// so the folder may hold other things too.
///
/// Processes share it with no lock: an entry appears whole, by renaming, and one that is removed
/// stays readable for whoever has it open.
class CacheFolder {
public:
  /// What `options` leave open comes from the environment.
  explicit CacheFolder(const Options &options);

  /// Empty when the cache is off.
  const std::filesystem::path &path() const { return folder; }
  uint64_t limit() const { return mostBytes; }

  std::filesystem::path pathOf(std::string_view key) const;
  /// Makes an entry the last to go.
  static void markUsed(const std::filesystem::path &entry);

  struct Entry {
    std::filesystem::path path;
    uint64_t bytes = 0;
    std::filesystem::file_time_type used;
    bool isPartial = false; ///< It is being written, or its writer was killed.
  };
  /// The most recently used first.
  std::vector<Entry> entries() const;

  /// Removes the least recently used entries until the rest fit the limit.
  void trim() const;
  void clear() const;

private:
  std::filesystem::path folder;
  uint64_t mostBytes;
};

} // namespace headrace
