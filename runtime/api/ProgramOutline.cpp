#include "runtime/api/ProgramOutline.h"

#include "runtime/core/Precision.h"
#include "runtime/program/DeviceActions.h"

#include <algorithm>

namespace headrace {
namespace {

/// A kernel goes by its product, which only a node's name can tell of; or else by its result.
const std::string &mainNodeOf(const format::InstructionT &instruction) {
  for (const std::string &node : instruction.nodes)
    for (std::string_view word : {"MatMul", "matmul", "Conv", "convolution", "depthwise", "Einsum"})
      if (node.find(word, node.rfind('/') + 1) != std::string::npos)
        return node;
  return instruction.action.AsLaunch() ? instruction.nodes.back() : instruction.nodes.front();
}

/// The schedule of a kernel in low precision starts with that and a colon. Any other kernel is in
/// the widest type of float that it touches, or else in its result's type.
void addPrecision(Json &step, const format::VariantT &variant, const format::LaunchT &launch) {
  std::string_view schedule = variant.kernels[launch.kernel]->schedule;
  size_t colon = schedule.find(": ");
  if (colon != std::string_view::npos && precisionNamed(schedule.substr(0, colon))) {
    step["precision"] = schedule.substr(0, colon);
    step["schedule"] = schedule.substr(colon + 2);
    return;
  }
  auto typeOf = [&](int32_t buffer) { return static_cast<DType>(variant.buffers[buffer]->dtype); };
  auto floatBytes = [](DType dtype) { return isIn(dtype, Floats) ? sizeOf(dtype) : 0; };
  DType widest = typeOf(launch.buffers.back());
  for (int32_t buffer : launch.buffers)
    widest = std::max(widest, typeOf(buffer),
                      [&](DType a, DType b) { return floatBytes(a) < floatBytes(b); });
  step["precision"] = nameOf(widest);
}

} // namespace

std::string toText(const Json &json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

bool isStep(const format::InstructionT &instruction) {
  const format::ActionUnion &action = instruction.action;
  return action.AsLaunch() || action.AsEvaluate() || action.AsCopy() || action.AsCollective() ||
         action.AsHost() || isDeviceAction(action);
}

Json stepJson(const format::VariantT &variant, const format::InstructionT &instruction,
              std::span<const int64_t> registers, int64_t count) {
  Json step = {{"name", "copy"}, {"kind", "copy"}, {"schedule", ""}};
  if (const format::LaunchT *launch = instruction.action.AsLaunch()) {
    const format::KernelT &kernel = *variant.kernels[launch->kernel];
    step = {{"name", kernel.symbol}, {"kind", kernel.kind}, {"schedule", kernel.schedule}};
    addPrecision(step, variant, *launch);
  } else if (const format::EvaluateT *host = instruction.action.AsEvaluate()) {
    step = {{"name", host->op}, {"kind", "host"}, {"schedule", ""}};
  } else if (const format::HostT *host = instruction.action.AsHost()) {
    step = {{"name", host->op}, {"kind", "host"}, {"schedule", ""}};
  } else if (isDeviceAction(instruction.action)) {
    // Users know DeviceSend as "device.Send", and so on.
    std::string name = format::EnumNameAction(instruction.action.type);
    step = {{"name", "device." + name.substr(std::size("Device") - 1)},
            {"kind", "device"},
            {"schedule", ""}};
  } else if (const format::CollectiveT *collective = instruction.action.AsCollective();
             collective && collective->kind != format::CollectiveKind::OwnBlock) {
    step = {{"name", format::EnumNameCollectiveKind(collective->kind)},
            {"kind", "collective"},
            {"schedule", collective->cause}};
  }
  step["node"] = mainNodeOf(instruction);
  step["nodes"] = instruction.nodes;
  step["flops"] = registers.empty() ? Json() : Json(registers[instruction.flops] * count);
  step["bytes"] = registers.empty() ? Json() : Json(registers[instruction.bytes] * count);
  return step;
}

std::vector<Region> regionsOf(const format::VariantT &variant) {
  std::vector<Region> regions;
  for (size_t index = 0; index < variant.instructions.size(); ++index) {
    const format::JumpT *jump = variant.instructions[index]->action.AsJump();
    if (!jump || jump->kind == format::JumpKind::Plain)
      continue;
    std::vector<size_t> bounds(jump->targets.begin(), jump->targets.end());
    if (jump->kind == format::JumpKind::Repeat) {
      regions.push_back({"loop", bounds.at(0), index + 1, index});
      continue;
    }
    // Each case but the last ends in a jump past them all.
    const format::JumpT *exit =
        bounds.size() < 2 ? nullptr : variant.instructions.at(bounds[1] - 1)->action.AsJump();
    if (!exit)
      continue;
    bounds.push_back(exit->targets.at(0));
    regions.push_back({jump->kind == format::JumpKind::Assertion ? "assertion" : "conditional",
                       index, bounds.back(), index});
    for (size_t i = 0; i + 1 < bounds.size(); ++i)
      if (bounds[i] < bounds[i + 1])
        regions.push_back({"case", bounds[i], bounds[i + 1], index});
  }
  // A case that is nothing but a loop or a branch has the earlier jump.
  std::ranges::sort(regions, [](const Region &a, const Region &b) {
    return std::tie(a.begin, b.end, a.jump) < std::tie(b.begin, a.end, b.jump);
  });
  return regions;
}

} // namespace headrace
