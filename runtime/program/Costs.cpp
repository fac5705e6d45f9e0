#include "runtime/program/Costs.h"

#include <algorithm>
#include <cmath>

namespace headrace {

double secondsOfKernel(double flops, double bytes) {
  constexpr double flopsPerSecond = 70e9, bytesPerSecond = 20e9;
  return std::max(flops / flopsPerSecond, bytes / bytesPerSecond);
}

double secondsOfCollective(format::CollectiveKind kind, int64_t members, double bytes,
                           const Link &link) {
  using enum format::CollectiveKind;
  auto count = static_cast<double>(members);
  double levels = std::ceil(std::log2(count)), whole = bytes / link.bandwidth;
  double others = whole * (count - 1) / count;
  // Messages to many members are on their way together, so each adds only a part of the latency.
  double toEach = link.latency * (1 + (count - 2) / 8);
  switch (kind) {
  case AllReduce:
    return std::min(levels * (link.latency + whole), 2 * (levels * link.latency + others));
  case ReduceScatter:
    return levels * link.latency + others;
  case AllGather:
    return levels * link.latency + others * count;
  case AllToAll:
    return toEach + others;
  case Lookup:
    return 3 * toEach + others;
  case Route:
    return 2 * toEach + others;
  case Halo:
  case Transfer:
    return link.latency + whole;
  case OwnBlock:
    break;
  }
  return 0;
}

} // namespace headrace
