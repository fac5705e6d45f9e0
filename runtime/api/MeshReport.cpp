#include "runtime/api/MeshReport.h"

#include "runtime/api/Forecast.h"
#include "runtime/api/ProgramOutline.h"
#include "runtime/mesh/Collectives.h"
#include "runtime/model/Code.h"
#include "runtime/program/Blocks.h"
#include "runtime/program/ConstantUses.h"
#include "runtime/program/Costs.h"

#include <algorithm>

namespace headrace {
namespace {

using format::CollectiveKind;

Json orNull(std::optional<int64_t> number) { return number ? Json(*number) : Json(); }

int64_t bytesOf(DType dtype, const Shape &shape) {
  return elementCount(shape) * static_cast<int64_t>(sizeOf(dtype));
}

const char *nameOf(CollectiveKind kind) {
  constexpr std::array names = {"all_reduce", "reduce_scatter", "all_gather", "all_to_all",
                                "halo",       "transfer",       "lookup",     "route"};
  return names.at(static_cast<size_t>(kind));
}

/// The pattern, as in the shell, that matches only `name`.
std::string patternFor(std::string_view name) {
  std::string pattern;
  for (char letter : name)
    pattern.append(std::string_view("*?[\\").find(letter) != std::string_view::npos ? "\\" : "")
        .push_back(letter);
  return pattern;
}

/// The most rows of its block that any of `members` gives to the others.
int64_t haloRows(const Redistribution &halo, int64_t members, int64_t block, int64_t window) {
  std::vector<int64_t> sent(members);
  for (int64_t receiver = 0; receiver < members && block > 0; ++receiver) {
    int64_t start = receiver * halo.step + halo.offset, end = std::min(start + window, halo.size);
    start = std::max<int64_t>(start, 0);
    for (int64_t owner = start / block; start < end && owner < members && owner * block < end;
         ++owner)
      if (owner != receiver)
        sent[owner] += std::min(end, (owner + 1) * block) - std::max(start, owner * block);
  }
  return std::ranges::max(sent);
}

class PlacementReporter {
public:
  PlacementReporter(const format::VariantT &variant, std::span<const int64_t> registers)
      : variant(variant), meshes(meshesOf(variant)), hasSizes(!registers.empty()) {
    for (const format::SizeStep &step : variant.sizes) {
      format::SizeOp op = step.op();
      bool isLeaf = op == format::SizeOp::Input || op == format::SizeOp::Coordinate;
      if (op == format::SizeOp::Number)
        sizes.emplace_back(step.a());
      else if (registers.empty() || op == format::SizeOp::Set ||
               (!isLeaf && !(sizes.at(step.a()) && sizes.at(step.b()))))
        sizes.emplace_back();
      else
        sizes.emplace_back(registers[sizes.size()]);
    }
  }

  void addMemory(Json &report, const ModelInfo &info, std::optional<int64_t> arenaBytes) const {
    std::map<std::string_view, const format::LayoutT *> layouts;
    std::set<std::string_view> inPlace;
    for (const auto &weight : variant.weight_layouts)
      layouts[weight->node] = weight->layout.get();
    for (const auto &use : variant.variables) {
      layouts[use->name] = use->layout.get();
      if (use->in_place)
        inPlace.insert(use->name);
    }

    // The bytes that a device holds, for each mesh. The last entry is what every device holds.
    std::vector<int64_t> held(meshes.size() + 1);
    auto hold = [&](const format::LayoutT *layout, int64_t bytes) {
      held.at(layout ? layout->mesh : meshes.size()) += bytes;
    };
    report["variables"] = Json::array();
    for (const TensorSpec &variable : info.variables) {
      const format::LayoutT *layout = layouts[variable.name];
      Shape shape = variable.shape.value_or(Shape());
      if (layout && layout->axes.size() == shape.size())
        shape = Layout{layout->mesh, layout->axes}.blockShape(shape, meshes.at(layout->mesh));
      Json &entry = report["variables"].emplace_back(Json{{"name", variable.name}});
      addLayout(entry, layout);
      entry["bytes_per_device"] = bytesOf(variable.dtype, shape);
      entry["updated_in_place"] = inPlace.contains(variable.name);
      hold(layout, bytesOf(variable.dtype, shape));
    }
    for (const auto &constant : variant.constants)
      if (const format::SourceT *source = constant->contents.AsSource();
          source && !source->is_variable)
        hold(source->layout.get(), bytesOf(static_cast<DType>(constant->dtype), constant->shape));

    std::vector<int64_t> perDevice(deviceCountOf(meshes), held.back());
    for (size_t mesh = 0; mesh < meshes.size(); ++mesh)
      for (int64_t device : meshes[mesh].devices)
        perDevice[device] += held[mesh];
    report["bytes_per_device"] =
        arenaBytes ? Json(std::ranges::max(perDevice) + *arenaBytes + pooledBytes()) : Json();
  }

