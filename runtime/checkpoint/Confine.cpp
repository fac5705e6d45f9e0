#include "runtime/checkpoint/Confine.h"

#include "runtime/checkpoint/Index.h"

#include <algorithm>

namespace headrace::checkpoint {
namespace {

namespace fs = std::filesystem;

/// The absolute path, with symbolic links resolved in the part of it that exists. Empty on failure.
fs::path resolved(const fs::path &path) {
  std::error_code ignored;
  fs::path real = fs::weakly_canonical(fs::absolute(path, ignored).lexically_normal(), ignored);
  return real.has_filename() ? real : real.parent_path();
}

bool contains(const fs::path &root, const fs::path &path) {
  return !root.empty() && std::ranges::mismatch(root, path).in1 == root.end();
}

} // namespace

std::optional<fs::path> confinePrefix(const fs::path &folder, const std::string &prefix) {
  if (folder.empty() || prefix.find('\0') != std::string::npos)
    return std::nullopt;
  // A prefix is not a path: its last part only starts the files' names, so even ".." is plain text
  // there. Resolve the index file's folder instead of the prefix itself.
  fs::path root = resolved(folder), index = indexPath(root / prefix);
  fs::path parent = resolved(index.parent_path());
  std::string stem = index.filename();
  stem.resize(stem.size() - indexPath("").string().size());
  if (!contains(root, parent))
    return std::nullopt;
  std::error_code error;
  for (fs::directory_iterator file(parent, error), end; file != end; file.increment(error))
    if (file->path().filename().string().starts_with(stem + ".") && file->is_symlink(error) &&
        !contains(root, resolved(file->path())))
      return std::nullopt;
  return parent / stem;
}

std::optional<fs::path> confinePath(const fs::path &folder, const std::string &name) {
  if (folder.empty() || name.find('\0') != std::string::npos)
    return std::nullopt;
  fs::path root = resolved(folder), path = resolved(root / name);
  return contains(root, path) ? std::optional(path) : std::nullopt;
}

} // namespace headrace::checkpoint
