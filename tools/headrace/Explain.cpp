#include "Inputs.h"
#include "Progress.h"
#include "Report.h"

#include <fmt/core.h>

namespace headrace::cli {
namespace {

void printKernels(const Report &kernels) {
  Table table("<<>><<");
  if (!kernels.empty())
    table.add({"name", "kind", "flops", "memory", "schedule", "nodes"});
  for (const Report &kernel : kernels)
    table.add({textOf(kernel.at("name")), textOf(kernel.at("kind")), textOf(kernel.at("flops")),
               sizeOf(kernel.at("bytes")), textOf(kernel.at("schedule")),
               listOf(kernel.at("nodes"))});
  table.print("Kernels");
}

} // namespace

void explain(const Flags &flags) {
  const Model model = loadModel(flags);
  Inputs inputs(flags, Inputs::ShapeMeans::ShapeOnly);
  Call call = inputs.bindToCall(model);
  const Report report = Report::parse(withProgress("compiling", [&] { return call.explain(); }));
  if (flags.json) {
    printJson(report);
    return;
  }

  fmt::print("Signature {} on {}\n", textOf(report.at("signature")), textOf(report.at("cpu")));
  Table summary("<>");
  summary.add({"clusters", std::to_string(report.at("clusters").size())});
  summary.add({"kernel launches", std::to_string(report.at("kernels").size())});
  summary.add({"host ops", std::to_string(report.at("host_ops").size())});
  summary.add({"conditionals", textOf(report.at("conditionals"))});
  summary.add({"working memory", sizeOf(report.at("arena_bytes"))});
  summary.print();

  Table shapes("<<");
  for (const Report &input : report.at("inputs"))
    shapes.add({textOf(input.at("name")), shapeOf(input.at("shape"))});
  shapes.print("Inputs");

  Table guards("<");
  for (const Report &guard : report.at("guards"))
    guards.add({textOf(guard)});
  guards.print("Guards");

  printKernels(report.at("kernels"));

  Table hostOps("<<<");
  for (const Report &op : report.at("host_ops"))
    hostOps.add({textOf(op.at("op")), textOf(op.at("node")), textOf(op.at("reason"))});
  hostOps.print("Host ops");

  Table variables("<><");
  for (const Report &variable : report.at("variables"))
    variables.add({textOf(variable.at("name")), sizeOf(variable.at("bytes_per_device")),
                   variable.at("updated_in_place") == true ? "updated in place" : ""});
  variables.print("Variables");
}

} // namespace headrace::cli