  void addLayouts(Json &report) const {
    report["meshes"] = meshesJson(meshes);
    report["layouts"] = Json::array();
    for (const auto &value : variant.node_layouts) {
      Json shape = Json::array();
      for (int64_t size : value->shape)
        shape.push_back(size < 0 ? Json() : Json(size));
      addLayout(report["layouts"].emplace_back(Json{{"node", value->node}, {"shape", shape}}),
                value->layout.get());
    }
  }

  void addInterface(Json &report, const ModelInfo &info, const Signature &signature) const {
    Json flags = Json::array();
    auto addFlag = [&](const std::string &name, const format::LayoutT &layout) {
      if (!layout.axes.empty())
        flags.insert(flags.end(),
                     {"--layout", patternFor(name) + "=" + layoutOf(&layout).toString(meshes)});
    };
    auto input = report["inputs"].begin();
    for (size_t index = 0; index < variant.inputs.size(); ++index) {
      const format::InputPatternT &pattern = *variant.inputs[index];
      if (pattern.absent)
        continue;
      if (!meshes.empty())
        addLayout(*input++, pattern.layout.get());
      if (pattern.layout)
        addFlag(signature.inputs[index].name, *pattern.layout);
    }
    // The compiler has variables of its own, which no flag can name.
    for (const auto &given : variant.given_layouts)
      if (std::ranges::count(info.variables, given->node, &TensorSpec::name) > 0)
        addFlag(given->node, *given->layout);
    report["layout_flags"] = variant.is_planned ? flags : Json();

    report["local_io"] = variant.local_io;
    report["outputs"] = Json::array();
    for (size_t index = 0; index < signature.outputs.size(); ++index) {
      Json &entry = report["outputs"].emplace_back(Json{{"name", signature.outputs[index].name}});
      if (!meshes.empty())
        addLayout(entry, variant.local_io ? variant.output_layouts.at(index).get() : nullptr);
    }
  }

  /// A loop counts once, and sizes that depend on data count as nothing.
  void addForecast(Json &report, const Link &link) const {
    Forecast forecast(meshes);
    for (size_t index = 0; index < variant.instructions.size(); ++index) {
      const format::InstructionT &instruction = *variant.instructions[index];
      const format::CollectiveT *collective = instruction.action.AsCollective();
      if (const format::AwaitT *wait = instruction.action.AsAwait()) {
        forecast.finish(wait->instruction);
      } else if (collective) {
        bool isTransfer = collective->kind == CollectiveKind::Transfer;
        int32_t mesh = sourceMeshOf(instruction);
        forecast.start(index, mesh, isTransfer ? collective->target_mesh : mesh,
                       secondsOf(instruction, link).value_or(0));
        if (!collective->overlaps)
          forecast.finish(index);
      } else if (isStep(instruction)) {
        forecast.compute(instruction.mesh,
                         secondsOfKernel(sizes.at(instruction.flops).value_or(0),
                                         sizes.at(instruction.bytes).value_or(0)));
      }
    }
    auto ifKnown = [&](double seconds) { return hasSizes ? Json(seconds) : Json(); };
    report["predicted_seconds"] = ifKnown(forecast.seconds());
    report["predicted_kernel_seconds"] = ifKnown(forecast.kernelSeconds());
    report["predicted_collective_seconds"] = ifKnown(forecast.seconds() - forecast.kernelSeconds());
  }

