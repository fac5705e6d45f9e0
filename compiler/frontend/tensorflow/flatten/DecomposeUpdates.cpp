#include "compiler/frontend/tensorflow/Passes.h"
#include "compiler/frontend/tensorflow/flatten/HandleAliases.h"
#include "compiler/frontend/tensorflow/flatten/VariableOps.h"
#include "compiler/frontend/tensorflow/ops/ArrayAccesses.h"
#include "compiler/frontend/tensorflow/ops/OpTable.h"
#include "compiler/frontend/tensorflow/split/Flow.h"
#include "runtime/executor/Flags.h"

namespace headrace {

#define GEN_PASS_DEF_DECOMPOSEUPDATES
#include "TensorFlowPasses.h.inc"

namespace {

/// Leaves each named variable one handle, at the start of the function, and returns them by id.
DenseMap<VariableSet::Id, Value> mergeHandles(func::FuncOp function) {
  DenseMap<VariableSet::Id, Value> handles;
  for (Operation *op : collect(function)) {
    if (!isHandle(op) || !op->hasAttr(variableAttr))
      continue;
    auto [first, isNew] = handles.try_emplace(variableIdOf(op), op->getResult(0));
    if (isNew) {
      op->moveBefore(&function.front(), function.front().begin());
    } else {
      op->getResult(0).replaceAllUsesWith(first->second);
      op->erase();
    }
  }
  return handles;
}

/// Has each op use a resource where it was made, and not through identities or control flow.
void forwardHandles(func::FuncOp function) {
  DenseMap<VariableSet::Id, Value> handles = mergeHandles(function);
  for (Operation *op : collect(function)) {
    for (OpResult result : op->getResults()) {
      if (dtypeOf(result) != DType::Resource || isHandle(op))
        continue;
      Value source = handles.lookup(variablesOf(result).only());
      // Tensor arrays, stacks and local variables have no name.
      if (!source)
        source = soleSourceOf(result);
      if (!source)
        continue;
      result.replaceAllUsesWith(source);
      if (isa<tf::WhileRegionOp>(op))
        for (Region &region : op->getRegions())
          region.getArgument(result.getResultNumber()).replaceAllUsesWith(source);
    }
  }
}

class Decomposer {
public:
  explicit Decomposer(MLIRContext *context) : builder(context) {}

  void decompose(Operation *op) {
    StringRef name = tf::nameOf(op);
    const OpDef *definition = findOp(name);
    if (name == "TensorArrayGradV3" && op->getNumOperands() == 2)
      op->insertOperands(2, gradientsOf(op));
    if (definition && !definition->acceptsOperands(op->getNumOperands()))
      fail(Fault::Model, "it has {} inputs; expected {}", op->getNumOperands(),
           definition->operands.size());
    if (name == "StackPushV2" && isResource(op->getOperand(1)))
      pushContents(op);
    else if (name == "StackPopV2" && op->getNumResults() == 1 && isResource(op->getResult(0)))
      popContents(op);
    // Any op can take a reference variable as a tensor.
    builder.setInsertionPoint(op);
    for (OpOperand &operand : op->getOpOperands())
      if (!takesVariable(definition, operand) && isHandle(operand.get().getDefiningOp()) &&
          dtypeOf(operand.get()) != DType::Resource)
        operand.set(read(op, operand.get()));

    if (name == "TensorArrayV3" || name == "StackV2")
      storeLocally(op);
    else if (name == "TemporaryVariable")
      storeTemporary(op);
    else if (name == "DestroyResourceOp" && !isHandle(op->getOperand(0).getDefiningOp()))
      op->erase();
    else if (llvm::any_of(op->getOpOperands(),
                          [&](OpOperand &operand) { return takesVariable(definition, operand); }))
      replace(op, *definition);
  }

private:
  static bool takesVariable(const OpDef *definition, OpOperand &operand) {
    const Port *port = definition ? &definition->operandPort(operand.getOperandNumber(),
                                                             operand.getOwner()->getNumOperands())
                                  : nullptr;
    return port && (port->isRead || port->isUpdated);
  }

  static Value handleIn(Value operand) {
    if (!isHandle(operand.getDefiningOp()))
      fail(Fault::Unsupported, "its variable is an input, or depends on data");
    return operand;
  }

  /// Right after `op`.
  Value createHandle(Operation *op, ArrayRef<NamedAttribute> attributes = {}) {
    Type type = tensorTypeOf(DType::Resource, std::nullopt, op->getContext());
    builder.setInsertionPointAfter(op);
    Value handle =
        createNode(builder, op->getLoc(), "VarHandleOp", {}, type, attributes)->getResult(0);
    flags[handle] = nullptr;
    return handle;
  }

  Value constant(Location location, bool flag) {
    auto type = RankedTensorType::get({}, builder.getI1Type());
    return hr::ConstantOp::create(builder, location, DenseElementsAttr::get(type, flag));
  }

