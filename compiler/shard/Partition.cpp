// partition turns a function on whole tensors into the SPMD program that each device runs on its
// own blocks. propagate-layouts has given each value a layout. When a user needs another one, the
// value is resharded with collectives, or made again in that layout if that is cheaper.
//
//   x: [-, model] @ w: [model, -]  ->  all_reduce(block of x @ block of w)

#include "compiler/ir/Entry.h"
#include "compiler/shard/LayoutGraph.h"
#include "compiler/shard/LocalOp.h"
#include "compiler/shard/Passes.h"
#include "compiler/shard/RandomWords.h"
#include "compiler/shard/Reshard.h"
#include "compiler/transforms/precision/Quantization.h"

namespace headrace {

#define GEN_PASS_DEF_PARTITION
#include "ShardPasses.h.inc"

namespace {

Layout layoutOn(Operation *op, size_t index = 0) {
  return toLayout(op->getAttrOfType<ArrayAttr>(layoutAttr)[index]);
}

Layout onlyPlain(Layout layout) {
  std::ranges::replace_if(layout.axes, isTiling, Layout::unsharded);
  return layout;
}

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
  Partitioner(func::FuncOp function, const PartitionOptions &options)
      : function(function), splits(function, options.portable), meshes(splits.meshes),
        builder(function.front()), hasLocalIo(options.localIo) {}

  void run() {
    for (hr::TilingOp declaration : collect<hr::TilingOp>(function))
      declaration.erase();
    splits.sizes.replaceSymbols(function, builder);
    SmallVector<Operation *> ops, replaced;
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    for (BlockArgument argument : function.getArguments())
      record(argument, toLayout(function.removeArgAttr(argument.getArgNumber(), layoutAttr)));
    for (Operation *op : ops)
      record(op);
    if (hasLocalIo)
      takeLocalInputs();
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
    updateType(function);
    report();
  }

private:
  /// A tensor of the original function, with the blocks built for it so far, one for each layout.
  struct Whole {
    Sizes shape;
    Layout layout;
    SmallVector<std::pair<Layout, Array>, 1> blocks;
  };

  void record(Value tensor, const Layout &layout) {
    wholes[tensor] = {splits.sizes.shapeOf(tensor), layout};
  }

  /// Records the op's rule, and its results' shapes and layouts. This must run before any type is
  /// changed to a block's.
  void record(Operation *op) {
    if (isa<hr::PrimitiveOp, hr::HostOp>(op))
      rules[op] = Rule::of(op, splits);
    for (OpResult result : llvm::make_filter_range(op->getResults(), isTensor)) {
      Layout layout = layoutOn(op, result.getResultNumber());
      record(result, layout);
      for (Region &region : isa<hr::LoopOp>(op) ? op->getRegions() : MutableArrayRef<Region>())
        record(region.getArgument(result.getResultNumber()), layout);
      if (isa<hr::PrimitiveOp, hr::LayoutOp>(op) && !hr::isKnown(result))
        nodeResults[nodeOf(op->getLoc())] = result;
    }
  }

  Attribute describe(StringRef name, Value tensor, const Layout &layout) {
    OpBuilder &attributes = builder.raw();
    SmallVector<int64_t> sizes = staticShapeOf(wholes[tensor].shape);
    std::ranges::replace(sizes, ShapedType::kDynamic, unknownSize);
    return attributes.getArrayAttr({attributes.getStringAttr(name),
                                    attributes.getDenseI64ArrayAttr(sizes),
                                    toAttribute(splits.withoutTilings(layout), builder.context())});
  }

