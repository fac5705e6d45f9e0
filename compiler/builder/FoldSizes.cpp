// Shape arithmetic: primitives on small tensors of sizes become arithmetic on those sizes.

#include "compiler/builder/Builder.h"
#include "runtime/evaluator/Wide.h"

#include <numeric>

namespace headrace {
namespace {

bool holdsSizes(Value value) {
  return dtypeOf(value) == DType::Int32 || dtypeOf(value) == DType::Int64;
}

Shape numbersOf(Value value) { return cast<ShapedType>(value.getType()).getShape().vec(); }

std::optional<Size> applyToSizes(Function function, const Size &a, const Size &b) {
  bool divides = provablyAtMost(1, b);
  switch (function) {
  case Function::Cast:
    return a;
  case Function::Neg:
    return 0 - a;
  case Function::Add:
    return a + b;
  case Function::Sub:
    return a - b;
  case Function::Mul:
    return a * b;
  case Function::Max:
    return max(a, b);
  case Function::Min:
    return min(a, b);
  case Function::Div:
    return divides && a.isNonNegative() ? std::optional(floorDiv(a, b)) : std::nullopt;
  case Function::FloorDiv:
    return divides ? std::optional(floorDiv(a, b)) : std::nullopt;
  case Function::FloorMod:
    return divides ? std::optional(a - floorDiv(a, b) * b) : std::nullopt;
  default:
    return std::nullopt;
  }
}

} // namespace

std::optional<Sizes> GraphBuilder::sizesIn(Value value) {
  if (auto sizes = value.getDefiningOp<hr::FromSizesOp>())
    return sizesOf(sizes.getValues());
  std::optional<Tensor> tensor = isIn(dtypeOf(value), Ints) ? valueOf(value) : std::nullopt;
  return tensor ? std::optional(Sizes(ArrayRef(widened<int64_t>(*tensor)))) : std::nullopt;
}

std::optional<Sizes> GraphBuilder::foldSizes(hr::PrimitiveOp op) {
  Value result = op->getResult(0);
  std::vector<Sizes> operands;
  for (Value tensor : hr::tensorsOf(op)) {
    auto type = cast<ShapedType>(tensor.getType());
    bool isSmall = type.hasStaticShape() && type.getNumElements() <= largestInlineConstant;
    std::optional<Sizes> sizes = isSmall && holdsSizes(tensor) ? sizesIn(tensor) : std::nullopt;
    if (!sizes || !holdsSizes(result))
      return std::nullopt;
    operands.push_back(*sizes);
  }

  Sizes results;
  if (isa<hr::ElementwiseOp>(op)) {
    for (auto [a, b] : llvm::zip(operands.front(), operands.back())) {
      std::optional<Size> size = applyToSizes(hr::functionOf(op), a, b);
      if (!size)
        return std::nullopt;
      results.push_back(*size);
    }
  } else if (isa<hr::ReduceOp>(op) && numbersOf(result).empty() && !operands[0].empty()) {
    results = {operands[0][0]};
    for (const Size &next : llvm::drop_begin(operands[0])) {
      std::optional<Size> size = applyToSizes(hr::functionOf(op), results[0], next);
      if (!size)
        return std::nullopt;
      results[0] = *size;
    }
  }
  if (!results.empty()) {
    // Sizes have 64 bits, and TensorFlow's int32 would wrap around.
    for (const Size &size : dtypeOf(result) == DType::Int32 ? symbolicSizesOf(results) : Sizes())
      assume(format::Relation::AtMost, max(size, 0 - size), INT32_MAX, "{0} fits in int32");
    return results;
  }

  // An op that only moves elements is run on their positions.
  bool gathers = isa<hr::GatherOp>(op) && hr::isKnown(op->getOperand(1));
  if (!gathers &&
      !isa<hr::ReshapeOp, hr::TransposeOp, hr::BroadcastOp, hr::SliceOp, hr::PadOp, hr::ConcatOp>(
          op))
    return std::nullopt;
  Sizes all;
  std::vector<Tensor> positions;
  for (auto [tensor, sizes] : llvm::zip(hr::tensorsOf(op), operands)) {
    std::span<int64_t> ids =
        positions.emplace_back(Tensor::allocate(DType::Int64, numbersOf(tensor)))
            .elements<int64_t>();
    std::iota(ids.begin(), ids.end(), all.size());
    all.append(sizes);
  }
  if (gathers)
    narrow<int64_t>(staticShapeOf(operands[1]), positions[1]);
  Tensor moved = Tensor::allocate(DType::Int64, numbersOf(result));
  evaluate(hr::primitiveOf(op), {positions, staticShapeOf(sizesOf(hr::parametersOf(op)))}, moved);
  return pick(all, widened<int64_t>(moved));
}

} // namespace headrace
