#include "DTypes.h"

#include <array>

namespace headrace::python {
namespace {

struct TypeNumber {
  int number;
  hr_dtype dtype;
};

/// Searched on every call, so the common types come first. Where several NumPy types map to one
/// element type, outputs get the first.
constexpr auto typeNumbers = std::to_array<TypeNumber>({
    {NPY_FLOAT32, HR_FLOAT32},     {NPY_INT32, HR_INT32},
    {NPY_INT64, HR_INT64},         {NPY_FLOAT64, HR_FLOAT64},
    {NPY_UINT8, HR_UINT8},         {NPY_BOOL, HR_BOOL},
    {NPY_FLOAT16, HR_FLOAT16},     {NPY_INT8, HR_INT8},
    {NPY_INT16, HR_INT16},         {NPY_UINT16, HR_UINT16},
    {NPY_UINT32, HR_UINT32},       {NPY_UINT64, HR_UINT64},
    {NPY_COMPLEX64, HR_COMPLEX64}, {NPY_COMPLEX128, HR_COMPLEX128},
    {NPY_OBJECT, HR_STRING},       {NPY_LONGLONG, HR_INT64},
    {NPY_ULONGLONG, HR_UINT64},    {NPY_STRING, HR_STRING},
    {NPY_UNICODE, HR_STRING},      {NPY_VSTRING, HR_STRING},
});

nb::object bfloat16Type() {
  try {
    const nb::object scalarType = nb::module_::import_("ml_dtypes").attr("bfloat16");
    return nb::module_::import_("numpy").attr("dtype")(scalarType);
  } catch (const nb::python_error &error) {
    if (!error.matches(PyExc_ImportError))
      throw;
    throw Error(HR_ERROR_UNSUPPORTED, "NumPy has no bfloat16; install the package ml_dtypes");
  }
}

} // namespace

std::optional<hr_dtype> dtypeOfArray(PyArrayObject *array) {
  for (const auto &[number, dtype] : typeNumbers)
    if (number == PyArray_TYPE(array))
      return dtype;
  const nb::str name = nb::type_name(PyArray_DESCR(array)->typeobj);
  if (std::string_view(name.c_str()).ends_with("bfloat16"))
    return HR_BFLOAT16;
  return std::nullopt;
}

nb::object numpyTypeOf(hr_dtype dtype) {
  for (const TypeNumber &type : typeNumbers)
    if (type.dtype == dtype)
      return own(reinterpret_cast<PyObject *>(PyArray_DescrFromType(type.number)));
  if (dtype == HR_BFLOAT16)
    return bfloat16Type();
  throw Error(HR_ERROR_UNSUPPORTED, std::string("NumPy has no ") + hr_dtype_name(dtype));
}

} // namespace headrace::python
