/// Runs of a model that measure it, and leave its state alone.
#pragma once

#include "Samples.h"
#include "compiler/driver/Compiler.h"

namespace headrace {

/// What one call gave, and what it left behind.
struct CallOutcome {
  std::vector<Tensor> outputs;
  NamedTensors variables;
  host::Tables tables;
};

/// Runs code that has no mesh on a copy of `snapshot`.
CallOutcome runOnce(std::shared_ptr<const Executable> executable, std::span<const Input> inputs,
                    const Options &options, const Snapshot &snapshot, ThreadPool &pool);

/// What the trials of one model have in common.
struct TrialSetting {
  /// Tells the user, and fails if the caller has cancelled.
  void announce(std::string_view step) const;

  const ModelFiles &model;
  const ModelInfo &info;
  const Options &options;
  const Target &target;
  const Snapshot &snapshot; ///< Each run starts from it. Its variables are whole.
  ThreadPool &pool;
  std::span<const Sample> samples;
  Stop stop;
};

/// For each sample, the signature's outputs.
using Answers = std::vector<std::vector<Tensor>>;

/// The model, compiled in one way and with no mesh. Sizes that differ between the samples are left
/// unknown, so that one compile serves them all.
class Trial {
public:
  Trial(const TrialSetting &setting, LayerProbes probes, const std::string &calibration);

  /// Runs the first `count` samples. `step` is for the user.
  Answers run(std::string_view step, size_t count = SIZE_MAX);

private:
  std::vector<Tensor> run(const Request &request);
  std::shared_ptr<const Executable> codeFor(const Request &request);
  std::unique_ptr<format::VariantT> compileFor(const Request &request, bool generalizes) const;

  const TrialSetting &setting;
  CompileOptions options;
  std::unique_ptr<ConstantStore> constants;
  std::multimap<size_t, std::shared_ptr<const Executable>> executables; ///< By signature.
};

/// The norm of a difference over the norm of the right answer, which may come in parts.
class RelativeError {
public:
  void add(const Tensor &got, const Tensor &wanted);
  /// Infinite if shapes, strings or numbers that are not finite differ.
  double value() const;

private:
  double differences = 0, squares = 0;
};

/// The largest error of any output for any of the user's samples that `got` has.
double worstError(std::span<const Sample> samples, const Answers &got, const Answers &wanted);

} // namespace headrace
