#include "runtime/model/CacheFolder.h"

#include "runtime/core/Error.h"
#include "runtime/core/Hash.h"
#include "runtime/core/Ownership.h"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>

namespace headrace {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view variantSuffix = ".variant", textSuffix = ".text",
                           partialSuffix = ".partial";
/// Of a folder: the SavedModel that the Python package has exported from a Keras file.
constexpr std::string_view exportSuffix = ".export";

fs::path defaultFolder() {
  if (const char *folder = std::getenv("HEADRACE_CACHE_DIR"))
    return folder;
  if (const char *caches = std::getenv("XDG_CACHE_HOME"); caches && *caches)
    return fs::path(caches) / "headrace";
  const char *home = std::getenv("HOME");
  return home && *home ? fs::path(home) / ".cache" / "headrace" : fs::path();
}

uint64_t defaultLimit() {
  Options options;
  options.cacheLimit = 1'000'000'000;
  if (const char *limit = std::getenv("HEADRACE_CACHE_LIMIT"); limit && *limit)
    withContext([&] { options.set("cache-limit", limit); }, "HEADRACE_CACHE_LIMIT");
  return *options.cacheLimit;
}

/// Removes the hexadecimal digits that `name` starts with, and counts them.
size_t takeDigits(std::string_view &name) {
  size_t count = std::min(name.find_first_not_of("0123456789abcdef"), name.size());
  name.remove_prefix(count);
  return count;
}

bool take(std::string_view &name, std::string_view start) {
  if (!name.starts_with(start))
    return false;
  name.remove_prefix(start.size());
  return true;
}

/// FINGERPRINT and `suffix`, or that with the .NUMBER.partial of `writeAtomically`.
bool isEntryName(std::string_view name, std::string_view suffix) {
  constexpr size_t fingerprintDigits = 32;
  return takeDigits(name) == fingerprintDigits && take(name, suffix) &&
         (name.empty() || (take(name, ".") && takeDigits(name) > 0 && name == partialSuffix));
}

std::string entryNameOf(CacheFolder::Kind kind, std::string_view key) {
  return fingerprint(key).append(kind == CacheFolder::Kind::Variant ? variantSuffix : textSuffix);
}

/// Resolves symbolic links once, so that the folder that is checked is the one that is used.
fs::path resolved(const fs::path &folder) {
  fs::path path = fs::weakly_canonical(fs::absolute(folder));
  return path.has_filename() ? path : path.parent_path();
}

/// Makes the folder and its missing parents for the owner alone, whatever the umask is. False if
/// one cannot be made.
bool makePrivateFolders(const fs::path &folder) {
  return fs::is_directory(folder) || (makePrivateFolders(folder.parent_path()) &&
                                      (mkdir(folder.c_str(), S_IRWXU) == 0 || errno == EEXIST));
}

uint64_t bytesUnder(const fs::path &folder, std::error_code &error) {
  uint64_t bytes = 0;
  for (fs::recursive_directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error))
    if (std::error_code isNoFile; uint64_t size = file->file_size(isNoFile))
      bytes += isNoFile ? 0 : size;
  return bytes;
}

/// It is no error if another process has removed it already.
void removeEntry(const CacheFolder::Entry &entry) {
  std::error_code error;
  if (fs::remove_all(entry.path, error); error && error != std::errc::no_such_file_or_directory)
    fail(Fault::System, "cannot remove '{}': {}", entry.path.string(), error.message());
}

} // namespace

CacheFolder::CacheFolder(const Options &options)
    : folder(options.cacheDir ? fs::path(*options.cacheDir) : defaultFolder()),
      mostBytes(options.cacheLimit ? *options.cacheLimit : defaultLimit()) {}

std::string CacheFolder::whyUntrusted() const {
  return folder.empty() ? "" : whoElseCanChange(resolved(folder));
}

std::optional<fs::path> CacheFolder::find(Kind kind, std::string_view key) const {
  fs::path trusted = resolved(folder), entry = trusted / entryNameOf(kind, key);
  if (!fs::is_regular_file(fs::symlink_status(entry)) || !whoElseCanChange(trusted).empty() ||
      !whoElseCanChange(entry).empty())
    return std::nullopt;
  return entry;
}

void CacheFolder::add(Kind kind, std::string_view key,
                      const std::function<void(const fs::path &)> &write) const {
  fs::path trusted = resolved(folder), entry = trusted / entryNameOf(kind, key);
  // Check again after making the folders: another user may have made one of them in between.
  if (!whoElseCanChange(trusted).empty() || !makePrivateFolders(trusted) ||
      !whoElseCanChange(trusted).empty())
    return;
  write(entry);
  fs::permissions(entry, fs::perms::group_write | fs::perms::others_write,
                  fs::perm_options::remove);
  trim();
}

void CacheFolder::markUsed(const fs::path &entry) {
  std::error_code ignored; // A cache may be read-only.
  fs::last_write_time(entry, fs::file_time_type::clock::now(), ignored);
}

std::vector<CacheFolder::Entry> CacheFolder::entries() const {
  std::vector<Entry> found;
  std::error_code error;
  fs::directory_iterator files(folder, error);
  if (error && error != std::errc::no_such_file_or_directory)
    fail(Fault::System, "cannot read the cache '{}': {}", folder.string(), error.message());
  for (const fs::directory_entry &file : files) {
    fs::file_status status = file.symlink_status(error);
    std::string name = file.path().filename();
    bool isExport = fs::is_directory(status) && isEntryName(name, exportSuffix);
    bool isFile = fs::is_regular_file(status) &&
                  (isEntryName(name, variantSuffix) || isEntryName(name, textSuffix));
    if (!isExport && !isFile)
      continue;
    std::error_code noSize, noTime;
    Entry entry{file.path(), isExport ? bytesUnder(file.path(), noSize) : file.file_size(noSize),
                file.last_write_time(noTime), file.path().native().ends_with(partialSuffix)};
    if (!noSize && !noTime)
      found.push_back(std::move(entry));
  }
  std::ranges::sort(found, std::greater(), &Entry::used);
  return found;
}

void CacheFolder::trim() const {
  auto abandoned = fs::file_time_type::clock::now() - std::chrono::hours(1);
  uint64_t newerBytes = 0;
  for (const Entry &entry : entries()) {
    // An entry that could never fit does not push out the others.
    if (entry.isPartial ? entry.used < abandoned
                        : entry.bytes > mostBytes || (newerBytes += entry.bytes) > mostBytes)
      removeEntry(entry);
  }
}

void CacheFolder::clear() const {
  for (const Entry &entry : entries())
    removeEntry(entry);
}

} // namespace headrace
