#include "Inputs.h"
#include "Progress.h"

namespace headrace::cli {

void compile(const Flags &flags) {
  const Model model = loadModel(flags);
  Inputs inputs(flags, Inputs::ShapeMeans::ShapeOnly);
  std::vector<Call> calls;
  if (inputs.signature())
    calls.push_back(inputs.bindToCall(model));
  else if (!inputs.empty())
    calls = inputs.bindToEverySignature(model);
  withProgress("compiling", [&] { model.compile(flags.output.value_or(""), calls); });
}

} // namespace headrace::cli
