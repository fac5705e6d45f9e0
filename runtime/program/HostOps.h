#pragma once

#include "runtime/host/Host.h"
#include "runtime/program/Program.h"

namespace headrace {

inline host::Attributes fromFormat(const std::vector<std::unique_ptr<format::AttributeT>> &tables) {
  host::Attributes attributes;
  for (const auto &table : tables)
    attributes.values[table->name] = {table->integers, table->reals, table->texts};
  return attributes;
}

} // namespace headrace
