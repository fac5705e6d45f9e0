/// A forked child has only the thread that forked, and every lock as it was at that moment.
#pragma once

namespace headrace {

/// How many forks lie between this process and the one that loaded the library. Threads that were
/// started under another count are gone.
unsigned forkCount();

/// While one of these lives on another thread, `fork` waits, so that the child finds no lock taken
/// and no change half made. If it waits in vain, making one in the child is an error.
class ForkDelay {
public:
  ForkDelay();
  ForkDelay(const ForkDelay &) = delete;
  ForkDelay &operator=(const ForkDelay &) = delete;
  ~ForkDelay();
};

} // namespace headrace
