#include "compiler/driver/Compiler.h"

#include "compiler/backend/cpu/emit/Variant.h"
#include "compiler/driver/JobSteps.h"
#include "compiler/frontend/Workspace.h"
#include "compiler/ir/Entry.h"
#include "runtime/core/Residency.h"

#include "llvm/ADT/ScopeExit.h"

namespace headrace {
namespace {

/// An empty `step` says that the compile is over.
void announce(const Job &job, std::string_view step) {
  if (job.progress && !job.options.reference)
    job.progress(step.empty() ? "" : fmt::format("compiling '{}': {}", job.signature.name, step));
}

/// Whether the signature leaves open a size of an input, from `firstAxis` on.
bool hasOpenSize(const Signature &signature, size_t firstAxis) {
  return llvm::any_of(signature.inputs, [&](const TensorSpec &input) {
    return !input.shape ||
           (input.shape->size() > firstAxis &&
            llvm::is_contained(llvm::drop_begin(*input.shape, firstAxis), unknownSize));
  });
}

/// Ends the function after `count` nodes, with the tensors that the rest would have used.
void truncate(func::FuncOp function, ArrayRef<Operation *> nodes, size_t count) {
  Operation *last = nodes[count - 1];
  SetVector<Value> crossing;
  for (Operation *op : nodes.take_front(count))
    for (Value result : op->getResults())
      if ((op->getNumOperands() > 0 || op->getNumRegions() > 0) && isIn(dtypeOf(result), Values) &&
          llvm::any_of(result.getUsers(), [&](Operation *user) {
            return last->isBeforeInBlock(function.front().findAncestorOpInBlock(*user));
          }))
        crossing.insert(result);
  function.front().getTerminator()->setOperands(crossing.getArrayRef());
  for (Operation *op : llvm::reverse(nodes.drop_front(count)))
    op->erase();
  updateType(function);
}

Compiled compile(const Job &job, const Offers &offers) {
  announce(job, "importing the graph");
  Workspace workspace(frontendOf(job.model), job.model, job.threads, job.isAbandoned);
  OwningOpRef<ModuleOp> module = importJob(job, offers, workspace.context);
  auto entry = module->lookupSymbol<func::FuncOp>(entryName);
  PipelineOptions options{job.options};
  options.batchVaries = hasOpenSize(job.signature, 0);
  options.imagesVary = hasOpenSize(job.signature, 1);
  Pipeline pipeline =
      frontendOf(job.model).stages(job.options.codegen.oplist,
                                   /*writesInRegions=*/!job.options.codegen.usesDevice());
  size_t stagesOnNodes = pipeline.size() - 1;
  pipeline.splice(pipeline.end(), graphStages(options));
  pipeline.splice(pipeline.end(), cpuStages(options));
  // An initializer or a reference would only come between the pages of the code that runs.
  PassRunner runner(*module, std::move(pipeline), job.options.reference ? "" : job.dumpIr);
  runner.run(runner.stagesLeft() - stagesOnNodes);
  requireWanted(job);

  Compiled compiled;
  SmallVector<Operation *> nodes(llvm::make_pointer_range(entry.front().without_terminator()));
  compiled.nodeCount = nodes.size();
  if (options.stopAfter) {
    compiled.lastNode = nodeOf(nodes[*options.stopAfter - 1]->getLoc());
    compiled.lastOp = originOf(nodes[*options.stopAfter - 1]->getLoc());
    truncate(entry, nodes, *options.stopAfter);
  }

  announce(job, fmt::format("turning {} nodes into kernels", compiled.nodeCount));
  runner.run(/*stagesLeft=*/1);
  requireWanted(job);
  if (!options.stopAfter)
    checkOutputTypes(entry, job.signature);
  compiled.speculated = entry->hasAttr(speculatedAttr);

  announce(job, "generating machine code");
  runner.run();
  requireWanted(job);
  compiled.variant = variantOf(*module);
  return compiled;
}

} // namespace

// Whoever links this file has the compiler already.
void loadCompiler() {}

ModelInfo describe(const ModelFiles &model) { return frontendOf(model).describe(model); }

Compiled compile(const Job &job) {
  if (job.options.codegen.usesDevice())
    requireAllSizes(job);
  llvm::scope_exit finish([&] {
    trimHeap();
    announce(job, "");
  });
  return specializingIfNeeded(job, [&](const Offers &offers) { return compile(job, offers); });
}

} // namespace headrace
