#pragma once

#include "runtime/core/Tensor.h"

namespace headrace {

/// One input or output of a signature.
struct TensorSpec {
  std::string name;   ///< What callers know it by.
  std::string tensor; ///< Where it is in the graph, always as "node:index".
  DType dtype = DType::Float32;
  PartialShape shape;
  bool hasDefault = false; ///< An input that a call may leave out.
};

struct Signature {
  std::string name;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<std::string> targets; ///< Nodes that run although no output needs them.
};

} // namespace headrace
