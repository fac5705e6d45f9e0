#include "compiler/ir/Shapes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace headrace {

Sizes shapeOf(Value value) {
  auto type = cast<ShapedType>(value.getType());
  Operation *op = value.getDefiningOp();
  if (op && !type.hasStaticShape()) {
    unsigned result = cast<OpResult>(value).getResultNumber();
    if (isa<hr::FusionOp, hr::ClusterOp>(op))
      return shapeOf(op->getRegion(0).front().getTerminator()->getOperand(result));
    if (auto launch = dyn_cast<hr::LaunchOp>(op))
      return shapeOf(launch.getOutputs()[result]);
    if (auto collective = dyn_cast<hr::CollectiveOp>(op);
        collective && !collective.getSizes().empty()) {
      size_t next = 0;
      for (Type earlier : llvm::drop_end(op->getResultTypes(), op->getNumResults() - result))
        next += cast<ShapedType>(earlier).getNumDynamicDims();
      return llvm::map_to_vector<4>(type.getShape(), [&](int64_t size) {
        return ShapedType::isStatic(size) ? Size(size) : Size::of(collective.getSizes()[next++]);
      });
    }
    if (isa<hr::LayoutOp, hr::CollectiveOp>(op)) {
      Sizes shape = shapeOf(op->getOperand(result));
      for (auto [size, number] : llvm::zip(shape, type.getShape()))
        size = ShapedType::isStatic(number) ? Size(number) : size;
      return shape;
    }
  }

  // The last operands of these ops are their dynamic sizes, one for each `?` in the result.
  bool carriesSizes =
      isa_and_present<hr::PrimitiveOp, hr::ViewOp, hr::CloneOp, tensor::EmptyOp, memref::AllocOp>(
          op);
  size_t next = carriesSizes ? op->getNumOperands() - type.getNumDynamicDims() : 0;
  Sizes shape;
  for (int64_t axis = 0; axis < type.getRank(); ++axis) {
    if (!type.isDynamicDim(axis))
      shape.push_back(type.getDimSize(axis));
    else if (carriesSizes)
      shape.push_back(Size::of(op->getOperand(next++)));
    else
      shape.emplace_back(Size::Symbol{value, axis});
  }
  return shape;
}

Sizes sizesOf(ValueRange indices) { return llvm::map_to_vector<4>(indices, Size::of); }

Size productOf(ArrayRef<Size> sizes) {
  Size product = 1;
  for (const Size &size : sizes)
    product *= size;
  return product;
}

Sizes joined(std::initializer_list<ArrayRef<Size>> lists) {
  Sizes all;
  for (ArrayRef<Size> list : lists)
    llvm::append_range(all, list);
  return all;
}

Sizes stridesOf(ArrayRef<Size> shape) {
  Sizes strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Size dot(ArrayRef<Size> a, ArrayRef<Size> b) {
  Size sum;
  for (auto [x, y] : llvm::zip_equal(a, b))
    sum += x * y;
  return sum;
}

SmallVector<int64_t> staticShapeOf(ArrayRef<Size> shape) {
  return llvm::map_to_vector(
      shape, [](const Size &size) { return size.number().value_or(ShapedType::kDynamic); });
}

Sizes symbolicSizesOf(ArrayRef<Size> shape) {
  return llvm::filter_to_vector<4>(shape, [](const Size &size) { return !size.number(); });
}

SmallVector<Value> materialize(OpBuilder &builder, Location location, ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes,
                             [&](const Size &size) { return size.materialize(builder, location); });
}

std::string describe(ArrayRef<Size> shape) {
  Shape numbers;
  for (const Size &size : shape)
    numbers.push_back(size.number().value_or(unknownSize));
  return describe(std::span<const int64_t>(numbers));
}

Axes axesBelow(int64_t rank, ArrayRef<int64_t> except) {
  Axes axes;
  for (int64_t axis = 0; axis < rank; ++axis)
    if (!llvm::is_contained(except, axis))
      axes.push_back(axis);
  return axes;
}

} // namespace headrace
