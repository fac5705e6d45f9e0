#include "compiler/builder/Builder.h"
#include "compiler/codegen/ProductTile.h"
#include "compiler/codegen/buffers/Buffers.h"
#include "compiler/codegen/fusion/Groups.h"
#include "compiler/codegen/lower/Sequences.h"

namespace headrace {

#define GEN_PASS_DEF_OUTLINEKERNELS
#include "Passes.h.inc"

namespace {

void generate(Kernel &kernel) {
  for (Operation &op : kernel.body()) {
    if (auto scatter = dyn_cast<hr::ScatterOp>(op))
      return generateScatter(kernel, scatter);
    if (auto scan = dyn_cast<hr::ScanOp>(op))
      return generateScan(kernel, scan);
    if (auto sort = dyn_cast<hr::SortOp>(op))
      return generateSort(kernel, sort);
    if (auto bits = dyn_cast<hr::RandomBitsOp>(op))
      return generateRandomBits(kernel, bits);
    auto convolution = dyn_cast<hr::ConvolveOp>(op);
    if (isa<hr::PoolOp>(op) || (convolution && isDepthwise(convolution)))
      return generateWindows(kernel, &op);
    if (isAnchor(&op))
      return generateProduct(kernel, &op);
    if (auto reduction = dyn_cast<hr::ReduceOp>(op))
      return generateReductions(kernel, reduction);
  }
  generateElementwise(kernel);
}

struct Estimates {
  Size cycles, flops, bytes;
};

Estimates estimate(Kernel &kernel) {
  auto bytesOf = [](Value tensor) { return static_cast<int64_t>(sizeOf(dtypeOf(tensor))); };
  int64_t instructions = 1, operations = 0;
  bool hasAnchor = false;
  for (Operation &op : kernel.body()) {
    instructions += costOf(&op);
    operations += isa<hr::ElementwiseOp, hr::ReduceOp>(op);
    hasAnchor |= isAnchor(&op);
  }
  Size bytes;
  for (Value input : kernel.inputs) {
    // A gather or a slice reads only a part of its input.
    Size elements = productOf(shapeOf(input));
    bytes += (hasAnchor ? elements : min(elements, kernel.elements)) * bytesOf(input);
  }
  for (Value result : kernel.results())
    bytes += (hr::updatesInPlace(result.getDefiningOp()) ? kernel.elements
                                                         : productOf(shapeOf(result))) *
             bytesOf(result);

  constexpr int64_t bytesPerCycle = 24;
  int64_t lanesPerCycle = 2 * kernel.target.lanes(4);
  Size arithmetic = floorDiv(kernel.flops + kernel.elements * instructions * 2, 2 * lanesPerCycle);
  return {arithmetic + floorDiv(bytes, bytesPerCycle), kernel.flops + kernel.elements * operations,
          bytes};
}

/// Where the fusion's nodes are, without those that only supply a constant.
Location locationOf(hr::FusionOp fusion) {
  SmallVector<Location> locations;
  for (Operation &op : fusion.getBody()->without_terminator())
    if (!hr::isKnown(op.getResult(0)))
      locations.push_back(op.getLoc());
  return FusedLoc::get(fusion.getContext(), locations);
}

class Outliner {
public:
  explicit Outliner(ModuleOp module) : module(module) {}

  void outline(hr::FusionOp fusion, GraphBuilder &graph) {
    Kernel kernel(fusion, module);
    generate(kernel);
    Estimates estimates = estimate(kernel);

    OpBuilder builder(fusion);
    SmallVector<Value> outputs;
    for (Value result : fusion.getResults())
      outputs.push_back(tensor::EmptyOp::create(builder, fusion.getLoc(), result.getType(),
                                                graph.indices(symbolicSizesOf(shapeOf(result)))));
    SmallVector<Value> sizes = graph.indices(Sizes(kernel.symbols.begin(), kernel.symbols.end()));
    SmallVector<Value> costs = graph.indices({estimates.cycles, estimates.flops, estimates.bytes});
    SmallVector<StringRef> failures(llvm::make_second_range(kernel.failures));
    auto launch =
        hr::LaunchOp::create(builder, locationOf(fusion), fusion.getResultTypes(),
                             unique(kernel.function).getSymName(), kernel.inputs, outputs, sizes,
                             costs[0], costs[1], costs[2], builder.getStrArrayAttr(failures));
    if (Operation *root = kernel.results().front().getDefiningOp(); hr::updatesInPlace(root)) {
      launch.getInputsMutable().append(root->getOperand(0));
      launch->setAttr(updatesAttr, builder.getUnitAttr());
    }
    fusion.replaceAllUsesWith(launch.getResults());
    fusion.erase();
  }

private:
  /// An earlier kernel that is equal, in place of `function`; or that under a name of its own.
  func::FuncOp unique(func::FuncOp function) {
    SmallVector<func::FuncOp> &similar =
        kernels[{function.getFunctionType(), function->getDiscardableAttrDictionary()}];
    for (func::FuncOp other : similar) {
      if (OperationEquivalence::isRegionEquivalentTo(&other.getBody(), &function.getBody(),
                                                     OperationEquivalence::IgnoreLocations)) {
        function.erase();
        return other;
      }
    }
    function.setSymName(
        fmt::format("{}_{}", function->getAttrOfType<StringAttr>(kernelKindAttr).str(), count++));
    return similar.emplace_back(function);
  }

  ModuleOp module;
  DenseMap<std::pair<Type, Attribute>, SmallVector<func::FuncOp>> kernels;
  unsigned count = 0;
};

struct OutlineKernels : HeadracePass<impl::OutlineKernelsBase<OutlineKernels>> {
  void transform() override {
    Outliner outliner(getOperation());
    for (func::FuncOp function : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      GraphBuilder graph(function.front());
      for (hr::FusionOp fusion : collect<hr::FusionOp>(function))
        atNode(fusion, [&] { outliner.outline(fusion, graph); });
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace headrace
