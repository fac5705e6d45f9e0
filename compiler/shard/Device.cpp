#include "compiler/shard/Device.h"

namespace headrace {
namespace {

/// Whether `first` plus each position below `count` is in [0, size).
Array isInside(GraphBuilder &builder, const Size &count, const Size &first, const Size &size) {
  DType integers = provablyAtMost(size, INT32_MAX / 2) ? DType::Int32 : DType::Int64;
  Array positions = iota(builder, integers, count) + sizeScalar(builder, integers, first);
  Array isBelow = positions < sizeScalar(builder, integers, size);
  return first.isNonNegative() ? isBelow : isBelow & (positions >= 0);
}

} // namespace

using format::CollectiveKind;

Device::Device(GraphBuilder &builder, Splits &splits, int32_t mesh)
    : builder(builder), splits(splits), mesh(mesh), end(&*builder.raw().getInsertionPoint()),
      previous(end->getPrevNode()) {
  builder.setProvenance({builder.currentLocation(), builder.provenance().hostReason});
}

Device::~Device() {
  if (!runsDiffer(splits.meshes))
    return;
  for (Operation *op = end->getPrevNode(); op != previous; op = op->getPrevNode())
    if (isa<hr::PrimitiveOp>(op) && !op->hasAttr(hr::meshAttr))
      op->setAttr(hr::meshAttr, builder.raw().getI32IntegerAttr(mesh));
}

Array Device::isFirstAlong(ArrayRef<int32_t> axes) const {
  Size position;
  for (int32_t axis : axes)
    position += coordinate(axis);
  return equal(sizeScalar(builder, DType::Int32, position), 0);
}

Size Device::ownSizeOf(const Part &part) const {
  Size block = blockOf(part);
  if (splits.isEven(mesh, part))
    return block;
  return min(max(part.size - coordinate(part.axis) * block, 0), block);
}

Array Device::positionsIn(ArrayRef<Part> parts, DType dtype) const {
  Sizes shape = llvm::map_to_vector<4>(parts, [&](const Part &part) { return blockOf(part); });
  Array positions;
  for (auto [dim, part] : llvm::enumerate(parts)) {
    Array own = iota(builder, dtype, shape[dim]);
    if (part.axis >= 0)
      own = own + sizeScalar(builder, dtype, coordinate(part.axis) * shape[dim]);
    own = broadcast(own, shape, static_cast<int64_t>(dim));
    positions = dim == 0 ? own : positions * sizeScalar(builder, dtype, part.size) + own;
  }
  return reshape(positions, productOf(shape));
}

Array Device::mask(const Array &x, size_t dim, const Size &first, const Size &size,
                   const Array &fill) {
  Array keeps = isInside(x.builder(), x.shape()[dim], first, size);
  return select(broadcast(keeps, x.shape(), static_cast<int64_t>(dim)), x, fill);
}

Array Device::maskPadding(const Array &block, size_t dim, int32_t split, const Size &size,
                          const Array &fill) const {
  Parts parts = splits.partsOf(split, size);
  Sizes shape = llvm::map_to_vector<4>(parts, [&](const Part &part) { return blockOf(part); });
  std::optional<Array> keeps;
  for (auto [index, part] : llvm::enumerate(parts)) {
    if (splits.isEven(mesh, part))
      continue;
    Array own = isInside(builder, shape[index], coordinate(part.axis) * shape[index], part.size);
    own = broadcast(own, shape, static_cast<int64_t>(index));
    keeps = keeps ? *keeps & own : own;
  }
  if (!keeps)
    return block;
  Array flat = reshape(*keeps, block.shape()[dim]);
  return select(broadcast(flat, block.shape(), static_cast<int64_t>(dim)), block, fill);
}

Array Device::split(const Array &x, size_t dim, int32_t axis) {
  if (countAlong(axis) == 1)
    return x;
  Size size = x.shape()[dim], block = ceilDiv(size, countAlong(axis));
  Array padded = padAxis(x, static_cast<int64_t>(dim), 0, block * countAlong(axis) - size);
  Array own = sliceAxis(padded, static_cast<int64_t>(dim), coordinate(axis) * block, block);
  for (const auto &[step, source] : {std::pair(padded, x), std::pair(own, padded)})
    if (step.value() != source.value())
      step.value().getDefiningOp()->setAttr(
          splitsAttr, builder.raw().getDenseI32ArrayAttr({axis, static_cast<int32_t>(dim)}));
  return own;
}

hr::CollectiveOp Device::create(CollectiveKind kind, ArrayRef<Array> inputs, ArrayRef<Sizes> shapes,
                                ArrayRef<int32_t> axes, StringRef cause) {
  SmallVector<Type> types;
  SmallVector<Value> sizes;
  for (auto [input, shape] : llvm::zip(inputs, shapes)) {
    types.push_back(cast<ShapedType>(input.value().getType()).clone(staticShapeOf(shape)));
    sizes.append(builder.indices(symbolicSizesOf(shape)));
  }
  auto values = llvm::map_to_vector(inputs, [](const Array &x) { return x.value(); });
  auto op = hr::CollectiveOp::create(builder.raw(), builder.currentLocation(), types, kind, values,
                                     mesh, axes, cause);
  op.getSizesMutable().assign(sizes);
  return op;
}

Array Device::allReduce(const Array &partial, Function function, AxisSet axes, StringRef cause) {
  SmallVector<int32_t> group =
      llvm::filter_to_vector(listOf(axes), [&](int32_t axis) { return countAlong(axis) > 1; });
  if (group.empty())
    return partial;
  hr::CollectiveOp op = create(CollectiveKind::AllReduce, partial, partial.shape(), group, cause);
  op.setFunction(function);
  op->setAttr(partialAttr, builder.raw().getUnitAttr());
  return partial.with(op.getResult(0));
}

Array Device::allGather(const Array &block, size_t dim, int32_t axis, const Size &size,
                        StringRef cause) {
  return exchange(CollectiveKind::AllGather, block, axis, dim, size, dim, {0, 0, size}, cause);
}

Array Device::exchange(CollectiveKind kind, const Array &block, int32_t axis, size_t sourceDim,
                       const Size &size, size_t targetDim, const Run &run, StringRef cause) {
  Sizes shape = block.shape();
  shape[sourceDim] = size;
  shape[targetDim] = run.length;
  if (countAlong(axis) == 1 && kind != CollectiveKind::Halo)
    return block;
  hr::CollectiveOp op = create(kind, block, shape, axis, cause);
  op.setSourceDim(sourceDim);
  op.setTargetDim(targetDim);
  op.getRangeMutable().assign(builder.indices({size, run.step, run.offset}));
  return block.with(op.getResult(0));
}

Array identityOf(Function function, const Array &like) {
  return reduce(function, zeros(like.builder(), like.dtype(), {0}), 0);
}

} // namespace headrace
