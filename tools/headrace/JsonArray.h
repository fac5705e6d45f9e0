#pragma once

#include "Array.h"

#include <nlohmann/json_fwd.hpp>

namespace headrace::cli {

/// Whether an object stands for one element: {"b64": ...} or {"real": ..., "imag": ...}.
bool isJsonElement(const nlohmann::json &object);

/// Converts nested lists to the element type of `spec`. Lists cannot show the sizes that follow a
/// zero, so those come from `spec` too.
Array arrayFromJson(const nlohmann::json &value, const hr_tensor_spec &spec);

/// The same, for the rows of a batch.
Array arrayFromJson(std::span<const nlohmann::json *const> rows, const hr_tensor_spec &spec);

} // namespace headrace::cli
