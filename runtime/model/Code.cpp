#include "runtime/model/Code.h"

#include "runtime/core/Error.h"
#include "runtime/core/Machine.h"

namespace headrace {

Code::Code(ModelInfo info, SavedState saved, Options options)
    : about(std::move(info)), start(std::move(saved)), settings(std::move(options)),
      memoryLimit(settings.limits.callBytes),
      threads(settings.threads ? settings.threads : availableThreads()),
      ranks(World::of(about.meshes, settings.rankTimeout)) {
  for (const auto &variable : std::span(start.variables).first(about.variables.size()))
    variablesByName.emplace(variable.name, &variable);
  if (settings.limits.callBytes == 0)
    settings.limits.callBytes = availableMemory();
  if (settings.usesDevice())
    device::Plugin::load(settings.plugin);
  // Every rank has the same IR, so only the first writes it, unless each has a folder of its own.
  constexpr std::string_view blank = "{rank}";
  if (size_t at = settings.dumpIr.find(blank); at != std::string::npos)
    settings.dumpIr.replace(at, blank.size(), std::to_string(ranks.rank()));
  else if (ranks.rank() != 0)
    settings.dumpIr.clear();
}

const checkpoint::SavedTensor *Code::variableNamed(std::string_view name) const {
  auto found = variablesByName.find(name);
  return found == variablesByName.end() ? nullptr : found->second;
}

ThreadPool &Code::devicePool(size_t index) {
  if (about.meshes.empty())
    return threads;
  unsigned size = ranks.threadsPerDevice(settings.threads);
  std::lock_guard lock(poolsMutex);
  return devicePools.try_emplace(index, size).first->second;
}

void Code::addVariant(size_t signature, std::unique_ptr<format::VariantT> variant) {
  auto added = std::make_shared<HeldVariant>();
  added->signature = signature;
  added->variant = std::move(variant);
  held->add(std::move(added), Variants::Place::Last, Variants::unlimited);
}

std::shared_ptr<HeldVariant> Code::variantFor(const Demand &demand) {
  std::shared_ptr<HeldVariant> found = held->find(demand.request);
  if (!found)
    refuse(demand.request);
  return found;
}

} // namespace headrace
