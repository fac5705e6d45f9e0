#include "compiler/frontend/tensorflow/split/Splitter.h"

#include "compiler/frontend/tensorflow/ops/Bundles.h"
#include "compiler/frontend/tensorflow/ops/ListVectors.h"
#include "compiler/frontend/tensorflow/ops/OpTable.h"
#include "compiler/frontend/tensorflow/split/ControlFlowBuilder.h"
#include "runtime/core/Fork.h"

namespace headrace {
namespace {

bool isVariant(Value value) { return dtypeOf(value) == DType::Variant; }

/// A few ordinary ops take lists and optionals: those that gradients use, and those that stack.
Results rewrite(const TfOp &op, const OpDef &definition, ArrayRef<Value> inputs) {
  if (llvm::any_of(inputs, isVariant))
    if (std::optional<Results> results = rewriteListVector(op, definition.name))
      return *results;
  if (definition.name == "ZerosLike" && llvm::any_of(inputs, isVariant))
    return zerosLikeVariant(op[0]);
  if (definition.name != "AddN" || llvm::none_of(inputs, isVariant))
    return definition.rewrite(op);
  Array sum = op[0];
  for (size_t index = 1; index < inputs.size(); ++index)
    sum = addVariants(sum, op[index]);
  return sum;
}

void checkTypes(Operation *op, ArrayRef<Array> results) {
  if (results.size() != op->getNumResults())
    fail(Fault::Model, "it has {} outputs, but its inputs give {}", op->getNumResults(),
         results.size());
  for (auto [declared, result] : llvm::zip(op->getResults(), results))
    if (dtypeOf(declared) != result.dtype() && isIn(dtypeOf(declared), Values) &&
        !isAbsent(result.value()) && !bundleOf(result.value(), variableKind) &&
        !bundleOf(result.value(), broadcastAxesKind))
      fail(Fault::Model, "its output is declared as {}, but its inputs give {}",
           nameOf(dtypeOf(declared)), nameOf(result.dtype()));
}

} // namespace

Splitter::Arrays Splitter::arraysOf(ValueRange sources) {
  return llvm::map_to_vector(sources, [&](Value source) { return Array(builder, lookUp(source)); });
}

Splitter::Arrays Splitter::splitBlock(Block &block, ArrayRef<Array> arguments) {
  if (arguments.size() != block.getNumArguments())
    fail(Fault::Model, "a region has {} arguments; expected {}", block.getNumArguments(),
         arguments.size());
  for (auto [source, argument] : llvm::zip(block.getArguments(), arguments))
    mapping.map(source, argument.value());
  for (Operation &op : block.without_terminator())
    split(&op);
  return arraysOf(block.getTerminator()->getOperands());
}

Splitter::Arrays Splitter::splitNode(Operation *op) {
  const OpDef &definition = *findOp(tf::nameOf(op));
  SmallVector<Value> inputs =
      llvm::map_to_vector(op->getOperands(), [&](Value source) { return lookUp(source); });
  Results results;
  try {
    results = rewrite(TfOp(op, inputs, definition, builder), definition, inputs);
    for (const Array &result : results)
      if (result.dtype() == DType::Variant && !result.value().getDefiningOp<hr::BundleOp>())
        fail(Fault::Unsupported, "the op does not take lists or other variants");
  } catch (const Error &) {
    if (llvm::any_of(inputs, isAbsent))
      fail(Fault::Input, "one of its inputs comes from a branch that was not taken");
    throw;
  }
  checkTypes(op, results);
  return Arrays(results);
}

/// TensorFlow takes any tensor for a condition: a scalar is true unless it is zero, and any other
/// unless it is empty.
Size Splitter::truthOf(const Array &condition) {
  if (condition.rank() > 0)
    return min(condition.elementCount(), 1);
  Array flag = condition.dtype() == DType::Bool
                   ? condition
                   : notEqual(condition, zeros(builder, condition.dtype(), {}));
  return builder.readSizes(flag.value()).front();
}

Splitter::Arrays Splitter::splitIf(tf::IfRegionOp op) {
  Size truth = atNode(op, [&] { return truthOf(arraysOf(op.getCond()).front()); });
  return buildBranch(builder, op, truth, /*caseCount=*/2, [&](size_t isTrue) {
    return splitBlock((isTrue ? op.getThenBranch() : op.getElseBranch()).front());
  });
}

Splitter::Arrays Splitter::splitCase(tf::CaseRegionOp op) {
  Size index = atNode(op, [&] {
    Array array = arraysOf(op.getBranchIndex()).front();
    requireRank(array, 0, "the index");
    requireType(array, Ints);
    if (op.getBranches().empty())
      fail(Fault::Model, "it has no branch");
    return builder.readSizes(array.value()).front();
  });
  return buildBranch(builder, op, index, op.getBranches().size(),
                     [&](size_t number) { return splitBlock(op.getBranches()[number].front()); });
}

Splitter::Arrays Splitter::splitLoop(tf::WhileRegionOp op) {
  auto test = [&](ArrayRef<Array> values) {
    Arrays condition = splitBlock(op.getCond().front(), values);
    return atNode(op, [&] {
      if (condition.empty())
        fail(Fault::Model, "its condition gives no value");
      return truthOf(condition.front());
    });
  };
  return buildLoop(builder, op, arraysOf(op.getInput()), test, [&](ArrayRef<Array> values) {
    return splitBlock(op.getStep().front(), values);
  });
}

void Splitter::split(Operation *op) {
  const OpDef *definition = findOp(tf::nameOf(op));
  if (!isa<tf::IfRegionOp, tf::CaseRegionOp, tf::WhileRegionOp, tf::ClusterOp>(op) &&
      !(definition && definition->rewrite)) {
    builder.raw().clone(*op, mapping);
    return;
  }
  pauseForFork();
  // Each loop is tried a few times, so a small graph of nested ones could take for ever.
  enforceLimit(hr::limitsOf(op->getContext()), &Limits::nodes, ++nodesSplit / 2,
               "its nested loops expand to more nodes than");
  // IR that was written by hand has no nodes, but errors and reports name each op's node.
  if (nodeOf(op->getLoc()).empty())
    op->setLoc(nodeLocation(op->getContext(), tf::nameOf(op), tf::nameOf(op)));
  builder.setProvenance(Provenance::of(op));
  Arrays results =
      TypeSwitch<Operation *, Arrays>(op)
          .Case([&](tf::IfRegionOp op) { return splitIf(op); })
          .Case([&](tf::CaseRegionOp op) { return splitCase(op); })
          .Case([&](tf::WhileRegionOp op) { return splitLoop(op); })
          .Case([&](tf::ClusterOp op) { return splitBlock(*op.getBody()); })
          .Default([&](Operation *) { return atNode(op, [&] { return splitNode(op); }); });
  if (results.size() != op->getNumResults())
    atNode(op,
           [] { fail(Fault::Model, "it has another number of outputs than its regions give"); });
  for (auto [source, result] : llvm::zip(op->getResults(), results))
    mapping.map(source, result.value());
}

} // namespace headrace
