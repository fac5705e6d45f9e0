#include "Binding.h"

#include "Output.h"

namespace headrace::python {
namespace {

nb::object intern(const char *name) {
  PyObject *text = toPython(name).release().ptr();
  PyUnicode_InternInPlace(&text);
  return nb::steal(text);
}

} // namespace

Binding::Binding(Call call) : boundCall(std::move(call)) {
  for (const hr_tensor_spec &spec : boundCall.inputs())
    inputs.push_back({{spec, intern(spec.name)}});
  for (const hr_tensor_spec &spec : boundCall.outputs())
    outputs.push_back({spec, intern(spec.name)});
}

void Binding::bind(nb::handle positional, nb::handle keywords, TupleMeans tupleMeans) {
  const Py_ssize_t count = NB_TUPLE_GET_SIZE(positional.ptr());
  PyObject *only = count == 1 ? NB_TUPLE_GET_ITEM(positional.ptr(), 0) : nullptr;
  if (only && PyDict_Check(only)) {
    bindAll(only, tupleMeans);
  } else if (only && inputs.size() == 1) {
    bindOne(inputs[0], only, tupleMeans);
  } else if (count > 0) {
    std::string names;
    for (const Port &input : inputs)
      names += std::string(names.empty() ? "'" : ", '") + input.spec.name + "'";
    throw Error(HR_ERROR_INPUT,
                "pass inputs by name; the signature's are: " + (names.empty() ? "none" : names));
  }
  if (keywords)
    bindAll(keywords, tupleMeans);
}

void Binding::unbind() {
  boundCall.clearInputs();
  for (InputPort &input : inputs) {
    input.bound = false;
    input.value.reset();
  }
}

nb::dict Binding::takeOutputs() {
  nb::dict results;
  for (const Port &output : outputs)
    results[output.name] = takeOutput(boundCall, output.spec.name);
  return results;
}

Binding::InputPort &Binding::findInput(nb::handle name) {
  for (InputPort &input : inputs)
    if (input.name.is(name))
      return input;
  return inputs[boundCall.findInput(nameFromPython(name).c_str())];
}

void Binding::bindAll(nb::handle dict, TupleMeans tupleMeans) {
  PyObject *name = nullptr, *value = nullptr;
  // Converting a value may run Python code that changes the dict, so take a reference to the value
  // first.
  for (Py_ssize_t position = 0; PyDict_Next(dict.ptr(), &position, &name, &value);)
    bindOne(findInput(name), nb::borrow(value), tupleMeans);
}

void Binding::bindOne(InputPort &input, nb::handle value, TupleMeans tupleMeans) {
  if (std::exchange(input.bound, true))
    throw Error(HR_ERROR_INPUT, std::string("input '") + input.spec.name + "' is given twice");
  if (tupleMeans == TupleMeans::Shape && PyTuple_Check(value.ptr()))
    boundCall.setInputShape(input.spec.name,
                            shapeFromPython(value, std::string("input '") + input.spec.name + "'"));
  else
    boundCall.setInput(input.spec.name, input.value.emplace(value, input.spec).view());
}

} // namespace headrace::python
