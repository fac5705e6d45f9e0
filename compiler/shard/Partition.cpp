// partition turns a function on whole tensors into the SPMD program that each device runs on its
// own blocks. propagate-layouts has given each value a layout. When a user needs another one, the
// value is resharded with collectives, or made again in that layout if that is cheaper.
//
//   x: [-, model] @ w: [model, -]  ->  all_reduce(block of x @ block of w)

#include "compiler/shard/LocalOp.h"
#include "compiler/shard/Passes.h"
#include "compiler/transforms/precision/Quantization.h"

namespace headrace {

#define GEN_PASS_DEF_PARTITION
#include "ShardPasses.h.inc"

namespace {

Layout layoutOn(Operation *op, size_t index = 0) {
  return toLayout(op->getAttrOfType<ArrayAttr>(layoutAttr)[index]);
}

Layout wholeOn(int32_t mesh, size_t rank) { return {mesh, std::vector(rank, Layout::unsharded)}; }

/// Whether `fine` splits every dimension that `coarse` does, in the same way.
bool refines(const Layout &fine, const Layout &coarse) {
  return (fine.mesh == coarse.mesh || !coarse.isSharded()) &&
         llvm::all_of(llvm::zip(fine.axes, coarse.axes), [](auto axes) {
           return std::get<1>(axes) < 0 || std::get<0>(axes) == std::get<1>(axes);
         });
}

/// Whether the op reduces the columns of a known matrix, as for the scales of quantized weights.
/// Each device then reads whole columns at load and frees them again, since what is derived from a
/// collective's result would have to be computed in each call.
bool reducesAtLoad(Operation *op) {
  constexpr int64_t mostElements = 1 << 26;
  auto reduction = dyn_cast<hr::ReduceOp>(op);
  return reduction && hr::isStored(op) && reduction.getType().getRank() > 0 &&
         reduction.getInput().getType().getNumElements() <= mostElements;
}

/// Replaces each primitive by what one device does for it. The ops of the host program stay, with
/// blocks for their operands and results.
class Partitioner {
public:
  explicit Partitioner(func::FuncOp function)
      : function(function), meshes(meshesOf(function)), builder(function.front()) {}

  void run() {
    SmallVector<Operation *> ops, replaced;
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    for (BlockArgument argument : function.getArguments())
      record(argument, toLayout(function.removeArgAttr(argument.getArgNumber(), layoutAttr)));
    for (Operation *op : ops)
      record(op);
    for (Operation *op : ops) {
      user = op;
      builder.moveTo(op);
      atNode(op, [&] { partition(op); });
      if (isa<hr::PrimitiveOp, hr::LayoutOp>(op))
        replaced.push_back(op);
    }
    for (Operation *op : ops)
      op->removeAttr(layoutAttr);
    for (Operation *op : llvm::reverse(replaced))
      op->erase();
    eraseDeadOps(function);
    report();
  }

private:
  /// A tensor of the original function, with the blocks built for it so far, one for each layout.
  struct Whole {
    Sizes shape;
    Layout layout;
    SmallVector<std::pair<Layout, Array>, 1> blocks;
  };

  void record(Value tensor, const Layout &layout) { wholes[tensor] = {shapeOf(tensor), layout}; }

  /// Records the op's rule, and its results' shapes and layouts. This must run before any type is
  /// changed to a block's.
  void record(Operation *op) {
    if (auto primitive = dyn_cast<hr::PrimitiveOp>(op))
      rules[op] = Rule::of(primitive);
    for (OpResult result : llvm::make_filter_range(op->getResults(), isTensor)) {
      Layout layout = layoutOn(op, result.getResultNumber());
      record(result, layout);
      for (Region &region : isa<hr::LoopOp>(op) ? op->getRegions() : MutableArrayRef<Region>())
        record(region.getArgument(result.getResultNumber()), layout);
      if (isa<hr::PrimitiveOp, hr::LayoutOp>(op) && !hr::isKnown(result))
        nodeLayouts[nodeOf(op->getLoc())] = describe(nodeOf(op->getLoc()), result, layout);
    }
  }

  Attribute describe(StringRef name, Value tensor, const Layout &layout) {
    OpBuilder &attributes = builder.raw();
    SmallVector<int64_t> sizes = staticShapeOf(wholes[tensor].shape);
    std::ranges::replace(sizes, ShapedType::kDynamic, unknownSize);
    return attributes.getArrayAttr({attributes.getStringAttr(name),
                                    attributes.getDenseI64ArrayAttr(sizes),
                                    toAttribute(layout, builder.context())});
  }

  void report() {
    SmallVector<Attribute> weights;
    DenseSet<Attribute> names;
    for (hr::WeightOp weight : collect<hr::WeightOp>(function))
      if (Attribute layout = weightLayouts.lookup(weight);
          layout && names.insert(weight.getNameAttr()).second)
        weights.push_back(layout);
    function->setAttr(weightLayoutsAttr, builder.raw().getArrayAttr(weights));
    function->setAttr(nodeLayoutsAttr, builder.raw().getArrayAttr(
                                           llvm::to_vector(llvm::make_second_range(nodeLayouts))));
  }

