// Handles, reads and assignments. Most rows have no rewrite, since `decompose-updates` turns them
// into the first three.

#include "compiler/frontend/tensorflow/flatten/VariableOps.h"
#include "compiler/frontend/tensorflow/ops/Bundles.h"
#include "compiler/frontend/tensorflow/ops/OpTable.h"

namespace headrace {
namespace {

/// The shape that every value of the variable is taken to have.
Shape shapeOfVariable(const TfOp &op) {
  PartialShape declared = op.partialShape("shape");
  auto saved = op.source()->getAttrOfType<TypeAttr>(savedTypeAttr);
  if (!saved)
    return declared.value_or(Shape());
  Shape shape = cast<ShapedType>(saved.getValue()).getShape().vec();
  for (auto [axis, size] : llvm::enumerate(shape))
    if (!declared || (declared->size() == shape.size() && (*declared)[axis] == unknownSize))
      size = unknownSize;
  return shape;
}

Array handle(const TfOp &op) {
  Attribute name = op.source()->getAttr(variableAttr);
  if (!name)
    return makeBundle(op.builder(), absentKind);
  if (!isIn(op.dtype("dtype"), Values))
    fail(Fault::Unsupported, "a variable cannot hold {}", nameOf(op.dtype("dtype")));
  Type type = tensorTypeOf(op.dtype("dtype"), shapeOfVariable(op), op.builder().context());
  return makeBundle(op.builder(), variableKind, {},
                    op.builder().raw().getArrayAttr({name, TypeAttr::get(type)}));
}

std::pair<StringRef, ShapedType> variableOf(const TfOp &op) {
  hr::BundleOp bundle = bundleOf(op[0].value(), variableKind);
  if (!bundle)
    fail(Fault::Model, "its input is not a variable");
  auto detail = cast<ArrayAttr>(bundle.getDetailAttr());
  return {cast<StringAttr>(detail[0]), cast<ShapedType>(cast<TypeAttr>(detail[1]).getValue())};
}

Array read(const TfOp &op) {
  auto [name, type] = variableOf(op);
  Shape shape = type.getShape().vec();
  std::ranges::replace(shape, ShapedType::kDynamic, unknownSize);
  return readVariable(op.builder(), name, dtypeOf(type), shape);
}

Results assign(const TfOp &op) {
  auto [name, type] = variableOf(op);
  Array value = op[1];
  if (value.dtype() != dtypeOf(type))
    fail(Fault::Model, "it assigns {} to a variable of {}", nameOf(value.dtype()),
         nameOf(dtypeOf(type)));
  // Every signature is compiled for the variable's declared shape.
  requireRank(value, type.getRank(), "the variable's new value");
  Sizes shape = value.shape();
  for (auto [size, declared] : llvm::zip(shape, type.getShape()))
    size = ShapedType::isStatic(declared) ? Size(declared) : size;
  value = requireShape(value, shape, "the variable's new value");
  OpBuilder &ops = op.builder().raw();
  auto write =
      hr::WriteVariableOp::create(ops, op.builder().currentLocation(), name, value.value());
  if (!type.hasStaticShape())
    write->setAttr(hr::resizesAttr, ops.getUnitAttr());
  return {};
}

/// What `decompose-updates` leaves of an assignment with `validate_shape`. A third operand says
/// whether the variable has a value yet.
Results requireSameShape(const TfOp &op) {
  Array before = op[0], after = op[1];
  if (isAbsent(before.value()))
    return {};
  GraphBuilder &builder = op.builder();
  Size hasValue = op.operandCount() > 2 ? builder.readSizes(op[2].value()).front() : 1;
  builder.require(format::Relation::Equal, hasValue * after.rank(), hasValue * before.rank(),
                  "the variable's new value has rank {0}; expected {1}");
  for (auto [size, old] : llvm::zip(after.shape(), before.shape()))
    builder.require(format::Relation::Equal, hasValue * size, hasValue * old,
                    "the variable's new value has the size {0} where its old one has {1}; that "
                    "needs validate_shape=False");
  return {};
}

/// Gives the count before the step.
Results countUp(const TfOp &op) {
  requireType(op[0], SignedInts);
  Array count = requireShape(op[0], {}, "the counter");
  Array hasRoom =
      convert(count, DType::Int64) < sizeScalar(op.builder(), DType::Int64, op.integer("limit"));
  requireAll(hasRoom, "the counter has reached its limit, at {0}", count);
  return {count, select(hasRoom, count + 1, count)};
}

/// What `decompose-updates` starts a temporary variable as.
Array temporaryValue(const TfOp &op) {
  PartialShape shape = op.partialShape("shape");
  if (!shape || llvm::is_contained(*shape, unknownSize))
    fail(Fault::Model, "its shape must have every size");
  return zeros(op.builder(), op.dtype("dtype"), Sizes(ArrayRef(*shape)));
}

/// A call that writes holds all of the state, so a mutex has nothing to guard.
Array lockToken(const TfOp &op) { return stringScalar(op.builder(), ""); }

OpDefs variableOps() {
  std::vector<Default> anyShape = {{"shape", formats::Attribute{PartialShape()}}};
  return {
      {"VarHandleOp", "-> resource:resource", handle, anyShape},
      {"ReadVariableOp", "resource^ -> value:dtype", read, {}, Effect::Reads},
      {"AssignVariableOp", "resource&, value ->", assign, {}, Effect::Writes},
      {"Variable", "-> ref:dtype", handle, anyShape},
      {"VariableV2", "-> ref:dtype", handle, anyShape},
      {"Assign", "ref&, value, has_value* -> output_ref&:T", requireSameShape, {}, Effect::Writes},
      {"VarIsInitializedOp", "resource^ -> is_initialized:bool", nullptr, {}, Effect::Reads},
      {"IsVariableInitialized", "ref^ -> is_initialized:bool", nullptr, {}, Effect::Reads},
      {"DestroyResourceOp", "resource& ->", nullptr, {}, Effect::Writes},
      {"DisableCopyOnRead", "resource^ ->", nullptr, {}, Effect::Reads},
      {"CountUpTo", "ref& -> output:T", countUp, {}, Effect::Writes},
      {"ResourceCountUpTo", "resource& -> output:T", countUp, {}, Effect::Writes},
      {"TemporaryVariable", "-> ref:dtype", temporaryValue, {}, Effect::Writes},
      {"DestroyTemporaryVariable",
       "ref -> value:T",
       [](const TfOp &op) { return op[0]; },
       {},
       Effect::Writes},
      {"MutexV2", "-> resource:resource", lockToken},
      {"MutexLock", "mutex -> mutex_lock:variant", lockToken},
      {"ConsumeMutexLock", "mutex_lock ->", [](const TfOp &) { return Results(); }},
      {"VariableShape",
       "input^ -> output:out_type",
       [](const TfOp &op) { return sizeVector(op.builder(), op.dtype("out_type"), op[0].shape()); },
       {{"out_type", DType::Int32}},
       Effect::Reads},
  };
}

const OpFamily variableFamily(Tier::Elementwise, variableOps);

} // namespace
} // namespace headrace
