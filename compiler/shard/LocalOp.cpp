// Rewrites one primitive to run on a device's blocks. Mostly that is the same op on smaller shapes.
// Other kinds of sharded factor need more: a reduced one needs an all-reduce afterwards, a windowed
// one needs a halo exchange first, and an indexed one needs indices relative to the block.

#include "compiler/shard/LocalOp.h"

#include "compiler/ir/builder/Indexing.h"
#include "compiler/transforms/precision/Quantization.h"

namespace headrace {
namespace {

constexpr StringLiteral sumCause = "it sums over a sharded dimension";

/// Whether the block's padding is known to be zero. That holds for a weight as it is loaded.
bool isPaddedWithZeros(Value block) {
  while (isa_and_present<hr::TransposeOp, hr::ReshapeOp>(block.getDefiningOp()) ||
         hr::definedBy(block, Function::Cast))
    block = block.getDefiningOp()->getOperand(0);
  auto weight = block.getDefiningOp<hr::WeightOp>();
  return weight && weight->hasAttr(hr::blockAttr);
}

class LocalOp {
public:
  LocalOp(Device &device, hr::PrimitiveOp op, const Strategy &strategy, SmallVector<Array> operands)
      : device(device), builder(device.builder), op(op), strategy(strategy),
        shapes(strategy.rule->shapes), operands(std::move(operands)),
        parameters(sizesOf(hr::parametersOf(op))),
        shape(device.splits.blockShape(shapes.back(), strategy.layoutOf(shapes.size() - 1))),
        partialAxes(strategy.axesWhere(std::mem_fn(&Factor::isPartial))) {}

  Array compute() {
    if (isa<hr::GatherOp>(op))
      return computeGather();
    if (auto scatter = dyn_cast<hr::ScatterOp>(*op))
      return computeScatter(scatter);
    if (hr::failureOf(op))
      maskPadding(operands.size() - 1, 1);
    for (auto [factor, split] : strategy.sharded()) {
      if (isa<hr::IotaOp>(op))
        return device.positionsIn(device.splits.partsOf(split, shapes[0][0]),
                                  dtypeOf(op->getResult(0)));
      if (factor.kind == Factor::Kind::Reduced)
        prepareReduced(factor, split);
      else if (factor.kind == Factor::Kind::Windowed || factor.kind == Factor::Kind::Swept)
        fetchWindow(factor, split);
      else if (factor.kind == Factor::Kind::Ranked)
        return rankCandidates(split);
      else if (factor.kind == Factor::Kind::Scanned)
        return addEarlierBlocks(create(), factor.dims.front().second, split);
    }
    return device.allReduce(create(), combiner(), partialAxes, sumCause);
  }

private:
  Function combiner() const {
    return isa<hr::ReduceOp, hr::PoolOp>(op) ? hr::functionOf(op) : Function::Add;
  }

  /// A block's padding holds arbitrary values. Replace them if they could make the op fail, as a
  /// zero divisor or a bad index would.
  void maskPadding(size_t tensor, double harmless) {
    Array &block = operands[tensor];
    for (auto [dim, split] : llvm::enumerate(strategy.layoutOf(tensor).axes))
      if (split >= 0)
        block = device.maskPadding(block, dim, split, shapes[tensor][dim], block.scalar(harmless));
  }

  void prepareReduced(const Factor &factor, int32_t split) {
    for (auto [tensor, dim] : factor.dims) {
      Array &block = operands[tensor];
      keepsPairs &= !isTiling(split) && block.shape()[dim].isMultipleOf(2);
      if (combiner() != Function::Add || !isPaddedWithZeros(block.value()))
        block = device.maskPadding(block, dim, split, shapes[tensor][dim],
                                   identityOf(combiner(), block));
    }
  }

