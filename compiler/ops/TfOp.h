#pragma once

#include "compiler/builder/Array.h"

namespace headrace {

struct OpDef;
namespace formats {
struct Attribute;
} // namespace formats

/// A TensorFlow op as its rewrite sees it. Whatever is absent or of the wrong kind is an `Error`.
class TfOp {
public:
  TfOp(Operation *op, const OpDef &definition, GraphBuilder &builder);

  GraphBuilder &builder() const { return graph; }

  size_t operandCount() const { return op->getNumOperands(); }
  Array operator[](size_t index) const;
  /// The operands from `begin` on, without the last `skipped`. There must be at least one.
  SmallVector<Array> operands(size_t begin = 0, size_t skipped = 0) const;

  // The elements of an operand whose value is needed.
  Tensor tensor(size_t index) const;
  Sizes sizes(size_t index) const;
  Axes numbers(size_t index) const;
  Size size(size_t index) const;
  int64_t number(size_t index) const;
  /// As `sizes`, for a vector of which none may be negative.
  Sizes shape(size_t index) const;

  // Attributes, or their defaults.
  Attribute attribute(StringRef name) const;
  bool flag(StringRef name) const;
  int64_t integer(StringRef name) const;
  double real(StringRef name) const;
  StringRef text(StringRef name) const;
  DType dtype(StringRef name) const;
  Axes integers(StringRef name) const;
  SmallVector<StringRef> texts(StringRef name) const;

  size_t resultCount() const { return op->getNumResults(); }

private:
  template <typename Kind>
  Kind as(Attribute value, StringRef name) const;
  std::string operandName(size_t index) const;
  [[noreturn]] void failUnknown(size_t index) const;

  Operation *op;
  const OpDef &definition;
  GraphBuilder &graph;
};

/// An attribute as TensorFlow's MLIR spells it; null if it has no value.
Attribute toAttribute(const formats::Attribute &attribute, MLIRContext *context);

} // namespace headrace
