// A model from a SavedModel or a GraphDef, which is compiled as calls come.

#include "Cache.h"
#include "Verify.h"
#include "compiler/import/Weights.h"
#include "runtime/core/Error.h"

#include <algorithm>

namespace headrace {
namespace {

std::vector<Shape> shapesOf(const Request &request) {
  std::vector<Shape> shapes;
  shapes.reserve(request.inputs.size());
  for (const Input &input : request.inputs)
    shapes.push_back(input.known == Input::Known::Nothing ? Shape() : input.tensor.shape);
  return shapes;
}

/// Best first.
std::vector<Target> targetsOf(const Options &options) {
  std::vector<Target> targets;
  for (const std::string &name :
       options.cpus.empty() ? std::vector<std::string>{"native"} : options.cpus)
    targets.push_back(Target::named(name));
  std::ranges::sort(targets, std::greater(), &Target::isa);
  return targets;
}

class CompilingModel : public Model {
public:
  CompilingModel(const std::shared_ptr<const formats::SourceModel> &source, ModelInfo info,
                 const Options &options)
      : Model(std::move(info), std::make_unique<ConstantStore>([source](const std::string &name) {
                return readWeight(*source, name);
              }),
              options),
        source(source), options(options), targets(targetsOf(options)), cache(options) {
    for (const formats::Variable &variable : source->variables)
      if (this->info().mutableVariables.contains(variable.name))
        state.variables[variable.name] = variable.read().copy();
  }

  void writeProgram(std::span<const Request> requests, const std::filesystem::path &path) override {
    format::ProgramT program;
    SegmentWriter segments;
    std::map<size_t, format::SignatureT *> signatures;
    for (const Target &target : targets) {
      for (const Request &request : requests) {
        format::SignatureT *&signature = signatures[request.signature];
        if (!signature)
          signature =
              program.signatures.emplace_back(toFormat(info().signatures[request.signature])).get();
        // Code that guesses at sizes is followed by code that does not.
        Job job = jobFor(request, target);
        for (bool isGeneral = false; !isGeneral; job.speculate = false) {
          Compiled compiled = compile(job);
          constants().store(*compiled.variant, segments, pool());
          signature->variants.push_back(std::move(compiled.variant));
          isGeneral = !compiled.speculated;
        }
      }
    }
    for (const TensorSpec &variable : info().variables)
      program.variables.push_back(toFormat(variable));
    for (const auto &[op, count] : info().ops)
      program.ops.push_back(
          std::make_unique<format::OpCountT>(format::OpCountT{.op = op, .count = count}));
    writeProgramFile(path, program, segments);
  }

  Verification verify(const Request &request, double tolerance) override {
    // Constants that only the comparison needs go when it ends.
    ConstantStore scratch([&](const std::string &name) { return readWeight(*source, name); });
    return verifyJob(jobFor(request, localTarget()), tolerance, scratch, pool());
  }

private:
  /// The best that this machine can run, or else the best.
  const Target &localTarget() const {
    auto found = std::ranges::find_if(
        targets, [](const Target &target) { return missingFeatures(target.isa).empty(); });
    return found == targets.end() ? targets.front() : *found;
  }

  Job jobFor(const Request &request, const Target &target) {
    return {*source,        info().signatures[request.signature],
            request.inputs, shapesOf(request),
            options,        target,
            pool().size(),  info().mutableVariables};
  }

  /// The request's shapes, with each size unknown that has been seen to vary.
  std::vector<Shape> generalize(const Request &request) {
    std::vector<Shape> shapes = shapesOf(request);
    std::vector<Shape> &seen = history.try_emplace(request.signature, shapes).first->second;
    for (size_t input = 0; input < shapes.size(); ++input)
      for (size_t axis = 0;
           seen[input].size() == shapes[input].size() && axis < shapes[input].size(); ++axis)
        if (seen[input][axis] != shapes[input][axis])
          shapes[input][axis] = unknownSize;
    return shapes;
  }

  /// Null if the code for `job` does not fit the job's own inputs, as its guards may decide.
  std::unique_ptr<format::VariantT> attempt(const Job &job) {
    std::unique_ptr<format::VariantT> variant = cache.load(job);
    if (!variant || !matchesPatterns(*variant, job.inputs)) {
      variant = compile(job).variant;
      cache.store(job, *variant);
    }
    return fits(*variant, job.inputs) ? std::move(variant) : nullptr;
  }

  /// Tries the code that would serve the most calls well, then code that assumes less.
  std::unique_ptr<format::VariantT> makeVariant(const Request &request) override {
    Job job = jobFor(request, localTarget());
    std::vector<Shape> exact = std::exchange(job.shapes, generalize(request)), general = job.shapes;
    std::unique_ptr<format::VariantT> variant;
    try {
      for (int tries = 0; general != exact && !variant && tries < 2; ++tries, job.speculate = false)
        variant = attempt(job);
    } catch (const Error &error) {
      // Some ops need their sizes known.
      if (error.fault() != Fault::Unsupported)
        throw;
    }
    job.shapes = exact;
    job.speculate = true;
    if (!variant)
      variant = attempt(job);
    history[request.signature] = general;
    return variant;
  }

  std::shared_ptr<const formats::SourceModel> source;
  Options options;
  std::vector<Target> targets;
  Cache cache;
  std::map<size_t, std::vector<Shape>> history;
};

} // namespace

std::shared_ptr<Model> openModel(const std::filesystem::path &path, const Options &options) {
  if (isProgramFile(path))
    return openProgram(path, options);
  auto source = std::make_shared<formats::SourceModel>(
      formats::readModel(path, {options.tags, options.fetch}));
  return std::make_shared<CompilingModel>(
      source, withContext([&] { return describeModel(*source); }, "'{}'", path.string()), options);
}

} // namespace headrace
