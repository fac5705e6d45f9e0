#include "runtime/api/Reports.h"

#include "runtime/api/DeviceReport.h"
#include "runtime/api/GraphReport.h"
#include "runtime/api/MeshReport.h"
#include "runtime/api/ProgramOutline.h"
#include "runtime/model/CacheFolder.h"
#include "runtime/model/Code.h"
#include "runtime/program/InstructionSets.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace headrace {
namespace {

Json shapeJson(const PartialShape &shape) {
  if (!shape)
    return nullptr;
  Json sizes = Json::array();
  for (int64_t size : *shape)
    sizes.push_back(size == unknownSize ? Json() : Json(size));
  return sizes;
}

Json specsJson(const std::vector<TensorSpec> &specs) {
  Json list = Json::array();
  for (const TensorSpec &spec : specs) {
    Json &entry = list.emplace_back(Json{{"name", spec.name}});
    if (!spec.tensor.empty())
      entry["tensor"] = spec.tensor;
    entry["dtype"] = nameOf(spec.dtype);
    entry["shape"] = shapeJson(spec.shape);
  }
  return list;
}

/// Says how many of the step's bytes it writes, and how many are weights.
void splitBytes(Json &step, const format::VariantT &variant,
                const format::InstructionT &instruction, std::span<const int64_t> registers,
                int64_t count) {
  int64_t bytes = step["bytes"], written = instruction.action.AsCopy() ? bytes / 2 : 0, weights = 0;
  if (const format::LaunchT *launch = instruction.action.AsLaunch()) {
    written = std::clamp<int64_t>(registers[launch->bytes_written] * count, 0, bytes);
    for (int32_t index : launch->buffers)
      if (const format::BufferT &buffer = *variant.buffers[index];
          buffer.storage == format::Storage::Constant)
        weights += elementCount(variant.constants[buffer.index]->shape) *
                   sizeOf(static_cast<DType>(buffer.dtype)) * count;
  }
  step["written_bytes"] = written;
  // A gather reads only a part of its table.
  step["weight_bytes"] = std::min(weights, bytes - written);
}

std::string describeSize(const format::VariantT &variant, const Signature &signature,
                         int32_t index) {
  const format::SizeStep &step = variant.sizes[index];
  if (step.op() == format::SizeOp::Number)
    return std::to_string(step.a());
  if (step.op() == format::SizeOp::Input)
    return fmt::format("{}.shape[{}]", signature.inputs[step.a()].name, step.b());
  if (step.op() == format::SizeOp::Coordinate)
    return fmt::format(
        "the position along {}",
        Mesh::parse(variant.meshes[step.a()]).nameOf(static_cast<int32_t>(step.b())));
  return fmt::format("{}({}, {})", format::EnumNameSizeOp(step.op()),
                     describeSize(variant, signature, static_cast<int32_t>(step.a())),
                     describeSize(variant, signature, static_cast<int32_t>(step.b())));
}

const char *signOf(format::Relation relation) {
  switch (relation) {
  case format::Relation::Equal:
    return "==";
  case format::Relation::NotEqual:
    return "!=";
  case format::Relation::AtMost:
    return "<=";
  default:
    return "broadcasts with";
  }
}

Json guardsJson(const format::VariantT &variant, const Signature &signature) {
  Json guards = Json::array();
  for (size_t index = 0; index < variant.inputs.size(); ++index)
    if (variant.inputs[index]->specialized)
      guards.push_back(fmt::format("{} has this value", signature.inputs[index].name));
  for (const auto &check : variant.checks)
    if (check->guard)
      guards.push_back(fmt::format("{} {} {}", describeSize(variant, signature, check->a),
                                   signOf(check->relation),
                                   describeSize(variant, signature, check->b)));
  return guards;
}

Json patternsJson(const format::VariantT &variant, const Signature &signature) {
  Json inputs = Json::array();
  for (size_t index = 0; index < variant.inputs.size(); ++index)
    if (!variant.inputs[index]->absent)
      inputs.push_back({{"name", signature.inputs[index].name},
                        {"shape", shapeJson(variant.inputs[index]->shape)}});
  return inputs;
}

Json codeJson(Code &code) {
  // These are read first, so that with nothing pending the list of variants is complete.
  CompileCounts counts = code.compileCounts();
  Json variants = Json::array();
  for (const std::shared_ptr<HeldVariant> &held : code.variants().all()) {
    const Signature &signature = code.info().signatures[held->signature];
    variants.push_back({{"signature", signature.name},
                        {"inputs", patternsJson(*held->variant, signature)},
                        {"guards", guardsJson(*held->variant, signature)}});
  }
  return {{"variants", variants},
          {"compiles", counts.compiles},
          {"cache_hits", counts.cacheHits},
          {"waits", counts.waits},
          {"evictions", code.variants().evictions()},
          {"pending", counts.pending},
          {"needs_sizes", counts.needsSizes.empty() ? Json() : Json(counts.needsSizes)}};
}

Json clustersJson(const format::VariantT &variant) {
  std::map<int32_t, std::vector<std::string>> nodes;
  std::set<std::pair<int32_t, std::string>> seen;
  for (const auto &instruction : variant.instructions)
    for (const std::string &node : instruction->nodes)
      if (instruction->cluster >= 0 && seen.emplace(instruction->cluster, node).second)
        nodes[instruction->cluster].push_back(node);
  Json clusters = Json::array();
  for (const auto &[cluster, names] : nodes)
    clusters.push_back({{"nodes", names}});
  return clusters;
}

/// One entry for each node, however many primitives it became.
Json hostOpsJson(const format::VariantT &variant) {
  Json ops = Json::array();
  std::set<std::string> seen;
  for (const auto &instruction : variant.instructions) {
    auto add = [&](const auto *host) {
      if (host && !host->reason.empty() && seen.insert(instruction->nodes.front()).second)
        ops.push_back(
            {{"op", host->op}, {"node", instruction->nodes.front()}, {"reason", host->reason}});
    };
    add(instruction->action.AsEvaluate());
    add(instruction->action.AsHost());
  }
  for (const auto &left : variant.left_to_host)
    if (seen.insert(left->node).second)
      ops.push_back({{"op", left->op}, {"node", left->node}, {"reason", left->reason}});
  return ops;
}

int64_t countJumps(const format::VariantT &variant, format::JumpKind kind) {
  return std::ranges::count_if(variant.instructions, [&](const auto &instruction) {
    const format::JumpT *jump = instruction->action.AsJump();
    return jump && jump->kind == kind;
  });
}

} // namespace

