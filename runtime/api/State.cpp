// The part of the C API that reads and changes a model's state.

#include "runtime/api/Handles.h"
#include "runtime/model/Narrow.h"
#include "runtime/model/Variables.h"

using namespace headrace;

hr_error *hr_model_clone(hr_model *model, hr_model **clone) {
  return guardedFromFork([&] {
    *required(clone, "clone") = nullptr;
    *clone = new hr_model(required(model, "model")->model->clone());
  });
}

size_t hr_model_variable_count(const hr_model *model) { return model->variables.size(); }

const hr_variable_spec *hr_model_variable_spec(const hr_model *model, size_t index) {
  return index < model->variables.size() ? &model->variables[index] : nullptr;
}

hr_error *hr_model_get_variable(hr_model *model, const char *name, hr_tensor *tensor,
                                hr_buffer **buffer) {
  return guardedFromFork([&] {
    *required(buffer, "buffer") = nullptr;
    Model &instance = *required(model, "model")->model;
    const auto &variable = findVariable(instance.code(), required(name, "name"));
    auto value =
        std::make_shared<Tensor>(valueOf(instance.code(), variable, instance.snapshot()).copy());
    auto taken = std::make_unique<hr_buffer>(value);
    *required(tensor, "tensor") = viewOf(*value, taken->strings);
    *buffer = taken.release();
  });
}

hr_error *hr_model_set_variable(hr_model *model, const char *name, const hr_tensor *tensor) {
  return guardedFromFork([&] {
    Model &instance = *required(model, "model")->model;
    const auto &variable = findVariable(instance.code(), required(name, "name"));
    Tensor value = tensorFrom(*required(tensor, "tensor"), "variable", name);
    if (narrowsTo(value.dtype, variable.dtype))
      value = narrow(value.dtype, value.shape, value.data, "variable", name);
    Changes changes;
    planAssignment(instance.code(), variable, value, changes);
    instance.change(changes);
  });
}

hr_error *hr_model_save_checkpoint(hr_model *model, const char *prefix) {
  return guardedFromFork(
      [&] { saveCheckpoint(*required(model, "model")->model, required(prefix, "prefix")); });
}

hr_error *hr_model_restore_checkpoint(hr_model *model, const char *prefix) {
  return guardedFromFork(
      [&] { restoreCheckpoint(*required(model, "model")->model, required(prefix, "prefix")); });
}

hr_error *hr_model_export_state(hr_model *model, hr_string *state, hr_buffer **buffer) {
  return guardedFromFork([&] {
    *required(buffer, "buffer") = nullptr;
    auto bytes = std::make_shared<std::string>(exportState(*required(model, "model")->model));
    *required(state, "state") = {bytes->data(), bytes->size()};
    *buffer = new hr_buffer{bytes};
  });
}

hr_error *hr_model_import_state(hr_model *model, hr_string state) {
  return guardedFromFork([&] {
    importState(*required(model, "model")->model, {required(state.data, "state"), state.size});
  });
}
