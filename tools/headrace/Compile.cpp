// The commands that write a model: compile and export.

#include "Inputs.h"
#include "Progress.h"

namespace headrace::cli {
namespace {

/// The calls that say which signatures and shapes to write. An empty list tells the library to take
/// every signature, with the shapes that it declares.
std::vector<Call> chosenCalls(Model &model, Inputs &inputs) {
  std::vector<Call> calls;
  if (inputs.signature())
    calls.push_back(inputs.bindToCall(model));
  else if (!inputs.empty())
    calls = inputs.bindToEverySignature(model);
  return calls;
}

} // namespace

void compile(const Flags &flags) {
  Model model = loadModel(flags);
  Inputs inputs(flags, model, Inputs::ShapeMeans::ShapeOnly);
  const std::vector<Call> calls = chosenCalls(model, inputs);
  withProgress("compiling", [&] { model.compile(flags.output.value_or(""), calls); });
}

void exportModel(const Flags &flags) {
  Model model = loadModel(flags);
  Inputs inputs(flags, model, Inputs::ShapeMeans::ShapeOnly);
  const std::vector<Call> calls = chosenCalls(model, inputs);
  withProgress("exporting", [&] {
    model.exportTo(flags.format.value_or("").c_str(), flags.output.value_or(""), calls);
  });
}

} // namespace headrace::cli
