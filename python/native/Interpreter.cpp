#include "Interpreter.h"

#include <unistd.h>

namespace headrace::python {
namespace {

nb::object decodeUtf8(std::string_view bytes, const char *errorHandler) {
  return own(PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), errorHandler));
}

/// At exit, Python ends a daemon thread that asks for the GIL by unwinding its stack, which would
/// abort the process. Wait for the exit instead, as Python 3.14 does.
auto unlessExiting(auto takeGil) {
  try {
    return takeGil();
  } catch (...) {
    while (true)
      pause();
  }
}

} // namespace

nb::object toPython(std::string_view name) { return decodeUtf8(name, "surrogateescape"); }

std::string nameFromPython(nb::handle name) {
  if (PyUnicode_Check(name.ptr())) {
    const nb::bytes bytes(own(PyUnicode_AsEncodedString(name.ptr(), "utf-8", "surrogateescape")));
    std::string text(bytes.c_str(), bytes.size());
    if (text.find('\0') == std::string::npos)
      return text;
  }
  throw Error(HR_ERROR_INPUT, std::string(nb::repr(name).c_str()) + " cannot be a name");
}

void setPythonError(const Error &error) {
  // If Ctrl-C caused the failure, KeyboardInterrupt is what to raise.
  if (PyErr_CheckSignals() != 0)
    return;
  const nb::object types = nb::module_::import_("headrace._errors").attr("BY_KIND");
  const nb::object type = types[nb::int_(static_cast<int>(error.kind()))];
  PyErr_SetObject(type.ptr(), decodeUtf8(error.what(), "backslashreplace").ptr());
}

GilRelease::~GilRelease() {
  unlessExiting([&] { PyEval_RestoreThread(state); });
}

GilHold::GilHold() : state(unlessExiting(PyGILState_Ensure)) {}

} // namespace headrace::python
