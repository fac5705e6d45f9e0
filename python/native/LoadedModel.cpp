#include "LoadedModel.h"

#include "DTypes.h"
#include "Input.h"
#include "Interrupt.h"
#include "Output.h"

#include <deque>

namespace headrace::python {
namespace {

void addSample(Options &options, const LoadedModel::Pairs &sample) {
  std::deque<std::string> names;
  std::deque<Input> inputs;
  std::vector<std::pair<const char *, TensorView>> views;
  for (const auto &[name, array] : sample) {
    // No signature is known yet, so each array stands for a tensor of its own type.
    const std::optional<hr_dtype> dtype =
        PyArray_Check(array.ptr()) ? dtypeOfArray(asArray(array)) : std::nullopt;
    const hr_tensor_spec spec{names.emplace_back(nameFromPython(name)).c_str(),
                              dtype.value_or(HR_FLOAT32), -1, nullptr};
    views.emplace_back(spec.name, inputs.emplace_back(array, spec, "calibration input").view());
  }
  options.addCalibration(views);
}

} // namespace

LoadedModel::LoadedModel(const std::filesystem::path &path, const Pairs &settings,
                         const std::vector<Pairs> &samples) {
  Options options;
  for (const auto &[name, value] : settings)
    options.set(nameFromPython(name), nameFromPython(value));
  for (const Pairs &sample : samples)
    addSample(options, sample);
  model = withoutGil([&] { return std::make_shared<Model>(path, options); });
}

LoadedModel::LoadedModel(const LoadedModel *original)
    : model(withoutGil([&] { return std::make_shared<Model>(original->model->clone()); })) {}

nb::object LoadedModel::fingerprint() const { return toPython(model->fingerprint()); }

nb::tuple LoadedModel::rank() const {
  auto [index, count] = model->rank();
  return nb::make_tuple(index, count);
}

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
  std::vector<Call> calls;
  for (const std::string &name : model->signatures())
    calls.push_back(withoutGil([&] { return Call(*model, name.c_str()); }));
  std::optional<Interruptible> interruptible;
  if (!calls.empty())
    interruptible.emplace(calls.front());
  withoutGil([&] { model->compile(path, calls); });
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

void LoadedModel::setVariables(const std::vector<std::pair<size_t, nb::object>> &values) const {
  std::deque<Input> inputs;
  std::vector<std::pair<const char *, TensorView>> views;
  for (const auto &[index, value] : values) {
    const hr_tensor_spec &spec = variableAt(index);
    views.emplace_back(spec.name, inputs.emplace_back(value, spec, "variable").view());
  }
  withoutGil([&] { model->setVariables(views); });
}

nb::list LoadedModel::viewVariables(const std::vector<size_t> &indices) const {
  std::vector<const char *> names;
  names.reserve(indices.size());
  for (const size_t index : indices)
    names.push_back(variableAt(index).name);
  nb::list arrays;
  for (Tensor &view : withoutGil([&] { return model->viewVariables(names); })) {
    const nb::object array = adopt(std::move(view));
    PyArray_CLEARFLAGS(asArray(array), NPY_ARRAY_WRITEABLE);
    arrays.append(array);
  }
  return arrays;
}

void LoadedModel::lendVariables(
    const std::vector<std::tuple<size_t, nb::object, bool>> &arrays) const {
  // The library may release the arrays on any thread, so the deleter takes the GIL.
  const std::shared_ptr<std::deque<Input>> inputs(new std::deque<Input>, [](auto *held) {
    const GilHold hold;
    delete held;
  });
  std::vector<hr_loan> loans;
  for (const auto &[index, array, isWritable] : arrays) {
    const hr_tensor_spec &spec = variableAt(index);
    const TensorView view = inputs->emplace_back(array, spec, "variable").view();
    loans.push_back({spec.name, *view.get(), isWritable});
  }
  withoutGil([&] { model->lendVariables(loans, inputs); });
}

nb::list LoadedModel::tableSpecs() const {
  nb::list specs;
  for (const hr_table_spec &spec : model->tables())
    specs.append(nb::make_tuple(toPython(spec.name), toPython(spec.key),
                                hr_dtype_name(spec.keys.dtype), hr_dtype_name(spec.values.dtype)));
  return specs;
}

const hr_table_spec &LoadedModel::tableAt(size_t index) const {
  const hr_table_spec *spec = hr_model_table_spec(model->get(), index);
  if (!spec)
    throw nb::index_error();
  return *spec;
}

nb::tuple LoadedModel::getTable(size_t index) const {
  const char *name = tableAt(index).name;
  auto [keys, values] = withoutGil([&] { return model->table(name); });
  return nb::make_tuple(adopt(std::move(keys)), adopt(std::move(values)));
}

void LoadedModel::setTable(size_t index, nb::handle keys, nb::handle values) const {
  const hr_table_spec &spec = tableAt(index);
  const Input keysInput(keys, spec.keys, "table"), valuesInput(values, spec.values, "table");
  const TensorView keysView = keysInput.view(), valuesView = valuesInput.view();
  withoutGil([&] { model->setTable(spec.name, keysView, valuesView); });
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
