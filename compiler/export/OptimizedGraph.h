#pragma once

#include "compiler/Workspace.h"
#include "compiler/export/Export.h"

namespace headrace {

/// A signature as primitives, after the graph's passes and sharding. It guesses at no size.
class OptimizedGraph {
public:
  OptimizedGraph(const Job &job, Workspace &workspace);

  func::FuncOp function() const { return entry; }
  /// For each input, what the function takes it to be.
  const format::InputPatternT &pattern(size_t input) const { return *patterns[input]; }

  /// The value of each stored tensor that is used by an op which is not, as `device` has it.
  DenseMap<Value, Tensor> storedValues(const Export &work, int64_t device = 0) const;

private:
  const Job &job;
  OwningOpRef<ModuleOp> module;
  func::FuncOp entry;
  std::vector<std::unique_ptr<format::InputPatternT>> patterns;
};

} // namespace headrace