  void addCollectives(Json &report, const Link &link) const {
    // A loop is the stretch between a jump back and its target.
    std::vector<bool> repeats(variant.instructions.size());
    for (size_t index = 0; index < repeats.size(); ++index)
      if (const format::JumpT *jump = variant.instructions[index]->action.AsJump();
          jump && jump->kind == format::JumpKind::Repeat)
        for (size_t inside = std::ranges::min(jump->targets); inside < index; ++inside)
          repeats[inside] = true;

    report["collectives"] = Json::array();
    std::optional<int64_t> total = 0;
    for (size_t index = 0; index < repeats.size(); ++index) {
      const format::InstructionT &instruction = *variant.instructions[index];
      const format::CollectiveT *collective = instruction.action.AsCollective();
      if (!collective || collective->fetches || collective->is_for_output ||
          collective->kind == CollectiveKind::OwnBlock)
        continue;
      bool isTransfer = collective->kind == CollectiveKind::Transfer;
      int32_t place = sourceMeshOf(instruction);
      const Mesh &mesh = meshes.at(place);
      Json axes = Json::array();
      for (int32_t axis : collective->axes)
        for (int32_t part : mesh.partsOf(axis))
          axes.push_back(mesh.nameOf(part));
      std::optional<double> seconds = secondsOf(instruction, link);
      std::optional<int64_t> bytes = contributionTo(*collective, mesh);
      total = total && bytes ? std::optional(*total + *bytes) : std::nullopt;
      Json &entry = report["collectives"].emplace_back(
          Json{{"kind", nameOf(collective->kind)},
               {"axes", axes},
               {"bytes", orNull(bytes)},
               {"node", instruction.nodes.empty() ? "" : instruction.nodes.front()},
               {"cause", collective->cause},
               {"mesh", place},
               {"in_loop", static_cast<bool>(repeats[index])},
               {"overlaps", collective->overlaps},
               {"predicted_seconds", seconds ? Json(*seconds) : Json()},
               {"step", index}});
      if (isTransfer)
        entry["target_mesh"] = collective->target_mesh < 0 ? Json() : Json(collective->target_mesh);
    }
    report["bytes_moved"] = orNull(total);
  }

private:
  /// What the pool comes to hold for buffers of known sizes, such as a loop's values and the new
  /// value of a variable that is not updated in place. It uses a released block again if it fits.
  int64_t pooledBytes() const {
    constexpr int64_t mostSlack = 4;
    std::map<int32_t, int64_t> taken;
    std::multiset<int64_t> idle;
    int64_t total = 0;
    for (const auto &instruction : variant.instructions) {
      if (const format::AllocateT *allocate = instruction->action.AsAllocate();
          allocate && !allocate->reuse) {
        const format::BufferT &buffer = *variant.buffers[allocate->buffer];
        int64_t elements =
            buffer.storage == format::Storage::Pool ? sizes.at(buffer.elements).value_or(0) : 0;
        int64_t bytes = bytesOf(static_cast<DType>(buffer.dtype), {std::max<int64_t>(elements, 0)});
        auto fit = idle.lower_bound(bytes);
        bool fits = fit != idle.end() && *fit <= bytes * mostSlack;
        taken[allocate->buffer] = fits ? idle.extract(fit).value() : bytes;
        total += fits ? 0 : bytes;
      }
      for (int32_t buffer : instruction->releases)
        if (auto block = taken.extract(buffer))
          idle.insert(block.mapped());
    }
    return total;
  }

