// A model from a SavedModel or a GraphDef, which is compiled as calls come.

#include "CacheKey.h"
#include "Calibrator.h"
#include "VariantMaker.h"
#include "Verify.h"
#include "runtime/core/Error.h"
#include "runtime/core/Fork.h"
#include "runtime/model/StoredState.h"
#include "runtime/model/Variables.h"
#include "runtime/program/ConstantUses.h"

#include <algorithm>

namespace headrace {
namespace {

std::vector<bool> fedOf(const Request &request) {
  std::vector<bool> fed;
  for (const Input &input : request.inputs)
    fed.push_back(input.known != Input::Known::Nothing);
  return fed;
}

void requireUncancelled(const Stop &stop) {
  if (stop.isCancelled())
    stop.raise("the compiler");
}

/// Lets other threads fork meanwhile, and ends soon after a cancel.
Compiled compilePausably(Job job, const Stop &stop) {
  Pausable holdsNoLock;
  job.isAbandoned = [&] { return stop.isCancelled(); };
  try {
    return compile(job);
  } catch (const Error &) {
    requireUncancelled(stop);
    throw;
  }
}

/// The CPUs that the options ask for, with the best instruction set first.
std::vector<Target> targetsOf(const Options &options) {
  std::vector<Target> targets;
  for (const std::string &name : options.cpus.empty() ? std::vector<std::string>{""} : options.cpus)
    targets.push_back(Target::named(name, options.triple));
  // The table of instruction sets has them in that order.
  std::ranges::sort(targets, {}, &Target::instructions);
  return targets;
}

/// Describing a model takes the op table, and so the compiler, unless the cache has the answer.
ModelInfo infoOf(const ModelFiles &model, const Options &options) {
  constexpr std::string_view key = "info";
  Cache cache(model, options);
  ModelInfo info;
  if (std::optional<std::string> text = cache.loadText(key)) {
    std::string_view rest = *text;
    takeFromKey(rest, info);
    return info;
  }
  info = describe(model);
  // A problem may pass, as a lack of memory does.
  if (info.problems.empty()) {
    std::string text;
    appendToKey(text, info);
    cache.storeText(key, text);
  }
  return info;
}

void keepMutable(ModelInfo &info, const std::string &pattern) {
  bool isMatched = false;
  for (const TensorSpec &variable : info.variables) {
    if (!matchesName(pattern, variable.name))
      continue;
    info.mutableVariables.insert(variable.name);
    isMatched = true;
  }
  if (!isMatched)
    fail(Fault::Input, "no variable matches '{}'; `headrace inspect` lists their names", pattern);
}

class CompilingCode : public Code, private GraphCompiler {
public:
  CompilingCode(const std::shared_ptr<const ModelFiles> &source, ModelInfo info,
                const Options &options)
      : Code(std::move(info), source->savedState(), options), source(source),
        targets(targetsOf(options)), maker(std::make_shared<VariantMaker>(source, *this)) {}

  ~CompilingCode() override { maker->abandon(); }

  std::shared_ptr<HeldVariant> variantFor(const Demand &demand) override {
    std::shared_ptr<HeldVariant> held = maker->variantFor(demand, jobSourceOf(demand.request));
    if (!held)
      refuse(demand.request);
    return held;
  }

  void noteRuns(HeldVariant &held, const Demand &demand, Runs runs) override {
    maker->noteRuns(held, demand, runs, [&] {
      return jobFor(demand.request, localTarget(), currentLayouts(), held.calibration);
    });
  }

  CompileCounts compileCounts() override { return maker->counts(); }

  bool hasLocalIo() const override { return options().localIo; }

  Layout inputLayout(size_t signature, size_t input, size_t rank) override {
    const std::string &name = info().signatures[signature].inputs[input].name;
    return currentLayouts().ofInput(name, rank).value_or(Layout());
  }

  std::shared_ptr<const format::VariantT> initializer() override {
    const Signature *signature = source->initializer();
    if (!signature)
      return nullptr;
    // It runs once, so native code would cost more than it saves.
    Job job{.model = *source,
            .signature = *signature,
            .options = {.mutableVariables = info().mutableVariables,
                        .target = localTarget(),
                        .codegen = options(),
                        .reference = true}};
    job.options.codegen.localIo = false;
    return maker->loadOrCompile(job).variant;
  }