  /// Fetches the range of the input that this device needs, including the halo from its neighbours.
  /// The local op then needs no offset or padding of its own along that dimension.
  void fetchWindow(const Factor &factor, int32_t axis) {
    auto [stride, offset, reach] = factor.window;
    size_t dim = factor.dims.front().second;
    Array &input = operands.front();
    const Size &size = shapes[0][dim];
    const Size &steps = shapes[factor.dims.back().first][factor.dims.back().second];
    Size own = device.blockOf({steps, axis}), end = (steps - 1) * stride + offset + reach;
    Device::Run run{own * stride, offset, max((own - 1) * stride + reach, 0)};
    Size &start = parameters[isa<hr::ConvolveOp, hr::PoolOp>(op) ? dim - 1 : dim];
    start = 0;
    bool staysInside = offset.isNonNegative() && provablyAtMost(end, size);
    if (input.shape()[dim] == run.step && offset == 0 && provablyAtMost(reach, stride) &&
        staysInside)
      return;

    // An integer convolution's kernel reads 8-bit codes, so those are exchanged.
    std::optional<IntegerOperand> widened =
        isa<hr::ConvolveOp>(op) ? IntegerOperand::of(input.value()) : std::nullopt;
    if (widened)
      input = input.with(widened->codes);
    input = device.exchange(format::CollectiveKind::Halo, input, axis, dim, size, dim, run,
                            "its windows reach into other devices' blocks");
    std::optional<Array> fill;
    if (isa<hr::PadOp>(op))
      fill = operands[1];
    else if (combiner() != Function::Add)
      fill = identityOf(combiner(), input);
    else if (widened && widened->zero != 0)
      fill = input.scalar(static_cast<double>(widened->zero));
    if (fill && !staysInside)
      input = Device::mask(input, dim, device.coordinate(axis) * run.step + offset, size, *fill);
    if (widened)
      input = widenCodes(input, widened->zero);
  }

  /// Each device offers its largest elements, and all rank those. Padding comes last and is never
  /// larger, so it loses every tie.
  Array rankCandidates(int32_t axis) {
    const Array &block = operands[0];
    int64_t last = block.rank() - 1;
    Array x =
        device.maskPadding(block, last, axis, shapes[0].back(), identityOf(Function::Max, block));
    Size count = min(shape.back(), x.size(last));
    Array own = positionsOfLargest(x, count);
    auto fromAll = [&](const Array &part) {
      return device.allGather(part, last, axis, count * device.countAlong(axis),
                              "it ranks the largest elements of each block");
    };
    Array values = fromAll(gather(x, own, last, last));
    Array positions =
        fromAll(own + sizeScalar(builder, own.dtype(), device.coordinate(axis) * x.size(last)));
    return gather(positions, positionsOfLargest(values, shape.back()), last, last);
  }

  Array addEarlierBlocks(const Array &running, size_t dim, int32_t axis) {
    Function function = hr::functionOf(op);
    auto along = static_cast<int64_t>(dim);
    Sizes flat = shape;
    flat[dim] = 1;
    Array totals = device.allGather(reshape(reduce(function, operands[0], along), flat), dim, axis,
                                    device.countAlong(axis), "it scans along a sharded dimension");
    totals = Device::mask(totals, dim, 0, device.coordinate(axis), identityOf(function, totals));
    return apply(function, {reshape(reduce(function, totals, along), flat), running});
  }

  /// The dimension that the indices point into, if it is sharded.
  std::optional<std::pair<size_t, int32_t>> indexedDim() const {
    for (auto [factor, axis] : strategy.sharded())
      if (factor.kind == Factor::Kind::Indexed)
        return std::pair(factor.dims.front().second, axis);
    return std::nullopt;
  }

  /// Makes the indices relative to this device's block, with `elsewhere` for those in other blocks.
  /// Returns which ones are here.
  Array localizeIndices(size_t dim, int32_t axis, double elsewhere) {
    auto number = [&](const Size &size) { return sizeScalar(builder, DType::Int64, size); };
    Size block = operands[0].shape()[dim];
    Array local = operands[1] - number(device.coordinate(axis) * block);
    Array isHere = (local >= 0) & (local < number(block));
    operands[1] = select(isHere, local, elsewhere);
    return isHere;
  }

