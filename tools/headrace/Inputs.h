#pragma once

#include "Commands.h"
#include "TensorFile.h"

namespace headrace::cli {

Options optionsOf(const Flags &flags);
Model loadModel(const Flags &flags);

/// `path`, with this process's rank in place of each `{rank}`.
std::string forRank(std::string path, const Model &model);

/// What --inputs, --input and --shape supply, each overriding the one before. It owns the memory
/// that it binds, so it must outlive the runs.
class Inputs {
public:
  enum class ShapeMeans : uint8_t { RandomValues, ShapeOnly };

  Inputs(const Flags &flags, const Model &model, ShapeMeans shapeMeans);

  /// The signature that --signature or the inputs' file names, if any.
  const std::optional<std::string> &signature() const { return chosenSignature; }
  bool empty() const { return !file && flags.inputs.empty() && flags.shapes.empty(); }

  /// A call of the chosen or the default signature, with every input bound. If they name other
  /// tensors of a GraphDef than its inputs, `model` is loaded again to take those.
  Call bindToCall(Model &model);

  /// A call of each signature. An input goes to all those that have one of its name.
  std::vector<Call> bindToEverySignature(Model &model);

private:
  void feedNamedTensors(Model &model) const;
  void bind(const Model &model, std::span<Call> calls);
  void bindTensor(std::span<Call> calls, NamedTensor input);

  const Flags &flags;
  ShapeMeans shapeMeans;
  std::optional<TensorFile> file;
  std::optional<std::string> chosenSignature;
  std::vector<OwnedTensor> tensors;
};

} // namespace headrace::cli