  std::string findProblem(size_t signature) override {
    if (std::ranges::count(variants().all(), signature, &HeldVariant::signature) > 0)
      return "";
    if (std::lock_guard lock(problemsMutex); problems.contains(signature))
      return problems.at(signature);
    auto problemOf = [&](const Signature &examined) {
      Pausable holdsNoLock;
      return headrace::findProblem({.model = *source,
                                    .signature = examined,
                                    .options = {.mutableVariables = info().mutableVariables,
                                                .target = localTarget(),
                                                .meshes = info().meshes}});
    };
    std::string problem = source->initializer() ? problemOf(*source->initializer()) : "";
    problem = problem.empty() ? problemOf(maker->signature(signature)) : "the init op: " + problem;
    std::lock_guard lock(problemsMutex);
    return problems[signature] = problem;
  }

  GraphCompiler *compiler() override { return this; }

  /// Call it before anything is compiled.
  void calibrateOn(std::vector<Sample> samples) {
    calibrator.emplace(*source, *this, localTarget(), std::move(samples));
  }

  CalibrationText calibrationFor(Weights &weights, const std::function<Snapshot()> &takeSnapshot,
                                 const Stop &stop) override {
    return calibrator ? calibrator->resultFor(weights, takeSnapshot, stop) : nullptr;
  }

  void writeProgram(std::span<const Request> requests, const Snapshot &snapshot,
                    const std::filesystem::path &path, const Stop &stop) override {
    std::unique_ptr<ConstantStore> constants = snapshot.weights->scratchStore();
    format::ProgramT program;
    SegmentWriter segments;
    std::map<size_t, format::SignatureT *> signatures;
    Layouts agreed = currentLayouts();
    for (const Target &target : targets) {
      for (const Request &request : requests) {
        format::SignatureT *&signature = signatures[request.signature];
        if (!signature)
          signature =
              program.signatures.emplace_back(toFormat(info().signatures[request.signature])).get();
        // A variant that speculates on sizes is followed by one that does not, for the calls that
        // fail its guards.
        Job job = jobFor(request, target, agreed, calibrationFor(snapshot, stop));
        for (bool isGeneral = false; !isGeneral; job.options.speculate = false) {
          Compiled compiled = compilePausably(job, stop);
          agreed.pin(*compiled.variant);
          agreed.applyTo(job);
          signature->variants.push_back(std::move(compiled.variant));
          isGeneral = !compiled.speculated;
        }
      }
    }
    // In low precision the recipes would need the float weights, which are to be left out.
    bool keepsRecipes = info().meshes.empty() && options().precision == Precision::Float32 &&
                        repeatsWeights(program, hasState(*this, snapshot));
    for (const auto &signature : program.signatures)
      for (const auto &variant : signature->variants)
        if (keepsRecipes)
          constants->storeWeights(*variant, segments);
        else
          constants->store(*variant, segments, pool());
    for (const TensorSpec &variable : info().variables)
      program.variables.push_back(toFormat(variable));
    for (const auto &[op, count] : info().ops)
      program.ops.push_back(
          std::make_unique<format::OpCountT>(format::OpCountT{.op = op, .count = count}));
    storeState(*this, gathered(*this, snapshot), program, segments);
    requireUncancelled(stop);
    writeProgramFile(path, program, segments);
  }

  void exportGraphs(std::span<const Request> requests, const Snapshot &snapshot,
                    std::string_view format, const std::filesystem::path &path) override {
    Snapshot whole = gathered(*this, snapshot);
    std::unique_ptr<ConstantStore> constants = snapshot.weights->scratchStore();
    std::vector<Job> jobs;
    for (const Request &request : requests)
      jobs.push_back(jobFor(request, localTarget(), layoutsForWholes(), calibrationFor(snapshot)));
    exportModel(*source, jobs, {info(), saved(), whole, *constants, pool()}, format, path);
  }

