/// A plugin's table of functions, called so that their errors become `Error`s.
#pragma once

#include "runtime/core/Error.h"

#include <pjrt_c_api.h>
#include <unistd.h>

/// The arguments of the PJRT function `Name`, with their size filled in.
#define HR_PJRT_ARGUMENTS(Name, ...)                                                               \
  PJRT_##Name##_Args { .struct_size = PJRT_##Name##_Args_STRUCT_SIZE, __VA_ARGS__ }

/// Calls that function, and gives its arguments back with what it has set in them.
#define HR_PJRT_CALL(api, Name, ...)                                                               \
  (api).call(&PJRT_Api::PJRT_##Name, HR_PJRT_ARGUMENTS(Name, __VA_ARGS__))

/// Calls one that frees something, which cannot fail.
#define HR_PJRT_FREE(api, Name, ...)                                                               \
  (api).free(&PJRT_Api::PJRT_##Name, HR_PJRT_ARGUMENTS(Name, __VA_ARGS__))

namespace headrace::device::pjrt {

class Api {
public:
  /// Fails unless the file is a plugin with a version of the API that Headrace can use.
  explicit Api(const std::string &path);

  template <typename Arguments>
  using Entry = PJRT_Error *(*PJRT_Api::*)(Arguments *);

  template <typename Arguments>
  Arguments call(Entry<Arguments> entry, Arguments arguments) const {
    if (isForked())
      fail(Fault::Unsupported, "a forked child cannot use the device of its parent");
    if (!(table->*entry))
      fail(Fault::Unsupported, "it leaves out a function of the PJRT API");
    if (PJRT_Error *error = (table->*entry)(&arguments))
      throw take(error);
    return arguments;
  }

  template <typename Arguments>
  void free(Entry<Arguments> entry, Arguments arguments) const {
    if (PJRT_Error *error = isForked() || !(table->*entry) ? nullptr : (table->*entry)(&arguments))
      discard(error);
  }

  /// Waits for the event, and frees it.
  void await(PJRT_Event *event) const;

private:
  /// The plugin's threads are not in the child.
  bool isForked() const { return getpid() != process; }
  Error take(PJRT_Error *error) const;
  void discard(PJRT_Error *error) const;

  const PJRT_Api *table;
  pid_t process = getpid();
};

} // namespace headrace::device::pjrt
