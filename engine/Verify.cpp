#include "Verify.h"

#include "Trial.h"
#include "compiler/frontend/tensorflow/placement/ShardingSpecs.h"
#include "runtime/core/Error.h"
#include "runtime/evaluator/Wide.h"
#include "runtime/model/Call.h"
#include "runtime/model/Variables.h"

#include <algorithm>

namespace headrace {
namespace {

using Difference = Verification::Difference;

/// The parts of the state that some code may change.
struct WrittenState {
  void add(const format::VariantT &variant) {
    // A name that starts with a colon is the compiler's own variable. The two runs need not have
    // the same ones, so they are not compared.
    for (const auto &use : variant.variables)
      if (use->written && !use->name.starts_with(':'))
        variables.insert(use->name);
    hasTables |= variant.writes_tables;
  }

  std::set<std::string> variables;
  bool hasTables = false;
};

/// The code of a model that has nothing but one variant.
class OneVariant : public Code {
public:
  OneVariant(ModelInfo info, const Options &options, std::unique_ptr<format::VariantT> variant)
      : Code(std::move(info), {}, options) {
    addVariant(0, std::move(variant));
  }

private:
  void refuse(const Request &) override {
    fail(Fault::Internal, "the code that is being verified can only run on its own inputs");
  }
};

CallOutcome runOnMesh(std::unique_ptr<format::VariantT> variant, const Job &job,
                      const Options &options, Snapshot snapshot) {
  // Code that stops early has other outputs than the signature.
  Signature signature{job.signature.name, job.signature.inputs};
  for (const auto &output : variant->outputs)
    signature.outputs.push_back(
        {.dtype = static_cast<DType>(variant->buffers[output->buffer]->dtype)});
  snapshot.weights = std::make_shared<Weights>(snapshot.weights->scratchStore());
  auto code = std::make_shared<OneVariant>(
      ModelInfo{.signatures = {signature}, .meshes = job.options.meshes}, options,
      std::move(variant));
  Call call(std::make_shared<Model>(code, snapshot), signature.name);
  for (size_t index = 0; index < job.inputs.size(); ++index)
    if (job.inputs[index].known == Input::Known::Value)
      call.setInput(index, job.inputs[index].tensor);
  call.run();
  std::vector<Tensor> outputs;
  outputs.reserve(signature.outputs.size());
  for (size_t index = 0; index < signature.outputs.size(); ++index)
    outputs.push_back(call.output(index).copy());
  Snapshot after = gathered(*code, call.model().snapshot());
  return {std::move(outputs), std::move(after.variables), std::move(after.tables)};
}

/// The meshes for the reference run. It is not sharded, but a replicated computation still needs
/// one device for each replica.
std::vector<Mesh> replicasOf(const std::vector<Mesh> &meshes) {
  for (const Mesh &mesh : meshes)
    for (const Mesh::Axis &axis : mesh.axes)
      if (axis.name == replicaAxis)
        return {Mesh::parse(fmt::format("{}={}", axis.name, axis.size))};
  return {};
}

/// A mismatch that has no size, as between tensors of different shapes.
Difference unrelated() { return {.matches = false, .error = HUGE_VAL}; }

Difference compare(const Tensor &got, const Tensor &wanted, double tolerance) {
  Difference wrong = unrelated();
  if (got.shape != wanted.shape)
    return wrong;
  if (wanted.dtype == DType::String)
    return std::ranges::equal(got.elements<std::string>(), wanted.elements<std::string>())
               ? Difference()
               : wrong;
  if (!isIn(wanted.dtype, Inexacts))
    return widened<int64_t>(got) == widened<int64_t>(wanted) ? Difference() : wrong;

  std::vector<Complex> ours = widened<Complex>(got), theirs = widened<Complex>(wanted);
  double largest = 0, farthest = 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    double size = std::abs(theirs[i]), distance = std::abs(ours[i] - theirs[i]);
    if (std::isfinite(size))
      largest = std::max(largest, size);
    if (std::isfinite(distance))
      farthest = std::max(farthest, distance);
    else if (ours[i] != theirs[i] && !(std::isnan(size) && std::isnan(std::abs(ours[i]))))
      return wrong;
  }
  return {.matches = farthest <= tolerance * largest,
          .error = farthest == 0 ? 0 : farthest / largest};
}

std::vector<Difference> compareStates(const CallOutcome &got, const CallOutcome &wanted,
                                      const WrittenState &written, double tolerance) {
  std::vector<Difference> all;
  for (const std::string &name : written.variables) {
    auto ours = got.variables.find(name), theirs = wanted.variables.find(name);
    bool isInBoth = ours != got.variables.end() && theirs != wanted.variables.end();
    all.push_back(isInBoth ? compare(ours->second, theirs->second, tolerance) : unrelated());
    all.back().name = name;
  }
  if (!written.hasTables)
    return all;

  // Tables keep their entries in the order in which they were added, so no sorting is needed.
  auto ours = got.tables.exportAll(), theirs = wanted.tables.exportAll();
  std::set<std::string> names;
  for (const auto *tables : {&ours, &theirs})
    for (const auto &[name, contents] : *tables)
      names.insert(name);
  for (const std::string &name : names) {
    const TableSpec &about = (ours.contains(name) ? ours : theirs).at(name).spec;
    bool isInBoth = ours.contains(name) && theirs.contains(name);
    Difference found = isInBoth && compare(ours[name].keys, theirs[name].keys, 0).matches
                           ? compare(ours[name].values, theirs[name].values, tolerance)
                           : unrelated();
    found.name = about.label;
    if (about.isMutable || !found.matches)
      all.push_back(found);
  }
  return all;
}

std::vector<Difference> mismatchesOf(const Verification &verification) {
  std::vector<Difference> found = verification.outputs;
  found.insert(found.end(), verification.state.begin(), verification.state.end());
  std::erase_if(found, [](const Difference &difference) { return difference.matches; });
  return found;
}

} // namespace

