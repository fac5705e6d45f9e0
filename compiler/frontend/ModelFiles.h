/// What the engine knows of a model's files. Reading them needs no MLIR.
#pragma once

#include "runtime/model/Code.h"

namespace headrace {

/// One model, in one framework's format. Threads may share it.
class ModelFiles {
public:
  ModelFiles() = default;
  ModelFiles(const ModelFiles &) = delete;
  ModelFiles &operator=(const ModelFiles &) = delete;
  virtual ~ModelFiles() = default;

  virtual SavedState savedState() const = 0;
  /// What runs once, after the saved state is restored and before the first call; or null.
  virtual const Signature *initializer() const = 0;
  /// The tensor that an `hr.weight` names: a variable, or else a constant of the graph.
  virtual checkpoint::SavedTensor weight(std::string_view name, bool isVariable) const = 0;

  /// Changes whenever the graph or the weights do.
  virtual const std::string &fingerprint() const = 0;
  /// The limits that the model was read under, and is compiled under.
  virtual const Limits &limits() const = 0;
  /// How many nodes of each op the files have, whether or not a signature needs them.
  virtual std::map<std::string_view, size_t> nodeCounts() const = 0;
  /// The files and folders that are the model, which no export may overwrite.
  virtual std::vector<std::filesystem::path> paths() const = 0;
};

} // namespace headrace
