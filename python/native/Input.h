#pragma once

#include "Interpreter.h"

namespace headrace::python {

/// A Python value as a tensor, which stays valid while this lives. An array that is contiguous,
/// aligned and in native byte order is not copied.
class Input {
public:
  Input(nb::handle value, const hr_tensor_spec &spec);

  TensorView view() const;

private:
  void collectStrings(const hr_tensor_spec &spec);

  nb::object array;
  hr_dtype dtype = HR_STRING;
  std::vector<hr_string> strings;
};

/// Reads a tuple such as (None, 3), giving -1 for None.
std::vector<int64_t> shapeFromPython(nb::handle tuple, const hr_tensor_spec &spec);

} // namespace headrace::python