  void partition(Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case([&](hr::PrimitiveOp op) { blockOf(op->getResult(0), layoutOn(op)); })
        .Case([&](hr::ReadVariableOp op) { keepVariable(op, layoutOn(op)); })
        .Case([&](hr::WriteVariableOp op) {
          take(op.getValueMutable(), layoutOn(op));
          keepVariable(op, layoutOn(op));
        })
        .Case([&](hr::LoopOp op) {
          takeFor(op, op);
          for (Region *region : op.getRegions())
            keep(region->getArguments());
          keep(op.getResults());
        })
        .Case([&](hr::BranchOp op) { keep(op.getResults()); })
        .Case([&](hr::YieldOp op) { takeFor(op, op->getParentOp()); })
        .Case<hr::HostOp, hr::ReadSizesOp, hr::CollectiveOp>([&](auto) {
          int32_t mesh = layoutOn(op).mesh;
          for (OpOperand &operand : op->getOpOperands())
            if (isTensor(operand.get()))
              take(operand, wholeOn(mesh, wholes[operand.get()].shape.size()));
          keep(op->getResults());
          place(op, mesh);
        })
        .Case([&](func::ReturnOp op) {
          for (OpOperand &result : op->getOpOperands())
            result.set(fetch(result.get()));
        });
  }

  void place(Operation *op, int32_t mesh) {
    if (Device::runsDiffer(meshes))
      op->setAttr(hr::meshAttr, builder.raw().getI32IntegerAttr(mesh));
  }

  void take(OpOperand &operand, const Layout &layout) {
    operand.set(blockOf(operand.get(), layout).value());
  }

  /// Gives each operand of `op`, a loop or a yield, the layout of the matching result of `owner`.
  void takeFor(Operation *op, Operation *owner) {
    for (OpOperand &operand : op->getOpOperands())
      if (isTensor(operand.get()))
        take(operand, layoutOn(owner, operand.getOperandNumber()));
  }

  /// Changes the types of `values` to those of their blocks, in place. For ops that are not
  /// replaced.
  void keep(ValueRange values) {
    for (Value tensor : llvm::make_filter_range(values, isTensor)) {
      Whole &whole = wholes[tensor];
      auto type = cast<ShapedType>(tensor.getType());
      tensor.setType(
          type.clone(whole.layout.blockShape(type.getShape().vec(), meshes[whole.layout.mesh])));
      whole.blocks.emplace_back(whole.layout, Array(builder, tensor));
    }
  }

  void keepVariable(Operation *op, const Layout &layout) {
    keep(op->getResults());
    op->setAttr(hr::blockAttr, builder.raw().getDenseI32ArrayAttr(layout.axes));
    place(op, layout.mesh);
  }

  /// Gathers an output, so that every device can return the whole of it.
  Value fetch(Value tensor) {
    const Whole &whole = wholes[tensor];
    int32_t mesh = whole.layout.mesh;
    Operation *previous = user->getPrevNode();
    if (Operation *source = tensor.getDefiningOp())
      builder.setProvenance(Provenance::of(source));
    Array value = blockOf(tensor, wholeOn(mesh, whole.shape.size()));
    if (Device::runsDiffer(meshes))
      value = Device(builder, meshes, mesh).transfer(value, -1, "it is an output");
    // Mark only a collective that was just built for this output. An older one has other users.
    if (auto last = value.value().getDefiningOp<hr::CollectiveOp>();
        last && last == user->getPrevNode() && last != previous)
      last.setFetches(true);
    return value.value();
  }

  /// Returns this device's block of `tensor` in `layout`, and builds it on first use. It is built
  /// in the IR block that defines `tensor`, so that a loop does not repeat the communication.
  Array blockOf(Value tensor, const Layout &layout) {
    for (const auto &[known, block] : wholes[tensor].blocks)
      if (known == layout)
        return block;
    OpBuilder::InsertionGuard guard(builder.raw());
    builder.raw().setInsertionPoint(tensor.getParentBlock()->findAncestorOpInBlock(*user));
    Provenance provenance = builder.provenance();
    Array block = make(tensor, layout);
    builder.setProvenance(provenance);
    return wholes[tensor].blocks.emplace_back(layout, block).second;
  }

