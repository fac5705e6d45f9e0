#pragma once

#include "compiler/dialect/Shapes.h"
#include "compiler/dialect/Types.h"
#include "runtime/core/Error.h"

namespace headrace {

/// Tensors with more elements than this stay out of the IR.
constexpr int64_t largestInlineConstant = 64;

/// Creates primitives in a function, and folds each as far as it can at once.
class GraphBuilder {
public:
  explicit GraphBuilder(Block &entry);

  /// What is created from now on goes before `op`, and has its location.
  void moveTo(Operation *op);
  void setLocation(Location newLocation) { location = newLocation; }
  MLIRContext *context() const { return ops.getContext(); }

  /// Sizes depend only on the arguments, so they are computed first, once for all ops.
  Value index(const Size &size);
  SmallVector<Value> indices(ArrayRef<Size> sizes);

  /// A condition on sizes. Fails now if it cannot hold, or else tests it on each call. In the
  /// message, `{0}` and `{1}` stand for the two sizes.
  void require(format::Relation relation, const Size &a, const Size &b, const Twine &message);
  /// As `require`, but a call that fails this needs other code.
  void assume(format::Relation relation, const Size &a, const Size &b, const Twine &message);

  Value constant(const Tensor &tensor);
  /// A constant, if all of `values` are numbers.
  Value fromSizes(DType dtype, ArrayRef<int64_t> shape, ArrayRef<Size> values);

  /// Creates a primitive from its operands and attributes, all but its sizes.
  template <typename Op, typename... Args>
  Value create(DType dtype, ArrayRef<Size> shape, Args &&...args) {
    return fold(createUnfolded<Op>(dtype, shape, std::forward<Args>(args)...));
  }

  /// The value's elements, if they need no input.
  std::optional<Tensor> valueOf(Value value);
  /// The elements of a small integer tensor, if they need only the inputs' shapes.
  std::optional<Sizes> sizesIn(Value value);

private:
  template <typename Op, typename... Args>
  Op createUnfolded(DType dtype, ArrayRef<Size> shape, Args &&...args) {
    auto op = Op::create(ops, location, resultType(dtype, shape), std::forward<Args>(args)...,
                         /*sizes=*/ValueRange());
    op.getSizesMutable().assign(indices(symbolicSizesOf(shape)));
    return op;
  }

  RankedTensorType resultType(DType dtype, ArrayRef<Size> shape);
  void check(format::Relation relation, const Size &a, const Size &b, const Twine &message,
             bool isGuard);
  Value fold(hr::PrimitiveOp op);
  std::optional<Sizes> foldSizes(hr::PrimitiveOp op);

  Block &entry;
  OpBuilder ops;
  Location location;
  std::vector<std::pair<Size, Value>> materialized;
  DenseMap<Value, Tensor> values;
};

/// Whether the relation holds for all values of the symbols (true), for none (false), or may.
std::optional<bool> decide(format::Relation relation, const Size &a, const Size &b);

} // namespace headrace
