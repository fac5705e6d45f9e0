#include "compiler/frontend/tensorflow/TensorFlowFiles.h"

#include "compiler/frontend/tensorflow/import/Weights.h"
#include "runtime/checkpoint/ModelFolder.h"
#include "runtime/core/Hash.h"

namespace headrace {

TensorFlowFiles::TensorFlowFiles(const std::filesystem::path &path, const FrontendOptions &options)
    : source(formats::readModel(path, {options.tags, options.fetch, options.init, options.limits,
                                       options.mapFiles, options.feed})) {}

SavedState TensorFlowFiles::savedState() const {
  return {
      source.variables,    source.tables,
      source.otherEntries, source.file,
      source.folder,       headrace::fingerprint(source.fingerprint + source.folder->fingerprint()),
      source.signatureDefs};
}

const Signature *TensorFlowFiles::initializer() const {
  return source.initializer ? &*source.initializer : nullptr;
}

checkpoint::SavedTensor TensorFlowFiles::weight(std::string_view name, bool isVariable) const {
  return findWeight(source, name, isVariable);
}

std::map<std::string_view, size_t> TensorFlowFiles::nodeCounts() const {
  std::map<std::string_view, size_t> counts;
  auto count = [&](const formats::Nodes &nodes) {
    for (const auto &[name, node] : nodes)
      ++counts[node.op];
  };
  count(source.graph.nodes);
  for (const auto &[name, function] : source.graph.functions)
    count(function.nodes);
  return counts;
}

std::vector<std::filesystem::path> TensorFlowFiles::paths() const {
  if (source.format == formats::SourceModel::Format::GraphDef)
    return {source.file};
  std::filesystem::path folder = source.file.parent_path();
  return {source.file, folder / "variables", folder / "assets"};
}

} // namespace headrace
