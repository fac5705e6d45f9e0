#pragma once

#include "runtime/executor/Executor.h"
#include "runtime/mesh/BlockPlace.h"

namespace headrace {

/// For code with `local_io` whose devices are threads. Their one caller has whole tensors, so this
/// cuts the inputs into blocks and joins the blocks of the outputs.
class ThreadBlocks {
public:
  ThreadBlocks(const format::VariantT &variant, int64_t devices);

  /// The inputs as that device takes them. Each device may call this on its own thread.
  std::span<const Input> cutInputs(int64_t device, std::span<const Input> whole);

  /// Where that device has put its block of an output.
  void *&blockOf(int64_t device, size_t output) { return parts[device].outputs[output]; }

  /// Puts each output together, in the memory that `frame` gives for it.
  void joinOutputs(std::span<const Executor> members, const Executor::Frame &frame);
  const Shape &shapeOf(size_t output) const { return shapes[output]; }

private:
  struct Part {
    std::vector<std::optional<BlockPlace>> inputPlaces; ///< Only a local input has one.
    std::vector<BlockPlace> outputPlaces;
    std::vector<Input> inputs;
    std::vector<Tensor> copies; ///< The memory for each local input.
    std::vector<void *> outputs;
    Shape start;
  };

  const format::VariantT &variant;
  std::vector<Part> parts;   ///< One for each device.
  std::vector<Shape> shapes; ///< Of the whole outputs.
  Tensor whole, block;       ///< Kept so that a run allocates no shapes.
};

} // namespace headrace