Verification verifyJob(Job job, const Options &options, const Snapshot &snapshot, double tolerance,
                       ThreadPool &pool) {
  std::unique_ptr<ConstantStore> constants = snapshot.weights->scratchStore();
  Compiled compiled;
  auto run = [&](std::unique_ptr<format::VariantT> variant, const Job &own, WrittenState &written) {
    written.add(*variant);
    return own.options.meshes.empty()
               ? runOnce(std::make_shared<Executable>(std::move(variant), *constants, pool),
                         own.inputs, options, snapshot, pool)
               : runOnMesh(std::move(variant), own, options, snapshot);
  };
  auto differences = [&] {
    Job plain = job;
    plain.options.reference = true;
    plain.options.meshes = replicasOf(job.options.meshes);
    plain.options.inputLayouts.clear();
    plain.options.variableLayouts.clear();
    plain.options.planning.reset();
    WrittenState written;
    CallOutcome wanted = run(compile(plain).variant, plain, written);
    compiled = compile(job);
    CallOutcome got = run(std::move(compiled.variant), job, written);
    Verification all{.state = compareStates(got, wanted, written, tolerance)};
    for (size_t i = 0; i < got.outputs.size(); ++i) {
      RelativeError error;
      error.add(got.outputs[i], wanted.outputs[i]);
      all.outputs.push_back(compare(got.outputs[i], wanted.outputs[i], tolerance));
      all.outputs.back().normError = error.value();
    }
    return all;
  };

  Verification verification = differences();
  for (size_t i = 0; i < verification.outputs.size(); ++i)
    verification.outputs[i].name = job.signature.outputs[i].name;
  // In low precision the first node that differs is merely the first layer.
  verification.precision = job.options.codegen.precision;
  if (mismatchesOf(verification).empty() || verification.precision != Precision::Float32)
    return verification;

  // Bisect: the two runs agree when stopped after `same` nodes, and differ after `different`.
  for (size_t same = 0, different = compiled.nodeCount + 1; different - same > 1;) {
    size_t middle = (same + different) / 2;
    job.options.stopAfter = middle;
    std::vector<Difference> found = mismatchesOf(differences());
    (found.empty() ? same : different) = middle;
    if (!found.empty())
      verification.firstNode = {compiled.lastNode, compiled.lastOp, false,
                                std::ranges::max(found, {}, &Difference::error).error};
  }
  return verification;
}

} // namespace headrace
