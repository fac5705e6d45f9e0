/// Variables in the `tf` dialect, once `decompose-updates` has run: a handle is the result of a
/// VarHandleOp, and only ReadVariableOp and AssignVariableOp use it.
#pragma once

#include "compiler/frontend/tensorflow/Passes.h"

namespace headrace {

/// On a handle's op: the variable's name. A variable without one is local, and lives only as long
/// as its block runs.
constexpr StringLiteral variableAttr = "hr.variable";
/// On a handle's op: the type of the variable's value in the checkpoint.
constexpr StringLiteral savedTypeAttr = "hr.saved_type";
/// On a handle's op: the variable has a declared type but no saved value, as in a GraphDef.
constexpr StringLiteral startsEmptyAttr = "hr.starts_empty";
/// On a handle's op: another signature or the user may change the variable, so it is not frozen.
constexpr StringLiteral mutableAttr = "hr.mutable";
/// On a local variable's handle: no read needs to check that the variable has a value.
constexpr StringLiteral assignedFirstAttr = "assigned_first";
/// On an XlaCallModule: for each result, the number of the operand that it is; or else -1.
constexpr StringLiteral forwardedAttr = "_forwarded";

inline bool isHandle(Operation *op) {
  StringRef name = op ? tf::nameOf(op) : "";
  return name == "VarHandleOp" || name == "VariableV2" || name == "Variable";
}
inline bool isRead(Operation *op) { return tf::nameOf(op) == "ReadVariableOp"; }
inline bool isAssignment(Operation *op) { return tf::nameOf(op) == "AssignVariableOp"; }

/// The type of a value of which nothing is known yet.
inline Type anyValueType(MLIRContext *context) {
  return UnrankedTensorType::get(tf::VariantType::get(context, {}));
}

inline Operation *createNode(OpBuilder &builder, Location location, StringRef op,
                             ValueRange operands, TypeRange results = {},
                             ArrayRef<NamedAttribute> attributes = {}) {
  return builder.create(location, builder.getStringAttr("tf." + op), operands, results, attributes);
}

inline Value createRead(OpBuilder &builder, Location location, Value handle) {
  return createNode(builder, location, "ReadVariableOp", handle, anyValueType(builder.getContext()))
      ->getResult(0);
}

inline void createAssignment(OpBuilder &builder, Location location, Value handle, Value value) {
  createNode(builder, location, "AssignVariableOp", {handle, value});
}

/// What a local variable holds until it is assigned.
inline Value createAbsent(OpBuilder &builder, Location location) {
  return createNode(builder, location, "FakeParam", {}, anyValueType(builder.getContext()))
      ->getResult(0);
}

} // namespace headrace
