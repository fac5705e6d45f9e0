#include "runtime/executor/Executor.h"

#include "runtime/core/Error.h"
#include "runtime/core/Fork.h"
#include "runtime/core/Mesh.h"
#include "runtime/program/DeviceActions.h"
#include "runtime/program/HostOps.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace headrace {
namespace {

/// How many tasks to split a kernel into. Handing work to another core costs about a microsecond,
/// plus cold caches, so a small kernel gets fewer tasks than there are threads. A large one gets
/// several for each thread, so that fast threads can take work from slow ones.
int64_t taskCount(int64_t cycles, int64_t threads, bool isCoarse, bool isInLoop) {
  constexpr int64_t cyclesToShare = 6'000, mostPerThread = 8;
  int64_t cyclesToBalance = isCoarse ? 2'000'000 : isInLoop ? 8'000 : 60'000;
  if ((threads == 1 && !isInLoop) || cycles < cyclesToShare * threads)
    return std::clamp<int64_t>(cycles / cyclesToShare, 1, threads);
  return threads * std::clamp<int64_t>(cycles / threads / cyclesToBalance, 1, mostPerThread);
}

/// Keeps the failure of a launch's lowest-numbered task, so that the error does not depend on how
/// the threads were scheduled.
class FirstFailure {
public:
  /// `hasValues` says whether scratch memory is large enough to hold a kernel's `FailureValues`.
  explicit FirstFailure(bool hasValues) : hasValues(hasValues) {}

  [[gnu::cold]] void note(int64_t task, int32_t status, const void *scratch) {
    std::lock_guard lock(mutex);
    if (firstStatus != 0 && firstTask < task)
      return;
    firstTask = task;
    firstStatus = status;
    if (hasValues)
      values = *static_cast<const FailureValues *>(scratch);
  }

  void rethrow(const format::LaunchT &launch) const {
    if (firstStatus != 0)
      throw Error(Fault::Run,
                  fillMessage(launch.failures.at(firstStatus - 1),
                              std::array{std::to_string(values[0]), std::to_string(values[1])}));
  }

private:
  std::mutex mutex;
  bool hasValues;
  int32_t firstStatus = 0;
  int64_t firstTask = 0;
  FailureValues values{};
};

/// Fails, naming the instruction's node, if the call was cancelled or is past its deadline.
void poll(const Stop &stop, const format::InstructionT &next) {
  if (stop.isDue())
    withContext([&] { stop.raise(); }, "node '{}'", next.nodes.front());
}

} // namespace

Executable::Executable(std::shared_ptr<const format::VariantT> variant, ConstantStore &store,
                       ThreadPool &pool, int64_t device)
    : variant(std::move(variant)), kernels(*this->variant),
      constants(store.load(*this->variant, pool, device, this->variant)) {
  for (const auto &table : this->variant->tables)
    tables.push_back(fromFormat(*table));
  for (const auto &instruction : this->variant->instructions) {
    host::Kernel &kernel = hostKernels.emplace_back();
    std::unique_ptr<device::LoadedCluster> &cluster = clusters.emplace_back();
    if (const format::HostT *op = instruction->action.AsHost())
      kernel = withContext([&] { return host::makeKernel(op->kernel, fromFormat(op->attributes)); },
                           "node '{}' ({})", instruction->nodes.front(), op->op);
    if (!isDeviceAction(instruction->action) ||
        (instruction->mesh >= 0 &&
         !Mesh::parse(this->variant->meshes[instruction->mesh]).contains(device)))
      continue;
    plugin = &device::Plugin::load(this->variant->plugin);
    if (instruction->action.AsDeviceExecute())
      cluster = std::make_unique<device::LoadedCluster>(this->variant, *instruction, constants,
                                                        *plugin, device);
  }
}

