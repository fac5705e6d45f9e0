// propagate-layouts infers a layout for every tensor from the few that the user gave. Each op
// becomes a link between its tensors. Mesh axes spread along the factors of each link (see
// Factors.h), forwards and backwards, until a fixed point. What is still open stays unsharded.
//
//   x: [data, -] @ w: [-, model]  gives the result the layout [data, model]

#include "compiler/ir/Meshes.h"
#include "compiler/shard/Factors.h"
#include "compiler/shard/Passes.h"

namespace headrace {

#define GEN_PASS_DEF_PROPAGATELAYOUTS
#include "ShardPasses.h.inc"

namespace {

constexpr int32_t noMesh = -1;

/// Whether each device can compute the value locally in any layout, as with a splat or an iota.
/// Such a value does not propagate layouts between its users.
bool isFormless(Value value) {
  return hr::splatOf(value) ||
         isa_and_present<hr::IotaOp, hr::FromSizesOp, hr::ConstantOp>(value.getDefiningOp());
}

/// A constraint between layouts. It stands for an op, or for a value passed to a loop, a yield or a
/// variable.
struct Tie {
  Rule rule;
  SmallVector<Layout *, 3> tensors; ///< The last is the result's. Null for a formless one.
  bool crossesMeshes = false;
  /// False for matmuls, convolutions and gathers, whose operands may compete for a mesh axis. Plain
  /// links reach a fixed point first, so that those choices are made with the most information.
  bool isPlain = true;
};

/// Propagation terminates because it only fills in dimensions that are still `Layout::any`.
class Propagator {
public:
  explicit Propagator(func::FuncOp function) : function(function), meshes(meshesOf(function)) {
    auto pinned = function->getParentOp()->getAttrOfType<DictionaryAttr>(layoutAttr);
    given = pinned ? pinned : DictionaryAttr::get(function.getContext());
    for (BlockArgument argument : function.getArguments())
      if (Attribute layout = function.getArgAttr(argument.getArgNumber(), layoutAttr))
        withContext([&] { pin(argument, toLayout(layout)); }, "input {}", argument.getArgNumber());
    SmallVector<Operation *> ops;
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops)
      atNode(op, [&] { addLinks(op); });
  }

  void run() {
    propagateMeshes();
    do
      while (sweep(/*onlyPlain=*/true)) {
      }
    while (sweep(/*onlyPlain=*/false));
    for (Layout &layout : layouts)
      std::ranges::replace(layout.axes, Layout::any, Layout::unsharded);
    annotate();
  }

private:
  Layout *create(size_t rank) {
    return &layouts.emplace_back(noMesh, std::vector(rank, Layout::any));
  }

  Layout *slotOf(Value tensor) {
    Layout *&slot = slots[tensor];
    if (!slot) {
      slot = create(cast<ShapedType>(tensor.getType()).getRank());
      closeUnshardable(*slot, tensor);
    }
    return slot;
  }

  static void closeUnshardable(Layout &layout, Value tensor) {
    for (auto [dim, axis] : llvm::enumerate(layout.axes))
      if (!canShard(tensor, dim))
        axis = Layout::unsharded;
  }

  void pin(Value tensor, const Layout &layout) {
    Layout &slot = *slotOf(tensor);
    if (layout.axes.size() != slot.axes.size())
      fail(Fault::Input, "the layout '{}' is for rank {}, but the tensor has shape {}",
           layout.toString(meshes), layout.axes.size(), describe(shapeOf(tensor)));
    slot = layout;
    closeUnshardable(slot, tensor);
  }