  void storeLocally(Operation *op) {
    Value handle = createHandle(op);
    op->getResult(0).replaceAllUsesWith(handle);
    createAssignment(builder, op->getLoc(), handle, op->getResult(0));
    hoistIfExported(handle);
    SmallVector<Operation *> accesses = accessesToCheck(op, handle);
    Value record = accesses.empty() ? nullptr : createHandle(handle.getDefiningOp());
    for (Operation *access : accesses)
      access->insertOperands(access->getNumOperands(), record);
  }

  /// The op is left to give the first value of a local reference variable.
  void storeTemporary(Operation *op) {
    builder.setInsertionPointAfter(op);
    Value handle =
        createNode(builder, op->getLoc(), "VariableV2", {}, op->getResultTypes())->getResult(0);
    flags[handle] = nullptr;
    op->getResult(0).replaceAllUsesWith(handle);
    createAssignment(builder, op->getLoc(), handle, op->getResult(0));
  }

  /// The gradient of a loop keeps the handle of each tensor array that an iteration makes on a
  /// stack. The array itself goes there instead, once its block has written it.
  void pushContents(Operation *push) {
    Value array = handleIn(push->getOperand(1));
    arrayOnStack[push->getOperand(0)] = array;
    for (Value result : push->getResults())
      result.replaceAllUsesWith(array);
    push->moveBefore(push->getBlock()->getTerminator());
    builder.setInsertionPoint(push);
    push->setOperand(1, read(push, array));
  }

  /// Several stacks may hold one array. Within an iteration, what is popped from any of them goes
  /// into one variable, so that they share one array of gradients.
  void popContents(Operation *pop) {
    Value array = arrayOnStack.lookup(pop->getOperand(0));
    if (!array)
      fail(Fault::Unsupported, "it pops a handle that was not pushed before");
    Block *iteration = pop->getBlock();
    while (!isa<tf::WhileRegionOp, func::FuncOp>(iteration->getParentOp()))
      iteration = iteration->getParentOp()->getBlock();
    Value &handle = poppedArrays[{array, iteration}];
    if (!handle) {
      handle = createHandle(pop);
      handle.getDefiningOp()->moveBefore(iteration, iteration->begin());
    }
    pop->getResult(0).replaceAllUsesWith(handle);
    pop->getResult(0).setType(anyValueType(pop->getContext()));
    builder.setInsertionPointAfter(pop);
    createAssignment(builder, pop->getLoc(), handle, pop->getResult(0));
    hoistIfExported(handle);
  }

  /// A gradient takes a tensor array out of the branch that made it, with FakeParam in the other.
  static void hoistIfExported(Value handle) {
    for (OpOperand &use : handle.getUses()) {
      auto conditional = dyn_cast<tf::IfRegionOp>(use.getOwner()->getParentOp());
      if (!conditional || !isa<tf::YieldOp>(use.getOwner()) ||
          conditional.getResult(use.getOperandNumber()).use_empty())
        continue;
      unsigned side = use.getOwner()->getParentRegion()->getRegionNumber();
      Region &other = conditional->getRegion(1 - side);
      Operation *fake = other.front().back().getOperand(use.getOperandNumber()).getDefiningOp();
      if (!fake || tf::nameOf(fake) != "FakeParam")
        continue;
      if (conditional->isAncestor(handle.getDefiningOp()))
        handle.getDefiningOp()->moveBefore(conditional);
      conditional.getResult(use.getOperandNumber()).replaceAllUsesWith(handle);
      return hoistIfExported(handle);
    }
  }

  Value gradientsOf(Operation *op) {
    Value array = handleIn(op->getOperand(0));
    Value &handle = gradients[{array, op->getAttr("source")}];
    if (!handle)
      handle = createHandle(array.getDefiningOp());
    return handle;
  }

  /// A second variable that says whether the first has a value; null if it always does.
  Value flagOf(Value handle) {
    Operation *op = handle.getDefiningOp();
    // Reading a frozen variable that has no value fails when the code is loaded.
    bool hasValue =
        op->hasAttr(savedTypeAttr) && !(op->hasAttr(startsEmptyAttr) && op->hasAttr(mutableAttr));
    if (hasValue || op->hasAttr(assignedFirstAttr) || flags.contains(handle))
      return flags.lookup(handle);
    OpBuilder::InsertionGuard guard(builder);
    NamedAttrList attributes;
    attributes.set("dtype", TypeAttr::get(builder.getI1Type()));
    auto name = op->getAttrOfType<StringAttr>(variableAttr);
    if (name)
      attributes.set(variableAttr, builder.getStringAttr(flagNameOf(name.strref())));
    Value flag = createHandle(op, attributes.getAttrs());
    if (!name)
      createAssignment(builder, op->getLoc(), flag, constant(op->getLoc(), false));
    return flags[handle] = flag;
  }