size_t planArena(const format::VariantT &variant, std::span<const int64_t> registers,
                 ArenaPlanner &planner) {
  planner.blocks.clear();
  for (const auto &buffer : variant.buffers) {
    if (buffer->storage != format::Storage::Arena)
      continue;
    size_t elements = elementCount(registers.subspan(buffer->elements, 1));
    planner.blocks.push_back(
        {elements * sizeOf(static_cast<DType>(buffer->dtype)), buffer->first, buffer->last});
  }
  return planner.plan();
}

Executor::Executor(std::shared_ptr<const Executable> executable, ThreadPool &pool, State &state,
                   WorkingMemory &memory, Transport *transport)
    : executable(std::move(executable)), pool(pool), state(state), memory(memory),
      blocks(variant().buffers.size()), arrays(blocks.size()),
      launches(variant().instructions.size()) {
  if (transport)
    joinMesh(*transport);
  else if (!variant().meshes.empty())
    fail(Fault::Internal, "sharded code has been given no devices to run on");
  for (size_t index = 0; index < blocks.size(); ++index)
    if (const format::BufferT &buffer = *variant().buffers[index];
        buffer.storage == format::Storage::Constant)
      blocks[index].data = this->executable->constants[buffer.index].data;

  for (size_t index = 0; index < launches.size(); ++index)
    if (const format::JumpT *jump = variant().instructions[index]->action.AsJump();
        jump && jump->kind == format::JumpKind::Repeat)
      for (size_t inner = jump->targets[0]; inner < index; ++inner)
        launches[inner].isInLoop = true;

  readsState = !variant().variables.empty() ||
               std::ranges::any_of(this->executable->hostKernels,
                                   [](const host::Kernel &kernel) { return kernel != nullptr; });
  writesState = variant().writes_tables;
  for (const auto &use : variant().variables)
    writesState |= use->written;
}

void Executor::findVariables(const Stop &stop) {
  auto findAll = [&] {
    variables.clear();
    for (const auto &use : variant().variables)
      if (auto found = state.variables.find(use->name); found != state.variables.end())
        variables.push_back(&found->second);
    return variables.size() == variant().variables.size();
  };
  if (std::shared_lock reading = state.mutex.forReading(stop); findAll())
    return;
  std::unique_lock writing = state.mutex.forWriting(stop);
  for (const auto &use : variant().variables) {
    Shape shape = use->shape;
    std::ranges::replace(shape, unknownSize, 0);
    if (!state.variables.contains(use->name))
      state.variables.emplace(use->name, Tensor::zeros(static_cast<DType>(use->dtype), shape));
  }
  findAll();
}

void Executor::bind(std::span<const Input> inputs) {
  MemoryMeter::Scope metered(&memory.meter());
  memory.meter().forgetOutputs();
  computeSizes(variant(), inputs, registers, coordinates);
  auto isDataDependent = [&](int32_t size) { return registers[size] == lateSize; };
  bool followsShared = false;
  for (size_t index = 0; index < launches.size(); ++index) {
    const format::LaunchT *launch = variant().instructions[index]->action.AsLaunch();
    if (!launch)
      continue;
    BoundLaunch &bound = launches[index];
    bound.function = executable->kernels[launch->kernel];
    bound.buffers.resize(launch->buffers.size());
    bound.isDataDependent = std::ranges::any_of(launch->sizes, isDataDependent) ||
                            isDataDependent(launch->bytes_written) ||
                            isDataDependent(launch->scratch) || isDataDependent(launch->cycles);
    if (bound.isDataDependent)
      continue;
    bindLaunch(*launch, bound);
    // If the previous kernel ran on several threads, its results are in their caches. Split this
    // one too, even if it computes little, so that they need not all move to one core.
    constexpr int64_t bytesToShare = 32 << 10;
    if (followsShared && bound.tasks == 1 && registers[launch->cycles] > 0 &&
        registers[variant().instructions[index]->bytes] >= bytesToShare)
      bound.tasks = pool.size();
    followsShared = bound.tasks > 1;
  }
  placeBuffers();
}