  static int32_t sourceMeshOf(const format::InstructionT &instruction) {
    const format::CollectiveT &collective = *instruction.action.AsCollective();
    return collective.kind == CollectiveKind::Transfer ? collective.source_mesh
                                                       : std::max(instruction.mesh, 0);
  }

  std::optional<double> secondsOf(const format::InstructionT &instruction, const Link &link) const {
    const format::CollectiveT &collective = *instruction.action.AsCollective();
    const Mesh &mesh = meshes.at(sourceMeshOf(instruction));
    std::optional<int64_t> bytes = contributionTo(collective, mesh);
    if (!bytes)
      return std::nullopt;
    int64_t members = 1;
    for (int32_t axis : collective.axes)
      members *= mesh.sizeAlong(axis);
    if (members == 1 && collective.kind != CollectiveKind::Transfer)
      return 0;
    return secondsOfCollective(collective.kind, members, static_cast<double>(*bytes), link);
  }

  void addLayout(Json &entry, const format::LayoutT *stored) const {
    Layout layout = layoutOf(stored);
    entry["layout"] = layout.isSharded() ? layout.toString(meshes) : "unsharded";
    if (stored)
      entry["mesh"] = layout.mesh;
  }

  std::optional<Shape> shapeOf(const format::ViewT &view) const {
    Shape shape;
    for (int32_t index : view.shape) {
      std::optional<int64_t> size = sizes.at(index);
      if (!size)
        return std::nullopt;
      shape.push_back(*size);
    }
    return shape;
  }

  /// The bytes that one device sends. Nothing if that depends on data, as the length of strings
  /// does.
  std::optional<int64_t> contributionTo(const format::CollectiveT &collective,
                                        const Mesh &mesh) const {
    // For a table it is the rows: those that the device gets, or those that it sends.
    std::span views =
        collective.kind == CollectiveKind::Lookup ? collective.results : collective.operands;
    int64_t bytes = 0;
    for (const auto &operand : views.subspan(collective.kind == CollectiveKind::Route)) {
      auto dtype = static_cast<DType>(variant.buffers.at(operand->buffer)->dtype);
      std::optional<Shape> shape = shapeOf(*operand);
      if (!shape || dtype == DType::String)
        return std::nullopt;
      if (collective.kind == CollectiveKind::Halo) {
        std::optional<Shape> result = shapeOf(*collective.results.at(0));
        auto rangeAt = [&](size_t place) { return sizes.at(collective.range.at(place)); };
        if (!result || !rangeAt(0) || !rangeAt(1) || !rangeAt(2))
          return std::nullopt;
        int64_t &rows = (*shape)[collective.source_dim];
        rows =
            haloRows({.size = *rangeAt(0), .step = *rangeAt(1), .offset = *rangeAt(2)},
                     mesh.sizeAlong(collective.axes.at(0)), rows, (*result)[collective.target_dim]);
      }
      bytes += bytesOf(dtype, *shape);
    }
    return bytes;
  }

  const format::VariantT &variant;
  std::vector<Mesh> meshes;
  bool hasSizes;
  /// For each register, its value if that is known before the call runs.
  std::vector<std::optional<int64_t>> sizes;
};

} // namespace

Json meshesJson(std::span<const Mesh> meshes) {
  Json list = Json::array();
  for (const Mesh &mesh : meshes) {
    Json axes = Json::object();
    for (const Mesh::Axis &axis : mesh.axes)
      axes[axis.name] = axis.size;
    list.push_back({{"name", mesh.name}, {"axes", axes}, {"devices", mesh.devices}});
  }
  return list;
}

void reportPlacement(Json &report, const Code &code, const Signature &signature,
                     const format::VariantT &variant, std::span<const int64_t> registers,
                     std::optional<int64_t> arenaBytes) {
  PlacementReporter reporter(variant, registers);
  reporter.addMemory(report, code.info(), arenaBytes);
  reporter.addLayouts(report);
  reporter.addInterface(report, code.info(), signature);
  reporter.addCollectives(report, code.options().link);
  reporter.addForecast(report, code.options().link);
}

} // namespace headrace
