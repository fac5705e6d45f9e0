#include "BuildNotes.h"

#include <link.h>

#include <algorithm>
#include <span>

namespace headrace {

std::string buildNotesOf(const void *address) {
  struct Search {
    uintptr_t address;
    uintptr_t base = 0;
    std::span<const Elf64_Phdr> segments;
  } search{reinterpret_cast<uintptr_t>(address)};
  auto holdsAddress = [](dl_phdr_info *library, size_t, void *state) -> int {
    auto &search = *static_cast<Search *>(state);
    search.base = library->dlpi_addr;
    search.segments = {library->dlpi_phdr, library->dlpi_phnum};
    return std::ranges::any_of(search.segments, [&](const Elf64_Phdr &segment) {
      return segment.p_type == PT_LOAD &&
             search.address - search.base - segment.p_vaddr < segment.p_memsz;
    });
  };
  dl_iterate_phdr(holdsAddress, &search);

  std::string notes;
  for (const Elf64_Phdr &segment : search.segments)
    if (segment.p_type == PT_NOTE)
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives the address as a number.
      notes.append(reinterpret_cast<const char *>(search.base + segment.p_vaddr), segment.p_filesz);
  return notes;
}

} // namespace headrace
