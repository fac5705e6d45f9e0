// The library's side of Module.h.

#include "../BuildNotes.h"
#include "Module.h"
#include "runtime/core/Modules.h"

namespace headrace {
namespace {

constexpr std::string_view moduleFile = "libheadrace-compiler.so";
constexpr char moduleBuildId[] = {
#include "ModuleBuildId.inc"
};

const CompilerFunctions *connect() {
  void *entry = loadModule(moduleFile, "hr_compiler", "compiling");
  if (buildNotesOf(entry).find(moduleBuildId, 0, sizeof moduleBuildId) == std::string::npos)
    fail(Fault::System,
         "{} is of another build than Headrace's library; if Headrace was upgraded while this "
         "process ran, restart it",
         moduleFile);
  static constexpr LibraryFunctions library{.processForkState = processForkState,
                                            .threadForkState = threadForkState,
                                            .currentMeter = MemoryMeter::current,
                                            .findUserOp = host::findUserOp,
                                            .makeKernel = host::makeKernel,
                                            .loadConstants = &ConstantStore::load};
  return reinterpret_cast<decltype(&hr_compiler)>(entry)(&library);
}

/// The first caller holds a `ForkDelay`, so no child finds the module half loaded. If that fails,
/// the next one tries again.
const CompilerFunctions &compiler() {
  static const CompilerFunctions *const functions = connect();
  return *functions;
}

} // namespace

void loadCompiler() { compiler(); }

ModelInfo describe(const ModelFiles &model) { return compiler().describe(model); }

Compiled compile(const Job &job) { return compiler().compile(job); }

std::string findProblem(const Job &job) { return compiler().findProblem(job); }

void exportModel(const ModelFiles &model, std::span<const Job> jobs, const ExportSource &source,
                 std::string_view format, const std::filesystem::path &path) {
  compiler().exportModel(model, jobs, source, format, path);
}

bool host::isBuiltInOp(std::string_view name) { return compiler().isBuiltInOp(name); }

} // namespace headrace
