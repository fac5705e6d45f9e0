#pragma once

#include <string>

namespace headrace {

/// The ELF notes of the loaded library that holds `address`. One is its build id, a hash of all its
/// code, so no other build has the same notes.
std::string buildNotesOf(const void *address);

} // namespace headrace
