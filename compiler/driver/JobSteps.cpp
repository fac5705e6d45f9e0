#include "compiler/driver/JobSteps.h"

#include "compiler/frontend/Workspace.h"
#include "compiler/frontend/tensorflow/TensorFlowFrontend.h"
#include "compiler/ir/Entry.h"
#include "compiler/ir/Meshes.h"
#include "compiler/ir/builder/Builder.h"

namespace headrace {
namespace {

void attachMeshes(ModuleOp module, const Job &job) {
  mlir::Builder attributes(module);
  SmallVector<Attribute> meshes;
  for (const Mesh &mesh : job.options.meshes)
    meshes.push_back(attributes.getStringAttr(mesh.toString()));
  module->setAttr(meshesAttr, attributes.getArrayAttr(meshes));
  NamedAttrList layouts;
  for (const auto &[name, layout] : job.options.variableLayouts)
    layouts.append(name, toAttribute(layout, module.getContext()));
  module->setAttr(layoutAttr, layouts.getDictionary(module.getContext()));
  const Link &link = job.options.codegen.link;
  module->setAttr(linkAttr, attributes.getDenseF64ArrayAttr({link.latency, link.bandwidth}));
  if (job.options.planning) {
    SmallVector<Attribute> shapes;
    for (const Shape &shape : job.options.planning->typicalShapes)
      shapes.push_back(attributes.getDenseI64ArrayAttr(shape));
    module->setAttr(typicalShapesAttr, attributes.getArrayAttr(shapes));
  }
  auto entry = module.lookupSymbol<func::FuncOp>(entryName);
  for (auto [index, input] : llvm::enumerate(job.signature.inputs))
    if (auto found = job.options.inputLayouts.find(input.name);
        found != job.options.inputLayouts.end())
      entry.setArgAttr(index, layoutAttr, toAttribute(found->second, module.getContext()));
}

/// The checks that may fail a call for want of other code, once it is too late to choose that.
int64_t countLateRefusals(ModuleOp module) {
  int64_t count = 0;
  module.walk([&](hr::CheckOp check) {
    Size a = Size::of(check.getLhs()), b = Size::of(check.getRhs());
    count += check.getGuard() ? isDataDependent(a) || isDataDependent(b)
                              : decide(check.getRelation(), a, b) == false;
  });
  return count;
}

/// Takes back the values of as many `inputs` as it can, while `suffices` stays true. It tries all
/// at once and then each half, so a few that are needed among many cost few tries.
void withdrawValues(Offers &offers, ArrayRef<size_t> inputs,
                    function_ref<bool(const Offers &)> suffices) {
  Offers fewer = offers;
  for (size_t input : inputs)
    fewer[input] = Offer::Shape;
  if (suffices(fewer)) {
    offers = fewer;
  } else if (inputs.size() > 1) {
    withdrawValues(offers, inputs.take_front(inputs.size() / 2), suffices);
    withdrawValues(offers, inputs.drop_front(inputs.size() / 2), suffices);
  }
}

} // namespace

static_assert(largestCompiledInput <= largestInlineConstant);

const Frontend &frontendOf(const ModelFiles &) { return tensorFlowFrontend(); }

Offers fullOffers(const Job &job) {
  Offers offers;
  for (const Input &input : job.inputs)
    offers.push_back(mayBeCompiledIn(input) ? Offer::Value : Offer::Nothing);
  return offers;
}

Offers leastOffers(const Job &job) {
  Workspace workspace(frontendOf(job.model), job.model, /*threads=*/1, job.isAbandoned);
  auto lower = [&](const Offers &offers) {
    OwningOpRef<ModuleOp> module = importJob(job, offers, workspace.context);
    Pipeline stages =
        frontendOf(job.model).stages(job.options.codegen.oplist,
                                     /*writesInRegions=*/!job.options.codegen.usesDevice());
    PassRunner(*module, std::move(stages)).run();
    requireWanted(job);
    return module;
  };
  // The front end keeps the values that decide any shape, though most could stay symbols.
  Offers offers = fullOffers(job);
  OwningOpRef<ModuleOp> module = lower(offers);
  SmallVector<size_t> deciding;
  for (auto [index, pattern] : llvm::enumerate(inputPatternsOf(*module))) {
    if (pattern.value)
      deciding.push_back(index);
    else
      offers[index] = Offer::Nothing;
  }
  int64_t refusals = countLateRefusals(*module);
  withdrawValues(offers, deciding, [&](const Offers &fewer) {
    try {
      return countLateRefusals(*lower(fewer)) <= refusals;
    } catch (const Error &error) {
      if (error.fault() == Fault::System)
        throw;
      return false;
    }
  });
  return offers;
}

void requireWanted(const Job &job) {
  if (job.isAbandoned && job.isAbandoned())
    fail(Fault::System, "the compile was abandoned");
}

OwningOpRef<ModuleOp> importJob(const Job &job, const Offers &offers, MLIRContext &context) {
  requireWanted(job);
  const CompileOptions &options = job.options;
  SmallVector<InputPattern> patterns;
  for (auto [input, isFed, shape, offer] :
       llvm::zip_equal(job.inputs, options.fed, options.shapes, offers)) {
    const Shape &given = offer == Offer::Shape ? input.tensor.shape : shape;
    patterns.push_back({!isFed, isFed ? given : Shape(),
                        offer == Offer::Value ? toAttribute(input.tensor, &context) : nullptr});
  }
  OwningOpRef<ModuleOp> module = frontendOf(job.model).import(job.model, job.signature, options.fed,
                                                              options.mutableVariables, context);
  setInputPatterns(*module, patterns);
  if (!options.speculate)
    (*module)->setAttr(anyRankAttr, UnitAttr::get(&context));
  options.target.attachTo(*module);
  if (!options.meshes.empty())
    attachMeshes(*module, job);
  return module;
}

void requireAllSizes(const Job &job) {
  for (auto [spec, shape] : llvm::zip(job.signature.inputs, job.options.shapes))
    if (llvm::is_contained(shape, unknownSize))
      fail(Fault::Input,
           "input '{}' of signature '{}' has the shape {}, but StableHLO needs every size; give "
           "it a shape",
           spec.name, job.signature.name, describe(std::span<const int64_t>(shape)));
}

void checkOutputTypes(func::FuncOp function, const Signature &signature) {
  ArrayRef<Type> types = function.getResultTypes().drop_back(outputsOfVaryingRank(function).size());
  for (auto [type, spec] : llvm::zip_equal(types, signature.outputs))
    if (dtypeOf(type) != spec.dtype)
      fail(Fault::Model, "the output '{}' is declared as {}, but is {}", spec.name,
           nameOf(spec.dtype), nameOf(dtypeOf(type)));
}

} // namespace headrace
