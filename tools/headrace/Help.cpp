#include "Help.h"

#include <map>

namespace headrace::cli {

std::string examplesOf(const std::string &command) {
  static const std::map<std::string, const char *> examples = {
      {"headrace", R"(
  # What does the model take and give?
  headrace inspect model/
  # Run it.
  headrace run model/ --inputs request.json
  # A command's flags and examples.
  headrace run --help)"},
      {"inspect", R"(
  headrace inspect model/
  # Every signature, variable and op, for a script.
  headrace inspect model/ --json)"},
      {"run", R"(
  # Print the outputs for a request in TensorFlow Serving's form.
  headrace run model/ --inputs request.json
  # From NumPy files to NumPy files.
  headrace run model/ --input points=points.npy --output outputs.npz
  # Call a signature 100 times, and keep the variables.
  headrace run model/ --inputs batch.npz --calls 100 --save-checkpoint run/step-100)"},
      {"bench", R"(
  # Time calls on random inputs.
  headrace bench model/ --shape points=64x2 --threads 1
  # Which kernels lose the most time?
  headrace bench model/ --shape points=64x2 --profile
  # A timeline for ui.perfetto.dev.
  headrace bench model/ --inputs batch.npz --trace trace.json)"},
      {"explain", R"(
  # Kernels, and the ops that stay on the host, for any batch size.
  headrace explain model/ --shape 'points=?x2'
  # Run it too, and draw the graph with each step's time.
  headrace explain model/ --shape points=64x2 --profile --html model.html
  # What would two devices send each other?
  headrace explain model/ --shape points=64x2 --mesh batch=2 --layout points=batch,unsharded)"},
      {"verify", R"(
  # Against the reference evaluator, on random inputs.
  headrace verify model/ --shape points=64x2
  # Against answers that TensorFlow gave.
  headrace verify model/ --inputs request.json --expected response.json)"},
      {"compile", R"(
  # Every signature, for this CPU. Unknown sizes stay free.
  headrace compile model/ --output model.hrx
  # One shape, for two kinds of CPU.
  headrace compile model/ --shape points=1x2 --cpu haswell --cpu x86-64 --output model.hrx)"},
      {"export", R"(
  headrace export model/ --to savedmodel --output optimized/
  # StableHLO needs every size.
  headrace export model/ --shape points=64x2 --to stablehlo --output stablehlo/)"},
      {"cache", R"(
  # Where is it, and how full?
  headrace cache
  headrace cache --clear)"},
  };
  return "Examples:" + std::string(examples.at(command));
}

} // namespace headrace::cli
