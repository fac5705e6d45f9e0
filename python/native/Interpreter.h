#pragma once

#include "headrace/headrace.hpp"

#include <nanobind/nanobind.h>

// Module.cpp alone defines and fills the table of NumPy's functions.
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL headraceNumpyApi
#ifndef HEADRACE_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

namespace headrace::python {

namespace nb = nanobind;

/// Takes over a new reference from the C API of Python or NumPy, where null means an exception.
inline nb::object own(PyObject *result) {
  if (!result)
    throw nb::python_error();
  return nb::steal(result);
}

inline PyArrayObject *asArray(nb::handle array) {
  return reinterpret_cast<PyArrayObject *>(array.ptr());
}

/// Names may be any bytes. As in file names, those that are not UTF-8 become surrogates.
nb::object toPython(std::string_view name);
std::string nameFromPython(nb::handle name);

/// Sets the Python exception that stands for `error`.
void setPythonError(const Error &error);

/// Lets other Python threads run while it lives.
class GilRelease {
public:
  GilRelease() : state(PyEval_SaveThread()) {}
  GilRelease(const GilRelease &) = delete;
  GilRelease &operator=(const GilRelease &) = delete;
  ~GilRelease();

private:
  PyThreadState *state;
};

/// Lets any thread run Python while it lives.
class GilHold {
public:
  GilHold();
  GilHold(const GilHold &) = delete;
  GilHold &operator=(const GilHold &) = delete;
  ~GilHold() { PyGILState_Release(state); }

private:
  PyGILState_STATE state;
};

decltype(auto) withoutGil(auto &&work) {
  const GilRelease release;
  return work();
}

} // namespace headrace::python
