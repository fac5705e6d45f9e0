// merge-matmuls joins matmuls that multiply one input by different frozen weights, such as
// attention's query, key and value. One wide matmul reads the input once and launches once.
//
//   q = x @ Wq, k = x @ Wk  ->  y = x @ concat(Wq, Wk), q = y[:, :n], k = y[:, n:]

#include "compiler/ir/builder/Array.h"
#include "compiler/transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

namespace headrace {

#define GEN_PASS_DEF_MERGEMATMULS
#include "TransformPasses.h.inc"

namespace {

/// A matmul with frozen weights, and the frozen bias that is added to its result.
struct Projection {
  static std::optional<Projection> of(hr::ContractOp product);

  hr::ContractOp product;
  Value bias; ///< May be null.
  Value result;
};

/// Merging pays only if all users are matmuls, which read a slice without copying it. Any other
/// user is better fused into the epilogue of the separate matmul.
bool feedsOnlyMatmuls(Value value) {
  return llvm::all_of(value.getUsers(), [](Operation *user) {
    return isa<hr::ContractOp>(user) ||
           (isa<hr::ReshapeOp, hr::TransposeOp>(user) && feedsOnlyMatmuls(user->getResult(0)));
  });
}

/// The frozen vector that `op` adds along the last axis of its first operand, or null.
Value biasOf(Operation *op) {
  hr::ElementwiseOp sum =
      op->getNumResults() ? hr::definedBy(op->getResult(0), Function::Add) : nullptr;
  auto spread = sum ? sum.getInputs()[1].getDefiningOp<hr::BroadcastOp>() : nullptr;
  if (!spread || !spread.getStretched().empty() || !hr::isKnown(spread.getInput()))
    return nullptr;
  // The bias may span several trailing axes, such as [heads, width].
  int64_t first = spread.getType().getRank() - std::ssize(spread.getAxes());
  return !spread.getAxes().empty() && spread.getAxes().front() == first ? spread.getInput()
                                                                        : nullptr;
}

std::optional<Projection> Projection::of(hr::ContractOp product) {
  int64_t rank = product.getType().getRank();
  if (hr::isStored(product) || !hr::isStored(product.getRhs().getDefiningOp()) ||
      product.getRhsLabels() != ArrayRef<int64_t>{rank, rank - 1} ||
      llvm::is_contained(product.getLhsLabels(), rank - 1) ||
      !isIn(dtypeOf(product.getResult()), Floats))
    return std::nullopt;
  // A signature that merges other matmuls, or none, cannot share the merged weights. Large ones
  // gain too little to risk a second copy.
  constexpr int64_t manyElements = 1 << 18;
  if (provablyAtMost(manyElements, productOf(shapeOf(product.getRhs()))))
    return std::nullopt;
  Projection projection{product, nullptr, product};
  Value tip = product;
  while (tip.hasOneUse() && isa<hr::ReshapeOp>(*tip.user_begin()))
    tip = tip.user_begin()->getResult(0);
  if (Value bias = tip.hasOneUse() ? biasOf(*tip.user_begin()) : nullptr;
      bias && productOf(shapeOf(bias)) == shapeOf(product).back())
    projection = {product, bias, tip.user_begin()->getResult(0)};
  if (!feedsOnlyMatmuls(projection.result))
    return std::nullopt;
  return projection;
}

/// Moves the ops that compute the frozen value `known` before `op`.
void hoistBefore(Value known, Operation *op) {
  Operation *definition = known.getDefiningOp();
  if (definition->getBlock() != op->getBlock() || definition->isBeforeInBlock(op))
    return;
  for (Value operand : definition->getOperands())
    hoistBefore(operand, op);
  definition->moveBefore(op);
}

void merge(ArrayRef<Projection> projections, GraphBuilder &builder) {
  hr::ContractOp first = projections.front().product;
  Array input(builder, first.getLhs());
  builder.moveTo(first);
  SmallVector<Array> matrices, biases;
  for (Projection projection : projections) {
    hoistBefore(projection.product.getRhs(), first);
    matrices.push_back(input.with(projection.product.getRhs()));
    Size columns = matrices.back().size(1);
    if (projection.bias)
      hoistBefore(projection.bias, first);
    biases.push_back(projection.bias ? reshape(input.with(projection.bias), columns)
                                     : broadcastTo(input.scalar(0), columns));
  }
  Array merged = contract(input, first.getLhsLabels(), concat(matrices, 1), first.getRhsLabels(),
                          first.getType().getRank());
  if (llvm::any_of(projections, [](const Projection &projection) { return projection.bias; }))
    merged = merged + concat(biases, 0);

  Size start;
  for (auto [projection, matrix] : llvm::zip(projections, matrices)) {
    Value result = projection.result;
    Array part = sliceAxis(merged, merged.rank() - 1, start, matrix.size(1));
    builder.moveTo(result.getDefiningOp());
    result.replaceAllUsesWith(reshape(part, shapeOf(result)).value());
    start += matrix.size(1);
  }
}

struct MergeMatmuls : HeadracePass<impl::MergeMatmulsBase<MergeMatmuls>> {
  void transform() override {
    using Key = std::tuple<Block *, Value, Attribute, Attribute, Attribute>;
    llvm::MapVector<Key, SmallVector<Projection>> siblings;
    for (hr::ContractOp product : collect<hr::ContractOp>(getOperation()))
      if (std::optional<Projection> projection = Projection::of(product))
        siblings[{product->getBlock(), product.getLhs(), product.getLhsLabelsAttr(),
                  product->getAttr(hr::hostReasonAttr), product->getAttr(hr::meshAttr)}]
            .push_back(*projection);
    GraphBuilder builder(getOperation().front());
    for (const SmallVector<Projection> &projections : llvm::make_second_range(siblings))
      if (projections.size() > 1)
        merge(projections, builder);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace headrace