void Executor::bindLaunch(const format::LaunchT &launch, BoundLaunch &bound) {
  bound.sizes.clear();
  for (int32_t size : launch.sizes)
    bound.sizes.push_back(registers[size]);
  // Sizes can be negative in a branch that is not taken.
  bool idle = registers[launch.bytes_written] <= 0;
  bound.cycles = idle ? 0 : registers[launch.cycles];
  bound.tasks = idle ? 0 : taskCount(bound.cycles, pool.size(), launch.coarse, bound.isInLoop);
  bound.scratchBytes = idle ? 0 : std::max<int64_t>(registers[launch.scratch], 0);
}

void Executor::placeBuffers() {
  char *arena = memory.reserveArena(planArena(variant(), registers, planner));
  scratchBytes = 0;
  for (const BoundLaunch &bound : launches)
    scratchBytes = std::max(scratchBytes, bound.isDataDependent ? 0 : bound.scratchBytes);
  callerBuffers.clear();
  auto planned = planner.blocks.begin();
  for (int32_t index = 0; index < std::ssize(blocks); ++index) {
    const format::BufferT &buffer = *variant().buffers[index];
    if (buffer.storage == format::Storage::Arena)
      blocks[index].data = arena + planned++->offset;
    else if (buffer.storage == format::Storage::Input ||
             (buffer.storage == format::Storage::Output && registers[buffer.elements] != lateSize))
      callerBuffers.push_back(index);
  }
}

void *Executor::placeOutput(const format::BufferT &buffer, const Frame &frame) {
  int64_t elements = elementCount({&registers[buffer.elements], 1});
  memory.meter().addOutput(elements * sizeOf(static_cast<DType>(buffer.dtype)));
  MemoryMeter::Scope unmetered(nullptr);
  return frame.placeOutput(buffer.index, elements);
}

void Executor::lock(const Stop &stop) {
  if (variables.size() != variant().variables.size())
    findVariables(stop);
  if (writesState)
    state.mutex.lock(stop);
  else if (readsState)
    state.mutex.lock_shared(stop);
  // This is the last moment at which a run that writes can stop with nothing changed.
  if (writesState && stop.isDue()) {
    unlock();
    stop.raise();
  }
}

void Executor::unlock() {
  if (writesState)
    state.mutex.unlock();
  else if (readsState)
    state.mutex.unlock_shared();
}

void Executor::run(const Frame &frame) {
  if (!readsState && !writesState)
    return runLocked(frame);
  ForkDelay delay;
  lock(frame.stop);
  std::lock_guard held(*this, std::adopt_lock);
  if (frame.whenLocked)
    frame.whenLocked();
  runLocked(frame);
}

void Executor::runLocked(const Frame &frame) {
  MemoryMeter::Scope metered(&memory.meter());
  memory.meter().forgetOutputs();
  // Allocate now, so that running out of memory does not stop a run that has changed the state.
  memory.reserveScratch(scratchBytes, pool.size());
  for (int32_t index : callerBuffers) {
    const format::BufferT &buffer = *variant().buffers[index];
    blocks[index].data = buffer.storage == format::Storage::Input
                             ? frame.inputs[buffer.index].tensor.data
                             : placeOutput(buffer, frame);
  }
  if (meshContext)
    startOnMesh();
  FlushDenormals flush;
  ThreadPool::Turn ownTurn(pool);
  turn = &ownTurn;
  try {
    runInstructions(frame);
  } catch (...) {
    if (meshContext)
      abandonOnMesh();
    // Drop all pooled buffers. One that still shared a variable's memory would keep the next call
    // from updating that variable in place.
    for (int32_t index = 0; index < std::ssize(blocks); ++index)
      if (variant().buffers[index]->storage == format::Storage::Pool)
        blocks[index] = {};
    std::ranges::fill(arrays, nullptr);
    stagedBlocks.clear();
    memory.pool().clear();
    throw;
  }
}

