// Collectives, and what reports say about layouts.

#include "compiler/backend/cpu/emit/Emitter.h"
#include "compiler/ir/Meshes.h"

namespace headrace {
namespace {

std::unique_ptr<format::LayoutT> tableOf(const Layout &layout) {
  return std::make_unique<format::LayoutT>(
      format::LayoutT{.mesh = layout.mesh, .axes = layout.axes});
}

ArrayRef<Attribute> listOn(func::FuncOp function, StringRef name) {
  auto list = function->getAttrOfType<ArrayAttr>(name);
  return list ? list.getValue() : ArrayRef<Attribute>();
}

void addLayouts(ArrayRef<Attribute> entries,
                std::vector<std::unique_ptr<format::NodeLayoutT>> &tables) {
  for (Attribute entry : entries) {
    auto fields = cast<ArrayAttr>(entry);
    format::NodeLayoutT &table = *tables.emplace_back(std::make_unique<format::NodeLayoutT>());
    table.node = cast<StringAttr>(fields[0]).str();
    table.shape = cast<DenseI64ArrayAttr>(fields[1]).asArrayRef().vec();
    table.layout = tableOf(toLayout(fields[2]));
  }
}

} // namespace

void Emitter::emit(hr::CollectiveOp op) {
  format::CollectiveT action;
  action.kind = op.getKind();
  action.axes = op.getAxes().vec();
  if (std::optional<Function> function = op.getFunction())
    action.function = traitsOf(*function).name;
  for (Value input : op.getInputs())
    action.operands.push_back(viewOf(input));
  for (Value output : op.getOutputs())
    action.results.push_back(viewOf(output));
  action.source_dim = static_cast<int32_t>(op.getSourceDim());
  action.target_dim = static_cast<int32_t>(op.getTargetDim());
  action.range = size.all(sizesOf(op.getRange()));
  action.source_mesh = static_cast<int32_t>(op.getMesh());
  action.target_mesh = static_cast<int32_t>(op.getTargetMesh());
  if (std::optional<ArrayRef<int32_t>> axes = op.getSourceLayout())
    action.source_layout = tableOf({action.source_mesh, axes->vec()});
  if (std::optional<ArrayRef<int32_t>> axes = op.getTargetLayout())
    action.target_layout = tableOf({std::max(action.target_mesh, 0), axes->vec()});
  action.is_for_output = op.getForOutput();
  action.fetches = op.getFetches();
  action.overlaps = op.getOverlaps();
  action.cause = op.getCause();
  int32_t mesh = action.kind == format::CollectiveKind::Transfer ? -1 : action.source_mesh;
  if (op.getOverlaps())
    started[op.getOutputs().front()] = now();
  add(op, std::move(action)).mesh = mesh;
}

void Emitter::emit(hr::AwaitOp op) {
  for (Value buffer : op.getBuffers())
    use(buffer);
  add(op, format::AwaitT{.instruction = started.at(op.getBuffers().front())});
}

void Emitter::shareSizes(Operation *op) {
  format::ShareSizesT action{.mesh = variant.instructions.back()->mesh};
  for (Value result : action.mesh < 0 ? ValueRange() : ValueRange(op->getResults()))
    llvm::append_range(action.registers, size.symbolsOf(result));
  if (!action.registers.empty())
    add(op, std::move(action)).mesh = -1;
}

void emitLayouts(func::FuncOp function, format::VariantT &variant) {
  addLayouts(listOn(function, nodeLayoutsAttr), variant.node_layouts);
  addLayouts(listOn(function, weightLayoutsAttr), variant.weight_layouts);
  for (auto [pattern, layout] : llvm::zip(variant.inputs, listOn(function, inputLayoutsAttr)))
    if (!isa<UnitAttr>(layout))
      pattern->layout = tableOf(toLayout(layout));
  variant.local_io = function->hasAttr(outputLayoutsAttr);
  for (Attribute layout : listOn(function, outputLayoutsAttr))
    variant.output_layouts.push_back(tableOf(toLayout(layout)));
  variant.is_planned = function->hasAttr(plannedAttr);
  auto given = function->getParentOp()->getAttrOfType<DictionaryAttr>(layoutAttr);
  for (NamedAttribute entry : variant.is_planned ? given.getValue() : ArrayRef<NamedAttribute>()) {
    auto &table = variant.given_layouts.emplace_back(std::make_unique<format::NodeLayoutT>());
    table->node = entry.getName().str();
    table->layout = tableOf(toLayout(entry.getValue()));
  }
}

} // namespace headrace
