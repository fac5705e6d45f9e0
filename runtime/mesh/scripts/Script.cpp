#include "runtime/mesh/scripts/Script.h"

#include "runtime/core/Error.h"

#include <algorithm>
#include <ranges>

namespace headrace::scripts {
namespace {

using Kind = Script::Action::Kind;

/// Every cut of a vector is at a multiple of this, so that none divides an element.
constexpr int64_t grain = 16;
/// Up to here, an all-reduce gains more from half the rounds than it loses by moving more bytes.
constexpr int64_t mostBytesToDouble = 16 << 10;

int64_t roundUp(int64_t bytes) { return (bytes + grain - 1) / grain * grain; }

int64_t longestOf(std::span<const Box> boxes) {
  return std::ranges::max(boxes, {}, &Box::bytes).bytes();
}

/// Some bytes of the vector.
struct Share {
  int64_t size() const { return end - begin; }

  int64_t begin, end;
};

} // namespace

class Script::Writer {
public:
  Writer(Script &script, const Pattern &pattern, const Tree &tree, Cursor &cursor)
      : script(script), pattern(pattern), tree(tree), cursor(cursor), self(pattern.group->self),
        members(std::ssize(pattern.group->members)) {}

  void write() {
    switch (pattern.kind) {
    case Pattern::Kind::Exchange:
      return exchange();
    case Pattern::Kind::AllGather:
      // Two members need no tree, and then no copy either.
      return members <= 2 ? exchange() : allGather();
    case Pattern::Kind::ReduceScatter:
      return reduceScatter();
    case Pattern::Kind::AllReduce:
      return allReduce();
    case Pattern::Kind::Broadcast:
      return broadcast();
    case Pattern::Kind::Barrier:
      cursor.isAtEnd = true;
      return reduceByDoubling();
    }
  }

private:
  //===-- Actions -----------------------------------------------------------------------------===//

  void post(Kind kind, size_t member, char *data, int64_t bytes) {
    script.actions.push_back(
        {kind, {data, static_cast<size_t>(bytes)}, pattern.group->members[member]});
  }

  void wait() { script.actions.emplace_back(); }

  /// How many of the box's bytes lie in the `bytes` from `offset`.
  static int64_t clip(const Box &box, int64_t offset, int64_t bytes) {
    return std::clamp<int64_t>(box.bytes() - offset, 0, bytes);
  }

  void unpack(char *data, const Box &box, int64_t offset, int64_t bytes) {
    if (size_t count = clip(box, offset, bytes))
      script.actions.push_back({Kind::Unpack, {data, count}, 0, offset, &box});
  }

  /// Combines this half's values in `current` with the other half's in `arrivals`.
  void fold(const Tree::Level &level, Share share) {
    for (const Piece &piece : script.pieces) {
      int64_t begin = std::max(share.begin, piece.start);
      int64_t end = std::min(share.end, piece.start + piece.bytes);
      if (begin >= end)
        continue;
      const char *own = current + begin, *other = arrivals + (begin - share.begin);
      script.actions.push_back({.kind = Kind::Fold,
                                .data = {result + begin, result + end},
                                .combiner = pattern.combiners[piece.row],
                                .left = level.isLeft ? own : other,
                                .right = level.isLeft ? other : own});
    }
    current = result;
  }

  char *stage(int64_t bytes) {
    if (std::ssize(script.staging) < bytes)
      script.staging = std::vector<char>(bytes);
    return script.staging.data();
  }

  //===-- Rounds over one contiguous vector ---------------------------------------------------===//

  Share shareOf(size_t place, size_t count) const {
    auto boundOf = [&](size_t index) {
      return std::min<int64_t>(roundUp(size) / grain * index / count * grain, size);
    };
    return {boundOf(place), boundOf(place + 1)};
  }

  /// Sends or receives each part of `share`, which is at `data`, to or from the one of `holders`
  /// that has that part.
  void postParts(Kind kind, Share share, char *data, std::span<const size_t> holders) {
    auto places = std::views::iota(size_t{0}, holders.size());
    auto isBefore = [&](size_t place) { return shareOf(place, holders.size()).end <= share.begin; };
    for (auto place = std::ranges::partition_point(places, isBefore); place != places.end();
         ++place) {
      Share part = shareOf(*place, holders.size());
      if (part.begin >= share.end)
        break;
      part = {std::max(part.begin, share.begin), std::min(part.end, share.end)};
      if (part.size() > 0 && holders[*place] != self)
        post(kind, holders[*place], data + (part.begin - share.begin), part.size());
    }
  }

