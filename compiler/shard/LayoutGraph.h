#pragma once

#include "compiler/shard/Strategy.h"

#include "llvm/ADT/IntEqClasses.h"

namespace headrace {

/// Whether each device can compute the value locally in any layout, as with a splat or an iota.
/// Such a value does not propagate layouts between its users.
bool isFormless(Value value);

/// The layouts of a function's tensors, and the ties between them that its ops make.
class LayoutGraph {
public:
  /// The layout of one tensor, or of several that must agree, such as all reads of a variable.
  struct Slot {
    Layout layout;
    Sizes shape;
    double bytes = 0;    ///< Typically.
    size_t firstDim = 0; ///< Numbers the dimensions of all slots.
    /// The dimensions that were not given, and can be sharded. Only those change.
    SmallVector<bool> isOpen;
    /// The dimensions that a later op reduces. It is cheaper to shard another.
    SmallVector<bool> isReduced;
    /// It is in a file or in the state, which know no tilings.
    bool isStored = false;
    /// It is a variable with a given layout, which waits until those of the inputs have spread.
    bool waits = false;
    SmallVector<size_t> ties;
  };

  LayoutGraph(func::FuncOp function, Splits &splits);

  /// Spreads the given layouts as far as they go. What they do not reach is unsharded.
  void propagate();
  /// Writes the layouts on the function's ops and arguments.
  void annotate();

  /// Dimensions, as `Slot::firstDim` numbers them, are in one class if factors connect them.
  llvm::IntEqClasses dimensionClasses() const;
  const std::deque<Slot> &allSlots() const { return slots; }
  const Slot &slotOf(Value tensor) { return *findSlot(tensor); }
  /// The mutable variables and the frozen ones.
  const llvm::MapVector<StringRef, Slot *> &allVariables() const { return variables; }

private:
  /// A constraint between layouts. It stands for an op, or for a value passed to a loop, a yield or
  /// a variable.
  struct Tie {
    Rule rule;
    SmallVector<Slot *, 3> tensors; ///< The last is a result's. Null for a formless one.
    bool crossesMeshes = false;
    /// False for matmuls, convolutions and gathers, whose operands may compete for a mesh axis.
    /// Plain ties reach a fixed point first, so that those choices are made with the most
    /// information.
    bool isPlain = true;
    bool isStale = true;
  };

  Slot *create(const Sizes &shape, DType dtype);
  Slot *findSlot(Value tensor);
  Slot *operandSlot(Value tensor) { return isFormless(tensor) ? nullptr : findSlot(tensor); }
  Slot *slotOfVariable(StringRef name, Value tensor, bool staysWhole);
  void pin(Slot &slot, const Layout &layout) const;

  void addTies(Operation *op);
  Tie &tie(Value source, Slot *target);
  void tieAll(ValueRange sources, ValueRange targets);
  void addPrimitive(hr::PrimitiveOp op);
  void addRequest(hr::LayoutOp op);
  void addPlacedOp(Operation *op);
  void markReduced();

  void propagateMeshes();
  bool sweep(bool onlyPlain);
  bool spread(Tie &tie);

  func::FuncOp function;
  Splits &splits;
  DictionaryAttr given;
  std::deque<Slot> slots;
  size_t dimCount = 0;
  DenseMap<Value, Slot *> slotsByValue;
  DenseMap<Operation *, Slot *> places;
  llvm::MapVector<StringRef, Slot *> variables;
  std::vector<Tie> ties;
};

} // namespace headrace
