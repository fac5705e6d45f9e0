#include "compiler/frontend/tensorflow/datasets/Iterator.h"

#include "compiler/frontend/tensorflow/split/Flow.h"

#include "llvm/Support/SaveAndRestore.h"

namespace headrace {

std::unique_ptr<Iterator> Iterator::over(Value dataset, const NodeWriter &user) {
  Operation *op = skipIdentities(dataset).getDefiningOp();
  const DatasetKind *kind = datasetKindOf(op);
  if (!kind)
    user.refuse(Fault::Unsupported,
                "its dataset comes from outside the call, or from a branch, a loop or another "
                "dataset's element");
  // Each iterator is a few dozen nodes, and a level of regions.
  constexpr size_t nodesEach = 32;
  Draft &draft = user.draft;
  llvm::SaveAndRestore deeper(draft.depth, draft.depth + 1);
  atNode(op, [&] {
    const Limits &limits = hr::limitsOf(op->getContext());
    enforceLimit(limits, &Limits::nesting, draft.depth, "datasets nest deeper than");
    enforceLimit(limits, &Limits::nodes, ++draft.iteratorCount * nodesEach,
                 "datasets expand to more nodes than");
    if (op->getNumOperands() == 0 || !findOp(tf::nameOf(op))->acceptsOperands(op->getNumOperands()))
      fail(Fault::Model, "it cannot take {} inputs", op->getNumOperands());
  });
  std::unique_ptr<Iterator> iterator = kind->make(draft, op);
  for (Value input : op->getOperands().take_front(kind->inputs))
    iterator->inputs.push_back(over(input, *iterator));
  return iterator;
}

void Iterator::takeOperands(Value dataset) {
  OperandRange all = skipIdentities(dataset).getDefiningOp()->getOperands();
  for (auto [iterator, input] : llvm::zip(inputs, all))
    iterator->takeOperands(input);
  Components plain;
  handles.clear();
  for (Value operand : all.drop_front(inputs.size())) {
    Value source = skipIdentities(operand);
    bool isHandle = isResource(source) || datasetKindOf(source.getDefiningOp());
    if (isHandle && !source.getParentRegion()->isAncestor(draft.start->getParentRegion()))
      refuse(Fault::Unsupported, "it captures a handle or a dataset that flat_map makes");
    handles.push_back(isHandle ? source : nullptr);
    if (!isHandle)
      plain.push_back(operand);
  }
  tensors.set(plain);
}

Components Iterator::operands() const {
  Components plain = tensors.get(), all = handles;
  for (Value &operand : llvm::reverse(all))
    if (!operand)
      operand = plain.pop_back_val();
  return all;
}

void Iterator::start(Value dataset) {
  takeOperands(dataset);
  rewind();
}

void Iterator::rewind() {
  for (const std::unique_ptr<Iterator> &iterator : inputs)
    iterator->rewind();
  reset();
}

void Iterator::pull(Receiver receive) {
  llvm::SaveAndRestore deeper(draft.depth, draft.depth + 1);
  next([&](ValueRange element) {
    expect(element, componentTypes(), "its element");
    receive(element);
  });
}

Value Iterator::tryPull(Receiver receive) {
  Local found = local(flag(false));
  pull([&](ValueRange element) {
    found.set(flag(true));
    receive(element);
  });
  return found.one();
}

} // namespace headrace
