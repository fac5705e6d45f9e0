#include "compiler/shard/WholeSizes.h"

#include "compiler/ir/Meshes.h"
#include "compiler/shard/HostBatches.h"

namespace headrace {
namespace {

SmallVector<size_t> unknownDimsOf(Value value) {
  SmallVector<size_t> dims;
  if (auto type = dyn_cast<RankedTensorType>(value.getType()))
    for (auto [dim, size] : llvm::enumerate(type.getShape()))
      if (ShapedType::isDynamic(size))
        dims.push_back(dim);
  return dims;
}

} // namespace

WholeSizes::WholeSizes(func::FuncOp function)
    : typicalShapes(function->getParentOp()->getAttrOfType<ArrayAttr>(typicalShapesAttr)),
      devices(deviceCountOf(meshesOf(function))) {
  for (hr::CheckOp check : function.getOps<hr::CheckOp>())
    learnFrom(check);
  learnFrom(function.front());
}

Size WholeSizes::resolve(const Size &size) const {
  if (equals.empty())
    return size;
  return size.substitute([&](const Size::Symbol &symbol) {
    auto found = equals.find({symbol.value, symbol.axis});
    return found == equals.end() ? std::nullopt : std::optional(resolve(found->second));
  });
}

Sizes WholeSizes::shapeOf(Value tensor) const {
  Sizes shape = headrace::shapeOf(tensor);
  for (Size &size : shape)
    size = resolve(size);
  return shape;
}

void WholeSizes::equate(Value tensor, size_t dim, const Size &size) {
  if (!isDataDependent(size))
    equals[{tensor, dim}] = size;
}

void WholeSizes::learnFrom(Block &block) {
  for (Operation &op : block)
    TypeSwitch<Operation *>(&op).Case<hr::LoopOp, hr::BranchOp, hr::HostOp>(
        [&](auto source) { learnFrom(source); });
}

void WholeSizes::learnFrom(hr::CheckOp check) {
  if (check.getRelation() != format::Relation::Equal)
    return;
  Size a = resolve(Size::of(check.getLhs())), b = resolve(Size::of(check.getRhs()));
  for (const auto &[side, other] : {std::pair(b, a), std::pair(a, b)}) {
    std::optional<Size::Symbol> symbol = side.asSymbol();
    auto isThat = [&](const Size::Symbol &each) { return each == symbol; };
    if (symbol && symbol->axis >= 0 && !isDataDependent(side) && !other.mentions(isThat))
      return equate(symbol->value, symbol->axis, other);
  }
}

/// Assumes that each size stays as it starts, and drops assumptions until the rest hold.
void WholeSizes::learnFrom(hr::LoopOp loop) {
  SmallVector<std::pair<unsigned, size_t>> steady;
  for (OpResult result : loop.getResults())
    for (size_t dim : unknownDimsOf(result))
      steady.emplace_back(result.getResultNumber(), dim);
  auto start = [&](unsigned index, size_t dim) { return shapeOf(loop.getInitial()[index])[dim]; };
  auto changes = [&](std::pair<unsigned, size_t> place) {
    auto [index, dim] = place;
    Value next = loop.getStep().front().getTerminator()->getOperand(index);
    return shapeOf(next)[dim] != start(index, dim);
  };
  for (auto before = equals;; equals = before) {
    for (auto [index, dim] : steady)
      for (Value tensor : {Value(loop.getResult(index)), Value(loop.getTest().getArgument(index)),
                           Value(loop.getStep().getArgument(index))})
        equate(tensor, dim, start(index, dim));
    for (Region *region : loop.getRegions())
      learnFrom(region->front());
    if (llvm::none_of(steady, changes))
      return;
    llvm::erase_if(steady, changes);
  }
}

void WholeSizes::learnFrom(hr::BranchOp branch) {
  for (Region &region : branch.getCases())
    learnFrom(region.front());
  for (OpResult result : branch.getResults()) {
    for (size_t dim : unknownDimsOf(result)) {
      Sizes sizes = llvm::map_to_vector<4>(branch.getCases(), [&](Region &region) {
        return shapeOf(region.front().getTerminator()->getOperand(result.getResultNumber()))[dim];
      });
      if (llvm::all_equal(sizes))
        equate(result, dim, sizes.front());
    }
  }
}

void WholeSizes::learnFrom(hr::HostOp op) {
  HostBatch batch = HostBatch::of(op, [&](Value tensor) { return shapeOf(tensor); });
  for (Value result : op.getResults())
    for (size_t dim : unknownDimsOf(result))
      if (dim < batch.shape.size())
        equate(result, dim, batch.shape[dim]);
}

void WholeSizes::replaceSymbols(func::FuncOp function, GraphBuilder &builder) const {
  for (hr::DimOp op : collect<hr::DimOp>(function))
    if (Size size = Size::of(op); isDataDependent(size) && !isDataDependent(resolve(size)))
      op.replaceAllUsesWith(builder.index(resolve(size)));
}

double WholeSizes::typical(const Size &size) const {
  if (std::optional<int64_t> number = size.number())
    return static_cast<double>(*number);
  constexpr int64_t rowsOfEachDevice = 8, anyLength = 128;
  auto guess = [&](const Size::Symbol &symbol) -> std::optional<Size> {
    if (symbol.value.getDefiningOp<hr::CoordinateOp>())
      return 0;
    if (isDataDependent(Size(symbol)))
      return anyLength;
    unsigned input = cast<BlockArgument>(symbol.value).getArgNumber();
    if (typicalShapes && input < typicalShapes.size())
      if (auto given = dyn_cast<DenseI64ArrayAttr>(typicalShapes[input]);
          given && symbol.axis < given.size() && given[symbol.axis] >= 0)
        return given[symbol.axis];
    return symbol.axis == 0 ? rowsOfEachDevice * devices : anyLength;
  };
  // A guess may be far too large for this graph, so the arithmetic must not be one that overflows.
  std::vector<double> values;
  auto keep = [&](double value) {
    values.push_back(value);
    return std::ssize(values) - 1;
  };
  auto combine = [&](format::SizeOp op, int64_t first, int64_t second, bool) {
    using enum format::SizeOp;
    double a = values[first], b = values[second];
    return keep(op == Add        ? a + b
                : op == Mul      ? a * b
                : op == FloorDiv ? (b == 0 ? 0 : std::floor(a / b))
                : op == Min      ? std::min(a, b)
                                 : std::max(a, b));
  };
  int64_t root = resolve(size).emit(
      {[&](int64_t number) { return keep(static_cast<double>(number)); },
       [&](const Size::Symbol &symbol) { return keep(typical(guess(symbol).value_or(0))); },
       combine});
  return std::max(values[root], 0.0);
}

double WholeSizes::typicalBytes(ArrayRef<Size> shape, DType dtype) const {
  auto bytes = static_cast<double>(sizeOf(dtype));
  for (const Size &size : shape)
    bytes *= typical(size);
  return bytes;
}

} // namespace headrace
