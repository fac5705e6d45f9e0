#include "runtime/mesh/scripts/Flights.h"

#include <algorithm>
#include <numeric>

namespace headrace::scripts {
namespace {

/// Whether the pattern's boxes go straight from member to member.
bool isDirect(const Pattern &pattern) {
  return pattern.kind == Pattern::Kind::Exchange ||
         (pattern.kind == Pattern::Kind::AllGather && pattern.group->members.size() <= 2);
}

} // namespace

void Flights::start(const Pattern &pattern, uint64_t number) {
  const Group &group = *pattern.group;
  const Tree &tree = trees.try_emplace(group.members, group, hosts).first->second;
  flights.push_back({.pattern = &pattern,
                     .tree = &tree,
                     .number = number,
                     .width = isDirect(pattern) ? 1 : lanesPerFlight});
}

void Flights::advance(const Pattern *awaited) {
  for (auto flight = flights.begin(); flight != flights.end();) {
    const Pattern &pattern = *flight->pattern;
    // A pipeline's later stages post their receives early, and those must not hold up its sends.
    bool isUrgent = flight == flights.begin() || &pattern == awaited || isDirect(pattern) ||
                    pattern.kind == Pattern::Kind::Broadcast;
    flight = advance(*flight, isUrgent) ? flights.erase(flight) : flight + 1;
  }
}

bool Flights::advance(Flight &flight, bool isUrgent) {
  for (size_t age = 0; age < flight.width; ++age)
    advanceLane(flight, (flight.passes + age) % flight.width);
  while (!flight.cursor.isAtEnd && !flight.lanes[flight.passes % flight.width] &&
         (isUrgent || scripts.size() - freeLanes.size() < mostLanes)) {
    if (freeLanes.empty()) {
      scripts.emplace_back();
      freeLanes.push_back(scripts.size() - 1);
    }
    size_t place = flight.passes++ % flight.width, lane = freeLanes.back();
    freeLanes.pop_back();
    flight.lanes[place] = lane;
    scripts[lane].write(*flight.pattern, *flight.tree, flight.cursor);
    advanceLane(flight, place);
  }
  return flight.cursor.isAtEnd &&
         std::ranges::none_of(flight.lanes, [](auto lane) { return lane.has_value(); });
}

void Flights::advanceLane(Flight &flight, size_t place) {
  std::optional<size_t> &lane = flight.lanes[place];
  if (!lane || !scripts[*lane].advance(wire, *lane, flight.number * lanesPerFlight + place))
    return;
  freeLanes.push_back(*lane);
  lane.reset();
}

bool Flights::isUnderWay(const Pattern &pattern) const {
  return std::ranges::count(flights, &pattern, &Flight::pattern) > 0;
}

size_t Flights::stagingBytes() const {
  size_t bytes = 0;
  for (const Script &script : scripts)
    bytes += script.stagingBytes();
  return bytes;
}

void Flights::clear() {
  flights.clear();
  freeLanes.resize(scripts.size());
  std::iota(freeLanes.begin(), freeLanes.end(), 0);
}

} // namespace headrace::scripts
