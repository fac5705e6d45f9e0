#include "compiler/frontend/tensorflow/split/Splitter.h"

#include "compiler/frontend/tensorflow/ops/Bundles.h"
#include "compiler/frontend/tensorflow/ops/ListVectors.h"
#include "compiler/frontend/tensorflow/ops/OpTable.h"
#include "compiler/frontend/tensorflow/split/ControlFlowBuilder.h"
#include "runtime/core/Fork.h"

#include "llvm/Support/SaveAndRestore.h"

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
        !isAbsent(result.value()) && !isChoice(result.value()) &&
        !bundleOf(result.value(), variableKind) && !bundleOf(result.value(), broadcastAxesKind))
      fail(Fault::Model, "its output is declared as {}, but its inputs give {}",
           nameOf(dtypeOf(declared)), nameOf(result.dtype()));
}

/// Whether `op` takes a value whose rank depends on data as it is.
bool passesChoicesOn(Operation *op) {
  return isa<tf::WhileRegionOp>(op) || llvm::is_contained({"Identity", "IdentityN", "StopGradient",
                                                           "PreventGradient", "OptionalFromValue"},
                                                          tf::nameOf(op));
}

/// The operands that must all have one rank. Any of them settles that of the others, which keeps
/// the number of cases from multiplying.
OperandRange operandsOfOneRank(Operation *op) {
  StringRef name = tf::nameOf(op);
  if (name == "ConcatV2" && op->getNumOperands() > 0)
    return op->getOperands().drop_back();
  return name == "AddN" || name == "Pack" ? op->getOperands() : op->getOperands().take_front(0);
}

bool isPureNode(Operation *op) { return op->getNumRegions() == 0 && isMemoryEffectFree(op); }

bool isElementwise(Operation *op) {
  const OpDef *definition = findOp(tf::nameOf(op));
  return definition && definition->tier == Tier::Elementwise;
}

} // namespace

Splitter::Arrays Splitter::arraysOf(ValueRange sources) {
  return llvm::map_to_vector(sources,
                             [&](Value source) { return resolve({builder, lookUp(source)}); });
}

Splitter::Arrays Splitter::splitBlock(Block &block, ArrayRef<Array> arguments) {
  if (arguments.size() != block.getNumArguments())
    fail(Fault::Model, "a region has {} arguments; expected {}", block.getNumArguments(),
         arguments.size());
  for (auto [source, argument] : llvm::zip(block.getArguments(), arguments))
    mapping.map(source, argument.value());
  split(llvm::to_vector(llvm::make_pointer_range(block.without_terminator())));
  return arraysOf(block.getTerminator()->getOperands());
}

Splitter::Arrays Splitter::splitNode(Operation *op) {
  const OpDef &definition = *findOp(tf::nameOf(op));
  Arrays arrays = arraysOf(op->getOperands());
  MutableArrayRef<Array> alike = MutableArrayRef(arrays).take_front(operandsOfOneRank(op).size());
  const Array *settled = llvm::find_if(alike, [](const Array &x) { return !isChoice(x.value()); });
  for (Array &x : alike) {
    if (!isChoice(x.value()))
      continue;
    Array fitting = mapAlternatives(x, [&](const Array &one) {
      requireRank(one, settled->rank(), "an input");
      return one;
    });
    x = mergeAlternatives(fitting, settled->rank()).tensor;
  }
  SmallVector<Value> inputs = llvm::map_to_vector(arrays, [](const Array &x) { return x.value(); });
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

std::optional<Choice> Splitter::choiceFor(Operation *op) {
  if (passesChoicesOn(op))
    return std::nullopt;
  auto arrayOf = [&](Value source) { return Array(builder, lookUp(source)); };
  auto isOpen = [&](Value source) {
    return isChoice(lookUp(source)) && Choice::of(arrayOf(source));
  };
  OperandRange alike = operandsOfOneRank(op);
  bool isRankSettled = !llvm::all_of(alike, isOpen);
  for (auto [index, source] : llvm::enumerate(op->getOperands()))
    if (isOpen(source) &&
        !(isRankSettled && index < alike.size() && ranksDiffer(formsOf(arrayOf(source)))))
      return Choice::of(arrayOf(source));
  return std::nullopt;
}

void Splitter::splitAlternatives(ArrayRef<Operation *> &ops, const Choice &choice) {
  constexpr size_t mostCombinations = 256;
  Operation *first = ops.consume_front();
  llvm::SaveAndRestore more(combinations, combinations * choice.alternatives.size());
  if (combinations > mostCombinations)
    atNode(first, [] {
      fail(Fault::Unsupported, "the ranks of its inputs depend on data in more than {} ways",
           +mostCombinations);
    });

  // The elementwise ops that follow go into the same branch, where they can be fused.
  SetVector<Operation *> run;
  run.insert(first);
  for (; isPureNode(first) && !ops.empty() && isPureNode(ops.front()); ops.consume_front()) {
    Operation *op = ops.front();
    auto isFromRun = [&](Value source) { return run.contains(source.getDefiningOp()); };
    if (llvm::any_of(op->getOperands(),
                     [&](Value source) { return !isFromRun(source) && isChoice(lookUp(source)); }))
      break;
    if (llvm::none_of(op->getOperands(), isFromRun))
      splitOp(op);
    else if (isElementwise(op))
      run.insert(op);
    else
      break;
  }

  SmallVector<Value> needed;
  for (Operation *op : run)
    for (Value result : op->getResults())
      if (!llvm::all_of(result.getUsers(), [&](Operation *user) { return run.contains(user); }))
        needed.push_back(result);
  builder.setProvenance(Provenance::of(first));
  Arrays results = buildForAlternatives(first, choice, needed.size(), [&] {
    // The regions of an op have no more combinations for that op's sake.
    llvm::SaveAndRestore inside(combinations, first->getNumRegions() > 0 ? 1 : combinations);
    split(run.getArrayRef());
    return arraysOf(needed);
  });
  for (auto [source, result] : llvm::zip(needed, results))
    mapping.map(source, result.value());
}

void Splitter::split(ArrayRef<Operation *> ops) {
  while (!ops.empty()) {
    if (std::optional<Choice> choice = choiceFor(ops.front()))
      splitAlternatives(ops, *choice);
    else
      splitOp(ops.consume_front());
  }
}

void Splitter::splitOp(Operation *op) {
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
