/// What a variant holds on each device and sends between them. Nothing here needs the devices.
#pragma once

#include "runtime/model/Model.h"

#include <nlohmann/json.hpp>

namespace headrace {

nlohmann::ordered_json meshesJson(std::span<const Mesh> meshes);

/// Adds the keys from `variables` to `predicted_seconds`, and the layouts of the `inputs` that
/// `report` has. `registers` is empty while sizes are unknown.
void reportPlacement(nlohmann::ordered_json &report, const Code &code, const Signature &signature,
                     const format::VariantT &variant, std::span<const int64_t> registers,
                     std::optional<int64_t> arenaBytes);

} // namespace headrace
