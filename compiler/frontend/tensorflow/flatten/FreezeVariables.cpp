#include "compiler/frontend/tensorflow/Passes.h"
#include "compiler/frontend/tensorflow/flatten/VariableOps.h"

namespace headrace {

#define GEN_PASS_DEF_FREEZEVARIABLES
#include "TensorFlowPasses.h.inc"

namespace {

/// Whether the assignment gives its variable a value that was read from it, and that an
/// XlaCallModule has only handed back. Keras on JAX does so with every weight that is not trained.
bool isWriteBack(Operation *assignment) {
  bool leftModule = false;
  for (auto value = dyn_cast<OpResult>(assignment->getOperand(1)); value;) {
    Operation *op = value.getOwner();
    if (isRead(op))
      return leftModule && op->getOperand(0) == assignment->getOperand(0);
    int64_t operand = value.getResultNumber();
    if (auto forwarded = op->getAttrOfType<DenseI64ArrayAttr>(forwardedAttr)) {
      operand = operand < forwarded.size() ? forwarded[operand] : -1;
      leftModule = true;
    } else if (!llvm::is_contained({"Identity", "IdentityN", "PreventGradient", "XlaSharding"},
                                   tf::nameOf(op))) {
      return false;
    }
    if (operand < 0 || operand >= op->getNumOperands())
      return false;
    value = dyn_cast<OpResult>(op->getOperand(operand));
  }
  return false;
}

/// If there are no other assignments, the variable never changes.
void dropWriteBacks(Operation *handle) {
  auto assignments = llvm::filter_to_vector(handle->getUsers(), isAssignment);
  if (llvm::all_of(assignments, isWriteBack))
    for (Operation *assignment : assignments)
      assignment->erase();
}

struct FreezeVariables : HeadracePass<impl::FreezeVariablesBase<FreezeVariables>> {
  void transform() override {
    for (Operation *op : llvm::filter_to_vector(collect(getOperation()), isHandle)) {
      auto type = op->getAttrOfType<TypeAttr>(savedTypeAttr);
      if (type)
        dropWriteBacks(op);
      if (!type || op->hasAttr(mutableAttr) || llvm::any_of(op->getUsers(), isAssignment))
        continue;
      OpBuilder builder(op);
      StringRef name = op->getAttrOfType<StringAttr>(variableAttr);
      Operation *weight =
          hr::WeightOp::create(builder, op->getLoc(), type.getValue(), name, /*variable=*/true);
      for (Operation *read : llvm::filter_to_vector(op->getUsers(), isRead)) {
        read->replaceAllUsesWith(weight);
        read->erase();
      }
      if (op->use_empty())
        op->erase();
    }
    updateType(getOperation());
  }
};

} // namespace
} // namespace headrace
