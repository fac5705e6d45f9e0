#include "compiler/JobSteps.h"

#include "compiler/dialect/Types.h"
#include "compiler/import/Import.h"
#include "compiler/shard/Meshes.h"

namespace headrace {
namespace {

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

} // namespace

OwningOpRef<ModuleOp> importJob(const Job &job, MLIRContext &context) {
  SmallVector<bool> fed = llvm::map_to_vector(
      job.inputs, [](const Input &input) { return input.known != Input::Known::Nothing; });
  OwningOpRef<ModuleOp> module =
      importSignature(job.model, job.signature, fed, job.mutableVariables, context);
  job.target.attachTo(*module);
  if (!job.meshes.empty())
    attachMeshes(*module, job);
  return module;
}

PipelineOptions pipelineOptionsOf(const Job &job) {
  FormClustersOptions clustering{job.options.minClusterSize,
                                 SmallVector<std::string>(ArrayRef(job.options.oplist))};
  OptimizeCollectivesOptions collectives{
      SmallVector<std::string>(ArrayRef(job.options.disabledOptimizations)),
      job.options.narrowGroup};
  return {job.speculate,       job.reference, clustering,
          !job.meshes.empty(), collectives,   job.options.usesDevice()};
}

void requireAllSizes(const Job &job) {
  for (auto [spec, shape] : llvm::zip(job.signature.inputs, job.shapes))
    if (llvm::is_contained(shape, unknownSize))
      fail(Fault::Input,
           "input '{}' of signature '{}' has the shape {}, but StableHLO needs every size; give "
           "it a shape",
           spec.name, job.signature.name, describe(std::span<const int64_t>(shape)));
}

void checkOutputTypes(func::FuncOp function, const Signature &signature) {
  for (auto [type, spec] : llvm::zip_equal(function.getResultTypes(), signature.outputs))
    if (dtypeOf(type) != spec.dtype)
      fail(Fault::Model, "the output '{}' is declared as {}, but is {}", spec.name,
           nameOf(spec.dtype), nameOf(dtypeOf(type)));
}

} // namespace headrace
