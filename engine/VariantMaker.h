#pragma once

#include "Cache.h"
#include "GeneralShapes.h"
#include "Sharding.h"
#include "runtime/model/Variants.h"

namespace headrace {

/// Decides which variants a model gets and when, and makes them from the cache or the compiler.
///
/// A first call waits for general code, which serves every shape that its signature declares. The
/// rest is made in the background: the fallback for code that speculates, and exact code for a
/// shape that calls spend much time on. Each compile has a thread of its own and keeps this alive,
/// but not the model. Thread-safe, for callers that hold a `ForkDelay`.
class VariantMaker : public std::enable_shared_from_this<VariantMaker> {
public:
  /// Gives the job for a request's exact shapes.
  using JobSource = std::function<Job()>;

  VariantMaker(std::shared_ptr<const ModelFiles> source, Code &code);

  /// For jobs, which may outlive the model.
  const Signature &signature(size_t index) const { return signatures[index]; }
  Layouts currentLayouts();

  /// As `Code::variantFor`, but null for a call that the options forbid to compile.
  std::shared_ptr<HeldVariant> variantFor(const Demand &demand, const JobSource &job);
  /// As `Code::noteRuns`.
  void noteRuns(HeldVariant &held, const Demand &demand, Runs runs, const JobSource &job);
  CompileCounts counts();

  /// Compiles on this thread, and keeps the result nowhere but in the cache.
  Compiled loadOrCompile(const Job &job);

  /// Tells every compile to stop, and does not wait for that. It takes no lock.
  void abandon() { isAbandoned = true; }

private:
  struct Made;
  struct Task;
  using Work = std::function<std::shared_ptr<Made>(VariantMaker &, Task &)>;

  /// Why a variant is made, which decides its place among the others and when it is evicted.
  /// One for a rank's `Report` is not kept, since the other ranks may not ask for it.
  enum class Origin : uint8_t { Call, Preparation, HotShape, Report };

  /// Whether code can have unknown sizes, and the options want that of calls.
  bool generalizes() const;
  bool usesBackground() const;

  std::shared_ptr<Made> forCall(const Demand &demand, const JobSource &job);
  std::shared_ptr<Made> ahead(const Demand &demand, const JobSource &job);
  /// Has the background make whatever the signature's other shapes still lack.
  void followUp(Made &made, const Demand &demand, const JobSource &job);

  /// Runs `work` on another thread, once the signature's earlier work is done, and waits for it.
  std::shared_ptr<Made> await(const Demand &demand, const JobSource &job, Work work);
  void schedule(const Demand &demand, const Job &job, Work work);
  void perform(Task &task);
  /// Call it under `mutex`.
  std::vector<std::shared_ptr<Task>> &liveTasks();

  /// The most general code that fits the task's inputs; with no such code, null unless
  /// `mayBeExact`.
  std::shared_ptr<Made> makeGeneral(Task &task, bool mayBeExact);
  /// Code for `shapes`, or for as few more known sizes as its guards demand. May be null.
  std::shared_ptr<Made> makeFitting(Task &task, Shapes shapes);
  std::shared_ptr<Made> make(Task &task, const Shapes &shapes, bool speculate, Origin origin);
  std::shared_ptr<Made> findMade(const Request &request, const Shapes &shapes, bool speculate);

  const std::shared_ptr<const ModelFiles> source;
  const std::vector<Signature> signatures;
  const std::vector<Mesh> meshes;
  /// Ranks must always choose the same variant, so nothing may add one at a time of its own.
  const bool hasRanks;
  const Options options;
  const Cache cache;
  const std::shared_ptr<Variants> variants;
  std::atomic<bool> isAbandoned = false;

  std::mutex mutex;
  Layouts layouts; ///< Those that were given, and those that variants have chosen.
  std::vector<GeneralShapes> generalShapes; ///< For each signature.
  std::vector<std::shared_ptr<Task>> tasks;
  CompileCounts tally;
  uint64_t hotShapesFound = 0;
};

} // namespace headrace
