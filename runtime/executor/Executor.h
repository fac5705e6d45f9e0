#pragma once

#include "runtime/core/Stop.h"
#include "runtime/core/ThreadPool.h"
#include "runtime/device/LoadedCluster.h"
#include "runtime/executor/Arena.h"
#include "runtime/executor/KernelLibrary.h"
#include "runtime/executor/State.h"
#include "runtime/executor/WorkingMemory.h"
#include "runtime/host/Host.h"
#include "runtime/program/Constants.h"
#include "runtime/program/Guards.h"

#include <chrono>

namespace headrace {

/// A variant with its code and constants loaded. It never changes, so threads share it.
struct Executable {
  Executable(std::shared_ptr<const format::VariantT> variant, ConstantStore &store,
             ThreadPool &pool, int64_t device = 0);

  std::shared_ptr<const format::VariantT> variant;
  KernelLibrary kernels;
  std::vector<Tensor> constants;
  std::vector<host::Kernel> hostKernels;                        ///< One for each instruction.
  std::vector<std::unique_ptr<device::LoadedCluster>> clusters; ///< Likewise.
  std::vector<TableSpec> tables;
  device::Plugin *plugin = nullptr; ///< Null unless an instruction needs it.
};

/// Places the variant's temporary buffers, one block for each in order, and returns the bytes that
/// they need.
size_t planArena(const format::VariantT &variant, std::span<const int64_t> registers,
                 ArenaPlanner &planner);

/// What one instruction took in one run.
struct Timing {
  double seconds = 0;
  int64_t count = 0; ///< How often it ran.
};

/// The instructions that one device has run, in order. It grows no further than its capacity.
struct Trace {
  using Clock = std::chrono::steady_clock;
  struct Event {
    size_t instruction;
    Clock::time_point start, end;
  };
  std::vector<Event> events;
};

class Transport;

/// Runs an Executable on one device for one caller.
class Executor {
public:
  /// What one run works on.
  struct Frame {
    std::span<const Input> inputs; ///< Must have the shapes that were given to `bind`.
    /// Gives the memory for an output, as soon as its number of elements is known.
    const std::function<void *(size_t index, int64_t elements)> &placeOutput;
    /// Ends the wait for the state's lock, and is polled at each iteration of a loop. A run that
    /// does not write the state also polls before each kernel and host op; one that does should not
    /// stop with its updates half done.
    Stop stop;
    /// If not empty, one entry for each instruction, to which the run adds its time.
    std::span<Timing> timings;
    /// If this is not empty, the first is this device's, and those of later devices follow.
    std::span<Trace> traces;
    /// If there is one, it is called once the state is locked, and may throw to prevent the run.
    std::function<void()> whenLocked;
  };

  /// `state` and `memory` must outlive this. So must `transport`, which says what device of a
  /// mesh this is.
  Executor(std::shared_ptr<const Executable> executable, ThreadPool &pool, State &state,
           WorkingMemory &memory, Transport *transport = nullptr);

  const format::VariantT &variant() const { return *executable->variant; }
  std::span<const int64_t> sizes() const { return registers; }

  /// Gets ready to run on inputs of these shapes, which the variant fits. Of the executors that
  /// share their memory, only the one that was bound last may run.
  void bind(std::span<const Input> inputs);

  void run(const Frame &frame);

  /// Takes the lock on the state that a run needs, if any.
  void lock(const Stop &stop);
  void unlock();
  /// Like `run`, for a caller that has already called `lock`.
  void runLocked(const Frame &frame);

  /// A view's shape in the last run.
  void readShape(const format::ViewT &view, Shape &shape) const;

private:
  /// A launch with its registers read, so that running it takes only the buffers' addresses.
  struct BoundLaunch {
    KernelFunction function = nullptr;
    bool isDataDependent = false; ///< It has a data-dependent size, so each run binds it again.
    int64_t tasks = 0, cycles = 0;
    size_t scratchBytes = 0; ///< For each thread.
    /// In a loop, each thread reverses the order of its tasks at every iteration. It then starts
    /// with the weights that it used last, which are still in its cache.
    bool isInLoop = false, isBackwards = false;
    std::vector<void *> buffers;
    std::vector<int64_t> sizes;
  };

