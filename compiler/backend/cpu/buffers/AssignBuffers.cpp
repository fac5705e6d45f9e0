#include "compiler/backend/cpu/Nest.h"
#include "compiler/backend/cpu/Passes.h"
#include "compiler/backend/cpu/buffers/Buffers.h"
#include "compiler/ir/DeviceSteps.h"
#include "compiler/ir/Meshes.h"
#include "compiler/ir/builder/Builder.h"
#include "compiler/transforms/clusters/FormClusters.h"

namespace headrace {

#define GEN_PASS_DEF_ASSIGNBUFFERS
#include "CpuPasses.h.inc"

namespace {

MemRefType bufferTypeOf(Value value) {
  auto type = cast<ShapedType>(value.getType());
  return MemRefType::get(type.getShape(), type.getElementType());
}

/// Merges the reads of a variable that have no effect between them. A later `cse` would do so too,
/// but only once each has its own `memref.dealloc`.
void mergeReads(Block &block) {
  DenseMap<Attribute, hr::ReadVariableOp> latest;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (auto read = dyn_cast<hr::ReadVariableOp>(op)) {
      hr::ReadVariableOp &earlier = latest[read.getVariableAttr()];
      if (!earlier || earlier.getType() != read.getType()) {
        earlier = read;
      } else {
        read.replaceAllUsesWith(earlier.getResult());
        read.erase();
      }
    } else if (isa<hr::LaunchOp>(op) || mlir::hasEffect<MemoryEffects::Write>(&op) ||
               op.getNumRegions() > 0) {
      latest.clear();
    }
  }
}

/// Frees `root` after its last use in `block`. If that is a branch, each of its regions lets go as
/// early as it can, which lets it update the buffer in place.
void release(Value root, Block &block) {
  SmallVector<Operation *> users = usersOf(root, block);
  Operation *last = users.empty() ? nullptr : users.back();
  if (last && last->hasTrait<OpTrait::IsTerminator>())
    return;
  if (!last && root.getParentBlock() == &block)
    last = root.getDefiningOp();
  OpBuilder builder(&block, last ? std::next(last->getIterator()) : block.begin());
  if (isOnDevice(root))
    hr::DeviceFreeOp::create(builder, root.getLoc(), root);
  else
    memref::DeallocOp::create(builder, root.getLoc(), root);
  if (isa_and_present<hr::BranchOp>(last) && !users.empty())
    for (Region &region : last->getRegions())
      release(root, region.front());
}

/// The buffers and handles that `op` brings into being.
SmallVector<Value> rootsOf(Operation *op) {
  SmallVector<Value> roots;
  if (isa<memref::AllocOp, hr::CloneOp, hr::HostOp, hr::ReadVariableOp, hr::BranchOp, hr::LoopOp>(
          op) ||
      isDeviceStep(op))
    llvm::append_range(roots, op->getResults());
  // A loop's step owns the carried buffers. Its test only borrows them.
  if (auto loop = dyn_cast<hr::LoopOp>(op))
    llvm::append_range(roots, loop.getStep().getArguments());
  llvm::erase_if(roots,
                 [](Value root) { return !isa<MemRefType, hr::OnDeviceType>(root.getType()); });
  return roots;
}

class Assigner {
public:
  explicit Assigner(func::FuncOp function)
      : function(function), graph(function.front()), builder(function) {}

  void run() {
    SmallVector<Operation *> ops, replaced;
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops) {
      builder.setInsertionPoint(op);
      if (assign(op))
        replaced.push_back(op);
    }
    for (Operation *op : llvm::reverse(replaced))
      op->erase();
    for (Value value : llvm::concat<Value>(retyped, function.getArguments()))
      value.setType(bufferTypeOf(value));
    for (Operation *op : collect(function))
      for (Value root : rootsOf(op))
        release(root, *root.getParentBlock());
    eraseDeadOps(function);
    updateType(function);
  }

private:
  SmallVector<Value> sizesOf(Value tensor) {
    return graph.indices(symbolicSizesOf(shapeOf(tensor)));
  }

  Value allocateLike(Value tensor) {
    return memref::AllocOp::create(builder, tensor.getLoc(), bufferTypeOf(tensor), sizesOf(tensor));
  }

  /// A buffer for `tensor`, of which the op that computes it changes only a part of `source`.
  Value cloneFor(Value tensor, Value source) {
    auto clone = hr::CloneOp::create(builder, tensor.getLoc(), bufferTypeOf(tensor), source,
                                     sizesOf(tensor), /*reuse=*/false, /*discard=*/false, nullptr);
    copyMesh(tensor.getDefiningOp(), clone);
    return clone;
  }

  /// A value that is no tensor, such as a size or a handle, is returned as it is.
  Value bufferOf(Value tensor) {
    if (isa<BlockArgument>(tensor) || tensor.getType().isIndex() || isOnDevice(tensor))
      return tensor;
    if (tensor.getDefiningOp<tensor::EmptyOp>())
      return allocateLike(tensor);
    if (!buffers.contains(tensor)) {
      OpBuilder early(tensor.getDefiningOp()->getNextNode());
      buffers[tensor] =
          hr::LoadConstantOp::create(early, tensor.getLoc(), bufferTypeOf(tensor), tensor);
    }
    return buffers[tensor];
  }

