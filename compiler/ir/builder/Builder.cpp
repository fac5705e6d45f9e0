// The builder folds as it goes. An op on small constants is evaluated at once. An op on weights may
// be marked *frozen*, which makes the runtime compute it once, when the model loads. An op on small
// tensors of sizes becomes index arithmetic (see FoldSizes.cpp).

#include "compiler/ir/builder/Builder.h"

#include "compiler/ir/builder/CheckMessage.h"
#include "compiler/ir/builder/Indexing.h"
#include "compiler/ir/builder/KnownValues.h"
#include "runtime/evaluator/Wide.h"
#include "runtime/program/Guards.h"

namespace headrace {
namespace {

using format::Relation;

int64_t elementsOf(Value value) { return cast<ShapedType>(value.getType()).getNumElements(); }

/// Follows first operands from a known value to the constant, weight or frozen op behind it.
/// Returns null if it comes from an iota.
Operation *storageOf(Value value) {
  Operation *op = value.getDefiningOp();
  while (op && !hr::isStored(op))
    op = op->getNumOperands() ? op->getOperand(0).getDefiningOp() : nullptr;
  return op;
}

/// Whether an op on known operands is better computed once and kept than computed in each call.
bool isWorthFreezing(hr::PrimitiveOp op) {
  constexpr int64_t smallElements = 1 << 20, fewProducts = 1 << 24;
  int64_t elements = elementsOf(op->getResult(0)), stored = 0;
  if (isa<hr::PackOp, hr::WinogradFilterOp>(op))
    return true;
  if (isa<hr::BroadcastOp, hr::IotaOp>(op))
    return false;
  // This gather is a bounds check. It should fail in a call that reaches it, not while loading.
  if (auto gather = dyn_cast<hr::GatherOp>(*op);
      gather && onlyChecksIndices(gather) && !isSmall(gather.getInput()))
    return false;
  if (isa<hr::ReshapeOp>(op))
    return hr::isStored(op->getOperand(0).getDefiningOp());
  // The reference evaluator is slow at these ops, so limit the work. The result's size times the
  // first operand's is a generous estimate of it.
  if (isa<hr::ContractOp, hr::ConvolveOp, hr::PoolOp>(op))
    return elements <= fewProducts / std::max<int64_t>(elementsOf(op->getOperand(0)), 1);
  for (Value operand : hr::tensorsOf(op)) {
    elements = std::max(elements, elementsOf(operand));
    if (Operation *storage = storageOf(operand))
      stored += elementsOf(storage->getResult(0));
  }
  return elements <= std::max(smallElements, 2 * stored);
}

} // namespace

bool isDataDependent(const Size &size) {
  return size.mentions([](Size::Symbol symbol) {
    return isa<BlockArgument>(symbol.value)
               ? !isa<func::FuncOp>(symbol.value.getParentBlock()->getParentOp())
               : !symbol.value.getDefiningOp<hr::CoordinateOp>();
  });
}

void insertAfterSymbols(OpBuilder &builder, ArrayRef<Size> sizes, Block &block) {
  Block *innermost = &block;
  Operation *last = nullptr;
  auto follow = [&](Size::Symbol symbol) {
    Block *owner = symbol.value.getParentBlock();
    if (innermost->getParent()->isProperAncestor(owner->getParent())) {
      innermost = owner;
      last = nullptr;
    }
    Operation *definition = symbol.value.getDefiningOp();
    if (owner == innermost && definition && (!last || last->isBeforeInBlock(definition)))
      last = definition;
    return false;
  };
  for (const Size &size : sizes)
    size.mentions(follow);
  builder.setInsertionPoint(innermost, last ? std::next(last->getIterator()) : innermost->begin());
}

std::optional<bool> decide(Relation relation, const Size &a, const Size &b) {
  if (std::optional<int64_t> x = a.number(), y = b.number(); x && y)
    return holds(relation, *x, *y);
  bool equal = a == b, different = provablyAtMost(a + 1, b) || provablyAtMost(b + 1, a);
  switch (relation) {
  case Relation::Equal:
  case Relation::NotEqual:
    return equal || different ? std::optional(equal == (relation == Relation::Equal))
                              : std::nullopt;
  case Relation::AtMost:
    return provablyAtMost(a, b) || different ? std::optional(provablyAtMost(a, b)) : std::nullopt;
  default:
    return equal || a == 1 || b == 1 ? std::optional(true) : std::nullopt;
  }
}

GraphBuilder::GraphBuilder(Block &entry)
    : entry(entry), ops(OpBuilder::atBlockBegin(&entry)), location(ops.getUnknownLoc()) {}

void GraphBuilder::moveTo(Operation *op) {
  ops.setInsertionPoint(op);
  setProvenance(Provenance::of(op));
}

void GraphBuilder::setProvenance(const Provenance &provenance) {
  location = provenance.location;
  hostReason = provenance.hostReason;
  mesh = provenance.mesh;
}

void GraphBuilder::discard(Operation *op) {
  auto isInside = [&](Value value) {
    return value.getDefiningOp() == op || op->isAncestor(value.getParentBlock()->getParentOp());
  };
  std::erase_if(materialized, [&](const auto &entry) { return isInside(entry.second); });
  op->walk([&](Operation *inner) {
    if (auto read = dyn_cast<hr::ReadSizesOp>(inner))
      reads.erase(read.getSource());
    for (Value result : inner->getResults())
      values.erase(result);
  });
  op->erase();
}

Value GraphBuilder::index(const Size &size) {
  for (const auto &[known, value] : materialized)
    if (known == size)
      return value;
  OpBuilder early(context());
  insertAfterSymbols(early, size, entry);
  return materialized.emplace_back(size, size.materialize(early, ops.getUnknownLoc())).second;
}

Size GraphBuilder::coordinate(int32_t mesh, int32_t axis) {
  for (hr::CoordinateOp known : entry.getOps<hr::CoordinateOp>())
    if (std::cmp_equal(known.getMesh(), mesh) && std::cmp_equal(known.getAxis(), axis))
      return Size::of(known);
  OpBuilder first = OpBuilder::atBlockBegin(&entry);
  return Size::of(hr::CoordinateOp::create(first, ops.getUnknownLoc(), mesh, axis));
}

SmallVector<Value> GraphBuilder::indices(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [&](const Size &size) { return index(size); });
}

