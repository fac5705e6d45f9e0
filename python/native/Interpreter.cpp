#include "Interpreter.h"

#include <unistd.h>

namespace headrace::python {
namespace {

nb::object decodeUtf8(std::string_view bytes, const char *errorHandler) {
  return own(PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), errorHandler));
}

} // namespace

nb::object toPython(std::string_view name) { return decodeUtf8(name, "surrogateescape"); }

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
  PyErr_SetObject(type.ptr(), decodeUtf8(error.what(), "backslashreplace").ptr());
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
