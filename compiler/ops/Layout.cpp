// Ops that rearrange, join or pad their inputs, and keep every element.

#include "compiler/ops/Layers.h"

namespace headrace {
namespace {

using format::Relation;

Array transposeChecked(const TfOp &op) {
  Array x = op[0];
  Axes permutation = llvm::map_to_vector(op.numbers(1), [&](int64_t axis) { return x.axis(axis); });
  if (!std::ranges::is_permutation(permutation, axesBelow(x.rank())))
    fail(Fault::Input, "{} is no permutation of {} axes", describe(Sizes(ArrayRef(permutation))),
         x.rank());
  return transpose(x, permutation);
}

Array stack(const TfOp &op) {
  SmallVector<Array> parts = op.operands();
  int64_t rank = parts[0].rank(), axis = Array::normalizeAxis(op.integer("axis"), rank + 1);
  for (Array &part : parts) {
    requireRank(part, rank, "a tensor to stack");
    Sizes shape = part.shape();
    shape.insert(shape.begin() + axis, 1);
    part = reshape(part, shape);
  }
  return concat(parts, axis);
}

Array padWith(const TfOp &op, const Array &value) {
  Array x = op[0];
  Sizes amounts = op.sizes(1), before, after;
  if (op[1].shape() != Sizes{x.rank(), 2})
    fail(Fault::Input, "the paddings have shape {}; expected [{}, 2]", describe(op[1].shape()),
         x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    before.push_back(amounts[2 * axis]);
    after.push_back(amounts[2 * axis + 1]);
  }
  return pad(x, value, before, after);
}

Array tile(const TfOp &op) {
  Array x = op[0];
  Sizes multiples = op.shape(1), interleaved, shape;
  if (std::ssize(multiples) != x.rank())
    fail(Fault::Input, "there are {} multiples for a tensor of rank {}", multiples.size(),
         x.rank());
  Axes axes;
  for (auto [multiple, size] : llvm::zip(multiples, x.shape())) {
    interleaved.append({multiple, size});
    axes.push_back(std::ssize(interleaved) - 1);
    shape.push_back(multiple * size);
  }
  return reshape(broadcast(x, interleaved, axes), shape);
}

Array reverse(const TfOp &op) {
  Array x = op[0];
  Sizes starts(x.rank());
  Axes strides(x.rank(), 1);
  for (int64_t axis : op.numbers(1)) {
    if (std::exchange(strides[x.axis(axis)], -1) == -1)
      fail(Fault::Input, "axis {} is listed twice", axis);
    starts[x.axis(axis)] = x.size(axis) - 1;
  }
  return slice(x, starts, x.shape(), strides);
}

Size divideExactly(const TfOp &op, const Size &size, const Size &divisor, StringRef what) {
  Size quotient = floorDiv(size, divisor);
  op.builder().require(Relation::Equal, size, quotient * divisor,
                       "the " + what + " {0} does not divide into blocks");
  return quotient;
}

/// Moves square blocks of positions into the channels, or out of them.
template <bool ToDepth>
Array moveBlocks(const TfOp &op) {
  requireRank(op[0], 4, "the input");
  bool channelsFirst = hasChannelsFirst(op);
  Array x = channelsFirst ? transpose(op[0], {0, 2, 3, 1}) : op[0];
  Size block = op.integer("block_size"), batch = x.size(0);
  op.builder().require(Relation::AtMost, 2, block, "the block size is {1}; expected at least 2");
  if (ToDepth) {
    Size height = divideExactly(op, x.size(1), block, "height"),
         width = divideExactly(op, x.size(2), block, "width");
    Array blocks = reshape(x, {batch, height, block, width, block * x.size(3)});
    x = reshape(transpose(blocks, {0, 1, 3, 2, 4}),
                {batch, height, width, block * block * x.size(3)});
  } else {
    Size depth = divideExactly(op, x.size(3), block * block, "depth");
    Array blocks = reshape(x, {batch, x.size(1), x.size(2), block, block * depth});
    x = reshape(transpose(blocks, {0, 1, 3, 2, 4}),
                {batch, x.size(1) * block, x.size(2) * block, depth});
  }
  return channelsFirst ? transpose(x, {0, 3, 1, 2}) : x;
}

} // namespace

OpDefs layoutOps() {
  return {
      {"Transpose", "x, perm! -> y:T", transposeChecked},
      {"Concat", "concat_dim!, values* -> output:T",
       [](const TfOp &op) { return concat(op.operands(1), op[1].axis(op.number(0))); }},
      {"ConcatV2", "values*, axis! -> output:T",
       [](const TfOp &op) {
         return concat(op.operands(0, 1), op[0].axis(op.number(op.operandCount() - 1)));
       }},
      {"Pack", "values* -> output:T", stack, {{"axis", 0}}},
      {"Pad", "input, paddings! -> output:T",
       [](const TfOp &op) { return padWith(op, op[0].scalar(0)); }},
      {"PadV2", "input, paddings!, constant_values -> output:T",
       [](const TfOp &op) { return padWith(op, op[2]); }},
      {"Tile", "input, multiples! -> output:T", tile},
      {"ReverseV2", "tensor, axis! -> output:T", reverse},
      {"SpaceToDepth", "input -> output:T", moveBlocks<true>, {{"data_format", "NHWC"}}},
      {"DepthToSpace", "input -> output:T", moveBlocks<false>, {{"data_format", "NHWC"}}},
  };
}

} // namespace headrace
