// The fields of any protobuf message, by the descriptors that the graph holds.

#include "runtime/checkpoint/Wire.h"
#include "runtime/host/Host.h"
#include "runtime/host/NumberText.h"
#include "runtime/host/Numbers.h"
#include "runtime/host/Rows.h"
#include "runtime/host/extras/KnownMessages.h"

#include <bit>

namespace headrace::host {
namespace {

/// The descriptors of messages and of enums, by their full names.
struct Descriptors {
  explicit Descriptors(std::string_view set) {
    enum { SetFiles = 1, FilePackage = 2, FileMessages = 4, FileEnums = 5 };
    for (std::string_view file : wire::repeatedBytes(set, SetFiles)) {
      std::string package(wire::bytesField(file, FilePackage));
      add(file, package.empty() ? "" : "." + package, FileMessages, FileEnums, 0);
    }
  }

  void add(std::string_view holder, const std::string &scope, uint32_t messageField,
           uint32_t enumField, int depth) {
    enum { Name = 1, NestedMessages = 3, NestedEnums = 4, DeepestNesting = 32 };
    if (depth > DeepestNesting)
      fail(Fault::Model, "its descriptors nest too deeply");
    auto nameIn = [&](std::string_view it) {
      return fmt::format("{}.{}", scope, wire::bytesField(it, Name));
    };
    for (std::string_view listed : wire::repeatedBytes(holder, enumField))
      enums[nameIn(listed)] = listed;
    for (std::string_view message : wire::repeatedBytes(holder, messageField)) {
      messages[nameIn(message)] = message;
      add(message, nameIn(message), NestedMessages, NestedEnums, depth + 1);
    }
  }

  std::map<std::string, std::string_view, std::less<>> messages, enums;
};

/// Undoes the C escapes in which a descriptor has the default of bytes.
std::string unescaped(std::string_view text) {
  std::string bytes;
  for (size_t at = 0; at < text.size(); ++at) {
    bool isEscape = text[at] == '\\' && at + 1 < text.size();
    at += isEscape;
    if (!isEscape) {
      bytes += text[at];
    } else if (text[at] >= '0' && text[at] <= '3' && at + 2 < text.size()) {
      bytes +=
          static_cast<char>((text[at] & 7) << 6 | (text[at + 1] & 7) << 3 | (text[at + 2] & 7));
      at += 2;
    } else {
      bytes += text[at] == 'n' ? '\n' : text[at] == 'r' ? '\r' : text[at] == 't' ? '\t' : text[at];
    }
  }
  return bytes;
}

/// A field, and the type of tensor that its values go into.
class ProtoField {
public:
  ProtoField(const Descriptors &all, std::string_view message, const std::string &name, DType dtype)
      : dtype(dtype), fallback(Tensor::zeros(dtype, {1})) {
    using enum DescriptorFields::Number;
    std::vector<std::string_view> fields = wire::repeatedBytes(message, MessageFields);
    auto found =
        std::ranges::find(fields, name, [](auto it) { return wire::bytesField(it, Name); });
    if (found == fields.end())
      fail(Fault::Model, "the message has no field '{}'", name);
    number = wire::integerField(*found, Tag);
    type = static_cast<ProtoType>(wire::integerField(*found, Type));
    isRepeated = wire::integerField(*found, Label) == DescriptorFields::repeatedLabel;
    if (!fitsType())
      fail(Fault::Model, "the field '{}' cannot be read as {}", name, nameOf(dtype));
    std::string_view text = wire::bytesField(*found, Default);
    if (type == ProtoType::Enum)
      setEnumDefault(all, wire::bytesField(*found, TypeName), text);
    else if (dtype == DType::String)
      fallback = stringVector({type == ProtoType::Bytes ? unescaped(text) : std::string(text)});
    else if (dtype == DType::Bool)
      fallback = narrowed<int64_t>({text == "true"}, dtype, {1});
    else if (!text.empty())
      setNumberDefault(text);
  }

  /// The values in all messages, as [messages, most values]. It sets each `stride`-th count.
  Tensor read(std::span<const std::string> messages, int32_t *counts, size_t stride) const {
    std::vector<std::string> texts;
    std::vector<uint64_t> numbers;
    std::vector<int64_t> splits = {0};
    int64_t width = 1;
    for (const std::string &message : messages) {
      for (wire::Fields field(message); field.next();) {
        if (field.number() != number)
          continue;
        // The last value of a field that is not repeated wins.
        if (!isRepeated)
          dtype == DType::String ? texts.resize(splits.back()) : numbers.resize(splits.back());
        if (dtype == DType::String)
          texts.emplace_back(field.bytes());
        else
          field.forEachNumber(encoding(),
                              [&](uint64_t bits) { return numbers.push_back(bits), true; });
      }
      int64_t count = std::ssize(texts) + std::ssize(numbers) - splits.back();
      counts[(splits.size() - 1) * stride] = static_cast<int32_t>(count);
      splits.push_back(splits.back() + count);
      width = std::max(width, count);
    }
    Tensor found = dtype == DType::String ? stringVector(std::move(texts)) : valuesOf(numbers);
    Tensor values = Tensor::allocate(dtype, {std::ssize(messages), width});
    RowCopier(fallback, values, 1).repeat(0, values.size());
    for (int64_t row = 0; row < std::ssize(messages); ++row)
      RowCopier(found, values, 1)(splits[row], row * width, splits[row + 1] - splits[row]);
    return values;
  }

private:
  bool isOneOf(std::initializer_list<ProtoType> types) const {
    return std::ranges::count(types, type) > 0;
  }

