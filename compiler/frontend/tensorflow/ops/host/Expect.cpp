#include "compiler/frontend/tensorflow/ops/host/Expect.h"

namespace headrace {
namespace {

std::string listOf(ArrayRef<DType> types) {
  return llvm::join(llvm::map_range(types, [](DType dtype) { return StringRef(nameOf(dtype)); }),
                    " or ");
}

/// The values that `value` may come from, if it holds strings that were only moved.
SmallVector<Value> sourcesOf(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *op = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  if (!op || op->getNumRegions() == 0)
    return op ? SmallVector<Value>(op->getOperands()) : SmallVector<Value>();
  // A loop or a branch keeps each value in one position.
  size_t position = argument ? argument.getArgNumber() : cast<OpResult>(value).getResultNumber();
  SmallVector<Value> sources;
  auto addFrom = [&](Operation *user) {
    if (position < user->getNumOperands())
      sources.push_back(user->getOperand(position));
  };
  addFrom(op);
  for (Region &region : op->getRegions())
    if (!region.empty() && region.front().mightHaveTerminator())
      addFrom(&region.front().back());
  return sources;
}

} // namespace

Array expect(const TfOp &op, size_t index, ArrayRef<DType> types, int64_t rank) {
  if (!llvm::is_contained(types, op[index].dtype()))
    fail(Fault::Model, "its input {} is {}; expected {}", index, nameOf(op[index].dtype()),
         listOf(types));
  return expectRank(op, index, rank);
}

Array expectRank(const TfOp &op, size_t index, int64_t rank) {
  Array x = op[index];
  if (rank == notScalar && x.rank() == 0)
    fail(Fault::Input, "its input {} is a scalar; expected at least one dimension", index);
  if (rank >= 0 && x.rank() != rank)
    fail(Fault::Input, "its input {} has shape {}; expected rank {}", index, describe(x.shape()),
         rank);
  return x;
}

Array expectSparse(const TfOp &op, size_t first, size_t stride) {
  expect(op, first, DType::Int64, 2);
  expect(op, first + 2 * stride, DType::Int64, 1);
  return expectRank(op, first + stride, 1);
}

void expectOperandCount(const TfOp &op, size_t count) {
  if (op.operandCount() != count)
    fail(Fault::Model, "it has {} inputs; expected {}", op.operandCount(), count);
}

DType typeAttribute(const TfOp &op, StringRef name, ArrayRef<DType> types) {
  DType dtype = op.dtype(name);
  if (!llvm::is_contained(types, dtype))
    fail(Fault::Model, "its attribute '{}' is {}; expected {}", name.str(), nameOf(dtype),
         listOf(types));
  return dtype;
}

int64_t fixedLength(const Array &vector, StringRef role) {
  std::optional<int64_t> length = vector.elementCount().number();
  if (!length)
    fail(Fault::Unsupported, "the length of {} must be known when compiling", role.str());
  if (*length > largestInlineConstant)
    fail(Fault::Input, "{} has {} values; expected a short list", role.str(), *length);
  return *length;
}

Extent firstExtent(const Array &sizes, int64_t id) {
  std::optional<Sizes> known = sizes.builder().sizesIn(sizes.value());
  if (known && !known->empty() && known->front().isNonNegative())
    return known->front();
  return Extent::found(id);
}

std::optional<std::string> knownText(const Array &scalar) {
  std::optional<Tensor> value = scalar.builder().valueOf(scalar.value());
  if (!value)
    return std::nullopt;
  return value->elements<std::string>()[0];
}

hr::HostOp tracedProducer(const Array &strings, ArrayRef<StringRef> kernels) {
  llvm::SetVector<Value> reached;
  reached.insert(strings.value());
  for (size_t next = 0; next < reached.size(); ++next) {
    auto host = reached[next].getDefiningOp<hr::HostOp>();
    if (host && llvm::is_contained(kernels, host.getKernel()))
      return host;
    for (Value source : sourcesOf(reached[next]))
      if (auto type = dyn_cast<ShapedType>(source.getType());
          type && isa<tf::StringType>(type.getElementType()))
        reached.insert(source);
  }
  return nullptr;
}

Array withKnownSizes(const Array &denseShape, ArrayRef<std::optional<Size>> known) {
  if (llvm::none_of(known, [](const std::optional<Size> &size) { return size.has_value(); }))
    return denseShape;
  Sizes sizes;
  for (auto [axis, size] : llvm::enumerate(known))
    sizes.push_back(size ? *size
                         : max(denseShape.builder().readSizes(denseShape.value())[axis], 0));
  return sizeVector(denseShape.builder(), DType::Int64, sizes);
}

} // namespace headrace
