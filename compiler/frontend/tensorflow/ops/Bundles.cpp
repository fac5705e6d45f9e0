#include "compiler/frontend/tensorflow/ops/Arranging.h"
#include "compiler/frontend/tensorflow/ops/List.h"
#include "compiler/frontend/tensorflow/split/ControlFlowBuilder.h"

namespace headrace {
namespace {

SmallVector<Array> partsOfOptional(const Array &x) {
  if (isAbsent(x.value()))
    return {scalar(x.builder(), DType::Bool, 0)};
  if (!bundleOf(x.value(), optionalKind))
    fail(Fault::Model, "its input is not an optional");
  return partsOf(x);
}

Array makeOptional(const TfOp &op) {
  SmallVector<Array> parts = {scalar(op.builder(), DType::Bool, op.operandCount() > 0)};
  for (size_t index = 0; index < op.operandCount(); ++index)
    parts.push_back(op[index]);
  return makeBundle(op.builder(), optionalKind, parts);
}

Results optionalValues(const TfOp &op) {
  SmallVector<Array> parts = partsOfOptional(op[0]);
  requireAll(parts.front(), "the optional has no value");
  parts.erase(parts.begin());
  parts.resize(op.resultCount(), makeBundle(op.builder(), absentKind));
  SmallVector<PartialShape> shapes = op.partialShapes("output_shapes");
  for (auto [part, declared] : llvm::zip(parts, shapes))
    if (isIn(part.dtype(), Values))
      requirePartialShape(part, declared, "the optional's value");
  return parts;
}

OpDefs optionalOps() {
  return {
      {"FakeParam", "-> output:dtype",
       [](const TfOp &op) { return makeBundle(op.builder(), absentKind); }},
      {"OptionalNone", "-> optional:variant", makeOptional},
      {"OptionalFromValue", "components* -> optional:variant", makeOptional},
      {"OptionalHasValue", "optional -> has_value:bool",
       [](const TfOp &op) { return partsOfOptional(op[0]).front(); }},
      {"OptionalGetValue", "optional -> components:output_types", optionalValues},
  };
}

const OpFamily optionalFamily(Tier::Elementwise, optionalOps);

} // namespace

Array makeBundle(GraphBuilder &builder, StringRef kind, ArrayRef<Array> parts, Attribute detail) {
  Type type = tensorTypeOf(DType::Variant, Shape(), builder.context());
  return {builder,
          hr::BundleOp::create(builder.raw(), builder.currentLocation(), type, kind,
                               llvm::map_to_vector(parts, [](const Array &x) { return x.value(); }),
                               detail)};
}

hr::BundleOp bundleOf(Value value, StringRef kind) {
  auto op = value.getDefiningOp<hr::BundleOp>();
  return op && op.getKind() == kind ? op : nullptr;
}

SmallVector<Array> partsOf(const Array &bundle) {
  return llvm::map_to_vector(bundle.value().getDefiningOp()->getOperands(),
                             [&](Value part) { return bundle.with(part); });
}

Array zerosLikeVariant(const Array &x) {
  if (isChoice(x.value()))
    return mapAlternatives(x, zerosLikeVariant);
  if (x.dtype() != DType::Variant)
    return zeros(x.builder(), x.dtype(), x.shape());
  if (isAbsent(x.value()))
    return x;
  if (bundleOf(x.value(), listKind)) {
    List list = List::of(x);
    if (list.rows)
      list.rows = zerosLikeVariant(*list.rows);
    return list.bundle();
  }
  SmallVector<Array> parts = partsOfOptional(x);
  for (Array &part : llvm::drop_begin(parts))
    part = zerosLikeVariant(part);
  return makeBundle(x.builder(), optionalKind, parts);
}

Array addVariants(const Array &a, const Array &b) {
  if (isAbsent(a.value()) || isAbsent(b.value()))
    return isAbsent(a.value()) ? b : a;
  if (isChoice(a.value()))
    return mapAlternatives(a, [&](const Array &one) { return addVariants(one, b); });
  if (isChoice(b.value()))
    return mapAlternatives(b, [&](const Array &one) { return addVariants(a, one); });
  if (a.dtype() != DType::Variant)
    return a + b;
  if (bundleOf(a.value(), listKind)) {
    List first = List::of(a), second = List::of(b);
    a.builder().require(format::Relation::Equal, first.length, second.length,
                        "cannot add lists of {0} and {1} elements");
    if (!first.rows || !second.rows)
      return first.rows ? a : b;
    if (first.type.isBoxed && !second.type.isBoxed)
      std::swap(first, second);
    Array rows = first.stack(std::nullopt);
    List sum = List::ofRows(rows + second.stack(Sizes(ArrayRef(rows.shape()).drop_front())));
    sum.type.dtype = first.type.dtype; // Ragged variants have rows of strings.
    return sum.bundle();
  }
  SmallVector<Array> parts = partsOfOptional(a), others = partsOfOptional(b);
  if (parts.size() < others.size())
    std::swap(parts, others);
  for (auto [part, other] : llvm::drop_begin(llvm::zip(parts, others)))
    part = addVariants(part, other);
  return makeBundle(a.builder(), optionalKind, parts);
}

} // namespace headrace
