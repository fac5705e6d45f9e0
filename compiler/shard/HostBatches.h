/// Which host ops treat each item of a batch by itself.
#pragma once

#include "compiler/ir/Shapes.h"

namespace headrace {

/// The inputs that a host op takes element by element, or none. Its results' leading dimensions are
/// theirs, and a scalar among them stands for all elements.
OperandRange mappedInputsOf(hr::HostOp op);

/// The leading dimensions that all of a host op's results have in common with some of its inputs,
/// and along which it can run on any part.
struct HostBatch {
  static HostBatch of(hr::HostOp op, function_ref<Sizes(Value)> shapeOf);

  Sizes shape;
  SmallVector<size_t> inputs;
};

} // namespace headrace
