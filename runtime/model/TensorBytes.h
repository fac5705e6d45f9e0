/// Texts and tensors as bytes, for another process of the same version of Headrace.
#pragma once

#include "runtime/core/Tensor.h"

namespace headrace {

void appendText(std::string &bytes, std::string_view text);
std::string_view takeText(std::string_view &bytes);

void appendTensor(std::string &bytes, const Tensor &tensor);
/// Numbers are borrowed from `bytes`.
Tensor takeTensor(std::string_view &bytes);

} // namespace headrace