  /// At each level, every member gets all of the other half's sum.
  void reduceByDoubling() {
    for (const Tree::Level &level : tree.levels) {
      post(Kind::Receive, level.other[level.placeInOwn % level.other.size()], arrivals, size);
      for (size_t place = level.placeInOwn; place < level.other.size(); place += level.own.size())
        post(Kind::Send, level.other[place], current, size);
      wait();
      fold(level, {0, size});
    }
  }

  /// At each level, a member's share shrinks, and it gets both halves' sums of that share.
  void reduceByHalving() {
    for (const Tree::Level &level : tree.levels) {
      Share before = shareOf(level.placeInOwn, level.own.size());
      Share after = shareOf(level.placeInBoth, level.both.size());
      postParts(Kind::Receive, after, arrivals, level.other);
      postParts(Kind::Receive, after, result + after.begin, level.own);
      postParts(Kind::Send, before, current + before.begin, level.both);
      wait();
      fold(level, after);
    }
  }

  /// The reverse, after which every member has all shares.
  void gatherByDoubling() {
    for (const Tree::Level &level : std::views::reverse(tree.levels)) {
      Share before = shareOf(level.placeInBoth, level.both.size());
      Share after = shareOf(level.placeInOwn, level.own.size());
      postParts(Kind::Receive, after, result + after.begin, level.both);
      postParts(Kind::Send, before, result + before.begin, level.other);
      postParts(Kind::Send, before, result + before.begin, level.own);
      wait();
    }
  }

  //===-- Patterns ----------------------------------------------------------------------------===//

  /// Takes a part of one large operand, or else several small ones.
  void takePieces() {
    auto isLarge = [&](size_t row) { return pattern.sources[row].bytes() >= passBytes / 4; };
    while (cursor.row < pattern.sources.size()) {
      size_t row = cursor.row;
      int64_t start = roundUp(size), bytes = clip(pattern.sources[row], cursor.offset, passBytes);
      if (size > 0 && (isLarge(row) || start + bytes > passBytes))
        break;
      if (bytes > 0) {
        script.pieces.push_back({row, cursor.offset, bytes, start});
        size = start + bytes;
      }
      if ((cursor.offset += bytes) == pattern.sources[row].bytes())
        cursor = {row + 1};
      if (isLarge(row))
        break;
    }
    cursor.isAtEnd = cursor.row == pattern.sources.size();
  }

  void allReduce() {
    takePieces();
    if (size == 0)
      return;
    bool isPacked = script.pieces.size() > 1 || members == 1;
    arrivals = stage(roundUp(size) * (isPacked ? 2 : 1));
    if (const Piece &piece = script.pieces.front(); isPacked) {
      current = result = arrivals + roundUp(size);
      for (const auto &[row, offset, bytes, start] : script.pieces)
        pattern.sources[row].read(offset, bytes, current + start);
    } else {
      current = pattern.sources[piece.row].data + piece.offset;
      result = pattern.targets[piece.row].data + piece.offset;
    }

    // Between two members, doubling moves no more bytes than halving does.
    if (size <= mostBytesToDouble || members <= 2) {
      reduceByDoubling();
    } else {
      reduceByHalving();
      gatherByDoubling();
    }
    if (isPacked)
      for (const auto &[row, offset, bytes, start] : script.pieces)
        unpack(result + start, pattern.targets[row], offset, bytes);
  }

  /// Makes the vector one slot for each member, in the tree's order. A slot is for the next bytes
  /// of that member's box. Returns where those start in the boxes.
  int64_t takeSlots(std::span<const Box> boxes) {
    int64_t offset = cursor.offset, left = longestOf(boxes) - offset;
    slot = roundUp(std::min(left, std::max(passBytes / members, grain)));
    size = slot * members;
    cursor.offset += slot;
    cursor.isAtEnd = slot >= left;
    return offset;
  }

  char *ownSlot() const {
    return result + (tree.levels.empty() ? 0 : tree.levels.back().placeInBoth) * slot;
  }

  void reduceScatter() {
    int64_t offset = takeSlots(pattern.sources);
    current = result = stage(2 * size);
    arrivals = result + size;
    for (char *next = result; size_t member : tree.order) {
      const Box &box = pattern.sources[member];
      int64_t bytes = clip(box, offset, slot);
      box.read(offset, bytes, next);
      next = std::fill_n(next + bytes, slot - bytes, 0);
    }
    script.pieces.push_back({0, 0, size, 0});
    reduceByHalving();
    unpack(ownSlot(), pattern.targets[0], offset, slot);
  }

  void allGather() {
    int64_t offset = takeSlots(pattern.targets);
    result = stage(size);
    pattern.sources[0].read(offset, clip(pattern.sources[0], offset, slot), ownSlot());
    gatherByDoubling();
    for (char *next = result; size_t member : tree.order)
      unpack(std::exchange(next, next + slot), pattern.targets[member], offset, slot);
  }

