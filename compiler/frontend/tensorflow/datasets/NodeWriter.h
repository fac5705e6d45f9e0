/// Writes TensorFlow ops in the manner of an imperative program: variables, `if` and loops.
#pragma once

#include "compiler/frontend/tensorflow/flatten/Inliner.h"

namespace headrace {

using Components = SmallVector<Value>;

/// Where the code for one use of a dataset goes.
struct Draft {
  /// The code will come right before `user`.
  Draft(Operation *user, SymbolTable &symbols, Inliner &inliner);

  OpBuilder builder;
  SymbolTable &symbols;
  Inliner &inliner;
  /// The first op of the code. A variable that is declared here keeps its value throughout.
  Operation *start;
  size_t iteratorCount = 0, depth = 0; ///< For the model's limits.
};

/// A local variable with any number of components. The first `set` gives their types.
class Local {
public:
  /// It is declared before `place`, and lives as long as that block runs.
  Local(Draft &draft, Operation *place) : draft(&draft), place(place) {}

  void set(ValueRange values);
  Components get() const;
  Value one() const { return get().front(); }

private:
  Draft *draft;
  Operation *place;
  SmallVector<Value> handles;
  SmallVector<Type> types;
};

/// Writes ops in the name of one node, wherever the draft's builder is.
class NodeWriter {
public:
  NodeWriter(Draft &draft, Operation *node) : draft(draft), node(node) {}

  Value create(StringRef op, ValueRange operands, DType dtype,
               ArrayRef<NamedAttribute> attributes = {});
  Value test(StringRef op, ValueRange operands) { return create(op, operands, DType::Bool); }
  Value number(int64_t number, DType dtype = DType::Int64);
  Value flag(bool flag);
  Value plus(Value count, int64_t amount);
  Value cast(Value x, DType dtype);
  /// In int64.
  Value shapeOf(Value x);
  /// The first size of each of `components`, which must be the same.
  Value rowCountOf(ValueRange components);
  Components rowOf(ValueRange components, Value index);
  NamedAttribute typeSetting(StringRef name, DType dtype);

  /// Fails the call unless `condition` holds.
  void require(Value condition, StringRef message, ValueRange shown = {});
  void ifThen(Value condition, function_ref<void()> then, function_ref<void()> otherwise = nullptr);
  /// Runs `body` once, and then as often as it sets its argument to true.
  void loop(function_ref<void(Local &again)> body);

  /// Inlines the function that the node's attribute `key` names.
  Components call(StringRef key, std::initializer_list<ValueRange> arguments);

  /// A variable for the rest of the present block.
  Local local();
  Local local(ValueRange initial);
  /// A variable that keeps its value from one element to the next.
  Local lasting() { return {draft, draft.start}; }

  // The node's attributes.
  SmallVector<DType> types(StringRef key) const;
  /// The types of its elements' components.
  SmallVector<DType> componentTypes() const;

  template <typename... Args>
  [[noreturn]] void refuse(Fault fault, fmt::format_string<Args...> format, Args &&...args) const {
    raise(fault, fmt::format(format, std::forward<Args>(args)...));
  }
  /// Fails unless `values` have the types `wanted`.
  void expect(ValueRange values, ArrayRef<DType> wanted, StringRef role) const;

  Draft &draft;
  Operation *node;

private:
  [[noreturn]] void raise(Fault fault, const std::string &message) const;
  Value constant(DenseElementsAttr value);
  void fill(Region &region, function_ref<Components()> body);
};

} // namespace headrace
