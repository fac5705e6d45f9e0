#include "runtime/model/Call.h"

#include "runtime/core/Error.h"
#include "runtime/core/Fork.h"
#include "runtime/core/Spelling.h"
#include "runtime/model/Code.h"
#include "runtime/model/Narrow.h"

#include <algorithm>

namespace headrace {
namespace {

/// A restore has come between a run's choice of its weights and its turn at the state.
struct OutdatedWeights : std::exception {};

size_t findSpec(const std::vector<TensorSpec> &specs, std::string_view name, const char *role,
                const Signature &signature) {
  auto found = std::ranges::find(specs, name, &TensorSpec::name);
  if (found == specs.end())
    found = std::ranges::find_if(specs, [&](const TensorSpec &spec) {
      return spec.tensor.starts_with(name) &&
             (spec.tensor.size() == name.size() || spec.tensor.substr(name.size()) == ":0");
    });
  if (found == specs.end())
    fail(Fault::Input, "signature '{}' has no {} '{}'; it has {}{}", signature.name, role, name,
         listNames(specs), didYouMean(name, specs, &TensorSpec::name));
  return found - specs.begin();
}

/// Runs `work` with a `Stop` for the flag. A cancel that ends it is used up.
template <typename Work>
auto cancellably(std::atomic<bool> &cancelled, const Work &work) {
  try {
    return work(Stop{.cancelled = &cancelled});
  } catch (const Error &error) {
    if (error.fault() == Fault::Cancelled)
      cancelled.store(false, std::memory_order_relaxed);
    throw;
  }
}

} // namespace

Call::Call(std::shared_ptr<Model> model, std::string_view signatureName)
    : owner(std::move(model)), request{owner->findSignature(signatureName)},
      timeout(owner->code().options().timeout) {
  for (const TensorSpec &spec : signature().inputs)
    request.inputs.push_back({.tensor = {spec.dtype}});
  for (const TensorSpec &spec : signature().outputs)
    outputs.push_back({spec.dtype});
  callersBuffers.resize(outputs.size());
  if (owner->world().size() > 1 && owner->code().hasLocalIo())
    localInputs.emplace(owner->code(), request.signature);
}

Call Call::onClone() const {
  Call other(owner->clone(), signature().name);
  other.request = request;
  other.timeout = timeout;
  other.keepsItsCode = true;
  return other;
}

size_t Call::findInput(std::string_view name) const {
  return findSpec(signature().inputs, name, "input", signature());
}

size_t Call::findOutput(std::string_view name) const {
  return findSpec(signature().outputs, name, "output", signature());
}

void Call::bindShape(size_t index, std::span<const int64_t> shape, bool isBlock) {
  const TensorSpec &spec = signature().inputs[index];
  if (std::exchange(isServed, false))
    cancelled->store(false, std::memory_order_relaxed);
  Input &input = request.inputs[index];
  input.known = Input::Known::Nothing;
  input.tensor.owner.reset();
  if (spec.shape && spec.shape->size() != shape.size())
    fail(Fault::Input, "input '{}' has rank {} (shape {}); expected rank {} (shape {})", spec.name,
         shape.size(), describe(shape), spec.shape->size(), describe(*spec.shape));
  for (size_t axis = 0; spec.shape && axis < shape.size(); ++axis)
    if (int64_t wanted = (*spec.shape)[axis];
        wanted != unknownSize && shape[axis] != unknownSize && wanted != shape[axis] &&
        !(isBlock && localInputs && localInputs->isSplit(index, shape.size(), axis)))
      fail(Fault::Input,
           "input '{}' has size {} in dimension {} (shape {}); expected {} (shape {})", spec.name,
           shape[axis], axis, describe(shape), wanted, describe(*spec.shape));
  if (!std::ranges::equal(shape, input.tensor.shape)) {
    input.tensor.shape.assign(shape.begin(), shape.end());
    isBound = false;
  }
}

void Call::setInput(size_t index, DType dtype, std::span<const int64_t> shape, const void *data) {
  const TensorSpec &spec = signature().inputs[index];
  if (dtype != spec.dtype && !narrowsTo(dtype, spec.dtype))
    fail(Fault::Input, "input '{}' has type {}; expected {}", spec.name, nameOf(dtype),
         nameOf(spec.dtype));
  if (withContext([&] { return elementCount(shape); }, "input '{}'", spec.name) > 0 && !data)
    fail(Fault::Input, "input '{}' has no data", spec.name);
  bindShape(index, shape, /*isBlock=*/true);

  Input &input = request.inputs[index];
  if (dtype != spec.dtype)
    input.tensor = narrow(dtype, input.tensor.shape, data, "input", spec.name);
  else
    input.tensor.data = const_cast<void *>(data);
  input.known = Input::Known::Value;
}

void Call::setInput(size_t index, const Tensor &tensor) {
  setInput(index, tensor.dtype, tensor.shape, tensor.data);
  if (Tensor &bound = request.inputs[index].tensor; bound.data == tensor.data)
    bound.owner = tensor.owner;
}

void Call::setInputShape(size_t index, std::span<const int64_t> shape) {
  const TensorSpec &spec = signature().inputs[index];
  if (std::ranges::any_of(shape, [](int64_t size) { return size < unknownSize; }))
    fail(Fault::Input, "input '{}' cannot have the shape {}", spec.name, describe(shape));
  bindShape(index, shape, /*isBlock=*/false);
  Input &input = request.inputs[index];
  for (size_t axis = 0; spec.shape && axis < shape.size(); ++axis)
    input.tensor.shape[axis] = std::max(shape[axis], (*spec.shape)[axis]);
  input.known = Input::Known::Shape;
  isBound = false;
}

void Call::clearInputs() {
  isServed = false;
  cancelled->store(false, std::memory_order_relaxed);
  for (Input &input : request.inputs) {
    input.known = Input::Known::Nothing;
    input.tensor.owner.reset();
  }
}

void Call::setOutput(size_t index, void *data, size_t capacity) {
  const TensorSpec &spec = signature().outputs[index];
  if (spec.dtype == DType::String)
    fail(Fault::Input, "output '{}' holds strings, which cannot go in a caller's buffer",
         spec.name);
  callersBuffers[index] = {data, capacity};
}

void Call::setTimeout(double seconds) {
  if (!(seconds >= 0))
    fail(Fault::Input, "the timeout is {}; expected a number of seconds, or 0 for none", seconds);
  timeout = seconds;
}

Request Call::shapesRequest() {
  Request shapes = request;
  auto hasValue = [](const Input &input) { return input.known == Input::Known::Value; };
  if (localInputs && std::ranges::any_of(request.inputs, hasValue))
    owner->world().together([&] { localInputs->measure(request, shapes); });
  for (size_t index = 0; index < shapes.inputs.size(); ++index) {
    const TensorSpec &spec = signature().inputs[index];
    if (shapes.inputs[index].known != Input::Known::Nothing || spec.hasDefault)
      continue;
    if (!spec.shape)
      fail(Fault::Input, "input '{}' of signature '{}' has an unknown rank; give it a shape",
           spec.name, signature().name);
    shapes.inputs[index] = {Input::Known::Shape, {spec.dtype, *spec.shape}};
  }
  return shapes;
}

const Request &Call::valuesRequest() const {
  std::string missing;
  for (size_t index = 0; index < request.inputs.size(); ++index) {
    const TensorSpec &spec = signature().inputs[index];
    Input::Known known = request.inputs[index].known;
    if (known == Input::Known::Value || (known == Input::Known::Nothing && spec.hasDefault))
      continue;
    missing += fmt::format("{}input '{}' is missing; expected {} of {}",
                           missing.empty() ? "" : "\n", spec.name, nameOf(spec.dtype),
                           spec.shape ? "shape " + describe(*spec.shape) : "any shape");
  }
  if (!missing.empty())
    throw Error(Fault::Input, missing);
  return request;
}

void Call::chooseExecutor(const Stop &stop) {
  ForkDelay delay;
  isBound = false;
  unreported.reset();
  Variants &variants = owner->code().variants();
  uint64_t changes = variants.changes();
  std::shared_ptr<Weights> weights = owner->weights();
  if (devices->world.size() > 1 && owner->code().compiler() && !variants.find(wholeRequest()))
    devices->announceCompile(request.signature, wholeRequest().inputs);
  chosen = owner->variantFor(wholeRequest(), Purpose::Call, weights, stop);
  // Code that was made for this very run is no reason to choose again.
  changes = std::max(changes, chosen->addedAt);
  if (std::exchange(variantChanges, changes) != changes) {
    std::vector<std::shared_ptr<HeldVariant>> kept = variants.all();
    std::erase_if(executors, [&](const auto &entry) {
      return !std::ranges::count(kept, entry.first->variant, &HeldVariant::variant);
    });
  }
  std::span<const int64_t> local = owner->localDevices();
  std::shared_ptr<const Executable> first =
      owner->executableOf(*chosen, *weights, local.front(), stop);
  auto found = executors.find(first.get());
  if (found == executors.end()) {
    std::vector<MeshExecutor::Part> parts;
    parts.reserve(local.size());
    for (int64_t device : local)
      parts.push_back({parts.empty() ? first : owner->executableOf(*chosen, *weights, device, stop),
                       owner->code().devicePool(parts.size()), owner->state(device, stop)});
    found = executors.try_emplace(first.get(), *devices, parts, owner->code().saved().fingerprint)
                .first;
  }
  current = &found->second;
  current->bind(wholeRequest().inputs);
  isBound = true;
}

void *Call::placeOutput(size_t index, int64_t elements) {
  Tensor &output = outputs[index];
  const CallersBuffer &callers = callersBuffers[index];
  output.owner.reset();
  size_t bytes = elementCount({&elements, 1}) * sizeOf(output.dtype);
  if (output.dtype == DType::String) {
    output = Tensor::allocate(DType::String, {elements});
  } else if (callers.data) {
    if (bytes > callers.capacity)
      fail(Fault::Input, "output '{}' needs {} bytes, but its buffer has {}",
           signature().outputs[index].name, bytes, callers.capacity);
    output.data = callers.data;
  } else {
    const std::shared_ptr<void> &buffer = devices->memories.front().reserveOutput(index, bytes);
    output.data = buffer.get();
    output.owner = buffer;
  }
  return output.data;
}

void Call::measureInputs() {
  // Another rank's block may have changed the whole shapes. A failure leaves them half measured.
  bool wasBound = std::exchange(isBound, false);
  std::swap(measured, lastMeasured);
  localInputs->measure(request, measured);
  isBound = wasBound && std::ranges::equal(measured.inputs, lastMeasured.inputs,
                                           [](const Input &now, const Input &before) {
                                             return now.tensor.shape == before.tensor.shape;
                                           });
}

void Call::getReady(const Stop &stop) {
  if (stop.isDue())
    stop.raise();
  if (uint64_t now = owner->generation(); std::exchange(generation, now) != now) {
    isBound = false;
    executors.clear();
  }
  valuesRequest();
  if (localInputs)
    measureInputs();
  std::span<const Input> inputs = wholeRequest().inputs;
  Variants &variants = owner->code().variants();
  if (!isBound || !matchesPatterns(executor().variant(), inputs) ||
      (variants.changes() != variantChanges && !keepsItsCode))
    chooseExecutor(stop);
  variants.markUsed(*chosen);
}

void Call::noteRun(Stop::Clock::duration taken) {
  // Reporting takes locks, so short runs are reported together.
  constexpr double secondsWorthReporting = 1e-3;
  Runs runs = unreported.value_or(Runs());
  ++runs.count;
  runs.seconds += std::chrono::duration<double>(taken).count();
  if (unreported && runs.seconds < secondsWorthReporting) {
    unreported = runs;
    return;
  }
  unreported = Runs();
  ForkDelay delay;
  owner->noteRuns(*chosen, request, runs);
}

void Call::runCancellably(const std::function<void(const Stop &)> &work) {
  cancellably(*cancelled, work);
}

void Call::prepare() {
  cancellably(*cancelled, [&](const Stop &stop) {
    std::shared_ptr<Weights> weights = owner->weights();
    std::shared_ptr<HeldVariant> held =
        owner->variantFor(shapesRequest(), Purpose::Preparation, weights, stop);
    for (int64_t device : owner->localDevices())
      owner->executableOf(*held, *weights, device, stop);
    owner->state(owner->localDevices().front(), stop);
  });
}

std::shared_ptr<HeldVariant> Call::variantToReport(const Request &shapes) {
  return cancellably(*cancelled, [&](const Stop &stop) {
    return owner->variantFor(shapes, Purpose::Report, owner->weights(), stop);
  });
}

bool Call::rowsAreIndependent() {
  Request declared{request.signature};
  for (const TensorSpec &spec : signature().inputs) {
    if (spec.hasDefault || !spec.shape || spec.shape->empty() || spec.shape->front() != unknownSize)
      return false;
    declared.inputs.push_back({Input::Known::Shape, {spec.dtype, *spec.shape}});
  }
  Code &code = owner->code();
  // A device's code is for one batch size, so it cannot hold the proof. Ranks cannot each join the
  // calls that happen to be waiting.
  if (code.options().usesDevice() || code.world().hasRanks())
    return false;
  try {
    return cancellably(*cancelled, [&](const Stop &stop) {
      return owner->variantFor(declared, Purpose::Report, owner->weights(), stop)
          ->variant->independent_rows;
    });
  } catch (const Error &error) {
    // With these two, no code takes every declared shape.
    if (error.fault() != Fault::Unsupported && error.fault() != Fault::Input)
      throw;
  }
  // A .hrx file that was compiled for fewer shapes will never run any others.
  std::vector<std::shared_ptr<HeldVariant>> stored = code.variants().all();
  std::erase_if(stored, [&](const auto &held) { return held->signature != request.signature; });
  return !code.compiler() && !stored.empty() && std::ranges::all_of(stored, [](const auto &held) {
    return held->variant->independent_rows;
  });
}

void Call::run(Stop stop, std::vector<Timing> *timings, std::span<Trace> traces) {
  hasRun = false;
  stop.cancelled = cancelled.get();
  if (!devices)
    devices = std::make_unique<Devices>(owner->world(), !owner->info().meshes.empty(),
                                        owner->code().options().limits.callBytes);
  std::unique_ptr<Call, decltype([](Call *call) { call->endRun(); })> ending(this);
  for (;;) {
    try {
      return runWithPresentWeights(stop, timings, traces);
    } catch (const OutdatedWeights &) {
      continue;
    }
  }
}

void Call::runWithPresentWeights(const Stop &stop, std::vector<Timing> *timings,
                                 std::span<Trace> traces) {
  if (devices->world.hasRanks())
    devices->world.shareFailure([&] { getReady(stop); });
  else
    getReady(stop);

  const format::VariantT &variant = executor().variant();
  if (timings)
    timings->assign(variant.instructions.size(), {});
  bool isTimed = chosen->isTimed && !keepsItsCode;
  Stop::Clock::time_point start = isTimed ? Stop::Clock::now() : Stop::Clock::time_point();
  auto requireCurrentWeights = [this] {
    if (generation < owner->generationOfState())
      throw OutdatedWeights();
  };
  current->run({wholeRequest().inputs,
                [&](size_t index, int64_t elements) { return placeOutput(index, elements); },
                stop.within(timeout), timings ? *timings : std::span<Timing>(), traces,
                requireCurrentWeights});
  for (size_t index = 0; index < outputs.size(); ++index)
    current->readOutputShape(index, outputs[index].shape);
  hasRun = true;
  if (isTimed)
    noteRun(Stop::Clock::now() - start);
}

void Call::endRun() {
  cancelled->store(false, std::memory_order_relaxed);
  isServed = true;
  for (WorkingMemory &memory : devices->memories)
    if (memory.freeIfOversized())
      isBound = false;
}

const Tensor &Call::output(size_t index) const {
  if (!hasRun)
    fail(Fault::Input, "there is no output '{}' until a run succeeds",
         signature().outputs[index].name);
  return outputs[index];
}

} // namespace headrace
