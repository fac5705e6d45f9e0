#include "VariantMaker.h"

#include "CompileProcess.h"
#include "CompileThreads.h"
#include "HotShapes.h"
#include "runtime/core/Error.h"
#include "runtime/core/Fork.h"

#include <algorithm>
#include <condition_variable>
#include <ctime>
#include <deque>

namespace headrace {
namespace {

double threadSeconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

/// A copy that borrows nothing from the caller. It has only the values that the compiler may use.
Request detached(Request request, const Job &job) {
  request.calibration = job.options.calibration;
  for (Input &input : request.inputs)
    input = mayBeCompiledIn(input) ? Input{input.known, input.tensor.copy()}
                                   : Input{std::min(input.known, Input::Known::Shape),
                                           {input.tensor.dtype, input.tensor.shape}};
  return request;
}

} // namespace

struct VariantMaker::Made : HeldVariant {
  Shapes shapes; ///< Those of its job.
  Origin origin = Origin::Call;
  bool speculated = false;
  double compileSeconds = 0;

  // The maker's mutex guards these.
  std::optional<unsigned> followedUpIn; ///< A `forkCount`, since a child has no parent's tasks.
  HotShapes hotShapes;
};

/// Work for another thread. It holds copies of all that it needs, since its caller may not wait.
struct VariantMaker::Task {
  Task(const Demand &demand, Job exact, Work work, bool isInBackground)
      : request(detached(demand.request, exact)), job(std::move(exact)),
        weights(isInBackground ? demand.weights : nullptr), work(std::move(work)),
        isInBackground(isInBackground) {
    job.inputs = request.inputs;
  }

  void tell(std::string_view step) {
    std::lock_guard lock(mutex);
    steps.emplace_back(step);
    changed.notify_all();
  }

  /// `progress` is called on this thread, so never after its call has returned.
  void wait(const Stop &stop, const ProgressCallback &progress) {
    Pausable holdsNoLock;
    ForkPermit permit;
    std::unique_lock lock(mutex);
    bool isAnnounced = false;
    try {
      while (true) {
        stop.wait(changed, lock, "the compiler",
                  [&] { return isDone || (progress && !steps.empty()); });
        if (!progress || steps.empty())
          return;
        std::string step = std::move(steps.front());
        steps.pop_front();
        isAnnounced = !step.empty();
        lock.unlock();
        progress(step);
        lock.lock();
      }
    } catch (const Error &) {
      lock = {};
      if (isAnnounced)
        progress("");
      throw;
    }
  }

  /// Loads the code and its constants, so that the first call to run it need not.
  void preload(const Made &made) const {
    ThreadPool alone(1);
    for (int64_t device = 0; device < deviceCountOf(job.options.meshes); ++device)
      weights->executableOf(made.variant, alone, device);
  }

  const Request request;
  Job job;
  std::shared_ptr<Weights> weights; ///< Until a task in the background is done.
  const Work work;
  const bool isInBackground;
  const unsigned born = forkCount();

