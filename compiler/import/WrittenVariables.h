#pragma once

#include "compiler/import/Prune.h"

namespace headrace {

/// The saved variables that a call of `signature`, which needs `pruned`, may change.
std::set<std::string> findWrittenVariables(const formats::SourceModel &model,
                                           const Signature &signature, const PrunedGraph &pruned);

} // namespace headrace
