/// The host ops that drive a device. Some of their operands and results are *handles*: they have
/// the type and shape of a tensor, but its elements are on the device, and only these ops use them.
#pragma once

#include "runtime/program/Program.h"

#include <functional>

namespace headrace {
struct State;
} // namespace headrace

namespace headrace::device {

/// From a tensor to a handle, and back. One with `on_failure` only serves an assertion's message.
constexpr std::string_view sendKernel = "device.Send", fetchKernel = "device.Fetch";

/// Give and take a handle of the one in `variables`.
constexpr std::string_view readKernel = "device.Read", writeKernel = "device.Write";

/// Runs the StableHLO in `module` on handles and constants, and gives handles.
///
/// Result `new[i]` is the new value of `variables[i]`, and takes the memory of operand `old[i]`.
/// If there are `failures`, the module has one more result, of three int64. Unless the first is 0,
/// it counts in that list and in `faults`, and the others are the `{0}` and `{1}` of the message.
constexpr std::string_view executeKernel = "device.Execute";

/// Does nothing but tell reports why the device has left a node to the host's kernels.
constexpr std::string_view leaveKernel = "device.Leave";

inline bool isStep(std::string_view kernel) { return kernel.starts_with("device."); }

/// The attribute of that name, or an empty one.
const format::AttributeT &attributeOf(const format::HostT &step, std::string_view name);

/// Of a step's operand or result.
Shape shapeOf(const format::ViewT &view, const format::VariantT &variant);

/// Has each step use the plugin at `path`. Returns false if the variant has none.
bool usePlugin(format::VariantT &variant, const std::string &path);

using Step = std::function<std::vector<Tensor>(std::span<const Tensor> operands, State &state)>;

/// Compiles what the instruction runs, and sends the constants that it needs.
Step makeStep(const std::shared_ptr<const format::VariantT> &variant,
              const format::InstructionT &instruction, std::span<const Tensor> constants,
              int64_t device);

} // namespace headrace::device
