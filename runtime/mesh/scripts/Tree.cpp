#include "runtime/mesh/scripts/Tree.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace headrace::scripts {
namespace {

using Members = std::span<const size_t>;

/// Merges two lists by where the middle of each member's share lies.
std::vector<size_t> interleave(Members left, Members right) {
  std::vector<size_t> both;
  for (size_t i = 0, j = 0; i + j < left.size() + right.size();) {
    bool takesLeft = (2 * i + 1) * right.size() <= (2 * j + 1) * left.size();
    both.push_back(takesLeft ? left[i++] : right[j++]);
  }
  return both;
}

class TreeBuilder {
public:
  TreeBuilder(Tree &tree, const Group &group, std::span<const int> hosts)
      : tree(tree), self(group.self) {
    std::map<int, size_t> numbers;
    for (int64_t device : group.members)
      hostOf.push_back(numbers.emplace(hosts[device], numbers.size()).first->second);
  }

  void build() {
    std::vector<size_t> members(hostOf.size());
    std::iota(members.begin(), members.end(), 0);
    std::ranges::sort(members, {},
                      [&](size_t member) { return std::pair(hostOf[member], member); });
    tree.order = addLevels(members);
    addBroadcast(members);
  }

private:
  size_t placeIn(Members members) const {
    return std::ranges::find(members, self) - members.begin();
  }
  bool isIn(Members members) const { return placeIn(members) < members.size(); }

  /// The size of the first half: up to the change of hosts that is nearest to the middle.
  size_t cutOf(Members members) const {
    size_t middle = firstHalfOf(members.size());
    for (size_t distance = 0; distance < middle; ++distance)
      for (size_t cut : {middle - distance, middle + distance})
        if (cut < members.size() && hostOf[members[cut - 1]] != hostOf[members[cut]])
          return cut;
    return middle;
  }

  /// Returns the node's order.
  std::vector<size_t> addLevels(Members members) {
    if (members.size() == 1)
      return {members.front()};
    size_t cut = cutOf(members);
    std::vector<size_t> left = addLevels(members.first(cut));
    std::vector<size_t> right = addLevels(members.subspan(cut)), both = interleave(left, right);
    if (isIn(both)) {
      bool isLeft = isIn(left);
      const std::vector<size_t> &own = isLeft ? left : right;
      tree.levels.push_back(
          {own, isLeft ? right : left, both, placeIn(own), placeIn(both), isLeft});
    }
    return both;
  }

  /// The first of `members` passes the bytes to the first of each half of the rest.
  void addBroadcast(Members members) {
    Members rest = members.subspan(1);
    size_t cut = cutOf(rest);
    for (Members half : {rest.subspan(cut), rest.first(cut)}) {
      if (members.front() == self && !half.empty())
        tree.children.push_back(half.front());
      if (isIn(half)) {
        tree.parent = members.front();
        addBroadcast(half);
      }
    }
  }

  Tree &tree;
  size_t self;
  std::vector<size_t> hostOf; ///< For each member. Hosts are numbered as they first appear.
};

} // namespace

Tree::Tree(const Group &group, std::span<const int> hosts) {
  TreeBuilder(*this, group, hosts).build();
}

} // namespace headrace::scripts