  void report() {
    SmallVector<Attribute> weights;
    DenseSet<Attribute> names;
    for (hr::WeightOp weight : collect<hr::WeightOp>(function))
      if (Attribute layout = weightLayouts.lookup(weight);
          layout && names.insert(weight.getNameAttr()).second)
        weights.push_back(layout);
    function->setAttr(weightLayoutsAttr, builder.raw().getArrayAttr(weights));
    SmallVector<Attribute> nodes;
    for (auto [name, result] : nodeResults)
      nodes.push_back(describe(name, result, wholes[result].layout));
    function->setAttr(nodeLayoutsAttr, builder.raw().getArrayAttr(nodes));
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
        .Case([&](hr::HostOp op) { runOnOwnItems(op); })
        .Case<hr::ReadSizesOp, hr::CollectiveOp>([&](auto) {
          int32_t mesh = layoutOn(op).mesh;
          for (OpOperand &operand : op->getOpOperands())
            if (isTensor(operand.get()))
              take(operand, wholeOn(mesh, wholes[operand.get()].shape.size()));
          keep(op->getResults());
          place(op, mesh);
        })
        .Case([&](func::ReturnOp op) { giveOutputs(op); });
  }

  /// A host op could fail on padding, so it is given only the items that are really there.
  void runOnOwnItems(hr::HostOp op) {
    int32_t mesh = layoutOn(op).mesh;
    size_t inputs = op.getInputs().size();
    SmallVector<Strategy::Voter> voters(inputs);
    for (Value result : op.getResults())
      voters.push_back({&wholes[result].layout});
    Strategy strategy(rules.at(op), splits, mesh, voters);
    for (OpOperand &operand : op->getOpOperands()) {
      Layout layout = strategy.layoutOf(operand.getOperandNumber());
      Array block = blockOf(operand.get(), layout);
      Sizes shape = ownShape(operand.get(), layout);
      operand.set((layout.isSharded() ? slice(block, Sizes(shape.size()), shape) : block).value());
    }
    place(op, mesh);
    if (op.getKernel().starts_with("Write") && op.getKernel().ends_with("Summary"))
      writeOnlyOnce(op, mesh);
    builder.raw().setInsertionPointAfter(op);
    for (OpResult result : op.getResults()) {
      Whole &whole = wholes[result];
      Layout layout = strategy.layoutOf(inputs + result.getResultNumber());
      Sizes own = ownShape(result, layout), after = splits.blockShape(whole.shape, layout);
      auto type = cast<ShapedType>(result.getType());
      SmallVector<int64_t> sizes(type.getShape());
      for (auto [dim, split] : llvm::enumerate(layout.axes)) {
        sizes[dim] = split < 0 ? sizes[dim] : staticShapeOf(own[dim]).front();
        after[dim] = after[dim] - own[dim];
      }
      result.setType(type.clone(sizes));
      Device device(builder, splits, mesh);
      Array block = reshape({builder, result}, own);
      if (layout.isSharded())
        block = pad(block, zeros(builder, block.dtype(), {}), Sizes(own.size()), after);
      // Each device has a clock of its own, and a value must be the same on all.
      if (op.getKernel() == "Timestamp")
        block = device.allReduce(block, Function::Max, splits.allAxesOf(mesh), "it reads a clock");
      whole.layout = layout;
      whole.blocks.emplace_back(layout, block);
    }
  }

  /// Leaves a summary's file name empty on all devices but the first, so those write nothing.
  void writeOnlyOnce(hr::HostOp op, int32_t mesh) {
    Device device(builder, splits, mesh);
    Array name(builder, op.getInputs().front());
    op->setOperand(0, select(device.isFirstAlong(listOf(splits.allAxesOf(mesh))), name,
                             stringScalar(builder, ""))
                          .value());
  }

  /// The shape of a block without its padding. The layout has no tilings.
  Sizes ownShape(Value tensor, const Layout &layout) {
    Device device(builder, splits, layout.mesh);
    Sizes shape = wholes[tensor].shape;
    for (auto [size, axis] : llvm::zip(shape, layout.axes))
      size = device.ownSizeOf({size, axis});
    return shape;
  }

