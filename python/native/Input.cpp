#include "Input.h"

#include "DTypes.h"
#include "DlPack.h"

namespace headrace::python {
namespace {

constexpr int usableLayout = NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_ALIGNED | NPY_ARRAY_NOTSWAPPED;

[[noreturn]] void reject(const std::string &problem) { throw Error(HR_ERROR_INPUT, problem); }

[[noreturn]] void rejectType(const hr_tensor_spec &spec, nb::handle type) {
  reject(std::string("expected ") + hr_dtype_name(spec.dtype) + ", but got " +
         nb::str(type).c_str());
}

nb::object numpy(const char *name) { return nb::module_::import_("numpy").attr(name); }

/// Ranks NumPy's kinds as integer < float < complex, so that each can hold the values of those
/// before it. Any other kind gives npos.
size_t generality(char kind) { return std::string_view("ifc").find(kind == 'u' ? 'i' : kind); }

/// Lists and scalars have no element type of their own, so they take the signature's, unless that
/// would drop a fraction or wrap an integer around.
nb::object arrayFromLiteral(nb::handle value, const hr_tensor_spec &spec) {
  nb::object found = own(PyArray_FromAny(value.ptr(), nullptr, 0, 0, 0, nullptr));
  const nb::object type = numpyTypeOf(spec.dtype);
  const char wanted =
      spec.dtype == HR_BFLOAT16 ? 'f' : reinterpret_cast<PyArray_Descr *>(type.ptr())->kind;
  const size_t from = generality(PyArray_DESCR(asArray(found))->kind), to = generality(wanted);
  // NumPy infers floats for a list with integers both below and above the largest int64.
  if (spec.dtype == HR_UINT64 && from == generality('f')) {
    nb::object exact = numpy("array")(value, type);
    if (nb::cast<bool>(numpy("array_equal")(exact, found)))
      return exact;
  }
  if (PyArray_SIZE(asArray(found)) > 0 && (to == std::string_view::npos || from > to))
    return found;
  nb::object converted = found.attr("astype")(type);
  if (to == generality('i') && !nb::cast<bool>(numpy("array_equal")(converted, found)))
    reject(std::string("a value does not fit in ") + hr_dtype_name(spec.dtype));
  return converted;
}

nb::object arrayFromObject(nb::handle value, const hr_tensor_spec &spec) {
  try {
    if (spec.dtype == HR_STRING) // NumPy's own string types would drop trailing zero bytes.
      return numpy("array")(value, numpyTypeOf(HR_STRING));
    if (nb::hasattr(value, "__dlpack__"))
      return arrayFromDlPack(value);
    return arrayFromLiteral(value, spec);
  } catch (const nb::python_error &error) {
    if (!error.matches(PyExc_Exception))
      throw;
    reject(nb::str(error.value()).c_str());
  }
}

} // namespace

Input::Input(nb::handle value, const hr_tensor_spec &spec, const char *role) try
    : array(PyArray_Check(value.ptr()) ? nb::borrow(value) : arrayFromObject(value, spec)) {
  const std::optional<hr_dtype> found = dtypeOfArray(asArray(array));
  if (!found || (*found == HR_STRING && spec.dtype != HR_STRING))
    rejectType(spec, array.attr("dtype"));
  dtype = *found;
  if (dtype == HR_STRING)
    collectStrings(spec);
  else if (!PyArray_ISCARRAY_RO(asArray(array)))
    array = own(PyArray_CheckFromAny(array.ptr(), nullptr, 0, 0, usableLayout, nullptr));
} catch (const Error &error) {
  throw Error(error.kind(), std::string(role) + " '" + spec.name + "': " + error.what());
}

void Input::collectStrings(const hr_tensor_spec &spec) {
  // The copy keeps each element alive even if another thread writes to the caller's array.
  array = own(PyArray_FromArray(asArray(array), PyArray_DescrFromType(NPY_OBJECT),
                                NPY_ARRAY_CARRAY | NPY_ARRAY_ENSURECOPY | NPY_ARRAY_FORCECAST));
  for (PyObject *element : std::span(static_cast<PyObject **>(PyArray_DATA(asArray(array))),
                                     PyArray_SIZE(asArray(array)))) {
    if (PyBytes_Check(element)) {
      strings.push_back({PyBytes_AsString(element), static_cast<size_t>(PyBytes_Size(element))});
    } else if (PyUnicode_Check(element)) {
      Py_ssize_t size = 0;
      const char *text = PyUnicode_AsUTF8AndSize(element, &size);
      if (!text)
        reject(nb::str(nb::python_error().value()).c_str());
      strings.push_back({text, static_cast<size_t>(size)});
    } else {
      rejectType(spec, nb::inst_name(element));
    }
  }
}

TensorView Input::view() const {
  PyArrayObject *source = asArray(array);
  return {dtype,
          {PyArray_DIMS(source), static_cast<size_t>(PyArray_NDIM(source))},
          dtype == HR_STRING ? strings.data() : PyArray_DATA(source)};
}

std::vector<int64_t> shapeFromPython(nb::handle tuple, const std::string &owner) {
  std::vector<int64_t> shape;
  for (const nb::handle entry : tuple) {
    int64_t size = -1;
    if (!entry.is_none() && (!nb::try_cast(entry, size) || size < -1))
      reject(owner + ": " + nb::repr(tuple).c_str() + " is not a shape such as (None, 3)");
    shape.push_back(size);
  }
  return shape;
}

} // namespace headrace::python
