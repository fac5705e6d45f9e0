#include "Inputs.h"
#include "Page.h"
#include "Progress.h"
#include "Roofline.h"
#include "Terminal.h"
#include "npy/Files.h"
#include "npy/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace headrace::cli {
namespace {

void printKernels(const Report &kernels) {
  Table table("<<<>><<");
  if (!kernels.empty())
    table.add({"name", "kind", "precision", "flops", "memory", "schedule", "nodes"});
  for (const Report &kernel : kernels)
    table.add({textOf(kernel.at("name")), textOf(kernel.at("kind")), textOf(kernel.at("precision")),
               textOf(kernel.at("flops")), sizeOf(kernel.at("bytes")),
               textOf(kernel.at("schedule")), listOf(kernel.at("nodes"))});
  table.print("Kernels");
}

/// Names the mesh only where there are several.
std::string onMesh(const Report &report, const Report &entry) {
  return report.at("meshes").size() > 1 && entry.contains("mesh")
             ? " on mesh " + textOf(entry.at("mesh"))
             : "";
}

std::string layoutOf(const Report &report, const Report &entry) {
  return entry.contains("layout") ? textOf(entry.at("layout")) + onMesh(report, entry) : "";
}

/// `word` as a shell must be given it.
std::string shellWord(const std::string &word) {
  auto isPlain = [](unsigned char letter) {
    return std::isalnum(letter) || std::string_view("_-+=,./:@").find(letter) != std::string::npos;
  };
  if (std::ranges::all_of(word, isPlain))
    return word;
  std::string quoted = "'";
  for (char letter : word)
    quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

void printLayoutFlags(const Report &words) {
  if (words.empty())
    return;
  fmt::print("\n{}\n", styled("Chosen layouts", Style::Heading, stdout));
  for (size_t index = 0; index < words.size(); index += 2)
    fmt::print("  {} {}{}\n", textOf(words[index]), shellWord(textOf(words[index + 1])),
               index + 2 < words.size() ? " \\" : "");
}

void printSharding(const Report &report) {
  printMeshes(report.at("meshes"));
  Table layouts("<<<");
  for (const Report &value : report.at("layouts"))
    layouts.add({textOf(value.at("node")), shapeOf(value.at("shape")), layoutOf(report, value)});
  layouts.print("Layouts");

  Table collectives("<<><<");
  for (const Report &step : report.at("collectives")) {
    const Report &axes = step.at("axes");
    std::string among = listOf(axes, axes.size()) + onMesh(report, step);
    if (step.contains("target_mesh"))
      among =
          fmt::format("mesh {} to {}", textOf(step.at("mesh")),
                      step.at("target_mesh").is_null() ? "all" : textOf(step.at("target_mesh")));
    collectives.add({textOf(step.at("kind")) + (step.at("overlaps") == true ? ", overlapped" : ""),
                     among,
                     sizeOf(step.at("bytes")) + (step.at("in_loop") == true ? " a trip" : ""),
                     textOf(step.at("node")), textOf(step.at("cause"))});
  }
  collectives.print("Collectives");
  printLayoutFlags(report.at("layout_flags"));
}

void printExplanation(const Report &report) {
  fmt::print("Signature {} on {}\n", textOf(report.at("signature")), textOf(report.at("cpu")));
  Table summary("<>");
  summary.add({"clusters", std::to_string(report.at("clusters").size())});
  summary.add({"kernel launches", std::to_string(report.at("kernels").size())});
  summary.add({"host ops", std::to_string(report.at("host_ops").size())});
  summary.add({"conditionals", textOf(report.at("conditionals"))});
  summary.add({"independent rows", report.at("independent_rows") == true ? "yes" : "not proved"});
  summary.add({"working memory", sizeOf(report.at("arena_bytes"))});
  if (!report.at("transfers").empty())
    summary.add({"to and from the device", sizeOf(report.at("transfer_bytes"))});
  const bool isSharded = !report.at("meshes").empty();
  if (isSharded) {
    summary.add({"memory per device", sizeOf(report.at("bytes_per_device"))});
    summary.add({"collectives", std::to_string(report.at("collectives").size())});
    summary.add({"moved per device", sizeOf(report.at("bytes_moved"))});
    auto timeOf = [&](const char *key) {
      return report.at(key).is_null() ? "?" : formatSeconds(report.at(key).get<double>());
    };
    summary.add({"predicted time", timeOf("predicted_seconds")});
    summary.add({"  in kernels", timeOf("predicted_kernel_seconds")});
    summary.add({"  waiting for collectives", timeOf("predicted_collective_seconds")});
  }
  summary.print();

  Table shapes("<<<");
  for (const Report &input : report.at("inputs"))
    shapes.add({textOf(input.at("name")), shapeOf(input.at("shape")), layoutOf(report, input)});
  shapes.print("Inputs");

  Table outputs("<<");
  if (report.at("local_io") == true)
    for (const Report &output : report.at("outputs"))
      outputs.add({textOf(output.at("name")), layoutOf(report, output)});
  outputs.print("Outputs");

  Table guards("<");
  for (const Report &guard : report.at("guards"))
    guards.add({textOf(guard)});
  guards.print("Guards");

  Table rows("<");
  if (!report.at("rows_reason").is_null())
    rows.add({textOf(report.at("rows_reason"))});
  rows.print("Why calls cannot be batched");

  printKernels(report.at("kernels"));

  Table hostOps("<<<");
  for (const Report &op : report.at("host_ops"))
    hostOps.add({textOf(op.at("op")), textOf(op.at("node")), textOf(op.at("reason"))});
  hostOps.print("Host ops");

  Table transfers("<><");
  for (const Report &transfer : report.at("transfers"))
    transfers.add({"to the " + textOf(transfer.at("to")), sizeOf(transfer.at("bytes")),
                   textOf(transfer.at("node"))});
  transfers.print("Transfers");

  Table variables("<><<");
  for (const Report &variable : report.at("variables"))
    variables.add({textOf(variable.at("name")), sizeOf(variable.at("bytes_per_device")),
                   isSharded ? layoutOf(report, variable) : "",
                   variable.at("updated_in_place") == true ? "updated in place" : ""});
  variables.print("Variables");
  printSharding(report);
  if (report.contains("profile"))
    printProfile(report.at("profile"));
}

} // namespace

void explain(const Flags &flags) {
  constexpr size_t callsToProfile = 10;
  Model model = loadModel(flags);
  Inputs inputs(flags, model,
                flags.profile ? Inputs::ShapeMeans::RandomValues : Inputs::ShapeMeans::ShapeOnly);
  Call call = inputs.bindToCall(model);
  Report report = Report::parse(withProgress("compiling", [&] { return call.explain(); }));
  if (flags.profile) {
    report["profile"] = Report::parse(withProgress(
        "profiling", [&] { return call.profile(flags.calls.value_or(callsToProfile)); }));
    if (model.rank().index != 0)
      return;
    withProgress("measuring the machine", [&] { addRoofline(report["profile"]); });
  }
  if (flags.html)
    writeAtomically(*flags.html, pageOf(flags.model, report));
  if (flags.json)
    printJson(report);
  else if (!flags.html)
    printExplanation(report);
}

} // namespace headrace::cli
