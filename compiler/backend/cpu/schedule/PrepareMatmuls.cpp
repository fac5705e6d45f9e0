#include "compiler/backend/cpu/Passes.h"
#include "compiler/backend/cpu/Target.h"
#include "compiler/backend/cpu/schedule/Matmuls.h"
#include "compiler/ir/builder/Array.h"

namespace headrace {

#define GEN_PASS_DEF_PREPAREMATMULS
#include "CpuPasses.h.inc"

namespace {

/// Vectors run along the result's last axis, and the micro-kernel loads them from the right
/// operand.
void putColumnsOnTheRight(hr::ContractOp op) {
  if (llvm::is_contained(op.getRhsLabels(), op.getType().getRank() - 1))
    return;
  DenseI64ArrayAttr lhsLabels = op.getLhsLabelsAttr();
  op.setLhsLabelsAttr(op.getRhsLabelsAttr());
  op.setRhsLabelsAttr(lhsLabels);
  op->setOperands(0, 2, {op.getRhs(), op.getLhs()});
}

/// Repeats each channel once for each of its features, so that a group has one of each.
void expandDepthMultiplier(hr::ConvolveOp op, const Array &input, int64_t features) {
  Sizes shape = input.shape(), repeated = shape;
  repeated.push_back(floorDiv(features, shape.back()));
  shape.back() = features;
  op.getInputMutable().assign(
      reshape(broadcast(input, repeated, axesBelow(input.rank())), shape).value());
  op.setGroups(features);
}

/// Whether the features would leave so many lanes idle that vectors run better along the channels.
bool hasFewFeatures(hr::ConvolveOp op) {
  Sizes filter = shapeOf(op.getFilter());
  int64_t lanes = Target::of(op).lanes(4), features = filter.back().number().value_or(0),
          channels = filter.end()[-2].number().value_or(0),
          taps = productOf(Sizes(op.getWindow())).number().value_or(1);
  if (op.getGroups() != 1 || dtypeOf(op) != DType::Float32 || features == 0 || channels < lanes)
    return false;
  // In multiply-adds for one pixel. A window's sums are stored and loaded before they are reduced.
  constexpr int64_t perReduction = 40;
  int64_t perVector = taps == 1 ? 2 : taps * 3 / 2 + 4,
          vectors = llvm::divideCeilSigned(channels, lanes);
  return features * (vectors * perVector + perReduction) <
         taps * channels / (hr::suitsWinograd(op) ? 2 : 1);
}

/// Each feature as the sum of a depthwise convolution's channels.
Array featureByFeature(hr::ConvolveOp op, const Array &input) {
  Array filter = input.with(op.getFilter());
  Sizes shape = shapeOf(op), weightShape = filter.shape();
  Window window{Axes(op.getWindow()),
                Axes(op.getStrides()),
                Axes(op.getDilations()),
                sizesOf(op.getPadding()),
                Sizes(ArrayRef(shape).drop_front().drop_back()),
                op.getInside()};
  int64_t last = input.rank() - 1, channels = filter.size(-2).number().value_or(0);
  weightShape.end()[-2] = 1;
  weightShape.back() = channels;
  shape.back() = 1;
  bool isPointwise = productOf(Sizes(op.getWindow())) == 1 &&
                     llvm::count(window.before, 0) == last - 1 &&
                     llvm::count(window.strides, 1) == last - 1 &&
                     ArrayRef(shape).drop_back() == ArrayRef(input.shape()).drop_back();
  SmallVector<Array> features;
  for (int64_t feature = 0; feature < filter.size(-1).number(); ++feature) {
    Array weights = reshape(sliceAxis(filter, last, feature, 1), weightShape);
    Array terms = isPointwise ? input * reshape(weights, {channels})
                              : convolve(input, weights, window, channels);
    features.push_back(reshape(reduce(Function::Add, terms, last), shape));
  }
  return concat(features, last);
}

void prepareConvolution(hr::ConvolveOp op, GraphBuilder &builder) {
  constexpr int64_t fewChannels = 8;
  builder.moveTo(op);
  Array input(builder, op.getInput());
  if (isDepthwise(op)) {
    int64_t features = op.getFilter().getType().getShape().back();
    if (std::cmp_not_equal(features, op.getGroups()))
      expandDepthMultiplier(op, input, features);
  } else if (hasFewFeatures(op)) {
    op.replaceAllUsesWith(featureByFeature(op, input).value());
  } else if (!op.getInside() && op.getGroups() == 1 &&
             provablyAtMost(input.size(-1), fewChannels)) {
    // Each row of the window is then contiguous, and takes one loop.
    padExplicitly(op, input.scalar(0));
  }
}

struct PrepareMatmuls : HeadracePass<impl::PrepareMatmulsBase<PrepareMatmuls>> {
  void transform() override {
    GraphBuilder builder(getOperation().front());
    for (hr::ScheduledOp op : compiledMatmulsIn(getOperation())) {
      if (op.getScheduleAttr())
        continue;
      if (auto contraction = dyn_cast<hr::ContractOp>(*op))
        putColumnsOnTheRight(contraction);
      else
        atNode(op, [&] { prepareConvolution(cast<hr::ConvolveOp>(*op), builder); });
    }
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace headrace
