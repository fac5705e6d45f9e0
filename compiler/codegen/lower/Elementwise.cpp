// Kernels whose every element is computed on its own: elementwise and layout ops.

#include "compiler/codegen/lower/Stage.h"

namespace headrace {
namespace {

/// Writes `source` into the block of the kernel's result that starts at `origin`. A scalar source
/// is repeated over `shape`.
void writeBlock(Kernel &kernel, Value source, ArrayRef<Size> origin, ArrayRef<Size> shape) {
  constexpr unsigned mostSplits = 6;
  if (productOf(shape) == 0)
    return;
  Value result = kernel.results().front();
  Sizes strides = stridesOf(kernel.shape(result));
  Digits digits = digitsOf(shape);
  for (unsigned splits = 0;; ++splits) {
    Stage stage(kernel, digits);
    Value scalar = stage.element(
        source, ArrayRef(stage.index()).take_back(cast<ShapedType>(source.getType()).getRank()));
    stage.store(kernel.outputOf(result), dot(origin, strides) + dot(stage.index(), strides),
                scalar);
    if (splits == mostSplits || !stage.refine(digits))
      return collapseLoops({stage.finish()});
  }
}

void writeParts(Kernel &kernel, hr::ConcatOp op) {
  Sizes origin(op.getType().getRank());
  for (Value part : op.getInputs()) {
    writeBlock(kernel, part, origin, kernel.shape(part));
    origin[op.getAxis()] += kernel.shape(part)[op.getAxis()];
  }
}

/// Peels the border off one axis at a time, so that each element is written once.
void writePadded(Kernel &kernel, hr::PadOp op) {
  Sizes inner = kernel.shape(op.getInput()), before = kernel.local(op.getBefore());
  Sizes origin(inner.size()), shape = kernel.shape(op);
  for (size_t axis = 0; axis < inner.size(); ++axis) {
    Size end = before[axis] + inner[axis], after = shape[axis] - end;
    shape[axis] = before[axis];
    writeBlock(kernel, op.getValue(), origin, shape);
    origin[axis] = end;
    shape[axis] = after;
    writeBlock(kernel, op.getValue(), origin, shape);
    origin[axis] = before[axis];
    shape[axis] = inner[axis];
  }
  writeBlock(kernel, op.getInput(), origin, shape);
}

} // namespace

void generateElementwise(Kernel &kernel) {
  Value result = kernel.results().front();
  Sizes shape = kernel.shape(result);
  kernel.elements = productOf(shapeOf(result));
  kernel.function->setAttr(independentAttr, kernel.builder.getUnitAttr());
  if (auto concat = result.getDefiningOp<hr::ConcatOp>()) {
    writeParts(kernel, concat);
    kernel.finish("concat", "");
  } else if (auto pad = result.getDefiningOp<hr::PadOp>()) {
    writePadded(kernel, pad);
    kernel.finish("pad", "");
  } else if (auto update = result.getDefiningOp<hr::UpdateSliceOp>()) {
    kernel.elements = productOf(shapeOf(update.getUpdate()));
    writeBlock(kernel, update.getUpdate(), kernel.local(update.getStarts()),
               kernel.shape(update.getUpdate()));
    kernel.finish("update", "");
  } else {
    writeBlock(kernel, result, Sizes(shape.size()), shape);
    kernel.finish("elementwise", "");
  }
}

} // namespace headrace
