// prove-independent-rows is an abstract interpretation, in one pass over the ops. It compares a
// batched call with each of the calls that were joined into it. Batch.h has the values' side of
// that; this file has control flow, failures and state.

#include "compiler/ir/Entry.h"
#include "compiler/ir/builder/Builder.h"
#include "compiler/shard/Batch.h"
#include "compiler/shard/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_PROVEINDEPENDENTROWS
#include "ShardPasses.h.inc"

namespace {

/// Throws an `Error` that says what stands in the way of the proof.
class RowProver {
public:
  explicit RowProver(func::FuncOp function) : body(function.front()), batch(body.getArguments()) {}

  void prove() {
    for (auto [index, result] : llvm::enumerate(visit(body))) {
      if (result.cause)
        refuseMixed(result);
      if (!result.hasRows() || result.axis != 0 || result.perRow != 1)
        fail(Fault::Unsupported, "output {} does not have the batch as its first dimension", index);
    }
  }

private:
  using Relation = format::Relation;

  [[noreturn]] static void refuse(Operation *op, std::string_view what) {
    StringRef node = nodeOf(op->getLoc());
    if (node.empty())
      fail(Fault::Unsupported, "{} {}", op->getName().getStringRef().str(), what);
    fail(Fault::Unsupported, "node '{}' ({}) {}", node.str(), originOf(op->getLoc()).str(), what);
  }

  [[noreturn]] static void refuseMixed(const Batched &value) {
    refuse(value.cause, "may let a row depend on other rows, or on their number or order");
  }

  Size sizeOf(Value index) const { return batch.resolve(Size::of(index)); }

  /// Of a tensor or a size that `user` hands on.
  Batched describe(Value value, Operation *user) const {
    if (!value.getType().isIndex())
      return batch.of(value);
    return batch.isShared(sizeOf(value)) ? Batched() : Batched::mixedBy(user);
  }

  /// Returns what the block yields.
  SmallVector<Batched> visit(Block &block) {
    for (Operation &op : block.without_terminator())
      visit(&op);
    Operation *end = block.getTerminator();
    return llvm::map_to_vector(end->getOperands(),
                               [&](Value value) { return describe(value, block.getParentOp()); });
  }

  void visit(Operation *op) {
    // A size is looked at where it is used.
    if (isa<hr::DimOp, hr::BroadcastSizeOp>(op) ||
        isa_and_present<arith::ArithDialect>(op->getDialect()))
      return;
    TypeSwitch<Operation *>(op)
        .Case<hr::ConstantOp, hr::WeightOp, hr::ReadVariableOp>(
            [&](Operation *) { batch.set(op->getResult(0), {}); })
        .Case<hr::LayoutOp, hr::ReadSizesOp>([&](Operation *) {
          for (Value result : op->getResults())
            batch.set(result, batch.of(op->getOperand(0)));
        })
        .Case([&](hr::PrimitiveOp primitive) {
          // A mixed value does no harm if it only goes into the message of an assertion. But an op
          // that can fail on it might fail in one call and not in the batch.
          Batched result = batch.resultOf(primitive);
          if (result.cause && hr::failureOf(op))
            refuseMixed(result);
          batch.set(op->getResult(0), result);
        })
        .Case([&](hr::HostOp host) { visitHost(host); })
        .Case([&](hr::CheckOp check) { visitCheck(check); })
        .Case([&](hr::BranchOp branch) { visitBranch(branch); })
        .Case([&](hr::LoopOp loop) { visitLoop(loop); })
        .Case(
            [&](hr::WriteVariableOp) { refuse(op, "writes a variable, or draws random numbers"); })
        .Default([&](Operation *) { refuse(op, "has no rule for a batch"); });
  }

  void visitHost(hr::HostOp op) {
    if (op.getKernel() == "Assert")
      return; // It always fails.
    if (op.getWrites() || op.getNumResults() == 0)
      refuse(op, "has an effect");
    for (Value result : op.getResults()) {
      Batched batched = batch.resultOf(op, result);
      if (batched.cause)
        refuseMixed(batched);
      batch.set(result, batched);
    }
  }

