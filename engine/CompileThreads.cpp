#include "CompileThreads.h"

#include "runtime/core/Error.h"
#include "runtime/core/Fork.h"

#include <unistd.h>

#include <cstring>
#include <deque>
#include <memory>
#include <mutex>

namespace headrace {
namespace {

struct BackgroundQueue {
  const unsigned born = forkCount();
  std::deque<std::function<void()>> waiting;
  bool isServed = false;
};

std::mutex backgroundMutex;
/// A forked child leaks its parent's.
BackgroundQueue *backgroundQueue = nullptr;

void serveBackgroundQueue() {
  // On Linux this affects only the calling thread. It then gets a tenth of a busy core, which is
  // little enough to leave calls alone, and enough to finish on a machine that is never idle.
  constexpr int niceness = 10;
  std::ignore = nice(niceness);
  while (true) {
    ForkDelay delay;
    std::unique_lock lock(backgroundMutex);
    if (backgroundQueue->waiting.empty()) {
      backgroundQueue->isServed = false;
      return;
    }
    std::function<void()> work = std::move(backgroundQueue->waiting.front());
    backgroundQueue->waiting.pop_front();
    lock.unlock();
    work();
  }
}

} // namespace

CompileThread::CompileThread(std::function<void()> work) {
  // Passes recurse as deeply as a graph nests, and the default for a thread may be only 2 MB.
  constexpr size_t stackBytes = 8 << 20;
  using Work = std::function<void()>;
  auto owned = std::make_unique<Work>(std::move(work));
  auto start = [](void *argument) -> void * {
    pthread_setname_np(pthread_self(), "hr-compile");
    (*std::unique_ptr<Work>(static_cast<Work *>(argument)))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  int error = pthread_create(&thread, &attributes, start, owned.get());
  pthread_attr_destroy(&attributes);
  if (error)
    fail(Fault::System, "out of memory or threads: cannot start the compiler: {}",
         std::strerror(error));
  std::ignore = owned.release();
}

CompileThread::~CompileThread() {
  if (!isJoined)
    pthread_detach(thread);
}

void CompileThread::join() {
  pthread_join(thread, nullptr);
  isJoined = true;
}

void runInBackground(std::function<void()> work) {
  std::lock_guard lock(backgroundMutex);
  if (!backgroundQueue || backgroundQueue->born != forkCount())
    backgroundQueue = new BackgroundQueue;
  if (!backgroundQueue->isServed) {
    CompileThread detached(serveBackgroundQueue);
    backgroundQueue->isServed = true;
  }
  backgroundQueue->waiting.push_back(std::move(work));
}

} // namespace headrace
