#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace headrace {

/// How much a model may ask for. docs/limits.md says what each limit counts.
struct Limits {
  uint64_t nodes = 2'000'000;
  uint64_t nesting = 256;
  uint64_t callDepth = 256;
  /// TensorFlow's kernels stop at 8; this leaves room for the axes that rewrites add.
  uint64_t rank = 32;
  uint64_t constantBytes = uint64_t{1} << 31;
  uint64_t callBytes = 0; ///< 0 stands for all of the machine's memory.

  /// Reads "NAME=VALUE".
  void set(std::string_view setting);
};

/// Ends a message: "the limit nodes=100; the option 'limit' sets another".
std::string describeLimit(const Limits &limits, uint64_t Limits::*limit);

/// Fails if `amount` is past the limit. `what` is such as "the graph has more nodes than".
void enforceLimit(const Limits &limits, uint64_t Limits::*limit, uint64_t amount,
                  std::string_view what);

} // namespace headrace
