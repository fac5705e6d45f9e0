// The module's side of Module.h.

#include "Module.h"

namespace headrace {
namespace {

const LibraryFunctions *library = nullptr;

} // namespace

ProcessForkState &processForkState() { return library->processForkState(); }
ThreadForkState &threadForkState() { return library->threadForkState(); }

const host::UserOp *host::findUserOp(std::string_view name) { return library->findUserOp(name); }

host::Kernel host::makeKernel(const std::string &name, const Attributes &attributes) {
  return library->makeKernel(name, attributes);
}

std::vector<Tensor> ConstantStore::load(const format::VariantT &variant, ThreadPool &pool,
                                        int64_t device, const std::shared_ptr<const void> &user) {
  return (this->*library->loadConstants)(variant, pool, device, user);
}

} // namespace headrace

const headrace::CompilerFunctions *hr_compiler(const headrace::LibraryFunctions *functions) {
  using namespace headrace;
  library = functions;
  MemoryMeter::follow(library->currentMeter);
  static constexpr CompilerFunctions compiler{.describe = describe,
                                              .compile = compile,
                                              .findProblem = findProblem,
                                              .exportModel = exportModel,
                                              .isBuiltInOp = host::isBuiltInOp};
  return &compiler;
}
