#include "runtime/mesh/Crossing.h"

#include "runtime/core/Error.h"
#include "runtime/mesh/BlockPlace.h"

#include <algorithm>
#include <map>
#include <set>

namespace headrace {
namespace {

std::array<int32_t, 2> shardedDims(const Layout &from, const Layout &to) {
  std::set<int32_t> dims;
  for (const Layout *layout : {&from, &to})
    for (int32_t dim = 0; dim < std::ssize(layout->axes); ++dim)
      if (layout->axes[dim] >= 0)
        dims.insert(dim);
  if (dims.size() > 2)
    fail(Fault::Internal, "a transfer cannot shard {} dimensions", dims.size());
  return dims.empty() ? std::array{0, 0} : std::array{*dims.begin(), *dims.rbegin()};
}

} // namespace

Crossing::Crossing(const Layout &from, const Layout &to, std::span<const int64_t> targets,
                   std::span<const Mesh> meshes, int64_t device)
    : isSharded(from.isSharded() || to.isSharded()),
      isTarget(std::ranges::count(targets, device) > 0), dims(shardedDims(from, to)) {
  auto blockOf = [&](const Layout &layout, int64_t holder) {
    BlockPlace place(layout, meshes, holder);
    return Block{place.indexAlong(dims[0]), place.indexAlong(dims[1])};
  };
  std::map<int64_t, Peer> byDevice;
  std::map<Block, std::vector<int64_t>> holders, takers;
  for (int64_t source : meshes[from.mesh].devices)
    holders[byDevice[source].source = blockOf(from, source)].push_back(source);
  for (int64_t target : targets)
    takers[byDevice[target].target = blockOf(to, target)].push_back(target);
  if (!byDevice.contains(device))
    return;

  // Targets that want the same block get consecutive turns, and so different providers.
  std::map<int64_t, size_t> turns;
  for (const auto &[block, devices] : takers)
    for (int64_t target : devices)
      turns.emplace(target, turns.size());
  auto providerOf = [&](const std::vector<int64_t> &replicas, int64_t target) {
    return std::ranges::count(replicas, target) > 0 ? target
                                                    : replicas[turns[target] % replicas.size()];
  };

  std::vector<int64_t> members;
  if (!isSharded) {
    const std::vector<int64_t> &sources = holders.begin()->second;
    members.push_back(isTarget ? providerOf(sources, device) : device);
    for (int64_t target : targets)
      if (target != members.front() && providerOf(sources, target) == members.front())
        members.push_back(target);
    group = Group::of(std::move(members), device);
    return;
  }

  for (const auto &[block, replicas] : holders) {
    if (isTarget)
      byDevice[providerOf(replicas, device)].givesToUs = true;
    if (std::ranges::count(replicas, device) > 0)
      for (int64_t target : targets)
        byDevice[target].takesFromUs = providerOf(replicas, target) == device;
  }
  for (const auto &[member, peer] : byDevice) {
    members.push_back(member);
    peers.push_back(peer);
  }
  group = Group::of(std::move(members), device);
  const Block &last = holders.rbegin()->first;
  sourceCounts = {last[0] + 1, last[1] + 1};
}

} // namespace headrace
