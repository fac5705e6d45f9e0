#pragma once

#include "runtime/executor/ThreadBlocks.h"
#include "runtime/mesh/Team.h"
#include "runtime/mesh/World.h"

#include <deque>

namespace headrace {

/// The devices of this process, as one caller runs them.
struct Devices {
  Devices(const World &world, bool hasMesh, uint64_t memoryLimit);

  /// Null without a mesh.
  Transport *transportOf(int64_t device);

  /// As `Ranks::announceCompile`.
  void announceCompile(size_t signature, std::span<const Input> inputs) const;

  World world;
  std::unique_ptr<Team> team;         ///< Null unless the devices are threads of a mesh.
  std::deque<WorkingMemory> memories; ///< One for each of `World::localDevices`.
};

/// Runs one variant on all of the devices of this process at once. A model with no mesh has one.
class MeshExecutor {
public:
  /// What one of `World::localDevices` runs with.
  struct Part {
    std::shared_ptr<const Executable> executable;
    ThreadPool &pool;
    State &state;
  };

  /// `devices` must outlive this. Ranks compare `modelFingerprint`, since the code names no
  /// weight's value.
  MeshExecutor(Devices &devices, std::span<const Part> parts, std::string_view modelFingerprint);

  /// The one whose outputs the caller gets, and whose instructions are timed.
  const Executor &first() const { return members.front(); }

  void bind(std::span<const Input> inputs);

  /// An error on any device, also of another rank, ends the run on all with that error.
  void run(const Executor::Frame &frame);

  /// The shape of an output of the last run, as the caller has it.
  void readOutputShape(size_t index, Shape &shape) const;

private:
  void runOnThreads(const Executor::Frame &frame);
  void runAsRank(const Executor::Frame &frame);
  /// Memory for an output of a thread's that does not go to the caller.
  void *placeUnread(int64_t device, size_t index, int64_t elements);

  Devices &devices;
  std::vector<Executor> members;
  std::optional<ThreadBlocks> threadBlocks;
  std::vector<std::vector<Tensor>> unreadStrings; ///< By device.

  // Under MPI.
  uint64_t programHash = 0;
  std::vector<bool> isElsewhere; ///< For each local output, whether only other ranks have blocks.
};

} // namespace headrace