  /// The shapes that it is compiling for, and whether it may speculate. The maker's mutex guards
  /// it.
  std::optional<std::pair<Shapes, bool>> compiling;
  std::atomic<bool> isSuperseded = false;

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> steps;
  std::atomic<bool> isDone = false;
  std::shared_ptr<Made> result;
  std::exception_ptr error;
};

VariantMaker::VariantMaker(std::shared_ptr<const ModelFiles> source, Code &code)
    : source(std::move(source)), signatures(code.info().signatures), meshes(code.info().meshes),
      hasRanks(code.world().size() > 1), options(code.options()), cache(*this->source, options),
      variants(code.sharedVariants()), layouts(Layouts::given(code)),
      generalShapes(signatures.size()) {}

Layouts VariantMaker::currentLayouts() {
  std::lock_guard lock(mutex);
  return layouts;
}

CompileCounts VariantMaker::counts() {
  std::lock_guard lock(mutex);
  tally.pending = liveTasks().size();
  return tally;
}

bool VariantMaker::generalizes() const {
  return !options.usesDevice() && options.specialize != Specialize::Always;
}

bool VariantMaker::usesBackground() const {
  return generalizes() && !options.preparedOnly && !hasRanks;
}

//===-- When to compile -----------------------------------------------------------------------===//

std::shared_ptr<HeldVariant> VariantMaker::variantFor(const Demand &demand, const JobSource &job) {
  std::shared_ptr<Made> made =
      demand.purpose == Purpose::Call ? forCall(demand, job) : ahead(demand, job);
  if (made && demand.purpose == Purpose::Call && usesBackground())
    followUp(*made, demand, job);
  return made;
}

std::shared_ptr<VariantMaker::Made> VariantMaker::forCall(const Demand &demand,
                                                          const JobSource &job) {
  auto made = std::static_pointer_cast<Made>(variants->find(demand.request));
  if (made || options.preparedOnly)
    return made;
  {
    std::lock_guard lock(mutex);
    ++tally.waits;
  }
  return await(demand, job, [](VariantMaker &maker, Task &task) {
    // The work that this one waited for may have made it.
    if (std::shared_ptr<HeldVariant> held = maker.variants->find(task.request))
      return std::static_pointer_cast<Made>(held);
    if (maker.generalizes())
      return maker.makeGeneral(task, /*mayBeExact=*/true);
    return maker.make(task, task.job.options.shapes, /*speculate=*/true, Origin::Call);
  });
}

std::shared_ptr<VariantMaker::Made> VariantMaker::ahead(const Demand &demand,
                                                        const JobSource &job) {
  Origin origin =
      hasRanks && demand.purpose == Purpose::Report ? Origin::Report : Origin::Preparation;
  auto obtain = [&](const Shapes &shapes, bool speculate) {
    if (std::shared_ptr<Made> made = findMade(demand.request, shapes, speculate))
      return made;
    return await(demand, job, [=](VariantMaker &maker, Task &task) {
      return maker.make(task, shapes, speculate, origin);
    });
  };
  Shapes shapes = shapesOf(demand.request.inputs);
  auto made = std::static_pointer_cast<Made>(variants->find(demand.request));
  if (!made || (made->shapes != shapes && options.specialize == Specialize::Hot))
    made = obtain(shapes, /*speculate=*/true);
  if (demand.purpose == Purpose::Preparation && made->speculated && hasUnknownSize(shapes) &&
      (generalizes() || options.preparedOnly))
    obtain(made->shapes, /*speculate=*/false);
  return made;
}

void VariantMaker::followUp(Made &made, const Demand &demand, const JobSource &job) {
  if (std::lock_guard lock(mutex); std::exchange(made.followedUpIn, forkCount()) == forkCount())
    return;
  const Request &request = demand.request;
  Shapes declared = declaredShapes(signatures[request.signature], request.inputs);
  bool lacksGeneral = made.origin == Origin::Preparation && made.shapes != declared &&
                      !findMade(request, declared, /*speculate=*/false);
  if (!lacksGeneral && (!made.speculated || findMade(request, made.shapes, /*speculate=*/false)))
    return;
  schedule(demand, job(), [=, shapes = made.shapes](VariantMaker &maker, Task &task) {
    std::shared_ptr<Made> general = lacksGeneral ? maker.makeGeneral(task, /*mayBeExact=*/false)
                                                 : maker.findMade(task.request, shapes, true);
    if (general && lacksGeneral)
      task.preload(*general);
    // Few models ever run their fallback, so its constants are left unloaded.
    if (general && general->speculated)
      maker.make(task, general->shapes, /*speculate=*/false, Origin::Call);
    return general;
  });
}

void VariantMaker::noteRuns(HeldVariant &held, const Demand &demand, Runs runs,
                            const JobSource &job) {
  // Exact code gains a few percent as a rule, so a shape must have taken as long as compiling for
  // it will. Each further shape must take longer, which bounds the compiler's share of the CPU when
  // the hot shape keeps changing.
  constexpr double leastSeconds = 0.05;
  constexpr uint64_t mostPatience = 32;
  auto &made = static_cast<Made &>(held);
  {
    std::lock_guard lock(mutex);
    double enough = std::max(made.compileSeconds, leastSeconds) *
                    static_cast<double>(std::min(hotShapesFound + 1, mostPatience));
    if (!made.hotShapes.note(demand.request.inputs, runs.count, runs.seconds, enough) ||
        std::ranges::any_of(liveTasks(), [](const auto &task) { return task->isInBackground; }))
      return;
    made.hotShapes.forget(demand.request.inputs);
    ++hotShapesFound;
  }
  schedule(demand, job(), [](VariantMaker &maker, Task &task) {
    return maker.make(task, task.job.options.shapes, /*speculate=*/true, Origin::HotShape);
  });
}

//===-- Where to compile ----------------------------------------------------------------------===//

std::vector<std::shared_ptr<VariantMaker::Task>> &VariantMaker::liveTasks() {
  std::erase_if(tasks, [](const auto &task) { return task->isDone || task->born != forkCount(); });
  return tasks;
}

std::shared_ptr<VariantMaker::Made> VariantMaker::await(const Demand &demand, const JobSource &job,
                                                        Work work) {
  auto task = std::make_shared<Task>(demand, job(), std::move(work), /*isInBackground=*/false);
  task->job.progress = [&told = *task](std::string_view step) { told.tell(step); };

  // On a mesh, a variant fixes layouts for all later ones, so all signatures take turns. So do
  // compiles that number their dumps in one folder.
  auto isBefore = [&](const std::shared_ptr<Task> &other) {
    return !other->isInBackground && (other->request.signature == demand.request.signature ||
                                      !meshes.empty() || !options.dumpIr.empty());
  };
  std::unique_lock lock(mutex);
  while (true) {
    auto found = std::ranges::find_if(liveTasks(), isBefore);
    if (found == tasks.end())
      break;
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the list changes once unlocked.
    std::shared_ptr<Task> earlier = *found;
    lock.unlock();
    earlier->wait(demand.stop, nullptr);
    lock.lock();
  }
  tasks.reserve(tasks.size() + 1);
  CompileThread thread([self = shared_from_this(), task]() mutable {
    ForkDelay delay;
    std::exchange(self, nullptr)->perform(*std::exchange(task, nullptr));
  });
  tasks.push_back(task);
  lock.unlock();

  task->wait(demand.stop, options.progress);
  thread.join();
  if (task->error)
    std::rethrow_exception(task->error);
  // This also raises the error of any check that the inputs fail.
  if (!fits(*task->result->variant, demand.request.inputs))
    fail(Fault::Internal, "the code that was just compiled does not fit its inputs");
  return std::move(task->result);
}

void VariantMaker::schedule(const Demand &demand, const Job &job, Work work) {
  try {
    auto task = std::make_shared<Task>(demand, job, std::move(work), /*isInBackground=*/true);
    task->job.threads = 1;
    task->job.dumpIr.clear();
    task->job.progress = nullptr;
    std::lock_guard lock(mutex);
    tasks.reserve(tasks.size() + 1);
    // The queue keeps nothing of a model that has been freed.
    runInBackground([maker = weak_from_this(), queued = std::weak_ptr(task)] {
      if (std::shared_ptr<VariantMaker> alive = maker.lock())
        alive->perform(*queued.lock());
    });
    tasks.push_back(task);
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): the call has its code.
  }
}

