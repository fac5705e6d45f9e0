#pragma once

#include "compiler/formats/TextSchema.h"

#include <string>

namespace headrace::formats {

/// Rewrites a message in protobuf's text format as the wire format, so that one decoder serves
/// both. Fields that `schema` lacks are checked for syntax and dropped. An error gives line and
/// column.
///
///   node { name: "x" }   becomes   0a 03 0a 01 78
std::string textToWire(std::string_view text, MessageSchema schema);

} // namespace headrace::formats
