#include "Calibrator.h"

#include "CacheKey.h"
#include "Calibrate.h"
#include "LayerHarm.h"
#include "runtime/core/Hash.h"
#include "runtime/executor/State.h"
#include "runtime/model/Variables.h"

#include <fmt/ranges.h>

namespace headrace {
namespace {

void appendContents(std::string &key, const Tensor &tensor) {
  appendToKey(key, std::tuple(tensor.dtype, tensor.shape));
  if (tensor.dtype == DType::String)
    appendToKey(key, tensor.elements<const std::string>());
  else
    key += fingerprint({static_cast<const char *>(tensor.data), tensor.byteSize()});
}

/// Ends the display of progress, however the work ends.
class ProgressEnd {
public:
  explicit ProgressEnd(const Options &options) : progress(options.progress) {}
  ProgressEnd(const ProgressEnd &) = delete;
  ProgressEnd &operator=(const ProgressEnd &) = delete;
  ~ProgressEnd() {
    if (progress)
      progress("");
  }

private:
  const ProgressCallback &progress;
};

} // namespace

Calibrator::Calibrator(const ModelFiles &source, Code &code, Target target,
                       std::vector<Sample> samples)
    : source(source), code(code), target(std::move(target)), samples(std::move(samples)),
      cache(source, code.options()) {}

std::string Calibrator::keyOf(const Snapshot &snapshot) const {
  std::string key = "calibration ";
  const CodegenOptions &codegen = code.options();
  appendToKey(key, std::tuple(codegen, code.options().maxError, target,
                              code.info().mutableVariables, code.info().meshes.empty()));
  for (const Sample &sample : samples) {
    appendToKey(key, std::tuple(sample.number, code.info().signatures[sample.request.signature]));
    for (const Input &input : sample.request.inputs) {
      appendToKey(key, input.known);
      if (input.known == Input::Known::Value)
        appendContents(key, input.tensor);
    }
  }
  for (const auto &[name, value] : snapshot.weights->assigned()) {
    appendToKey(key, name);
    appendContents(key, value.read());
  }
  for (const auto &[name, value] : snapshot.variables) {
    if (name == entropyVariable)
      continue;
    appendToKey(key, name);
    appendContents(key, value);
  }
  return key;
}

CalibrationText Calibrator::resultFor(Weights &weights,
                                      const std::function<Snapshot()> &takeSnapshot,
                                      const Stop &stop) {
  if (CalibrationText known = weights.calibration())
    return known;
  std::unique_lock lock = mutex.forWriting(stop);
  if (CalibrationText known = weights.calibration())
    return known;

  Snapshot snapshot = gathered(code, takeSnapshot());
  std::string key = keyOf(snapshot);
  std::optional<std::string> text = cache.loadText(key);
  if (!text) {
    ProgressEnd end(code.options());
    text = calibrate(
        {source, code.info(), code.options(), target, snapshot, code.pool(), samples, stop});
    cache.storeText(key, *text);
  }
  // If a variable has just been assigned, these are newer than `weights`.
  auto result = std::make_shared<const std::string>(std::move(*text));
  snapshot.weights->setCalibration(result);
  return result;
}

bool needsCalibration(const Options &options) {
  if (options.precision == Precision::Float32)
    return false;
  if (options.usesDevice())
    fail(Fault::Input, "the precision {} is for the CPU, and not for a PJRT device",
         nameOf(options.precision));
  bool hasSamples = !options.calibrationFiles.empty() || !options.calibrationSamples.empty();
  if (options.maxError && !hasSamples)
    fail(Fault::Input, "the option 'max-error' needs calibration data to measure the error on");
  return hasSamples && (options.precision == Precision::Int8 || options.maxError);
}

std::vector<Verification::Difference> findHarmfulLayers(const Job &job, const Request &request,
                                                        Code &code, const Snapshot &snapshot) {
  Sample sample{request, 0, "measuring the layers"};
  TrialSetting setting{job.model, code.info(), code.options(), job.options.target,
                       snapshot,  code.pool(), {&sample, 1}};
  ProgressEnd end(code.options());
  SwitchedModel model(setting, job.options.calibration ? *job.options.calibration : "");
  std::vector<Verification::Difference> layers;
  for (const SwitchedModel::Harm &harm : model.rankLayers())
    layers.push_back(
        {.name = fmt::format("{}", fmt::join(harm.layers.nodes, ", ")), .normError = harm.error});
  return layers;
}

} // namespace headrace
