#include "compiler/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_INLINECALLS
#include "Passes.h.inc"

namespace {

/// Functions that call each other twice over grow exponentially, however small their file.
constexpr size_t mostOps = 2'000'000, deepestCalls = 256;

bool isCall(Operation *op) {
  return tf::nameOf(op) == "PartitionedCall" || tf::nameOf(op) == "StatefulPartitionedCall";
}

class Inliner {
public:
  explicit Inliner(ModuleOp module) : symbols(module) {}

  void inlineAll(Operation *call) {
    OpBuilder builder(call);
    call->replaceAllUsesWith(expand(builder, call, call->getOperands()));
    call->erase();
  }

private:
  func::FuncOp calleeOf(Operation *call) {
    auto name = call->getAttrOfType<FlatSymbolRefAttr>("f");
    auto callee = name ? symbols.lookup<func::FuncOp>(name.getValue()) : nullptr;
    if (!callee || callee.isExternal())
      fail(Fault::Model, "its attribute 'f' names no function");
    if (callee.getNumArguments() != call->getNumOperands() ||
        callee.getNumResults() != call->getNumResults())
      fail(Fault::Model, "it has {} inputs and {} outputs, but its function has {} and {}",
           call->getNumOperands(), call->getNumResults(), callee.getNumArguments(),
           callee.getNumResults());
    if (llvm::is_contained(active, callee))
      fail(Fault::Unsupported, "its function calls itself");
    if (active.size() >= deepestCalls || cloned > mostOps)
      fail(Fault::Unsupported, "calls nest more than {} deep, or expand to more than {} ops",
           deepestCalls, mostOps);
    return callee;
  }

  SmallVector<Value> expand(OpBuilder &builder, Operation *call, ValueRange operands) {
    func::FuncOp callee = atNode(call, [&] { return calleeOf(call); });
    active.push_back(callee);
    IRMapping mapping;
    mapping.map(callee.getArguments(), operands);
    auto mappedOperands = [&](Operation *op) {
      return llvm::map_to_vector(op->getOperands(),
                                 [&](Value value) { return mapping.lookup(value); });
    };
    for (Operation &op : callee.front().without_terminator()) {
      ++cloned;
      if (isCall(&op))
        mapping.map(op.getResults(), expand(builder, &op, mappedOperands(&op)));
      else
        builder.clone(op, mapping);
    }
    active.pop_back();
    return mappedOperands(callee.front().getTerminator());
  }

  SymbolTable symbols;
  SmallVector<func::FuncOp> active;
  size_t cloned = 0;
};

struct InlineCalls : HeadracePass<impl::InlineCallsBase<InlineCalls>> {
  void transform() override {
    Inliner inliner(getOperation());
    SmallVector<func::FuncOp> functions(getOperation().getOps<func::FuncOp>());
    for (func::FuncOp function : functions)
      for (Operation *op : function.isPublic() ? collect(function) : SmallVector<Operation *>())
        if (isCall(op))
          inliner.inlineAll(op);
    for (func::FuncOp function : functions)
      if (function.isPublic())
        updateType(function);
  }
};

} // namespace
} // namespace headrace
