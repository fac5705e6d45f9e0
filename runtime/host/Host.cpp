#include "runtime/host/Host.h"

#include "runtime/host/UserOp.h"
#include "runtime/host/extras/Module.h"

#include <dlfcn.h>

#include <utility>

namespace headrace::host {
namespace {

const KernelFamily *families = nullptr;

template <typename T>
const T &only(const std::vector<T> &values, std::string_view name) {
  if (values.size() != 1)
    fail(Fault::Model, "its attribute '{}' has the wrong kind of value", name);
  return values.front();
}

using Makers = std::map<std::string, KernelMaker>;

Makers makersOf(const KernelFamily *first) {
  Makers makers;
  for (const KernelFamily *family = first; family; family = family->next)
    for (auto &kernel : family->kernels())
      makers.insert(std::move(kernel));
  return makers;
}

/// The module stays loaded, since its code frees the tensors that it has made.
const KernelFamily *loadExtras(std::string_view wanted) {
  // `$ORIGIN` is the folder of the library or the program that holds this code.
  std::string reason;
  for (const char *path :
       {"$ORIGIN/libheadrace-extras.so", "$ORIGIN/../lib/libheadrace-extras.so"}) {
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (void *entry = module ? dlsym(module, "hr_extra_kernels") : nullptr)
      return reinterpret_cast<decltype(&hr_extra_kernels)>(entry)(MemoryMeter::current);
    if (const char *error = dlerror(); error && reason.empty())
      reason = error;
  }
  fail(Fault::System,
       "the host op '{}' needs libheadrace-extras.so, which belongs beside Headrace's library: {}",
       wanted, reason);
}

} // namespace

const Attributes::Values &Attributes::at(std::string_view name) const {
  auto found = values.find(name);
  if (found == values.end())
    fail(Fault::Model, "it lacks the attribute '{}'", name);
  return found->second;
}

int64_t Attributes::integer(std::string_view name) const { return only(integers(name), name); }

double Attributes::real(std::string_view name) const { return only(reals(name), name); }

const std::string &Attributes::text(std::string_view name) const { return only(texts(name), name); }

std::vector<DType> Attributes::dtypes(std::string_view name) const {
  std::vector<DType> types;
  for (int64_t code : integers(name))
    types.push_back(static_cast<DType>(code));
  return types;
}

std::vector<PartialShape> Attributes::shapes(std::string_view name) const {
  std::vector<PartialShape> shapes;
  for (std::span<const int64_t> rest = integers(name); !rest.empty();) {
    int64_t rank = rest.front();
    if (rank >= std::ssize(rest))
      fail(Fault::Model, "its attribute '{}' has the wrong kind of value", name);
    std::span<const int64_t> sizes = rest.subspan(1, std::max<int64_t>(rank, 0));
    shapes.push_back(rank < 0 ? PartialShape() : Shape(sizes.begin(), sizes.end()));
    rest = rest.subspan(1 + sizes.size());
  }
  return shapes;
}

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
  static const Makers extras = makersOf(loadExtras(name));
  auto found = extras.find(name);
  if (found == extras.end())
    fail(Fault::Unsupported, "there is no host op '{}'", name);
  return found->second(attributes);
}

} // namespace headrace::host
