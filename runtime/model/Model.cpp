#include "runtime/model/Model.h"

#include "runtime/core/Error.h"
#include "runtime/core/Machine.h"

#include <algorithm>

namespace headrace {

Model::Model(ModelInfo info, std::unique_ptr<ConstantStore> constants, const Options &options)
    : about(std::move(info)), store(std::move(constants)),
      threads(options.threads ? options.threads : availableThreads()) {}

size_t Model::findSignature(std::string_view name) const {
  const std::vector<Signature> &all = about.signatures;
  if (name.empty())
    name = all.size() == 1 ? std::string_view(all[0].name) : "serving_default";
  auto found = std::ranges::find(all, name, &Signature::name);
  if (found == all.end())
    fail(Fault::Input, "the model has no signature '{}'; it has {}", name, listNames(all));
  if (auto problem = about.problems.find(found->name); problem != about.problems.end())
    fail(Fault::Unsupported, "signature '{}' cannot run: {}", name, problem->second);
  return found - all.begin();
}

void Model::addVariant(size_t signature, std::unique_ptr<format::VariantT> variant) {
  std::lock_guard lock(entriesMutex);
  entries.push_back({signature, std::move(variant)});
}

Model::Entry *Model::find(const Request &request) {
  std::lock_guard lock(entriesMutex);
  auto found = std::ranges::find_if(entries, [&](const Entry &entry) {
    return entry.signature == request.signature && fits(*entry.variant, request.inputs);
  });
  return found == entries.end() ? nullptr : &*found;
}

Model::Entry &Model::findOrMake(const Request &request) {
  if (Entry *entry = find(request))
    return *entry;
  std::lock_guard lock(makingMutex);
  if (!find(request))
    if (std::unique_ptr<format::VariantT> variant = makeVariant(request))
      addVariant(request.signature, std::move(variant));
  Entry *entry = find(request);
  if (!entry)
    fail(Fault::Internal, "the code that was just compiled does not fit its inputs");
  return *entry;
}

std::shared_ptr<const format::VariantT> Model::variantFor(const Request &request) {
  return findOrMake(request).variant;
}

std::shared_ptr<const Executable> Model::executableFor(const Request &request) {
  Entry &entry = findOrMake(request);
  std::unique_lock lock(entriesMutex);
  if (!entry.executable) {
    lock.unlock();
    auto executable = std::make_shared<Executable>(entry.variant, *store, threads);
    lock.lock();
    if (!entry.executable)
      entry.executable = executable;
  }
  return entry.executable;
}

} // namespace headrace
