#include "compiler/graph/split/Specialize.h"

#include "compiler/ops/OpTable.h"

namespace headrace {

namespace {

void addConstraints(Block &block, Constraint onYielded, DenseMap<Value, Constraint> &constraints) {
  for (Operation &op : llvm::reverse(block)) {
    Constraint fromUsers = &op == &block.back() ? onYielded : Constraint::Rank;
    for (Value result : op.getResults())
      fromUsers = std::max(fromUsers, constraints.lookup(result));
    for (Region &region : op.getRegions()) {
      addConstraints(region.front(), fromUsers, constraints);
      for (Value argument : region.getArguments())
        fromUsers = std::max(fromUsers, constraints.lookup(argument));
    }
    const OpDef *definition = findOp(tf::nameOf(&op));
    if (definition && !definition->acceptsOperands(op.getNumOperands()))
      definition = nullptr;

    for (auto [index, operand] : llvm::enumerate(op.getOperands())) {
      Constraint needed = fromUsers;
      if (const Port *port =
              definition ? &definition->operandPort(index, op.getNumOperands()) : nullptr)
        needed = port->needsValue       ? Constraint::Value
                 : port->needsOnlyShape ? std::min(needed, Constraint::Shape)
                                        : needed;
      constraints[operand] = std::max(constraints.lookup(operand), needed);
    }
  }
}

} // namespace

DenseMap<Value, Constraint> constraintsOf(Block &block) {
  DenseMap<Value, Constraint> constraints;
  addConstraints(block, Constraint::Rank, constraints);
  return constraints;
}

std::vector<std::unique_ptr<format::InputPatternT>> specialize(func::FuncOp function,
                                                               std::span<const Input> inputs,
                                                               std::span<const Shape> shapes,
                                                               bool onValues) {
  MLIRContext *context = function.getContext();
  DenseMap<Value, Constraint> constraints = constraintsOf(function.front());
  std::vector<std::unique_ptr<format::InputPatternT>> patterns;
  for (auto [argument, input, shape] : llvm::zip_equal(function.getArguments(), inputs, shapes)) {
    format::InputPatternT &pattern =
        *patterns.emplace_back(std::make_unique<format::InputPatternT>());
    pattern.absent = input.known == Input::Known::Nothing;
    pattern.specialized = onValues && input.known == Input::Known::Value &&
                          input.tensor.dtype != DType::String &&
                          input.tensor.size() <= largestInlineConstant &&
                          constraints.lookup(argument) == Constraint::Value;
    pattern.shape = pattern.absent ? Shape() : pattern.specialized ? input.tensor.shape : shape;
    argument.setType(tensorTypeOf(input.tensor.dtype, pattern.shape, context));
    if (pattern.specialized) {
      pattern.value = toLiteral(input.tensor).bytes;
      auto builder = OpBuilder::atBlockBegin(&function.front());
      argument.replaceAllUsesWith(
          hr::ConstantOp::create(builder, argument.getLoc(), toAttribute(input.tensor, context)));
    }
  }
  updateType(function);
  return patterns;
}

} // namespace headrace
