// Arrays, and the elementwise primitives on them.

#include "compiler/ir/builder/Array.h"

#include "compiler/ir/builder/Host.h"
#include "runtime/evaluator/Wide.h"
#include "runtime/program/Messages.h"

namespace headrace {
namespace {

bool hasManySymbols(const Size &size) {
  constexpr int fewSymbols = 56;
  int symbols = 0;
  return size.mentions([&](const Size::Symbol &) { return ++symbols > fewSymbols; });
}

/// If all operands are broadcasts, of scalars or along the same axes, returns one that has those
/// axes. Otherwise null.
hr::BroadcastOp commonBroadcast(ArrayRef<Array> operands) {
  hr::BroadcastOp common;
  for (const Array &operand : operands) {
    auto op = operand.value().getDefiningOp<hr::BroadcastOp>();
    if (!op || !op.getStretched().empty())
      return nullptr;
    if (!common || common.getAxes().empty())
      common = op;
    else if (!op.getAxes().empty() && op.getAxes() != common.getAxes())
      return nullptr;
  }
  return common;
}

/// `operands` have one shape.
Array createElementwise(Function function, DType dtype, ArrayRef<Array> operands) {
  const Array &first = operands.front();
  // Compute before broadcasting: it is less work, and keeps per-channel constants small. An op that
  // can fail is excluded, since it must not fail if the broadcast is empty.
  if (hr::BroadcastOp common = commonBroadcast(operands); common && !failureOf(function, dtype)) {
    Sizes shape = pick(first.shape(), common.getAxes());
    SmallVector<Array, 3> sources;
    for (const Array &operand : operands)
      sources.push_back(
          broadcastTo(operand.with(operand.value().getDefiningOp()->getOperand(0)), shape));
    return broadcast(createElementwise(function, dtype, sources), first.shape(), common.getAxes());
  }
  SmallVector<Value> values =
      llvm::map_to_vector(operands, [](const Array &x) { return x.value(); });
  Sizes shape = elementwiseShape(first.builder(), shapesOf(operands));
  return first.with(
      first.builder().create<hr::ElementwiseOp>(dtype, shape, function, values, /*relu=*/false));
}

} // namespace

Array::Array(GraphBuilder &builder, Value value)
    : graph(&builder), ssa(value), elements(dtypeOf(value)) {
  if (!isa<RankedTensorType>(value.getType()))
    fail(Fault::Unsupported, "an operand's rank is unknown");
  sizes = shapeOf(value);
}

int64_t Array::normalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    fail(Fault::Input, "there is no axis {} in a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Array Array::scalar(double number) const { return headrace::scalar(*graph, elements, number); }

SmallVector<Sizes, 3> shapesOf(ArrayRef<Array> arrays) {
  return llvm::map_to_vector<3>(arrays, [](const Array &x) { return x.shape(); });
}

Array scalar(GraphBuilder &builder, DType dtype, double number) {
  if (!isIn(dtype, Numbers | Bools))
    fail(Fault::Unsupported, "the op does not take {}", nameOf(dtype));
  Tensor tensor = Tensor::allocate(dtype, {});
  narrow<double>({&number, 1}, tensor);
  return {builder, builder.constant(tensor)};
}

Array sizeScalar(GraphBuilder &builder, DType dtype, const Size &size) {
  DType integers = isIn(dtype, SignedInts) ? dtype : DType::Int64;
  return convert({builder, builder.fromSizes(integers, {}, size)}, dtype);
}

Array sizeVector(GraphBuilder &builder, DType dtype, ArrayRef<Size> sizes) {
  Array vector(builder, builder.fromSizes(isIn(dtype, Ints) ? dtype : DType::Int64,
                                          std::ssize(sizes), sizes));
  return convert(vector, dtype);
}

Array stringScalar(GraphBuilder &builder, StringRef text) {
  Tensor tensor = Tensor::allocate(DType::String, {});
  tensor.elements<std::string>().front() = text;
  return {builder, builder.constant(tensor)};
}

Array zeros(GraphBuilder &builder, DType dtype, ArrayRef<Size> shape) {
  if (!isIn(dtype, Values))
    fail(Fault::Unsupported, "the op does not take {}", nameOf(dtype));
  return broadcastTo({builder, builder.constant(Tensor::zeros(dtype, {}))}, shape);
}

Array iota(GraphBuilder &builder, DType dtype, const Size &count) {
  DType integers = dtype == DType::Int64 || dtype == DType::Float64 ? DType::Int64 : DType::Int32;
  return convert({builder, builder.create<hr::IotaOp>(integers, iotaShape(builder, count))}, dtype);
}

void requireRank(const Array &x, int64_t rank, StringRef role) {
  if (x.rank() != rank)
    fail(Fault::Input, "{} has shape {}; expected rank {}", role.str(), describe(x.shape()), rank);
}

void requireType(const Array &x, unsigned families) {
  if (!isIn(x.dtype(), families))
    fail(Fault::Unsupported, "the op does not take {}", nameOf(x.dtype()));
}

void requireSameType(const Array &a, const Array &b) {
  if (a.dtype() != b.dtype())
    fail(Fault::Model, "the operands have the types {} and {}; expected one type",
         nameOf(a.dtype()), nameOf(b.dtype()));
}

Array requireShape(const Array &x, ArrayRef<Size> shape, StringRef role) {
  requireRank(x, std::ssize(shape), role);
  for (auto [axis, size, wanted] : llvm::enumerate(x.shape(), shape))
    if (size != wanted)
      x.builder().require(format::Relation::Equal, size, wanted,
                          role + " has the size {0} in dimension " + Twine(axis) +
                              "; expected {1}");
  return reshape(x, shape);
}

void requireAll(const Array &condition, const Twine &message) {
  Array all = reduce(Function::And, condition, axesBelow(condition.rank()));
  GraphBuilder &builder = condition.builder();
  builder.require(format::Relation::NotEqual, builder.readSizes(all.value()).front(), 0,
                  escapeBlanks(message.str()));
}

void requireAll(const Array &condition, const Twine &message, ArrayRef<Array> shown) {
  GraphBuilder &builder = condition.builder();
  Size count = condition.elementCount();
  if (count == 0)
    return;
  Array all = reduce(Function::And, condition, axesBelow(condition.rank()));
  assertThat(builder, builder.readSizes(all.value()).front(), [&] {
    SmallVector<Array> inputs = {stringScalar(builder, message.str())};
    for (const Array &values : shown) {
      if (values.rank() == 0) {
        inputs.push_back(values);
        continue;
      }
      Array places = select(reshape(condition, count), sizeScalar(builder, DType::Int64, count - 1),
                            iota(builder, DType::Int64, count));
      inputs.push_back(gather(reshape(values, count), reduce(Function::Min, places, 0), 0));
    }
    OpBuilder &attributes = builder.raw();
    callHost(builder, "Assert", inputs,
             {{"summarize", attributes.getI64IntegerAttr(1)},
              {"fills_blanks", attributes.getBoolAttr(true)}},
             {}, Effect::Writes);
  });
}

void assertThat(GraphBuilder &builder, const Size &holds, function_ref<void()> report) {
  if (holds == 1)
    return;
  OpBuilder &ops = builder.raw();
  auto branch = hr::BranchOp::create(ops, builder.currentLocation(), TypeRange(),
                                     builder.index(holds), /*assertion=*/true, 2);
  for (Region &region : branch.getCases()) {
    ops.createBlock(&region);
    if (region.getRegionNumber() == 0)
      report();
    hr::YieldOp::create(ops, builder.currentLocation(), ValueRange());
  }
  ops.setInsertionPointAfter(branch);
}

Sizes broadcastShape(GraphBuilder &builder, ArrayRef<Size> a, ArrayRef<Size> b) {
  Sizes shape(a.size() > b.size() ? a : b);
  for (auto [size, x, y] : llvm::zip(llvm::reverse(shape), llvm::reverse(a), llvm::reverse(b))) {
    size = broadcastSize(x, y);
    // A size that hundreds of inputs may each stretch is too complex to stay unknown. The inputs
    // after the first few dozen must have it already, or the call needs other code.
    if (size != x && size != y && (hasManySymbols(x) || hasManySymbols(y)) &&
        !isDataDependent(size)) {
      builder.assume(format::Relation::Equal, x, y, "the sizes {0} and {1} differ");
      size = hasManySymbols(x) ? x : y;
      continue;
    }
    if (x != y && x != 1 && y != 1)
      builder.require(format::Relation::Broadcastable, x, y,
                      "the shapes {2} and {3} do not broadcast: sizes {0} and {1} differ", {a, b});
  }
  return shape;
}

Array apply(Function function, ArrayRef<Operand> operands) {
  const FunctionTraits &traits = traitsOf(function);
  size_t firstValue = function == Function::Select ? 1 : 0;
  const Array &like = llvm::find_if(operands.drop_front(firstValue), [](const Operand &operand) {
                        return operand.array.value();
                      })->array;
  requireType(like, traits.families);

  SmallVector<Array, 3> arrays;
  Sizes shape;
  for (const Operand &operand : operands) {
    const Array &array =
        arrays.emplace_back(operand.array.value() ? operand.array : like.scalar(operand.number));
    if (arrays.size() > firstValue)
      requireSameType(like, array);
    else
      requireType(array, Bools);
    shape = broadcastShape(like.builder(), shape, array.shape());
  }
  for (Array &array : arrays)
    array = broadcastTo(array, shape);
  bool compares = traits.result == FunctionTraits::Result::Bool;
  return createElementwise(function, compares ? DType::Bool : like.dtype(), arrays);
}

Array convert(const Array &x, DType dtype) {
  if (x.dtype() == dtype)
    return x;
  if (!isIn(x.dtype(), Numbers | Bools) || !isIn(dtype, Numbers | Bools))
    fail(Fault::Unsupported, "cannot cast {} to {}", nameOf(x.dtype()), nameOf(dtype));
  return createElementwise(Function::Cast, dtype, x);
}

} // namespace headrace
