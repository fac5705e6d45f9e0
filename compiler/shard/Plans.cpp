#include "compiler/shard/Plans.h"

#include "llvm/ADT/StringSet.h"

#include <map>

namespace headrace {
namespace {

/// Whether a product or a lookup reads the value itself, perhaps in another shape or type.
bool isOperandOfLayer(Value value, int depth = 4) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    if (isa<hr::ContractOp, hr::ConvolveOp, hr::GatherOp, hr::BroadcastOp>(user))
      return true;
    bool passes = isa<hr::ReshapeOp, hr::TransposeOp, hr::SliceOp>(user) ||
                  (isa<hr::PrimitiveOp>(user) && hr::definedBy(user->getResult(0), Function::Cast));
    return passes && depth > 0 && isOperandOfLayer(user->getResult(0), depth - 1);
  });
}

/// The classes along which some product is a batch of separate ones, as attention is along its
/// heads.
DenseSet<unsigned> batchClassesOf(func::FuncOp function, LayoutGraph &graph,
                                  const llvm::IntEqClasses &classes) {
  DenseSet<unsigned> batched;
  function.walk([&](hr::ContractOp product) {
    for (int64_t dim : llvm::seq(product.getType().getRank()))
      if (llvm::is_contained(product.getLhsLabels(), dim) &&
          llvm::is_contained(product.getRhsLabels(), dim))
        batched.insert(classes[graph.slotOf(product).firstDim + dim]);
  });
  return batched;
}

} // namespace

PlanSpace::PlanSpace(func::FuncOp function, bool isPortable)
    : splits(function, isPortable), graph(function, splits) {
  // A graph's own collectives are among its replicas, whose axis no layout can use.
  AxisSet reserved = 0;
  for (hr::CoordinateOp op : function.getOps<hr::CoordinateOp>())
    reserved |= splits.axesOf(0, static_cast<int32_t>(op.getAxis()));
  function.walk([&](hr::CollectiveOp op) { reserved |= splits.axesOf({0, op.getAxes().vec()}); });
  for (auto [index, axis] : llvm::enumerate(splits.meshes.front().axes))
    if (axis.size > 1 && (reserved >> index & 1) == 0)
      axes.push_back(static_cast<int32_t>(index));
  findSources(function);
  rankClasses(function);
}

void PlanSpace::findSources(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments())
    if (isTensor(argument) && !argument.use_empty() &&
        !function.getArgAttr(argument.getArgNumber(), layoutAttr))
      sources.push_back({argument.getArgNumber(), "", &graph.slotOf(argument)});
  llvm::StringSet<> weights;
  function.walk([&](Operation *op) {
    auto read = dyn_cast<hr::ReadVariableOp>(op);
    if (auto frozen = dyn_cast<hr::WeightOp>(op))
      weights.insert(frozen.getName());
    else if (read && isOperandOfLayer(read))
      weights.insert(read.getVariable());
  });
  for (auto [name, slot] : graph.allVariables())
    if (!slot->waits)
      sources.push_back({std::nullopt, name, slot, !weights.contains(name)});
}

void PlanSpace::rankClasses(func::FuncOp function) {
  llvm::IntEqClasses classes = graph.dimensionClasses();
  std::vector<double> covered(classes.getNumClasses());
  for (const LayoutGraph::Slot &slot : graph.allSlots())
    for (size_t dim = 0; dim < slot.shape.size(); ++dim)
      covered[classes[slot.firstDim + dim]] += slot.bytes;
  for (auto [index, source] : llvm::enumerate(sources)) {
    const LayoutGraph::Slot &slot = *source.slot;
    for (auto [dim, size] : llvm::enumerate(slot.shape)) {
      if (!slot.isOpen[dim] || size == 1)
        continue;
      SmallVector<Member> &list = members[classes[slot.firstDim + dim]];
      if (list.empty() || list.back().first != index)
        list.emplace_back(index, dim);
    }
  }

  // A variable that is far smaller than others of its class is left to follow them or not.
  constexpr double farSmaller = 32;
  for (SmallVector<Member> &list : llvm::make_second_range(members)) {
    auto bytesOf = [&](Member member) { return sources[member.first].slot->bytes; };
    double largest = bytesOf(*std::ranges::max_element(list, {}, bytesOf));
    llvm::erase_if(list, [&](Member member) {
      return !sources[member.first].argument && bytesOf(member) * farSmaller < largest;
    });
  }

  std::map<std::vector<double>, Classes> byPlace;
  DenseMap<unsigned, double> weightBytes;
  for (const auto &[number, list] : members) {
    std::vector<double> place;
    for (auto [index, dim] : list) {
      const LayoutGraph::Slot &slot = *sources[index].slot;
      weightBytes[number] += slot.bytes;
      place.push_back(slot.bytes * static_cast<double>(dim + 1));
    }
    llvm::sort(place);
    bool isOfInput = sources[list.front().first].argument.has_value();
    (isOfInput ? ofInputs : ofWeights).push_back(number);
    if (!isOfInput)
      byPlace[place].push_back(number);
  }
  std::ranges::sort(ofInputs, {}, [&](unsigned each) {
    return std::tuple(members[each].front().second > 0, -covered[each], each);
  });
  DenseSet<unsigned> batched = batchClassesOf(function, graph, classes);
  std::ranges::sort(ofWeights, {}, [&](unsigned each) {
    return std::tuple(!batched.contains(each), members[each].size(), each);
  });
  llvm::append_range(groups, llvm::make_second_range(byPlace));
  std::ranges::sort(groups, {}, [&](const Classes &group) {
    return std::pair(-weightBytes[group[0]] * static_cast<double>(group.size()), group[0]);
  });
}

