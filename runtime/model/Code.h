#pragma once

#include "runtime/checkpoint/Saved.h"
#include "runtime/model/Variants.h"

namespace headrace {

/// What a model's files say that its state starts as.
struct SavedState {
  /// Those of `ModelInfo::variables`, in order; then any that only the model's own code uses.
  std::vector<checkpoint::SavedTensor> variables;
  /// Checkpoints leave out those that have no key.
  std::vector<checkpoint::SavedTable> tables;
  /// The entries of the model's checkpoint that the model does not use. They are copied into each
  /// checkpoint that it saves. One whose type Headrace lacks has `checkpoint::opaqueSlice`.
  std::vector<checkpoint::SavedTensor> otherEntries;
  std::filesystem::path file; ///< Holds the graph or the code.
  std::shared_ptr<const ModelFolder> folder;
  std::string fingerprint;   ///< As `hr_model_fingerprint` describes it.
  std::string signatureDefs; ///< As `hr_model_signature_defs` describes it.
};

/// What can be done only with a model's graph and the compiler. The engine implements it.
class GraphCompiler {
public:
  virtual ~GraphCompiler() = default;

  /// Writes a .hrx file that serves `requests`, and starts from `snapshot`. A cancel ends it
  /// between two passes, and leaves `path` as it was.
  virtual void writeProgram(std::span<const Request> requests, const Snapshot &snapshot,
                            const std::filesystem::path &path, const Stop &stop) = 0;

  /// Writes the optimized graphs that serve `requests`, in the format of that name.
  virtual void exportGraphs(std::span<const Request> requests, const Snapshot &snapshot,
                            std::string_view format, const std::filesystem::path &path) = 0;

  /// Compares compiled code with the reference evaluator, on one call that starts from `snapshot`.
  virtual Verification verify(const Request &request, const Snapshot &snapshot,
                              double tolerance) = 0;

  /// The calibration of the instance that has `weights`, which is made now if need be. Null if the
  /// options ask for none. With a mesh, all ranks must call this together.
  virtual CalibrationText calibrationFor(Weights &weights,
                                         const std::function<Snapshot()> &takeSnapshot,
                                         const Stop &stop) = 0;
};

/// A request for code, and on whose behalf it is made.
struct Demand {
  const Request &request;
  Purpose purpose;
  Stop stop; ///< Ends a wait for the compiler.
  /// Code that is made in the background is loaded with these.
  std::shared_ptr<Weights> weights;
};

/// What a model's compiler has done, as `inspect` reports it.
struct CompileCounts {
  uint64_t compiles = 0, cacheHits = 0;
  uint64_t waits = 0;     ///< Calls that found no code.
  uint64_t pending = 0;   ///< Compiles that are under way or queued.
  std::string needsSizes; ///< The last error that kept a size from staying unknown.
};

/// What the instances of a model share: its signatures, and the variants that serve them. A variant
/// is the code of one signature for one pattern of input shapes. None of this depends on the value
/// of a variable. Thread-safe.
class Code {
public:
  Code(ModelInfo info, SavedState saved, Options options);
  Code(const Code &) = delete;
  Code &operator=(const Code &) = delete;
  virtual ~Code() = default;

  const ModelInfo &info() const { return about; }
  const SavedState &saved() const { return start; }
  /// One of `ModelInfo::variables`, or null.
  const checkpoint::SavedTensor *variableNamed(std::string_view name) const;
  const Options &options() const { return settings; }
  /// The limit `memory` if the user gave one, and otherwise 0.
  uint64_t givenMemoryLimit() const { return memoryLimit; }
  ThreadPool &pool() { return threads; }
  /// The threads for one device's kernels. `index` counts this process's devices.
  ThreadPool &devicePool(size_t index);
  const World &world() const { return ranks; }

  Variants &variants() { return *held; }
  /// For compiles, which may outlive this.
  const std::shared_ptr<Variants> &sharedVariants() { return held; }

  /// A variant that fits, which is made now if need be. The caller holds a `ForkDelay` and no lock.
  virtual std::shared_ptr<HeldVariant> variantFor(const Demand &demand);
  /// Hears of the runs of a variant that `isTimed`.
  virtual void noteRuns(HeldVariant &, const Demand &, Runs) {}
  virtual CompileCounts compileCounts() { return {}; }

  /// Whether ranks take and give only their own blocks.
  virtual bool hasLocalIo() const { return false; }
  /// With that, the layout of an input that has `rank` dimensions, in every variant.
  virtual Layout inputLayout(size_t /*signature*/, size_t /*input*/, size_t /*rank*/) { return {}; }

  /// Why no call of the signature could get code, beyond `ModelInfo::problems`; or empty. The
  /// caller holds a `ForkDelay` and no lock.
  virtual std::string findProblem(size_t /*signature*/) { return ""; }

  /// What runs between restoring the saved state and the first call; or null.
  virtual std::shared_ptr<const format::VariantT> initializer() { return nullptr; }

  /// Null unless the code is compiled from a graph. A .hrx file holds none.
  virtual GraphCompiler *compiler() { return nullptr; }

protected:
  /// Fails, and says why no variant fits `request`.
  virtual void refuse(const Request &request) = 0;

  /// It is never evicted.
  void addVariant(size_t signature, std::unique_ptr<format::VariantT> variant);

private:
  ModelInfo about;
  SavedState start;
  std::map<std::string_view, const checkpoint::SavedTensor *> variablesByName;
  Options settings;
  uint64_t memoryLimit;
  ThreadPool threads;
  std::mutex poolsMutex;
  std::map<size_t, ThreadPool> devicePools;
  World ranks;
  std::shared_ptr<Variants> held = std::make_shared<Variants>();
};

} // namespace headrace