  hr::CollectiveOp serveTable(format::CollectiveKind kind, ArrayRef<Array> inputs,
                              ArrayRef<Sizes> results, int32_t axis) {
    hr::CollectiveOp served =
        device.create(kind, inputs, results, axis, "its rows are in other devices' blocks");
    served.getRangeMutable().assign(builder.indices({shapes[0][0], operands[0].size(0), 0}));
    return served;
  }

  Array computeGather() {
    maskPadding(1, 0);
    auto indexed = indexedDim();
    if (!indexed)
      return create();
    auto [dim, axis] = *indexed;
    operands[1] = checkedIndices(operands[1], shapes[0][dim]);
    if (strategy.routesRows() && device.countAlong(axis) > 1)
      return {builder,
              serveTable(format::CollectiveKind::Lookup, operands, shape, axis).getResult(0)};

    Array isHere = localizeIndices(dim, axis, 0), picked = create();
    auto gather = cast<hr::GatherOp>(*op);
    Axes places = axesBelow(isHere.rank());
    for (int64_t &place : llvm::drop_begin(places, gather.getBatchAxes()))
      place += static_cast<int64_t>(gather.getAxis() - gather.getBatchAxes());
    // Devices that do not own an element contribute -0, which preserves even the sign of a zero.
    Array own = select(broadcast(isHere, picked.shape(), places), picked, picked.scalar(-0.0));
    Array sum = device.allReduce(own, picked.dtype() == DType::Bool ? Function::Or : Function::Add,
                                 device.splits.axesOf(device.mesh, axis),
                                 "it picks along a sharded dimension");
    if (sum.value() != own.value())
      sum.value().getDefiningOp()->setAttr(exactAttr, builder.raw().getUnitAttr());
    return sum;
  }

  /// How many of all devices' updates are for this device's rows. Room for all of them would be as
  /// large as the whole batch.
  Size countArrivals(int32_t axis) {
    const Array &indices = operands[1];
    int64_t members = device.countAlong(axis);
    Array block = sizeScalar(builder, DType::Int64, max(operands[0].size(0), 1));
    Array owners = select(indices < 0, -1, indices / block);
    Array counts = scatter(Function::Add, zeros(builder, DType::Int64, Size(members)), owners,
                           broadcastTo(indices.scalar(1), indices.shape()), Negatives::Skip);
    Array own = device.exchange(format::CollectiveKind::ReduceScatter, counts, axis, 0, members, 0,
                                {1, 0, 1}, "it counts the updates for each device");
    own.value().getDefiningOp<hr::CollectiveOp>().setFunction(Function::Add);
    // No count is negative, so it is the first of its two symbols.
    return Size::of(hr::ReadSizesOp::create(builder.raw(), builder.currentLocation(),
                                            SmallVector<Type>(2, builder.raw().getIndexType()),
                                            own.value())
                        .getResult(0));
  }

  Array computeScatter(hr::ScatterOp scatter) {
    auto indexed = indexedDim();
    if (!indexed && partialAxes == 0)
      return create();
    // From here on, -1 stands for an update that is padding, or is not this device's to make.
    maskPadding(1, 0);
    Array given = operands[1];
    operands[1] = scatter.getSkipsNegative()
                      ? select(given < 0, -1, checkedIndices(maximum(given, 0), shapes[0][0]))
                      : checkedIndices(given, shapes[0][0]);
    maskPadding(1, -1);
    skipsNegative = true;
    if (indexed && strategy.routesRows() && device.countAlong(indexed->second) > 1) {
      Sizes rows = operands[2].shape();
      rows[0] = countArrivals(indexed->second);
      hr::CollectiveOp routed =
          serveTable(format::CollectiveKind::Route, ArrayRef(operands).drop_front(),
                     {Sizes{rows[0]}, rows}, indexed->second);
      for (auto [operand, result] : llvm::zip(llvm::drop_begin(operands), routed.getResults()))
        operand = {builder, result};
      return create();
    }
    if (indexed)
      localizeIndices(0, indexed->second, -1);

    // Each device makes its own updates. A sum must count the old values only once.
    Function function =
        scatter.getFunction() == Function::Sub ? Function::Add : scatter.getFunction();
    Array old = operands[0];
    TypedAttr splat = hr::splatOf(old.value());
    bool addsOld =
        partialAxes != 0 && function == Function::Add &&
        !(splat && (matchPattern(splat, m_AnyZeroFloat()) || matchPattern(splat, m_Zero())));
    if (addsOld)
      operands[0] = broadcastTo(old.scalar(-0.0), old.shape());
    Array combined = device.allReduce(create(), function, partialAxes, "its updates are sharded");
    return addsOld ? old + combined : combined;
  }

