/// The compiler, with MLIR, LLVM and lld, is libheadrace-compiler.so. libheadrace loads it when it
/// first has to compile, so a process that finds all it needs in the cache never does.
///
/// The module has its own copy of the parts of the runtime that it calls, but none of those that
/// hold state: it defines their functions itself, as calls to the library's. If a change makes it
/// link such a part after all, those functions are defined twice, and the build fails.
#pragma once

#include "compiler/driver/Compiler.h"
#include "runtime/core/ForkState.h"
#include "runtime/core/MemoryMeter.h"
#include "runtime/host/UserOp.h"
#include "runtime/program/Constants.h"

namespace headrace {

/// What the module needs of the library: all that a process must have only one of.
struct LibraryFunctions {
  decltype(&headrace::processForkState) processForkState;
  decltype(&headrace::threadForkState) threadForkState;
  MemoryMeter::Finder currentMeter;
  decltype(&host::findUserOp) findUserOp;
  decltype(&host::makeKernel) makeKernel;
  /// It runs on the process's threads.
  std::vector<Tensor> (ConstantStore::*loadConstants)(const format::VariantT &, ThreadPool &,
                                                      int64_t, const std::shared_ptr<const void> &);
};

/// What the library needs of the module.
struct CompilerFunctions {
  ModelInfo (*describe)(const ModelFiles &);
  decltype(&headrace::compile) compile;
  decltype(&headrace::findProblem) findProblem;
  decltype(&headrace::exportModel) exportModel;
  decltype(&host::isBuiltInOp) isBuiltInOp;
};

} // namespace headrace

/// All that the module exports. Only the library of the same build may call it.
extern "C" [[gnu::visibility("default")]] const headrace::CompilerFunctions *
hr_compiler(const headrace::LibraryFunctions *functions);
