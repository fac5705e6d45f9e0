/// The front end for SavedModels and GraphDefs.
#pragma once

#include "compiler/frontend/Frontend.h"

namespace headrace {

/// It takes `TensorFlowFiles`.
const Frontend &tensorFlowFrontend();

/// For `headrace-opt`: the dialects, the passes and the stages of this front end.
void registerTensorFlowFrontend(mlir::DialectRegistry &registry);

} // namespace headrace
