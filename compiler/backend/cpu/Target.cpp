#include "compiler/backend/cpu/Target.h"

#include "compiler/ir/Hr.h"

namespace headrace {
namespace {

constexpr StringLiteral cpuAttr = "hr.cpu", isaAttr = "hr.isa", emittedAttr = "hr.emitted_isa",
                        l2Attr = "hr.l2_bytes";

} // namespace

Target Target::of(Operation *op) {
  while (op->getParentOp())
    op = op->getParentOp();
  auto setIn = [&](StringRef attribute, const InstructionSet *otherwise) {
    auto name = op->getAttrOfType<StringAttr>(attribute);
    const InstructionSet *set = name ? instructionSetNamed(name.getValue().lower()) : nullptr;
    return set ? set : otherwise;
  };
  Target target(*setIn(isaAttr, instructionSetNamed("avx2")));
  target.emitted = setIn(emittedAttr, target.instructions);
  if (auto cpu = op->getAttrOfType<StringAttr>(cpuAttr))
    target.cpu = cpu.str();
  if (auto l2Bytes = op->getAttrOfType<IntegerAttr>(l2Attr))
    target.l2Bytes = l2Bytes.getInt();
  return target;
}

void Target::attachTo(Operation *module) const {
  mlir::Builder attributes(module->getContext());
  module->setAttr(cpuAttr, attributes.getStringAttr(cpu));
  module->setAttr(isaAttr, attributes.getStringAttr(instructions->name));
  if (emitted != instructions)
    module->setAttr(emittedAttr, attributes.getStringAttr(emitted->name));
  module->setAttr(l2Attr, attributes.getI64IntegerAttr(l2Bytes));
}

} // namespace headrace
