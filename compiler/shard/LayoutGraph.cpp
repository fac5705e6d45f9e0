// Each op becomes a tie between its tensors. Splits spread along the factors of each tie (see
// Factors.h), forwards and backwards, until a fixed point. That ends, since a dimension only ever
// gains axes.
//
//   x: [data, -] @ w: [-, model]  gives the result the layout [data, model]

#include "compiler/shard/LayoutGraph.h"

#include "compiler/shard/RandomWords.h"

namespace headrace {
namespace {

constexpr int32_t noMesh = -1;

} // namespace

bool isFormless(Value value) {
  Operation *op = value.getDefiningOp();
  auto broadcast = dyn_cast_or_null<hr::BroadcastOp>(op);
  return hr::splatOf(value) || isa_and_present<hr::IotaOp, hr::FromSizesOp, hr::ConstantOp>(op) ||
         (broadcast && broadcast.getAxes().empty()) || RandomWords::of(value);
}

LayoutGraph::LayoutGraph(func::FuncOp function, Splits &splits)
    : function(function), splits(splits) {
  auto pinned = function->getParentOp()->getAttrOfType<DictionaryAttr>(layoutAttr);
  given = pinned ? pinned : DictionaryAttr::get(function.getContext());
  for (BlockArgument argument : function.getArguments())
    if (Attribute layout = function.getArgAttr(argument.getArgNumber(), layoutAttr))
      withContext([&] { pin(*findSlot(argument), toLayout(layout)); }, "input {}",
                  argument.getArgNumber());
  SmallVector<Operation *> ops;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
  ties.reserve(ops.size());
  for (Operation *op : ops)
    atNode(op, [&] { addTies(op); });
  for (auto [index, each] : llvm::enumerate(ties))
    for (Slot *slot : each.tensors)
      if (slot)
        slot->ties.push_back(index);
  markReduced();
}

LayoutGraph::Slot *LayoutGraph::create(const Sizes &shape, DType dtype) {
  Slot &slot = slots.emplace_back(wholeOn(noMesh, shape.size()), shape,
                                  splits.sizes.typicalBytes(shape, dtype), dimCount);
  dimCount += shape.size();
  for (const Size &size : shape)
    slot.isOpen.push_back(canShard(size, dtype, splits));
  slot.isReduced.resize(shape.size());
  return &slot;
}

LayoutGraph::Slot *LayoutGraph::findSlot(Value tensor) {
  Slot *&slot = slotsByValue[tensor];
  if (!slot)
    slot = create(splits.sizes.shapeOf(tensor), dtypeOf(tensor));
  return slot;
}

void LayoutGraph::pin(Slot &slot, const Layout &layout) const {
  if (layout.axes.size() != slot.shape.size())
    fail(Fault::Input, "the layout '{}' is for rank {}, but the tensor has shape {}",
         layout.toString(splits.meshes), layout.axes.size(), describe(slot.shape));
  slot.layout.mesh = layout.mesh;
  for (auto [own, isOpen, axis] : llvm::zip(slot.layout.axes, slot.isOpen, layout.axes))
    if (axis != Layout::any && std::exchange(isOpen, false))
      own = axis;
}

/// All reads and writes of a variable have one layout.
LayoutGraph::Slot *LayoutGraph::slotOfVariable(StringRef name, Value tensor, bool staysWhole) {
  auto type = cast<ShapedType>(tensor.getType());
  Slot *&slot = variables[name];
  Attribute layout = given.get(name);
  auto rank = static_cast<size_t>(type.getRank());
  size_t expected = slot ? slot->shape.size() : layout ? toLayout(layout).axes.size() : rank;
  if (rank != expected)
    fail(Fault::Input, "the variable '{}' has rank {}, and a layout for rank {}", name.str(), rank,
         expected);
  if (!slot) {
    slot = create(splits.sizes.shapeOf(tensor), dtypeOf(tensor));
    slot->isStored = true;
    slot->waits = static_cast<bool>(layout);
    if (layout)
      pin(*slot, toLayout(layout));
  }
  if (staysWhole || name.starts_with(":") || !type.hasStaticShape() ||
      dtypeOf(tensor) == DType::String) {
    std::ranges::fill(slot->layout.axes, Layout::unsharded);
    std::ranges::fill(slot->isOpen, false);
  }
  return slot;
}

LayoutGraph::Tie &LayoutGraph::tie(Value source, Slot *target) {
  return ties.emplace_back(Rule::identity(source, splits),
                           SmallVector<Slot *, 3>{operandSlot(source), target});
}

void LayoutGraph::tieAll(ValueRange sources, ValueRange targets) {
  for (auto [source, target] : llvm::zip_equal(sources, targets))
    if (isTensor(source))
      tie(source, findSlot(target));
}

void LayoutGraph::addTies(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case([&](hr::PrimitiveOp op) { addPrimitive(op); })
      .Case([&](hr::WeightOp op) {
        if (op.getVariable())
          slotsByValue[op] = slotOfVariable(op.getName(), op, /*staysWhole=*/false);
        else if (dtypeOf(op) == DType::String)
          std::ranges::fill(findSlot(op)->isOpen, false);
        findSlot(op)->isStored = true;
      })
      .Case([&](hr::LayoutOp op) { addRequest(op); })
      .Case([&](hr::ReadVariableOp op) {
        slotsByValue[op] = slotOfVariable(op.getVariable(), op, /*staysWhole=*/false);
      })
      .Case([&](hr::WriteVariableOp op) {
        places[op] = slotOfVariable(op.getVariable(), op.getValue(), op->hasAttr(hr::resizesAttr));
        tie(op.getValue(), places[op]);
      })
      .Case([&](hr::LoopOp op) {
        for (Region *region : op.getRegions())
          for (auto [argument, result] : llvm::zip(region->getArguments(), op.getResults()))
            if (isTensor(result)) {
              Slot *slot = findSlot(result);
              slotsByValue[argument] = slot;
            }
        tieAll(op.getInitial(), op.getResults());
      })
      .Case([&](hr::YieldOp op) {
        if (!isa<hr::LoopOp>(op->getParentOp()) || op->getParentRegion()->getRegionNumber() == 1)
          tieAll(op.getValues(), op->getParentOp()->getResults());
      })
      .Case<hr::HostOp, hr::ReadSizesOp, hr::CollectiveOp>([&](auto) { addPlacedOp(op); });
}

void LayoutGraph::addPrimitive(hr::PrimitiveOp op) {
  if (isFormless(op->getResult(0)))
    return;
  Tie &tie = ties.emplace_back(Rule::of(op, splits));
  for (Value tensor : hr::tensorsOf(op))
    tie.tensors.push_back(operandSlot(tensor));
  tie.tensors.push_back(findSlot(op->getResult(0)));
  tie.isPlain = !isa<hr::ContractOp, hr::ConvolveOp, hr::GatherOp>(op);
  if (auto reduction = dyn_cast<hr::ReduceOp>(*op); reduction && tie.tensors.front())
    for (int64_t axis : reduction.getAxes())
      tie.tensors.front()->isReduced[axis] = true;
}

void LayoutGraph::addRequest(hr::LayoutOp op) {
  if (op.getLike())
    tie(op.getLike(), findSlot(op));
  else
    pin(*findSlot(op), {static_cast<int32_t>(op.getMesh()), op.getAxes().vec()});
  tie(op.getInput(), findSlot(op)).crossesMeshes = true;
}

/// An op of the host program runs on one mesh. Only a host op's batch can be sharded.
void LayoutGraph::addPlacedOp(Operation *op) {
  Slot *place = places[op] = create({}, DType::Bool);
  if (auto collective = dyn_cast<hr::CollectiveOp>(op))
    place->layout.mesh = static_cast<int32_t>(collective.getMesh());
  // Ops with effects all run on mesh 0, so that a table is read where it was written.
  if (!isMemoryEffectFree(op))
    place->layout.mesh = 0;
  SmallVector<Slot *, 3> tensors;
  for (Value operand : llvm::make_filter_range(op->getOperands(), isTensor))
    tensors.push_back(operandSlot(operand));
  ties.push_back({{}, tensors});
  ties.back().tensors.push_back(place);

  Rule rule = isa<hr::HostOp>(op) ? Rule::of(op, splits) : Rule();
  for (Value result : llvm::make_filter_range(op->getResults(), isTensor)) {
    Slot *slot = findSlot(result);
    // The op takes a run of its batch, and knows no tilings.
    slot->isStored = true;
    for (auto [dim, isOpen] : llvm::enumerate(slot->isOpen))
      isOpen &= llvm::any_of(
          rule.factors, [&](const Factor &factor) { return factor.dims.back().second == dim; });
    ties.push_back({{}, {place, slot}});
    tensors.push_back(slot);
  }
  if (!rule.factors.empty())
    ties.push_back({std::move(rule), tensors});
}

void LayoutGraph::markReduced() {
  for (const Tie &tie : llvm::reverse(ties)) {
    for (const Factor &factor : tie.rule.factors) {
      auto [last, resultDim] = factor.dims.back();
      if (!tie.isPlain || last + 1 != tie.tensors.size() ||
          !tie.tensors[last]->isReduced[resultDim])
        continue;
      for (auto [tensor, dim] : factor.dims)
        if (tie.tensors[tensor])
          tie.tensors[tensor]->isReduced[dim] = true;
    }
  }
}

/// Assigns each value a mesh. Results take the mesh of their operands; only when that changes
/// nothing more do operands take the mesh of their users.
void LayoutGraph::propagateMeshes() {
  auto copy = [](const Slot *from, Slot *to) {
    bool copies = from && to && from->layout.mesh != noMesh && to->layout.mesh == noMesh;
    if (copies)
      to->layout.mesh = from->layout.mesh;
    return copies;
  };
  for (bool changed = splits.meshes.size() > 1; std::exchange(changed, false);) {
    for (Tie &tie : ties)
      for (Slot *operand : llvm::drop_end(tie.tensors))
        changed |= !tie.crossesMeshes && copy(operand, tie.tensors.back());
    if (changed)
      continue;
    for (Tie &tie : llvm::reverse(ties))
      for (Slot *operand : llvm::drop_end(tie.tensors))
        changed |= copy(tie.tensors.back(), operand);
  }
  for (Slot &slot : slots)
    slot.layout.mesh = std::max(slot.layout.mesh, 0);
}

void LayoutGraph::propagate() {
  propagateMeshes();
  auto settle = [&] {
    do
      while (sweep(/*onlyPlain=*/true)) {
      }
    while (sweep(/*onlyPlain=*/false));
  };
  // Where a batch and a weight lie on one axis, the user means the weight to be gathered, however
  // large it is.
  settle();
  for (Slot &slot : slots)
    if (std::exchange(slot.waits, false))
      for (size_t index : slot.ties)
        ties[index].isStale = true;
  settle();
}

bool LayoutGraph::sweep(bool onlyPlain) {
  bool changed = false;
  for (Tie &tie : llvm::concat<Tie>(ties, llvm::reverse(ties)))
    if ((tie.isPlain || !onlyPlain) && std::exchange(tie.isStale, false))
      changed |= spread(tie);
  return changed;
}

bool LayoutGraph::spread(Tie &tie) {
  int32_t mesh = tie.tensors.back()->layout.mesh;
  SmallVector<Strategy::Voter, 3> voters;
  bool isAnySharded = false;
  for (const Slot *slot : tie.tensors) {
    bool isHere = slot && slot->layout.mesh == mesh && !slot->waits;
    voters.push_back({isHere ? &slot->layout : nullptr, isHere ? slot->bytes : 0});
    isAnySharded |= isHere && slot->layout.isSharded();
  }
  if (!isAnySharded || tie.rule.factors.empty())
    return false;
  Strategy strategy(tie.rule, splits, mesh, voters, [&](const Factor &factor) {
    auto [tensor, dim] = factor.dims.back();
    return tie.tensors[tensor] && tie.tensors[tensor]->isReduced[dim];
  });

  bool changed = false;
  for (auto [tensor, slot] : llvm::enumerate(tie.tensors)) {
    if (!voters[tensor].layout)
      continue;
    Layout wanted = strategy.layoutOf(tensor);
    for (auto [dim, own, split] : llvm::enumerate(slot->layout.axes, wanted.axes)) {
      if (split < 0 || own == split || !slot->isOpen[dim] || (slot->isStored && isTiling(split)))
        continue;
      AxisSet added = splits.axesOf(mesh, split) & ~splits.axesOf(mesh, own);
      if ((added & splits.axesOf(slot->layout)) != 0 ||
          (own >= 0 && !splits.refines(mesh, split, own, slot->shape[dim])))
        continue;
      own = split;
      changed = true;
      for (size_t index : slot->ties)
        ties[index].isStale = true;
    }
  }
  return changed;
}

void LayoutGraph::annotate() {
  MLIRContext *context = function.getContext();
  auto attributeOf = [&](Value value) -> Attribute {
    Layout layout = isTensor(value) ? findSlot(value)->layout : Layout();
    layout.mesh = std::max(layout.mesh, 0);
    return toAttribute(layout, context);
  };
  SmallVector<Attribute> inputs;
  for (BlockArgument argument : function.getArguments()) {
    Attribute asked = function.getArgAttr(argument.getArgNumber(), layoutAttr);
    inputs.push_back(asked ? asked : UnitAttr::get(context));
    function.setArgAttr(argument.getArgNumber(), layoutAttr, attributeOf(argument));
  }
  function->setAttr(inputLayoutsAttr, ArrayAttr::get(context, inputs));
  for (Operation *op : collect(function)) {
    SmallVector<Attribute> list;
    if (llvm::any_of(op->getResults(), isTensor))
      list = llvm::map_to_vector(op->getResults(), attributeOf);
    else if (const Slot *place = places.lookup(op))
      list = {toAttribute(place->layout, context)};
    if (!list.empty())
      op->setAttr(layoutAttr, ArrayAttr::get(context, list));
  }
  splits.declareTilings(function);
}

llvm::IntEqClasses LayoutGraph::dimensionClasses() const {
  llvm::IntEqClasses classes(dimCount);
  for (const Tie &tie : ties) {
    for (const Factor &factor : tie.rule.factors) {
      std::optional<size_t> first;
      size_t last = SIZE_MAX;
      // Of the dimensions that a reshape merges, only the outermost goes with the merged one.
      for (auto [tensor, dim] : factor.dims)
        if (std::exchange(last, tensor) != tensor && tie.tensors[tensor]) {
          size_t number = tie.tensors[tensor]->firstDim + dim;
          first = classes.join(first.value_or(number), number);
        }
    }
  }
  classes.compress();
  return classes;
}

} // namespace headrace
