#include "compiler/Passes.h"
#include "compiler/import/Import.h"
#include "compiler/ops/OpTable.h"

namespace headrace {

#define GEN_PASS_DEF_FREEZEVARIABLES
#include "Passes.h.inc"

namespace {

/// Whether no op that the handle reaches can write through it.
bool isOnlyRead(Value handle) {
  for (SmallVector<Value> aliases = {handle}; !aliases.empty();) {
    Value alias = aliases.pop_back_val();
    for (Operation *user : alias.getUsers()) {
      // Control flow takes the value of a reference variable, but would pass a handle on.
      if (dtypeOf(alias) != DType::Resource &&
          (user->getNumRegions() > 0 || user->hasTrait<OpTrait::IsTerminator>()))
        continue;
      const OpDef *definition = findOp(tf::nameOf(user));
      if (!isa<func::ReturnOp>(user) && (!definition || definition->effect == Effect::Writes))
        return false;
      llvm::copy_if(user->getResults(), std::back_inserter(aliases),
                    [](Value result) { return dtypeOf(result) == DType::Resource; });
    }
  }
  return true;
}

struct FreezeVariables : HeadracePass<impl::FreezeVariablesBase<FreezeVariables>> {
  void transform() override {
    SmallVector<Operation *> variables = llvm::filter_to_vector(
        collect(getOperation()), [](Operation *op) { return op->hasAttr(savedValueAttr); });
    // Several handles can name one variable.
    DenseSet<Attribute> written;
    for (Operation *op : variables)
      if (!isOnlyRead(op->getResult(0)))
        written.insert(op->getAttr(savedValueAttr));

    for (Operation *op : variables) {
      auto name = op->getAttrOfType<StringAttr>(savedValueAttr);
      if (written.contains(name))
        continue;
      OpBuilder builder(op);
      Type type = op->getAttrOfType<TypeAttr>(savedTypeAttr).getValue();
      op->replaceAllUsesWith(hr::WeightOp::create(builder, op->getLoc(), type, name));
      op->erase();
    }
    updateType(getOperation());
  }
};

} // namespace
} // namespace headrace
