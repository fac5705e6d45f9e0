#include "runtime/core/File.h"

#include "runtime/core/Error.h"
#include "runtime/core/Residency.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>

namespace headrace {

std::shared_ptr<const MappedFile> MappedFile::open(const std::filesystem::path &path) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status))
    fail(Fault::Model, "cannot read '{}': {}", path.string(), std::strerror(errno));
  if (!S_ISREG(status.st_mode))
    fail(Fault::Model, "cannot read '{}': not a regular file", path.string());
  if (status.st_size == 0)
    return std::make_shared<MappedFile>("");
  void *memory = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (memory == MAP_FAILED)
    fail(Fault::System, "cannot map '{}': {}", path.string(), std::strerror(errno));
  std::string_view bytes(static_cast<const char *>(memory), status.st_size);
  return {new MappedFile(bytes), Unmap()};
}

MappedFile::~MappedFile() {
  if (!mapping.empty())
    munmap(const_cast<char *>(mapping.data()), mapping.size());
}

Descriptor::~Descriptor() {
  if (number >= 0)
    close(number);
}

bool Descriptor::writeAll(std::string_view bytes) const {
  while (!bytes.empty()) {
    ssize_t written = write(number, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR)
      return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

void writeAtomically(const std::filesystem::path &path, std::span<const std::string_view> pieces) {
  std::string partial = fmt::format("{}.{:x}.partial", path.string(), std::random_device()());
  Descriptor file(::open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  auto writePiece = [&](std::string_view piece) { return file.writeAll(piece); };
  if (file.get() >= 0 && std::ranges::all_of(pieces, writePiece) && fsync(file.get()) == 0 &&
      rename(partial.c_str(), path.c_str()) == 0)
    return;
  int cause = errno;
  if (file.get() >= 0)
    unlink(partial.c_str());
  fail(Fault::System, "cannot write '{}': {}", path.string(), std::strerror(cause));
}

} // namespace headrace
