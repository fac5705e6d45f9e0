#include "compiler/frontend/tensorflow/flatten/Inliner.h"

#include "compiler/frontend/tensorflow/flatten/VariableOps.h"
#include "compiler/frontend/tensorflow/split/Flow.h"

#include "llvm/Support/SaveAndRestore.h"

namespace headrace {
namespace {

bool isCall(Operation *op) {
  return llvm::is_contained({"PartitionedCall", "StatefulPartitionedCall", "BatchFunction"},
                            tf::nameOf(op));
}

/// The attribute that names the function of scalars which an op of XLA's applies; or nothing.
StringRef computationKeyOf(Operation *op) {
  StringRef key = llvm::StringSwitch<StringRef>(tf::nameOf(op))
                      .Case("XlaReduceWindow", "computation")
                      .Case("XlaScatter", "update_computation")
                      .Case("XlaVariadicReduceV2", "reducer")
                      .Case("XlaVariadicSort", "comparator")
                      .Default("");
  return op->getNumRegions() == 0 ? key : "";
}

/// Where an op is placed, so is all that it does.
void inheritPlacement(Operation *from, Operation *to) {
  for (StringRef key : {StringRef(tf::outsideCompilationAttr), StringRef("_tpu_replicate"),
                        StringRef("_replication_info")})
    if (Attribute mark = from->getAttr(key); mark && !tf::nameOf(to).empty() && !to->hasAttr(key))
      to->setAttr(key, mark);
}

void checkTypes(StringRef role, TypeRange own, StringRef key, TypeRange declared) {
  if (own.size() != declared.size())
    fail(Fault::Model, "its function '{}' has {} {}s; expected {}", key.str(), declared.size(),
         role.str(), own.size());
  for (auto [index, given, wanted] : llvm::enumerate(own, declared))
    if (getElementTypeOrSelf(given) != getElementTypeOrSelf(wanted) &&
        dtypeOf(given) != dtypeOf(wanted))
      fail(Fault::Model, "{} {} of its function '{}' is {}; expected {}", role.str(), index,
           key.str(), nameOf(dtypeOf(wanted)), nameOf(dtypeOf(given)));
}

Operation *createWithRegions(OpBuilder &builder, Operation *op, StringRef name, ValueRange operands,
                             size_t regions, TypeRange firstResults = {}) {
  OperationState state(op->getLoc(), name, operands, firstResults);
  state.addTypes(op->getResultTypes());
  state.addAttribute("is_stateless", builder.getBoolAttr(isDeclaredStateless(op)));
  for (size_t region = 0; region < regions; ++region)
    state.addRegion()->emplaceBlock();
  Operation *formed = builder.create(state);
  inheritPlacement(op, formed);
  return formed;
}

} // namespace

void Inliner::flatten(func::FuncOp function) {
  active.push_back(function);
  expandInside(function);
  active.pop_back();
  updateType(function);
}

bool Inliner::expands(Operation *op) const {
  return isCall(op) ||
         (controlFlow == ControlFlow::FormRegions &&
          (isEitherForm(op, "If") || isEitherForm(op, "Case") || isEitherForm(op, "While") ||
           tf::nameOf(op) == "For" || !computationKeyOf(op).empty()));
}

void Inliner::expandInside(Operation *root) {
  for (Operation *op : collect(root)) {
    ++cloned;
    if (!expands(op))
      continue;
    OpBuilder builder(op);
    llvm::SaveAndRestore outermost(site, CallSite());
    op->replaceAllUsesWith(expand(builder, op, op->getOperands()));
    op->erase();
  }
}

SmallVector<Value> Inliner::expand(OpBuilder &builder, Operation *op, ValueRange operands) {
  llvm::SaveAndRestore inside(site, site.enclosing(CallSite::of(op)));
  if (!isCall(op)) {
    llvm::SaveAndRestore deeper(nesting, nesting + 1);
    if (StringRef key = computationKeyOf(op); !key.empty())
      return formComputation(builder, op, operands, key)->getResults();
    if (tf::nameOf(op) == "For")
      return formCountedLoop(builder, op, operands)->getResults().drop_front();
    return (isEitherForm(op, "While") ? formLoop(builder, op, operands)
                                      : formConditional(builder, op, operands))
        ->getResults();
  }

  auto previous = [&, block = builder.getInsertionBlock()] {
    return builder.getInsertionPoint() == block->begin() ? nullptr
                                                         : &*std::prev(builder.getInsertionPoint());
  };
  Operation *before = previous();
  SmallVector<Value> results = inlineCall(builder, op, operands);
  for (Operation *copy = previous(); copy != before; copy = copy->getPrevNode())
    inheritPlacement(op, copy);
  return results;
}

Operation *Inliner::formConditional(OpBuilder &builder, Operation *op, ValueRange operands) {
  bool isIf = isEitherForm(op, "If");
  SmallVector<std::pair<StringRef, Attribute>> branches;
  if (isIf)
    for (StringRef key : {"then_branch", "else_branch"})
      branches.emplace_back(key, op->getAttr(key));
  else if (auto names = op->getAttrOfType<ArrayAttr>("branches"))
    for (Attribute name : names)
      branches.emplace_back("branches", name);
  atNode(op, [&] {
    if (operands.empty() || branches.empty())
      fail(Fault::Model, "it has no {}", operands.empty() ? "input" : "branch");
    if (!isIf && dtypeOf(operands[0]) != DType::Int32)
      fail(Fault::Model, "its branch index is {}; expected int32", nameOf(dtypeOf(operands[0])));
  });

  Operation *formed = createWithRegions(
      builder, op, isIf ? tf::IfRegionOp::getOperationName() : tf::CaseRegionOp::getOperationName(),
      operands.take_front(), branches.size());
  ValueRange inputs = operands.drop_front();
  for (auto [branch, region] : llvm::zip(branches, formed->getRegions())) {
    func::FuncOp callee = calleeOf(op, branch.first, branch.second, inputs.getTypes());
    atNode(op, [&] {
      checkTypes("output", op->getResultTypes(), branch.first, callee.getResultTypes());
    });
    OpBuilder inside(region);
    tf::YieldOp::create(inside, op->getLoc(), copyBody(inside, callee, inputs));
  }
  return formed;
}

Operation *Inliner::formLoop(OpBuilder &builder, Operation *op, ValueRange operands) {
  func::FuncOp test = calleeOf(op, "cond", op->getAttr("cond"), operands.getTypes());
  func::FuncOp step = calleeOf(op, "body", op->getAttr("body"), operands.getTypes());
  atNode(op, [&] {
    if (test.getNumResults() != 1)
      fail(Fault::Model, "its function 'cond' has {} outputs; expected 1", test.getNumResults());
    checkTypes("output", operands.getTypes(), "body", step.getResultTypes());
    checkTypes("output", op->getResultTypes(), "body", step.getResultTypes());
  });

  Operation *formed =
      createWithRegions(builder, op, tf::WhileRegionOp::getOperationName(), operands, 2);
  for (auto [callee, region] : llvm::zip(std::array{test, step}, formed->getRegions())) {
    for (Type type : callee.getArgumentTypes())
      region.addArgument(type, op->getLoc());
    OpBuilder inside(region);
    tf::YieldOp::create(inside, op->getLoc(), copyBody(inside, callee, region.getArguments()));
  }
  return formed;
}

Operation *Inliner::formComputation(OpBuilder &builder, Operation *op, ValueRange operands,
                                    StringRef key) {
  // The op's rewrite checks the types, since it knows what the function takes.
  func::FuncOp callee = calleeOf(op, key, op->getAttr(key), std::nullopt);
  OperationState state(op->getLoc(), op->getName(), operands, op->getResultTypes(), op->getAttrs());
  state.attributes.erase(key);
  Region &region = *state.addRegion();
  region.emplaceBlock();
  for (Type type : callee.getArgumentTypes())
    region.addArgument(type, op->getLoc());
  Operation *formed = builder.create(state);
  OpBuilder inside(formed->getRegion(0));
  tf::YieldOp::create(inside, op->getLoc(),
                      copyBody(inside, callee, formed->getRegion(0).getArguments()));
  return formed;
}

/// A loop whose first carried value is the counter.
Operation *Inliner::formCountedLoop(OpBuilder &builder, Operation *op, ValueRange operands) {
  atNode(op, [&] {
    if (operands.size() < 3)
      fail(Fault::Model, "it has {} inputs; expected at least 3", operands.size());
  });
  Value start = operands[0], limit = operands[1], delta = operands[2];
  SmallVector<Value> initial = {start};
  llvm::append_range(initial, operands.drop_front(3));
  func::FuncOp step = calleeOf(op, "body", op->getAttr("body"), ValueRange(initial).getTypes());
  atNode(op, [&] {
    checkTypes("output", operands.drop_front(3).getTypes(), "body", step.getResultTypes());
    checkTypes("output", op->getResultTypes(), "body", step.getResultTypes());
  });

  Type number = UnrankedTensorType::get(builder.getI32Type());
  Type truth = UnrankedTensorType::get(builder.getI1Type());
  auto node = [&](OpBuilder &at, StringRef name, ValueRange inputs, Type type) -> Value {
    return createNode(at, op->getLoc(), name, inputs, type)->getResult(0);
  };
  Value zero = node(builder, "ZerosLike", delta, number);
  Value rises = node(builder, "Greater", {delta, zero}, truth);
  Value falls = node(builder, "Less", {delta, zero}, truth);
  auto goesOn = [&](OpBuilder &at, Value counter) {
    Value up = node(at, "LogicalAnd", {rises, node(at, "Less", {counter, limit}, truth)}, truth);
    Value down =
        node(at, "LogicalAnd", {falls, node(at, "Greater", {counter, limit}, truth)}, truth);
    return node(at, "LogicalOr", {up, down}, truth);
  };
  Value isEmpty = node(builder, "Equal", {start, limit}, truth);
  Value ends = node(builder, "LogicalOr", {isEmpty, goesOn(builder, start)}, truth);
  createNode(builder, op->getLoc(), "Assert", {ends, start, limit, delta});

  Operation *formed =
      createWithRegions(builder, op, tf::WhileRegionOp::getOperationName(), initial, 2, number);
  for (Region &region : formed->getRegions()) {
    for (Type type : step.getArgumentTypes())
      region.addArgument(type, op->getLoc());
    OpBuilder inside(region);
    Value counter = region.getArgument(0);
    bool isTest = region.getRegionNumber() == 0;
    SmallVector<Value> next = {isTest ? goesOn(inside, counter)
                                      : node(inside, "AddV2", {counter, delta}, number)};
    if (!isTest)
      next.append(copyBody(inside, step, region.getArguments()));
    tf::YieldOp::create(inside, op->getLoc(), next);
  }
  return formed;
}

SmallVector<Value> Inliner::inlineCall(OpBuilder &builder, Operation *call, ValueRange operands) {
  func::FuncOp callee = calleeOf(call, "f", call->getAttr("f"), operands.getTypes());
  atNode(call, [&] { checkTypes("output", call->getResultTypes(), "f", callee.getResultTypes()); });
  return copyBody(builder, callee, operands);
}

func::FuncOp Inliner::calleeOf(Operation *caller, StringRef key, Attribute name,
                               std::optional<TypeRange> operands) {
  return atNode(caller, [&] {
    auto symbol = dyn_cast_if_present<FlatSymbolRefAttr>(name);
    auto callee = symbol ? symbols.lookup<func::FuncOp>(symbol.getAttr()) : nullptr;
    if (!callee || !callee.getBody().hasOneBlock())
      fail(Fault::Model, "its attribute '{}' names no function", key.str());
    if (operands)
      checkTypes("input", *operands, key, callee.getArgumentTypes());
    if (llvm::is_contained(active, callee))
      fail(Fault::Unsupported, "its function calls itself");
    const Limits &limits = hr::limitsOf(caller->getContext());
    enforceLimit(limits, &Limits::nesting, nesting, "branches and loops nest deeper than");
    enforceLimit(limits, &Limits::callDepth, active.size() - std::min(nesting, active.size()),
                 "calls nest deeper than");
    // Functions that call each other twice over grow exponentially, however small their file.
    enforceLimit(limits, &Limits::nodes, cloned, "calls expand to more nodes than");
    return callee;
  });
}

SmallVector<Value> Inliner::copyBody(OpBuilder &builder, func::FuncOp callee, ValueRange operands) {
  active.push_back(callee);
  IRMapping mapping;
  mapping.map(callee.getArguments(), operands);
  auto mappedOperands = [&](Operation *op) {
    return llvm::map_to_vector(op->getOperands(),
                               [&](Value value) { return mapping.lookup(value); });
  };
  // An empty function counts too, or calls of it could multiply for free.
  ++cloned;
  for (Operation &op : callee.front().without_terminator()) {
    ++cloned;
    if (expands(&op)) {
      mapping.map(op.getResults(), expand(builder, &op, mappedOperands(&op)));
      continue;
    }
    Operation *copy = builder.clone(op, mapping);
    if (site.site || site.replicas)
      copy->walk([&](Operation *inner) { site.enclosing(CallSite::of(inner)).applyTo(inner); });
    expandInside(copy);
  }
  active.pop_back();
  return mappedOperands(callee.front().getTerminator());
}

} // namespace headrace
