#include "runtime/core/Residency.h"

#include "runtime/core/File.h"

#include <sys/mman.h>
#include <unistd.h>

namespace headrace {

void evict(std::string_view mapped) {
  if (mapped.empty())
    return;
  static const size_t page = sysconf(_SC_PAGESIZE);
  size_t lead = reinterpret_cast<uintptr_t>(mapped.data()) % page;
  madvise(const_cast<char *>(mapped.data() - lead), lead + mapped.size(), MADV_DONTNEED);
}

std::shared_ptr<const void> borrow(std::string_view bytes, std::shared_ptr<const void> owner) {
  constexpr size_t worthEvicting = 16 << 10;
  if (bytes.size() < worthEvicting || !std::get_deleter<Unmap>(owner))
    return owner;
  const void *start = bytes.data();
  return {start, [bytes, owner = std::move(owner)](const void *) { evict(bytes); }};
}

void Unmap::operator()(const MappedFile *file) const { delete file; }

} // namespace headrace
