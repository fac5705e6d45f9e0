#include "runtime/host/Tables.h"

#include "runtime/host/Table.h"

namespace headrace::host {

std::map<std::string, Tables::Contents> Tables::exportAll() const {
  std::map<std::string, Contents> all;
  for (const auto &[name, table] : tables)
    all[name] = {table->keys(), table->values()};
  return all;
}

void Tables::import(const std::string &name, const Contents &contents) {
  const Shape &shape = contents.values.shape;
  Table table(
      contents.keys.dtype, contents.values.dtype,
      Shape(shape.begin() + std::min(contents.keys.rank(), std::ssize(shape)), shape.end()));
  table.insert(contents.keys, contents.values);
  replace(name, std::move(table));
}

const Table *Tables::find(std::string_view name) const {
  auto found = tables.find(name);
  return found == tables.end() ? nullptr : found->second.get();
}

Table *Tables::edit(std::string_view name) {
  auto found = tables.find(name);
  if (found == tables.end())
    return nullptr;
  if (found->second.use_count() > 1)
    found->second = std::make_shared<Table>(*found->second);
  return found->second.get();
}

void Tables::replace(const std::string &name, Table table) {
  tables[name] = std::make_shared<Table>(std::move(table));
}

} // namespace headrace::host
