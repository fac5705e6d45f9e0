#pragma once

#include "runtime/model/Options.h"

#include <filesystem>
#include <functional>

namespace headrace {

/// The files of the compile cache. Only regular files that are named as `add` names them count,
/// and the folders that python/headrace/_keras.py adds, so it may hold other things too.
///
/// Processes share it with no lock: an entry appears whole, by renaming, and one that is removed
/// stays readable for whoever has it open.
///
/// Entries are native code, so none is read or added where another user could have put it.
class CacheFolder {
public:
  enum class Kind : uint8_t { Variant, Text };

  /// The folder and the limit come from `options`, or else from the environment.
  explicit CacheFolder(const Options &options);

  /// Empty when the cache is off.
  const std::filesystem::path &path() const { return folder; }
  uint64_t limit() const { return mostBytes; }

  /// Who else could change what the folder holds; empty if nobody could.
  std::string whyUntrusted() const;

  /// The entry for `key`, if there is one that can be trusted.
  std::optional<std::filesystem::path> find(Kind kind, std::string_view key) const;
  /// Has `write` make the entry for `key`, unless the folder cannot be trusted, and then trims.
  void add(Kind kind, std::string_view key,
           const std::function<void(const std::filesystem::path &)> &write) const;
  /// Marks an entry as the most recently used, so that `trim` removes it last.
  static void markUsed(const std::filesystem::path &entry);

  struct Entry {
    std::filesystem::path path;
    uint64_t bytes = 0;
    std::filesystem::file_time_type used;
    bool isPartial = false; ///< It is being written, or its writer was killed.
  };
  /// The most recently used first.
  std::vector<Entry> entries() const;

  void clear() const;

private:
  /// Removes the least recently used entries until the rest fit the limit.
  void trim() const;

  std::filesystem::path folder;
  uint64_t mostBytes;
};

} // namespace headrace
