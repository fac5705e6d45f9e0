#pragma once

#include "runtime/mesh/BlockPlace.h"
#include "runtime/model/Model.h"

namespace headrace {

/// For a rank under `local-io`. Its caller gives only the rank's own block of each input that is
/// *local*, while code is chosen for, and bound to, the whole shapes.
class LocalInputs {
public:
  LocalInputs(Code &code, size_t signature) : code(code), signature(signature) {}

  /// Whether the caller's tensor for that input is only a part along `dim`.
  bool isSplit(size_t input, size_t rank, size_t dim);

  /// Makes `whole` like `given`, but with the whole shape of each local input that has a value.
  /// That then counts as only a shape, though its `data` is the block. All ranks must call this
  /// together. Fails on this rank if one of its blocks is not the one that it should have.
  void measure(const Request &given, Request &whole);

private:
  /// Null unless the input is local.
  const BlockPlace *placeOf(size_t input, size_t rank);

  Code &code;
  size_t signature;
  std::map<std::pair<size_t, size_t>, std::optional<BlockPlace>> places; ///< By input and rank.
  std::vector<int64_t> sizes;
  Shape start, wanted;
};

} // namespace headrace
