#include "Inputs.h"
#include "Report.h"

#include <fmt/core.h>

namespace headrace::cli {
namespace {

std::string typeOf(const Report &tensor) {
  return textOf(tensor.at("dtype")) + shapeOf(tensor.at("shape"));
}

void printSignature(const Report &signature) {
  fmt::print("\nSignature {}\n", textOf(signature.at("name")));
  Table table("<<<<");
  for (const std::string side : {"input", "output"})
    for (const Report &tensor : signature.at(side + "s"))
      table.add({side, textOf(tensor.at("name")), typeOf(tensor), textOf(tensor.at("tensor"))});
  table.print();
  if (signature.contains("problem"))
    fmt::print("  cannot be called: {}\n", textOf(signature.at("problem")));
}

} // namespace

void inspect(const Flags &flags) {
  const Report report = Report::parse(loadModel(flags).inspect());
  if (flags.json) {
    printJson(report);
    return;
  }

  fmt::print("Format: {}\n", textOf(report.at("format")));
  if (const Report &tags = report.at("tags"); !tags.empty())
    fmt::print("Tags: {}\n", listOf(tags, tags.size()));
  for (const Report &signature : report.at("signatures"))
    printSignature(signature);

  Table variables("<<");
  for (const Report &variable : report.at("variables"))
    variables.add({textOf(variable.at("name")), typeOf(variable)});
  variables.print("Variables");

  printMeshes(report.at("meshes"));

  Table ops("<>");
  for (const auto &op : report.at("ops").items())
    ops.add({textOf(op.key()), textOf(op.value())});
  ops.print("Ops");

  Table unsupported("<><");
  for (const Report &op : report.at("unsupported_ops"))
    unsupported.add({textOf(op.at("op")), textOf(op.at("count")), "at " + textOf(op.at("node"))});
  unsupported.print("Unsupported ops");
}

} // namespace headrace::cli