std::string inspectReport(const Model &model) {
  const ModelInfo &info = model.info();
  Json signatures = Json::array(), unsupported = Json::array();
  for (size_t index = 0; index < info.signatures.size(); ++index) {
    const Signature &signature = info.signatures[index];
    Json &entry = signatures.emplace_back(Json{{"name", signature.name},
                                               {"inputs", specsJson(signature.inputs)},
                                               {"outputs", specsJson(signature.outputs)}});
    if (auto problem = info.problems.find(signature.name); problem != info.problems.end())
      entry["problem"] = problem->second;
    else if (std::string found = model.code().findProblem(index); !found.empty())
      entry["problem"] = found;
  }
  for (const UnsupportedOp &op : info.unsupportedOps)
    unsupported.push_back({{"op", op.op},
                           {"count", op.count},
                           {"node", op.node},
                           {"library", op.library.empty() ? Json() : Json(op.library)}});
  return toText({{"format", info.format},
                 {"tags", info.tags},
                 {"signatures", signatures},
                 {"variables", specsJson(info.variables)},
                 {"meshes", meshesJson(info.meshes)},
                 {"ops", info.ops},
                 {"unsupported_ops", unsupported},
                 {"code", codeJson(model.code())}});
}

std::string explainReport(Call &call) {
  Request request = call.shapesRequest();
  std::shared_ptr<const format::VariantT> variant = call.variantToReport(request)->variant;
  std::vector<int64_t> registers;
  std::optional<int64_t> arenaBytes;
  if (ArenaPlanner planner; hasAllSizes(request.inputs)) {
    computeSizes(*variant, request.inputs, registers);
    arenaBytes = planArena(*variant, registers, planner);
  }

  Json kernels = Json::array();
  for (const auto &instruction : variant->instructions)
    if (instruction->action.AsLaunch())
      kernels.push_back(stepJson(*variant, *instruction, registers));

  Json report = {
      {"signature", call.signature().name},
      {"cpu", variant->cpu},
      {"inputs", patternsJson(*variant, call.signature())},
      {"guards", guardsJson(*variant, call.signature())},
      {"independent_rows", variant->independent_rows},
      {"rows_reason", variant->rows_reason.empty() ? Json() : Json(variant->rows_reason)},
      {"clusters", clustersJson(*variant)},
      {"kernels", kernels},
      {"host_ops", hostOpsJson(*variant)},
      {"conditionals", countJumps(*variant, format::JumpKind::Conditional)},
      {"loops", countJumps(*variant, format::JumpKind::Repeat)},
      {"arena_bytes", arenaBytes ? Json(*arenaBytes) : Json()}};
  reportPlacement(report, call.model().code(), call.signature(), *variant, registers, arenaBytes);
  reportDevice(report, *variant);
  reportGraph(report, call.signature(), *variant, registers);
  return toText(report);
}

