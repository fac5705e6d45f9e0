#pragma once

namespace headrace {

/// How fast one device of a mesh reaches another, as far as the cost model is told.
struct Link {
  double latency = 5e-6;  ///< In seconds.
  double bandwidth = 5e9; ///< In bytes a second.
};

} // namespace headrace
