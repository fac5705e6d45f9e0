#include "compiler/Passes.h"
#include "compiler/builder/Array.h"
#include "compiler/graph/Specialize.h"

namespace headrace {

#define GEN_PASS_DEF_SIMPLIFYSIZES
#include "Passes.h.inc"

namespace {

using format::Relation;

/// Symbols that equal something simpler.
class Equalities {
public:
  Size resolve(const Size &size) const {
    return size.substitute([&](const Size::Symbol &symbol) -> std::optional<Size> {
      const auto *found =
          llvm::find_if(bindings, [&](const auto &binding) { return binding.first == symbol; });
      return found == bindings.end() ? std::nullopt : std::optional(found->second);
    });
  }

  /// Records that two resolved sizes are equal, if that does away with a symbol.
  bool learn(const Size &a, const Size &b) { return bind(b, a) || bind(a, b); }

private:
  bool bind(const Size &size, const Size &value) {
    std::optional<Size::Symbol> symbol = size.asSymbol();
    if (!symbol || value.mentions([&](const Size::Symbol &other) { return other == *symbol; }))
      return false;
    bindings.emplace_back(*symbol, value);
    for (auto &binding : bindings)
      binding.second = resolve(binding.second);
    return true;
  }

  SmallVector<std::pair<Size::Symbol, Size>, 2> bindings;
};

/// Learns from the checks in order, and erases those that the others imply.
Equalities simplifyChecks(func::FuncOp function, GraphBuilder &builder, bool speculate) {
  Equalities equalities;
  SmallVector<hr::CheckOp> others;
  for (hr::CheckOp check : collect<hr::CheckOp>(function)) {
    Size a = equalities.resolve(Size::of(check.getLhs())),
         b = equalities.resolve(Size::of(check.getRhs()));
    Relation relation = hr::relationOf(check);
    bool guesses = speculate && relation == Relation::Broadcastable;
    check->setOperands(builder.indices({a, b}));
    if (decide(relation, a, b) || !(relation == Relation::Equal || guesses) ||
        !equalities.learn(a, b)) {
      others.push_back(check);
    } else if (guesses) {
      check.setRelation(format::EnumNameRelation(Relation::Equal));
      check.setMessage("{0} == {1}");
      check.setGuard(true);
      function->setAttr(speculatedAttr, UnitAttr::get(function.getContext()));
    }
  }

  SmallVector<std::tuple<Relation, Size, Size, bool>, 0> kept;
  for (hr::CheckOp check : others) {
    std::tuple test(hr::relationOf(check), Size::of(check.getLhs()), Size::of(check.getRhs()),
                    check.getGuard());
    auto &[relation, a, b, isGuard] = test;
    if (decide(relation, equalities.resolve(a), equalities.resolve(b)) == true ||
        llvm::is_contained(kept, test))
      check.erase();
    else
      kept.push_back(test);
  }
  return equalities;
}

Sizes resolveAll(const Equalities &equalities, ArrayRef<Size> sizes) {
  return llvm::map_to_vector<4>(sizes, [&](const Size &size) { return equalities.resolve(size); });
}

void resolveOperands(hr::PrimitiveOp op, const Equalities &equalities, GraphBuilder &builder) {
  Value result = op->getResult(0);
  Sizes shape = resolveAll(equalities, shapeOf(result));
  result.setType(cast<ShapedType>(result.getType()).clone(staticShapeOf(shape)));
  op.getSizesMutable().assign(builder.indices(symbolicSizesOf(shape)));
  OperandRange parameters = hr::parametersOf(op);
  if (!parameters.empty())
    op->setOperands(parameters.getBeginOperandIndex(), parameters.size(),
                    builder.indices(resolveAll(equalities, sizesOf(parameters))));
}

struct SimplifySizes : HeadracePass<impl::SimplifySizesBase<SimplifySizes>> {
  using HeadracePass::HeadracePass;

  void transform() override {
    func::FuncOp function = getOperation();
    SmallVector<hr::PrimitiveOp> primitives = collect<hr::PrimitiveOp>(function);
    GraphBuilder builder(function.front());
    // What is certain comes first, as it may leave nothing to guess.
    Equalities equalities = simplifyChecks(function, builder, /*speculate=*/false);
    if (speculate)
      equalities = simplifyChecks(function, builder, /*speculate=*/true);
    if (constraintsOnly)
      return eraseDeadOps(function);

    for (hr::PrimitiveOp op : primitives) {
      resolveOperands(op, equalities, builder);
      builder.moveTo(op);
      // An argument's sizes are the symbols themselves, so it is seen through a reshape.
      for (OpOperand &operand : op->getOpOperands())
        if (isa<BlockArgument>(operand.get()) && isa<RankedTensorType>(operand.get().getType()) &&
            !isa<hr::ReshapeOp>(op))
          operand.set(
              reshape({builder, operand.get()}, resolveAll(equalities, shapeOf(operand.get())))
                  .value());
      if (auto dynamic = dyn_cast<hr::BroadcastOp>(op.getOperation());
          dynamic && !dynamic.getStretched().empty())
        dynamic.replaceAllUsesWith(
            broadcast({builder, dynamic.getInput()}, shapeOf(dynamic), dynamic.getAxes()).value());
    }
    eraseDeadOps(function);
    updateType(function);
  }
};

} // namespace
} // namespace headrace
