/// The function that a signature becomes, and what its code assumes of the inputs.
#pragma once

#include "compiler/ir/Precompiled.h"

namespace headrace {

constexpr StringLiteral entryName = "main";

/// On the module, an `InputPattern` for each of the signature's inputs.
constexpr StringLiteral inputsAttr = "hr.inputs";
/// On a module whose code must serve every rank that the sizes of its inputs can lead to.
constexpr StringLiteral anyRankAttr = "hr.any_rank";
/// On a function, what `outputsOfVaryingRank` gives.
constexpr StringLiteral varyingRanksAttr = "hr.varying_ranks";
/// On a function whose guards guess a rank, or that sizes which might broadcast are equal.
constexpr StringLiteral speculatedAttr = "hr.speculated";
/// On a function whose calls can be batched; and on any other, why that was not proved.
constexpr StringLiteral independentRowsAttr = "hr.independent_rows",
                        rowsReasonAttr = "hr.rows_reason";

/// What a call's input must be like for the code to serve it.
struct InputPattern {
  bool isAbsent = false;   ///< The call leaves it out, so it has its default.
  Shape shape;             ///< With `unknownSize` for each size that may vary.
  DenseElementsAttr value; ///< Null if any will do.

  std::unique_ptr<format::InputPatternT> toFormat() const;
};

/// Empty for IR that was written by hand.
SmallVector<InputPattern> inputPatternsOf(ModuleOp module);
void setInputPatterns(ModuleOp module, ArrayRef<InputPattern> patterns);

/// The outputs whose rank differs from call to call. Each is returned with its highest rank, by way
/// of leading sizes of 1. After all outputs, the function returns for each of these an empty tensor
/// of the shape [rank, 0], which needs no kernel and which passes treat like any other.
ArrayRef<int64_t> outputsOfVaryingRank(func::FuncOp function);

} // namespace headrace
