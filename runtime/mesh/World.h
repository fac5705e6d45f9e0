#pragma once

#include "runtime/core/Mesh.h"

#include <functional>

namespace headrace {

class Ranks;

/// The processes that run a model together: the ranks of an MPI job, each of which is one device,
/// or this process alone, whose devices are threads.
///
/// Every rank must make the same calls of `barrier`, `gather` and `together`, in the same order.
class World {
public:
  /// Whether an MPI launcher started this process.
  static bool isLaunched();

  /// The ranks if there is a mesh and a launcher, and this process alone otherwise. Fails unless
  /// there is one rank for each device. `timeout` is the option `rank-timeout`.
  static World of(std::span<const Mesh> meshes, double timeout);

  /// Whether the devices are ranks, of which there may be just one.
  bool hasRanks() const { return job != nullptr; }
  Ranks &ranks() const { return *job; }
  double rankTimeout() const { return timeout; }
  int64_t rank() const { return ownRank; }
  int64_t size() const { return job ? devices : 1; }

  /// The devices that this process runs: all of them with threads, or only its own under MPI.
  std::vector<int64_t> localDevices() const;
  /// How many threads each of those may use, given the option `threads`, which may be 0.
  unsigned threadsPerDevice(unsigned threads) const;

  void barrier() const { gather({}); }

  /// What each rank has given, by rank.
  std::vector<std::string> gather(std::string_view bytes) const;

  /// As `Ranks::sum`.
  void sum(std::span<int64_t> numbers, uint64_t meaning) const;

  /// Runs `work`, and waits for all ranks to have run theirs. If that failed on any, it fails on
  /// all, with the error of the lowest such rank.
  void together(const std::function<void()> &work) const;

  /// Like `together`, but a rank whose `work` succeeds does not wait. It learns of another rank's
  /// failure the next time that the ranks synchronize.
  void shareFailure(const std::function<void()> &work) const;

private:
  Ranks *job = nullptr;
  int64_t ownRank = 0, devices = 1;
  double timeout = 0;
};

} // namespace headrace