  /// Whether the op, on these operands, is better computed once when the model loads.
  bool shouldFreeze() const {
    auto isKnown = [](const Array &x) { return hr::isKnown(x.value()); };
    if (!symbolicSizesOf(shape).empty())
      return false;
    if (!llvm::all_of(operands, isKnown) || !symbolicSizesOf(parameters).empty() ||
        !op->hasAttr(hr::frozenAttr))
      return operands.size() == 1 && isa<hr::TransposeOp, hr::ElementwiseOp, hr::ReshapeOp>(op) &&
             hr::isStored(operands[0].value().getDefiningOp());
    return true;
  }

  /// Clones the op, with blocks as its operands and its result.
  Array create() {
    // Sharding may shrink an axis to size 1. Fusion expects a broadcast's input to have no such
    // axes, so rebuild it with `broadcast`, which drops them. That also sees what is not stretched.
    if (auto spread = dyn_cast<hr::BroadcastOp>(*op);
        spread && (!spread.getStretched().empty() || llvm::is_contained(operands[0].shape(), 1)))
      return broadcast(operands[0], shape, spread.getAxes());
    if (isa<hr::ReshapeOp>(op) && operands[0].shape() == shape)
      return operands[0];
    SmallVector<Value> values =
        llvm::map_to_vector(operands, [](const Array &x) { return x.value(); });
    values.append(builder.indices(parameters));
    auto copy = cast<hr::PrimitiveOp>(builder.raw().clone(*op));
    copy->setOperands(0, values.size(), values);
    copy.getSizesMutable().assign(builder.indices(symbolicSizesOf(shape)));
    Value result = copy->getResult(0);
    result.setType(cast<ShapedType>(result.getType()).clone(staticShapeOf(shape)));
    copy->removeAttr(layoutAttr);
    copy->removeAttr(hr::frozenAttr);
    if (!keepsPairs)
      copy->removeAttr(hr::smallPairsAttr);
    if (shouldFreeze())
      copy->setAttr(hr::frozenAttr, builder.raw().getUnitAttr());
    if (skipsNegative)
      cast<hr::ScatterOp>(*copy).setSkipsNegative(true);
    if (auto convolution = dyn_cast<hr::ConvolveOp>(*copy))
      fitToBlocks(convolution);
    return {builder, result};
  }

  void fitToBlocks(hr::ConvolveOp convolution) const {
    if (convolution.getGroups() > 1)
      convolution.setGroups(floorDiv(operands[0].size(-1), operands[1].size(-2))
                                .number()
                                .value_or(convolution.getGroups()));
    Axes window(convolution.getWindow());
    for (auto [factor, axis] : strategy.sharded())
      if (factor.kind == Factor::Kind::Swept)
        window[factor.dims.back().second] /= device.countAlong(axis);
    convolution.setWindow(window);
  }

  Device &device;
  GraphBuilder &builder;
  hr::PrimitiveOp op;
  const Strategy &strategy;
  ArrayRef<Sizes> shapes; ///< Of the whole tensors.
  SmallVector<Array> operands;
  Sizes parameters, shape;
  AxisSet partialAxes;
  bool skipsNegative = false;
  bool keepsPairs = true; ///< Whether neighbours along a summed axis stay neighbours.
};

} // namespace

Array computeBlock(Device &device, hr::PrimitiveOp op, const Strategy &strategy,
                   SmallVector<Array> operands) {
  return LocalOp(device, op, strategy, std::move(operands)).compute();
}

} // namespace headrace
