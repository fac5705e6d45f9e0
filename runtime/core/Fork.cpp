#include "runtime/core/Fork.h"

#include "runtime/core/Error.h"
#include "runtime/core/ForkState.h"

#include <thread>
#include <utility>

namespace headrace {
namespace {

void becomeBusy() {
  ProcessForkState &process = processForkState();
  for (++process.busyThreads; process.forkingThreads > 0; ++process.busyThreads) {
    --process.busyThreads;
    while (process.forkingThreads > 0)
      std::this_thread::sleep_for(forkNap);
  }
}

} // namespace

unsigned forkCount() { return processForkState().forks; }

ForkDelay::ForkDelay() {
  if (processForkState().isUnsettled)
    fail(Fault::System,
         "this process was forked while another thread was in a compile, or a call with state, "
         "that did not end within {} seconds; fork earlier, or start a new process",
         forkPatience.count());
  if (threadForkState().depth++ == 0)
    becomeBusy();
}

ForkDelay::~ForkDelay() {
  if (--threadForkState().depth == 0)
    --processForkState().busyThreads;
}

Pausable::Pausable() : outer(std::exchange(threadForkState().isPausable, true)) {}

Pausable::~Pausable() { threadForkState().isPausable = outer; }

bool Pausable::isUnderWay() {
  const ThreadForkState &thread = threadForkState();
  return thread.isPausable && thread.depth == 1;
}

ForkPermit::ForkPermit() : isLifted(Pausable::isUnderWay()) {
  if (!isLifted)
    return;
  // What runs inside, such as a user's callback, has promised nothing.
  threadForkState() = {.depth = 0, .isPausable = false};
  --processForkState().busyThreads;
}

ForkPermit::~ForkPermit() {
  if (!isLifted)
    return;
  becomeBusy();
  threadForkState() = {.depth = 1, .isPausable = true};
}

void awaitQuietMomentToFork() {
  auto deadline = std::chrono::steady_clock::now() + forkPatience;
  while (processForkState().busyThreads > (threadForkState().depth > 0) &&
         std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(forkNap);
}

void pauseForFork() {
  if (processForkState().forkingThreads > 0)
    ForkPermit permit;
}

} // namespace headrace
