#include "runtime/device/pjrt/Api.h"

#include <dlfcn.h>

namespace headrace::device::pjrt {
namespace {

/// Older plugins lack parts of StableHLO that the lowering uses.
constexpr int oldestMinorVersion = 67;

const PJRT_Api *tableOf(const std::string &path) {
  void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    fail(Fault::System, "it cannot be loaded: {}", dlerror());
  void *entry = dlsym(library, "GetPjrtApi");
  if (!entry)
    fail(Fault::Input, "it is not a plugin, since it has no function GetPjrtApi");
  const PJRT_Api *table = reinterpret_cast<const PJRT_Api *(*)()>(entry)();
  if (!table)
    fail(Fault::System, "its GetPjrtApi gave nothing");
  return table;
}

} // namespace

Api::Api(const std::string &path) : table(tableOf(path)) {
  const PJRT_Api_Version &version = table->pjrt_api_version;
  if (version.major_version != PJRT_API_MAJOR || version.minor_version < oldestMinorVersion)
    fail(Fault::Unsupported, "it has version {}.{} of the PJRT API; expected {}.{} or a later {}.x",
         version.major_version, version.minor_version, PJRT_API_MAJOR, oldestMinorVersion,
         PJRT_API_MAJOR);
  // The last of the functions that Headrace calls.
  if (table->struct_size < PJRT_STRUCT_SIZE(PJRT_Api, PJRT_Buffer_ToHostBuffer))
    fail(Fault::Unsupported, "its table of functions is too short for version {}.{} of the API",
         version.major_version, version.minor_version);
}

void Api::await(PJRT_Event *event) const {
  auto destroy = [this](PJRT_Event *done) { HR_PJRT_FREE(*this, Event_Destroy, .event = done); };
  std::unique_ptr<PJRT_Event, decltype(destroy)> owned(event, destroy);
  HR_PJRT_CALL(*this, Event_Await, .event = event);
}

Error Api::take(PJRT_Error *error) const {
  auto message = HR_PJRT_ARGUMENTS(Error_Message, .error = error);
  table->PJRT_Error_Message(&message);
  std::string text(message.message, message.message_size);
  discard(error);
  return {Fault::System, text};
}

void Api::discard(PJRT_Error *error) const {
  auto arguments = HR_PJRT_ARGUMENTS(Error_Destroy, .error = error);
  table->PJRT_Error_Destroy(&arguments);
}

} // namespace headrace::device::pjrt
