#pragma once

#include "runtime/core/File.h"
#include "runtime/program/Program.h"

namespace headrace {

/// Does share `task` of `tasks` of a kernel's work, and returns 0 or the number of a failed check.
/// It allocates nothing, and `scratch` is the calling thread's alone.
using KernelFunction = int32_t (*)(void *const *buffers, const int64_t *sizes, int64_t task,
                                   int64_t tasks, void *scratch);

/// The CPU features that code for `isa` may use and this machine lacks, as a list; or empty.
std::string missingFeatures(format::Isa isa);

/// A variant's native code, loaded into the process.
class KernelLibrary {
public:
  explicit KernelLibrary(const format::VariantT &variant);

  KernelFunction operator[](size_t kernel) const { return functions[kernel]; }

private:
  /// Stays open until the code is unloaded: dlopen knows a library by its path, which holds this
  /// number.
  Descriptor file;
  std::unique_ptr<void, int (*)(void *)> handle;
  std::vector<KernelFunction> functions;
};

} // namespace headrace