  /// All reads and writes of a variable have one layout.
  Layout *slotOfVariable(StringRef name, Value tensor, bool staysWhole) {
    size_t rank = cast<ShapedType>(tensor.getType()).getRank();
    Layout *&slot = variables[name];
    if (!slot) {
      slot = create(rank);
      if (Attribute layout = given.get(name))
        *slot = toLayout(layout);
    }
    if (slot->axes.size() != rank)
      fail(Fault::Input, "the variable '{}' has rank {}, and a layout for rank {}", name.str(),
           rank, slot->axes.size());
    if (staysWhole || name.starts_with(":"))
      std::ranges::fill(slot->axes, Layout::unsharded);
    closeUnshardable(*slot, tensor);
    return slot;
  }

  Layout *operandSlot(Value tensor) { return isFormless(tensor) ? nullptr : slotOf(tensor); }

  Tie &tie(Value source, Layout *target) {
    return links.emplace_back(Rule::identity(source, source),
                              SmallVector<Layout *, 3>{operandSlot(source), target});
  }

  void tieAll(ValueRange sources, ValueRange targets) {
    for (auto [source, target] : llvm::zip_equal(sources, targets))
      if (isTensor(source))
        tie(source, slotOf(target));
  }

  void addLinks(Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case([&](hr::PrimitiveOp op) { addPrimitive(op); })
        .Case([&](hr::WeightOp op) {
          StringRef name = op.getName();
          if (op.getVariable() && given.contains(name))
            pin(op, toLayout(given.get(name)));
        })
        .Case([&](hr::LayoutOp op) { addRequest(op); })
        .Case([&](hr::ReadVariableOp op) {
          slots[op] = slotOfVariable(op.getVariable(), op, /*staysWhole=*/false);
        })
        .Case([&](hr::WriteVariableOp op) {
          places[op] =
              slotOfVariable(op.getVariable(), op.getValue(), op->hasAttr(hr::resizesAttr));
          tie(op.getValue(), places[op]);
        })
        .Case([&](hr::LoopOp op) {
          for (Region *region : op.getRegions())
            for (auto [argument, result] : llvm::zip(region->getArguments(), op.getResults()))
              if (isTensor(result))
                slots[argument] = slotOf(result);
          tieAll(op.getInitial(), op.getResults());
        })
        .Case([&](hr::YieldOp op) {
          if (!isa<hr::LoopOp>(op->getParentOp()) || op->getParentRegion()->getRegionNumber() == 1)
            tieAll(op.getValues(), op->getParentOp()->getResults());
        })
        .Case<hr::HostOp, hr::ReadSizesOp, hr::CollectiveOp>([&](auto) { addWholeOp(op); });
  }

  void addPrimitive(hr::PrimitiveOp op) {
    if (isFormless(op->getResult(0)))
      return;
    Tie &link = links.emplace_back(Rule::of(op));
    for (Value tensor : hr::tensorsOf(op))
      link.tensors.push_back(operandSlot(tensor));
    link.tensors.push_back(slotOf(op->getResult(0)));
    link.isPlain = !isa<hr::ContractOp, hr::ConvolveOp, hr::GatherOp>(op);
  }

  void addRequest(hr::LayoutOp op) {
    if (op.getLike())
      tie(op.getLike(), slotOf(op));
    else
      pin(op, {static_cast<int32_t>(op.getMesh()), op.getAxes().vec()});
    tie(op.getInput(), slotOf(op)).crossesMeshes = true;
  }

  /// An op without a sharding rule runs on one mesh, with unsharded operands and results.
  void addWholeOp(Operation *op) {
    Layout *place = places[op] = create(0);
    if (auto collective = dyn_cast<hr::CollectiveOp>(op))
      place->mesh = static_cast<int32_t>(collective.getMesh());
    // Ops with effects all run on mesh 0, so that a table is read where it was written.
    if (!isMemoryEffectFree(op))
      place->mesh = 0;
    Tie &link = links.emplace_back();
    for (Value operand : llvm::make_filter_range(op->getOperands(), isTensor))
      link.tensors.push_back(operandSlot(operand));
    link.tensors.push_back(place);
    for (Value result : op->getResults()) {
      if (!isTensor(result))
        continue;
      std::ranges::fill(slotOf(result)->axes, Layout::unsharded);
      links.push_back({{}, {place, slotOf(result)}});
    }
  }

