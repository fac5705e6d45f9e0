/// The LevelDB table format, in which a checkpoint keeps its index.
#pragma once

#include <functional>
#include <span>
#include <string>

namespace headrace::checkpoint {

using RowVisitor = std::function<void(std::string_view key, std::string_view value)>;

/// Visits the rows of the table `file` in the order of their keys, checking every block's CRC.
/// A key and its value last only as long as the visit.
void forEachRow(std::string_view file, const RowVisitor &visit);

/// A key and its value.
using Row = std::pair<std::string, std::string>;

/// The table of `rows`, which are sorted by key.
std::string encodeTable(std::span<const Row> rows);

} // namespace headrace::checkpoint
