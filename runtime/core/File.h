#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace headrace {

/// A whole file, mapped for reading.
class MappedFile {
public:
  /// Fails with the path and the system's reason.
  static std::shared_ptr<const MappedFile> open(const std::filesystem::path &path);

  explicit MappedFile(std::string_view mapping) : mapping(mapping) {}
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  std::string_view bytes() const { return mapping; }

private:
  std::string_view mapping;
};

/// Closes a file descriptor when it goes out of scope.
class Descriptor {
public:
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor();

  int get() const { return number; }

  /// False, with `errno` set, on failure.
  bool writeAll(std::string_view bytes) const;

private:
  int number;
};

/// Replaces `path` with `pieces`. Whatever happens, a reader sees the old file or the new one.
void writeAtomically(const std::filesystem::path &path, std::span<const std::string_view> pieces);

} // namespace headrace