  /// Assigns each value a mesh. Results take the mesh of their operands; only when that changes
  /// nothing more do operands take the mesh of their users.
  void propagateMeshes() {
    auto copy = [](const Layout *from, Layout *to) {
      bool copies = from && to && from->mesh != noMesh && to->mesh == noMesh;
      if (copies)
        to->mesh = from->mesh;
      return copies;
    };
    for (bool changed = meshes.size() > 1; std::exchange(changed, false);) {
      for (Tie &link : links)
        for (Layout *operand : llvm::drop_end(link.tensors))
          changed |= !link.crossesMeshes && copy(operand, link.tensors.back());
      if (changed)
        continue;
      for (Tie &link : llvm::reverse(links))
        for (Layout *operand : llvm::drop_end(link.tensors))
          changed |= copy(link.tensors.back(), operand);
    }
    for (Layout &layout : layouts)
      layout.mesh = std::max(layout.mesh, 0);
  }

  bool sweep(bool onlyPlain) {
    bool changed = false;
    for (Tie &link : llvm::concat<Tie>(links, llvm::reverse(links)))
      if (link.isPlain || !onlyPlain)
        changed |= spread(link);
    return changed;
  }

  bool spread(const Tie &link) const {
    int32_t mesh = link.tensors.back()->mesh;
    auto isHere = [&](const Layout *layout) { return layout && layout->mesh == mesh; };
    if (llvm::none_of(link.tensors,
                      [&](const Layout *layout) { return isHere(layout) && layout->isSharded(); }))
      return false;
    SmallVector<Layout, 3> current;
    for (const Layout *layout : link.tensors)
      current.push_back(isHere(layout) ? *layout : Layout());

    bool changed = false;
    SmallVector<int32_t> axes = link.rule.chooseAxes(current, meshes[mesh]);
    for (auto [factor, axis] : llvm::zip(link.rule.factors, axes)) {
      for (auto [tensor, dim] : factor.dims) {
        Layout *layout = link.tensors[tensor];
        if (axis >= 0 && isHere(layout) && layout->axes[dim] == Layout::any &&
            !llvm::is_contained(layout->axes, axis)) {
          layout->axes[dim] = axis;
          changed = true;
        }
      }
    }
    return changed;
  }

  void annotate() {
    MLIRContext *context = function.getContext();
    auto attributeOf = [&](Value value) -> Attribute {
      Layout layout = isTensor(value) ? *slotOf(value) : Layout();
      layout.mesh = std::max(layout.mesh, 0);
      std::ranges::replace(layout.axes, Layout::any, Layout::unsharded);
      return toAttribute(layout, context);
    };
    for (BlockArgument argument : function.getArguments())
      function.setArgAttr(argument.getArgNumber(), layoutAttr, attributeOf(argument));
    for (Operation *op : collect(function)) {
      SmallVector<Attribute> list;
      if (llvm::any_of(op->getResults(), isTensor))
        list = llvm::map_to_vector(op->getResults(), attributeOf);
      else if (const Layout *place = places.lookup(op))
        list = {toAttribute(*place, context)};
      if (!list.empty())
        op->setAttr(layoutAttr, ArrayAttr::get(context, list));
    }
  }

  func::FuncOp function;
  std::vector<Mesh> meshes;
  DictionaryAttr given;
  std::deque<Layout> layouts;
  DenseMap<Value, Layout *> slots;
  DenseMap<Operation *, Layout *> places;
  llvm::StringMap<Layout *> variables;
  std::vector<Tie> links;
};

struct PropagateLayouts : HeadracePass<impl::PropagateLayoutsBase<PropagateLayouts>> {
  void transform() override {
    if (!meshesOf(getOperation()).empty())
      Propagator(getOperation()).run();
  }
};

} // namespace
} // namespace headrace
