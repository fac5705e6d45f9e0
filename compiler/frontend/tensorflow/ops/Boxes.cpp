#include "compiler/frontend/tensorflow/ops/Boxes.h"

#include "compiler/frontend/tensorflow/ops/List.h"
#include "compiler/frontend/tensorflow/split/ControlFlowBuilder.h"

namespace headrace {
namespace {

/// One for each rank, in ascending order.
SmallVector<RankedTensorType, 2> tensorTypesIn(Attribute structure) {
  auto type = dyn_cast_or_null<TypeAttr>(structure);
  if (!type)
    fail(Fault::Unsupported, "a list of variants cannot become one tensor");
  if (auto several = dyn_cast<TupleType>(type.getValue()))
    return llvm::map_to_vector<2>(several.getTypes(), llvm::CastTo<RankedTensorType>);
  return {cast<RankedTensorType>(type.getValue())};
}

RankedTensorType tensorTypeIn(Attribute structure) {
  SmallVector<RankedTensorType, 2> types = tensorTypesIn(structure);
  if (types.size() > 1)
    fail(Fault::Unsupported, "a list's elements differ in rank");
  return types.front();
}

/// The `count` results of `decode` for the type that the tensors in `boxed` turn out to have.
SmallVector<Array> withTypeOf(const Array &boxed, Attribute structure, size_t count,
                              function_ref<SmallVector<Array>(RankedTensorType)> decode) {
  SmallVector<RankedTensorType, 2> types = tensorTypesIn(structure);
  if (types.size() == 1)
    return decode(types.front());
  GraphBuilder &builder = boxed.builder();
  Value rank = callHost(builder, "_RankOfBoxes", boxed, {}, HostResult(DType::Int64, Sizes()))
                   .front()
                   .value();
  Axes ranks = llvm::map_to_vector(types, [](RankedTensorType type) { return type.getRank(); });
  return buildForRanks(
      builder, rank.getDefiningOp(), positionAmong(ranks, builder.readSizes(rank).front()),
      types.size(), [&](size_t number) { return decode(types[number]); }, count);
}

/// A structure that covers the tensors of both.
Attribute joinTensorTypes(Attribute a, Attribute b) {
  std::map<int64_t, RankedTensorType> byRank;
  for (Attribute structure : {a, b}) {
    for (RankedTensorType type : tensorTypesIn(structure)) {
      if (type.getElementType() != tensorTypesIn(a).front().getElementType())
        fail(Fault::Unsupported, "a list's elements differ in type");
      RankedTensorType &known = byRank.try_emplace(type.getRank(), type).first->second;
      SmallVector<int64_t> sizes;
      for (auto [x, y] : llvm::zip(known.getShape(), type.getShape()))
        sizes.push_back(x == y ? x : ShapedType::kDynamic);
      known = type.clone(sizes);
    }
  }
  auto types = llvm::to_vector_of<Type>(llvm::make_second_range(byRank));
  return TypeAttr::get(types.size() == 1 ? types.front() : TupleType::get(a.getContext(), types));
}

/// The sizes of `type`, after those in `first`.
HostResult resultOf(RankedTensorType type, ArrayRef<Extent> first, size_t skipped = 0) {
  HostResult result(dtypeOf(type), Sizes(), first);
  for (auto [axis, size] : llvm::drop_begin(llvm::enumerate(type.getShape()), skipped))
    result.extents.push_back(
        ShapedType::isStatic(size) ? Extent(size) : Extent::found(static_cast<int64_t>(axis) + 1));
  return result;
}

/// Calls the host kernel that decodes boxes. It concatenates the values if `unsetLengths` has a
/// vector, and stacks them otherwise.
SmallVector<Array> callUnbox(const Array &boxed, RankedTensorType type, const ElementShape &shape,
                             ArrayRef<Array> unsetLengths, ArrayRef<HostResult> results) {
  GraphBuilder &builder = boxed.builder();
  Sizes unset(type.getRank(), unknownSize);
  for (auto [axis, size] : llvm::enumerate(type.getShape()))
    if (ShapedType::isStatic(size))
      unset[axis] = size;
    else if (shape && shape->size() == unset.size())
      unset[axis] = (*shape)[axis];
  SmallVector<Array> inputs = {boxed, sizeVector(builder, DType::Int64, unset)};
  llvm::append_range(inputs, unsetLengths);
  return callHost(builder, "_Unbox", inputs,
                  {{"dtype", TypeAttr::get(type.getElementType())},
                   {"joins", builder.raw().getBoolAttr(!unsetLengths.empty())}},
                  results);
}

/// A part of an optional. If it was never set, it is empty.
Array unboxPart(const Array &boxed, Attribute structure) {
  if (!isa<TypeAttr>(structure))
    return unbox(boxed, structure, Sizes());
  return withTypeOf(boxed, structure, 1, [&](RankedTensorType type) {
    return SmallVector{unbox(boxed, TypeAttr::get(type), Sizes(type.getRank()))};
  })[0];
}

/// The strings of a boxed vector.
Array unboxStrings(const Array &boxed) {
  Type strings = tensorTypeOf(DType::String, Shape{unknownSize}, boxed.builder().context());
  return unbox(boxed, TypeAttr::get(strings), Sizes{0});
}

} // namespace

Attribute structureOf(const Array &value) {
  if (value.dtype() != DType::Variant)
    return TypeAttr::get(value.value().getType());
  if (isChoice(value.value())) {
    Attribute structure;
    for (const Form &form : formsOf(value))
      structure = joinStructures(structure, TypeAttr::get(RankedTensorType::get(
                                                staticShapeOf(form.shape),
                                                typeOf(form.dtype, value.builder().context()))));
    return structure;
  }
  if (bundleOf(value.value(), listKind)) {
    ListType type = List::of(value).boxedType();
    return type.toAttribute(value.builder().context());
  }
  if (!bundleOf(value.value(), optionalKind))
    return nullptr;
  SmallVector<Attribute> parts;
  for (const Array &part : partsOf(value)) {
    Attribute structure = structureOf(part);
    parts.push_back(structure ? structure : value.builder().raw().getUnitAttr());
  }
  return value.builder().raw().getArrayAttr(parts);
}

Attribute joinStructures(Attribute a, Attribute b) {
  if (!a || isa<UnitAttr>(a) || a == b)
    return b ? b : a;
  if (!b || isa<UnitAttr>(b))
    return a;
  if (isa<DictionaryAttr>(a) && isa<DictionaryAttr>(b))
    return join(ListType::of(a), ListType::of(b)).toAttribute(a.getContext());
  if (isa<ArrayAttr>(a) && isa<ArrayAttr>(b)) {
    SmallVector<Attribute> parts;
    for (auto [x, y] : llvm::zip_longest(cast<ArrayAttr>(a), cast<ArrayAttr>(b)))
      parts.push_back(joinStructures(x.value_or(nullptr), y.value_or(nullptr)));
    return ArrayAttr::get(a.getContext(), parts);
  }
  return joinTensorTypes(a, b);
}

Array box(const Array &value) {
  if (isChoice(value.value()))
    return mapAlternatives(value, box);
  if (isAbsent(value.value()))
    return stringScalar(value.builder(), "");
  if (bundleOf(value.value(), listKind))
    return box(List::of(value).boxed().usedRows());
  if (bundleOf(value.value(), optionalKind))
    return box(
        concat(llvm::map_to_vector(partsOf(value),
                                   [](const Array &part) { return reshape(box(part), {1}); }),
               0));
  Sizes shape = value.shape();
  shape.insert(shape.begin(), 1);
  return reshape(boxRows(reshape(value, shape)), {});
}

Array boxRows(const Array &rows) {
  return callHost(rows.builder(), "_Box", rows, {}, {{DType::String, {rows.size(0)}}}).front();
}

Array boxRowsLike(const Array &rows, const Array &boxes) {
  return callHost(rows.builder(), "_BoxLike", {rows, boxes}, {}, {{DType::String, {rows.size(0)}}})
      .front();
}

Array zerosLikeBoxes(const Array &boxes, Attribute structure) {
  GraphBuilder &builder = boxes.builder();
  NamedAttribute rank("rank", builder.raw().getI64IntegerAttr(tensorTypeIn(structure).getRank()));
  return callHost(builder, "_ZerosLikeBoxes", boxes, rank, {{DType::String, boxes.shape()}})
      .front();
}

Array boxPieces(const Array &rows, const Array &lengths) {
  requireRank(lengths, 1, "the lengths");
  rows.axis(0);
  return callHost(rows.builder(), "_Box", {rows, convert(lengths, DType::Int64)}, {},
                  {{DType::String, {lengths.size(0)}}})
      .front();
}

Array unbox(const Array &boxed, Attribute structure, const ElementShape &shape) {
  GraphBuilder &builder = boxed.builder();
  if (!structure || isa<UnitAttr>(structure))
    return makeBundle(builder, absentKind);
  if (isa<DictionaryAttr>(structure)) {
    Array rows = unboxStrings(boxed);
    return List{&builder, ListType::of(structure), rows.size(0), rows}.bundle();
  }
  if (auto structures = dyn_cast<ArrayAttr>(structure)) {
    // An optional that has no value holds only its flag.
    auto count = static_cast<int64_t>(structures.size());
    Array strings = concat({unboxStrings(boxed), zeros(builder, DType::String, {count})}, 0);
    SmallVector<Array> parts;
    for (Attribute part : structures)
      parts.push_back(unboxPart(reshape(sliceAxis(strings, 0, std::ssize(parts), 1), {}), part));
    return makeBundle(builder, optionalKind, parts);
  }
  return withTypeOf(boxed, structure, 1, [&](RankedTensorType type) {
    Array stacked = unboxStacked(reshape(boxed, {1}), TypeAttr::get(type), shape);
    return SmallVector{reshape(stacked, ArrayRef(stacked.shape()).drop_front())};
  })[0];
}

Array unboxStacked(const Array &boxed, Attribute structure, const ElementShape &shape) {
  return withTypeOf(boxed, structure, 1, [&](RankedTensorType type) {
    return callUnbox(boxed, type, shape, {}, resultOf(type, Extent(boxed.size(0))));
  })[0];
}

SmallVector<Array> unboxJoined(const Array &boxed, Attribute structure, const ElementShape &shape,
                               const Array &unsetLengths) {
  return withTypeOf(boxed, structure, 2, [&](RankedTensorType type) {
    if (type.getRank() == 0)
      fail(Fault::Input, "cannot concatenate scalars");
    return callUnbox(boxed, type, shape, unsetLengths,
                     {resultOf(type, Extent::found(0), 1), {DType::Int64, {boxed.size(0)}}});
  });
}

} // namespace headrace
