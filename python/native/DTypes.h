#pragma once

#include "Interpreter.h"

#include <optional>

namespace headrace::python {

/// Objects and all of NumPy's kinds of text count as strings.
std::optional<hr_dtype> dtypeOfArray(PyArrayObject *array);

/// A numpy.dtype. Strings are objects, and bfloat16 is that of ml_dtypes.
nb::object numpyTypeOf(hr_dtype dtype);

} // namespace headrace::python