int32_t PlanSpace::joined(int32_t split, ArrayRef<int32_t> more) const {
  std::vector<int32_t> parts = splits.meshes.front().partsOf(split);
  llvm::append_range(parts, more);
  return splits.meshes.front().join(parts);
}

void PlanSpace::choose(Plan::Choice choice, Layouts &layouts) const {
  ArrayRef<Member> list = members.find(choice.dimClass)->second;
  for (auto [index, dim] : list) {
    int32_t wider = joined(layouts[index].axes[dim], choice.axis);
    // Most devices would be idle.
    bool isTooShort = 2 * splits.sizes.typical(sources[index].slot->shape[dim]) <=
                      static_cast<double>(splits.meshes.front().sizeAlong(wider));
    if (isTooShort)
      return;
  }
  for (auto [index, dim] : list)
    layouts[index].axes[dim] = joined(layouts[index].axes[dim], choice.axis);
}

void PlanSpace::apply(const Plan &plan, func::FuncOp target) {
  Layouts layouts;
  for (const Source &source : sources)
    layouts.push_back({0, std::vector(source.slot->shape.size(), Layout::any)});
  for (Plan::Choice choice : plan.choices) {
    auto hasAxis = [&](Member member) {
      return (splits.axesOf(layouts[member.first]) >> choice.axis & 1) != 0;
    };
    if (llvm::none_of(members.find(choice.dimClass)->second, hasAxis))
      choose(choice, layouts);
  }
  attach(layouts, target);
  if (plan.spreading != Spreading::None)
    spread(plan.spreading, target, layouts);
}

/// Finds what the layouts so far lead to, and divides each large variable further.
void PlanSpace::spread(Spreading spreading, func::FuncOp target, Layouts &layouts) {
  // Spreading a smaller one saves less time than its collectives take to start.
  constexpr double leastStateBytes = 64 << 10;
  Splits own(target, splits.isPortable);
  LayoutGraph inferred(target, own);
  inferred.propagate();
  for (auto [source, layout] : llvm::zip(sources, layouts)) {
    const Sizes &shape = source.slot->shape;
    bool isLarge =
        spreading == Spreading::Weights ? shape.size() > 1 : source.slot->bytes >= leastStateBytes;
    if (source.argument || !isLarge)
      continue;
    // A weight that stays must say so, or it would follow its moments.
    layout = inferred.allVariables().lookup(source.name)->layout;
    SmallVector<int32_t> spare = llvm::filter_to_vector(
        axes, [&, used = splits.axesOf(layout)](int32_t axis) { return (used >> axis & 1) == 0; });
    if (spare.empty() || (!source.isState && spreading == Spreading::State))
      continue;
    // The dimension that leaves the least padding, and of those the outermost that has no axis.
    auto rank = [&](size_t dim) {
      Layout wider = layout;
      wider.axes[dim] = joined(layout.axes[dim], spare);
      return std::pair(splits.sizes.typical(productOf(splits.blockShape(shape, wider))),
                       layout.axes[dim] >= 0);
    };
    SmallVector<size_t> dims = llvm::filter_to_vector(
        llvm::seq(shape.size()), [&](size_t dim) { return source.slot->isOpen[dim]; });
    if (const size_t *best = std::ranges::min_element(dims, {}, rank); best != dims.end())
      layout.axes[*best] = joined(layout.axes[*best], spare);
  }
  attach(layouts, target);
}

void PlanSpace::attach(const Layouts &layouts, func::FuncOp target) const {
  Operation *module = target->getParentOp();
  auto given = module->getAttrOfType<DictionaryAttr>(layoutAttr);
  llvm::MapVector<StringRef, Attribute> variables;
  for (NamedAttribute entry : given ? given.getValue() : ArrayRef<NamedAttribute>())
    variables[entry.getName()] = entry.getValue();
  for (auto [source, layout] : llvm::zip(sources, layouts)) {
    if (llvm::count(layout.axes, Layout::any) == std::ssize(layout.axes))
      continue;
    Attribute value = toAttribute(layout, target.getContext());
    if (source.argument)
      target.setArgAttr(*source.argument, layoutAttr, value);
    else
      variables[source.name] = value;
  }
  NamedAttrList all;
  for (auto [name, value] : variables)
    all.append(name, value);
  module->setAttr(layoutAttr, all.getDictionary(target.getContext()));
}

} // namespace headrace
