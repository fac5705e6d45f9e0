#define HEADRACE_IMPORTS_NUMPY
#include "Callable.h"
#include "DlPack.h"
#include "LoadedModel.h"
#include "Ops.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <array>

using namespace headrace;
using namespace headrace::python;

namespace {

using Texts = std::vector<std::string>;

void addOp(std::string name, Texts inputs, Texts outputs, Texts attributes,
           const Texts &attributeNames, nb::handle shapes, nb::handle kernel, bool isStateful,
           bool makesResource, std::string version) {
  registerPythonOp({std::move(name), std::move(inputs), std::move(outputs), std::move(attributes),
                    nullptr, nullptr, isStateful, std::move(version)},
                   attributeNames, shapes, kernel, makesResource);
}

/// A list of (name, kind, whether it repeats).
nb::list optionSpecs() {
  nb::list specs;
  for (const hr_option_spec &spec : Options::specs())
    specs.append(nb::make_tuple(spec.name, spec.kind, spec.repeats));
  return specs;
}

nb::object cacheReport(const LoadedModel::Pairs &settings) {
  Options options;
  for (const auto &[name, value] : settings)
    options.set(nameFromPython(name), nameFromPython(value));
  return toPython(inspectCache(options));
}

void initCallable(Callable *self, const LoadedModel &loaded, nb::handle signature) {
  new (self) Callable(loaded.model, signature.is_none() ? std::nullopt
                                                        : std::optional(nameFromPython(signature)));
}

/// Whether both are arrays of one shape that start at one address.
bool isSameMemory(nb::handle first, nb::handle second) {
  return PyArray_Check(first.ptr()) && PyArray_Check(second.ptr()) &&
         PyArray_DATA(asArray(first)) == PyArray_DATA(asArray(second)) &&
         PyArray_SAMESHAPE(asArray(first), asArray(second));
}

void translateError(const std::exception_ptr &exception, void *) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error &error) {
    setPythonError(error);
  }
}

/// A call that is refused may name tensors of a GraphDef that are not its inputs. Python looks into
/// that only then, so that other calls pay nothing for it.
nb::object callOrFeed(nb::handle self, nb::handle positional, nb::handle keywords) {
  try {
    return nb::inst_ptr<Callable>(self)->call(positional, keywords);
  } catch (const Error &error) {
    if ((error.kind() != HR_ERROR_INPUT && error.kind() != HR_ERROR_UNSUPPORTED) ||
        !nb::hasattr(self, "_call_feeding"))
      throw;
    nb::object outputs = self.attr("_call_feeding")(positional, keywords ? nb::borrow(keywords)
                                                                         : nb::object(nb::dict()));
    if (outputs.is_none())
      throw;
    return outputs;
  }
}

/// Implements calling through the type's `tp_call` slot. A `__call__` method would be slower, as
/// nanobind would unpack the keywords and pack them again.
PyObject *callSlot(PyObject *self, PyObject *positional, PyObject *keywords) {
  try {
    try {
      if (!nb::inst_ready(self))
        throw Error(HR_ERROR_INPUT, "this object has no model; get one from headrace.load");
      return callOrFeed(self, positional, keywords).release().ptr();
    } catch (const Error &error) {
      setPythonError(error);
    }
  } catch (nb::python_error &error) {
    error.restore();
  } catch (const std::bad_alloc &) {
    PyErr_NoMemory();
  } catch (const std::exception &error) {
    PyErr_SetString(PyExc_SystemError, error.what());
  }
  return nullptr;
}

const std::array<PyType_Slot, 2> callableSlots = {
    {{Py_tp_call, reinterpret_cast<void *>(callSlot)}, {}}};

} // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares the parameter.
NB_MODULE(_native, module) {
  if (_import_array() < 0)
    throw nb::python_error();
  // A daemon thread may still hold a model at exit, which is not a leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translateError);
  module.attr("__version__") = hr_version();
  module.def("dtype_name", [](int code) { return hr_dtype_name(static_cast<hr_dtype>(code)); });
  module.def("from_dlpack", arrayFromDlPack);
  module.def("is_same_memory", isSameMemory, nb::arg().none(), nb::arg().none());
  module.def("register_op", addOp, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg());

  nb::enum_<hr_option_kind>(module, "OptionKind")
      .value("TEXT", HR_OPTION_TEXT)
      .value("SWITCH", HR_OPTION_SWITCH)
      .value("COUNT", HR_OPTION_COUNT)
      .value("SECONDS", HR_OPTION_SECONDS)
      .value("BYTES", HR_OPTION_BYTES)
      .value("FOLDER", HR_OPTION_FOLDER)
      .value("PAIR", HR_OPTION_PAIR);
  module.def("option_specs", optionSpecs);
  module.def("inspect_cache", cacheReport);

  nb::class_<LoadedModel>(module, "LoadedModel")
      .def(nb::init<const std::filesystem::path &, const LoadedModel::Pairs &,
                    const std::vector<LoadedModel::Pairs> &>(),
           nb::arg("path"), nb::arg("options"), nb::arg("samples") = nb::tuple())
      .def(nb::init<const LoadedModel *>())
      .def("file", &LoadedModel::file)
      .def("format", &LoadedModel::format)
      .def("fingerprint", &LoadedModel::fingerprint)
      .def("rank", &LoadedModel::rank)
      .def("signature_names", &LoadedModel::signatureNames)
      .def("inspect", &LoadedModel::inspect)
      .def("compile", &LoadedModel::compile)
      .def("variable_specs", &LoadedModel::variableSpecs)
      .def("get_variable", &LoadedModel::getVariable)
      .def("set_variable", &LoadedModel::setVariable, nb::arg("index"), nb::arg("value").none())
      .def("set_variables", &LoadedModel::setVariables)
      .def("view_variables", &LoadedModel::viewVariables)
      .def("lend_variables", &LoadedModel::lendVariables)
      .def("table_specs", &LoadedModel::tableSpecs)
      .def("get_table", &LoadedModel::getTable)
      .def("set_table", &LoadedModel::setTable)
      .def("save_checkpoint", &LoadedModel::saveCheckpoint)
      .def("restore_checkpoint", &LoadedModel::restoreCheckpoint)
      .def("export_state", &LoadedModel::exportState)
      .def("import_state", &LoadedModel::importState);

  nb::class_<Cancellation>(module, "Cancellation",
                           "Cancels the calls that are given it, whenever they start.")
      .def(nb::init<>())
      .def("cancel", &Cancellation::cancel, "Any thread may call this. It cannot be undone.")
      .def_prop_ro("cancelled", &Cancellation::isCancelled);

  nb::class_<Callable>(module, "Callable", nb::type_slots(callableSlots.data()))
      .def("__init__", initCallable, nb::arg("model"), nb::arg("signature").none())
      .def("_signature_name", &Callable::signatureName)
      .def("_input_specs", &Callable::inputSpecs)
      .def("_output_specs", &Callable::outputSpecs)
      .def("_run", &Callable::run, nb::arg(), nb::arg(), nb::arg().none())
      .def("_cancel", &Callable::cancel)
      .def("_prepare", &Callable::prepare)
      .def("_explain", &Callable::explain)
      .def("_compile", &Callable::compile);
}