  /// The extra state of a device in a mesh: its transport, and its role in each instruction.
  struct MeshContext;

  void findVariables(const Stop &stop);
  void bindLaunch(const format::LaunchT &launch, BoundLaunch &bound);
  void placeBuffers();
  void *placeOutput(const format::BufferT &buffer, const Frame &frame);
  void runInstructions(const Frame &frame);
  /// Both run one instruction and return the index of the next. `execute` first computes the
  /// instruction's data-dependent sizes; `act` expects them to be ready.
  size_t execute(size_t index, const Frame &frame);
  size_t act(size_t index, const Frame &frame);
  void launch(const format::LaunchT &launch, BoundLaunch &bound);

  // The instructions that run on the host, in HostInstructions.cpp.
  void executeOnHost(size_t index, const Frame &frame);
  void perform(const format::EvaluateT &action);
  void perform(const format::HostT &action, size_t instruction);
  void perform(const format::AllocateT &action, const Frame &frame);
  void perform(const format::AssignT &action);
  void perform(const format::ReadSizesT &action);
  void perform(const format::ReadVariableT &action);
  void perform(const format::WriteVariableT &action);

  // Those that drive a PJRT device, in DeviceInstructions.cpp.
  void executeOnDevice(size_t index);
  void perform(const format::DeviceReadT &action);
  void perform(const format::DeviceExecuteT &action, const device::LoadedCluster &cluster);

  // What differs on a mesh, in MeshInstructions.cpp.
  void joinMesh(Transport &transport);
  void startOnMesh();
  void abandonOnMesh();
  size_t executeOnMesh(size_t index, const Frame &frame);
  void startCollective(size_t index, const format::CollectiveT &action);
  void shareSizes(size_t index, const format::ShareSizesT &action);

  DType dtypeOf(int32_t buffer) const {
    return static_cast<DType>(variant().buffers[buffer]->dtype);
  }
  void release(int32_t buffer) {
    memory.pool().release(dtypeOf(buffer), blocks[buffer]);
    arrays[buffer].reset();
  }
  /// Borrows the view's memory.
  Tensor tensorOf(const format::ViewT &view) const;
  /// Sets the sizes that `view` leaves open, and fails unless it then has this type and shape.
  void fit(const format::ViewT &view, DType dtype, const Shape &shape);
  /// Has `view` refer to a tensor that has an owner, and sets the sizes that it leaves open.
  void receive(const format::ViewT &view, const Tensor &tensor, size_t capacity);

  std::shared_ptr<const Executable> executable;
  ThreadPool &pool;
  State &state;
  WorkingMemory &memory;
  ThreadPool::Turn *turn = nullptr; ///< During a run.
  int64_t device = 0;
  std::shared_ptr<MeshContext> meshContext; ///< Null without a mesh.
  std::vector<int64_t> coordinates;         ///< As `computeSizes` takes them.
  std::vector<Tensor *> variables;          ///< From the first `lock` on.
  bool readsState = false, writesState = false;

  std::vector<int64_t> registers;
  std::vector<Memory> blocks;         ///< Of each buffer.
  device::Arrays arrays;              ///< Of each buffer; null unless it is on the device.
  std::vector<int32_t> callerBuffers; ///< The inputs among them, and outputs of known sizes.
  std::vector<BoundLaunch> launches;  ///< One for each instruction.

  ArenaPlanner planner;
  size_t scratchBytes = 0; ///< The most that a launch needs for each thread, of those now bound.
  std::vector<Memory> stagedBlocks;
  std::vector<int64_t> stagedSizes;
};

} // namespace headrace