  void place(Operation *op, int32_t mesh) {
    if (runsDiffer(meshes))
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
      Sizes shape = splits.blockShape(whole.shape, whole.layout);
      SmallVector<int64_t> sizes(type.getShape());
      for (auto [size, own] : llvm::zip(sizes, staticShapeOf(shape)))
        size = ShapedType::isStatic(size) ? own : size;
      tensor.setType(type.clone(sizes));
      // A `?` in the type is a new symbol, so say what is known about it.
      Sizes known = shapeOf(tensor);
      for (auto [size, own] : llvm::zip(known, shape))
        size = isDataDependent(own) ? size : own;
      OpBuilder::InsertionGuard guard(builder.raw());
      builder.raw().setInsertionPointAfterValue(tensor);
      Device device(builder, splits, whole.layout.mesh);
      whole.blocks.emplace_back(whole.layout, reshape({builder, tensor}, known));
    }
  }

  void keepVariable(Operation *op, const Layout &layout) {
    keep(op->getResults());
    op->setAttr(hr::blockAttr, builder.raw().getDenseI32ArrayAttr(layout.axes));
    place(op, layout.mesh);
  }

  /// The caller gives only this device's block of each argument that it has given a sharded layout.
  void takeLocalInputs() {
    auto layouts = function->getAttrOfType<ArrayAttr>(inputLayoutsAttr);
    for (auto [argument, given] : llvm::zip(function.getArguments(), layouts)) {
      Layout layout = isa<UnitAttr>(given) ? Layout() : toLayout(given);
      if (!layout.isSharded())
        continue;
      std::ranges::replace(layout.axes, Layout::any, Layout::unsharded);
      Whole &whole = wholes[argument];
      whole.layout = layout;
      localInputs.insert(argument);
    }
  }

  Array takeOwnBlock(Value argument, const Layout &layout) {
    Device device(builder, splits, layout.mesh);
    hr::CollectiveOp op =
        device.create(format::CollectiveKind::OwnBlock, Array(builder, argument),
                      splits.blockShape(wholes[argument].shape, layout), {}, "it is a local input");
    op.setTargetMesh(layout.mesh);
    op.setTargetLayout(layout.axes);
    return {builder, op.getResult(0)};
  }

  void giveOutputs(func::ReturnOp op) {
    SmallVector<Attribute> layouts;
    ArrayRef<int64_t> varying = outputsOfVaryingRank(function);
    for (OpOperand &result : op->getOpOperands()) {
      Value tensor = result.get();
      if (Operation *source = tensor.getDefiningOp())
        builder.setProvenance(Provenance::of(source));
      Layout layout = onlyPlain(wholes[tensor].layout);
      if (hasLocalIo && layout.isSharded() && !runsDiffer(meshes) &&
          !llvm::is_contained(varying, result.getOperandNumber())) {
        Sizes shape = ownShape(tensor, layout);
        result.set(slice(blockOf(tensor, layout), Sizes(shape.size()), shape).value());
      } else {
        layout = wholeOn(0, layout.axes.size());
        result.set(fetch(tensor));
      }
      layouts.push_back(toAttribute(layout, builder.context()));
    }
    if (hasLocalIo)
      function->setAttr(outputLayoutsAttr,
                        builder.raw().getArrayAttr(ArrayRef(layouts).drop_back(varying.size())));
  }

