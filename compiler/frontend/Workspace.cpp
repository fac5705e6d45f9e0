#include "compiler/frontend/Workspace.h"

#include "runtime/core/Fork.h"

#include <sys/mman.h>

namespace headrace {
namespace {

bool canMap(size_t bytes) {
  void *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return memory != MAP_FAILED && munmap(memory, bytes) == 0;
}

/// MLIR and LLVM cannot survive a failed allocation, so they do not start without ample room.
unsigned threadsWithRoom(const ModelFiles &model, unsigned threads) {
  // A thread reserves a stack, and a heap of its own.
  constexpr size_t leastBytes = 128 << 20, bytesPerNode = 32 << 10, bytesPerThread = 160 << 20;
  size_t nodes = 0;
  for (const auto &[op, count] : model.nodeCounts())
    nodes += count;
  size_t bytes = leastBytes + nodes * bytesPerNode;
  while (threads > 1 && !canMap(bytes + threads * bytesPerThread))
    threads /= 2;
  if (threads == 1 && !canMap(bytes))
    fail(Fault::System, "out of memory: compiling needs room for {} more bytes", bytes);
  return threads;
}

/// For `Pausable` work. Each thread delays a fork only while it runs a task, and not while it waits
/// for the others, so that all of them can pause at once.
class PausablePool : public llvm::ThreadPoolInterface {
public:
  explicit PausablePool(llvm::ThreadPoolStrategy strategy) : threads(strategy) {}

  void wait() override {
    ForkPermit permit;
    threads.wait();
  }
  void wait(llvm::ThreadPoolTaskGroup &group) override {
    ForkPermit permit;
    threads.wait(group);
  }
  unsigned getMaxConcurrency() const override { return threads.getMaxConcurrency(); }

private:
  void asyncEnqueue(llvm::unique_function<void()> task, llvm::ThreadPoolTaskGroup *group) override {
    auto pausably = [task = std::move(task)]() mutable {
      ForkDelay delay;
      Pausable holdsNoLock;
      task();
    };
    if (group)
      threads.async(*group, std::move(pausably));
    else
      threads.async(std::move(pausably));
  }

  llvm::DefaultThreadPool threads;
};

std::unique_ptr<llvm::ThreadPoolInterface> makePool(unsigned threads) {
  if (Pausable::isUnderWay())
    return std::make_unique<PausablePool>(llvm::hardware_concurrency(threads));
  return std::make_unique<llvm::DefaultThreadPool>(llvm::hardware_concurrency(threads));
}

} // namespace

Workspace::Workspace(const Frontend &frontend, const ModelFiles &model, unsigned threads,
                     std::function<bool()> isAbandoned)
    : pool(makePool(threadsWithRoom(model, threads))), context(MLIRContext::Threading::DISABLED) {
  DialectRegistry registry;
  registerDialects(registry);
  frontend.registerDialects(registry);
  context.appendDialectRegistry(registry);
  if (pool->getMaxConcurrency() > 1)
    context.setThreadPool(*pool);
  context.registerActionHandler([isAbandoned = std::move(isAbandoned)](
                                    function_ref<void()> act, const tracing::Action &action) {
    pauseForFork();
    if (!isa<PassExecutionAction>(action) || !isAbandoned || !isAbandoned())
      act();
  });
  context.loadAllAvailableDialects();
  context.printOpOnDiagnostic(false);
  auto *dialect = context.getLoadedDialect<hr::HrDialect>();
  dialect->limits = model.limits();
  dialect->readWeight = [&model](const std::string &name, bool isVariable) {
    return model.weight(name, isVariable).read();
  };
}

} // namespace headrace
