#pragma once

#include "runtime/core/Mesh.h"

#include <map>

namespace headrace {

/// Plays a variant's instructions on a clock for each device, given how long each takes alone.
///
/// A device computes one thing at a time, and its link carries one collective at a time. A
/// collective holds up its members at once, or only at its `Await` if it overlaps other work. The
/// source of a transfer does not wait for the target to be ready, as with messages that are
/// buffered.
class Forecast {
public:
  explicit Forecast(std::span<const Mesh> meshes);

  /// A `mesh` of -1 stands for all devices.
  void compute(int32_t mesh, double seconds);
  void start(size_t instruction, int32_t sourceMesh, int32_t targetMesh, double seconds);
  void finish(size_t instruction);

  double seconds() const;
  /// What the busiest device spends on computing.
  double kernelSeconds() const;

private:
  /// Devices that are in the same meshes.
  struct Clock {
    bool isIn(int32_t mesh) const { return mesh < 0 || meshes[mesh]; }

    std::vector<bool> meshes;
    double now = 0, computed = 0, linkIsFree = 0;
  };

  struct Flight {
    int32_t sourceMesh, targetMesh;
    double end;
  };

  std::vector<Clock> clocks;
  std::map<size_t, Flight> flights;
};

} // namespace headrace