  Array make(Value tensor, const Layout &layout) {
    const Whole &whole = wholes[tensor];
    Operation *op = tensor.getDefiningOp();
    bool isArgument = !op && tensor.getParentBlock() == &function.front();
    if (isArgument || isa_and_present<hr::ConstantOp>(op))
      return move({builder, tensor}, whole.shape, wholeOn(layout.mesh, whole.shape.size()), layout);
    if (auto weight = dyn_cast_or_null<hr::WeightOp>(op); weight && mayRead(weight, layout))
      return readBlock(weight, layout);
    if (auto request = dyn_cast_or_null<hr::LayoutOp>(op); request && layout == whole.layout)
      return blockOf(request.getInput(), layout);

    // Recompute broadcasts, iotas and known values in the wanted layout, instead of communicating.
    // An integer product's operand moves as 8-bit codes, which is also how its kernel reads it.
    constexpr unsigned deepest = 64;
    auto primitive = dyn_cast_or_null<hr::PrimitiveOp>(op);
    bool isCheap = primitive && depth < deepest &&
                   (isa<hr::BroadcastOp, hr::IotaOp, hr::FromSizesOp>(op) || hr::isKnown(tensor) ||
                    IntegerOperand::of(tensor));
    if (primitive && (isCheap || layout == whole.layout))
      return compute(primitive, layout);
    return move(blockOf(tensor, whole.layout), whole.shape, whole.layout, layout);
  }

  /// Whether the weight may be loaded directly in `layout`. If the user gave it a layout, a device
  /// must not load more of it than that allows.
  bool mayRead(hr::WeightOp weight, const Layout &layout) {
    auto given = function->getParentOp()->getAttrOfType<DictionaryAttr>(layoutAttr);
    return reductionsAtLoad > 0 || !weight.getVariable() || !given ||
           !given.contains(weight.getName()) || refines(layout, wholes[weight].layout);
  }

  Array readBlock(hr::WeightOp weight, const Layout &layout) {
    hr::WeightOp block = weight;
    if (layout.isSharded()) {
      Shape shape = layout.blockShape(weight.getType().getShape().vec(), meshes[layout.mesh]);
      block = hr::WeightOp::create(builder.raw(), weight.getLoc(), weight.getType().clone(shape),
                                   weight.getName(), weight.getVariable());
      block->setAttr(hr::blockAttr, builder.raw().getDenseI32ArrayAttr(layout.axes));
      place(block, layout.mesh);
    }
    if (weight.getVariable() && reductionsAtLoad == 0)
      weightLayouts[block] = describe(weight.getName(), weight, layout);
    return {builder, block};
  }

  Array compute(hr::PrimitiveOp op, const Layout &layout) {
    const Rule &rule = rules.at(op);
    OperandRange tensors = hr::tensorsOf(op);
    bool isAtLoad = reducesAtLoad(op);
    bool isAgain = isAtLoad || layout != wholes[op->getResult(0)].layout;
    SmallVector<Layout, 3> layouts;
    for (Value tensor : tensors) {
      const Layout &own = wholes[tensor].layout;
      layouts.push_back(own.mesh == layout.mesh && !isAgain ? own : Layout());
    }
    layouts.push_back(layout);
    SmallVector<int32_t> axes = rule.chooseAxes(layouts, meshes[layout.mesh]);

    builder.setProvenance(Provenance::of(op));
    SmallVector<Array> operands;
    ++depth;
    reductionsAtLoad += isAtLoad;
    for (auto [index, tensor] : llvm::enumerate(tensors))
      operands.push_back(blockOf(tensor, rule.layoutOf(index, axes, layout.mesh)));
    reductionsAtLoad -= isAtLoad;
    --depth;
    Device device(builder, meshes, layout.mesh);
    return move(computeBlock(device, builder, op, rule, axes, operands), rule.shapes.back(),
                rule.layoutOf(tensors.size(), axes, layout.mesh), layout);
  }

  Array move(Array block, ArrayRef<Size> shape, Layout from, const Layout &to) {
    if (from == to)
      return block;
    std::string cause =
        fmt::format("it needs [{}] as [{}]", from.toString(meshes), to.toString(meshes));
    if (isa<func::ReturnOp>(user))
      cause = "it is an output";
    if (from.mesh != to.mesh) {
      Device source(builder, meshes, from.mesh);
      block = source.reshard(block, shape, from, wholeOn(from.mesh, shape.size()), cause);
      block = source.transfer(block, to.mesh, "it is on another mesh");
      from = wholeOn(to.mesh, shape.size());
    }
    return Device(builder, meshes, to.mesh).reshard(block, shape, from, to, cause);
  }

  func::FuncOp function;
  std::vector<Mesh> meshes;
  GraphBuilder builder;
  DenseMap<Value, Whole> wholes; ///< Complete before any block is made.
  DenseMap<Operation *, Rule> rules;
  llvm::MapVector<StringRef, Attribute> nodeLayouts;
  DenseMap<Operation *, Attribute> weightLayouts;
  Operation *user = nullptr; ///< The op that blocks are being made for.
  unsigned depth = 0;
  unsigned reductionsAtLoad = 0; ///< How many of those the blocks are being made for.
};

struct Partition : HeadracePass<impl::PartitionBase<Partition>> {
  void transform() override {
    if (!meshesOf(getOperation()).empty())
      Partitioner(getOperation()).run();
  }
};

} // namespace
} // namespace headrace
