#include "compiler/builder/Builder.h"
#include "compiler/codegen/Nest.h"
#include "compiler/codegen/buffers/Buffers.h"

namespace headrace {

#define GEN_PASS_DEF_ASSIGNBUFFERS
#include "Passes.h.inc"

namespace {

MemRefType bufferTypeOf(Value value) {
  auto type = cast<ShapedType>(value.getType());
  return MemRefType::get(type.getShape(), type.getElementType());
}

/// A cluster is by now just a run of launches.
void dissolveClusters(func::FuncOp function) {
  for (auto [number, cluster] : llvm::enumerate(collect<tf::ClusterOp>(function))) {
    for (hr::LaunchOp launch : cluster.getOps<hr::LaunchOp>())
      launch->setAttr(hr::clusterAttr,
                      OpBuilder(launch).getI32IntegerAttr(static_cast<int32_t>(number)));
    Operation *terminator = cluster.getBody()->getTerminator();
    cluster.replaceAllUsesWith(terminator->getOperands());
    terminator->erase();
    cluster->getBlock()->getOperations().splice(cluster->getIterator(),
                                                cluster.getBody()->getOperations());
    cluster.erase();
  }
}

class Assigner {
public:
  explicit Assigner(func::FuncOp function)
      : function(function), graph(function.front()), builder(function) {}

  void run() {
    SmallVector<Operation *> replaced;
    for (Operation *op : collect(function)) {
      builder.setInsertionPoint(op);
      if (assign(op))
        replaced.push_back(op);
    }
    for (Operation *op : llvm::reverse(replaced))
      op->erase();
    for (BlockArgument argument : function.getArguments())
      argument.setType(bufferTypeOf(argument));
    eraseDeadOps(function);
    updateType(function);

    for (memref::AllocOp allocation : collect<memref::AllocOp>(function)) {
      Operation *last = usersOf(allocation).back();
      builder.setInsertionPointAfter(last);
      if (!isa<func::ReturnOp>(last))
        memref::DeallocOp::create(builder, last->getLoc(), allocation);
    }
  }

private:
  SmallVector<Value> sizesOf(Value tensor) {
    return graph.indices(symbolicSizesOf(shapeOf(tensor)));
  }

  Value allocateLike(Value tensor) {
    return memref::AllocOp::create(builder, tensor.getLoc(), bufferTypeOf(tensor), sizesOf(tensor));
  }

  Value bufferOf(Value tensor) {
    if (isa<BlockArgument>(tensor))
      return tensor;
    if (!buffers.contains(tensor))
      buffers[tensor] =
          hr::LoadConstantOp::create(builder, tensor.getLoc(), bufferTypeOf(tensor), tensor);
    return buffers[tensor];
  }

  SmallVector<Value> buffersOf(ValueRange tensors) {
    return llvm::map_to_vector(tensors, [&](Value tensor) { return bufferOf(tensor); });
  }

  /// Returns whether `op` has been replaced.
  bool assign(Operation *op) {
    if (auto launch = dyn_cast<hr::LaunchOp>(op)) {
      SmallVector<Value> inputs = buffersOf(launch.getInputs());
      for (Value result : launch.getResults())
        buffers[result] = allocateLike(result);
      hr::LaunchOp::create(builder, op->getLoc(), TypeRange(), launch.getKernelAttr(), inputs,
                           buffersOf(launch.getResults()), launch.getSizes(), launch.getCycles(),
                           launch.getFlops(), launch.getBytes(), launch.getFailuresAttr())
          ->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    } else if (isa<func::ReturnOp>(op)) {
      SmallVector<Value> results;
      for (Value tensor : op->getOperands()) {
        Value source = bufferOf(tensor);
        memref::CopyOp::create(builder, tensor.getLoc(), source,
                               results.emplace_back(allocateLike(tensor)));
      }
      func::ReturnOp::create(builder, op->getLoc(), results);
    } else if (!isa<hr::PrimitiveOp>(op) || hr::isKnown(op->getResult(0))) {
      if (!tf::nameOf(op).empty() || isa<hr::FusionOp>(op))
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

  void evaluate(hr::PrimitiveOp op) {
    Primitive primitive = hr::primitiveOf(op);
    SmallVector<Attribute> integers;
    for (const std::vector<int64_t> &values : primitive.attributes)
      integers.push_back(builder.getDenseI64ArrayAttr(values));
    auto reason = op->getAttrOfType<StringAttr>(hr::hostReasonAttr);
    SmallVector<Value> inputs = buffersOf(hr::tensorsOf(op));
    Value output = buffers[op->getResult(0)] = allocateLike(op->getResult(0));
    hr::EvaluateOp::create(builder, op->getLoc(), static_cast<uint64_t>(primitive.kind),
                           traitsOf(primitive.function).name, builder.getArrayAttr(integers),
                           reason ? reason.getValue() : "it is in no cluster", inputs, output,
                           hr::parametersOf(op));
  }

  func::FuncOp function;
  GraphBuilder graph;
  OpBuilder builder;
  DenseMap<Value, Value> buffers;
};

struct AssignBuffers : HeadracePass<impl::AssignBuffersBase<AssignBuffers>> {
  void transform() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      if (function.isExternal() || function->hasAttr(kernelKindAttr))
        continue;
      dissolveClusters(function);
      Assigner(function).run();
    }
  }
};

} // namespace
} // namespace headrace
