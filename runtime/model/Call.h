#pragma once

#include "runtime/executor/MeshExecutor.h"
#include "runtime/model/LocalInputs.h"

namespace headrace {

/// One caller's use of a signature: its bound tensors, its working memory, and an executor for each
/// variant that it has run.
class Call {
public:
  Call(std::shared_ptr<Model> model, std::string_view signature);

  /// A call with the same inputs, whose runs leave this model's state alone and all use the same
  /// code.
  Call onClone() const;

  Model &model() const { return *owner; }
  const Signature &signature() const { return owner->info().signatures[request.signature]; }

  /// By its name in the signature or in the graph.
  size_t findInput(std::string_view name) const;
  size_t findOutput(std::string_view name) const;

  /// Borrows `data`, unless its elements must be converted.
  void setInput(size_t index, DType dtype, std::span<const int64_t> shape, const void *data);
  /// Keeps the tensor alive while it is bound.
  void setInput(size_t index, const Tensor &tensor);
  void setInputShape(size_t index, std::span<const int64_t> shape);
  void clearInputs();

  void setOutput(size_t index, void *data, size_t capacity);

  /// Limits each run that has no deadline of its own. The time counts from when its code is ready;
  /// 0 is no limit.
  void setTimeout(double seconds);

  /// The bound inputs, with the declared shapes standing in for the rest. Blocks of local inputs
  /// become their whole shapes, which all ranks must then find together.
  Request shapesRequest();
  /// The bound inputs, which must all have values.
  const Request &valuesRequest() const;

  /// Gets the code and the state ready for `shapesRequest`.
  void prepare();
  /// The code that `prepare` would give for a `shapesRequest`, not loaded, for a report.
  std::shared_ptr<HeldVariant> variantToReport(const Request &shapes);
  /// As `hr_call_rows_are_independent` describes.
  bool rowsAreIndependent();

  /// `stop` may have a deadline, which covers compiling too, and a token's flag. To profile, pass
  /// `timings`, which gets an entry for each instruction. To trace, pass one of `traces` for each
  /// of this process's devices, which the run appends to.
  void run(Stop stop = {}, std::vector<Timing> *timings = nullptr, std::span<Trace> traces = {});

  /// Stops the run in progress, or else the next one, as `hr_call_cancel` describes. Any thread may
  /// call it.
  void cancel() const { *cancelled = true; }
  /// Runs other `work` on this call's behalf, which `cancel` stops as it would a run.
  void runCancellably(const std::function<void(const Stop &)> &work);

  /// Of the last run, on the first of this process's devices.
  const Executor &executor() const { return current->first(); }
  const Tensor &output(size_t index) const;

private:
  struct CallersBuffer {
    void *data = nullptr;
    size_t capacity = 0;
  };

  /// With `isBlock`, a local input's shape is only that of this rank's block.
  void bindShape(size_t index, std::span<const int64_t> shape, bool isBlock);
  /// What the code of a run is chosen for.
  const Request &wholeRequest() const { return localInputs ? measured : request; }
  void measureInputs();
  void getReady(const Stop &stop);
  void chooseExecutor(const Stop &stop);
  /// Tells the model how long a run of code for unknown sizes has taken.
  void noteRun(Stop::Clock::duration taken);
  void *placeOutput(size_t index, int64_t elements);
  void runWithPresentWeights(const Stop &stop, std::vector<Timing> *timings,
                             std::span<Trace> traces);
  void endRun();

  std::shared_ptr<Model> owner;
  Request request;
  std::optional<LocalInputs> localInputs; ///< Only for a rank under `local-io`.
  Request measured, lastMeasured;         ///< With that, `request` with whole shapes.
  double timeout;
  std::vector<Tensor> outputs;
  std::vector<CallersBuffer> callersBuffers;
  bool hasRun = false;
  std::unique_ptr<std::atomic<bool>> cancelled = std::make_unique<std::atomic<bool>>();
  /// Whether the bound inputs have had their run, so that a cancel may have come too late for it.
  bool isServed = false;

  std::unique_ptr<Devices> devices; ///< From the first run on.
  std::map<const Executable *, MeshExecutor> executors;
  uint64_t generation = 0; ///< `Model::generation` when the executors were made.
  MeshExecutor *current = nullptr;
  std::shared_ptr<HeldVariant> chosen; ///< That of `current`.
  uint64_t variantChanges = 0;         ///< `Variants::changes` when it was chosen.
  bool keepsItsCode = false;
  /// The runs that the model has yet to hear of; none before the first with these shapes.
  std::optional<Runs> unreported;
  /// Whether `current` is bound to the inputs' shapes.
  bool isBound = false;
};

} // namespace headrace
