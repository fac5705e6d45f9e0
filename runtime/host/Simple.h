/// Shorthands for kernels.
#pragma once

#include "runtime/host/Host.h"

namespace headrace::host {

/// The maker of a kernel that has no attributes.
inline KernelMaker always(std::vector<Tensor> (*kernel)(const Call &)) {
  return [kernel](const Attributes &) -> Kernel { return kernel; };
}

/// A tensor of `dtype`, whose elements are what `function` gives for each string.
template <typename Function>
Tensor mapStrings(const Tensor &strings, DType dtype, const Function &function) {
  using Result = std::invoke_result_t<Function, const std::string &>;
  Tensor result = Tensor::allocate(dtype, strings.shape);
  auto *next = static_cast<Result *>(result.data);
  for (const std::string &text : strings.elements<std::string>())
    *next++ = function(text);
  return result;
}

/// The kernel that does so for its first input.
template <typename Function>
Kernel forEachString(DType dtype, const Function &function) {
  return [=](const Call &call) { return std::vector{mapStrings(call[0], dtype, function)}; };
}

} // namespace headrace::host
