#include "runtime/mesh/World.h"

#include <numeric>

namespace headrace {

bool World::isLaunched() { return false; }

World World::of(std::span<const Mesh> meshes) {
  World world;
  world.devices = deviceCountOf(meshes);
  return world;
}

std::vector<int64_t> World::localDevices() const {
  std::vector<int64_t> local(isJob ? 1 : devices);
  std::iota(local.begin(), local.end(), ownRank);
  return local;
}

std::vector<std::string> World::gather(std::string_view bytes) const {
  return {std::string(bytes)};
}

void World::together(const std::function<void()> &work) const { work(); }

} // namespace headrace
