#include "runtime/model/Variables.h"

#include "runtime/core/Error.h"

#include <algorithm>

namespace headrace {

const checkpoint::SavedTensor &findVariable(const Code &code, std::string_view name) {
  std::span listed = std::span(code.saved().variables).first(code.info().variables.size());
  auto found = std::ranges::find(listed, name, &checkpoint::SavedTensor::name);
  if (found != listed.end())
    return *found;
  constexpr size_t mostShown = 8;
  fail(Fault::Input, "the model has no variable '{}'; it has {}{}", name,
       listNames(listed.first(std::min(listed.size(), mostShown))),
       listed.size() > mostShown ? ", ..." : "");
}

Tensor valueOf(const checkpoint::SavedTensor &variable, const Snapshot &snapshot) {
  for (const NamedTensors *values : {&snapshot.variables, &snapshot.weights->assigned()})
    if (auto found = values->find(variable.name); found != values->end())
      return found->second;
  if (!variable.read)
    fail(Fault::Input,
         "the variable '{}' has no value: a GraphDef needs a checkpoint or its init op, and a "
         ".hrx file keeps values only if it was compiled with a mutable variable",
         variable.name);
  return variable.read();
}

void planAssignment(const Code &code, const checkpoint::SavedTensor &variable, const Tensor &value,
                    Changes &changes) {
  bool isMutable = code.info().mutableVariables.contains(variable.name);
  bool fits = isMutable && variable.isResizable ? value.shape.size() == variable.shape.size()
                                                : value.shape == variable.shape;
  if (value.dtype != variable.dtype || !fits)
    fail(Fault::Input, "the variable '{}' is {} of shape {}, and cannot take {} of shape {}",
         variable.name, nameOf(variable.dtype), describe(variable.shape), nameOf(value.dtype),
         describe(value.shape));
  if (!isMutable && code.info().format == "hrx")
    fail(Fault::Input,
         "the variable '{}' is compiled into the .hrx file; to change it, compile the model with "
         "--mutable '{}'",
         variable.name, variable.name);
  (isMutable ? changes.variables : changes.frozen)[variable.name] = value.copy();
}

} // namespace headrace
