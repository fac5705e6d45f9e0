#include "compiler/Compiler.h"

#include "compiler/Pipeline.h"
#include "compiler/Workspace.h"
#include "compiler/codegen/Nest.h"
#include "compiler/codegen/emit/EmitVariant.h"
#include "compiler/codegen/native/Native.h"
#include "compiler/dialect/Types.h"
#include "compiler/graph/Specialize.h"
#include "compiler/import/Import.h"
#include "compiler/shard/Meshes.h"

#include "mlir/IR/Threading.h"

namespace headrace {
namespace {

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

void checkOutputTypes(func::FuncOp function, const Signature &signature) {
  for (auto [type, spec] : llvm::zip_equal(function.getResultTypes(), signature.outputs))
    if (dtypeOf(type) != spec.dtype)
      fail(Fault::Model, "the output '{}' is declared as {}, but is {}", spec.name,
           nameOf(spec.dtype), nameOf(dtypeOf(type)));
}

void attachMeshes(ModuleOp module, const Job &job) {
  mlir::Builder attributes(module);
  SmallVector<Attribute> meshes;
  for (const Mesh &mesh : job.meshes)
    meshes.push_back(attributes.getStringAttr(mesh.toString()));
  module->setAttr(meshesAttr, attributes.getArrayAttr(meshes));
  NamedAttrList layouts;
  for (const auto &[name, layout] : job.variableLayouts)
    layouts.append(name, toAttribute(layout, module.getContext()));
  module->setAttr(layoutAttr, layouts.getDictionary(module.getContext()));
  auto entry = module.lookupSymbol<func::FuncOp>(entryName);
  for (auto [index, input] : llvm::enumerate(job.signature.inputs))
    if (auto found = job.inputLayouts.find(input.name); found != job.inputLayouts.end())
      entry.setArgAttr(index, layoutAttr, toAttribute(found->second, module.getContext()));
}

/// Leaves the module with nothing but the kernels, dealt out to modules of their own.
SmallVector<ModuleOp> dealKernels(ModuleOp module, size_t mostParts) {
  SmallVector<ModuleOp> parts;
  size_t dealt = 0;
  for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>())) {
    if (!function->hasAttr(kernelKindAttr)) {
      function.erase();
      continue;
    }
    if (parts.size() < mostParts)
      module.push_back(parts.emplace_back(ModuleOp::create(function.getLoc())));
    Block *body = parts[dealt++ % mostParts].getBody();
    function->moveBefore(body, body->end());
  }
  return parts;
}

std::vector<uint8_t> emitLibrary(ModuleOp module, PassRunner &runner, const Job &job) {
  // A few parts for each thread even out their work, and each has a fixed cost in LLVM.
  SmallVector<ModuleOp> parts = dealKernels(module, job.threads == 1 ? 1 : 4 * job.threads);
  if (parts.empty())
    return {};
  runner.runOnParts(createLowerToLlvm());

  SmallVector<std::string> objects(parts.size());
  SmallVector<std::exception_ptr> errors(parts.size());
  parallelFor(module.getContext(), 0, parts.size(), [&](size_t part) {
    try {
      objects[part] = emitObject(parts[part], job.target);
    } catch (...) {
      errors[part] = std::current_exception();
    }
  });
  for (const std::exception_ptr &error : errors)
    if (error)
      std::rethrow_exception(error);
  return linkLibrary(objects);
}

Compiled compile(const Job &job, bool specializesOnValues) {
  Workspace workspace(job.model, job.threads);
  SmallVector<bool> fed = llvm::map_to_vector(
      job.inputs, [](const Input &input) { return input.known != Input::Known::Nothing; });
  OwningOpRef<ModuleOp> module =
      importSignature(job.model, job.signature, fed, job.mutableVariables, workspace.context);
  job.target.attachTo(*module);
  if (!job.meshes.empty())
    attachMeshes(*module, job);
  // An initializer or a reference would only come between the pages of the code that runs.
  PassRunner runner(*module, job.reference ? "" : job.options.dumpIr);
  runner.run(flatteningPasses());
  auto entry = module->lookupSymbol<func::FuncOp>(entryName);

  Compiled compiled{std::make_unique<format::VariantT>()};
  format::VariantT &variant = *compiled.variant;
  variant.isa = job.target.isa;
  variant.cpu = job.target.cpu;
  for (const Mesh &mesh : job.meshes)
    variant.meshes.push_back(mesh.toString());
  SmallVector<Operation *> nodes(llvm::make_pointer_range(entry.front().without_terminator()));
  compiled.nodeCount = nodes.size();
  if (job.stopAfter) {
    compiled.lastNode = tf::nodeOf(nodes[*job.stopAfter - 1]->getLoc());
    compiled.lastOp = tf::originOf(nodes[*job.stopAfter - 1]->getLoc());
    truncate(entry, nodes, *job.stopAfter);
  }
  variant.inputs = specialize(entry, job.inputs, job.shapes, specializesOnValues);
  runner.note("specialize");

  FormClustersOptions clustering{job.options.minClusterSize,
                                 SmallVector<std::string>(ArrayRef(job.options.oplist))};
  OptimizeCollectivesOptions collectives{
      SmallVector<std::string>(ArrayRef(job.options.disabledOptimizations)),
      job.options.narrowGroup};
  runner.run(compilingPasses(
      {job.speculate, job.reference, clustering, !job.meshes.empty(), collectives}));
  if (!job.stopAfter)
    checkOutputTypes(entry, job.signature);
  compiled.speculated = entry->hasAttr(speculatedAttr);
  emitVariant(entry, variant);
  variant.code = emitLibrary(*module, runner, job);
  return compiled;
}

} // namespace

Compiled compile(const Job &job) {
  try {
    return compile(job, /*specializesOnValues=*/false);
  } catch (const Error &error) {
    // Some op may need an input as a constant, such as an axis.
    if (error.fault() != Fault::Unsupported)
      throw;
    return compile(job, /*specializesOnValues=*/true);
  }
}

} // namespace headrace
