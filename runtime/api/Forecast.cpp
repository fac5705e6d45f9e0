#include "runtime/api/Forecast.h"

#include <algorithm>
#include <set>

namespace headrace {

Forecast::Forecast(std::span<const Mesh> meshes) {
  std::vector memberships(deviceCountOf(meshes), std::vector<bool>(meshes.size()));
  for (size_t mesh = 0; mesh < meshes.size(); ++mesh)
    for (int64_t device : meshes[mesh].devices)
      memberships[device][mesh] = true;
  for (const std::vector<bool> &membership : std::set(memberships.begin(), memberships.end()))
    clocks.push_back({membership});
}

void Forecast::compute(int32_t mesh, double seconds) {
  for (Clock &clock : clocks) {
    if (clock.isIn(mesh)) {
      clock.now += seconds;
      clock.computed += seconds;
    }
  }
}

void Forecast::start(size_t instruction, int32_t sourceMesh, int32_t targetMesh, double seconds) {
  double begin = 0;
  for (const Clock &clock : clocks)
    if (clock.isIn(sourceMesh))
      begin = std::max({begin, clock.now, clock.linkIsFree});
  for (Clock &clock : clocks)
    if (clock.isIn(sourceMesh))
      clock.linkIsFree = begin + seconds;
  flights[instruction] = {sourceMesh, targetMesh, begin + seconds};
}

void Forecast::finish(size_t instruction) {
  const Flight &flight = flights.at(instruction);
  for (Clock &clock : clocks)
    if (clock.isIn(flight.sourceMesh) || clock.isIn(flight.targetMesh))
      clock.now = std::max(clock.now, flight.end);
}

double Forecast::seconds() const { return std::ranges::max(clocks, {}, &Clock::now).now; }

double Forecast::kernelSeconds() const {
  return std::ranges::max(clocks, {}, &Clock::computed).computed;
}

} // namespace headrace
