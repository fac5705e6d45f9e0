#include "compiler/backend/cpu/loops/Lanes.h"

#include "compiler/backend/cpu/loops/Tiling.h"

namespace headrace {
namespace {

/// For a flat tile.
Axes offsetsOfLanes(const Chunk &chunk, int64_t rowStride, int64_t columnStride) {
  return llvm::map_to_vector(axesBelow(chunk.width), [&](int64_t lane) {
    return lane / chunk.rowLength * rowStride + lane % chunk.rowLength * columnStride;
  });
}

} // namespace

Axes everyNth(int64_t first, int64_t step, int64_t count) {
  return llvm::map_to_vector(axesBelow(count), [&](int64_t lane) { return first + lane * step; });
}

Lanes::Lanes(LoopBuilder &builder, linalg::LinalgOp op, const Nest &nest, const Size &row,
             const Chunk &chunk)
    : builder(builder), op(op), nest(nest), row(row), chunk(chunk),
      isFull(chunk.count == chunk.width) {}

Value Lanes::mask() {
  if (!cachedMask)
    cachedMask = builder.maskOfFirst(chunk.width, chunk.count);
  return cachedMask;
}

Value Lanes::zeros(Type element) {
  return arith::ConstantOp::create(builder, builder.getZeroAttr(vectorType(element)));
}

Value Lanes::widen(Value value) {
  if (chunk.width == 1 || isa<VectorType>(value.getType()))
    return value;
  return builder.createOrFold<vector::BroadcastOp>(vectorType(value.getType()), value);
}

Value Lanes::vectorOf(Value value) { return widen(compute(value)); }

bool Lanes::varies(Value value) {
  if (chunk.width == 1 || value.getParentBlock() != op.getBlock())
    return false;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    size_t position = argument.getArgNumber();
    return position >= nest.inputs.size() || nest.inputs[position].strides.back() != 0 ||
           (chunk.rowLength != 0 && nest.inputs[position].strides.front() != 0);
  }
  if (auto index = value.getDefiningOp<linalg::IndexOp>())
    return chunk.rowLength != 0 || index.getDim() + 1 == nest.sizes.size();
  if (!varying.contains(value)) {
    bool any = llvm::any_of(value.getDefiningOp()->getOperands(),
                            [&](Value operand) { return varies(operand); });
    varying[value] = any;
  }
  return varying[value];
}

Value Lanes::compute(Value value) {
  if (value.getParentBlock() != op.getBlock())
    return value;
  if (Value known = computed.lookup(value))
    return known;

  Value result;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    size_t position = argument.getArgNumber(), inputs = nest.inputs.size();
    const View &view = position < inputs ? nest.inputs[position] : nest.outputs[position - inputs];
    result = view.buffer ? load(view) : op->getOperand(position);
  } else if (auto index = value.getDefiningOp<linalg::IndexOp>()) {
    result = builder.index(index.getDim() + 1 == nest.sizes.size() ? chunk.start : row);
    if (varies(value))
      result = arith::AddIOp::create(builder, widen(result), positionsAlong(index.getDim()));
  } else if (auto load = value.getDefiningOp<memref::LoadOp>(); load && varies(value)) {
    result = computeLoad(load);
  } else {
    SmallVector<Value> operands;
    for (Value operand : value.getDefiningOp()->getOperands())
      operands.push_back(varies(value) ? vectorOf(operand) : compute(operand));
    Operation *copy = builder.clone(*value.getDefiningOp());
    copy->setOperands(operands);
    result = copy->getResult(0);
    if (varies(value))
      result.setType(vectorType(value.getType()));
  }
  return computed[value] = result;
}

/// How far each lane is from the first, along one of the tile's loops.
Value Lanes::positionsAlong(uint64_t dim) {
  if (chunk.rowLength == 0)
    return builder.ramp(chunk.width, builder.getIndexType());
  return arith::ConstantOp::create(
      builder, DenseIntElementsAttr::get(vectorType(builder.getIndexType()),
                                         offsetsOfLanes(chunk, dim == 0, dim == 1)));
}

/// A load whose address is linear in the lane is treated as an operand is: contiguous or strided.
/// Any other is a gather.
Value Lanes::computeLoad(memref::LoadOp load) {
  bool isLinear = true;
  Value lane;
  Size offset = Size::of(load.getIndices()[0])
                    .substitute([&](const Size::Symbol &symbol) -> std::optional<Size> {
                      if (!varies(symbol.value))
                        return Size::of(compute(symbol.value));
                      isLinear &= isa<linalg::IndexOp>(symbol.value.getDefiningOp());
                      lane = lane ? lane : symbol.value;
                      return Size::of(lane);
                    });
  std::optional<Size> stride = !lane      ? Size(0)
                               : isLinear ? offset.coefficientOf(lane)
                                          : std::nullopt;
  if (stride)
    return widen(loadRun(load.getMemRef(), offset.substitute(lane, chunk.start), *stride));
  Value indices = arith::IndexCastOp::create(builder, vectorType(builder.getI64Type()),
                                             vectorOf(load.getIndices()[0]));
  Value start = builder.index(0), active = mask();
  return vector::GatherOp::create(builder, vectorType(load.getType()), load.getMemRef(), start,
                                  indices, active, zeros(load.getType()));
}

