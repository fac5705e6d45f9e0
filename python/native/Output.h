#pragma once

#include "Interpreter.h"

namespace headrace::python {

/// An output of the last run, as a writable array that no later run touches.
nb::object takeOutput(Call &call, const char *name);

} // namespace headrace::python
