#include "compiler/codegen/lower/Epilogue.h"

#include "compiler/codegen/lower/Stage.h"

namespace headrace {

Epilogue::Epilogue(Kernel &kernel, Operation *anchor, ArrayRef<Size> shape)
    : kernel(kernel), axes(llvm::filter_to_vector(axesBelow(std::ssize(shape)),
                                                  [&](int64_t axis) { return shape[axis] != 1; })) {
  Stage stage(kernel, digitsOf(shape));
  Value computed = anchor->getResult(0);
  Size offset = dot(stage.index(), stridesOf(shape));
  // The first input stands in for the tiles.
  stage.bind(computed,
             stage.load(kernel.builder.allocate(kernel.elementType(computed), 0), offset));
  stage.storeResults(shape);
  whole = stage.finish();
}

void Epilogue::apply(ArrayRef<Size> origin, int64_t rowAxis, ArrayRef<Size> extents,
                     const View &tile) {
  Axes dims, sides;
  for (auto [dim, axis] : llvm::enumerate(axes)) {
    int64_t side = axis == rowAxis ? 0 : 1;
    if ((axis == rowAxis || axis == std::ssize(origin) - 1) && extents[side] != 1) {
      dims.push_back(static_cast<int64_t>(dim));
      sides.push_back(side);
    }
  }
  Nest part = Nest::of(whole).part(pick(origin, axes), dims, pick(extents, sides));
  part.inputs.front() = {tile.buffer, tile.offset, pick(tile.strides, sides)};
  kernel.builder.clonePart(whole, part);
}

} // namespace headrace
