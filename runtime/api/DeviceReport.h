#pragma once

#include "runtime/program/Program.h"

#include <nlohmann/json.hpp>

namespace headrace {

/// Adds the device's clusters and control flow to those in `report`, and says what moves.
void reportDevice(nlohmann::ordered_json &report, const format::VariantT &variant);

} // namespace headrace