void Executor::runInstructions(const Frame &frame) {
  for (size_t index = 0; index < launches.size();) {
    if (frame.timings.empty() && frame.traces.empty()) {
      index = execute(index, frame);
      continue;
    }
    Trace::Event event{index, Trace::Clock::now()};
    index = execute(index, frame);
    event.end = Trace::Clock::now();
    if (!frame.timings.empty()) {
      // The wait for a collective counts towards the instruction that started it.
      const format::AwaitT *wait = variant().instructions[event.instruction]->action.AsAwait();
      Timing &timing = frame.timings[wait ? wait->instruction : event.instruction];
      timing.seconds += std::chrono::duration<double>(event.end - event.start).count();
      timing.count += !wait;
    } else if (auto &events = frame.traces.front().events; events.size() < events.capacity()) {
      events.push_back(event);
    }
  }
}

size_t Executor::execute(size_t index, const Frame &frame) {
  if (meshContext)
    return executeOnMesh(index, frame);
  for (int32_t step : variant().instructions[index]->steps)
    registers[step] = computeStep(variant().sizes[step], registers);
  return act(index, frame);
}

size_t Executor::act(size_t index, const Frame &frame) {
  const format::InstructionT &instruction = *variant().instructions[index];
  if (const format::LaunchT *action = instruction.action.AsLaunch()) {
    BoundLaunch &bound = launches[index];
    if (bound.isDataDependent)
      bindLaunch(*action, bound);
    turn->expect(bound.cycles, frame.stop);
    if (!writesState)
      poll(frame.stop, instruction);
    launch(*action, bound);
  } else if (const format::JumpT *jump = instruction.action.AsJump()) {
    if (jump->kind == format::JumpKind::Repeat)
      poll(frame.stop, instruction);
    return jump->targets[std::min<size_t>(registers[jump->selector], jump->targets.size() - 1)];
  } else if (isDeviceAction(instruction.action)) {
    if (!writesState)
      poll(frame.stop, instruction);
    turn->pause();
    executeOnDevice(index);
  } else {
    if (!writesState && (instruction.action.AsHost() || instruction.action.AsEvaluate()))
      poll(frame.stop, instruction);
    executeOnHost(index, frame);
  }
  for (int32_t buffer : instruction.releases)
    release(buffer);
  return index + 1;
}

void Executor::launch(const format::LaunchT &launch, BoundLaunch &bound) {
  WorkingMemory::Scratch scratch = memory.reserveScratch(bound.scratchBytes, pool.size());
  // Store only the addresses that have changed, since a store evicts the array from the other
  // threads' caches. Likewise, `runTask` below is aligned so that they fetch it as one cache line.
  for (size_t i = 0; i < bound.buffers.size(); ++i)
    if (void *data = blocks[launch.buffers[i]].data; bound.buffers[i] != data)
      bound.buffers[i] = data;
  FirstFailure failure(scratch.stride >= sizeof(FailureValues));
  bound.isBackwards = bound.isInLoop && !bound.isBackwards && bound.tasks > pool.size();
  alignas(64) auto runTask = [&failure, function = bound.function, buffers = bound.buffers.data(),
                              sizes = bound.sizes.data(), tasks = bound.tasks,
                              each = bound.isBackwards ? bound.tasks / pool.size() : 0,
                              spare = scratch.data,
                              stride = scratch.stride](int64_t task, unsigned thread) {
    if (each > 0)
      task += each - 1 - 2 * (task % each);
    if (int32_t status = function(buffers, sizes, task, tasks, spare + thread * stride))
      failure.note(task, status, spare + thread * stride);
  };
  if (bound.tasks == 1)
    runTask(0, 0);
  else
    turn->run(bound.tasks, runTask);
  failure.rethrow(launch);
}

void Executor::readShape(const format::ViewT &view, Shape &shape) const {
  shape.clear();
  for (int32_t size : view.shape)
    shape.push_back(registers[size]);
  if (view.rank >= 0)
    shape.erase(shape.begin(), shape.end() - registers[view.rank]);
}

} // namespace headrace
