#include "runtime/executor/Executor.h"

#include "runtime/core/Error.h"

#include <algorithm>
#include <chrono>

namespace headrace {
namespace {

bool isInArena(const format::BufferT &buffer) {
  return buffer.storage == format::Storage::Arena &&
         static_cast<DType>(buffer.dtype) != DType::String;
}

/// Handing work to another core costs about a microsecond, and its caches are cold. Beyond that,
/// a few tasks for each thread even out their speeds.
int64_t taskCount(int64_t cycles, int64_t threads) {
  constexpr int64_t cyclesToShare = 6'000, cyclesToBalance = 60'000, mostPerThread = 8;
  if (threads == 1 || cycles < cyclesToShare * threads)
    return std::clamp<int64_t>(cycles / cyclesToShare, 1, threads);
  return threads * std::clamp<int64_t>(cycles / threads / cyclesToBalance, 1, mostPerThread);
}

} // namespace

size_t planArena(const format::VariantT &variant, std::span<const int64_t> registers,
                 ArenaPlanner &planner) {
  planner.blocks.clear();
  for (const auto &buffer : variant.buffers) {
    if (!isInArena(*buffer))
      continue;
    size_t elements = elementCount(registers.subspan(buffer->elements, 1));
    planner.blocks.push_back(
        {elements * sizeOf(static_cast<DType>(buffer->dtype)), buffer->first, buffer->last});
  }
  return planner.plan();
}

Executor::Executor(std::shared_ptr<const Executable> executable, ThreadPool &pool)
    : executable(std::move(executable)), pool(pool), addresses(variant().buffers.size()),
      launches(variant().instructions.size()) {
  for (int32_t index = 0; index < std::ssize(addresses); ++index) {
    const format::BufferT &buffer = *variant().buffers[index];
    if (buffer.storage == format::Storage::Constant)
      addresses[index] = this->executable->constants[buffer.index].data;
    else if (buffer.storage != format::Storage::Arena)
      callerBuffers.push_back(index);
  }
}

void Executor::bind(std::span<const Input> inputs) {
  computeSizes(variant(), inputs, registers);
  scratchPerThread = 0;
  for (size_t index = 0; index < launches.size(); ++index) {
    const format::LaunchT *launch = variant().instructions[index]->action.AsLaunch();
    if (!launch)
      continue;
    BoundLaunch &bound = launches[index];
    bool idle = registers[launch->bytes_written] == 0;
    bound.function = executable->kernels[launch->kernel];
    bound.tasks = idle ? 0 : taskCount(registers[launch->cycles], pool.size());
    bound.buffers.resize(launch->buffers.size());
    bound.sizes.clear();
    for (int32_t size : launch->sizes)
      bound.sizes.push_back(registers[size]);
    if (!idle)
      scratchPerThread = std::max(scratchPerThread, alignUp(registers[launch->scratch]));
  }
  placeBuffers();
}

void Executor::placeBuffers() {
  size_t arenaBytes = planArena(variant(), registers, planner);
  if (size_t needed = arenaBytes + scratchPerThread * pool.size(); !memory || needed > capacity) {
    memory.reset();
    memory = allocateBytes(needed);
    capacity = needed;
  }
  char *arena = static_cast<char *>(memory.get());
  scratch = arena + arenaBytes;
  strings.clear();
  auto block = planner.blocks.begin();
  for (size_t index = 0; index < addresses.size(); ++index) {
    const format::BufferT &buffer = *variant().buffers[index];
    if (isInArena(buffer))
      addresses[index] = arena + block++->offset;
    else if (buffer.storage == format::Storage::Arena)
      addresses[index] =
          strings.emplace_back(Tensor::allocate(DType::String, {registers[buffer.elements]})).data;
  }
}

void Executor::run(std::span<const Input> inputs, std::span<const Tensor> outputs,
                   std::span<double> seconds) {
  for (int32_t index : callerBuffers) {
    const format::BufferT &buffer = *variant().buffers[index];
    addresses[index] = buffer.storage == format::Storage::Input ? inputs[buffer.index].tensor.data
                                                                : outputs[buffer.index].data;
  }
  FlushDenormals flush;
  for (size_t index = 0; index < launches.size(); ++index) {
    if (seconds.empty()) {
      execute(index);
      continue;
    }
    auto start = std::chrono::steady_clock::now();
    execute(index);
    seconds[index] =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
}

void Executor::execute(size_t index) {
  const format::InstructionT &instruction = *variant().instructions[index];
  if (const format::LaunchT *action = instruction.action.AsLaunch()) {
    launch(*action, launches[index]);
  } else if (const format::CopyT *copy = instruction.action.AsCopy()) {
    const format::BufferT &target = *variant().buffers[copy->target];
    copyElements(static_cast<DType>(target.dtype), addresses[copy->source],
                 registers[target.elements], addresses[copy->target]);
  } else {
    withContext([&] { evaluateOnHost(*instruction.action.AsEvaluate()); }, "node '{}'",
                instruction.nodes.front());
  }
}

void Executor::launch(const format::LaunchT &launch, BoundLaunch &bound) {
  for (size_t i = 0; i < bound.buffers.size(); ++i)
    bound.buffers[i] = addresses[launch.buffers[i]];
  std::atomic<int32_t> failure = 0;
  auto runTask = [&](int64_t task, unsigned thread) {
    if (int32_t status = bound.function(bound.buffers.data(), bound.sizes.data(), task, bound.tasks,
                                        scratch + thread * scratchPerThread))
      failure = status;
  };
  if (bound.tasks == 1)
    runTask(0, 0);
  else
    pool.run(bound.tasks, runTask);
  if (failure)
    throw Error(Fault::Run, launch.failures.at(failure - 1));
}

Tensor Executor::tensorOf(const format::ViewT &view) const {
  Tensor tensor{static_cast<DType>(variant().buffers[view.buffer]->dtype)};
  for (int32_t size : view.shape)
    tensor.shape.push_back(registers[size]);
  tensor.data = addresses[view.buffer];
  return tensor;
}

void Executor::evaluateOnHost(const format::EvaluateT &action) {
  std::vector<Tensor> operands;
  std::vector<int64_t> parameters;
  operands.reserve(action.operands.size());
  parameters.reserve(action.parameters.size());
  for (const auto &view : action.operands)
    operands.push_back(tensorOf(*view));
  for (int32_t parameter : action.parameters)
    parameters.push_back(registers[parameter]);
  evaluate(fromFormat(*action.primitive), {operands, parameters}, tensorOf(*action.result));
}

} // namespace headrace