  Verification verify(const Request &request, const Snapshot &snapshot, double tolerance) override {
    Job job = jobFor(request, localTarget(), layoutsForWholes(), calibrationFor(snapshot));
    Snapshot whole = gathered(*this, snapshot);
    Verification verification = verifyJob(job, options(), whole, tolerance, pool());
    if (verification.precision != Precision::Float32)
      verification.layers = findHarmfulLayers(job, request, *this, whole);
    return verification;
  }

private:
  /// The best of the targets that this machine can run. If it can run none, the best of all.
  const Target &localTarget() const {
    auto found = std::ranges::find_if(
        targets, [](const Target &target) { return missingFeatures(*target.emitted).empty(); });
    return found == targets.end() ? targets.front() : *found;
  }

  Layouts currentLayouts() { return maker->currentLayouts(); }

  /// For code that takes and gives whole tensors, even with `local-io`.
  Layouts layoutsForWholes() {
    Layouts layouts = currentLayouts();
    layouts.isLocal = false;
    return layouts;
  }

  CalibrationText calibrationFor(const Snapshot &snapshot, const Stop &stop = {}) {
    return calibrationFor(*snapshot.weights, [&] { return snapshot; }, stop);
  }

  Job jobFor(const Request &request, const Target &target, const Layouts &known,
             const CalibrationText &calibration) {
    Job job{.model = *source,
            .signature = maker->signature(request.signature),
            .inputs = request.inputs,
            .options = {.fed = fedOf(request),
                        .shapes = shapesOf(request.inputs),
                        .mutableVariables = info().mutableVariables,
                        .target = target,
                        .codegen = options(),
                        .calibration = calibration},
            .threads = pool().size(),
            .dumpIr = options().dumpIr,
            .progress = options().progress};
    job.options.codegen.localIo = known.isLocal;
    known.applyTo(job);
    return job;
  }

  VariantMaker::JobSource jobSourceOf(const Request &request) {
    return [this, &request] {
      return jobFor(request, localTarget(), currentLayouts(), request.calibration);
    };
  }

  void refuse(const Request &request) override {
    const Signature &signature = info().signatures[request.signature];
    std::string shapes;
    for (size_t index = 0; index < request.inputs.size(); ++index)
      if (request.inputs[index].known != Input::Known::Nothing)
        shapes +=
            fmt::format("{} '{}' of shape {}", shapes.empty() ? " for" : ",",
                        signature.inputs[index].name, describe(request.inputs[index].tensor.shape));
    fail(Fault::Input,
         "signature '{}' has no code{}, and the option 'prepared-only' forbids a call to compile; "
         "prepare it for these inputs first",
         signature.name, shapes);
  }

  std::shared_ptr<const ModelFiles> source;
  std::vector<Target> targets;
  std::shared_ptr<VariantMaker> maker;
  std::optional<Calibrator> calibrator;
  std::mutex problemsMutex;
  std::map<size_t, std::string> problems; ///< What `findProblem` has found, by signature.
};

} // namespace

std::shared_ptr<Model> openModel(const std::filesystem::path &path, const Options &given) {
  Options options = given;
  if (isProgramFile(path)) {
    // Whoever loads a graph expects data, and must not be handed native code in its place.
    if (path.extension() == ".pb" || path.extension() == ".pbtxt")
      fail(Fault::Model,
           "'{}' is named as a graph, but holds compiled code; if you trust it, rename it to end "
           "in .hrx",
           path.string());
    return openProgram(path, options);
  }
  std::shared_ptr<const ModelFiles> source = openModelFiles(path, options);
  ModelInfo info = withContext([&] { return infoOf(*source, options); }, "'{}'", path.string());
  for (const std::string &pattern : options.mutablePatterns)
    keepMutable(info, pattern);
  options.autoLayout = plansLayouts(info.meshes, options);
  info.meshes = chooseMeshes(std::move(info.meshes), options);
  auto constants =
      std::make_unique<ConstantStore>([source](const std::string &name, bool isVariable) {
        return source->weight(name, isVariable);
      });
  auto code = std::make_shared<CompilingCode>(source, std::move(info), options);
  auto model = std::make_shared<Model>(code, std::make_shared<Weights>(std::move(constants)));
  std::vector<Sample> samples = readSamples(model, options);
  if (needsCalibration(options))
    code->calibrateOn(std::move(samples));
  return model;
}

} // namespace headrace
