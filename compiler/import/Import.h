#pragma once

#include "compiler/dialect/Tf.h"
#include "compiler/formats/SourceModel.h"
#include "runtime/model/Model.h"

namespace headrace {

/// The function that a signature becomes.
constexpr StringLiteral entryName = "main";

/// The ops that `signature` needs, in the `tf` dialect, with an argument of unknown rank for each
/// input. One that is not `fed` has its default, and its argument is unused. Large constants are
/// weights.
OwningOpRef<ModuleOp> importSignature(const formats::SourceModel &model, const Signature &signature,
                                      ArrayRef<bool> fed,
                                      const std::set<std::string> &mutableVariables,
                                      MLIRContext &context);

} // namespace headrace
