// choose-layouts searches the plans that an expert would consider. Each axis has a role: it shards
// a dimension of the inputs, or the hidden units of every layer. Groups of like layers may then
// differ from that, and variables may be spread over the axes that they do not use.

#include "compiler/shard/Passes.h"
#include "compiler/shard/PlanCost.h"
#include "compiler/shard/Plans.h"

#include <map>

namespace headrace {

#define GEN_PASS_DEF_CHOOSELAYOUTS
#include "ShardPasses.h.inc"

namespace {

class Planner {
public:
  Planner(func::FuncOp function, const ChooseLayoutsOptions &options)
      : function(function), options(options), space(function, options.portable) {}

  void run() {
    std::vector<PlanSpace::Classes> roles;
    for (unsigned dimClass : ArrayRef(space.ofInputs).take_front(mostInputRoles))
      roles.push_back({dimClass});
    roles.push_back(space.ofWeights);
    roles.emplace_back();
    ArrayRef<PlanSpace::Classes> groups = ArrayRef(space.groups).take_front(mostGroups);

    // Data parallelism may look hopeless until a large table is sharded as well, so it is improved
    // before it has to compete.
    best = withRole(Plan(), roles.front(), space.axes);
    bestScore = scoreOf(best);
    for (const PlanSpace::Classes &group : groups)
      consider(withToggled(best, group, space.axes));
    trySpreading();
    for (const PlanSpace::Classes &role : roles)
      consider(withRole(Plan(), role, space.axes));
    trySpreading();
    for (int32_t axis : space.axes.size() > 1 ? ArrayRef(space.axes) : ArrayRef<int32_t>())
      for (const PlanSpace::Classes &role : roles)
        consider(withRole(best, role, axis));
    for (const PlanSpace::Classes &group : groups) {
      for (int32_t axis : space.axes)
        consider(withToggled(best, group, axis));
      consider(withToggled(best, group, space.axes));
    }
    trySpreading();
    space.apply(best, function);
  }

private:
  static constexpr size_t mostInputRoles = 3, mostGroups = 5;

  static void addChoices(Plan &plan, size_t position, ArrayRef<unsigned> classes,
                         ArrayRef<int32_t> axes) {
    std::vector<Plan::Choice> added;
    for (unsigned dimClass : classes)
      for (int32_t axis : axes)
        added.push_back({dimClass, axis});
    plan.choices.insert(std::next(plan.choices.begin(), static_cast<ptrdiff_t>(position)),
                        added.begin(), added.end());
  }

  static Plan withRole(Plan plan, ArrayRef<unsigned> role, ArrayRef<int32_t> axes) {
    std::erase_if(plan.choices,
                  [&](Plan::Choice choice) { return llvm::is_contained(axes, choice.axis); });
    addChoices(plan, plan.choices.size(), role, axes);
    return plan;
  }

  /// Takes the group off the axes if it is on them, or else puts it there ahead of all others.
  static Plan withToggled(Plan plan, ArrayRef<unsigned> group, ArrayRef<int32_t> axes) {
    size_t erased = std::erase_if(plan.choices, [&](Plan::Choice choice) {
      return llvm::is_contained(group, choice.dimClass) && llvm::is_contained(axes, choice.axis);
    });
    if (erased < group.size() * axes.size())
      addChoices(plan, 0, group, axes);
    return plan;
  }

  void trySpreading() {
    for (Spreading spreading : {Spreading::None, Spreading::State, Spreading::Weights})
      consider({best.choices, spreading});
  }

  /// The model is rough, so a plan must be clearly better to replace a simpler one.
  void consider(const Plan &plan) {
    constexpr double margin = 0.98;
    if (double score = scoreOf(plan); score < margin * bestScore) {
      best = plan;
      bestScore = score;
    }
  }

  /// Seconds, for a plan that fits in memory. Any other scores far worse, and the more so the more
  /// it needs.
  double scoreOf(const Plan &plan) {
    OwningOpRef<ModuleOp> module(cast<ModuleOp>(function->getParentOp()->cloneWithoutRegions()));
    module->getBodyRegion().emplaceBlock();
    func::FuncOp copy = function.clone();
    module->push_back(copy);
    space.apply(plan, copy);
    auto [place, isNew] =
        scores.try_emplace({(*module)->getAttr(layoutAttr), copy.getArgAttrsAttr()});
    if (!isNew)
      return place->second;
    propagateLayouts(copy, options.portable);
    partition(copy, {options.portable});
    optimizeCollectives(copy, {});
    PlanCost cost = PlanCost::of(copy);
    constexpr double forever = 1e9;
    auto limit = static_cast<double>(options.memory);
    return place->second =
               limit > 0 && cost.bytes > limit ? forever * cost.bytes / limit : cost.seconds;
  }

  func::FuncOp function;
  const ChooseLayoutsOptions &options;
  PlanSpace space;
  Plan best;
  double bestScore = 0;
  DenseMap<std::pair<Attribute, Attribute>, double> scores; ///< By the layouts that were given.
};

struct ChooseLayouts : HeadracePass<impl::ChooseLayoutsBase<ChooseLayouts>> {
  using HeadracePass::HeadracePass;

  void transform() override {
    func::FuncOp function = getOperation();
    if (size_t count = meshesOf(function).size(); count != 1)
      fail(Fault::Input, "layouts can be chosen only for one mesh, and there are {}", count);
    Planner(function, {memory, portable}).run();
    function->setAttr(plannedAttr, UnitAttr::get(&getContext()));
  }
};

} // namespace
} // namespace headrace
