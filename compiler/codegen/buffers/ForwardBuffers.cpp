#include "compiler/codegen/Nest.h"
#include "compiler/codegen/buffers/Buffers.h"

namespace headrace {

#define GEN_PASS_DEF_FORWARDBUFFERS
#include "Passes.h.inc"

namespace {

/// The one linalg op through which a kernel touches `buffer`, by one view; or null.
linalg::GenericOp onlyUserOf(Value buffer) {
  if (!buffer.hasOneUse())
    return nullptr;
  Operation *user = *buffer.user_begin();
  if (isa<memref::ReinterpretCastOp>(user) && user->hasOneUse())
    user = *user->user_begin();
  return dyn_cast<linalg::GenericOp>(user);
}

/// Whether the kernel reads each element of `input` only to compute that element of `output`.
bool canOverwrite(Value input, Value output) {
  linalg::GenericOp op = onlyUserOf(input);
  if (!op || op != onlyUserOf(output) || op.getNumReductionLoops() > 0)
    return false;
  Nest nest = Nest::of(op);
  View read = *llvm::find_if(nest.views(), [&](const View &view) { return view.buffer == input; });
  read.buffer = output;
  return llvm::is_contained(nest.outputs, read);
}

bool isDefinedBefore(Value value, Operation *op) {
  return value.getDefiningOp()->isBeforeInBlock(op);
}

void forward(hr::LaunchOp launch, func::FuncOp kernel) {
  auto buffers = [&] { return llvm::concat<Value>(launch.getInputs(), launch.getOutputs()); };
  for (size_t out = 0; out < launch.getOutputs().size(); ++out) {
    Value output = launch.getOutputs()[out];
    for (auto [in, input] : llvm::enumerate(launch.getInputs())) {
      memref::AllocOp allocation = allocatedFor(output, launch);
      memref::DeallocOp death = freedAfter(input, launch);
      auto aliases = [&](Value other) { return rootOf(other) == rootOf(input); };
      if (!allocation || !death || !isDefinedBefore(input, allocation) ||
          llvm::count_if(buffers(), aliases) > 1 ||
          getElementTypeOrSelf(input) != getElementTypeOrSelf(output) ||
          productOf(shapeOf(input)) != productOf(shapeOf(output)) ||
          !canOverwrite(kernel.getArgument(in),
                        kernel.getArgument(launch.getInputs().size() + out)))
        continue;
      OpBuilder builder(allocation);
      Value view = hr::ViewOp::create(builder, launch.getLoc(), output.getType(), input,
                                      allocation.getDynamicSizes());
      output.replaceAllUsesWith(view);
      allocation.erase();
      death.erase();
      break;
    }
  }
}

struct ForwardBuffers : HeadracePass<impl::ForwardBuffersBase<ForwardBuffers>> {
  void transform() override {
    SymbolTable symbols(getOperation());
    for (hr::LaunchOp launch : collect<hr::LaunchOp>(getOperation()))
      if (auto kernel = symbols.lookup<func::FuncOp>(launch.getKernel());
          kernel && launch.getResults().empty())
        forward(launch, kernel);
  }
};

} // namespace
} // namespace headrace
