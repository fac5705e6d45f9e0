#pragma once

#include "compiler/shard/LayoutGraph.h"

namespace headrace {

/// How far variables are spread over the axes that the rest of a plan leaves them.
enum class Spreading : uint8_t {
  None,
  State,   ///< Those that no product or lookup reads, such as an optimizer's moments (ZeRO-1).
  Weights, ///< The others too, which are then gathered for each use (ZeRO-3, FSDP).
};

/// A choice of layouts for a function's inputs and variables.
struct Plan {
  /// A class of dimensions lies on a plain axis.
  struct Choice {
    auto operator<=>(const Choice &) const = default;
    unsigned dimClass = 0;
    int32_t axis = 0;
  };
  auto operator<=>(const Plan &) const = default;

  /// One that an earlier choice rules out is skipped.
  std::vector<Choice> choices;
  Spreading spreading = Spreading::None;
};

/// The classes of a function's dimensions that a plan can shard, and the layouts that plans give.
class PlanSpace {
public:
  using Classes = std::vector<unsigned>;

  PlanSpace(func::FuncOp function, bool isPortable);

  /// Gives `function`, which is this one or a copy of it, the plan's layouts besides its own.
  void apply(const Plan &plan, func::FuncOp target);

  /// The axes of more than one device that layouts may use.
  SmallVector<int32_t> axes;
  /// The classes that an input has. A batch is first, and then those that cover the most memory.
  Classes ofInputs;
  /// The other classes that a variable has. Attention's heads come first, since its products need
  /// no sum over them. Then come those that belong to the fewest variables, so a layer's hidden
  /// units precede the width that all layers share.
  Classes ofWeights;
  /// The same, in groups of those that have the same place in like layers. The largest is first.
  std::vector<Classes> groups;

private:
  /// An input or a variable that was given no layout.
  struct Source {
    std::optional<unsigned> argument;
    StringRef name;
    const LayoutGraph::Slot *slot = nullptr;
    bool isState = false;
  };
  using Member = std::pair<size_t, size_t>; ///< A source, and one of its dimensions.
  using Layouts = std::vector<Layout>;      ///< For each source.

  void findSources(func::FuncOp function);
  void rankClasses(func::FuncOp function);
  void choose(Plan::Choice choice, Layouts &layouts) const;
  void spread(Spreading spreading, func::FuncOp target, Layouts &layouts);
  void attach(const Layouts &layouts, func::FuncOp target) const;
  int32_t joined(int32_t split, ArrayRef<int32_t> more) const;

  Splits splits;
  LayoutGraph graph;
  std::vector<Source> sources;
  llvm::MapVector<unsigned, SmallVector<Member>> members;
};

} // namespace headrace
