#pragma once

#include "runtime/core/Tensor.h"

#include <map>

namespace headrace::host {

class Table;

/// A model's lookup tables. In a Program, a table's handle is its name, as a string.
///
/// Whoever changes them holds the model's state exclusively. A copy is independent.
class Tables {
public:
  struct Contents {
    Tensor keys, values; ///< Row i of `values` belongs to key i.
  };

  /// Every table that exists.
  std::map<std::string, Contents> exportAll() const;
  /// Creates a table, or replaces all that it holds.
  void import(const std::string &name, const Contents &contents);

private:
  std::map<std::string, std::shared_ptr<Table>, std::less<>> tables;
};

} // namespace headrace::host
