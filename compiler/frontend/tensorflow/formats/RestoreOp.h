#pragma once

#include "compiler/graphdef/Graph.h"

namespace headrace::formats {

/// Where in a checkpoint a variable's value is.
struct SavedValue {
  std::string key;
  std::string slice;       ///< As in RestoreV2's `shape_and_slices`.
  bool isReshaped = false; ///< The variable's own shape replaces the saved one.
};

/// By the name of a variable's node in the main graph.
using SavedValues = std::map<std::string, SavedValue, std::less<>>;

bool isVariable(const Node &node);

/// The function that `node` calls with all of its inputs; null if it is no call.
const Function *calleeOf(const Node &node, const Graph &graph);

/// Traces the first result of each main-graph node that has no inputs, through calls and copies.
/// Maps the node that really computes it to the name of the node in the main graph.
std::map<const Node *, std::string> traceCreators(const Graph &graph);

/// The nodes of the main graph that running `targets` needs. Names that it lacks are passed over.
std::vector<const Node *> nodesNeededBy(const Graph &graph, std::span<const std::string> targets);

struct RestoredTable {
  SavedValue keys, values;
  /// A dense table is saved as its buckets. These are the keys of those that hold no entry.
  std::vector<Tensor> vacantKeys;
  Shape valueShape; ///< Of a dense table.
};

struct Restored {
  SavedValues variables;
  /// Each mutable table, by its label.
  std::map<std::string, RestoredTable> tables;
};

/// Finds what the node `restoreOp` would assign to each variable and table, without running it.
/// Each assignment's target is traced back to a variable or a table, and its value to a RestoreV2.
Restored traceRestoreOp(const Graph &graph, std::string_view restoreOp);

/// By a RestoreV2 node and the number of its result.
using RestoredShapes = std::map<std::pair<const Node *, int64_t>, PartialShape>;

/// The declared shapes of the variables that any part of the graph assigns restored values to.
RestoredShapes traceRestoredShapes(const Graph &graph);

} // namespace headrace::formats
