/// The front end for StableHLO: the modules that JAX exports, and that TensorFlow's XlaCallModule
/// holds. A module has no files or variables of its own, so it is built into the model that calls
/// it.
#pragma once

#include "compiler/frontend/stablehlo/operations/Computation.h"
#include "runtime/core/Limits.h"

namespace headrace::xla {

struct ModuleCall {
  /// A portable artifact: bytecode in the dialect `vhlo`. It need not be trusted.
  std::string_view module;
  /// A module for several platforms takes the number of one before its other arguments.
  std::optional<int64_t> platform;
  bool assertsShapes;
  /// The name of the `hr.weight` for a large constant, by its number in the module.
  function_ref<std::string(uint64_t)> weightNameOf;
};

/// Builds what the module's function `main` does, as primitives. Tokens are left out of the
/// arguments and the results.
Arrays callModule(GraphBuilder &builder, ControlFlow &flow, const ModuleCall &call,
                  ArrayRef<Array> arguments);

/// For each of a module's outputs, the number of the input that it is, unchanged; or else -1.
SmallVector<int64_t> forwardedInputs(std::string_view bytes, size_t inputs, size_t outputs,
                                     const Limits &limits);

} // namespace headrace::xla
