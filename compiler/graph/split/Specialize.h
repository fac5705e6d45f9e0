#pragma once

#include "compiler/Passes.h"
#include "runtime/program/Guards.h"

namespace headrace {

/// On a function whose guards guess that sizes which might broadcast are equal.
constexpr StringLiteral speculatedAttr = "hr.speculated";

/// How much of a value must be known to compile the ops that use it.
enum class Constraint : uint8_t { Rank, Shape, Value };

/// The constraints that the ops in `block` put on the values that they use, directly or through
/// other ops there. A value that is absent needs only a rank.
DenseMap<Value, Constraint> constraintsOf(Block &block);

/// Gives the function's arguments `shapes`; and with `onValues`, makes a constant of each small one
/// whose value is both needed and known. Returns the patterns that a call must then match.
std::vector<std::unique_ptr<format::InputPatternT>> specialize(func::FuncOp function,
                                                               std::span<const Input> inputs,
                                                               std::span<const Shape> shapes,
                                                               bool onValues);

} // namespace headrace
