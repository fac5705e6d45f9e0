/// A vector of lists, as `tf.stack` makes one. It is a bundle whose parts are the lists, so only
/// the ops that know this may take it.
#pragma once

#include "compiler/frontend/tensorflow/ops/OpTable.h"

namespace headrace {

/// What the op `name` gives if it stacks lists or takes a vector of them apart; otherwise nothing.
/// Fails if it would do anything else to such a vector.
std::optional<Results> rewriteListVector(const TfOp &op, StringRef name);

} // namespace headrace
