#include "runtime/executor/KernelLibrary.h"

#include "runtime/core/Error.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>

namespace headrace {

#ifdef __aarch64__
std::string missingFeatures(format::Isa isa) {
  return isa == format::Isa::Neon ? "" : "the x86-64 instruction set";
}
#else
std::string missingFeatures(format::Isa isa) {
  if (isa == format::Isa::Neon)
    return "the AArch64 instruction set";
  std::string missing;
  // The builtin takes only literals.
#define HR_NEED(feature)                                                                           \
  if (!__builtin_cpu_supports(feature))                                                            \
  missing += missing.empty() ? (feature) : ", " feature
  if (isa >= format::Isa::Avx2) {
    HR_NEED("avx2");
    HR_NEED("fma");
    HR_NEED("bmi2");
  }
  if (isa >= format::Isa::Avx512) {
    HR_NEED("avx512f");
    HR_NEED("avx512bw");
    HR_NEED("avx512cd");
    HR_NEED("avx512dq");
    HR_NEED("avx512vl");
  }
#undef HR_NEED
  return missing;
}
#endif

KernelLibrary::KernelLibrary(const format::VariantT &variant)
    : file(variant.kernels.empty() ? -1 : memfd_create("headrace-kernels", MFD_CLOEXEC)),
      handle(nullptr, dlclose) {
  if (variant.kernels.empty())
    return;
  if (std::string missing = missingFeatures(variant.isa); !missing.empty())
    fail(Fault::Unsupported, "the code is for {}, and this CPU lacks {}", variant.cpu, missing);
  if (file.get() < 0 ||
      !file.writeAll({reinterpret_cast<const char *>(variant.code.data()), variant.code.size()}))
    fail(Fault::System, "cannot hold compiled code in memory: {}", std::strerror(errno));
  handle.reset(dlopen(fmt::format("/proc/self/fd/{}", file.get()).c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!handle)
    fail(Fault::System, "cannot load compiled code: {}", dlerror());
  for (const auto &kernel : variant.kernels) {
    void *symbol = dlsym(handle.get(), kernel->symbol.c_str());
    if (!symbol)
      fail(Fault::Model, "the compiled code lacks the kernel '{}'", kernel->symbol);
    functions.push_back(reinterpret_cast<KernelFunction>(symbol));
  }
}

} // namespace headrace
