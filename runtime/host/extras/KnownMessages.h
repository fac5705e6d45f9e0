/// The protobuf messages that a graph may name without describing them, since TensorFlow links
/// them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace headrace::host {

/// Protobuf's numbers for the types of fields.
enum class ProtoType : uint8_t {
  Double = 1,
  Float,
  Int64,
  UInt64,
  Int32,
  Fixed64,
  Fixed32,
  Bool,
  String,
  Group,
  Message,
  Bytes,
  UInt32,
  Enum,
  SFixed32,
  SFixed64,
  SInt32,
  SInt64
};

/// A scope for the numbers of the fields of a DescriptorProto and of its FieldDescriptorProtos.
struct DescriptorFields {
  enum Number : uint32_t { MessageFields = 2, Name = 1, Tag = 3, Label, Type, TypeName, Default };
  static constexpr int repeatedLabel = 3;
};

/// The DescriptorProto of the message with this full name, if it is one of the common ones.
std::optional<std::string> knownDescriptor(std::string_view name);

} // namespace headrace::host
