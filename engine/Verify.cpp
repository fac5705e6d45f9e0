#include "Verify.h"

#include "compiler/place/Placements.h"
#include "runtime/core/Error.h"
#include "runtime/evaluator/Wide.h"
#include "runtime/model/Call.h"
#include "runtime/model/Code.h"

#include <algorithm>

namespace headrace {
namespace {

using Difference = Verification::Difference;

std::vector<Tensor> runOnce(std::unique_ptr<format::VariantT> variant, const Job &job,
                            const Snapshot &snapshot, ConstantStore &constants, ThreadPool &pool) {
  State state;
  snapshot.copyTo(state);
  Executor executor(std::make_shared<Executable>(std::move(variant), constants, pool), pool, state,
                    job.options.limits.callBytes);
  const format::VariantT &code = executor.variant();
  std::vector<Tensor> outputs(code.outputs.size());
  executor.bind(job.inputs);
  auto placeOutput = [&](size_t index, int64_t elements) {
    auto dtype = static_cast<DType>(code.buffers[code.outputs[index]->buffer]->dtype);
    return (outputs[index] = Tensor::allocate(dtype, {elements})).data;
  };
  executor.run({job.inputs, placeOutput, Stop::after(job.options.timeout)});
  for (size_t index = 0; index < outputs.size(); ++index)
    executor.readShape(*code.outputs[index], outputs[index].shape);
  return outputs;
}

/// The code of a model that has nothing but one variant.
class OneVariant : public Code {
public:
  OneVariant(ModelInfo info, const Options &options, std::unique_ptr<format::VariantT> variant)
      : Code(std::move(info), {}, options) {
    addVariant(0, std::move(variant));
  }

  std::shared_ptr<const format::VariantT> initializer() override { return nullptr; }
  void writeProgram(std::span<const Request>, const Snapshot &,
                    const std::filesystem::path &) override {
    refuse();
  }
  void exportGraphs(std::span<const Request>, const Snapshot &, std::string_view,
                    const std::filesystem::path &) override {
    refuse();
  }
  Verification verify(const Request &, const Snapshot &, double) override { refuse(); }

private:
  std::unique_ptr<format::VariantT> makeVariant(const Request &) override { refuse(); }

  [[noreturn]] static void refuse() {
    fail(Fault::Internal, "the code that is being verified can only run on its own inputs");
  }
};

std::vector<Tensor> runOnMesh(std::unique_ptr<format::VariantT> variant, const Job &job,
                              Snapshot snapshot) {
  // Code that stops early has other outputs than the signature.
  Signature signature{job.signature.name, job.signature.inputs};
  for (const auto &output : variant->outputs)
    signature.outputs.push_back(
        {.dtype = static_cast<DType>(variant->buffers[output->buffer]->dtype)});
  snapshot.weights = std::make_shared<Weights>(snapshot.weights->scratchStore());
  auto code = std::make_shared<OneVariant>(
      ModelInfo{.signatures = {signature}, .meshes = job.meshes}, job.options, std::move(variant));
  Call call(std::make_shared<Model>(code, snapshot), signature.name);
  for (size_t index = 0; index < job.inputs.size(); ++index)
    if (job.inputs[index].known == Input::Known::Value)
      call.setInput(index, job.inputs[index].tensor);
  call.run();
  std::vector<Tensor> outputs;
  outputs.reserve(signature.outputs.size());
  for (size_t index = 0; index < signature.outputs.size(); ++index)
    outputs.push_back(call.output(index).copy());
  return outputs;
}

/// A replicated computation needs its devices even where nothing is sharded.
std::vector<Mesh> replicasOf(const std::vector<Mesh> &meshes) {
  for (const Mesh &mesh : meshes)
    for (const Mesh::Axis &axis : mesh.axes)
      if (axis.name == replicaAxis)
        return {Mesh::parse(fmt::format("{}={}", axis.name, axis.size))};
  return {};
}

Difference compare(const Tensor &got, const Tensor &wanted, double tolerance) {
  Difference wrong{.matches = false, .error = HUGE_VAL};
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

} // namespace

Verification verifyJob(Job job, const Snapshot &snapshot, double tolerance, ThreadPool &pool) {
  std::unique_ptr<ConstantStore> constants = snapshot.weights->scratchStore();
  Compiled compiled;
  auto run = [&](std::unique_ptr<format::VariantT> variant, const Job &own) {
    return own.meshes.empty() ? runOnce(std::move(variant), own, snapshot, *constants, pool)
                              : runOnMesh(std::move(variant), own, snapshot);
  };
  auto differences = [&] {
    Job plain = job;
    plain.reference = true;
    plain.meshes = replicasOf(job.meshes);
    plain.inputLayouts.clear();
    plain.variableLayouts.clear();
    std::vector<Tensor> wanted = run(compile(plain).variant, plain);
    compiled = compile(job);
    std::vector<Tensor> got = run(std::move(compiled.variant), job);
    std::vector<Difference> all;
    for (size_t i = 0; i < got.size(); ++i)
      all.push_back(compare(got[i], wanted[i], tolerance));
    return all;
  };

  Verification verification{differences()};
  for (size_t i = 0; i < verification.outputs.size(); ++i)
    verification.outputs[i].name = job.signature.outputs[i].name;
  if (std::ranges::all_of(verification.outputs, &Difference::matches))
    return verification;

  for (size_t same = 0, different = compiled.nodeCount + 1; different - same > 1;) {
    size_t middle = (same + different) / 2;
    job.stopAfter = middle;
    std::vector<Difference> found = differences();
    std::erase_if(found, [](const Difference &difference) { return difference.matches; });
    (found.empty() ? same : different) = middle;
    if (!found.empty())
      verification.firstNode = {compiled.lastNode, compiled.lastOp, false,
                                std::ranges::max(found, {}, &Difference::error).error};
  }
  return verification;
}

} // namespace headrace