  bool fitsType() const {
    using enum ProtoType;
    switch (dtype) {
    case DType::String:
      return isOneOf({String, Bytes, Message});
    case DType::Bool:
      return type == Bool;
    case DType::Float32:
      return type == Float;
    case DType::Float64:
      return isOneOf({Float, Double});
    case DType::Int32:
      return isOneOf({Int32, SInt32, SFixed32, Enum});
    case DType::Int64:
      return isOneOf({Int32, SInt32, SFixed32, Int64, SInt64, SFixed64});
    case DType::UInt32:
      return isOneOf({UInt32, Fixed32});
    default:
      return dtype == DType::UInt64 && isOneOf({UInt32, Fixed32, UInt64, Fixed64});
    }
  }

  wire::Encoding encoding() const {
    using enum ProtoType;
    return isOneOf({Float, Fixed32, SFixed32})    ? wire::Encoding::fixed32
           : isOneOf({Double, Fixed64, SFixed64}) ? wire::Encoding::fixed64
                                                  : wire::Encoding::varint;
  }

  Tensor valuesOf(const std::vector<uint64_t> &numbers) const {
    using enum ProtoType;
    std::vector<double> reals;
    std::vector<int64_t> integers;
    for (uint64_t bits : numbers) {
      if (isOneOf({Int32, SInt32, UInt32, Enum}))
        bits = static_cast<uint32_t>(bits);
      if (isOneOf({SInt32, SInt64}))
        bits = bits >> 1 ^ -(bits & 1);
      if (type == Double)
        reals.push_back(std::bit_cast<double>(bits));
      else if (type == Float)
        reals.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
      else
        integers.push_back(isOneOf({Int32, SFixed32, Enum}) ? static_cast<int32_t>(bits)
                                                            : static_cast<int64_t>(bits));
    }
    Shape shape = {std::ssize(numbers)};
    return isIn(dtype, Floats) ? narrowed(reals, dtype, shape) : narrowed(integers, dtype, shape);
  }

  /// That is the value of this name, or else the first.
  void setEnumDefault(const Descriptors &all, std::string_view enumName, std::string_view name) {
    enum { EnumValues = 2, ValueName = 1, ValueNumber = 2 };
    auto found = all.enums.find(enumName);
    if (found == all.enums.end())
      fail(Fault::Model, "its descriptors lack the enum '{}'", enumName);
    for (std::string_view value : wire::repeatedBytes(found->second, EnumValues)) {
      if (name.empty() || wire::bytesField(value, ValueName) == name) {
        fallback = narrowed<int64_t>({wire::integerField(value, ValueNumber)}, dtype, {1});
        return;
      }
    }
  }

  void setNumberDefault(std::string_view text) {
    Tensor own = Tensor::allocate(type == ProtoType::Float ? DType::Float32 : dtype, {1});
    parseInto(text, own, 0);
    fallback = own.dtype == dtype ? own : narrowed(widened<double>(own), dtype, {1});
  }

  DType dtype;
  Tensor fallback;
  int64_t number = 0;
  ProtoType type = ProtoType::Bytes;
  bool isRepeated = false;
};

Kernel decodeProto(const Attributes &attributes) {
  constexpr std::string_view embedded = "bytes://";
  std::string_view source = attributes.text("descriptor_source");
  const std::string &typeName = attributes.text("message_type");
  std::optional<std::string> known =
      source.empty() || source == "local://" ? knownDescriptor(typeName) : std::nullopt;
  if (!known && !source.starts_with(embedded))
    fail(Fault::Unsupported,
         "the descriptor of '{}' is in TensorFlow or in a file; put it in the graph, as a "
         "descriptor_source that starts with bytes://",
         typeName);
  if (attributes.text("message_format") != "binary" || attributes.flag("sanitize"))
    fail(Fault::Unsupported, "it reads only the binary format, and does not sanitize it");
  Descriptors all(known ? "" : source.substr(embedded.size()));
  if (known)
    all.messages["." + typeName] = *known;
  auto message = all.messages.find("." + typeName);
  if (message == all.messages.end())
    fail(Fault::Model, "its descriptors lack the message '{}'", typeName);
  const std::vector<std::string> &names = attributes.texts("field_names");
  std::vector<DType> types = attributes.dtypes("output_types");
  if (names.size() != types.size())
    fail(Fault::Model, "it has {} fields and {} types", names.size(), types.size());
  std::vector<ProtoField> fields;
  for (size_t index = 0; index < names.size(); ++index)
    fields.emplace_back(all, message->second, names[index], types[index]);

  return [fields](const Call &call) {
    std::vector results = {
        Tensor::allocate(DType::Int32, joined(call[0].shape, {{std::ssize(fields)}}))};
    for (const ProtoField &field : fields) {
      try {
        Tensor values =
            field.read(call[0].elements<std::string>(),
                       static_cast<int32_t *>(results[0].data) + results.size() - 1, fields.size());
        values.shape = joined(call[0].shape, {{values.shape[1]}});
        results.push_back(values);
      } catch (const Error &error) {
        // Here the message is data, and not a part of the model.
        fail(error.fault() == Fault::Model ? Fault::Run : error.fault(), "{}", error.what());
      }
    }
    return results;
  };
}

KernelDefs protoKernels() { return {{"DecodeProtoV2", decodeProto}}; }

const KernelFamily protoFamily(protoKernels);

} // namespace
} // namespace headrace::host