std::string profileReport(Call &call, size_t runs) {
  std::vector<std::vector<Timing>> timings(std::max<size_t>(runs, 1));
  for (std::vector<Timing> &run : timings)
    call.run({}, &run);

  const format::VariantT &variant = call.executor().variant();
  Json steps = Json::array();
  for (size_t index = 0; index < variant.instructions.size(); ++index) {
    int64_t count = timings.back()[index].count;
    if (!isStep(*variant.instructions[index]) || count == 0)
      continue;
    std::vector<double> seconds;
    seconds.reserve(timings.size());
    for (const std::vector<Timing> &run : timings)
      seconds.push_back(run[index].seconds);
    std::ranges::sort(seconds);
    steps.push_back(
        stepJson(variant, *variant.instructions[index], call.executor().sizes(), count));
    splitBytes(steps.back(), variant, *variant.instructions[index], call.executor().sizes(), count);
    steps.back()["id"] = index;
    steps.back()["count"] = count;
    steps.back()["seconds"] = seconds[seconds.size() / 2];
  }
  return toText({{"isa", instructionSetNameOf(variant)},
                 {"threads", call.model().code().devicePool(0).size()},
                 {"steps", steps}});
}

std::string cacheReport(const Options &options) {
  CacheFolder folder(options);
  std::string distrust = folder.whyUntrusted();
  uint64_t entries = 0, bytes = 0;
  for (const CacheFolder::Entry &entry : folder.entries()) {
    entries += !entry.isPartial;
    bytes += entry.bytes;
  }
  return toText({{"folder", folder.path().empty() ? Json() : Json(absolute(folder.path()))},
                 {"entries", entries},
                 {"bytes", bytes},
                 {"limit", folder.limit()},
                 {"untrusted", distrust.empty() ? Json() : Json(distrust)}});
}

std::string verifyReport(const Verification &verification) {
  Json report = {{"matches", true}, {"outputs", Json::array()}, {"state", Json::array()}};
  auto add = [&](const char *key, std::span<const Verification::Difference> differences) {
    for (const Verification::Difference &found : differences) {
      report[key].push_back(
          {{"name", found.name}, {"matches", found.matches}, {"error", found.error}});
      if (!found.matches)
        report["matches"] = false;
    }
  };
  add("outputs", verification.outputs);
  add("state", verification.state);
  if (verification.precision != Precision::Float32) {
    for (size_t index = 0; index < verification.outputs.size(); ++index)
      report["outputs"][index]["relative_error"] = verification.outputs[index].normError;
    report["precision"] = nameOf(verification.precision);
    report["layers"] = Json::array();
    for (const Verification::Difference &layer : verification.layers)
      report["layers"].push_back({{"node", layer.name}, {"relative_error", layer.normError}});
  }
  if (const auto &node = verification.firstNode)
    report["first_difference"] = {{"node", node->name}, {"op", node->op}, {"error", node->error}};
  return toText(report);
}

} // namespace headrace
