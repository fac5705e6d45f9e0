#include "Compare.h"
#include "Inputs.h"
#include "Progress.h"
#include "Report.h"
#include "TensorText.h"
#include "npy/Failure.h"
#include "npy/Text.h"

namespace headrace::cli {
namespace {

/// In low precision, the default passes ordinary rounding, and fails a model that it has broken.
double toleranceOf(const Flags &flags) {
  double usual = 1e-4;
  for (const auto &[name, value] : flags.options)
    if (name == "precision" && value != "float32")
      usual = value == "int4-weights" ? 0.5 : 0.1;
  return flags.tolerance.value_or(usual);
}

Side outputSide(const Call &call) {
  const std::vector<hr_tensor_spec> specs = call.outputs();
  return {"output", "predictions", "outputs", specs, [specs](const std::string &name) {
            for (const hr_tensor_spec &spec : specs)
              if (name == spec.name)
                return spec;
            fail("there is no output {}; the outputs are {}", quote(name), listNames(specs));
          }};
}

Report compareOutput(const std::string &name, const TensorView &got, const TensorView &expected,
                     double tolerance) {
  Report output = {{"name", name}, {"matches", false}, {"error", nullptr}};
  if (formatType(got) != formatType(expected)) {
    output["problem"] = fmt::format("got {}, expected {}", formatType(got), formatType(expected));
    return output;
  }
  const Comparison comparison = compare(got, expected, tolerance);
  output["matches"] = comparison.matches;
  if (std::isfinite(comparison.error))
    output["error"] = comparison.error;
  return output;
}

Report compareWithFile(Call &call, const std::string &path, double tolerance) {
  const std::vector<NamedTensor> answers = TensorFile(path).tensors(outputSide(call));
  if (answers.empty())
    fail("{} holds no answers", quote(path));
  call.run();
  Report report = {{"matches", true}, {"outputs", Report::array()}};
  for (const auto &[name, expected] : answers) {
    Report output = compareOutput(name, call.output(name.c_str()), expected.view(), tolerance);
    if (output.at("matches") == false)
      report["matches"] = false;
    report["outputs"].push_back(std::move(output));
  }
  return report;
}

std::string describeError(const Report &comparison) {
  if (comparison.contains("problem"))
    return textOf(comparison.at("problem"));
  const Report &error = comparison.at("error");
  return error.is_null() ? "error not finite" : fmt::format("error {:.3g}", error.get<double>());
}

std::string describeRelativeError(const Report &entry) {
  const Report &error = entry.at("relative_error");
  return error.is_null() ? "not finite" : fmt::format("{:.3g}", error.get<double>());
}

void printPrecision(const Report &report) {
  constexpr size_t mostShown = 10;
  Table outputs("<<"), layers("<<");
  for (const Report &output : report.at("outputs"))
    outputs.add({textOf(output.at("name")), describeRelativeError(output)});
  outputs.print(
      fmt::format("Relative error of {} against float32", textOf(report.at("precision"))));
  const Report &all = report.at("layers");
  for (size_t index = 0; index < std::min(all.size(), mostShown); ++index)
    layers.add({textOf(all[index].at("node")), describeRelativeError(all[index])});
  layers.print(fmt::format("Layers that cause most of it, each alone, of {}", all.size()));
}

/// A comparison with saved answers has no key `state`, and gives an empty list here.
Report stateOf(const Report &report) { return report.value("state", Report::array()); }

[[noreturn]] void failWithDifferences(const Report &report, const Flags &flags) {
  std::string names;
  auto addNames = [&](const Report &comparisons, const char *prefix) {
    for (const Report &comparison : comparisons)
      if (comparison.at("matches") == false)
        names += fmt::format("{}{}{}", names.empty() ? "" : ", ", prefix,
                             quote(textOf(comparison.at("name"))));
  };
  addNames(report.at("outputs"), "");
  const bool outputsDiffer = !names.empty();
  addNames(stateOf(report), "the new value of ");
  std::string note;
  if (const auto first = report.find("first_difference"); first != report.end())
    note = fmt::format("\nnote: the first node that differs is {} ({}), {}",
                       quote(textOf(first->at("node"))), textOf(first->at("op")),
                       describeError(*first));
  fail("the {} from {} at a tolerance of {}: {}{}",
       outputsDiffer ? "outputs differ" : "state differs",
       flags.expected ? quote(*flags.expected) : "the reference evaluator", toleranceOf(flags),
       names, note);
}

} // namespace

void verify(const Flags &flags) {
  // The reference needs whole inputs.
  Flags loading = flags;
  std::erase_if(loading.options, [](const auto &option) { return option.first == "local-io"; });
  Model model = loadModel(loading);
  Inputs inputs(loading, model, Inputs::ShapeMeans::RandomValues);
  Call call = inputs.bindToCall(model);
  const Report report = withProgress("verifying", [&] {
    return flags.expected
               ? compareWithFile(call, forRank(*flags.expected, model), toleranceOf(flags))
               : Report::parse(call.verify(toleranceOf(flags)));
  });

  if (flags.json) {
    printJson(report);
  } else {
    Table table("<<<");
    auto addRows = [&](const Report &comparisons, const char *prefix) {
      for (const Report &comparison : comparisons)
        table.add({prefix + textOf(comparison.at("name")),
                   comparison.at("matches") == true ? "matches" : "DIFFERS",
                   describeError(comparison)});
    };
    addRows(report.at("outputs"), "");
    addRows(stateOf(report), "new value of ");
    table.print();
    if (report.contains("precision"))
      printPrecision(report);
  }
  if (report.at("matches") == false)
    failWithDifferences(report, flags);
}

} // namespace headrace::cli
