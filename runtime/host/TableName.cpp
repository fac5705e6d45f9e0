#include "runtime/host/TableName.h"

#include "runtime/core/Error.h"
#include "runtime/core/Text.h"
#include "runtime/host/NumberText.h"

namespace headrace::host {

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
