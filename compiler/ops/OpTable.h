/// The one definition of each TensorFlow op: its operands, results, defaults and effects, and its
/// rewrite into primitives.
#pragma once

#include "compiler/formats/Graph.h"
#include "compiler/ops/TfOp.h"

namespace headrace {

enum class Effect : uint8_t { None, Reads, Writes };

/// What `--oplist` calls tier1, tier2 and all; each holds the ones before it.
enum class Tier : uint8_t { Elementwise, ReductionsAndLayout, All };

struct Results : SmallVector<Array, 1> {
  using SmallVector::SmallVector;
  Results(Array only) : SmallVector({std::move(only)}) {}
};

using Rewrite = std::function<Results(const TfOp &)>;

/// The value of an attribute that a node leaves out.
struct Default {
  Default(const char *name, bool flag) : name(name), value{flag} {}
  Default(const char *name, int number) : name(name), value{int64_t{number}} {}
  Default(const char *name, double number) : name(name), value{static_cast<float>(number)} {}
  Default(const char *name, const char *text) : name(name), value{std::string(text)} {}
  Default(const char *name, DType dtype)
      : name(name), value{formats::TypeCode{static_cast<int64_t>(dtype)}} {}
  Default(const char *name, const std::vector<int64_t> &numbers);

  StringRef name;
  formats::Attribute value;
};

/// An operand or a result, or a list of them.
struct Port {
  StringRef name;
  StringRef type;  ///< An element type, or the attribute that has it (or a list of them).
  StringRef count; ///< The attribute that has a list of results' length.
  bool isList = false;
  bool needsValue = false; ///< The compiler must know its elements, or at least their symbols.
  bool needsOnlyShape = false;
};

struct OpDef {
  /// `ports` reads "values*, axis! -> output:T". An operand's name may end in `*` (a list), `!`
  /// (its value is needed) or `?` (only its shape is). A result is name:type, or name*count:type.
  OpDef(StringRef name, StringRef ports, Rewrite rewrite, std::vector<Default> defaults = {},
        Effect effect = Effect::None);

  const formats::Attribute *defaultOf(StringRef attribute) const;
  /// The port of operand `index` out of `count`.
  const Port &operandPort(size_t index, size_t count) const;
  bool acceptsOperands(size_t count) const;

  StringRef name;
  std::vector<Port> operands, results;
  Rewrite rewrite; ///< Empty for the ops that a pass removes before the rewrites.
  std::vector<Default> defaults;
  Effect effect;
  Tier tier = Tier::All;
};

using OpDefs = std::vector<OpDef>;

/// Null for an op that Headrace lacks.
const OpDef *findOp(StringRef name);

/// Sorted by name.
ArrayRef<OpDef> allOps();

// The table's parts, a file each.
OpDefs elementwiseOps();
OpDefs reductionOps();
OpDefs shapeOps();
OpDefs layoutOps();
OpDefs slicingOps();
OpDefs productOps();
OpDefs windowOps();
OpDefs normalizationOps();
OpDefs gradientOps();
OpDefs imageOps();
OpDefs structuralOps();

} // namespace headrace
