/// Hands a model's optimized graphs to another framework. Its users need no MLIR.
#pragma once

#include "compiler/Compiler.h"

namespace headrace {

struct Export {
  const formats::SourceModel &model;
  /// One for each signature that is to be written.
  std::vector<Job> jobs;
  /// With every mutable variable whole.
  const Snapshot &state;
  /// Gives the values of weights, and of what is derived from them.
  ConstantStore &constants;
  ThreadPool &pool;
};

/// Writes the format of that name. On failure, `path` is as it was.
void exportModel(const Export &work, std::string_view format, const std::filesystem::path &path);

} // namespace headrace
