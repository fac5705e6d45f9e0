#pragma once

#include "compiler/frontend/Frontend.h"
#include "compiler/ir/Pass.h"

#include "llvm/Support/ThreadPool.h"

namespace headrace {

/// A context for work on one model. It has threads of its own, so nothing outlives it, or has to
/// survive a fork.
struct Workspace {
  /// Once `isAbandoned`, the context skips every pass. Between passes, `Pausable` work lets other
  /// threads fork.
  Workspace(const Frontend &frontend, const ModelFiles &model, unsigned threads,
            std::function<bool()> isAbandoned = {});

  std::unique_ptr<llvm::ThreadPoolInterface> pool;
  MLIRContext context;
};

} // namespace headrace