  Value read(Operation *op, Value handle) {
    if (Value flag = flagOf(handleIn(handle))) {
      std::string text =
          fmt::format("the variable '{}' has no value", nodeOf(handle.getLoc()).str());
      auto type = RankedTensorType::get({}, tf::StringType::get(op->getContext()));
      Value message = hr::ConstantOp::create(builder, op->getLoc(),
                                             DenseElementsAttr::get(type, StringRef(text)));
      createNode(builder, op->getLoc(), "Assert",
                 {createRead(builder, op->getLoc(), flag), message});
    }
    return createRead(builder, op->getLoc(), handle);
  }

  void setFlag(Operation *op, Value handle, bool hasValue) {
    if (Value flag = flagOf(handle))
      createAssignment(builder, op->getLoc(), flag, constant(op->getLoc(), hasValue));
    else if (!hasValue)
      fail(Fault::Unsupported, "it destroys a variable that the checkpoint has");
  }

  /// With `validate_shape`, an assignment must keep the shape of the variable's present value.
  void validateShape(Operation *op, Value handle) {
    auto validates = op->getAttrOfType<BoolAttr>("validate_shape");
    if (!(validates ? validates.getValue() : tf::nameOf(op) == "Assign"))
      return;
    // What is written to the model's state is held to the declared sizes in any case.
    Operation *variable = handle.getDefiningOp();
    auto declared = variable->getAttrOfType<tf::ShapeAttr>("shape");
    if (variable->hasAttr(variableAttr) && declared && declared.getRanked() &&
        ShapedType::isStaticShape(declared.getSizes()))
      return;
    SmallVector<Value> operands = {createRead(builder, op->getLoc(), handle), op->getOperand(1)};
    if (Value flag = flagOf(handle))
      operands.push_back(createRead(builder, op->getLoc(), flag));
    createNode(builder, op->getLoc(), "Assign", operands);
  }

  void replace(Operation *op, const OpDef &definition) {
    StringRef name = definition.name;
    Value first = handleIn(op->getOperand(0));
    SmallVector<Value> results;
    if (name == "ReadVariableOp") {
      results = {read(op, first)};
    } else if (name == "AssignVariableOp" || name == "Assign") {
      validateShape(op, first);
      createAssignment(builder, op->getLoc(), first, op->getOperand(1));
      setFlag(op, first, true);
      results.assign(op->getNumResults(), first);
    } else if (name == "VarIsInitializedOp" || name == "IsVariableInitialized") {
      Value flag = flagOf(first);
      results = {flag ? createRead(builder, op->getLoc(), flag) : constant(op->getLoc(), true)};
    } else if (name == "DestroyResourceOp") {
      if (auto ignores = op->getAttrOfType<BoolAttr>("ignore_lookup_error");
          ignores && !ignores.getValue())
        read(op, first); // It fails if there is nothing to destroy.
      setFlag(op, first, false);
    } else if (name != "DisableCopyOnRead") {
      results = readComputeWrite(op, definition);
    }
    op->replaceAllUsesWith(results);
    op->erase();
  }

  SmallVector<Value> readComputeWrite(Operation *op, const OpDef &definition) {
    SmallVector<Value> operands, updated;
    for (OpOperand &operand : op->getOpOperands()) {
      operands.push_back(takesVariable(&definition, operand) ? read(op, operand.get())
                                                             : operand.get());
      if (definition.operandPort(operand.getOperandNumber(), op->getNumOperands()).isUpdated)
        updated.push_back(operand.get());
    }
    bool givesVariable = !definition.results.empty() && definition.results.front().isUpdated;
    SmallVector<Type> types(llvm::drop_begin(op->getResultTypes(), givesVariable));
    types.append(updated.size(), anyValueType(op->getContext()));
    ResultRange computed =
        createNode(builder, op->getLoc(), definition.name, operands, types, op->getAttrs())
            ->getResults();
    for (auto [handle, value] : llvm::zip(updated, computed.take_back(updated.size())))
      createAssignment(builder, op->getLoc(), handle, value);
    SmallVector<Value> results(ArrayRef(updated).take_front(givesVariable));
    llvm::append_range(results, computed.drop_back(updated.size()));
    return results;
  }

  OpBuilder builder;
  DenseMap<Value, Value> flags;
  DenseMap<std::pair<Value, Attribute>, Value> gradients;
  DenseMap<Value, Value> arrayOnStack;
  DenseMap<std::pair<Value, Block *>, Value> poppedArrays;
};

struct DecomposeUpdates : HeadracePass<impl::DecomposeUpdatesBase<DecomposeUpdates>> {
  void transform() override {
    func::FuncOp function = getOperation();
    forwardHandles(function);
    SmallVector<Operation *> ops;
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    Decomposer decomposer(&getContext());
    for (Operation *op : ops)
      atNode(op, [&] { decomposer.decompose(op); });
    updateType(function);
  }
};

} // namespace
} // namespace headrace
