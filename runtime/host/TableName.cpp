#include "runtime/host/TableName.h"

#include "runtime/core/Error.h"
#include "runtime/host/NumberText.h"

namespace headrace::host {
namespace {

std::string_view takeUntil(std::string_view &text, char end) {
  std::string_view front = text.substr(0, text.find(end));
  text.remove_prefix(std::min(front.size() + 1, text.size()));
  return front;
}

} // namespace

std::string TableName::text() const {
  return fmt::format("{} {} {} [{}] {}", isMutable ? "mutable" : "static", nameOf(keyType),
                     nameOf(valueType), fmt::join(valueShape, ","), label);
}

TableName TableName::parse(std::string_view text) {
  std::string_view rest = text;
  TableName name;
  name.isMutable = takeUntil(rest, ' ') == "mutable";
  name.keyType = dtypeNamed(takeUntil(rest, ' ')).value_or(name.keyType);
  name.valueType = dtypeNamed(takeUntil(rest, ' ')).value_or(name.valueType);
  takeUntil(rest, '[');
  for (std::string_view sizes = takeUntil(rest, ']'); !sizes.empty();)
    name.valueShape.push_back(parseNumber<int64_t>(takeUntil(sizes, ',')).value_or(0));
  takeUntil(rest, ' ');
  name.label = rest;
  if (name.text() != text)
    fail(Fault::Run, "its input is not the handle of a table");
  return name;
}

} // namespace headrace::host