void VariantMaker::perform(Task &task) {
  task.job.isAbandoned = [this, &task] { return isAbandoned || task.isSuperseded; };
  try {
    // No one takes a background task's result, and it must not keep an evicted variant alive.
    std::shared_ptr<Made> made = task.work(*this, task);
    if (!task.isInBackground)
      task.result = std::move(made);
  } catch (...) {
    task.error = std::current_exception();
  }
  task.weights = nullptr;
  std::lock_guard lock(task.mutex);
  task.isDone = true;
  task.changed.notify_all();
}

//===-- What to compile -----------------------------------------------------------------------===//

std::shared_ptr<VariantMaker::Made> VariantMaker::makeGeneral(Task &task, bool mayBeExact) {
  GeneralShapes &general = generalShapes[task.request.signature];
  std::unique_lock lock(mutex);
  std::vector<Shapes> candidates = general.candidates(task.job.signature, task.request.inputs);
  lock.unlock();

  std::shared_ptr<Made> made;
  std::vector<Shapes> failed;
  std::string reason;
  for (const Shapes &shapes : candidates) {
    try {
      made = makeFitting(task, shapes);
      break;
    } catch (const Error &error) {
      if (error.fault() == Fault::System)
        throw;
      failed.push_back(shapes);
      reason = error.what();
      // If the model or the inputs are at fault, the compile for exact shapes says so best.
      if (error.fault() != Fault::Unsupported)
        break;
    }
  }
  if (!made && mayBeExact)
    made = make(task, task.job.options.shapes, /*speculate=*/true, Origin::Call);

  // Only now is it known that the unknown sizes were to blame.
  lock.lock();
  for (const Shapes &shapes : failed)
    general.reject(shapes);
  if (!failed.empty())
    tally.needsSizes = reason;
  return made;
}

