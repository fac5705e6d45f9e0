#include "compiler/transforms/simplify/FoldIntoWindows.h"

#include "compiler/ir/Editing.h"
#include "compiler/ir/builder/Indexing.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace headrace {
namespace {

bool isZero(Value value) {
  TypedAttr splat = hr::splatOf(value);
  return splat && (matchPattern(splat, m_AnyZeroFloat()) || matchPattern(splat, m_Zero()));
}

/// The op that pads `image` with zeros along its spatial axes only; or null.
hr::PadOp zeroPaddingOf(Value image) {
  auto pad = image.getDefiningOp<hr::PadOp>();
  if (!pad || !isZero(pad.getValue()))
    return nullptr;
  Sizes inner = shapeOf(pad.getInput()), outer = shapeOf(pad);
  return inner.front() == outer.front() && inner.back() == outer.back() ? pad : nullptr;
}

/// Makes a convolution or a pool read the input of `pad`, and adds the padding to its own.
template <typename Op>
void absorbPadding(Op op, hr::PadOp pad, GraphBuilder &builder) {
  Sizes padding = sizesOf(op.getPadding());
  for (auto [own, extra] : llvm::zip(padding, pad.getBefore().drop_front()))
    own += Size::of(extra);
  op.getInputMutable().assign(pad.getInput());
  op.getPaddingMutable().assign(builder.indices(padding));
}

/// The convolution that feeds `user`, possibly through reshapes. Null unless it is in the same
/// block and has no other user.
hr::ConvolveOp convolutionBefore(Operation *user) {
  Value value = user->getOperand(0);
  while (value.hasOneUse() && value.getDefiningOp<hr::ReshapeOp>())
    value = value.getDefiningOp()->getOperand(0);
  bool isOwn = value.hasOneUse() && value.getParentBlock() == user->getBlock();
  return isOwn ? value.getDefiningOp<hr::ConvolveOp>() : nullptr;
}

/// Maps per-axis `amounts` from the shape `from` to the shape `to`. Fails unless the shapes differ
/// only in axes of size 1 whose amount is zero. A 1-D convolution is wrapped in such reshapes.
std::optional<Sizes> carriedOver(ArrayRef<Size> amounts, ArrayRef<Size> from, ArrayRef<Size> to) {
  Sizes result(to.size());
  size_t next = 0;
  for (auto [amount, size] : llvm::zip(amounts, from)) {
    if (size == 1 && amount == 0)
      continue;
    while (next < to.size() && to[next] == 1)
      ++next;
    if (next == to.size() || to[next] != size)
      return std::nullopt;
    result[next++] = amount;
  }
  return productOf(to.drop_front(next)) == 1 ? std::optional(result) : std::nullopt;
}

Sizes difference(ArrayRef<Size> a, ArrayRef<Size> b) {
  Sizes result(a);
  for (auto [size, less] : llvm::zip(result, b))
    size = size - less;
  return result;
}

/// Rewrites reshape(pad(x)) as pad(reshape(x)) where possible. Otherwise returns `image`.
Value withPadLast(Value image, GraphBuilder &builder) {
  auto outer = image.getDefiningOp<hr::ReshapeOp>();
  auto op = outer ? outer.getInput().getDefiningOp<hr::PadOp>() : nullptr;
  if (!op)
    return image;
  Sizes padded = shapeOf(op), shape = shapeOf(image);
  std::optional<Sizes> before = carriedOver(sizesOf(op.getBefore()), padded, shape),
                       both =
                           carriedOver(difference(padded, shapeOf(op.getInput())), padded, shape);
  if (!before || !both)
    return image;
  Value inner = reshape(Array(builder, op.getInput()), difference(shape, *both)).value();
  return builder.create<hr::PadOp>(dtypeOf(image), shape, inner, op.getValue(),
                                   builder.indices(*before));
}

Window windowOf(hr::ConvolveOp op) {
  return {Axes(op.getWindow()),
          Axes(op.getStrides()),
          Axes(op.getDilations()),
          sizesOf(op.getPadding()),
          Sizes(ArrayRef(shapeOf(op)).drop_front().drop_back()),
          op.getInside()};
}

Array convolveLike(hr::ConvolveOp op, const Array &image, const Window &window) {
  image.builder().setProvenance(Provenance::of(op));
  return convolve(image, image.with(op.getFilter()), window, static_cast<int64_t>(op.getGroups()));
}

/// For each window of the pool `op`, whether it covers an element that `pad` added.
Array reachesPadding(hr::PoolOp op, hr::PadOp pad, GraphBuilder &builder) {
  Window window{.sizes = Axes(op.getWindow()),
                .strides = Axes(op.getStrides()),
                .before = sizesOf(op.getPadding()),
                .positions = Sizes(ArrayRef(shapeOf(op)).drop_front().drop_back())};
  Sizes inner = shapeOf(pad.getInput()), outer = shapeOf(pad), before = sizesOf(pad.getBefore());
  auto number = [&](const Size &size) { return sizeScalar(builder, DType::Int64, size); };
  Array hasPixels = scalar(builder, DType::Bool, 1), leavesInput = !hasPixels;
  for (auto [axis, size] : llvm::enumerate(window.sizes)) {
    Array starts = windowStarts(builder, window, axis);
    Array begin = maximum(starts, 0), end = minimum(starts + number(size), number(outer[axis + 1]));
    hasPixels = hasPixels & (begin < end);
    leavesInput = leavesInput | (begin < number(before[axis + 1])) |
                  (end > number(before[axis + 1] + inner[axis + 1]));
  }
  return hasPixels & leavesInput;
}

/// The permutation by which SpaceToBatchND moves the block axes of [batch, position, block, ...,
/// position, block, channels] to the front.
Axes blocksFirst(int64_t rank) {
  Axes order;
  for (int64_t block = 2; block < rank - 1; block += 2)
    order.push_back(block);
  order.append(axesBelow(rank, order));
  return order;
}

} // namespace

