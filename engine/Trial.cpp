#include "Trial.h"

#include "runtime/evaluator/Wide.h"

#include <cmath>

namespace headrace {

CallOutcome runOnce(std::shared_ptr<const Executable> executable, std::span<const Input> inputs,
                    const Options &options, const Snapshot &snapshot, ThreadPool &pool) {
  State state;
  snapshot.copyTo(state);
  WorkingMemory memory(options.limits.callBytes);
  Executor executor(std::move(executable), pool, state, memory);
  const format::VariantT &code = executor.variant();
  std::vector<Tensor> outputs(code.outputs.size());
  executor.bind(inputs);
  auto placeOutput = [&](size_t index, int64_t elements) {
    auto dtype = static_cast<DType>(code.buffers[code.outputs[index]->buffer]->dtype);
    return (outputs[index] = Tensor::allocate(dtype, {elements})).data;
  };
  executor.run({inputs, placeOutput, Stop::after(options.timeout)});
  for (size_t index = 0; index < outputs.size(); ++index)
    executor.readShape(*code.outputs[index], outputs[index].shape);
  state.onDevice.fetchAll(state.variables);
  return {std::move(outputs), std::move(state.variables), std::move(state.tables)};
}

void TrialSetting::announce(std::string_view step) const {
  // No deadline ends calibration, or calls with a short timeout would never get past it.
  if (stop.isCancelled())
    stop.raise("calibration");
  if (options.progress)
    options.progress(step);
}

Trial::Trial(const TrialSetting &setting, LayerProbes probes, const std::string &calibration)
    : setting(setting), options{.mutableVariables = setting.info.mutableVariables,
                                .target = setting.target,
                                .codegen = setting.options,
                                .calibration = std::make_shared<const std::string>(calibration),
                                .probes = probes,
                                .speculate = false},
      constants(setting.snapshot.weights->scratchStore()) {
  options.codegen.localIo = false;
}

std::unique_ptr<format::VariantT> Trial::compileFor(const Request &request,
                                                    bool generalizes) const {
  Job job{.model = setting.model,
          .signature = setting.info.signatures[request.signature],
          .inputs = request.inputs,
          .options = options,
          .threads = setting.pool.size()};
  for (const Input &input : request.inputs) {
    job.options.fed.push_back(input.known != Input::Known::Nothing);
    job.options.shapes.push_back(input.tensor.shape);
  }
  for (const Sample &other : setting.samples) {
    if (!generalizes || other.request.signature != request.signature)
      continue;
    for (size_t index = 0; index < request.inputs.size(); ++index) {
      Shape &shape = job.options.shapes[index];
      const Shape &theirs = other.request.inputs[index].tensor.shape;
      for (size_t axis = 0; shape.size() == theirs.size() && axis < shape.size(); ++axis)
        shape[axis] = shape[axis] == theirs[axis] ? shape[axis] : unknownSize;
    }
  }
  return compile(job).variant;
}

std::shared_ptr<const Executable> Trial::codeFor(const Request &request) {
  auto [first, last] = executables.equal_range(request.signature);
  for (const auto &[signature, executable] : std::ranges::subrange(first, last))
    if (fits(*executable->variant, request.inputs))
      return executable;
  std::unique_ptr<format::VariantT> variant;
  try {
    variant = compileFor(request, /*generalizes=*/first == last);
  } catch (const Error &error) {
    // Some ops need their sizes known.
    if (first != last || error.fault() != Fault::Unsupported)
      throw;
  }
  if (!variant || !fits(*variant, request.inputs))
    variant = compileFor(request, /*generalizes=*/false);
  auto executable =
      std::make_shared<const Executable>(std::move(variant), *constants, setting.pool);
  return executables.emplace(request.signature, executable)->second;
}

std::vector<Tensor> Trial::run(const Request &request) {
  return runOnce(codeFor(request), request.inputs, setting.options, setting.snapshot, setting.pool)
      .outputs;
}

Answers Trial::run(std::string_view step, size_t count) {
  Answers answers;
  count = std::min(count, setting.samples.size());
  for (const Sample &sample : setting.samples.first(count)) {
    setting.announce(fmt::format("{}, sample {} of {}", step, answers.size() + 1, count));
    answers.push_back(withContext([&] { return run(sample.request); }, "{}", sample.name));
  }
  return answers;
}

void RelativeError::add(const Tensor &got, const Tensor &wanted) {
  if (got.shape != wanted.shape ||
      (wanted.dtype == DType::String &&
       !std::ranges::equal(got.elements<std::string>(), wanted.elements<std::string>())))
    differences = HUGE_VAL;
  if (wanted.dtype == DType::String || std::isinf(differences))
    return;
  constexpr int64_t chunk = 256;
  std::array<Complex, chunk> ours, theirs;
  for (int64_t begin = 0, end = wanted.size(); begin < end; begin += chunk) {
    size_t count = std::min(chunk, end - begin);
    widen<Complex>(got, begin, {ours.data(), count});
    widen<Complex>(wanted, begin, {theirs.data(), count});
    for (size_t i = 0; i < count; ++i) {
      double difference = std::norm(ours[i] - theirs[i]), square = std::norm(theirs[i]);
      if (std::isfinite(difference)) {
        differences += difference;
        squares += square;
      } else if (ours[i] != theirs[i] && !(std::isnan(square) && std::isnan(std::norm(ours[i])))) {
        differences = HUGE_VAL;
      }
    }
  }
}

double RelativeError::value() const {
  return differences == 0 ? 0 : std::sqrt(differences / squares);
}

double worstError(std::span<const Sample> samples, const Answers &got, const Answers &wanted) {
  std::map<std::array<size_t, 3>, RelativeError> errors;
  for (size_t call = 0; call < got.size(); ++call)
    for (size_t output = 0; output < got[call].size(); ++output)
      errors[{samples[call].number, samples[call].request.signature, output}].add(
          got[call][output], wanted[call][output]);
  double worst = 0;
  for (const auto &[place, error] : errors)
    worst = std::max(worst, error.value());
  return worst;
}

} // namespace headrace
