/// The compiler's entry points. Its users need no MLIR. In libheadrace, `loadCompiler` and all that
/// follow it load the compiler's module; see engine/module/Module.h.
#pragma once

#include "compiler/backend/export/ExportSource.h"
#include "compiler/driver/CompileOptions.h"
#include "compiler/frontend/ModelFiles.h"

namespace headrace {

/// Reads the model at `path`, in whichever format it is.
std::shared_ptr<const ModelFiles> openModelFiles(const std::filesystem::path &path,
                                                 const FrontendOptions &options);

/// One signature to compile, for one pattern of inputs.
struct Job {
  const ModelFiles &model;
  const Signature &signature;
  /// The compiler looks at their values only where an op needs one as a constant. The variant then
  /// records that value, and fits no other.
  std::span<const Input> inputs;
  CompileOptions options;

  // These say how the compiler works, not what the code does, so the cache's key leaves them out.
  unsigned threads = 1;
  std::string dumpIr; ///< A folder for the IR after each pass, or empty.
  ProgressCallback progress;
  /// If there is one, the compiler's threads poll it between passes. Once it is true it must stay
  /// so, and the compile fails.
  std::function<bool()> isAbandoned;
};

constexpr int64_t largestCompiledInput = 64;

/// Whether the input has a value that a variant could be specialized on.
inline bool mayBeCompiledIn(const Input &input) {
  return input.known == Input::Known::Value && input.tensor.dtype != DType::String &&
         input.tensor.size() <= largestCompiledInput;
}

struct Compiled {
  std::unique_ptr<format::VariantT> variant;
  /// Whether a job that may not speculate would give other code.
  bool speculated = false;

  /// How many nodes the signature has; and with `stopAfter`, the last one that was kept.
  size_t nodeCount = 0;
  std::string lastNode, lastOp;
};

/// Does now what the first compile would otherwise do to get the compiler into the process.
void loadCompiler();

/// The model's signatures, variables and ops.
ModelInfo describe(const ModelFiles &model);

Compiled compile(const Job &job);

/// The error that the front end would give for any call of the job's signature, whatever its
/// inputs; or empty. The job needs no inputs or shapes. No code is made.
std::string findProblem(const Job &job);

/// Writes the jobs' optimized graphs in the format of that name. On failure, `path` is as it was.
void exportModel(const ModelFiles &model, std::span<const Job> jobs, const ExportSource &source,
                 std::string_view format, const std::filesystem::path &path);

} // namespace headrace
