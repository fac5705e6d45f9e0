// Finds what a first call would refuse, without its inputs.
//
// The front end also fails where an op needs a size, a rank or a value that only a call has. So an
// error counts only if it comes again for made-up inputs, and if none of those get through.

#include "compiler/driver/JobSteps.h"
#include "compiler/frontend/Workspace.h"
#include "compiler/ir/Entry.h"
#include "compiler/ir/builder/Builder.h"

namespace headrace {
namespace {

/// The front end's error for these inputs, if it has one. Those with a default are left out.
std::optional<Error> errorOfLowering(Job job, const std::vector<Input> &inputs) {
  job.inputs = inputs;
  for (const Input &input : inputs) {
    job.options.fed.push_back(input.known != Input::Known::Nothing);
    job.options.shapes.push_back(input.tensor.shape);
  }
  try {
    Workspace workspace(frontendOf(job.model), job.model, /*threads=*/1);
    OwningOpRef<ModuleOp> module = importJob(job, fullOffers(job), workspace.context);
    PassRunner(*module, frontendOf(job.model).stages({}, /*writesInRegions=*/true)).run();
    checkOutputTypes(module->lookupSymbol<func::FuncOp>(entryName), job.signature);
    return std::nullopt;
  } catch (const Error &error) {
    if (error.fault() == Fault::System)
      throw;
    return error;
  }
}

/// With `rank` for each input that declares none.
std::vector<Input> declaredInputs(const Signature &signature, size_t rank) {
  std::vector<Input> inputs;
  for (const TensorSpec &spec : signature.inputs)
    inputs.push_back(spec.hasDefault
                         ? Input{.tensor = {spec.dtype}}
                         : Input{Input::Known::Shape,
                                 {spec.dtype, spec.shape.value_or(Shape(rank, unknownSize))}});
  return inputs;
}

/// Gives each unknown size a number, and zeros to the inputs that could be compiled in. The first
/// size of an input stays 1, so a list of axes is always among those.
std::vector<Input> madeUp(std::vector<Input> inputs, int64_t size) {
  for (Input &input : inputs) {
    Shape &shape = input.tensor.shape;
    for (auto [axis, extent] : llvm::enumerate(shape))
      if (extent == unknownSize)
        extent = axis == 0 ? 1 : size;
    if (input.known == Input::Known::Nothing || input.tensor.dtype == DType::String ||
        llvm::any_of(shape, [](int64_t extent) { return extent > largestInlineConstant; }) ||
        !mayBeCompiledIn({Input::Known::Value, input.tensor}))
      continue;
    input = {Input::Known::Value, Tensor::allocate(input.tensor.dtype, shape)};
    std::fill_n(static_cast<char *>(input.tensor.data), input.tensor.byteSize(), 0);
  }
  return inputs;
}

/// A message starts with its node. What follows may show sizes, which differ from call to call.
bool isAtSameNode(const Error &a, const Error &b) {
  return a.fault() == b.fault() &&
         StringRef(a.what()).split(": ").first == StringRef(b.what()).split(": ").first;
}

} // namespace

std::string findProblem(const Job &job) {
  constexpr size_t highestGuessedRank = 4;
  bool guessesRanks = llvm::any_of(
      job.signature.inputs, [](const TensorSpec &spec) { return !spec.shape && !spec.hasDefault; });
  std::string problem;
  for (size_t rank = 0; rank <= (guessesRanks ? highestGuessedRank : 0); ++rank) {
    std::vector<Input> declared = declaredInputs(job.signature, rank);
    std::optional<Error> general = errorOfLowering(job, declared);
    if (!general)
      return "";
    // Any other kind of error may only say that the guess is wrong.
    if (guessesRanks && general->fault() != Fault::Unsupported)
      continue;
    // An image has to be large enough for its windows.
    for (int64_t size : {1, 224}) {
      std::optional<Error> exact = errorOfLowering(job, madeUp(declared, size));
      if (!exact)
        return "";
      if (isAtSameNode(*general, *exact))
        problem = general->what();
    }
  }
  return problem;
}

} // namespace headrace
