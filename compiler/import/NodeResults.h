#pragma once

#include "compiler/formats/Graph.h"

namespace headrace {

struct NodeResult {
  std::string_view port; ///< What a function's edges call it; the results of a list share one.
  DType dtype;
};

/// What a node gives, by the op table or by the function that it calls.
std::vector<NodeResult> resultsOf(const formats::Node &node, const formats::Graph &graph);

/// Which of its node's `results` an edge names.
int64_t indexOf(const formats::Edge &edge, const std::vector<NodeResult> &results);

} // namespace headrace
