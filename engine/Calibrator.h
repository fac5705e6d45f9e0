#pragma once

#include "Cache.h"
#include "Trial.h"
#include "runtime/core/FairMutex.h"

namespace headrace {

/// Gives each set of values that a model's frozen variables have its calibration, when code is
/// first needed for it. Thread-safe.
class Calibrator {
public:
  /// `source` and `code` must outlive this.
  Calibrator(const ModelFiles &source, Code &code, Target target, std::vector<Sample> samples);

  /// The one that `weights` have, or one from the cache, or else by running the samples.
  /// With a mesh, all ranks must call this together.
  CalibrationText resultFor(Weights &weights, const std::function<Snapshot()> &takeSnapshot,
                            const Stop &stop);

private:
  std::string keyOf(const Snapshot &snapshot) const;

  const ModelFiles &source;
  Code &code;
  Target target;
  std::vector<Sample> samples;
  Cache cache;

  FairMutex mutex; ///< Held while calibrating.
};

/// Checks that the options of precision make sense together, and says whether they need samples to
/// be run.
bool needsCalibration(const Options &options);

/// The layers that add most to the outputs' errors in this call, the most harmful first.
std::vector<Verification::Difference> findHarmfulLayers(const Job &job, const Request &request,
                                                        Code &code, const Snapshot &snapshot);

} // namespace headrace