void GraphBuilder::check(Relation relation, const Size &a, const Size &b, const Twine &message,
                         ArrayRef<Shown> shown, bool isGuard) {
  std::optional<bool> verdict = decide(relation, a, b);
  if (verdict == true)
    return;
  CheckMessage text(message.str(), a, b, shown);
  if (verdict == false)
    throw Error(isGuard ? Fault::Unsupported : Fault::Input,
                (isGuard ? unhandledCase : "") + text.withNumbers());
  hr::CheckOp::create(ops, location, relation, index(a), index(b), indices(text.shown()),
                      text.withBlanks(), isGuard);
}

void GraphBuilder::reject(const Twine &message) { throw Error(Fault::Input, message.str()); }

void GraphBuilder::require(Relation relation, const Size &a, const Size &b, const Twine &message,
                           ArrayRef<Shown> shown) {
  check(relation, a, b, message, shown, /*isGuard=*/false);
}

void GraphBuilder::assume(Relation relation, const Size &a, const Size &b, const Twine &message,
                          ArrayRef<Shown> shown) {
  check(relation, a, b, message, shown, /*isGuard=*/true);
}

void GraphBuilder::restate(hr::CheckOp check, function_ref<Size(const Size &)> rewrite) {
  Sizes sizes = llvm::map_to_vector<4>(sizesOf(check->getOperands()), rewrite);
  CheckMessage text(check.getMessage(), sizes[0], sizes[1],
                    SmallVector<Shown, 0>(sizes.begin() + 2, sizes.end()));
  check->setOperands(indices(text.sizes()));
  check.setMessage(text.withBlanks());
}

RankedTensorType GraphBuilder::resultType(DType dtype, ArrayRef<Size> shape) {
  enforceLimit(hr::limitsOf(context()), &Limits::rank, shape.size(),
               "a tensor has more dimensions than");
  Shape numbers;
  for (const Size &size : shape)
    numbers.push_back(size.number().value_or(1));
  elementCount(numbers);
  return RankedTensorType::get(staticShapeOf(shape), typeOf(dtype, context()));
}

Value GraphBuilder::constant(const Tensor &tensor) {
  return hr::ConstantOp::create(ops, location, toAttribute(tensor, context()));
}

Value GraphBuilder::fromSizes(DType dtype, ArrayRef<int64_t> shape, ArrayRef<Size> values) {
  if (!symbolicSizesOf(values).empty())
    return createUnfolded<hr::FromSizesOp>(
        dtype, fromSizesShape(*this, values.size(), Sizes(shape)), indices(values));
  Tensor tensor = Tensor::allocate(dtype, shape.vec());
  narrow<int64_t>(staticShapeOf(values), tensor);
  return constant(tensor);
}

Value GraphBuilder::fold(hr::PrimitiveOp op) {
  Value result = op->getResult(0);
  OperandRange tensors = hr::tensorsOf(op);
  auto replace = [&](Value folded) {
    values.erase(result);
    op->erase();
    return folded;
  };
  if (!op.getSizes().empty() || !symbolicSizesOf(sizesOf(hr::parametersOf(op))).empty())
    return result;

  if (!llvm::all_of(tensors, hr::isKnown)) {
    std::optional<Sizes> sizes = isSmall(result) ? foldSizes(op) : std::nullopt;
    return sizes ? replace(fromSizes(dtypeOf(result), cast<ShapedType>(result.getType()).getShape(),
                                     *sizes))
                 : result;
  }
  bool fromConstants = llvm::all_of(tensors, [](Value tensor) {
    return isSmall(tensor) && !isa_and_present<hr::WeightOp, hr::PrimitiveOp>(storageOf(tensor));
  });
  if (!isWorthFreezing(op))
    return result;
  op->setAttr(hr::frozenAttr, ops.getUnitAttr());
  if (fromConstants && isSmall(result) && !isa<hr::PackOp, hr::WinogradFilterOp>(op))
    if (std::optional<Tensor> value = valueOf(result))
      return replace(constant(*value));
  return result;
}

std::optional<Tensor> GraphBuilder::valueOf(Value wanted) {
  return evaluateKnown(wanted, FrozenVariables::Unknown, values, expandedBytes);
}

} // namespace headrace
