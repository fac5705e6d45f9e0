/// Writes the code that goes through a dataset.
///
/// As in TensorFlow, a pipeline is a tree of iterators, and each pulls elements from those below it
/// only as it needs them. So a dataset may be endless, and side effects keep their order. But these
/// run when compiling: `pull` writes ops, and what has to be remembered is in local variables. The
/// user of an element is written in the place where the element is made, so few are ever stored.
///
///   range(n).map(f), pulled by g:   if (i < n) { g(f(i)); i += 1 }
#pragma once

#include "compiler/frontend/tensorflow/datasets/NodeWriter.h"

namespace headrace {

/// Writes the code that uses an element.
using Receiver = function_ref<void(ValueRange)>;

class Iterator : protected NodeWriter {
public:
  Iterator(Draft &draft, Operation *dataset) : NodeWriter(draft, dataset) {}
  virtual ~Iterator() = default;

  /// An iterator over `dataset`, which is an input or a function's result of `user`. It writes no
  /// code yet.
  static std::unique_ptr<Iterator> over(Value dataset, const NodeWriter &user);

  /// Writes the code that starts on `dataset`: the one that this was made for, or a copy of it.
  void start(Value dataset);
  /// Writes the code that goes back to the first element.
  void rewind();
  /// Writes the code that hands the next element to `receive`, or does nothing if there is none.
  /// It calls `receive` exactly once, so that the code does not grow with the pipeline's depth.
  void pull(Receiver receive);
  /// As `pull`. Returns whether there was an element.
  Value tryPull(Receiver receive);

protected:
  /// Gives the iterator's own variables their first values.
  virtual void reset() {}
  virtual void next(Receiver receive) = 0;

  Iterator &input(size_t index = 0) { return *inputs[index]; }
  size_t inputCount() const { return inputs.size(); }
  /// The dataset's operands after those that are its inputs.
  Components operands() const;

private:
  void takeOperands(Value dataset);

  std::vector<std::unique_ptr<Iterator>> inputs;
  Local tensors = lasting();
  /// For each operand, null if it is among `tensors`. No variable can hold a handle or a dataset.
  Components handles;
};

using MakeIterator = std::unique_ptr<Iterator> (*)(Draft &, Operation *);

struct DatasetKind {
  MakeIterator make;
  /// How many of the op's first operands are datasets; at most.
  size_t inputs = 1;
};

/// Null unless `op` makes a dataset.
const DatasetKind *datasetKindOf(Operation *op);

} // namespace headrace
