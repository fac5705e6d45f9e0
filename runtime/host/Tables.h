#pragma once

#include "runtime/core/TableSpec.h"
#include "runtime/host/UserResources.h"

#include <filesystem>
#include <map>

namespace headrace {
class ModelFolder;
} // namespace headrace

namespace headrace::host {

class Table;

/// A model's lookup tables, by their handles.
///
/// Whoever changes them holds the model's state exclusively. A copy is independent, except that it
/// shares the resources of users' ops.
class Tables {
public:
  struct Contents {
    Tensor keys, values; ///< Row i of `values` belongs to key i.
  };

  /// A whole table, outside the state.
  struct Record {
    TableSpec spec;
    Tensor keys, values;
  };

  /// Every table that exists.
  std::map<std::string, Record> exportAll() const;
  /// Creates a table, or replaces all that it holds.
  void import(const Record &record);

  /// Null for a table that was never written.
  const Table *find(std::string_view handle) const;
  /// As `find`, for a caller that changes the table.
  Table *edit(std::string_view handle);
  void replace(Table table);

  /// The model's folder, outside which no vocabulary file is read. If it is null, none is.
  std::shared_ptr<const ModelFolder> folder;
  /// Where the caller lets the model write checkpoints; or empty.
  std::filesystem::path checkpointFolder;
  /// Where the caller lets the model read files and write summaries; or empty.
  std::filesystem::path filesFolder;
  std::shared_ptr<UserResources> resources = std::make_shared<UserResources>();

private:
  /// Copies share a table until one of them changes it.
  std::map<std::string, std::shared_ptr<Table>, std::less<>> tables;
};

} // namespace headrace::host