void foldPadding(hr::ConvolveOp op, GraphBuilder &builder) {
  builder.moveTo(op);
  while (hr::PadOp pad = zeroPaddingOf(withPadLast(op.getInput(), builder))) {
    absorbPadding(op, pad, builder);
    op.setInside(false);
  }
}

void foldPadding(hr::PoolOp op, GraphBuilder &builder) {
  hr::PadOp pad = zeroPaddingOf(op.getInput());
  if (pad && hr::functionOf(op) == Function::Add)
    return absorbPadding(op, pad, builder);
  DType dtype = dtypeOf(op.getResult());
  if (!pad || hr::functionOf(op) != Function::Max || !isIn(dtype, Floats | SignedInts))
    return;

  // A max pool ignores its own padding, but the explicit zeros took part in the maximum. So clamp
  // the result to at least 0 in the windows that covered one.
  builder.moveTo(op);
  Array maxima(builder, op);
  double lowest =
      isIn(dtype, Floats) ? -HUGE_VAL : -std::ldexp(1.0, static_cast<int>(8 * sizeOf(dtype)) - 1);
  Array floors = select(reachesPadding(op, pad, builder), maxima.scalar(0), lowest);
  absorbPadding(op, pad, builder);
  builder.moveTo(op->getNextNode());
  builder.setProvenance(Provenance::of(op));
  Value floored = maximum(maxima, floors).value();
  op.getResult().replaceAllUsesExcept(floored, floored.getDefiningOp());
}

void foldCropping(hr::SliceOp op, GraphBuilder &builder) {
  hr::ConvolveOp convolution = convolutionBefore(op);
  Sizes whole = shapeOf(op.getInput()), kept = shapeOf(op);
  if (!convolution || sizesOf(op.getStarts()) != Sizes(whole.size()) ||
      op.getStrides() != ArrayRef(Axes(whole.size(), 1)))
    return;
  std::optional<Sizes> cropped = carriedOver(difference(whole, kept), whole, shapeOf(convolution));
  if (!cropped || cropped->front() != 0 || cropped->back() != 0)
    return;
  builder.moveTo(op);
  Window window = windowOf(convolution);
  window.positions = difference(window.positions, ArrayRef(*cropped).drop_front());
  Array result = convolveLike(convolution, {builder, convolution.getInput()}, window);
  op.replaceAllUsesWith(reshape(result, kept).value());
}

void foldDilation(hr::TransposeOp op, GraphBuilder &builder) {
  hr::ConvolveOp convolution = convolutionBefore(op);
  auto toBatch = convolution
                     ? withoutReshapes(convolution.getInput()).getDefiningOp<hr::TransposeOp>()
                     : nullptr;
  int64_t rank = op.getType().getRank();
  if (!toBatch || rank % 2 != 0 || toBatch.getPermutation() != ArrayRef(blocksFirst(rank)) ||
      op.getPermutation() != ArrayRef(invertPermutationVector(blocksFirst(rank))))
    return;

  Sizes split = shapeOf(toBatch.getInput()), joined = shapeOf(op);
  Sizes image = shapeOf(convolution.getInput()), result = shapeOf(convolution);
  Window window = windowOf(convolution);
  int64_t next = 1;
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    bool isSplit =
        next + 1 < rank && image[axis + 1] == split[next] && result[axis + 1] == joined[next];
    if (!isSplit && image[axis + 1] == 1 && result[axis + 1] == 1)
      continue;
    int64_t block = isSplit ? split[next + 1].number().value_or(0) : 0;
    if (block == 0 || joined[next + 1] != block || window.strides[axis] != 1)
      return;
    image[axis + 1] *= block;
    window.dilations[axis] *= block;
    window.before[axis] *= block;
    window.positions[axis] *= block;
    next += 2;
  }
  if (next + 1 != rank || split.front() != joined.front() || split.back() != image.back() ||
      joined.back() != result.back())
    return;
  image.front() = split.front();
  builder.moveTo(op);
  Array whole = reshape(Array(builder, toBatch.getInput()), image);
  op.replaceAllUsesWith(reshape(convolveLike(convolution, whole, window), joined).value());
}

} // namespace headrace
