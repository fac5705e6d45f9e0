#pragma once

#include "runtime/core/ThreadPool.h"
#include "runtime/executor/Arena.h"
#include "runtime/executor/KernelLibrary.h"
#include "runtime/program/Constants.h"
#include "runtime/program/Guards.h"

namespace headrace {

/// A variant with its code and constants loaded. It never changes, so threads share it.
struct Executable {
  Executable(std::shared_ptr<const format::VariantT> variant, ConstantStore &store,
             ThreadPool &pool)
      : variant(std::move(variant)), kernels(*this->variant),
        constants(store.load(*this->variant, pool)) {}

  std::shared_ptr<const format::VariantT> variant;
  KernelLibrary kernels;
  std::vector<Tensor> constants;
};

/// Places the variant's temporary buffers, one block for each in order, and returns the bytes that
/// they need.
size_t planArena(const format::VariantT &variant, std::span<const int64_t> registers,
                 ArenaPlanner &planner);

/// Runs an Executable for one caller, whose working memory it holds.
class Executor {
public:
  Executor(std::shared_ptr<const Executable> executable, ThreadPool &pool);

  const format::VariantT &variant() const { return *executable->variant; }
  std::span<const int64_t> sizes() const { return registers; }

  /// Gets ready to run on inputs of these shapes, which the variant fits.
  void bind(std::span<const Input> inputs);

  /// A view under the bound sizes. Its data is only valid during a run.
  Tensor tensorOf(const format::ViewT &view) const;

  /// Runs on inputs of the bound shapes, and fills outputs of the sizes that follow from them.
  /// If `seconds` is not empty, it gets the time of each instruction.
  void run(std::span<const Input> inputs, std::span<const Tensor> outputs,
           std::span<double> seconds = {});

private:
  /// A launch with its registers read, so that running it takes only the buffers' addresses.
  struct BoundLaunch {
    KernelFunction function = nullptr;
    int64_t tasks = 0;
    std::vector<void *> buffers;
    std::vector<int64_t> sizes;
  };

  void placeBuffers();
  void execute(size_t index);
  void launch(const format::LaunchT &launch, BoundLaunch &bound);
  void evaluateOnHost(const format::EvaluateT &action);

  std::shared_ptr<const Executable> executable;
  ThreadPool &pool;

  std::vector<int64_t> registers;
  std::vector<void *> addresses;      ///< Of each buffer.
  std::vector<int32_t> callerBuffers; ///< The inputs and outputs among them.
  std::vector<BoundLaunch> launches;  ///< One for each instruction.

  ArenaPlanner planner;
  std::shared_ptr<void> memory; ///< The arena, then each thread's scratch.
  size_t capacity = 0;
  char *scratch = nullptr;
  size_t scratchPerThread = 0;
  std::vector<Tensor> strings; ///< Temporaries that need constructing, so cannot share an arena.
};

} // namespace headrace