std::shared_ptr<VariantMaker::Made> VariantMaker::makeFitting(Task &task, Shapes shapes) {
  constexpr int mostPins = 2;
  for (int pins = 0; pins <= mostPins && hasUnknownSize(shapes); ++pins) {
    std::shared_ptr<Made> made = make(task, shapes, /*speculate=*/true, Origin::Call);
    const format::CheckT *guard = failingGuard(*made->variant, task.request.inputs);
    // Speculation guesses only that sizes are equal.
    if (guard && made->speculated && guard->relation == format::Relation::Equal) {
      made = make(task, shapes, /*speculate=*/false, Origin::Call);
      guard = failingGuard(*made->variant, task.request.inputs);
    }
    if (!guard)
      return made;
    pinGuardedSizes(shapes, *made->variant, *guard, task.request.inputs);
  }
  return nullptr;
}

std::shared_ptr<VariantMaker::Made> VariantMaker::findMade(const Request &request,
                                                           const Shapes &shapes, bool speculate) {
  for (const std::shared_ptr<HeldVariant> &held : variants->all())
    if (auto made = std::static_pointer_cast<Made>(held);
        made->signature == request.signature && made->calibration == request.calibration &&
        made->shapes == shapes && (speculate || !made->speculated) &&
        matchesPatterns(*made->variant, request.inputs))
      return made;
  return nullptr;
}

std::shared_ptr<VariantMaker::Made> VariantMaker::make(Task &task, const Shapes &shapes,
                                                       bool speculate, Origin origin) {
  Job job = task.job;
  job.options.shapes = shapes;
  job.options.speculate = speculate;
  {
    std::lock_guard lock(mutex);
    if (std::shared_ptr<Made> made = findMade(task.request, shapes, speculate))
      return made;
    layouts.applyTo(job);
    // A thread cannot get back the priority that it gave up, and on a busy machine it would keep a
    // caller waiting ten times as long. So the caller's own compile replaces the background's.
    task.compiling = {shapes, speculate};
    for (const std::shared_ptr<Task> &other : liveTasks())
      if (other->isInBackground != task.isInBackground && other->compiling == task.compiling &&
          other->request.signature == task.request.signature)
        (task.isInBackground ? task : *other).isSuperseded = true;
  }

  auto made = std::make_shared<Made>();
  double start = threadSeconds();
  Compiled compiled = [&] {
    Pausable holdsNoLock;
    return loadOrCompile(job);
  }();
  made->compileSeconds = threadSeconds() - start;
  made->signature = task.request.signature;
  made->calibration = task.request.calibration;
  made->variant = std::move(compiled.variant);
  made->speculated = compiled.speculated;
  made->shapes = shapes;
  made->origin = origin;
  made->isOptional = origin == Origin::HotShape;
  made->isTimed =
      hasUnknownSize(shapes) && usesBackground() && options.specialize == Specialize::Hot;
  if (made->isOptional)
    task.preload(*made);

  if (origin == Origin::Report)
    return made;

  std::unique_lock lock(mutex);
  if (std::shared_ptr<Made> twin = findMade(task.request, shapes, speculate))
    return twin;
  // The background does not take turns with other compiles, one of which may have pinned layouts.
  if (layouts.variables != job.options.variableLayouts && !layouts.agreeWith(*made->variant)) {
    lock.unlock();
    return make(task, shapes, speculate, origin);
  }
  layouts.pin(*made->variant);
  // A call's variant comes last, so that it takes no shapes away from the code that has served
  // them.
  auto place = origin == Origin::Call ? Variants::Place::Last : Variants::Place::BeforeMoreGeneral;
  // A call that may not compile could not replace an evicted variant.
  variants->add(made, place, options.preparedOnly ? Variants::unlimited : options.maxVariants);
  return made;
}

Compiled VariantMaker::loadOrCompile(const Job &job) {
  Compiled compiled = cache.load(job);
  bool isCached = compiled.variant && matchesPatterns(*compiled.variant, job.inputs);
  if (!isCached) {
    // The reference makes no native code, and its caller may hold locks that forbid a fork.
    bool isIsolated = options.isolatesCompiler && !job.options.reference;
    compiled = isIsolated ? compileInChild(job) : compile(job);
    cache.store(job, compiled);
  }
  std::lock_guard lock(mutex);
  if (!job.options.reference)
    ++(isCached ? tally.cacheHits : tally.compiles);
  return compiled;
}

} // namespace headrace
