#pragma once

#include <string_view>

namespace headrace {

/// Loads the module `file` from beside the library, for good, and returns its function `entry`.
/// `user` says in an error what needs it. `flags` are more for `dlopen`.
void *loadModule(std::string_view file, const char *entry, std::string_view user, int flags = 0);

} // namespace headrace
