#include "compiler/dialect/Tf.h"

#include "compiler/ops/OpTable.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "TfDeviceDialect.cpp.inc"
#include "TfDialect.cpp.inc"
#include "TfTypeDialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "TfAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "TfTypes.cpp.inc"
#define GET_OP_CLASSES
#include "TfOps.cpp.inc"

namespace headrace::tf {
namespace {

/// Lets upstream's CSE and DCE work on ops that are not registered.
struct TableEffects : MemoryEffectOpInterface::FallbackModel<TableEffects> {
  static bool classof(Operation *) { return true; }

  void getEffects(Operation *op, SmallVectorImpl<MemoryEffects::EffectInstance> &effects) const {
    const OpDef *definition = findOp(tf::nameOf(op));
    if (definition && definition->effect == Effect::None)
      return;
    effects.emplace_back(MemoryEffects::Read::get());
    if (!definition || definition->effect == Effect::Writes)
      effects.emplace_back(MemoryEffects::Write::get());
  }
};

} // namespace

void TfDialect::initialize() {
  addOperations<YieldOp, IfRegionOp, CaseRegionOp, WhileRegionOp>();
  allowUnknownOperations();
}

void *TfDialect::getRegisteredInterfaceForOp(TypeID interfaceID, OperationName opName) {
  static TableEffects effects;
  return interfaceID == TypeID::get<MemoryEffectOpInterface>() ? &effects : nullptr;
}

void TfTypeDialect::initialize() {
  addTypes<StringType, ResourceType, VariantType>();
  addAttributes<ShapeAttr>();
}

void TfDeviceDialect::initialize() { addOperations<ClusterOp, ClusterFuncOp, ReturnOp>(); }

Attribute ShapeAttr::parse(AsmParser &parser, Type) {
  SmallVector<int64_t> sizes;
  if (parser.parseLess())
    return {};
  bool ranked = failed(parser.parseOptionalStar());
  if ((ranked &&
       parser.parseDimensionList(sizes, /*allowDynamic=*/true, /*withTrailingX=*/false)) ||
      parser.parseGreater())
    return {};
  return get(parser.getContext(), sizes, ranked);
}

void ShapeAttr::print(AsmPrinter &printer) const {
  printer << (getRanked() ? "<" : "<*");
  printer.printDimensionList(getSizes());
  printer << ">";
}

Location nodeLocation(MLIRContext *context, StringRef node, StringRef op) {
  return NameLoc::get(StringAttr::get(context, node), NameLoc::get(StringAttr::get(context, op)));
}

StringRef nodeOf(Location location) {
  auto name = location->findInstanceOf<NameLoc>();
  return name ? name.getName().getValue() : "";
}

StringRef originOf(Location location) {
  auto name = location->findInstanceOf<NameLoc>();
  return name ? nodeOf(name.getChildLoc()) : "";
}

StringRef nameOf(Operation *op) {
  StringRef name = op->getName().getStringRef();
  return name.consume_front("tf.") ? name : "";
}

} // namespace headrace::tf
