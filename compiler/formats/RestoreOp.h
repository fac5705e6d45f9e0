#pragma once

#include "compiler/formats/Graph.h"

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

/// Finds what running the node `restoreOp` would assign to each variable, without running it: every
/// assignment is followed back to a variable on one side and to a RestoreV2 on the other.
SavedValues traceRestoreOp(const Graph &graph, std::string_view restoreOp);

} // namespace headrace::formats
