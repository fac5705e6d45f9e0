// The verifiers of the ops that are not primitives, and what all verifiers share.

#include "compiler/ir/Verification.h"

#include "compiler/ir/Meshes.h"
#include "compiler/ir/Types.h"

#include "mlir/IR/TypeUtilities.h"

namespace headrace::hr {
namespace {

/// Whether both are tensors or both buffers, with one rank and element type.
bool differOnlyInSizes(Type a, Type b) {
  auto x = dyn_cast<ShapedType>(a), y = dyn_cast<ShapedType>(b);
  return x && y && a.getTypeID() == b.getTypeID() && x.hasRank() && x.getRank() == y.getRank() &&
         x.getElementType() == y.getElementType();
}

LogicalResult verifyRanked(Operation *op) {
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (auto type = dyn_cast<ShapedType>(value.getType()); type && !type.hasRank())
      return op->emitOpError("needs ranked types, and has ") << type;
  return success();
}

LogicalResult verifyYields(Operation *op, Region &region, TypeRange expected, const Twine &role) {
  Block &block = region.front();
  if (block.empty() || !isa<YieldOp>(block.back()))
    return op->emitOpError("has a region that does not end in 'hr.yield'");
  return verifyTypesFit(op, block.back().getOperandTypes(), expected, role);
}

LogicalResult verifySameElements(Operation *op, Value source, Value result) {
  if (getElementTypeOrSelf(source) != getElementTypeOrSelf(result))
    return op->emitOpError("cannot change the element type");
  return success();
}

LogicalResult verifyMeshAxes(Operation *op, int64_t mesh, ArrayRef<int32_t> axes, int32_t least) {
  auto module = op->getParentOfType<ModuleOp>();
  auto meshes = module ? module->getAttrOfType<ArrayAttr>(meshesAttr) : nullptr;
  if (mesh < 0 || (meshes && std::cmp_greater_equal(mesh, meshes.size())))
    return op->emitOpError("names the mesh ") << mesh << ", which the module lacks";
  for (int32_t axis : axes)
    if (axis < least)
      return op->emitOpError("names the axis ") << axis << ", which no mesh has";
  return success();
}

} // namespace

bool mayContradictItself(Operation *op) {
  Operation *function = op->getParentWithTrait<OpTrait::IsIsolatedFromAbove>();
  return function &&
         function->walk([](CheckOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

LogicalResult verifyTypesFit(Operation *op, TypeRange types, TypeRange expected,
                             const Twine &role) {
  if (types.size() != expected.size())
    return op->emitOpError("has ")
           << types.size() << " " << role << "; expected " << expected.size();
  for (auto [type, wanted] : llvm::zip_equal(types, expected)) {
    if (type == wanted ||
        (differOnlyInSizes(type, wanted) &&
         (succeeded(verifyCompatibleShape(type, wanted)) || mayContradictItself(op))))
      continue;
    return op->emitOpError("has ") << type << " among its " << role << "; expected " << wanted;
  }
  return success();
}

LogicalResult verifySizeOperands(Operation *op, ValueRange sizes) {
  size_t unknown = cast<ShapedType>(op->getResult(0).getType()).getNumDynamicDims();
  if (sizes.size() != unknown)
    return op->emitOpError("has ")
           << sizes.size() << " sizes, but its result's type needs " << unknown;
  return success();
}

bool holdsFamily(Type type, unsigned families) {
  std::optional<DType> dtype = findDType(type);
  return dtype && isIn(*dtype, families);
}

bool isCombiner(Function function) {
  using enum Function;
  return llvm::is_contained({Add, Mul, Max, Min, And, Or}, function);
}

// Sizes.

LogicalResult DimOp::verify() {
  ShapedType type = getSource().getType();
  if (!type.hasRank() || std::cmp_greater_equal(getAxis(), type.getRank()))
    return emitOpError("names the axis ") << getAxisAttr().getInt() << " of " << type;
  return success();
}

LogicalResult ReadSizesOp::verify() {
  ShapedType type = getSource().getType();
  if (!type.hasStaticShape() || !holdsFamily(type, Ints | Bools))
    return emitOpError("needs a fixed number of integers or booleans, and has ") << type;
  if (std::cmp_not_equal(getNumResults(), 2 * type.getNumElements()))
    return emitOpError("has ") << getNumResults() << " results; expected two for each element";
  return success();
}

// The host program.

LogicalResult HostOp::verify() { return verifyRanked(*this); }

LogicalResult BranchOp::verifyRegions() {
  if (getCases().empty())
    return emitOpError("has no region");
  if (getAssertion() && (getCases().size() != 2 || getNumResults() != 0))
    return emitOpError("is an assertion, so it needs two regions and no result");
  for (Region &region : getCases())
    if (failed(verifyYields(*this, region, getResultTypes(), "yielded values")))
      return failure();
  return success();
}

LogicalResult LoopOp::verifyRegions() {
  TypeRange carried = getResultTypes();
  Type index = IndexType::get(getContext());
  return failure(
      failed(verifyTypesFit(*this, getInitial().getTypes(), carried, "initial values")) ||
      failed(verifyTypesFit(*this, getTest().getArgumentTypes(), carried, "test's arguments")) ||
      failed(verifyTypesFit(*this, getStep().getArgumentTypes(), carried, "step's arguments")) ||
      failed(verifyYields(*this, getTest(), index, "test's yielded values")) ||
      failed(verifyYields(*this, getStep(), carried, "step's yielded values")));
}

LogicalResult ReadVariableOp::verify() { return verifyRanked(*this); }

LogicalResult WriteVariableOp::verify() {
  if (getInPlace() && !isa<MemRefType>(getValue().getType()))
    return emitOpError("is in place, but its value is not a buffer");
  return verifyRanked(*this);
}

LogicalResult BundleOp::verify() {
  if (getType().getRank() != 0 || findDType(getType()) != DType::Variant)
    return emitOpError("gives ") << getType() << "; expected a scalar variant";
  return success();
}

// The mesh.

LogicalResult LayoutOp::verify() {
  int64_t rank = getInput().getType().getRank();
  if (std::ssize(getAxes()) != rank)
    return emitOpError("has ") << getAxes().size() << " axes for a tensor of rank " << rank;
  if (getLike() && getLike().getType().getRank() != rank)
    return emitOpError("cannot take the layout of a tensor of another rank");
  if (failed(verifyMeshAxes(*this, getMeshAttr().getInt(), getAxes(), Layout::any)))
    return failure();
  return verifyTypesFit(*this, getType(), getInput().getType(), "results");
}

LogicalResult TilingOp::verify() {
  if (getAxes().size() != getSizes().size())
    return emitOpError("has ") << getAxes().size() << " axes for " << getSizes().size() << " sizes";
  return verifyMeshAxes(*this, 0, getAxes(), Layout::unsharded);
}

LogicalResult CoordinateOp::verify() {
  return verifyMeshAxes(*this, getMeshAttr().getInt(), static_cast<int32_t>(getAxis()), 0);
}

LogicalResult CollectiveOp::verify() {
  using enum format::CollectiveKind;
  format::CollectiveKind kind = getKind();
  bool combines = kind == AllReduce || kind == ReduceScatter;
  std::optional<Function> function = getFunction();
  if (combines && !(function && isCombiner(*function)))
    return emitOpError("needs a function that can combine elements");
  if (!combines && function)
    return emitOpError("combines nothing, so it takes no function");
  if (failed(verifyRanked(*this)) ||
      failed(verifyMeshAxes(*this, getMeshAttr().getInt(), getAxes(), 0)))
    return failure();

  if (!getOutputs().empty() && getNumResults() != 0)
    return emitOpError("has both outputs and results");
  TypeRange made = getOutputs().empty() ? TypeRange(getResults()) : TypeRange(getOutputs());
  size_t unknown = 0;
  for (Type type : getResultTypes())
    unknown += cast<ShapedType>(type).getNumDynamicDims();
  if (!getSizes().empty() && getSizes().size() != unknown)
    return emitOpError("has ") << getSizes().size() << " sizes for " << unknown << " unknown ones";
  if (getOverlaps() && getOutputs().empty())
    return emitOpError("can overlap other work only on buffers");
  if (kind == AllReduce)
    return verifyTypesFit(*this, made, getInputs().getTypes(), "results");
  bool servesTable = kind == Lookup || kind == Route;
  if (servesTable && (getInputs().size() != 2 || made.size() != (kind == Route ? 2U : 1U)))
    return emitOpError("needs two inputs, and one result to look up or two to route");
  if (!servesTable && (getInputs().size() != 1 || made.size() != 1 ||
                       !differOnlyInSizes(made[0], getInputs()[0].getType())))
    return emitOpError("needs one input, and one result with its rank and element type");
  if (kind == Transfer || kind == OwnBlock)
    return getSourceLayout() || getTargetLayout()
               ? success()
               : verifyTypesFit(*this, made, getInputs().getTypes(), "results");
  if (getAxes().size() != 1)
    return emitOpError("moves blocks along one axis, and has ") << getAxes().size();
  int64_t rank = cast<ShapedType>(made[0]).getRank();
  if (uint32_t last = std::max(getSourceDim(), getTargetDim()); last >= rank && !servesTable)
    return emitOpError("names dimension ") << last << " of a tensor of rank " << rank;
  if (getRange().size() != 3)
    return emitOpError("needs a range of a size, a step and an offset");
  return success();
}

LogicalResult AwaitOp::verify() {
  auto startsIt = [&](Operation *user) {
    auto start = dyn_cast<CollectiveOp>(user);
    return start && start.getOverlaps() && start.getOutputs().front() == getBuffers().front() &&
           start->getBlock() == (*this)->getBlock() && start->isBeforeInBlock(*this);
  };
  if (getBuffers().empty() || llvm::none_of(getBuffers().front().getUsers(), startsIt))
    return emitOpError("has no collective to finish");
  return success();
}

// Groups, buffers and launches.

LogicalResult ClusterOp::verifyRegions() {
  return verifyYields(*this, getRegion(), getResultTypes(), "yielded values");
}

LogicalResult FusionOp::verify() {
  for (Operation &op : *getBody())
    if (isa<HostOp, BranchOp, LoopOp, ReadVariableOp, WriteVariableOp, CollectiveOp, LaunchOp>(op))
      return emitOpError("holds '") << op.getName() << "', which no kernel can run";
  return verifyYields(*this, getRegion(), getResultTypes(), "yielded values");
}

LogicalResult LaunchOp::verify() {
  if (getNumResults() == 0 && llvm::all_of(getOutputs().getTypes(), llvm::IsaPred<MemRefType>))
    return success();
  return verifyTypesFit(*this, getResultTypes(), getOutputs().getTypes(), "results");
}

LogicalResult EvaluateOp::verify() {
  if (!llvm::all_of(getIntegers(), llvm::IsaPred<DenseI64ArrayAttr>))
    return emitOpError("needs an array of i64 for each integer attribute");
  return success();
}

LogicalResult ViewOp::verify() {
  MemRefType from = getSource().getType(), to = getType();
  if (from.hasStaticShape() && to.hasStaticShape() &&
      from.getNumElements() != to.getNumElements() && !mayContradictItself(*this))
    return emitOpError("cannot view ")
           << from.getNumElements() << " elements as " << to.getNumElements();
  return failure(failed(verifySizeOperands(*this, getSizes())) ||
                 failed(verifySameElements(*this, getSource(), getResult())));
}

LogicalResult CloneOp::verify() {
  return failure(failed(verifySizeOperands(*this, getSizes())) ||
                 failed(verifySameElements(*this, getSource(), getResult())));
}

LogicalResult LoadConstantOp::verify() {
  if (getType().getShape() != cast<ShapedType>(getValue().getType()).getShape())
    return emitOpError("cannot change the shape");
  return verifySameElements(*this, getValue(), getResult());
}

// Inside kernels.

LogicalResult DotOp::verify() {
  VectorType narrow = getLhs().getType();
  if (narrow.getNumElements() * narrow.getElementTypeBitWidth() != 32 * getType().getNumElements())
    return emitOpError("needs operands with as many bits as its sums");
  return success();
}

LogicalResult KernelCheckOp::verify() {
  if (getFailureAttr().getInt() < 1)
    return emitOpError("has the failure ") << getFailureAttr().getInt() << "; they count from 1";
  if (getShown().size() > 2)
    return emitOpError("shows ") << getShown().size() << " values; a kernel can report two";
  return success();
}

} // namespace headrace::hr
