// The declarations of an op's inputs, outputs and attributes, as TensorFlow writes them.

#include "runtime/host/UserOp.h"

#include <algorithm>
#include <charconv>

namespace headrace::host {
namespace {

using Kind = UserOp::Attribute::Kind;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// What is before and after the first `separator` outside quotes.
std::pair<std::string_view, std::string_view> split(std::string_view text, char separator) {
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!quote && text[at] == separator)
      return {trimmed(text.substr(0, at)), trimmed(text.substr(at + 1))};
    if (text[at] == quote)
      quote = 0;
    else if (!quote && (text[at] == '\'' || text[at] == '"'))
      quote = text[at];
  }
  return {trimmed(text), {}};
}

std::string identifier(std::string_view text) {
  if (text.empty() || !std::isalpha(static_cast<uint8_t>(text[0])) ||
      !std::ranges::all_of(text, [](uint8_t c) { return std::isalnum(c) || c == '_'; }))
    fail(Fault::Input, "expected a name, not '{}'", text);
  return std::string(text);
}

/// By NumPy's name, or by TensorFlow's as in "float" and "DT_FLOAT".
std::optional<DType> typeNamed(std::string_view text) {
  std::string name(text);
  if (text.starts_with("DT_"))
    std::ranges::transform(name.erase(0, 3), name.begin(),
                           [](uint8_t c) { return std::tolower(c); });
  return dtypeNamed(name == "float"    ? "float32"
                    : name == "double" ? "float64"
                    : name == "half"   ? "float16"
                                       : name);
}

template <typename T>
T number(std::string_view text) {
  T value{};
  auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end())
    fail(Fault::Input, "expected a number, not '{}'", text);
  return value;
}

void appendValue(Attributes::Values &values, Kind kind, std::string_view text) {
  std::optional<DType> dtype = typeNamed(text);
  bool isQuoted = text.size() >= 2 && text.front() == text.back() && text.find_first_of("'\"") == 0;
  if (kind == Kind::Text && isQuoted)
    values.texts.emplace_back(text.substr(1, text.size() - 2));
  else if (kind == Kind::Integer)
    values.integers.push_back(number<int64_t>(text));
  else if (kind == Kind::Real)
    values.reals.push_back(number<double>(text));
  else if (kind == Kind::Flag && (text == "true" || text == "false"))
    values.integers.push_back(text == "true");
  else if (kind == Kind::Type && dtype)
    values.integers.push_back(static_cast<int64_t>(*dtype));
  else
    fail(Fault::Input, "'{}' cannot be its default", text);
}

Kind kindNamed(std::string_view text) {
  // Braces list the values that are allowed: strings, or types.
  if (text == "string" || (text.starts_with('{') && text.find_first_of("'\"") != text.npos))
    return Kind::Text;
  if (text.ends_with("type") || text.starts_with('{'))
    return Kind::Type;
  for (auto [name, kind] : {std::pair{"int", Kind::Integer},
                            {"float", Kind::Real},
                            {"bool", Kind::Flag},
                            {"shape", Kind::Shape}})
    if (text == name)
      return kind;
  fail(Fault::Input, "expected string, int, float, bool, type or shape, not '{}'", text);
}

UserOp::Attribute parseAttribute(std::string_view text) {
  auto [name, rest] = split(text, ':');
  auto [kind, fallback] = split(rest, '=');
  if (kind.ends_with('>')) { // A minimum, as in "int >= 1 = 2".
    kind = split(kind, '>').first;
    fallback = split(fallback, '=').second;
  }
  bool isList = kind.starts_with("list(") && kind.ends_with(')');
  UserOp::Attribute attribute{identifier(name),
                              kindNamed(isList ? kind.substr(5, kind.size() - 6) : kind), isList};
  if (isList && attribute.kind == Kind::Shape)
    fail(Fault::Input, "a list of shapes is not supported");
  if (fallback.empty())
    return attribute;
  Attributes::Values &values = attribute.fallback.emplace();
  if (!isList) {
    appendValue(values, attribute.kind, fallback);
    return attribute;
  }
  if (!fallback.starts_with('[') || !fallback.ends_with(']'))
    fail(Fault::Input, "expected a list in brackets, not '{}'", fallback);
  for (std::string_view items = trimmed(fallback.substr(1, fallback.size() - 2)); !items.empty();
       items = split(items, ',').second)
    appendValue(values, attribute.kind, split(items, ',').first);
  return attribute;
}

/// Declares the attribute if the op's author has not.
const UserOp::Attribute &useAttribute(UserOp &op, const std::string &name, Kind kind) {
  auto found = std::ranges::find(op.attributes, name, &UserOp::Attribute::name);
  if (found == op.attributes.end())
    return op.attributes.emplace_back(UserOp::Attribute{name, kind});
  if (found->kind != kind)
    fail(Fault::Input, "the attribute '{}' is not {}", name,
         kind == Kind::Type ? "a type" : "an int");
  return *found;
}

UserOp::Port parsePort(std::string_view text, UserOp &op) {
  auto [name, type] = split(text, ':');
  UserOp::Port port{identifier(name)};
  if (auto [count, element] = split(type, '*'); !element.empty()) {
    port.count = useAttribute(op, identifier(count), Kind::Integer).name;
    port.isList = true;
    type = element;
  }
  if (std::optional<DType> literal = typeNamed(type)) {
    port.type = nameOf(*literal);
  } else {
    port.type = identifier(type);
    port.isList |= useAttribute(op, port.type, Kind::Type).isList;
  }
  return port;
}

} // namespace

UserOp UserOp::declare(std::string name, std::span<const std::string> inputs,
                       std::span<const std::string> outputs,
                       std::span<const std::string> attributes) {
  if (name.empty())
    fail(Fault::Input, "an op needs a name");
  UserOp op{std::move(name)};
  auto parseAll = [&](const char *role, std::span<const std::string> texts, auto parse) {
    for (const std::string &text : texts) {
      withContext([&] { parse(text); }, "{} '{}' of the op '{}'", role, text, op.name);
      op.declaration += fmt::format("{} {}\n", role, text);
    }
  };
  parseAll("attribute", attributes,
           [&](auto &text) { op.attributes.push_back(parseAttribute(text)); });
  parseAll("input", inputs, [&](auto &text) { op.inputs.push_back(parsePort(text, op)); });
  parseAll("output", outputs, [&](auto &text) { op.outputs.push_back(parsePort(text, op)); });
  return op;
}

} // namespace headrace::host
