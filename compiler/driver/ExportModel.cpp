#include "compiler/backend/stablehlo/ExportFolder.h"
#include "compiler/backend/tensorflow/TensorFlow.h"
#include "compiler/driver/JobSteps.h"
#include "compiler/frontend/Workspace.h"
#include "compiler/frontend/tensorflow/import/NodeResults.h"
#include "compiler/ir/Entry.h"

namespace headrace {
namespace {

void optimizeForExport(const Job &job, bool offloads, function_ref<void(func::FuncOp)> write) {
  if (offloads)
    requireAllSizes(job);
  PipelineOptions options{job.options};
  options.speculate = false;
  options.isExport = true;
  Workspace workspace(frontendOf(job.model), job.model, job.threads);
  OwningOpRef<ModuleOp> module = specializingIfNeeded(job, [&](const Offers &offers) {
    OwningOpRef<ModuleOp> module = importJob(job, offers, workspace.context);
    Pipeline pipeline =
        frontendOf(job.model).stages(job.options.codegen.oplist, /*writesInRegions=*/false);
    pipeline.splice(pipeline.end(), graphStages(options));
    if (offloads)
      pipeline.push_back(offloadingStage(options));
    PassRunner(*module, std::move(pipeline), job.dumpIr).run();
    return module;
  });
  auto entry = module->lookupSymbol<func::FuncOp>(entryName);
  checkOutputTypes(entry, job.signature);
  if (ArrayRef<int64_t> varying = outputsOfVaryingRank(entry); offloads && !varying.empty())
    fail(Fault::Unsupported, "the rank of output '{}' depends on data, which StableHLO cannot say",
         job.signature.outputs[varying.front()].name);
  write(entry);
}

} // namespace

void exportModel(const ModelFiles &model, std::span<const Job> jobs, const ExportSource &source,
                 std::string_view format, const std::filesystem::path &path) {
  if (jobs.empty())
    fail(Fault::Input, "the model has no signatures");
  Destination destination(path, model.paths());
  Export work{source};
  for (const Job &job : jobs) {
    auto optimize = [&](const LayoutsByName &pinned, function_ref<void(func::FuncOp)> write) {
      Job agreeing = job;
      agreeing.options.variableLayouts.insert(pinned.begin(), pinned.end());
      optimizeForExport(agreeing, /*offloads=*/format == "stablehlo", write);
    };
    work.signatures.push_back({job.signature, job.options.meshes, optimize});
  }

  // The writer takes each op's results from the reader's table, so that the two always agree.
  NodeResultsOf results = [](const formats::Node &node) { return resultsOf(node, {}); };
  if (format == "graphdef")
    return exportGraphDef(work, results, destination);
  if (format == "savedmodel")
    return exportSavedModel(work, results, destination);
  if (format == "stablehlo")
    return exportStableHlo(work, destination);
  fail(Fault::Input, "there is no format '{}'; there are graphdef, savedmodel and stablehlo",
       format);
}

} // namespace headrace
