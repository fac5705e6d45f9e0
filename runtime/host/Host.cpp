#include "runtime/host/Host.h"

#include "runtime/core/Modules.h"
#include "runtime/host/UserOp.h"
#include "runtime/host/extras/Module.h"

#include <dlfcn.h>

#include <utility>

namespace headrace::host {
namespace {

const KernelFamily *families = nullptr;

using Makers = std::map<std::string, KernelMaker>;

Makers makersOf(const KernelFamily *first) {
  Makers makers;
  for (const KernelFamily *family = first; family; family = family->next)
    for (auto &kernel : family->kernels())
      makers.insert(std::move(kernel));
  return makers;
}

/// Whether the program has RE2 or protobuf, as TensorFlow and gRPC do. The modules' libraries have
/// other versions, and would crash if their calls to themselves went to the program's.
bool hasClashingLibraries() {
  return dlsym(RTLD_DEFAULT, "_ZN3re23RE2D1Ev") ||
         dlsym(RTLD_DEFAULT, "_ZN6google8protobuf23ShutdownProtobufLibraryEv");
}

/// The module stays loaded, since its code frees the tensors that it has made.
Makers makersInModule(std::string_view file, std::string_view wanted) {
  // Sanitizers refuse deep binding, so it is not the rule.
  void *entry = loadModule(file, "hr_extra_kernels", fmt::format("the host op '{}'", wanted),
                           hasClashingLibraries() ? RTLD_DEEPBIND : 0);
  return makersOf(reinterpret_cast<decltype(&hr_extra_kernels)>(entry)(MemoryMeter::current,
                                                                       TaskScope::current));
}

} // namespace

KernelFamily::KernelFamily(KernelDefs (*kernels)()) noexcept
    : kernels(kernels), next(std::exchange(families, this)) {}

const KernelFamily *linkedFamilies() { return families; }

Kernel makeKernel(const std::string &name, const Attributes &attributes) {
  if (name.starts_with(userKernelPrefix))
    return makeUserKernel(name.substr(userKernelPrefix.size()), attributes);
  static const Makers builtIn = makersOf(families);
  if (auto found = builtIn.find(name); found != builtIn.end())
    return found->second(attributes);
  // If this fails, the next call tries again.
  static const Makers extras = makersInModule("libheadrace-extras.so", name);
  if (auto found = extras.find(name); found != extras.end())
    return found->second(attributes);
  static const Makers text = makersInModule("libheadrace-text.so", name);
  auto found = text.find(name);
  if (found == text.end())
    fail(Fault::Unsupported, "there is no host op '{}'", name);
  return found->second(attributes);
}

} // namespace headrace::host
