#pragma once

#include "runtime/mesh/scripts/Script.h"

#include <array>
#include <map>

namespace headrace::scripts {

/// The patterns that a rank has started and not finished. They move on only when `advance` is
/// called, so no thread is needed.
///
/// A few passes of each pattern run at once, each in a lane with a tag and staging memory of its
/// own. Once `mostLanes` are busy, later reductions and all-gathers wait for the earlier ones. The
/// oldest never waits, and all ranks start patterns in the same order, so that cannot deadlock.
class Flights {
public:
  static constexpr size_t lanesPerFlight = 4, mostLanes = 8;

  /// `hosts` is as for a `Tree`.
  Flights(Wire &wire, std::vector<int> hosts) : wire(wire), hosts(std::move(hosts)) {}

  /// All members give the pattern the same `number`, which no other that is under way has.
  void start(const Pattern &pattern, uint64_t number);
  /// Takes each pattern as far as it goes without waiting. `awaited` does not wait for a lane.
  void advance(const Pattern *awaited = nullptr);

  bool isUnderWay(const Pattern &pattern) const;
  bool isIdle() const { return flights.empty(); }
  size_t stagingBytes() const;

  /// Forgets all patterns. The wire must be done with their messages.
  void clear();

private:
  struct Flight {
    const Pattern *pattern;
    const Tree *tree;
    uint64_t number;
    Cursor cursor;
    size_t passes = 0; ///< How many have started. Pass i has place i % `width` in `lanes`.
    size_t width = lanesPerFlight;
    std::array<std::optional<size_t>, lanesPerFlight> lanes;
  };

  /// Returns whether the flight has ended.
  bool advance(Flight &flight, bool isUrgent);
  void advanceLane(Flight &flight, size_t place);

  Wire &wire;
  std::vector<int> hosts;
  std::map<std::vector<int64_t>, Tree> trees; ///< By their members.
  std::vector<Flight> flights;                ///< The oldest first.
  std::vector<Script> scripts;                ///< One for each lane.
  std::vector<size_t> freeLanes;
};

} // namespace headrace::scripts
