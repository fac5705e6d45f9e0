#pragma once

#include "runtime/mesh/Transport.h"

#include <optional>

namespace headrace::scripts {

/// A group, halved again and again, as one member sees it. The members of each host are kept
/// together and a cut falls between two hosts if it can, so the lower levels stay within a host. On
/// one host, this is the tree in whose order `combine` folds.
///
/// In a reduction by halving, the members of each node share out a vector, in the order in which
/// they are listed here. A node's order interleaves those of its halves, so that a member's share
/// lies within the one that it had below, or nearly so.
struct Tree {
  /// A node on the way from this member to the root. Members are indices into the group.
  struct Level {
    std::vector<size_t> own, other; ///< The half that has this member, and the other one.
    std::vector<size_t> both;
    size_t placeInOwn = 0, placeInBoth = 0;
    bool isLeft = false; ///< Whether `own` is the first half.
  };

  /// `hosts` has a number for each device of the job, which is equal for those on one host.
  Tree(const Group &group, std::span<const int> hosts);

  std::vector<Level> levels; ///< From the leaf up.
  std::vector<size_t> order; ///< That of the root.

  /// A broadcast from the first member goes down a binary tree of its own, with the same cuts.
  std::optional<size_t> parent;
  std::vector<size_t> children;
};

} // namespace headrace::scripts
