#pragma once

#include "compiler/dialect/Hr.h"

#include "TfDeviceDialect.h.inc"
#include "TfTypeDialect.h.inc"

#include "TfDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "TfAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "TfTypes.h.inc"
#define GET_OP_CLASSES
#include "TfOps.h.inc"

namespace headrace::tf {

/// On an op that is to run on the host; and on its primitives, `hr::hostReasonAttr` says why.
constexpr llvm::StringLiteral outsideCompilationAttr = "_xla_outside_compilation";

/// Every op's location names the node that it came from, and that node's op.
Location nodeLocation(MLIRContext *context, StringRef node, StringRef op);

/// Both are empty for a location of another form.
StringRef nodeOf(Location location);
StringRef originOf(Location location);

/// "AddV2" for "tf.AddV2", and empty for an op of another dialect.
StringRef nameOf(Operation *op);

} // namespace headrace::tf
