#pragma once

#include "Interpreter.h"

namespace headrace::python {

/// An output of the last run, as a writable array that no later run touches.
nb::object takeOutput(Call &call, const char *name);

/// An array with memory of its own.
nb::object copyToPython(const TensorView &tensor);

/// An array that keeps `taken` alive; strings are copied.
nb::object adopt(Tensor taken);

/// A tuple, with None for -1.
nb::object shapeToPython(std::span<const int64_t> shape);

} // namespace headrace::python
