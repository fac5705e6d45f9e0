#pragma once

#include "runtime/core/Mesh.h"
#include "runtime/mesh/Transport.h"

#include <array>

namespace headrace {

/// Who sends to whom when a tensor goes from one layout to another, perhaps on another mesh, as one
/// device sees it. It does not depend on the tensor's sizes.
///
/// A target takes each source block that it needs from itself if it can. Otherwise the devices that
/// have that block share the targets between them.
struct Crossing {
  /// A block's position along `dims`.
  using Block = std::array<int64_t, 2>;

  struct Peer {
    Block source{}, target{};
    bool takesFromUs = false, givesToUs = false;
  };

  /// `targets` are those that want the result. Without a sharded `to`, they may be of any mesh.
  Crossing(const Layout &from, const Layout &to, std::span<const int64_t> targets,
           std::span<const Mesh> meshes, int64_t device);

  bool takesPart() const { return !group.members.empty(); }

  /// If neither layout is sharded, the group is one source and then the targets that it serves.
  /// Otherwise it is all sources and targets.
  Group group;
  bool isSharded = false, isTarget = false;

  // The rest is only for a sharded tensor.
  std::array<int32_t, 2> dims{}; ///< Those that either layout shards. They may be the same.
  Block sourceCounts{};          ///< How many source blocks lie along each.
  std::vector<Peer> peers;       ///< For each member.
};

} // namespace headrace
