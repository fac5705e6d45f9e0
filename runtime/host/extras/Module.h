/// libheadrace-extras.so has the host kernels that need large libraries, so that a model which uses
/// none of them loads none. It holds its own copy of the parts of the runtime that it calls; an
/// `Error` from it is still caught as one, since exceptions are matched by their type's name.
#pragma once

#include "runtime/core/MemoryMeter.h"
#include "runtime/host/Host.h"

namespace headrace::host {

/// The first of the families in the library that holds the caller.
const KernelFamily *linkedFamilies();

} // namespace headrace::host

/// All that the module exports.
extern "C" [[gnu::visibility("default")]] const headrace::host::KernelFamily *
hr_extra_kernels(headrace::MemoryMeter::Finder meters);
