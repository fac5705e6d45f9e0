#pragma once

#include "runtime/mesh/scripts/Tree.h"
#include "runtime/mesh/scripts/Wire.h"

namespace headrace::scripts {

/// A pattern is cut into *passes* of about this many bytes, so that it needs little memory.
constexpr int64_t passBytes = 512 << 10;

/// Where the next pass of a pattern starts.
struct Cursor {
  size_t row = 0;
  int64_t offset = 0;
  bool isAtEnd = false;
};

/// What one rank does for one pass: rounds of messages, each followed by some local work. All but
/// an exchange take O(log p) messages in a group of p.
class Script {
public:
  struct Action {
    enum class Kind : uint8_t {
      Send,    ///< `data`, to `device`.
      Receive, ///< `data`, from `device`.
      Wait,    ///< For all messages so far.
      Fold,    ///< `left` and `right` into `data`.
      Unpack,  ///< `data` into `box`, from its byte `offset`.
    };
    Kind kind = Kind::Wait;
    std::span<char> data;
    int64_t device = 0, offset = 0;
    const Box *box = nullptr;
    Combiner combiner = nullptr;
    const char *left = nullptr, *right = nullptr;
  };

  /// Becomes the pass at `cursor`, and moves that on.
  void write(const Pattern &pattern, const Tree &tree, Cursor &cursor);

  /// Goes on until it would have to wait, and returns whether it has ended.
  bool advance(Wire &wire, size_t lane, uint64_t tag);

  size_t stagingBytes() const { return staging.size(); }

private:
  class Writer;

  /// Elements of one type in the vector that a pass reduces.
  struct Piece {
    size_t row;
    int64_t offset, bytes; ///< In that row of the pattern.
    int64_t start;         ///< In the vector.
  };

  std::vector<Action> actions;
  size_t next = 0;
  std::vector<Piece> pieces;
  std::vector<char> staging;
};

} // namespace headrace::scripts
