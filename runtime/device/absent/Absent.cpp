#include "runtime/core/Error.h"
#include "runtime/device/Plugin.h"

namespace headrace::device {

std::unique_ptr<Plugin> openPjrtPlugin(const std::string &path) {
  fail(Fault::Unsupported,
       "this Headrace was built without PJRT, since the build found no pjrt_c_api.h; `make venv` "
       "installs it, or set PJRT_INCLUDE_DIR in CMake to its folder");
}

} // namespace headrace::device
