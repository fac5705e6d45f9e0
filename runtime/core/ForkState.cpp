#include "runtime/core/ForkState.h"

#include <pthread.h>

#include <thread>

namespace headrace {
namespace {

constinit ProcessForkState process;
constinit thread_local ThreadForkState thisThread;
thread_local bool waitedInVain = false;

void beforeFork() {
  ++process.forkingThreads;
  auto deadline = std::chrono::steady_clock::now() + forkPatience;
  while ((waitedInVain = process.busyThreads > (thisThread.depth > 0)) &&
         std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(forkNap);
}

void inParent() { --process.forkingThreads; }

void inChild() {
  ++process.forks;
  process.isUnsettled |= waitedInVain;
  process.forkingThreads = 0;
  process.busyThreads = thisThread.depth > 0;
}

[[maybe_unused]] const int registered = pthread_atfork(beforeFork, inParent, inChild);

} // namespace

ProcessForkState &processForkState() { return process; }
ThreadForkState &threadForkState() { return thisThread; }

} // namespace headrace
