#include "compiler/driver/Compiler.h"
#include "compiler/frontend/tensorflow/TensorFlowFiles.h"

namespace headrace {

std::shared_ptr<const ModelFiles> openModelFiles(const std::filesystem::path &path,
                                                 const FrontendOptions &options) {
  return std::make_shared<TensorFlowFiles>(path, options);
}

} // namespace headrace