  /// Gathers an output, so that every device can return the whole of it.
  Value fetch(Value tensor) {
    const Whole &whole = wholes[tensor];
    Layout layout = wholeOn(whole.layout.mesh, whole.shape.size());
    bool isMade = llvm::is_contained(llvm::make_first_range(whole.blocks), layout);
    bool isCheap = isMade || isEverywhere(tensor) || isCheapToRemake(tensor);
    layout = isCheap ? layout : whole.layout;
    Array block = blockOf(tensor, layout);

    // Any older collective has other users, and counts for them.
    Operation *previous = user->getPrevNode();
    Layout wanted = wholeOn(runsDiffer(meshes) ? -1 : layout.mesh, whole.shape.size());
    Value value = move(block, whole.shape, layout, wanted).value();
    bool isLast = true;
    for (Operation *op = user->getPrevNode(); op != previous; op = op->getPrevNode()) {
      if (auto step = dyn_cast<hr::CollectiveOp>(op)) {
        step.setForOutput(true);
        step.setFetches(std::exchange(isLast, false));
      }
    }
    return value;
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

  /// Whether each device has the whole tensor with no communication.
  bool isEverywhere(Value tensor) {
    if (Operation *op = tensor.getDefiningOp())
      return isa<hr::ConstantOp>(op);
    return tensor.getParentBlock() == &function.front() && !localInputs.contains(tensor);
  }

  std::optional<Array> drawWords(Value tensor, const Layout &layout) {
    std::optional<RandomWords> words = RandomWords::of(tensor);
    if (!words || !layout.isSharded())
      return std::nullopt;
    builder.setProvenance(Provenance::of(words->bits));
    Array key = blockOf(words->bits.getKey(), wholeOn(layout.mesh, 1));
    Array counter = blockOf(words->bits.getCounter(), wholeOn(layout.mesh, 1));
    Device device(builder, splits, layout.mesh);
    return RandomWords::draw(device, key, counter, wholes[tensor].shape[0], layout.axes[0]);
  }

  Array make(Value tensor, const Layout &layout) {
    const Whole &whole = wholes[tensor];
    Operation *op = tensor.getDefiningOp();
    if (isEverywhere(tensor)) {
      Device device(builder, splits, layout.mesh);
      return move(reshape({builder, tensor}, whole.shape), whole.shape,
                  wholeOn(layout.mesh, whole.shape.size()), layout);
    }
    if (auto weight = dyn_cast_or_null<hr::WeightOp>(op)) {
      Layout read = dtypeOf(tensor) == DType::String ? whole.layout : onlyPlain(layout);
      if (mayRead(weight, read))
        return move(readBlock(weight, read), whole.shape, read, layout);
    }
    if (std::optional<Array> words = drawWords(tensor, layout))
      return *words;
    if (auto request = dyn_cast_or_null<hr::LayoutOp>(op); request && layout == whole.layout)
      return blockOf(request.getInput(), layout);
    if (localInputs.contains(tensor) && layout == whole.layout)
      return takeOwnBlock(tensor, layout);
    auto primitive = dyn_cast_or_null<hr::PrimitiveOp>(op);
    if (primitive && (layout == whole.layout || isCheapToRemake(tensor)))
      return compute(primitive, layout);
    return move(blockOf(tensor, whole.layout), whole.shape, whole.layout, layout);
  }

  /// Whether computing the tensor again in another layout is better than communicating. An integer
  /// product's operand moves as 8-bit codes, which is also how its kernel reads it.
  bool isCheapToRemake(Value tensor) const {
    constexpr unsigned deepest = 64;
    return depth < deepest && (tensor.getDefiningOp<hr::BroadcastOp>() || isFormless(tensor) ||
                               hr::isKnown(tensor) || IntegerOperand::of(tensor));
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
    bool isAtLoad = reducesAtLoad(op);
    Strategy strategy =
        chooseStrategy(op, layout, isAtLoad || layout != wholes[op->getResult(0)].layout);
    builder.setProvenance(Provenance::of(op));
    SmallVector<Array> operands;
    ++depth;
    reductionsAtLoad += isAtLoad;
    for (auto [index, tensor] : llvm::enumerate(hr::tensorsOf(op)))
      operands.push_back(blockOf(tensor, strategy.layoutOf(index)));
    reductionsAtLoad -= isAtLoad;
    --depth;
    Device device(builder, splits, layout.mesh);
    Layout given = strategy.layoutOf(operands.size());
    return move(computeBlock(device, op, strategy, operands), strategy.rule->shapes.back(), given,
                layout);
  }

  /// Lets each tensor have its way in turn, and takes what costs least. An op that is made again
  /// follows the wanted layout alone.
  Strategy chooseStrategy(hr::PrimitiveOp op, const Layout &layout, bool isAgain) {
    const Rule &rule = rules.at(op);
    OperandRange tensors = hr::tensorsOf(op);
    SmallVector<Strategy::Voter, 3> voters;
    SmallVector<double, 3> bytes;
    for (auto [index, shape] : llvm::enumerate(rule.shapes)) {
      Value tensor = index < tensors.size() ? tensors[index] : op->getResult(0);
      const Layout *own = index < tensors.size() ? &wholes[tensor].layout : &layout;
      bool votes = own == &layout || (own->mesh == layout.mesh && !isAgain);
      bytes.push_back(splits.sizes.typicalBytes(shape, dtypeOf(tensor)));
      voters.push_back({votes ? own : nullptr, bytes.back()});
    }
    Strategy best(rule, splits, layout.mesh, voters);
    if (isAgain || !isa<hr::ContractOp, hr::ConvolveOp, hr::GatherOp, hr::ScatterOp>(op))
      return best;

    auto secondsOf = [&](const Strategy &strategy) {
      double seconds = secondsToRun(splits, op, strategy, bytes, layout);
      for (auto [index, tensor] : llvm::enumerate(tensors)) {
        const Whole &whole = wholes[tensor];
        Layout wanted = strategy.layoutOf(index);
        bool isAtHand = isEverywhere(tensor) || isFormless(tensor) ||
                        llvm::is_contained(llvm::make_first_range(whole.blocks), wanted);
        if (voters[index].layout && !isAtHand)
          seconds += secondsToMove(splits, bytes[index], whole.layout, wanted);
      }
      return seconds;
    };
    auto shares = [&](const Strategy &strategy) {
      return splits.countOf(layout.mesh, strategy.axesWhere([](const Factor &) { return true; }));
    };
    // No device repeats a product's arithmetic, whatever that would save.
    bool isProduct = isa<hr::ContractOp, hr::ConvolveOp>(op);
    // A plan should not change over what a message or two cost.
    double slack = 2 * splits.link.latency;
    auto consider = [&](ArrayRef<Strategy::Voter> others) {
      Strategy other(rule, splits, layout.mesh, others);
      if (other != best && (!isProduct || shares(other) >= shares(best)) &&
          secondsOf(other) + slack < secondsOf(best))
        best = other;
    };
    for (size_t index = 0; index < voters.size(); ++index) {
      SmallVector<Strategy::Voter, 3> others = voters;
      others[index].weight = HUGE_VAL;
      consider(others);
    }
    // The updates of a scatter may be far fewer than the rows that they go into.
    if (isa<hr::ScatterOp>(op))
      consider({voters[0], {}, {}, voters[3]});
    return best;
  }

  Array move(const Array &block, ArrayRef<Size> shape, const Layout &from, const Layout &to) {
    if (from == to)
      return block;
    if (from.mesh != to.mesh)
      return transfer(splits, block, shape, from, to,
                      to.mesh < 0 ? "it is an output" : "it is on another mesh");
    Device device(builder, splits, to.mesh);
    return reshard(
        device, block, shape, from, to,
        isa<func::ReturnOp>(user)
            ? "it is an output"
            : fmt::format("it needs [{}] as [{}]", splits.describe(from), splits.describe(to)));
  }

  func::FuncOp function;
  Splits splits;
  ArrayRef<Mesh> meshes;
  GraphBuilder builder;
  bool hasLocalIo;
  DenseMap<Value, Whole> wholes; ///< Complete before any block is made.
  DenseMap<Operation *, Rule> rules;
  DenseSet<Value> localInputs;
  llvm::MapVector<StringRef, Value> nodeResults;
  DenseMap<Operation *, Attribute> weightLayouts;
  Operation *user = nullptr; ///< The op that blocks are being made for.
  unsigned depth = 0;
  unsigned reductionsAtLoad = 0; ///< How many of those the blocks are being made for.
};

struct Partition : HeadracePass<impl::PartitionBase<Partition>> {
  using HeadracePass::HeadracePass;

  void transform() override {
    if (!meshesOf(getOperation()).empty())
      partition(getOperation(), {portable, localIo});
  }
};

} // namespace

void partition(func::FuncOp function, const PartitionOptions &options) {
  Partitioner(function, options).run();
}

} // namespace headrace
