#include "Interpreter.h"

#include <unistd.h>

namespace headrace::python {

nb::object toPython(std::string_view name) {
  return own(PyUnicode_DecodeUTF8(name.data(), std::ssize(name), "surrogateescape"));
}

std::string nameFromPython(nb::handle name) {
  if (PyUnicode_Check(name.ptr())) {
    const nb::object bytes = own(PyUnicode_AsEncodedString(name.ptr(), "utf-8", "surrogateescape"));
    std::string text(PyBytes_AS_STRING(bytes.ptr()), PyBytes_GET_SIZE(bytes.ptr()));
    if (text.find('\0') == std::string::npos)
      return text;
  }
  throw Error(HR_ERROR_INPUT, std::string(nb::repr(name).c_str()) + " cannot be a name");
}

void setPythonError(const Error &error) {
  const nb::object types = nb::module_::import_("headrace._errors").attr("BY_KIND");
  const nb::object type = types[nb::int_(static_cast<int>(error.kind()))];
  const std::string_view message = error.what();
  PyErr_SetObject(
      type.ptr(),
      own(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "backslashreplace")).ptr());
}

GilRelease::~GilRelease() {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // At exit, Python ends a daemon thread here by unwinding its stack, which would abort the
    // process. Wait for the exit instead, as Python 3.14 does.
    while (true)
      pause();
  }
}

} // namespace headrace::python
