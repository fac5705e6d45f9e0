#include "compiler/formats/TextFormat.h"

#include "compiler/formats/Graph.h"
#include "compiler/formats/TextScanner.h"

#include <fmt/core.h>
#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <charconv>
#include <limits>

namespace headrace::formats {
namespace {

/// As in protobuf's own parsers.
constexpr int maxDepth = 100;

/// Decimal, hexadecimal or octal, as in C.
std::optional<uint64_t> parseMagnitude(std::string_view word) {
  int base = word.starts_with('0') ? 8 : 10;
  if (word.starts_with("0x") || word.starts_with("0X")) {
    base = 16;
    word.remove_prefix(2);
  }
  uint64_t value = 0;
  auto [end, error] = std::from_chars(word.begin(), word.end(), value, base);
  if (error != std::errc() || end != word.end())
    return std::nullopt;
  return value;
}

/// Also "inf", "infinity" and "nan" in any case, and a trailing 'f'.
std::optional<double> parseReal(std::string_view word) {
  double value = 0;
  auto [end, error] = std::from_chars(word.begin(), word.end(), value);
  std::string_view suffix(end, word.end());
  if (error == std::errc::invalid_argument || !(suffix.empty() || suffix == "f" || suffix == "F"))
    return std::nullopt;
  if (error == std::errc::result_out_of_range) {
    bool isTiny = word.find('-') != std::string_view::npos;
    return isTiny ? 0 : std::numeric_limits<double>::infinity();
  }
  return value;
}

/// In these methods a null `field` is one that the schema lacks.
class Transcoder {
public:
  explicit Transcoder(std::string_view text) : scanner(text) {}

  std::string transcode(MessageSchema schema) {
    std::string wire;
    protozero::pbf_writer writer(wire);
    while (!scanner.atEnd())
      copyField(schema, writer);
    return wire;
  }

private:
  void copyField(MessageSchema schema, protozero::pbf_writer &writer) {
    const FieldSchema *field = takeFieldName(schema);
    bool hasColon = scanner.accept(':');
    if (!hasColon && !atMessage() && !scanner.at('['))
      scanner.reject("expected ':' or '{'");
    if (!scanner.accept('[')) {
      copyValue(field, writer);
    } else if (!scanner.accept(']')) {
      do
        copyValue(field, writer);
      while (scanner.accept(','));
      scanner.expect(']');
    }
    if (!scanner.accept(','))
      scanner.accept(';');
  }

  const FieldSchema *takeFieldName(MessageSchema schema) {
    std::string name;
    // An extension, or the type of an Any's contents.
    if (scanner.accept('[')) {
      do
        name.append(name.empty() ? "" : "/").append(scanner.takeWord("the name of a type"));
      while (scanner.accept('/') || scanner.accept('-'));
      scanner.expect(']');
    } else {
      name = scanner.takeWord("a field's name");
    }
    auto found = std::ranges::find(schema, name, &FieldSchema::name);
    return found == schema.end() ? nullptr : &*found;
  }

  bool atMessage() const { return scanner.at('{') || scanner.at('<'); }

  void copyValue(const FieldSchema *field, protozero::pbf_writer &writer) {
    if (!field)
      return skipValue();
    switch (field->kind) {
    case FieldKind::Message:
      // A nested pbf_writer would drop an empty message, and `dim {}` is a size of zero.
      return writer.add_message(field->number, takeMessage(field->fields));
    case FieldKind::Bytes:
      return writer.add_bytes(field->number, scanner.takeString());
    case FieldKind::Integer:
      return writer.add_uint64(field->number, takeInteger());
    case FieldKind::Bool:
      return writer.add_bool(field->number, takeBool());
    case FieldKind::Float:
      return writer.add_float(field->number, static_cast<float>(takeReal()));
    case FieldKind::Double:
      return writer.add_double(field->number, takeReal());
    case FieldKind::DataType:
      return writer.add_uint64(field->number, takeDataType());
    }
  }

  void skipValue() {
    if (atMessage()) {
      takeMessage({});
    } else if (scanner.atString()) {
      scanner.takeString();
    } else {
      scanner.accept('-');
      scanner.takeWord("a value");
    }
  }

  std::string takeMessage(MessageSchema schema) {
    if (++depth > maxDepth)
      scanner.reject(fmt::format("messages are nested more than {} deep", maxDepth));
    char closing = scanner.at('<') ? '>' : '}';
    scanner.expect(closing == '>' ? '<' : '{');
    std::string wire;
    protozero::pbf_writer writer(wire);
    while (!scanner.atEnd() && !scanner.at(closing))
      copyField(schema, writer);
    scanner.expect(closing);
    --depth;
    return wire;
  }

  /// In two's complement, as the wire format has both signed and unsigned integers.
  uint64_t takeInteger() {
    bool negative = scanner.accept('-');
    std::string_view word = scanner.takeWord("an integer");
    std::optional<uint64_t> magnitude = parseMagnitude(word);
    if (!magnitude || (negative && *magnitude > uint64_t{1} << 63))
      scanner.reject(fmt::format("'{}' is not a 64-bit integer", word));
    return negative ? -*magnitude : *magnitude;
  }

  double takeReal() {
    bool negative = scanner.accept('-');
    std::string_view word = scanner.takeWord("a number");
    std::optional<double> magnitude = parseReal(word);
    if (!magnitude)
      scanner.reject(fmt::format("'{}' is not a number", word));
    return negative ? -*magnitude : *magnitude;
  }

  bool takeBool() {
    std::string_view word = scanner.takeWord("true or false");
    if (word == "true" || word == "True" || word == "t" || word == "1")
      return true;
    if (word == "false" || word == "False" || word == "f" || word == "0")
      return false;
    scanner.reject(fmt::format("'{}' is neither true nor false", word));
  }

  uint64_t takeDataType() {
    std::string_view word = scanner.takeWord("an element type");
    if (std::optional<TypeCode> type = TypeCode::fromEnumName(word))
      return type->code;
    if (std::optional<uint64_t> number = parseMagnitude(word))
      return *number;
    scanner.reject(fmt::format("'{}' is not an element type", word));
  }

  TextScanner scanner;
  int depth = 0;
};

} // namespace

std::string textToWire(std::string_view text, MessageSchema schema) {
  return Transcoder(text).transcode(schema);
}

} // namespace headrace::formats
