#include "compiler/frontend/tensorflow/ops/Composing.h"

namespace headrace {

Results rewriteAs(const TfOp &op, StringRef name, ArrayRef<Array> operands,
                  ArrayRef<NamedAttribute> attributes) {
  // A rewrite may look at the function around its op, so this one stands beside `op` meanwhile.
  OpBuilder beside(op.source());
  OwningOpRef<Operation *> node(
      beside.create(op.source()->getLoc(), beside.getStringAttr("tf." + name), {}, {}, attributes));
  SmallVector<Value> inputs =
      llvm::map_to_vector(operands, [](const Array &x) { return x.value(); });
  const OpDef &definition = *findOp(name);
  return definition.rewrite(TfOp(node.get(), inputs, definition, op.builder()));
}

NamedAttribute flagSetting(const TfOp &op, StringRef name, bool value) {
  return {name, op.builder().raw().getBoolAttr(value)};
}

NamedAttribute typeSetting(const TfOp &op, StringRef name, DType value) {
  return {name, TypeAttr::get(typeOf(value, op.builder().context()))};
}

SmallVector<NamedAttribute> settingsNamed(const TfOp &op, ArrayRef<StringRef> names) {
  return llvm::map_to_vector(
      names, [&](StringRef name) { return NamedAttribute(name, op.attribute(name)); });
}

} // namespace headrace
