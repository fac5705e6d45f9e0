#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

namespace headrace::cli {

/// A report of the C API, with its keys in the library's order.
using Report = nlohmann::ordered_json;

void printJson(const Report &report);

/// Each gives the printable form of a report's value, or "?" for null.
std::string textOf(const Report &value);
std::string shapeOf(const Report &shape);
std::string sizeOf(const Report &bytes);

/// "a, b, c and 4 more"
std::string listOf(const Report &names, size_t mostShown = 3);

void printMeshes(const Report &meshes);

/// Indented rows with aligned columns.
class Table {
public:
  /// `alignments` has '<' or '>' for each column.
  explicit Table(std::string alignments) : alignments(std::move(alignments)) {}

  void add(std::vector<std::string> row) { rows.push_back(std::move(row)); }

  /// Prints nothing, not even the title, if there are no rows.
  void print(std::string_view title = {}) const;

private:
  std::string alignments;
  std::vector<std::vector<std::string>> rows;
};

} // namespace headrace::cli
