#pragma once

#include "compiler/frontend/ModelFiles.h"
#include "compiler/frontend/tensorflow/formats/SourceModel.h"

namespace headrace {

/// A SavedModel or a GraphDef.
class TensorFlowFiles : public ModelFiles {
public:
  /// Reads the model at `path`. Damage of any kind is an `Error` that names the file.
  TensorFlowFiles(const std::filesystem::path &path, const FrontendOptions &options);

  SavedState savedState() const override;
  const Signature *initializer() const override;
  checkpoint::SavedTensor weight(std::string_view name, bool isVariable) const override;
  const std::string &fingerprint() const override { return source.fingerprint; }
  const Limits &limits() const override { return source.limits; }
  std::map<std::string_view, size_t> nodeCounts() const override;
  std::vector<std::filesystem::path> paths() const override;

  const formats::SourceModel source;
};

} // namespace headrace
