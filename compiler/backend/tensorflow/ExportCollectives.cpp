// Each kind of collective is one of TensorFlow's all-reduces or all-gathers, and then a slice.

#include "compiler/backend/tensorflow/Exporter.h"
#include "compiler/ir/builder/ComplexNumbers.h"
#include "runtime/core/Hash.h"

#include <fmt/ranges.h>

namespace headrace::tf_export {
namespace {

using format::CollectiveKind;

/// A type that TensorFlow's collectives take, and that holds every value of a real `dtype`.
DType carrierOf(DType dtype) {
  if (isIn(dtype, Floats))
    return accumulatorOf(dtype);
  return sizeOf(dtype) < 4 || dtype == DType::Int32 ? DType::Int32 : DType::Int64;
}

const char *mergeOpFor(Function function) {
  switch (function) {
  case Function::Add:
    return "Add";
  case Function::Mul:
    return "Mul";
  case Function::Min:
  case Function::And:
    return "Min";
  default:
    return "Max";
  }
}

/// Applies the collective `move` to `x` in a type that TensorFlow supports. A complex tensor goes
/// as two real ones.
Output inParts(Scope &scope, const Output &x, function_ref<Output(const Output &)> move) {
  if (!isIn(x.dtype, Complexes))
    return scope.cast(move(scope.cast(x, carrierOf(x.dtype))), x.dtype);
  Outputs parts;
  for (StringRef part : {"Real", "Imag"})
    parts.push_back(move(scope.typed(part, x, {{"Tout", partTypeOf(x.dtype)}})));
  return scope.typed("Complex", parts, {{"Tout", x.dtype}});
}

} // namespace

Output Exporter::communicate(StringRef op, const Output &x, ArrayRef<int64_t> group,
                             Settings settings) {
  // TensorFlow remembers the members of each group key for the whole process. Derive the key from
  // the members, so that different exports cannot clash.
  std::set<int64_t> members(group.begin(), group.end());
  auto groupKey = static_cast<int64_t>(checksum(fmt::format("{}", members)) % INT32_MAX);
  Outputs inputs = {x};
  for (int64_t number : {std::ssize(group), groupKey, int64_t{context.firstInstance} + collectives})
    inputs.push_back(scope->integer(number, DType::Int32));
  ++collectives;
  settings.emplace_back("T", x.dtype);
  // Treat collectives as writes, so that control edges run them in the same order on all devices.
  return run(op, inputs, settings, Effect::Writes).front();
}

Output Exporter::allReduce(const Output &x, ArrayRef<int64_t> group, Function function) {
  bool compares = function == Function::Min || function == Function::Max;
  if ((compares && x.dtype == DType::UInt64) ||
      (function == Function::Mul && isIn(x.dtype, Complexes)))
    fail(Fault::Unsupported, "TensorFlow cannot combine {} from several devices with '{}'",
         nameOf(x.dtype), traitsOf(function).name);
  return inParts(*scope, x, [&](const Output &part) {
    return communicate("CollectiveReduceV2", part, group,
                       {{"merge_op", mergeOpFor(function)}, {"final_op", "Id"}});
  });
}

/// The members' blocks, each of `shape`, joined along `axis` in the group's order.
Output Exporter::allGather(const Output &x, ArrayRef<Size> shape, ArrayRef<int64_t> group,
                           int64_t axis) {
  Sizes row = {1}, stack = {std::ssize(group)}, whole(shape);
  llvm::append_range(row, shape);
  llvm::append_range(stack, shape);
  whole[axis] *= std::ssize(group);
  Output rows = inParts(*scope, reshape(x, shape, row), [&](const Output &part) {
    return communicate("CollectiveGatherV2", part, group, {});
  });
  // TensorFlow gathers in the order of device numbers, which may not be the group's order.
  if (!llvm::is_sorted(group)) {
    Axes ranks = llvm::map_to_vector(group, [&](int64_t member) -> int64_t {
      return llvm::count_if(group, [&](int64_t other) { return other < member; });
    });
    rows = gather(rows, scope->integers(ranks), 0);
  }
  Axes order = axesBelow(std::ssize(stack), 0);
  order.insert(order.begin() + axis, 0);
  return reshape(transpose(rows, order), pick(stack, order), whole);
}

Outputs Exporter::exportOp(hr::CollectiveOp op) {
  CollectiveKind kind = op.getKind();
  std::vector<int64_t> group = context.meshes[op.getMesh()].groupOf(context.device, op.getAxes());
  Function function = op.getFunction().value_or(Function::Add);
  bool reduces = kind == CollectiveKind::AllReduce || kind == CollectiveKind::ReduceScatter;
  auto source = static_cast<int64_t>(op.getSourceDim());
  auto target = static_cast<int64_t>(op.getTargetDim());
  Outputs results;
  for (auto [input, result] : llvm::zip_equal(op.getInputs(), op.getResults())) {
    Output x = of(input);
    Sizes shape = shapeOf(input);
    if (group.size() > 1)
      x = reduces ? allReduce(x, group, function) : allGather(x, shape, group, source);
    if (kind == CollectiveKind::AllReduce) {
      results.push_back(x);
      continue;
    }

    // The part of the whole that this member keeps, with zeros where that lies outside.
    Sizes range = sizesOf(op.getRange());
    Sizes whole = shape, wanted = shapeOf(result), starts(shape.size()), before = starts;
    if (!reduces) {
      shape[source] *= std::ssize(group);
      whole[source] = range[0];
    }
    Size first = (llvm::find(group, context.device) - group.begin()) * range[1] + range[2];
    Sizes kept = whole, after = before;
    starts[target] = min(max(first, 0), whole[target]);
    kept[target] = min(max(first + wanted[target], 0), whole[target]) - starts[target];
    before[target] = min(max(0 - first, 0), wanted[target]);
    after[target] = wanted[target] - before[target] - kept[target];
    if (kept != shape)
      x = slice(x, starts, kept);
    if (kept[target] != wanted[target])
      x = pad(x, scope->constant(Tensor::zeros(x.dtype, {})), before, after);
    results.push_back(x);
  }
  return results;
}

} // namespace headrace::tf_export
