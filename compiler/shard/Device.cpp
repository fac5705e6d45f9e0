#include "compiler/shard/Device.h"

#include "compiler/shard/Factors.h"

namespace headrace {

using format::CollectiveKind;

Device::Device(GraphBuilder &builder, ArrayRef<Mesh> meshes, int32_t mesh)
    : builder(builder), meshes(meshes), mesh(mesh), end(&*builder.raw().getInsertionPoint()),
      previous(end->getPrevNode()) {}

Device::~Device() {
  if (!runsDiffer(meshes))
    return;
  for (Operation *op = end->getPrevNode(); op != previous; op = op->getPrevNode())
    if (isa<hr::PrimitiveOp>(op) && !op->hasAttr(hr::meshAttr))
      op->setAttr(hr::meshAttr, builder.raw().getI32IntegerAttr(mesh));
}

bool Device::runsDiffer(ArrayRef<Mesh> meshes) {
  return meshes.size() > 1 || deviceCountOf(meshes) != std::ssize(meshes.front().devices);
}

Sizes Device::blockShape(ArrayRef<Size> whole, const Layout &layout) const {
  Sizes shape(whole);
  for (auto [size, axis] : llvm::zip_equal(shape, layout.axes))
    if (axis >= 0)
      size = ceilDiv(size, countAlong(axis));
  return shape;
}

hr::CollectiveOp Device::create(CollectiveKind kind, const Array &x, ArrayRef<Size> shape,
                                ArrayRef<int32_t> axes, StringRef cause) {
  Type type = cast<ShapedType>(x.value().getType()).clone(staticShapeOf(shape));
  return hr::CollectiveOp::create(builder.raw(), builder.currentLocation(), type, kind, x.value(),
                                  mesh, axes, cause);
}

Array Device::allReduce(const Array &partial, Function function, ArrayRef<int32_t> axes,
                        StringRef cause) {
  SmallVector<int32_t> group =
      llvm::filter_to_vector(axes, [&](int32_t axis) { return countAlong(axis) > 1; });
  if (group.empty())
    return partial;
  llvm::sort(group);
  hr::CollectiveOp op = create(CollectiveKind::AllReduce, partial, partial.shape(), group, cause);
  op.setFunction(function);
  return partial.with(op.getResult(0));
}

Array Device::exchange(CollectiveKind kind, const Array &block, int32_t axis, size_t sourceDim,
                       int64_t size, size_t targetDim, const Run &run, StringRef cause) {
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

Array Device::transfer(const Array &whole, int32_t target, StringRef cause) {
  hr::CollectiveOp op = create(CollectiveKind::Transfer, whole, whole.shape(), {}, cause);
  op.setTargetMesh(target);
  return whole.with(op.getResult(0));
}

Array Device::split(const Array &x, size_t dim, int32_t axis) {
  Size size = x.shape()[dim], block = ceilDiv(size, countAlong(axis));
  Sizes after(x.rank());
  after[dim] = block * countAlong(axis) - size;
  Array padded = pad(x, zeros(builder, x.dtype(), {}), Sizes(x.rank()), after);
  Array own = sliceAxis(padded, static_cast<int64_t>(dim), coordinate(axis) * block, block);
  for (const auto &[step, source] : {std::pair(padded, x), std::pair(own, padded)})
    if (step.value() != source.value())
      step.value().getDefiningOp()->setAttr(
          splitsAttr, builder.raw().getDenseI32ArrayAttr({axis, static_cast<int32_t>(dim)}));
  return own;
}

Array Device::reshard(Array block, ArrayRef<Size> whole, Layout from, const Layout &to,
                      StringRef cause) {
  auto find = [&](function_ref<bool(size_t)> isWanted) {
    size_t dim = 0;
    while (dim < whole.size() && !isWanted(dim))
      ++dim;
    return dim < whole.size() ? std::optional(dim) : std::nullopt;
  };
  auto holderOf = [&](int32_t axis) {
    return find([&](size_t dim) { return from.axes[dim] == axis; });
  };
  auto lacks = [&](size_t dim) { return from.axes[dim] < 0 && to.axes[dim] >= 0; };
  auto sizeOf = [&](size_t dim) { return whole[dim].number().value_or(0); };
  auto isWrong = [&](size_t dim) { return from.axes[dim] >= 0 && from.axes[dim] != to.axes[dim]; };

  while (from.axes != to.axes) {
    if (auto dim = find([&](size_t dim) { return lacks(dim) && !holderOf(to.axes[dim]); })) {
      block = split(block, *dim, from.axes[*dim] = to.axes[*dim]);
    } else if (auto target = find(lacks)) {
      int32_t axis = to.axes[*target];
      size_t source = holderOf(axis).value_or(0);
      int64_t length = blockSizeOf(sizeOf(*target), countAlong(axis));
      block = exchange(CollectiveKind::AllToAll, block, axis, source, sizeOf(source), *target,
                       {length, 0, length}, cause);
      std::swap(from.axes[source], from.axes[*target]);
    } else {
      // No dimension can take its axis yet, so gather one. Prefer a dimension that is to be sharded
      // along another axis, since that unblocks the steps above.
      size_t source = find([&](size_t dim) {
                        return isWrong(dim) && to.axes[dim] >= 0;
                      }).value_or(find(isWrong).value_or(0));
      block = exchange(CollectiveKind::AllGather, block,
                       std::exchange(from.axes[source], Layout::unsharded), source, sizeOf(source),
                       source, {0, 0, sizeOf(source)}, cause);
    }
  }
  return block;
}

Array Device::mask(const Array &x, size_t dim, const Size &first, int64_t size, const Array &fill) {
  GraphBuilder &builder = x.builder();
  DType integers = size < INT32_MAX / 2 ? DType::Int32 : DType::Int64;
  Array positions = iota(builder, integers, x.shape()[dim]) + sizeScalar(builder, integers, first);
  Array isInside = positions < sizeScalar(builder, integers, size);
  if (!first.isNonNegative())
    isInside = isInside & (positions >= 0);
  return select(broadcast(isInside, x.shape(), static_cast<int64_t>(dim)), x, fill);
}

Array Device::maskPadding(const Array &block, size_t dim, int32_t axis, int64_t size,
                          const Array &fill) {
  if (size % countAlong(axis) == 0)
    return block;
  return mask(block, dim, coordinate(axis) * block.shape()[dim], size, fill);
}

Array identityOf(Function function, const Array &like) {
  return reduce(function, zeros(like.builder(), like.dtype(), {0}), 0);
}

} // namespace headrace
