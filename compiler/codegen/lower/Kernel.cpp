#include "compiler/codegen/lower/Kernel.h"

#include "compiler/dialect/Editing.h"

namespace headrace {

Kernel::Kernel(hr::FusionOp fusion, ModuleOp module)
    : fusion(fusion), target(Target::of(module)), builder(module.getContext()) {
  builder.setInsertionPointToEnd(module.getBody());
  function = func::FuncOp::create(builder, "kernel", builder.getFunctionType({}, {}));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  for (Value result : results())
    function.front().addArgument(MemRefType::get(ShapedType::kDynamic, elementType(result)),
                                 builder.getLoc());
}

void Kernel::finish(StringRef kind, const std::string &schedule) {
  func::ReturnOp::create(builder);
  eraseDeadOps(function);
  updateType(function);
  function->setAttr(kernelKindAttr, builder.getStringAttr(kind));
  function->setAttr(scheduleAttr, builder.getStringAttr(schedule));
}

Size Kernel::local(const Size &size) {
  return size.substitute([&](const Size::Symbol &symbol) {
    size_t position = llvm::find(symbols, symbol) - symbols.begin();
    if (position == symbols.size()) {
      symbols.push_back(symbol);
      function.front().addArgument(builder.getIndexType(), builder.getLoc());
    }
    return Size::of(function.getArgument(inputs.size() + results().size() + position));
  });
}

Sizes Kernel::local(ValueRange indices) {
  return llvm::map_to_vector<4>(indices, [&](Value index) { return local(Size::of(index)); });
}

Sizes Kernel::shape(Value tensor) {
  return llvm::map_to_vector<4>(shapeOf(tensor), [&](const Size &size) { return local(size); });
}

bool Kernel::isInMemory(Value tensor) const {
  return tensor.getParentBlock()->getParentOp() != fusion || stored.contains(tensor);
}

Value Kernel::bufferOf(Value tensor) {
  if (Value buffer = stored.lookup(tensor))
    return buffer;
  size_t position = llvm::find(inputs, tensor) - inputs.begin();
  if (position == inputs.size()) {
    inputs.push_back(tensor);
    function.front().insertArgument(
        position, MemRefType::get(ShapedType::kDynamic, elementType(tensor)), builder.getLoc());
  }
  return function.getArgument(position);
}

Value Kernel::outputOf(Value tensor) {
  size_t position = llvm::find(results(), tensor) - results().begin();
  return position == results().size() ? Value() : function.getArgument(inputs.size() + position);
}

void Kernel::check(LoopBuilder &at, Value condition, Operation *op) {
  const char *failure = hr::failureOf(op);
  if (!failure)
    return;
  std::string message = fmt::format("node '{}': {}", tf::nodeOf(op->getLoc()).str(), failure);
  if (auto gather = dyn_cast<hr::GatherOp>(op))
    message += fmt::format(" for axis {} of shape {}", gather.getAxis(),
                           describe(shapeOf(gather.getInput())));
  size_t position = failures.try_emplace(op, message).first - failures.begin();
  cf::AssertOp::create(at, condition, std::to_string(position + 1));
}

} // namespace headrace
