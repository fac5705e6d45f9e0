#include "Verify.h"

#include "runtime/core/Error.h"
#include "runtime/evaluator/Wide.h"

#include <algorithm>

namespace headrace {
namespace {

using Difference = Verification::Difference;

std::vector<Tensor> runOnce(std::unique_ptr<format::VariantT> variant, const Job &job,
                            const Snapshot &snapshot, ConstantStore &constants, ThreadPool &pool) {
  State state;
  snapshot.copyTo(state);
  Executor executor(std::make_shared<Executable>(std::move(variant), constants, pool), pool, state);
  const format::VariantT &code = executor.variant();
  std::vector<Tensor> outputs(code.outputs.size());
  executor.bind(job.inputs);
  executor.run({job.inputs, [&](size_t index, int64_t elements) {
                  auto dtype = static_cast<DType>(code.buffers[code.outputs[index]->buffer]->dtype);
                  return (outputs[index] = Tensor::allocate(dtype, {elements})).data;
                }});
  for (size_t index = 0; index < outputs.size(); ++index)
    executor.readShape(*code.outputs[index], outputs[index].shape);
  return outputs;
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
  auto differences = [&] {
    job.reference = true;
    std::vector<Tensor> wanted = runOnce(compile(job).variant, job, snapshot, *constants, pool);
    job.reference = false;
    compiled = compile(job);
    std::vector<Tensor> got = runOnce(std::move(compiled.variant), job, snapshot, *constants, pool);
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
