// Branches and loops. One that may fail passes the status (see Lowering.h) in and out as extra
// values.

#include "compiler/backend/stablehlo/Lowering.h"
#include "compiler/transforms/loops/Iterations.h"

#include "llvm/Support/SaveAndRestore.h"

namespace headrace::hlo {
namespace {

SmallVector<Type> typesOf(ArrayRef<Term> terms) {
  return llvm::map_to_vector(terms, [](const Term &term) -> Type { return term.type; });
}

} // namespace

Terms Lowering::lowerBlock(Block &block, ArrayRef<Term> own, ArrayRef<Term> statusBefore) {
  llvm::SaveAndRestore inner(status, Terms(statusBefore));
  size_t visible = terms.size();
  for (auto [argument, term] : llvm::zip_equal(block.getArguments(), own))
    terms[argument] = term;
  for (Operation &op : block.without_terminator())
    if (!isFree(&op))
      lowerOp(&op);
  Terms yielded = llvm::map_to_vector<2>(block.getTerminator()->getOperands(),
                                         [&](Value value) { return termOf(value); });
  while (terms.size() > visible)
    terms.pop_back();
  yielded.append(status);
  return yielded;
}

void Lowering::takeResults(Operation *op, ArrayRef<Term> results) {
  for (auto [result, term] : llvm::zip(op->getResults(), results))
    terms[result] = term;
  if (results.size() > op->getNumResults())
    status = Terms(results.drop_front(op->getNumResults()));
}

void Lowering::lowerBranch(hr::BranchOp branch) {
  Terms before = mayFail(branch) ? status : Terms();
  SmallVector<Type> types =
      llvm::map_to_vector(branch.getResults(), [&](Value result) { return typeFor(result); });
  types.append(typesOf(before));
  SmallVector<Body> cases;
  for (Region &region : branch.getCases())
    cases.push_back({{}, [&](ArrayRef<Term>) { return lowerBlock(region.front(), {}, before); }});
  // As in `hr.branch`, the last case takes what is out of range.
  Term selector = termOf(branch.getSelector());
  selector = call("clamp", {number(-1), selector, number(std::ssize(cases))});
  takeResults(branch, text.write("case", convert(selector, DType::Int32), types, "", cases));
}

void Lowering::lowerLoop(hr::LoopOp loop) {
  size_t count = loop.getNumResults();
  Terms initial = llvm::map_to_vector<2>(loop.getInitial(), [&](Value x) { return termOf(x); });
  if (mayFail(loop))
    initial.append(status);
  Block &test = loop.getTest().front();
  auto run = [&](Block &block, ArrayRef<Term> carried) {
    return lowerBlock(block, carried.take_front(count), carried.drop_front(count));
  };
  // XLA finds a trip count only in a plain comparison. Without one, a GPU must send each test's
  // result to the host.
  std::optional<Iterations> iterations = Iterations::of(loop);
  std::optional<int64_t> trips =
      iterations && iterations->isExact ? iterations->bound.number() : std::nullopt;
  auto goesOn = [&](ArrayRef<Term> carried) {
    Terms verdict = run(test, carried);
    Term wants = iterations && trips
                     ? compare(carried[iterations->number.getArgNumber()], "LT", *trips)
                     : compare(verdict[0], "NE", 0);
    return Terms{verdict.size() == 1 ? wants : wants & compare(verdict[1], "EQ", 0)};
  };
  auto step = [&](ArrayRef<Term> carried) { return run(loop.getStep().front(), carried); };

  SmallVector<Type> types = typesOf(initial);
  Terms last = text.write("while", initial, types, "", {Body{types, goesOn}, Body{types, step}});
  takeResults(loop, last);
  // A `while` condition returns only a boolean, so a failure in it is lost. Run the last test again
  // after the loop to get its status.
  if (llvm::any_of(test, [](Operation &op) { return mayFail(&op); }))
    status = Terms(ArrayRef(run(test, last)).drop_front());
}

} // namespace headrace::hlo
