#include "Inputs.h"

#include "Progress.h"
#include "npy/Failure.h"
#include "npy/Files.h"
#include "npy/Npy.h"
#include "npy/Text.h"

#include <algorithm>

namespace headrace::cli {
namespace {

/// The calls whose signatures have this input. If none has it, throws the first call's error, which
/// lists the inputs that it expects.
std::vector<Call *> callsWithInput(std::span<Call> calls, const std::string &name) {
  std::vector<Call *> found;
  std::exception_ptr complaint;
  for (Call &call : calls) {
    try {
      call.findInput(name.c_str());
      found.push_back(&call);
    } catch (const Error &) {
      complaint = complaint ? complaint : std::current_exception();
    }
  }
  if (found.empty())
    std::rethrow_exception(complaint);
  return found;
}

const hr_tensor_spec &specOf(std::span<Call> calls, const std::string &name) {
  const Call &call = *callsWithInput(calls, name).front();
  return *hr_call_input_spec(call.get(), call.findInput(name.c_str()));
}

/// Describes the inputs for reading a file. An unnamed tensor is matched against the first call's
/// inputs, and a name may be that of any call's input.
Side inputSide(std::span<Call> calls) {
  return {"input", "instances", "inputs", calls.front().inputs(),
          [calls](const std::string &name) { return specOf(calls, name); }};
}

} // namespace

Options optionsOf(const Flags &flags) {
  Options options;
  // A command calls with one set of shapes, so code for any others would be wasted.
  options.set("specialize", "always");
  for (const auto &[name, value] : flags.options)
    options.set(name, value);
  options.setProgress(Progress::noteStep);
  return options;
}

Model loadModel(const Flags &flags) {
  const Progress progress("loading");
  Model model(flags.model, optionsOf(flags));
  if (flags.checkpoint)
    model.restoreCheckpoint(*flags.checkpoint);
  return model;
}

std::string forRank(std::string path, const Model &model) {
  constexpr std::string_view blank = "{rank}";
  for (size_t at = 0; (at = path.find(blank, at)) != std::string::npos;)
    path.replace(at, blank.size(), std::to_string(model.rank().index));
  return path;
}

Inputs::Inputs(const Flags &flags, const Model &model, ShapeMeans shapeMeans)
    : flags(flags), shapeMeans(shapeMeans), chosenSignature(flags.signature) {
  if (!flags.inputsFile)
    return;
  file.emplace(forRank(*flags.inputsFile, model));
  if (!chosenSignature)
    chosenSignature = file->signatureName();
}

void Inputs::feedNamedTensors(Model &model) const {
  if (model.format() != "graphdef")
    return;
  std::vector<std::string> names = file ? file->inputNames() : std::vector<std::string>();
  for (const InputFlag &input : flags.inputs)
    names.push_back(input.name);
  for (const ShapeFlag &shape : flags.shapes)
    names.push_back(shape.name);

  auto succeeds = [](auto &&work) {
    try {
      work();
      return true;
    } catch (const Error &) {
      return false;
    }
  };
  // The graph may need ops that Headrace lacks, until the tensors after them are fed.
  std::optional<Call> call;
  if (succeeds([&] { call.emplace(model); }))
    std::erase_if(names,
                  [&](auto &name) { return succeeds([&] { call->findInput(name.c_str()); }); });
  if (names.empty())
    return;
  Flags feeding = flags;
  for (const std::string &name : names)
    feeding.options.emplace_back("feed", name);
  auto loadAgain = [&] { model = loadModel(feeding); };
  // A call has the better error for a mistyped name, since it lists the inputs.
  if (call)
    succeeds(loadAgain);
  else
    loadAgain();
}

Call Inputs::bindToCall(Model &model) {
  feedNamedTensors(model);
  Call call(model, chosenSignature ? chosenSignature->c_str() : nullptr);
  bind(model, {&call, 1});
  return call;
}

std::vector<Call> Inputs::bindToEverySignature(Model &model) {
  feedNamedTensors(model);
  std::vector<Call> calls;
  for (const std::string &name : model.signatures())
    calls.emplace(name == "serving_default" ? calls.begin() : calls.end(), model, name.c_str());
  if (calls.empty())
    fail("{} has no signatures", quote(flags.model));
  bind(model, calls);
  return calls;
}

void Inputs::bind(const Model &model, std::span<Call> calls) {
  if (file) {
    for (NamedTensor &input : file->tensors(inputSide(calls)))
      bindTensor(calls, std::move(input));
    file.reset(); // Free the file's bytes, or `bench` would count them in the peak memory.
  }
  for (const InputFlag &input : flags.inputs) {
    const std::string path = forRank(input.path, model), bytes = readFile(path);
    bindTensor(calls, {input.name, withContext(quote(path), [&] { return decodeNpy(bytes); })});
  }
  for (const auto &[name, shape] : flags.shapes) {
    if (shapeMeans == ShapeMeans::RandomValues && std::ranges::count(shape, -1) > 0)
      fail("input {} needs every size, as the model is to run", quote(name));
    // Set the shape before making random values, so that a wrong one is refused before memory is
    // allocated for it. That takes a whole shape, though, and a rank's values may be only a block.
    if (shapeMeans == ShapeMeans::ShapeOnly || !model.hasLocalIo())
      for (Call *call : callsWithInput(calls, name))
        call->setInputShape(name.c_str(), shape);
    if (shapeMeans == ShapeMeans::RandomValues) {
      const hr_tensor_spec &spec = specOf(calls, name);
      bindTensor(calls, {name, OwnedTensor::random(spec.dtype, shape, spec.name)});
    }
  }
}

void Inputs::bindTensor(std::span<Call> calls, NamedTensor input) {
  const OwnedTensor &kept = tensors.emplace_back(std::move(input.tensor));
  for (Call *call : callsWithInput(calls, input.name))
    call->setInput(input.name.c_str(), kept.view());
}

} // namespace headrace::cli
