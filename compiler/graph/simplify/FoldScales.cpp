#include "compiler/Passes.h"
#include "compiler/builder/Array.h"
#include "runtime/evaluator/Wide.h"

namespace headrace {

#define GEN_PASS_DEF_FOLDSCALES
#include "Passes.h.inc"

namespace {

/// The frozen operand of a product whose axis `axis` runs along the result's last.
struct Weights {
  OpOperand *operand = nullptr;
  int64_t axis = 0;
};

Weights weightsOf(Operation *op) {
  Weights weights;
  if (auto convolution = dyn_cast<hr::ConvolveOp>(op))
    weights = {&convolution.getFilterMutable(), convolution.getType().getRank() - 1};
  if (auto product = dyn_cast<hr::ContractOp>(op))
    if (const int64_t *label = llvm::find(product.getRhsLabels(), product.getType().getRank() - 1);
        label != product.getRhsLabels().end())
      weights = {&product.getRhsMutable(), label - product.getRhsLabels().begin()};
  bool folds = weights.operand && !hr::isStored(op) &&
               hr::isStored(weights.operand->get().getDefiningOp()) &&
               isIn(dtypeOf(weights.operand->get()), Floats);
  return folds ? weights : Weights();
}

/// The ops after a product, for as long as they come to `product * scale + shift`.
class AffineChain {
public:
  explicit AffineChain(const Array &product) : end(product), channels(product.size(-1)) {
    Array tip = product;
    while (tip.value().hasOneUse()) {
      Operation *user = *tip.value().user_begin();
      if (!isa<hr::ReshapeOp, hr::ElementwiseOp>(user))
        break;
      Array next = tip.with(user->getResult(0));
      product.builder().moveTo(user);
      if (next.rank() == 0 || next.size(-1) != channels)
        break;
      if (auto op = dyn_cast<hr::ElementwiseOp>(user)) {
        if (!extend(op, tip.value()))
          break;
        ++length;
        end = next;
      }
      tip = next;
    }
  }

  Array end;
  std::optional<Array> scale, shift;
  unsigned length = 0;

private:
  /// `value` as a vector of finite numbers, if it is known and differs only from channel to
  /// channel.
  std::optional<Array> perChannel(Value value) const {
    if (!hr::isKnown(value.getDefiningOp<hr::BroadcastOp>() ? value.getDefiningOp()->getOperand(0)
                                                            : value))
      return std::nullopt;
    Array source = end.with(value);
    if (auto op = value.getDefiningOp<hr::BroadcastOp>();
        op && (op.getAxes().empty() || op.getAxes() == ArrayRef(source.rank() - 1)))
      source = broadcastTo(end.with(op.getInput()), channels);
    if (source.elementCount() != channels)
      return std::nullopt;
    return finite(reshape(source, channels));
  }

  /// A factor that is not finite would turn a sum's infinities into NaN.
  static std::optional<Array> finite(const Array &x) {
    std::optional<Tensor> values = x.builder().valueOf(x.value());
    bool isFinite = !values || llvm::all_of(widened<double>(*values),
                                            [](double value) { return std::isfinite(value); });
    return isFinite ? std::optional(x) : std::nullopt;
  }

  bool extend(hr::ElementwiseOp op, Value chained) {
    Function function = hr::functionOf(op);
    bool isFirst = op.getInputs()[0] == chained,
         commutes = function == Function::Add || function == Function::Mul;
    if (!commutes && !(isFirst && (function == Function::Sub || function == Function::Div)))
      return false;
    std::optional<Array> other = perChannel(op.getInputs()[isFirst ? 1 : 0]);
    if (other && function == Function::Div)
      other = finite(1 / *other);
    if (!other)
      return false;
    if (function == Function::Add || function == Function::Sub) {
      Array term = function == Function::Sub ? -*other : *other;
      shift = shift ? *shift + term : term;
    } else {
      scale = scale ? *scale * *other : *other;
      shift = shift ? std::optional(*shift * *other) : std::nullopt;
    }
    return true;
  }

  Size channels;
};

void foldChain(Operation *op, Weights weights, GraphBuilder &builder) {
  Array product(builder, op->getResult(0));
  AffineChain chain(product);
  if (!chain.scale && chain.length < 2)
    return;

  // The scale is computed along the chain, so the product moves to its end.
  Operation *last = chain.end.value().getDefiningOp();
  builder.moveTo(last);
  if (Array source = product.with(weights.operand->get()); chain.scale)
    weights.operand->set((source * broadcast(*chain.scale, source.shape(), weights.axis)).value());
  Array result = product.with(OpBuilder(last).clone(*op)->getResult(0));
  if (chain.shift)
    result = result + *chain.shift;
  last->getResult(0).replaceAllUsesWith(reshape(result, chain.end.shape()).value());
}

struct FoldScales : HeadracePass<impl::FoldScalesBase<FoldScales>> {
  void transform() override {
    GraphBuilder builder(getOperation().front());
    for (Operation *op : collect(getOperation()))
      if (Weights weights = weightsOf(op); weights.operand)
        atNode(op, [&] { foldChain(op, weights, builder); });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace headrace
