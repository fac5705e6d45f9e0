#pragma once

#include "Interpreter.h"

namespace headrace::python {

/// A Python value as a tensor, which stays valid while this lives. An array that is contiguous,
/// aligned and in native byte order is not copied.
class Input {
public:
  /// `role` says in an error what `spec` describes.
  Input(nb::handle value, const hr_tensor_spec &spec, const char *role = "input");

  TensorView view() const;

private:
  void collectStrings(const hr_tensor_spec &spec);

  nb::object array;
  hr_dtype dtype = HR_STRING;
  std::vector<hr_string> strings;
};

/// Reads a tuple such as (None, 3), giving -1 for None. An error starts with `owner`.
std::vector<int64_t> shapeFromPython(nb::handle tuple, const std::string &owner);

} // namespace headrace::python
