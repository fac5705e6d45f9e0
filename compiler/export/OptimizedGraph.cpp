#include "compiler/export/OptimizedGraph.h"

#include "compiler/JobSteps.h"
#include "compiler/codegen/emit/Tables.h"
#include "compiler/graph/split/Specialize.h"
#include "compiler/import/Import.h"

namespace headrace {

OptimizedGraph::OptimizedGraph(const Job &job, Workspace &workspace) : job(job) {
  PipelineOptions options = pipelineOptionsOf(job);
  options.speculate = false;
  specializingIfNeeded([&](bool onValues) {
    module = importJob(job, workspace.context);
    PassRunner runner(*module, job.options.dumpIr);
    runner.run(flatteningPasses());
    entry = module->lookupSymbol<func::FuncOp>(entryName);
    patterns = specialize(entry, job.inputs, job.shapes, onValues);
    runner.note("specialize");
    runner.run(graphPasses(options));
  });
  checkOutputTypes(entry, job.signature);
}

DenseMap<Value, Tensor> OptimizedGraph::storedValues(const Export &work, int64_t device) const {
  // The runtime evaluates the recipes, as those of a variant that only returns them.
  format::VariantT variant;
  for (const Mesh &mesh : job.meshes)
    variant.meshes.push_back(mesh.toString());
  ConstantEmitter constants(variant);
  SmallVector<Value> wanted;
  std::set<int32_t> returned;
  function().walk([&](Operation *op) {
    if (op->getNumResults() != 1 || !hr::isKnown(op->getResult(0)))
      return;
    constants.add(op);
    if (!hr::isStored(op) || llvm::all_of(op->getUsers(), hr::isStored))
      return;
    int32_t index = constants.indexOf(wanted.emplace_back(op->getResult(0)));
    if (returned.insert(index).second)
      append(variant.outputs,
             {.buffer =
                  append(variant.buffers, {.storage = format::Storage::Constant, .index = index})});
  });
  std::vector<Tensor> loaded = work.constants.load(variant, work.pool, device);
  DenseMap<Value, Tensor> values;
  for (Value value : wanted)
    values[value] = loaded[constants.indexOf(value)];
  return values;
}

} // namespace headrace
