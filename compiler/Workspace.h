#pragma once

#include "compiler/Passes.h"
#include "compiler/formats/SourceModel.h"

#include "llvm/Support/ThreadPool.h"

namespace headrace {

/// A context for work on one model. It has threads of its own, so nothing outlives it, or has to
/// survive a fork.
struct Workspace {
  Workspace(const formats::SourceModel &model, unsigned threads);

  llvm::DefaultThreadPool pool;
  MLIRContext context;
};

} // namespace headrace