  void visitCheck(hr::CheckOp check) {
    Size a = sizeOf(check.getLhs()), b = sizeOf(check.getRhs());
    Relation relation = check.getRelation();
    if (decide(relation, batch.assumingRows(a), batch.assumingRows(b)) == true)
      return;
    // A call that fails a guard goes to other code, of which nothing is known here. The guard that
    // an int32 does not wrap around is the exception: no tensor could have such a size.
    if (check.getGuard()) {
      if (relation != Relation::AtMost || b != INT32_MAX)
        refuse(check, "needs other code for some sizes");
      return;
    }
    // What holds for the batch must hold for fewer rows.
    bool isAboutEachRow = relation != Relation::Broadcastable && batch.perRowIn(a - b);
    std::optional<Size> growth = batch.perRowIn(a);
    bool isUpperLimit = relation == Relation::AtMost && growth && growth->isNonNegative();
    bool isAlike = batch.isShared(batch.assumingRows(a));
    if (!isAboutEachRow && !(batch.isShared(b) && (isAlike || isUpperLimit)))
      refuse(check, "accepts only some numbers of rows, or only some sets of them");
  }

  /// Whether the selector is 1 if all rows are fine, and else 0.
  bool asksIfAllAreFine(const Size &selector) const {
    hr::ReadSizesOp read;
    selector.mentions([&](const Size::Symbol &symbol) {
      read = symbol.value.getDefiningOp<hr::ReadSizesOp>();
      return false;
    });
    if (!read || batch.of(read.getSource()).kind != Batched::Kind::AllTrue ||
        read.getParts().size() != 2)
      return false;
    Size positive = selector.substitute(read.getParts()[1], 0);
    return positive.substitute(read.getParts()[0], 1) == 1 &&
           positive.substitute(read.getParts()[0], 0) == 0;
  }

  void visitBranch(hr::BranchOp branch) {
    Size selector = batch.assumingRows(sizeOf(branch.getSelector()));
    bool isShared = batch.isShared(selector);
    // TensorFlow puts most assertions in a conditional that does nothing if all is well. Its
    // results are left mixed.
    auto cannotFail = [](Operation &op) {
      return isa<hr::ConstantOp, arith::ConstantOp, hr::YieldOp>(op);
    };
    if (!isShared && !(asksIfAllAreFine(selector) && branch.getCases().size() == 2 &&
                       llvm::all_of(branch.getCases()[1].front(), cannotFail)))
      refuse(branch, "has a condition that depends on the batch");

    std::optional<SmallVector<Batched>> results;
    for (Region &region : branch.getCases().drop_front(branch.getAssertion())) {
      SmallVector<Batched> yielded = visit(region.front());
      if (results)
        for (auto [next, earlier] : llvm::zip(yielded, *results))
          next = unite(next, earlier).value_or(mixedOf(next.cause ? next : earlier, branch));
      results = yielded;
    }
    for (auto [result, batched] : llvm::zip(branch.getResults(), *results))
      batch.set(result, isShared ? batched : Batched::mixedBy(branch));
  }

  static Batched mixedOf(const Batched &value, Operation *otherwise) {
    return Batched::mixedBy(value.cause ? value.cause : otherwise);
  }

  /// By induction: assumes that each carried value stays as it starts, and shows that of one step.
  void visitLoop(hr::LoopOp loop) {
    SmallVector<Batched> carried;
    for (auto [index, initial] : llvm::enumerate(loop.getInitial())) {
      Batched &value = carried.emplace_back(describe(initial, loop));
      if (value.cause)
        refuseMixed(value);
      value.outer = value.outer.value_or(1);
      for (Region &region : loop->getRegions())
        batch.set(region.getArgument(index), value);
      batch.set(loop.getResult(index), value);
    }
    if (!visit(loop.getTest().front()).front().isShared())
      refuse(loop, "has a number of iterations that depends on the batch");
    for (auto [before, after] : llvm::zip(carried, visit(loop.getStep().front())))
      if (!unite(before, after))
        refuseMixed(mixedOf(after, loop));
  }

  Block &body;
  Batch batch;
};

struct ProveIndependentRows : HeadracePass<impl::ProveIndependentRowsBase<ProveIndependentRows>> {
  void transform() override {
    func::FuncOp function = getOperation();
    auto hasOpenBatch = [](Type type) {
      auto tensor = dyn_cast<RankedTensorType>(type);
      return tensor && tensor.getRank() > 0 && tensor.isDynamicDim(0);
    };
    if (llvm::none_of(function.getArgumentTypes(), hasOpenBatch))
      return;
    try {
      if (const auto *other = llvm::find_if_not(function.getArgumentTypes(), hasOpenBatch);
          other != function.getArgumentTypes().end())
        fail(Fault::Unsupported, "input {} does not have the batch as its first dimension",
             other - function.getArgumentTypes().begin());
      RowProver(function).prove();
      function->setAttr(independentRowsAttr, UnitAttr::get(&getContext()));
    } catch (const Error &error) {
      function->setAttr(rowsReasonAttr, StringAttr::get(&getContext(), error.what()));
    }
  }
};

} // namespace
} // namespace headrace
