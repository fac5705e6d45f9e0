#include "runtime/core/Modules.h"

#include "runtime/core/Error.h"

#include <dlfcn.h>

namespace headrace {

void *loadModule(std::string_view file, const char *entry, std::string_view user, int flags) {
  // `$ORIGIN` is the folder of the library or the program that holds this code.
  std::string reason;
  for (const char *folder : {"$ORIGIN", "$ORIGIN/../lib"}) {
    void *module =
        dlopen(fmt::format("{}/{}", folder, file).c_str(), RTLD_NOW | RTLD_LOCAL | flags);
    if (void *function = module ? dlsym(module, entry) : nullptr)
      return function;
    if (const char *error = dlerror(); error && reason.empty())
      reason = error;
  }
  fail(Fault::System, "{} needs {}, which belongs beside Headrace's library: {}", user, file,
       reason);
}

} // namespace headrace
