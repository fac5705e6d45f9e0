/// The names and numbers of the protobuf fields that Headrace reads, for reading them as text.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace headrace::formats {

enum class FieldKind : uint8_t { Message, Bytes, Integer, Bool, Float, Double, DataType };

struct FieldSchema;
using MessageSchema = std::span<const FieldSchema>;

struct FieldSchema {
  std::string_view name;
  uint32_t number;
  FieldKind kind;
  MessageSchema fields; ///< Of a message.
};

/// A SavedModel or a GraphDef. They share no field's name, so one schema serves for both.
MessageSchema modelSchema();

} // namespace headrace::formats
