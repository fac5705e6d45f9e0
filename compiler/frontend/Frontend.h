/// What the driver knows of a framework.
#pragma once

#include "compiler/frontend/ModelFiles.h"

#include <list>

namespace mlir {
class DialectRegistry;
class MLIRContext;
class ModuleOp;
template <typename Op>
class OwningOpRef;
} // namespace mlir

namespace headrace {

class PipelineStage;

/// Turns the models of one framework into IR. It has no state.
class Frontend {
public:
  Frontend() = default;
  Frontend(const Frontend &) = delete;
  Frontend &operator=(const Frontend &) = delete;
  virtual ~Frontend() = default;

  /// The model's signatures, variables and ops.
  virtual ModelInfo describe(const ModelFiles &model) const = 0;

  /// Adds the dialects that `import` uses.
  virtual void registerDialects(mlir::DialectRegistry &registry) const = 0;

  /// A module whose function `main` computes `signature`, in any dialects, with an argument for
  /// each input. An input that is not `fed` has its default.
  virtual mlir::OwningOpRef<mlir::ModuleOp>
  import(const ModelFiles &model, const Signature &signature, const std::vector<bool> &fed,
         const std::set<std::string> &mutableVariables, mlir::MLIRContext &context) const = 0;

  /// The stages that take that module to one function of the `hr` dialect, whose arguments fit the
  /// module's input patterns. Until the last of them, the function has an op for each node, which
  /// is where `verify` cuts it.
  ///
  /// `oplist` says, in the framework's own terms, which ops to compile; if it is empty, all. The
  /// primitives of any other op get an `hr.host_reason`.
  ///
  /// With `writesInRegions`, a variable is written in the branch or the loop that assigns it, which
  /// lets the CPU update it in place. Otherwise those carry its value, as exports and devices need.
  virtual std::list<PipelineStage> stages(const std::vector<std::string> &oplist,
                                          bool writesInRegions) const = 0;
};

} // namespace headrace
