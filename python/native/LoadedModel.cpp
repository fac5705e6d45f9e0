#include "LoadedModel.h"

#include "Input.h"
#include "Output.h"

namespace headrace::python {

LoadedModel::LoadedModel(const std::filesystem::path &path,
                         const std::vector<std::pair<nb::object, nb::object>> &settings) {
  Options options;
  for (const auto &[name, value] : settings)
    options.set(nameFromPython(name), nameFromPython(value));
  model = withoutGil([&] { return std::make_shared<Model>(path, options); });
}

LoadedModel::LoadedModel(const LoadedModel *original)
    : model(withoutGil([&] { return std::make_shared<Model>(original->model->clone()); })) {}

nb::list LoadedModel::signatureNames() const {
  nb::list names;
  for (const std::string &name : model->signatures())
    names.append(toPython(name));
  return names;
}

nb::object LoadedModel::inspect() const {
  return toPython(withoutGil([&] { return model->inspect(); }));
}

void LoadedModel::compile(const std::filesystem::path &path) const {
  withoutGil([&] { model->compile(path); });
}

nb::list LoadedModel::variableSpecs() const {
  nb::list specs;
  for (const hr_variable_spec &spec : model->variables())
    specs.append(nb::make_tuple(toPython(spec.tensor.name), toPython(spec.key), !spec.frozen));
  return specs;
}

const hr_tensor_spec &LoadedModel::variableAt(size_t index) const {
  const hr_variable_spec *spec = hr_model_variable_spec(model->get(), index);
  if (!spec)
    throw nb::index_error();
  return spec->tensor;
}

nb::object LoadedModel::getVariable(size_t index) const {
  const char *name = variableAt(index).name;
  return adopt(withoutGil([&] { return model->variable(name); }));
}

void LoadedModel::setVariable(size_t index, nb::handle value) const {
  const hr_tensor_spec &spec = variableAt(index);
  const Input input(value, spec, "variable");
  const TensorView view = input.view();
  withoutGil([&] { model->setVariable(spec.name, view); });
}

void LoadedModel::saveCheckpoint(const std::filesystem::path &prefix) const {
  withoutGil([&] { model->saveCheckpoint(prefix); });
}

void LoadedModel::restoreCheckpoint(const std::filesystem::path &prefix) const {
  withoutGil([&] { model->restoreCheckpoint(prefix); });
}

nb::bytes LoadedModel::exportState() const {
  const std::string state = withoutGil([&] { return model->exportState(); });
  return nb::bytes(state.data(), state.size());
}

void LoadedModel::importState(const nb::bytes &state) const {
  const std::string_view bytes(state.c_str(), state.size());
  withoutGil([&] { model->importState(bytes); });
}

} // namespace headrace::python
