#include "compiler/frontend/tensorflow/split/ControlFlowBuilder.h"

#include "compiler/frontend/tensorflow/split/AbstractValue.h"
#include "compiler/frontend/tensorflow/split/BranchChoices.h"
#include "compiler/ir/Pass.h"
#include "runtime/program/Messages.h"

namespace headrace {
namespace {

using AbstractValues = std::vector<AbstractValue>;

SmallVector<Type> typesOf(const AbstractValues &known, MLIRContext *context) {
  SmallVector<Type> types;
  for (const AbstractValue &abstract : known)
    abstract.addTypes(context, types);
  return types;
}

SmallVector<Value> carry(const AbstractValues &known, ArrayRef<Array> values) {
  SmallVector<Value> carried;
  for (auto [abstract, value] : llvm::zip_equal(known, values))
    abstract.carry(value, carried);
  return carried;
}

SmallVector<Array> rebuild(const AbstractValues &known, GraphBuilder &builder, ValueRange carried) {
  SmallVector<Array> values;
  for (const AbstractValue &abstract : known)
    values.push_back(abstract.rebuild(builder, carried));
  return values;
}

AbstractValues join(const AbstractValues &known, ArrayRef<Array> values, Operation *scope) {
  if (values.size() != known.size())
    fail(Fault::Model, "one of its regions has {} values; expected {}", values.size(),
         known.size());
  AbstractValues joined;
  for (auto [abstract, value] : llvm::zip(known, values))
    joined.push_back(abstract.join(AbstractValue::of(value, scope)));
  return joined;
}

AbstractValues abstractValuesOf(ArrayRef<Array> values) {
  AbstractValues known;
  for (const Array &value : values)
    known.push_back(AbstractValue::of(value, nullptr));
  return known;
}

/// Whether each iteration only adds the same amount, which cannot overflow in any time that
/// matters.
bool isCounter(const Array &before, const Array &after, hr::LoopOp loop) {
  GraphBuilder &builder = before.builder();
  Size step = builder.readSizes(after.value()).front() - builder.readSizes(before.value()).front();
  return !step.mentions([&](Size::Symbol symbol) {
    return loop->isAncestor(symbol.value.getParentBlock()->getParentOp());
  });
}

void failWhenRun(GraphBuilder &builder, Operation *source, StringRef message) {
  hr::CheckOp::create(builder.raw(), source->getLoc(), format::Relation::Equal, builder.index(0),
                      builder.index(1), /*shown=*/ValueRange(), escapeBlanks(message),
                      /*guard=*/false);
}

/// For a region that may never run, so that a fault in its inputs must wait until it does.
std::optional<SmallVector<Array>> buildOrDefer(GraphBuilder &builder, Operation *source,
                                               function_ref<SmallVector<Array>()> build) {
  Block *target = builder.raw().getInsertionBlock();
  try {
    return build();
  } catch (const Error &error) {
    if (error.fault() != Fault::Input && error.fault() != Fault::Run)
      throw;
    builder.raw().setInsertionPointToEnd(target);
    failWhenRun(builder, source, error.what());
    return std::nullopt;
  }
}

/// As `buildOrDefer`, for a rank that the model may never have been meant for. Adds its fault to
/// `faults`.
std::optional<SmallVector<Array>> buildOrDiscard(GraphBuilder &builder, Operation *source,
                                                 function_ref<SmallVector<Array>()> build,
                                                 std::vector<Error> &faults) {
  Block *target = builder.raw().getInsertionBlock();
  try {
    return build();
  } catch (const Error &error) {
    if (!llvm::is_contained({Fault::Input, Fault::Run, Fault::Unsupported, Fault::Model},
                            error.fault()))
      throw;
    while (!target->empty())
      builder.discard(&target->back());
    builder.raw().setInsertionPointToEnd(target);
    failWhenRun(builder, source, error.what());
    faults.push_back(error);
    return std::nullopt;
  }
}

/// One that other code could avoid comes first, since the driver then tries that.
[[noreturn]] void throwOneOf(ArrayRef<Error> faults) {
  const Error *found = std::ranges::find(faults, Fault::Unsupported, &Error::fault);
  throw Error(found == faults.end() ? faults.front() : *found);
}

/// A case that cannot occur gives no result at all.
SmallVector<Array> buildCases(GraphBuilder &builder, Operation *source, const Size &selector,
                              size_t caseCount, CaseBuilder buildCase, size_t resultCount,
                              BranchKind kind) {
  SmallVector<Array> nothing(resultCount, makeBundle(builder, absentKind));
  auto build = [&](size_t number) {
    SmallVector<Array> values = llvm::map_to_vector(buildCase(number), resolve);
    return values.empty() && kind != BranchKind::OfModel ? nothing : values;
  };
  if (std::optional<int64_t> number = selector.number())
    return build(std::min<size_t>(*number, caseCount - 1));

  // The op's types are known only once its regions are, so those are built in a draft of it.
  OpBuilder &ops = builder.raw();
  Provenance provenance = builder.provenance();
  auto create = [&](TypeRange types) {
    return hr::BranchOp::create(ops, source->getLoc(), types, builder.index(selector),
                                /*assertion=*/false, caseCount);
  };
  hr::BranchOp draft = create({});
  SmallVector<SmallVector<Array>, 2> yielded;
  std::vector<Error> faults;
  for (Region &region : draft.getCases()) {
    ops.createBlock(&region);
    builder.setProvenance(provenance);
    auto buildThis = [&] { return build(region.getRegionNumber()); };
    yielded.push_back((kind == BranchKind::OfModel
                           ? buildOrDefer(builder, source, buildThis)
                           : buildOrDiscard(builder, source, buildThis, faults))
                          .value_or(nothing));
    if (yielded.back().size() != resultCount)
      atNode(source, [&] {
        fail(Fault::Model, "one of its regions has {} values; expected {}", yielded.back().size(),
             resultCount);
      });
  }
  if (faults.size() == caseCount) {
    ops.setInsertionPointAfter(draft);
    builder.discard(draft);
    throwOneOf(faults);
  }

  builder.setLocation(source->getLoc());
  BranchChoices choices(draft, kind, yielded);
  AbstractValues known = abstractValuesOf(nothing);
  for (ArrayRef<Array> values : yielded)
    known = atNode(source, [&] { return join(known, values, draft); });
  for (auto [values, region] : llvm::zip(yielded, draft.getCases())) {
    ops.setInsertionPointToEnd(&region.front());
    hr::YieldOp::create(ops, source->getLoc(), carry(known, values));
  }

  ops.setInsertionPointAfter(draft);
  hr::BranchOp branch = create(typesOf(known, builder.context()));
  for (auto [region, drafted] : llvm::zip(branch.getCases(), draft.getCases()))
    region.takeBody(drafted);
  draft.erase();
  builder.setProvenance(provenance);
  return choices.complete(rebuild(known, builder, branch.getResults()));
}

SmallVector<Array> buildAlternatives(Operation *source, const Choice &choice, size_t resultCount,
                                     function_ref<SmallVector<Array>()> build, BranchKind kind) {
  // A loop that adds an axis in each iteration would otherwise have no fixed point.
  constexpr size_t highestRankInLoop = 8;
  GraphBuilder &builder = choice.alternatives.front().builder();
  Operation *owner = builder.raw().getInsertionBlock()->getParentOp();
  bool isInLoop = isa<hr::LoopOp>(owner) || owner->getParentOfType<hr::LoopOp>();
  auto buildCase = [&](size_t number) {
    SmallVector<Form> forms = formsOf(choice.alternatives[number]);
    if (isInLoop && kind == BranchKind::OfRanks && forms.size() == 1 &&
        forms.front().shape.size() > highestRankInLoop)
      atNode(source, [] {
        fail(Fault::Unsupported, "in a loop, a rank that depends on data may be at most {}",
             +highestRankInLoop);
      });
    return forms.empty() ? SmallVector<Array>() : build();
  };
  return buildCases(builder, source, choice.selector, choice.alternatives.size(), buildCase,
                    resultCount, kind);
}

/// The `resultCount` results of `function` on the tensor that `value` turns out to be.
SmallVector<Array> buildOnTensor(const Array &value, size_t resultCount, BranchKind kind,
                                 function_ref<SmallVector<Array>(const Array &)> function) {
  std::optional<Choice> choice = Choice::of(value);
  if (!choice) {
    Array tensor = resolve(value);
    return isAbsent(tensor.value()) ? SmallVector<Array>(resultCount, tensor) : function(tensor);
  }
  auto build = [&] { return buildOnTensor(value, resultCount, kind, function); };
  return buildAlternatives(value.value().getDefiningOp(), *choice, resultCount, build, kind);
}

} // namespace

SmallVector<Array> buildBranch(GraphBuilder &builder, Operation *source, const Size &selector,
                               size_t caseCount, CaseBuilder buildCase,
                               std::optional<size_t> resultCount) {
  return buildCases(builder, source, selector, caseCount, buildCase,
                    resultCount.value_or(source->getNumResults()), BranchKind::OfModel);
}

SmallVector<Array> buildForRanks(GraphBuilder &builder, Operation *source, const Size &selector,
                                 size_t caseCount, CaseBuilder buildCase, size_t resultCount) {
  return buildCases(builder, source, selector, caseCount, buildCase, resultCount,
                    BranchKind::OfRanks);
}

SmallVector<Array> buildForAlternatives(Operation *source, const Choice &choice, size_t resultCount,
                                        function_ref<SmallVector<Array>()> build) {
  return buildAlternatives(source, choice, resultCount, build, BranchKind::OfRanks);
}

Array mapAlternatives(const Array &value, function_ref<Array(const Array &)> function) {
  return buildOnTensor(value, 1, BranchKind::OfRanks,
                       [&](const Array &tensor) { return SmallVector{function(tensor)}; })[0];
}

Padded mergeAlternatives(const Array &value, size_t rank) {
  GraphBuilder &builder = value.builder();
  if (!isChoice(value.value()))
    return {padToRank(value, rank), value.rank()};
  SmallVector<Array> merged = buildOnTensor(value, 2, BranchKind::Merging, [&](const Array &x) {
    return SmallVector{padToRank(x, rank), sizeScalar(builder, DType::Int64, x.rank())};
  });
  if (isAbsent(merged[0].value())) {
    // No call comes here, since the only alternatives that are left have failed.
    Form form = formsOf(value).front();
    for (Size &size : form.shape)
      size = size.number().value_or(0);
    return mergeAlternatives(zeros(builder, form.dtype, form.shape), rank);
  }
  return {merged[0], builder.readSizes(merged[1].value()).front()};
}

SmallVector<Array> buildLoop(GraphBuilder &builder, Operation *source, ArrayRef<Array> initial,
                             TestBuilder buildTest, StepBuilder buildStep) {
  OpBuilder &ops = builder.raw();
  Location location = source->getLoc();
  for (AbstractValues assumed = atNode(source, [&] { return abstractValuesOf(initial); });;) {
    builder.setLocation(location);
    SmallVector<Type> types = typesOf(assumed, builder.context());
    auto loop = hr::LoopOp::create(ops, location, types, carry(assumed, initial));
    auto enter = [&](Region &region) {
      Block *block = ops.createBlock(&region, {}, types, SmallVector(types.size(), location));
      builder.setLocation(location);
      return rebuild(assumed, builder, block->getArguments());
    };

    Size truth = buildTest(enter(loop.getTest()));
    hr::YieldOp::create(ops, location, builder.index(truth));

    SmallVector<Array> before = enter(loop.getStep()), after = before;
    if (truth != 0)
      after = buildOrDefer(builder, source, [&] { return buildStep(before); }).value_or(before);
    AbstractValues joined = atNode(source, [&] { return join(assumed, after, loop); });
    for (auto [abstract, old, next] : llvm::zip(joined, before, after))
      if (abstract.isCount() && !isAbsent(old.value()) && !isAbsent(next.value()) &&
          !isCounter(old, next, loop))
        abstract.stopCounting();

    bool isFixedPoint = joined == assumed;
    builder.setLocation(location);
    if (isFixedPoint)
      hr::YieldOp::create(ops, location, carry(assumed, after));
    ops.setInsertionPointAfter(loop);
    if (isFixedPoint)
      return rebuild(assumed, builder, loop.getResults());
    builder.discard(loop);
    assumed = std::move(joined);
  }
}

} // namespace headrace
