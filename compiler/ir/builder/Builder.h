#pragma once

#include "compiler/ir/ShapeRules.h"
#include "compiler/ir/Types.h"
#include "runtime/core/Error.h"

namespace headrace {

/// Tensors with more elements than this stay out of the IR.
constexpr int64_t largestInlineConstant = 64;

inline bool isSmall(Value value) {
  auto type = cast<ShapedType>(value.getType());
  return type.hasStaticShape() && type.getNumElements() <= largestInlineConstant;
}

/// What new ops take over from the op that they are built in place of.
struct Provenance {
  static Provenance of(Operation *op) {
    return {op->getLoc(), op->getAttr(hr::hostReasonAttr), op->getAttr(hr::meshAttr)};
  }

  Location location;
  Attribute hostReason; ///< Null unless that op is placed on the host.
  Attribute mesh;       ///< Null unless only one mesh's devices run that op.
};

/// Creates primitives in a function, and folds each as far as it can at once.
class GraphBuilder final : public ShapeConstraints {
public:
  explicit GraphBuilder(Block &entry);

  /// What is created from now on goes before `op`, and has its provenance.
  void moveTo(Operation *op);
  void setProvenance(const Provenance &provenance);
  Provenance provenance() const { return {location, hostReason, mesh}; }
  void setLocation(Location newLocation) { setProvenance({newLocation, nullptr}); }
  Location currentLocation() const { return location; }
  MLIRContext *context() const { return ops.getContext(); }
  /// For ops that are not primitives.
  OpBuilder &raw() { return ops; }
  /// Erases an op that this builder created, and drops what it has cached about the op's contents.
  void discard(Operation *op);

  /// Returns `size` as an `index` value. It is computed right after its symbols are defined, and
  /// shared by all users.
  Value index(const Size &size);
  SmallVector<Value> indices(ArrayRef<Size> sizes);

  /// The device's position along an axis of a mesh.
  Size coordinate(int32_t mesh, int32_t axis);

  [[noreturn]] void reject(const Twine &message) override;
  /// A condition on sizes. Fails now if it cannot hold, or else tests it on each call. In the
  /// message, `{0}` and `{1}` stand for the two sizes, and the blanks from `{2}` on for `shown`.
  void require(format::Relation relation, const Size &a, const Size &b, const Twine &message,
               ArrayRef<Shown> shown = {}) override;
  /// As `require`, but a call that fails this needs other code. The message describes such a call.
  void assume(format::Relation relation, const Size &a, const Size &b, const Twine &message,
              ArrayRef<Shown> shown = {});
  /// Replaces each size of a check by what `rewrite` makes of it.
  void restate(hr::CheckOp check, function_ref<Size(const Size &)> rewrite);

  Value constant(const Tensor &tensor);
  /// A constant, if all of `values` are numbers.
  Value fromSizes(DType dtype, ArrayRef<int64_t> shape, ArrayRef<Size> values);

  /// Creates a primitive from its operands and attributes, all but its sizes.
  template <typename Op, typename... Args>
  Value create(DType dtype, ArrayRef<Size> shape, Args &&...args) {
    return fold(createUnfolded<Op>(dtype, shape, std::forward<Args>(args)...));
  }

  /// The value's elements, if they need neither an input nor a variable.
  std::optional<Tensor> valueOf(Value value);
  /// The elements of a small integer tensor, if they are arithmetic on sizes.
  std::optional<Sizes> sizesIn(Value value);
  /// The elements of a small tensor of integers or booleans. Those that depend on data are read
  /// when the model runs.
  Sizes readSizes(Value value);

private:
  template <typename Op, typename... Args>
  Op createUnfolded(DType dtype, ArrayRef<Size> shape, Args &&...args) {
    auto op = Op::create(ops, location, resultType(dtype, shape), std::forward<Args>(args)...,
                         /*sizes=*/ValueRange());
    op.getSizesMutable().assign(indices(symbolicSizesOf(shape)));
    if (hostReason)
      op->setAttr(hr::hostReasonAttr, hostReason);
    if (mesh)
      op->setAttr(hr::meshAttr, mesh);
    return op;
  }

  RankedTensorType resultType(DType dtype, ArrayRef<Size> shape);
  void check(format::Relation relation, const Size &a, const Size &b, const Twine &message,
             ArrayRef<Shown> shown, bool isGuard);
  Value fold(hr::PrimitiveOp op);
  /// Evaluates `op` symbolically, on operands whose elements are the given sizes.
  std::optional<Sizes> applyToSizes(hr::PrimitiveOp op, ArrayRef<Sizes> operands);
  std::optional<Sizes> foldSizes(hr::PrimitiveOp op);
  Sizes readSizes(Value value, unsigned depth);

  Block &entry;
  OpBuilder ops;
  Location location;
  Attribute hostReason, mesh;
  std::vector<std::pair<Size, Value>> materialized;
  DenseMap<Value, Tensor> values;
  uint64_t expandedBytes = 0; ///< How much larger `values` are than their sources.
  DenseMap<Value, hr::ReadSizesOp> reads;
};

/// Whether `size` is data-dependent: it cannot be computed on entry from the arguments' shapes and
/// the device's position. It then involves a tensor's contents, a host op, a loop or a branch.
bool isDataDependent(const Size &size);

/// Sets the insertion point to the earliest place where all symbols of `sizes` are defined, in
/// `block` or in a block nested in it.
void insertAfterSymbols(OpBuilder &builder, ArrayRef<Size> sizes, Block &block);

/// True if the relation provably holds, false if it provably does not, and empty if that is
/// unknown.
std::optional<bool> decide(format::Relation relation, const Size &a, const Size &b);

} // namespace headrace
