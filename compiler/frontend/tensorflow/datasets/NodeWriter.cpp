#include "compiler/frontend/tensorflow/datasets/NodeWriter.h"

#include "compiler/frontend/tensorflow/flatten/VariableOps.h"

namespace headrace {
namespace {

Operation *declareVariable(OpBuilder &builder, Location location) {
  return createNode(builder, location, "VarHandleOp", {},
                    tensorTypeOf(DType::Resource, std::nullopt, builder.getContext()),
                    {{assignedFirstAttr, builder.getUnitAttr()}});
}

} // namespace

Draft::Draft(Operation *user, SymbolTable &symbols, Inliner &inliner)
    : builder(user), symbols(symbols), inliner(inliner),
      start(declareVariable(builder, user->getLoc())) {}

void Local::set(ValueRange values) {
  OpBuilder before(place);
  if (handles.empty()) {
    for (Value value : values) {
      handles.push_back(declareVariable(before, place->getLoc())->getResult(0));
      types.push_back(UnrankedTensorType::get(getElementTypeOrSelf(value)));
    }
  }
  if (values.size() != handles.size())
    atNode(place, [&] {
      fail(Fault::Model, "it gets {} components; expected {}", values.size(), handles.size());
    });
  for (auto [handle, value] : llvm::zip(handles, values))
    createAssignment(draft->builder, place->getLoc(), handle, value);
}

Components Local::get() const {
  Components values;
  for (auto [handle, type] : llvm::zip(handles, types))
    values.push_back(
        createNode(draft->builder, place->getLoc(), "ReadVariableOp", handle, type)->getResult(0));
  return values;
}

Value NodeWriter::create(StringRef op, ValueRange operands, DType dtype,
                         ArrayRef<NamedAttribute> attributes) {
  Type type = tensorTypeOf(dtype, std::nullopt, node->getContext());
  return createNode(draft.builder, node->getLoc(), op, operands, type, attributes)->getResult(0);
}

Value NodeWriter::constant(DenseElementsAttr value) {
  return hr::ConstantOp::create(draft.builder, node->getLoc(), value);
}

Value NodeWriter::number(int64_t number, DType dtype) {
  auto type = RankedTensorType::get({}, typeOf(dtype, node->getContext()));
  return constant(
      DenseElementsAttr::get(type, draft.builder.getIntegerAttr(type.getElementType(), number)));
}

Value NodeWriter::flag(bool flag) {
  return constant(
      DenseElementsAttr::get(RankedTensorType::get({}, draft.builder.getI1Type()), flag));
}

Value NodeWriter::plus(Value count, int64_t amount) {
  return create("AddV2", {count, number(amount, dtypeOf(count))}, dtypeOf(count));
}

NamedAttribute NodeWriter::typeSetting(StringRef name, DType dtype) {
  return {name, TypeAttr::get(typeOf(dtype, node->getContext()))};
}

Value NodeWriter::cast(Value x, DType dtype) {
  return dtypeOf(x) == dtype ? x : create("Cast", x, dtype, typeSetting("DstT", dtype));
}

Value NodeWriter::shapeOf(Value x) {
  return create("Shape", x, DType::Int64, typeSetting("out_type", DType::Int64));
}

Value NodeWriter::rowCountOf(ValueRange components) {
  auto vectorOf = [&](int64_t index) { return constant(draft.builder.getI64TensorAttr(index)); };
  Value count;
  for (Value component : components) {
    Value own = create("StridedSlice", {shapeOf(component), vectorOf(0), vectorOf(1), vectorOf(1)},
                       DType::Int64, {{"shrink_axis_mask", draft.builder.getI64IntegerAttr(1)}});
    if (count)
      require(test("Equal", {count, own}), "the components have different numbers of rows",
              {count, own});
    else
      count = own;
  }
  if (!count)
    refuse(Fault::Model, "its elements have no components");
  return count;
}

Components NodeWriter::rowOf(ValueRange components, Value index) {
  return llvm::map_to_vector(components, [&](Value rows) {
    return create("GatherV2", {rows, index, number(0)}, dtypeOf(rows));
  });
}

void NodeWriter::require(Value condition, StringRef message, ValueRange shown) {
  auto type = RankedTensorType::get({}, tf::StringType::get(node->getContext()));
  Components operands = {condition, constant(DenseElementsAttr::get(type, message))};
  llvm::append_range(operands, shown);
  createNode(draft.builder, node->getLoc(), "Assert", operands);
}

void NodeWriter::fill(Region &region, function_ref<Components()> body) {
  OpBuilder::InsertionGuard guard(draft.builder);
  draft.builder.createBlock(&region);
  tf::YieldOp::create(draft.builder, node->getLoc(), body());
}

void NodeWriter::ifThen(Value condition, function_ref<void()> then,
                        function_ref<void()> otherwise) {
  auto op = tf::IfRegionOp::create(draft.builder, node->getLoc(), TypeRange(), condition,
                                   draft.builder.getBoolAttr(false));
  for (auto [region, branch] : llvm::zip(op->getRegions(), std::array{then, otherwise}))
    fill(region, [&] {
      if (branch)
        branch();
      return Components();
    });
}

void NodeWriter::loop(function_ref<void(Local &)> body) {
  Local again = local(flag(true));
  OperationState state(node->getLoc(), tf::WhileRegionOp::getOperationName());
  state.addAttribute("is_stateless", draft.builder.getBoolAttr(false));
  state.addRegion();
  state.addRegion();
  auto op = llvm::cast<tf::WhileRegionOp>(draft.builder.create(state));
  fill(op.getCond(), [&] { return again.get(); });
  fill(op.getStep(), [&] {
    again.set(flag(false));
    body(again);
    return Components();
  });
}

Components NodeWriter::call(StringRef key, std::initializer_list<ValueRange> arguments) {
  auto name = node->getAttrOfType<FlatSymbolRefAttr>(key);
  auto callee = name ? draft.symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
  if (!callee)
    refuse(Fault::Model, "its attribute '{}' names no function", key.str());
  Components operands;
  for (ValueRange some : arguments)
    llvm::append_range(operands, some);
  Operation *call = createNode(draft.builder, node->getLoc(), "StatefulPartitionedCall", {},
                               callee.getResultTypes(), {{"f", name}});
  CallSite::of(node).applyTo(call);
  Components results = draft.inliner.expand(draft.builder, call, operands);
  call->erase();
  return results;
}

Local NodeWriter::local() { return {draft, declareVariable(draft.builder, node->getLoc())}; }

Local NodeWriter::local(ValueRange initial) {
  Local variable = local();
  variable.set(initial);
  return variable;
}

SmallVector<DType> NodeWriter::types(StringRef key) const {
  auto list = node->getAttrOfType<ArrayAttr>(key);
  if (!list || list.empty() || !llvm::all_of(list, llvm::IsaPred<TypeAttr>))
    refuse(Fault::Model, "its attribute '{}' is not a list of types", key.str());
  return llvm::map_to_vector(list.getAsValueRange<TypeAttr>(),
                             [](Type type) { return dtypeOf(type); });
}

SmallVector<DType> NodeWriter::componentTypes() const {
  return types(node->hasAttr("Toutput_types") ? "Toutput_types" : "output_types");
}

void NodeWriter::expect(ValueRange values, ArrayRef<DType> wanted, StringRef role) const {
  if (values.size() != wanted.size())
    refuse(Fault::Model, "{} has {} components; expected {}", role.str(), values.size(),
           wanted.size());
  for (auto [index, value, dtype] : llvm::enumerate(values, wanted))
    if (dtypeOf(value) != dtype)
      refuse(Fault::Model, "component {} of {} is {}; expected {}", index, role.str(),
             nameOf(dtypeOf(value)), nameOf(dtype));
}

void NodeWriter::raise(Fault fault, const std::string &message) const {
  fail(fault, "node '{}' ({}): {}", nodeOf(node->getLoc()).str(), originOf(node->getLoc()).str(),
       message);
}

} // namespace headrace