  /// For an op of the host program, which stays as it is but for its types.
  void retype(Operation *op) {
    op->setOperands(buffersOf(op->getOperands()));
    SmallVector<Value> values(op->getResults());
    for (Region &region : op->getRegions())
      llvm::append_range(values, region.getArguments());
    for (Value value : values)
      if (isa<TensorType>(value.getType()))
        retyped.push_back(buffers[value] = value);
  }

  SmallVector<Value> buffersOf(ValueRange tensors) {
    return llvm::map_to_vector(tensors, [&](Value tensor) { return bufferOf(tensor); });
  }

  /// Returns whether `op` has been replaced.
  bool assign(Operation *op) {
    if (auto launch = dyn_cast<hr::LaunchOp>(op)) {
      SmallVector<Value> inputs = buffersOf(launch.getInputs());
      ArrayRef<int64_t> updated = updatedResultsOf(launch);
      for (OpResult result : llvm::reverse(launch->getResults())) {
        if (!llvm::is_contained(updated, result.getResultNumber()))
          buffers[result] = allocateLike(result);
        else
          buffers[result] = cloneFor(result, inputs.pop_back_val());
      }
      op->removeAttr(updatesAttr);
      for (Value result : launch.getResults())
        copyMesh(op, buffers[result].getDefiningOp());
      hr::LaunchOp::create(builder, op->getLoc(), TypeRange(), launch.getKernelAttr(), inputs,
                           buffersOf(launch.getResults()), launch.getSizes(), launch.getCycles(),
                           launch.getFlops(), launch.getBytes(), launch.getFailuresAttr())
          ->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    } else if (auto collective = dyn_cast<hr::CollectiveOp>(op)) {
      communicate(collective);
    } else if (isa<func::ReturnOp>(op)) {
      SmallVector<Value> results;
      for (Value tensor : op->getOperands()) {
        Value source = bufferOf(tensor);
        memref::CopyOp::create(builder, tensor.getLoc(), source,
                               results.emplace_back(allocateLike(tensor)));
      }
      func::ReturnOp::create(builder, op->getLoc(), results);
    } else if (isa<hr::HostOp, hr::BranchOp, hr::LoopOp, hr::YieldOp, hr::ReadSizesOp,
                   hr::ReadVariableOp, hr::WriteVariableOp>(op) ||
               isDeviceStep(op)) {
      retype(op);
      return false;
    } else if (!isa<hr::PrimitiveOp>(op) || hr::isKnown(op->getResult(0))) {
      if (!op->isRegistered() || isa<hr::FusionOp, hr::BundleOp>(op))
        fail(Fault::Internal, "'{}' was left for the host, which cannot run it",
             op->getName().getStringRef().str());
      return false;
    } else if (auto reshape = dyn_cast<hr::ReshapeOp>(op)) {
      Value source = bufferOf(reshape.getInput());
      buffers[reshape] = hr::ViewOp::create(builder, op->getLoc(), bufferTypeOf(reshape), source,
                                            reshape.getSizes());
    } else {
      evaluate(cast<hr::PrimitiveOp>(op));
    }
    return true;
  }

  void communicate(hr::CollectiveOp op) {
    SmallVector<Value> inputs = buffersOf(op.getInputs());
    for (Value result : op.getResults())
      buffers[result] = allocateLike(result);
    auto copy = hr::CollectiveOp::create(builder, op.getLoc(), TypeRange(), op.getKind(), inputs, 0,
                                         ArrayRef<int32_t>(), "");
    auto segments = copy.getProperties().operandSegmentSizes;
    copy.getProperties() = op.getProperties();
    copy.getProperties().operandSegmentSizes = segments;
    copy.getRangeMutable().assign(op.getRange());
    copy.getOutputsMutable().assign(buffersOf(op.getResults()));
  }

  void evaluate(hr::PrimitiveOp op) {
    Primitive primitive = hr::primitiveOf(op);
    SmallVector<Attribute> integers;
    for (const std::vector<int64_t> &values : primitive.attributes)
      integers.push_back(builder.getDenseI64ArrayAttr(values));
    auto reason = op->getAttrOfType<StringAttr>(hr::hostReasonAttr);
    SmallVector<Value> inputs = buffersOf(hr::tensorsOf(op));
    Value result = op->getResult(0);
    if (hr::updatesInPlace(op))
      inputs.front() = cloneFor(result, inputs.front());
    Value output = hr::updatesInPlace(op) ? inputs.front() : allocateLike(result);
    buffers[result] = output;
    Operation *evaluation = hr::EvaluateOp::create(
        builder, op->getLoc(), primitive.kind, primitive.function, builder.getArrayAttr(integers),
        reason ? reason.getValue() : "it is in no cluster", inputs, output, hr::parametersOf(op));
    copyMesh(op, evaluation);
  }

  func::FuncOp function;
  GraphBuilder graph;
  OpBuilder builder;
  DenseMap<Value, Value> buffers;
  SmallVector<Value> retyped;
};

struct AssignBuffers : HeadracePass<impl::AssignBuffersBase<AssignBuffers>> {
  void transform() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      if (function.isExternal() || function->hasAttr(kernelKindAttr))
        continue;
      dissolveClusters(function);
      scheduleUpdates(function);
      function.walk([](Block *block) { mergeReads(*block); });
      Assigner(function).run();
    }
  }
};

} // namespace
} // namespace headrace
