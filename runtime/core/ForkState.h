/// What the classes of Fork.h share with the handlers that run at a fork.
#pragma once

#include <atomic>
#include <chrono>

namespace headrace {

/// How long `fork` waits for busy threads. It cannot wait forever: a model's loop may never end,
/// and a user's op may need a lock that the forking thread holds.
constexpr std::chrono::seconds forkPatience{10};
constexpr std::chrono::microseconds forkNap{100};

struct ProcessForkState {
  std::atomic<unsigned> forks = 0;
  std::atomic<int> busyThreads = 0, forkingThreads = 0;
  bool isUnsettled = false; ///< Changes only while the process has one thread.
};

struct ThreadForkState {
  int depth = 0; ///< How many `ForkDelay`s the thread holds.
  bool isPausable = false;
};

ProcessForkState &processForkState();
ThreadForkState &threadForkState();

} // namespace headrace
