#include "compiler/frontend/tensorflow/split/AbstractValue.h"

#include "compiler/frontend/tensorflow/split/ControlFlowBuilder.h"

namespace headrace {
namespace {

template <typename T>
T ifEqual(const T &a, const T &b) {
  return a == b ? a : T();
}

SmallVector<int64_t> staticShapeOf(ArrayRef<std::optional<Size>> sizes) {
  return llvm::map_to_vector(sizes, [](const std::optional<Size> &size) {
    return size ? size->number().value_or(ShapedType::kDynamic) : ShapedType::kDynamic;
  });
}

Value takeFront(ValueRange &values) { return std::exchange(values, values.drop_front()).front(); }

} // namespace

bool isInside(Value value, Operation *scope) {
  return scope && scope->isAncestor(value.getParentBlock()->getParentOp());
}

std::optional<Size> seenOutside(const Size &size, Operation *scope) {
  bool isHidden = size.mentions([&](Size::Symbol symbol) { return isInside(symbol.value, scope); });
  return isHidden ? std::nullopt : std::optional(size);
}

AbstractValue AbstractValue::ofForm(const Form &form, Operation *scope) {
  AbstractValue abstract(Kind::Tensor, form.dtype);
  for (const Size &size : form.shape)
    abstract.sizes.push_back(seenOutside(size, scope));
  return abstract;
}

AbstractValue AbstractValue::ofCount(const Size &count, DType dtype, Operation *scope) {
  AbstractValue abstract(Kind::Count, dtype);
  abstract.sizes = {seenOutside(count, scope)};
  return abstract;
}

AbstractValue AbstractValue::of(const Array &value, Operation *scope) {
  if (isAbsent(value.value()))
    return {};
  if (isChoice(value.value())) {
    AbstractValue abstract;
    for (const Form &form : formsOf(value))
      abstract = abstract.join(ofForm(form, scope));
    return abstract;
  }
  if (bundleOf(value.value(), optionalKind)) {
    AbstractValue abstract(Kind::Optional);
    for (const Array &part : partsOf(value))
      abstract.parts.push_back(of(part, scope));
    return abstract;
  }
  if (bundleOf(value.value(), listKind)) {
    List list = List::of(value);
    AbstractValue abstract(Kind::List);
    abstract.list = list.type;
    abstract.parts = {ofCount(list.length, DType::Int64, scope),
                      list.rows ? of(*list.rows, scope) : AbstractValue(),
                      ofCount(list.tooLong, DType::Int64, scope),
                      ofCount(list.timesShown, DType::Int64, scope)};
    abstract.boxedStructure = list.boxedType().structure;
    abstract.hasSpareRows = list.rows && list.rows->size(0) != list.length;
    return abstract;
  }

  if (value.rank() == 0 && (value.dtype() == DType::Int32 || value.dtype() == DType::Int64))
    if (std::optional<Sizes> count = value.builder().sizesIn(value.value());
        count && count->front().isNonNegative())
      return ofCount(count->front(), value.dtype(), scope);
  AbstractValue abstract = ofForm({value.dtype(), value.shape()}, scope);
  abstract.same = isInside(value.value(), scope) ? nullptr : value.value();
  return abstract;
}

AbstractValue AbstractValue::join(const AbstractValue &other) const {
  if (kind == Kind::Absent || other.kind == Kind::Absent)
    return kind == Kind::Absent ? other : *this;
  if (dtype != other.dtype || (dtype == DType::Variant && kind != other.kind))
    fail(Fault::Model, "one of its values is both {} and {}", nameOf(dtype), nameOf(other.dtype));
  if (kind == Kind::List)
    return joinLists(other);
  if (kind != Kind::Optional)
    return joinTensors(other);
  AbstractValue abstract(kind);
  for (auto [a, b] : llvm::zip_longest(parts, other.parts))
    abstract.parts.push_back(a.value_or(AbstractValue()).join(b.value_or(AbstractValue())));
  return abstract;
}

AbstractValue AbstractValue::joinTensors(const AbstractValue &other) const {
  if (kind == Kind::Ranks || other.kind == Kind::Ranks || rank() != other.rank())
    return joinRanks(other);
  if (kind != other.kind)
    return {Kind::Tensor, dtype};
  AbstractValue abstract(kind, dtype);
  abstract.same = ifEqual(same, other.same);
  if (dtype == DType::Variant && !abstract.same)
    fail(Fault::Unsupported, "which variable a handle stands for depends on data");
  for (auto [a, b] : llvm::zip(sizes, other.sizes))
    abstract.sizes.push_back(ifEqual(a, b));
  return abstract;
}

AbstractValue AbstractValue::joinRanks(const AbstractValue &other) const {
  std::vector<AbstractValue> byRank;
  for (const AbstractValue *side : {this, &other}) {
    for (AbstractValue tensor : side->kind == Kind::Ranks ? side->parts : std::vector{*side}) {
      if (tensor.isCount())
        tensor.stopCounting();
      tensor.same = nullptr;
      auto place = std::ranges::lower_bound(byRank, tensor.rank(), {}, &AbstractValue::rank);
      if (place != byRank.end() && place->rank() == tensor.rank())
        *place = place->joinTensors(tensor);
      else
        byRank.insert(place, tensor);
    }
  }
  AbstractValue abstract(Kind::Ranks, dtype);
  abstract.parts = std::move(byRank);
  return abstract;
}

AbstractValue AbstractValue::padded() const {
  AbstractValue all;
  for (AbstractValue tensor : parts) {
    tensor.sizes.insert(tensor.sizes.begin(), parts.back().rank() - tensor.rank(), Size(1));
    all = all.join(tensor);
  }
  return all;
}

AbstractValue AbstractValue::boxed() const {
  if (list.isBoxed)
    return *this;
  AbstractValue abstract = *this;
  abstract.list.isBoxed = true;
  abstract.list.structure = boxedStructure;
  abstract.hasSpareRows = false;
  abstract.parts[1] = {Kind::Tensor, DType::String};
  abstract.parts[1].sizes = parts[0].sizes;
  return abstract;
}

AbstractValue AbstractValue::joinLists(const AbstractValue &other) const {
  const AbstractValue &rows = parts[1], &otherRows = other.parts[1];
  bool isUnset = rows.kind == Kind::Absent, isOtherUnset = otherRows.kind == Kind::Absent;
  // Rows of zeros have to be made before their shape would be known.
  auto hidesShape = [](const AbstractValue &rows) {
    return llvm::is_contained(ArrayRef(rows.sizes).drop_front(), std::nullopt);
  };
  bool needsBoxes = list.isBoxed || other.list.isBoxed ||
                    (!isUnset && !isOtherUnset && rows.rank() != otherRows.rank()) ||
                    (isUnset != isOtherUnset && hidesShape(isUnset ? otherRows : rows));
  if (needsBoxes && !(list.isBoxed && other.list.isBoxed))
    return boxed().joinLists(other.boxed());

  AbstractValue abstract(Kind::List);
  abstract.list = headrace::join(list, other.list);
  abstract.boxedStructure = joinStructures(boxedStructure, other.boxedStructure);
  abstract.hasSpareRows = hasSpareRows || other.hasSpareRows;
  abstract.parts = {parts[0].join(other.parts[0]), rows.join(otherRows),
                    parts[2].join(other.parts[2]), parts[3].join(other.parts[3])};
  if (isUnset != isOtherUnset) {
    abstract.parts[1].same = nullptr;
    abstract.parts[1].sizes[0] = ifEqual(abstract.parts[1].sizes[0], abstract.parts[0].sizes[0]);
  }
  return abstract;
}

/// A value that fits this, for a path that has none.
Array AbstractValue::filler(GraphBuilder &builder) const {
  auto orZero = [](const MaybeSize &size) { return size.value_or(0); };
  if (isCount())
    return sizeScalar(builder, dtype, orZero(sizes[0]));
  if (kind == Kind::Ranks)
    return parts.front().filler(builder);
  if (kind == Kind::List)
    return List{&builder, {list.dtype}, orZero(parts[0].sizes[0])}.bundle();
  if (kind == Kind::Optional)
    return makeBundle(builder, optionalKind);
  return zeros(builder, dtype, llvm::map_to_vector(sizes, orZero));
}

void AbstractValue::carry(const Array &given, SmallVectorImpl<Value> &carried) const {
  if (kind == Kind::Absent || same || (isCount() && sizes[0]))
    return;
  GraphBuilder &builder = given.builder();
  Array value = isAbsent(given.value()) ? filler(builder) : given;
  if (isCount()) {
    carried.push_back(builder.index(builder.readSizes(value.value()).front()));
  } else if (kind == Kind::List) {
    carryList(value, carried);
  } else if (kind == Kind::Optional) {
    SmallVector<Array> values = partsOf(value);
    values.resize(parts.size(), makeBundle(builder, absentKind));
    for (auto [part, partValue] : llvm::zip(parts, values))
      part.carry(partValue, carried);
  } else {
    Padded merged = mergeAlternatives(value, kind == Kind::Ranks ? parts.back().rank() : rank());
    if (kind == Kind::Ranks)
      carried.push_back(builder.index(merged.rank));
    carried.push_back(merged.tensor.value());
  }
}

void AbstractValue::carryList(const Array &value, SmallVectorImpl<Value> &carried) const {
  const AbstractValue &rows = parts[1];
  List given = list.isBoxed ? List::of(value).boxed() : List::of(value);
  auto carryCount = [&](const AbstractValue &abstract, const Size &count) {
    abstract.carry(sizeScalar(value.builder(), DType::Int64, count), carried);
  };
  if (rows.kind == Kind::Absent || hasSpareRows)
    carryCount(parts[0], given.length);
  if (rows.kind != Kind::Absent) {
    AbstractValue sized = rows;
    sized.sizes[0] = rows.sizes[0].value_or(given.length);
    rows.carry(given.rows ? *given.rows : sized.filler(value.builder()), carried);
  }
  carryCount(parts[2], given.tooLong);
  carryCount(parts[3], given.timesShown);
}

void AbstractValue::addTypes(MLIRContext *context, SmallVectorImpl<Type> &types) const {
  if ((isCount() && !sizes[0]) || kind == Kind::Ranks)
    types.push_back(IndexType::get(context));
  if (kind == Kind::Ranks)
    return padded().addTypes(context, types);
  if (kind == Kind::Tensor && !same)
    types.push_back(RankedTensorType::get(staticShapeOf(sizes), typeOf(dtype, context)));
  bool lengthFollows = kind == Kind::List && parts[1].kind != Kind::Absent && !hasSpareRows;
  for (const AbstractValue &part : llvm::drop_begin(parts, lengthFollows))
    part.addTypes(context, types);
}

Array AbstractValue::rebuildChoice(GraphBuilder &builder, ValueRange &carried) const {
  Size actual = Size::of(takeFront(carried));
  Array tensor = padded().rebuild(builder, carried);
  Axes ranks;
  SmallVector<Array> views;
  for (const AbstractValue &part : parts) {
    ranks.push_back(std::ssize(part.sizes));
    views.push_back(viewOfPadded(tensor, part.sizes));
  }
  return Choice{positionAmong(ranks, actual), views}.bundle();
}

Array AbstractValue::rebuild(GraphBuilder &builder, ValueRange &carried) const {
  if (kind == Kind::Absent)
    return makeBundle(builder, absentKind);
  if (same)
    return {builder, same};
  if (isCount())
    return sizeScalar(builder, dtype, sizes[0] ? *sizes[0] : Size::of(takeFront(carried)));
  if (kind == Kind::Tensor) {
    Array value(builder, takeFront(carried));
    Sizes shape = value.shape();
    for (auto [size, known] : llvm::zip(shape, sizes))
      size = known.value_or(size);
    return reshape(value, shape);
  }
  if (kind == Kind::Ranks)
    return rebuildChoice(builder, carried);
  if (kind == Kind::Optional) {
    SmallVector<Array> values;
    for (const AbstractValue &part : parts)
      values.push_back(part.rebuild(builder, carried));
    return makeBundle(builder, optionalKind, values);
  }

  List value{&builder, list};
  bool hasRows = parts[1].kind != Kind::Absent;
  auto rebuildCount = [&](const AbstractValue &abstract) {
    return builder.readSizes(abstract.rebuild(builder, carried).value()).front();
  };
  if (!hasRows || hasSpareRows)
    value.length = rebuildCount(parts[0]);
  if (hasRows)
    value.rows = parts[1].rebuild(builder, carried);
  if (value.rows && !hasSpareRows)
    value.length = value.rows->size(0);
  value.tooLong = rebuildCount(parts[2]);
  value.timesShown = rebuildCount(parts[3]);
  return value.bundle();
}

} // namespace headrace
