// The loops, loads and stores of a `GenericBuilder`. Elements.cpp has its arithmetic.

#include "compiler/backend/cpu/kernels/GenericBuilder.h"

#include "compiler/ir/Editing.h"
#include "runtime/core/Error.h"

namespace headrace {
namespace {

/// The fewest last axes of two shapes that hold equally many elements, as a count for each.
std::pair<size_t, size_t> lastAxesAlike(ArrayRef<Size> from, ArrayRef<Size> to) {
  if (to.back() == 1)
    return {0, 1};
  Size wanted = 1;
  for (size_t split = 1; split < to.size(); ++split) {
    wanted *= to[to.size() - split];
    Size held = 1;
    for (size_t merged = 1; merged <= from.size(); ++merged)
      if ((held *= from[from.size() - merged]) == wanted)
        return {merged, split};
  }
  return {from.size(), to.size()};
}

} // namespace

Digits digitsOf(ArrayRef<Size> shape) {
  return llvm::map_to_vector<4>(shape, [](const Size &size) { return Sizes{size}; });
}

GenericBuilder::GenericBuilder(Kernel &kernel, const Digits &digits, size_t parallelAxes)
    : kernel(kernel), builder(kernel.builder.getContext()), position(digits.size()) {
  builder.setInsertionPointToEnd(body.get());
  for (auto [axis, sizes] : llvm::enumerate(digits)) {
    for (auto [digit, size] : llvm::enumerate(sizes)) {
      if (size == 1)
        continue;
      loops.push_back({linalg::IndexOp::create(builder, loops.size()), size, axis, digit});
      position[axis] = position[axis] * size + Size::of(loops.back().variable);
      nest.sizes.push_back(size);
      nest.iterators.push_back(axis < parallelAxes ? utils::IteratorType::parallel
                                                   : utils::IteratorType::reduction);
    }
  }
}

void GenericBuilder::moveTo(ArrayRef<Size> origin) {
  for (auto [own, start] : llvm::zip(position, origin))
    own += start;
}

/// As floorDiv, but it knows that each loop's variable is below the loop's size.
Size GenericBuilder::quotient(const Size &offset, const Size &divisor) const {
  auto [whole, rest] = offset.divide(divisor);
  Size largest = rest;
  for (const Loop &loop : loops)
    largest = largest.substitute(loop.variable, loop.size - 1);
  return rest.isNonNegative() && provablyAtMost(largest + 1, divisor) ? whole
                                                                      : floorDiv(offset, divisor);
}

Sizes delinearize(const Size &offset, ArrayRef<Size> shape,
                  function_ref<Size(const Size &, const Size &)> quotient) {
  // Each remainder is written as a - q * b. If a later reshape turns these positions back into an
  // offset, the quotients cancel, and no division is left.
  Sizes index;
  Size outer;
  for (auto [size, stride] : llvm::zip(shape, stridesOf(shape))) {
    Size inner = size == 1 ? outer : quotient(offset, stride);
    index.push_back(inner - outer * size);
    outer = inner;
  }
  return index;
}

Sizes GenericBuilder::reindex(ArrayRef<Size> index, ArrayRef<Size> from, ArrayRef<Size> to) const {
  // Axes that are only split or merged among themselves need no division by the others.
  Sizes result;
  while (!to.empty()) {
    auto [merged, split] = lastAxesAlike(from, to);
    Sizes part = delinearize(
        dot(index.take_back(merged), stridesOf(from.take_back(merged))), to.take_back(split),
        [&](const Size &offset, const Size &stride) { return quotient(offset, stride); });
    result.insert(result.begin(), part.begin(), part.end());
    index = index.drop_back(merged);
    from = from.drop_back(merged);
    to = to.drop_back(split);
  }
  return result;
}

std::optional<View> GenericBuilder::linearView(Value buffer, const Size &offset) const {
  View view{buffer, offset};
  auto varies = [&](Size::Symbol symbol) { return symbol.value.getParentBlock() == body.get(); };
  for (const Loop &loop : loops) {
    std::optional<Size> stride = view.offset.coefficientOf(loop.variable);
    if (!stride || stride->mentions(varies))
      return std::nullopt;
    view.strides.push_back(*stride);
    view.offset = view.offset.substitute(loop.variable, 0);
  }
  return view.offset.mentions(varies) ? std::nullopt : std::optional(view);
}

Value GenericBuilder::load(Value buffer, const Size &wanted) {
  Size offset = kernel.locate(buffer, wanted);
  if (std::optional<View> view = linearView(buffer, offset)) {
    size_t input = llvm::find(nest.inputs, *view) - nest.inputs.begin();
    if (input == nest.inputs.size()) {
      nest.inputs.push_back(*view);
      body->addArgument(getElementTypeOrSelf(buffer), builder.getLoc());
    }
    return body->getArgument(input);
  }
  offset.forEachQuotient([&](const Size &dividend, const Size &divisor) {
    for (const Loop &loop : loops)
      if (dividend == Size::of(loop.variable) && loop.size.divide(divisor).second == 0 &&
          loop.size != 0)
        wantedSplit = {loop, divisor};
  });
  return memref::LoadOp::create(builder, buffer, builder.index(offset));
}

bool GenericBuilder::refine(Digits &digits) const {
  if (!wantedSplit)
    return false;
  const auto &[loop, divisor] = *wantedSplit;
  Sizes &sizes = digits[loop.axis];
  sizes[loop.digit] = divisor;
  sizes.insert(sizes.begin() + loop.digit, floorDiv(loop.size, divisor));
  return true;
}

void GenericBuilder::store(Value buffer, const Size &offset, Value scalar) {
  std::optional<View> view = linearView(buffer, kernel.locate(buffer, offset));
  if (!view)
    fail(Fault::Internal, "the address of a store is not linear");
  outputs.push_back({*view, scalar});
}

void GenericBuilder::storeResults(ArrayRef<Size> shape) {
  for (Value result : kernel.results()) {
    auto update = result.getDefiningOp<hr::UpdateSliceOp>();
    Value source = update ? update.getUpdate() : result;
    Sizes index = reindex(position, shape, kernel.shape(source));
    Value scalar = element(source, index);
    Sizes strides = stridesOf(kernel.shape(result));
    store(kernel.outputOf(result),
          update ? dot(kernel.local(update.getStarts()), strides) + dot(index, strides)
                 : dot(position, stridesOf(shape)),
          scalar);
  }
}

void GenericBuilder::accumulate(Value buffer, const Size &offset, Value scalar, Function function,
                                DType dtype) {
  store(buffer, offset, scalar);
  outputs.back().combine = function;
  outputs.back().dtype = dtype;
}

linalg::GenericOp GenericBuilder::finish() {
  SmallVector<Value> yielded;
  for (const Output &output : outputs) {
    nest.outputs.push_back(output.view);
    Value old = body->addArgument(output.scalar.getType(), builder.getLoc());
    yielded.push_back(
        output.combine
            ? ScalarBuilder(builder, output.dtype).apply(*output.combine, {output.scalar, old})
            : output.scalar);
  }
  linalg::YieldOp::create(builder, yielded);
  linalg::GenericOp op = kernel.builder.generic(nest, std::move(body));
  eraseDeadOps(op);
  return op;
}

void collapseLoops(SmallVector<linalg::GenericOp> ops) {
  auto canMerge = [](linalg::GenericOp op, int64_t dim) {
    Nest nest = Nest::of(op);
    auto isRead = [&](linalg::IndexOp index) { return index.getDim() + 1 - dim <= 1; };
    return dim >= nest.rank() ||
           (nest.reduces(dim - 1) == nest.reduces(dim) &&
            llvm::none_of(op.getOps<linalg::IndexOp>(), isRead) &&
            llvm::all_of(nest.views(), [&](const View &view) {
              return view.strides[dim - 1] == view.strides[dim] * nest.sizes[dim];
            }));
  };
  int64_t rank = 0;
  for (linalg::GenericOp op : ops)
    rank = std::max<int64_t>(rank, op.getNumLoops());
  for (int64_t dim = rank - 1; dim > 0; --dim) {
    if (!llvm::all_of(ops, [&](linalg::GenericOp op) { return canMerge(op, dim); }))
      continue;
    for (linalg::GenericOp &op : ops) {
      Nest nest = Nest::of(op);
      if (dim >= nest.rank())
        continue;
      nest.sizes[dim] *= nest.sizes[dim - 1];
      Axes dims = axesBelow(nest.rank(), dim - 1);
      linalg::GenericOp merged = LoopBuilder(op).clonePart(
          op, nest.part(Sizes(nest.rank()), dims, pick(nest.sizes, dims)));
      std::exchange(op, merged).erase();
    }
  }
}

} // namespace headrace