  void broadcast() {
    const Box &box = self == 0 ? pattern.sources[0] : pattern.targets[0];
    // Passes let a member forward some bytes while more arrive. Up to three, none forwards any.
    int64_t offset = cursor.offset, bytes = clip(box, offset, members <= 3 ? INT64_MAX : passBytes);
    cursor.offset += bytes;
    cursor.isAtEnd = cursor.offset == box.bytes();
    if (bytes == 0)
      return;
    if (tree.parent) {
      post(Kind::Receive, *tree.parent, box.data + offset, bytes);
      wait();
    }
    for (size_t child : tree.children)
      post(Kind::Send, child, box.data + offset, bytes);
    if (self == 0)
      unpack(box.data + offset, pattern.targets[0], offset, bytes);
    wait();
  }

  /// Each box goes straight to its member, in slices. Both ends cut it alike, but each decides for
  /// itself how many slices make a pass, since only boxes that are not dense need staging.
  void exchange() {
    constexpr int64_t shortestSlice = 32 << 10;
    auto sourceOf = [&](size_t member) -> const Box & {
      return pattern.sources[pattern.kind == Pattern::Kind::AllGather ? 0 : member];
    };
    if (cursor.offset == 0) {
      if (!sourceOf(self).hasShapeOf(pattern.targets[self]))
        throw Error(Fault::Run, devicesDisagree);
      sourceOf(self).copyTo(pattern.targets[self]);
    }
    // Each rank starts with another peer, so that they do not all turn to the same one.
    auto forEachBox = [&](auto visit) {
      for (int64_t distance = 1; distance < members; ++distance) {
        size_t from = (self + members - distance) % members, to = (self + distance) % members;
        visit(Kind::Receive, from, pattern.targets[from]);
        visit(Kind::Send, to, sourceOf(to));
      }
    };
    int64_t slice = std::max(passBytes / members, shortestSlice), longest = 0, strided = 0;
    forEachBox([&](Kind, size_t, const Box &box) {
      longest = std::max(longest, box.bytes());
      strided += !box.isDense() && box.bytes() > cursor.offset;
    });
    int64_t offset = cursor.offset, staged = 0;
    int64_t width =
        strided ? std::max<int64_t>(2 * passBytes / slice / strided, 1) * slice : longest;
    cursor.offset += width;
    cursor.isAtEnd = cursor.offset >= longest;

    auto stagedBytesOf = [&](const Box &box) {
      return box.isDense() ? 0 : clip(box, offset, width);
    };
    forEachBox([&](Kind, size_t, const Box &box) { staged += stagedBytesOf(box); });
    char *const start = stage(staged), *next = start;
    forEachBox([&](Kind kind, size_t member, const Box &box) {
      int64_t bytes = clip(box, offset, width);
      if (bytes == 0)
        return;
      char *data = box.isDense() ? box.data + offset : std::exchange(next, next + bytes);
      if (kind == Kind::Send && !box.isDense())
        box.read(offset, bytes, data);
      for (int64_t begin = 0; begin < bytes; begin += slice)
        post(kind, member, data + begin, std::min(slice, bytes - begin));
    });
    wait();
    next = start;
    forEachBox([&](Kind kind, size_t, const Box &box) {
      if (kind == Kind::Receive)
        unpack(next, box, offset, stagedBytesOf(box));
      next += stagedBytesOf(box);
    });
  }

  Script &script;
  const Pattern &pattern;
  const Tree &tree;
  Cursor &cursor;
  size_t self;
  int64_t members;

  int64_t size = 0, slot = 0; ///< The bytes of the vector, and of each member's slot in it.
  char *current = nullptr;    ///< The vector as it is now: the operand until the first fold.
  char *result = nullptr;
  char *arrivals = nullptr; ///< Room for the other half's values.
};

void Script::write(const Pattern &pattern, const Tree &tree, Cursor &cursor) {
  actions.clear();
  pieces.clear();
  next = 0;
  Writer(*this, pattern, tree, cursor).write();
}

bool Script::advance(Wire &wire, size_t lane, uint64_t tag) {
  for (; next < actions.size(); ++next) {
    const Action &action = actions[next];
    switch (action.kind) {
    case Kind::Send:
      wire.send(lane, action.device, tag, action.data);
      break;
    case Kind::Receive:
      wire.receive(lane, action.device, tag, action.data);
      break;
    case Kind::Wait:
      if (!wire.isDone(lane))
        return false;
      break;
    case Kind::Fold:
      action.combiner(action.left, action.right, action.data.data(), std::ssize(action.data));
      break;
    case Kind::Unpack:
      action.box->write(action.offset, std::ssize(action.data), action.data.data());
      break;
    }
  }
  return true;
}

} // namespace headrace::scripts
