#pragma once

#include "Interpreter.h"

namespace headrace::python {

/// One instance of a model. Callables share it through a C++ pointer, so there is no reference
/// cycle and it is freed without waiting for Python's garbage collector. A method that may wait for
/// a running call releases the GIL, since that call's Python ops may need it.
struct LoadedModel {
  using Pairs = std::vector<std::pair<nb::object, nb::object>>;

  /// Each of the calibration's `samples` has names and NumPy arrays.
  LoadedModel(const std::filesystem::path &path, const Pairs &settings,
              const std::vector<Pairs> &samples);
  /// A clone.
  explicit LoadedModel(const LoadedModel *original);

  std::filesystem::path file() const { return model->file(); }
  std::string format() const { return model->format(); }
  nb::object fingerprint() const;
  /// This process's rank, and how many there are.
  nb::tuple rank() const;
  nb::list signatureNames() const;
  nb::object inspect() const;
  void compile(const std::filesystem::path &path) const;

  /// A list of (name, checkpoint key, whether it is mutable).
  nb::list variableSpecs() const;
  nb::object getVariable(size_t index) const;
  void setVariable(size_t index, nb::handle value) const;
  /// Each is an index and a value.
  void setVariables(const std::vector<std::pair<size_t, nb::object>> &values) const;
  /// Read-only arrays over the model's own memory.
  nb::list viewVariables(const std::vector<size_t> &indices) const;
  /// Each is an index, an array, and whether calls may write to that, whatever its flags say.
  void lendVariables(const std::vector<std::tuple<size_t, nb::object, bool>> &arrays) const;

  /// A list of (name, checkpoint key, type of its keys, type of its values).
  nb::list tableSpecs() const;
  /// Its keys and its values.
  nb::tuple getTable(size_t index) const;
  void setTable(size_t index, nb::handle keys, nb::handle values) const;

  void saveCheckpoint(const std::filesystem::path &prefix) const;
  void restoreCheckpoint(const std::filesystem::path &prefix) const;
  nb::bytes exportState() const;
  void importState(const nb::bytes &state) const;

  std::shared_ptr<Model> model;

private:
  const hr_tensor_spec &variableAt(size_t index) const;
  const hr_table_spec &tableAt(size_t index) const;
};

} // namespace headrace::python
