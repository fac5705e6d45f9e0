/// For an op that is defined as other ops of the table.
#pragma once

#include "compiler/frontend/tensorflow/ops/OpTable.h"

namespace headrace {

/// What the op `name` gives for those operands and attributes, as a part of `op`'s rewrite.
Results rewriteAs(const TfOp &op, StringRef name, ArrayRef<Array> operands,
                  ArrayRef<NamedAttribute> attributes = {});

NamedAttribute flagSetting(const TfOp &op, StringRef name, bool value);
NamedAttribute typeSetting(const TfOp &op, StringRef name, DType value);
/// Those of `op`'s attributes, or their defaults.
SmallVector<NamedAttribute> settingsNamed(const TfOp &op, ArrayRef<StringRef> names);

} // namespace headrace