Size Lanes::offsetOf(const View &view) const {
  if (view.strides.empty())
    return view.offset;
  return view.offset + chunk.start * view.strides.back() +
         (view.strides.size() > 1 ? row * view.strides[0] : 0);
}

Value Lanes::stridedIndices(const Size &stride) {
  if (int64_t number = stride.number().value_or(INT32_MAX);
      std::abs(number) < INT32_MAX / chunk.width)
    return builder.ramp(chunk.width, builder.getI32Type(), number);
  Value step =
      widen(arith::IndexCastOp::create(builder, builder.getI64Type(), builder.index(stride)));
  return arith::MulIOp::create(builder, step, builder.ramp(chunk.width, builder.getI64Type()));
}

/// A stack buffer that is only accessed whole can live in registers.
bool Lanes::hasRoomForVector(Value buffer, const Size &offset) const {
  auto stack = buffer.getDefiningOp<memref::AllocaOp>();
  return stack && offset.number() &&
         provablyAtMost(offset + chunk.width, stack.getType().getNumElements());
}

Value Lanes::loadRun(Value buffer, const Size &offset, const Size &stride) {
  Type element = getElementTypeOrSelf(buffer);
  Value start = builder.index(offset);
  if (chunk.width == 1 || stride == 0)
    return memref::LoadOp::create(builder, buffer, start);
  if (stride == 1 && (isFull || hasRoomForVector(buffer, offset)))
    return vector::LoadOp::create(builder, vectorType(element), buffer, start);
  if (stride == -1 && isFull) {
    Value run = vector::LoadOp::create(builder, vectorType(element), buffer,
                                       builder.index(offset - (chunk.width - 1)));
    return vector::ShuffleOp::create(builder, run, run,
                                     Axes(llvm::reverse(axesBelow(chunk.width))));
  }
  // Loading the gaps too is quicker than a gather.
  constexpr int64_t shortStride = 4;
  if (int64_t step = stride.number().value_or(0); isFull && step > 1 && step <= shortStride) {
    auto type = VectorType::get((chunk.width - 1) * step + 1, element);
    Value run = vector::LoadOp::create(builder, type, buffer, start);
    return vector::ShuffleOp::create(builder, run, run, everyNth(0, step, chunk.width));
  }
  Value active = mask(), others = zeros(element);
  if (stride == 1)
    return vector::MaskedLoadOp::create(builder, vectorType(element), buffer, start, active,
                                        others);
  return vector::GatherOp::create(builder, vectorType(element), buffer, start,
                                  stridedIndices(stride), active, others);
}

Value Lanes::loadRows(const View &view) {
  auto type = VectorType::get(spanOf(view, chunk.width / chunk.rowLength, chunk.rowLength),
                              getElementTypeOrSelf(view.buffer));
  Value all = vector::LoadOp::create(builder, type, view.buffer, builder.index(offsetOf(view)));
  return vector::ShuffleOp::create(builder, all, all,
                                   offsetsOfLanes(chunk, view.strides[0].number().value_or(0),
                                                  view.strides[1].number().value_or(0)));
}

Value Lanes::load(const View &view) {
  if (chunk.rowLength != 0 && (view.strides[0] != 0 || view.strides[1] != 0))
    return loadRows(view);
  return loadRun(view.buffer, offsetOf(view), view.strides.empty() ? 0 : view.strides.back());
}

void Lanes::store(const View &view, Value vector) {
  Value start = builder.index(offsetOf(view));
  if (!isa<VectorType>(vector.getType())) {
    memref::StoreOp::create(builder, vector, view.buffer, start);
  } else if (view.strides.back() != 1) {
    Value indices = stridedIndices(view.strides.back());
    vector::ScatterOp::create(builder, Type(), view.buffer, start, indices, mask(), vector);
  } else if (isFull) {
    vector::StoreOp::create(builder, vector, view.buffer, start);
  } else if (hasRoomForVector(view.buffer, offsetOf(view))) {
    Value old = load(view);
    vector::StoreOp::create(builder, arith::SelectOp::create(builder, mask(), vector, old),
                            view.buffer, start);
  } else if (std::optional<int64_t> count = chunk.count.number();
             count && !Target::of(op).hasMasks()) {
    // On such a target, a masked store is far slower than a few narrow ones.
    vector::StoreOp::create(builder,
                            vector::ShuffleOp::create(builder, vector, vector, axesBelow(*count)),
                            view.buffer, start);
  } else {
    vector::MaskedStoreOp::create(builder, view.buffer, start, mask(), vector);
  }
}

void Lanes::check() {
  for (hr::KernelCheckOp check : op.getBlock()->getOps<hr::KernelCheckOp>()) {
    Value holds = compute(check.getHolds());
    if (auto type = dyn_cast<VectorType>(holds.getType()); type && !isFull) {
      Value all = arith::ConstantOp::create(builder, DenseElementsAttr::get(type, true));
      holds = arith::SelectOp::create(builder, mask(), holds, all);
    }
    SmallVector<Value> shown =
        llvm::map_to_vector(check.getShown(), [&](Value value) { return compute(value); });
    hr::KernelCheckOp::create(builder, holds, check.getFailure(), shown);
  }
}

} // namespace headrace
