#include "compiler/backend/cpu/Passes.h"
#include "compiler/backend/cpu/schedule/CostModel.h"
#include "compiler/backend/cpu/schedule/Matmuls.h"
#include "compiler/backend/cpu/schedule/NarrowWeights.h"
#include "compiler/backend/cpu/schedule/WinogradPlan.h"

namespace headrace {

#define GEN_PASS_DEF_SELECTSCHEDULES
#include "CpuPasses.h.inc"

namespace {

hr::ScheduleAttr scheduleWith(Operation *op, hr::Algorithm algorithm, hr::TileAttr tile = {},
                              hr::BlocksAttr blocks = {}, int64_t patch = 0,
                              hr::Packing packing = hr::Packing::Never) {
  return hr::ScheduleAttr::get(op->getContext(), algorithm, getElementTypeOrSelf(op->getOperand(0)),
                               getElementTypeOrSelf(op->getResult(0)), patch, packing, tile, blocks,
                               /*weights=*/nullptr);
}

hr::BlocksAttr blocksOf(MLIRContext *context, int64_t rows, int64_t channels) {
  return hr::BlocksAttr::get(context, rows, channels, /*run=*/0, /*runs=*/0, /*chain=*/0,
                             hr::Prefetching::Nothing);
}

hr::Packing packingFor(hr::ContractOp op) {
  if (hr::isKnown(op.getRhs()))
    return hr::Packing::AtLoad;
  // With few rows, as in a step of a recurrent layer, packing takes longer than multiplying.
  bool hasKnownColumns = shapeOf(op).back().number().has_value();
  return hasKnownColumns && outermostInvariantLoop(op) ? hr::Packing::BeforeLoop
                                                       : hr::Packing::InKernel;
}

/// Whether each packed element would be used once, as in a decoder's attention to its cache.
bool wouldPackForOneRow(hr::ContractOp op) {
  return MatmulShape::of(op).rows == 1 && isIn(dtypeOf(op.getLhs()), Floats) &&
         packingFor(op) == hr::Packing::InKernel;
}

/// The narrowest form in which a kernel can read the op's weights, or null if they stay as they
/// are.
hr::EncodingAttr encodingFor(hr::ScheduledOp op, const Target &target, GraphBuilder &builder) {
  MLIRContext *context = op.getContext();
  auto products = static_cast<int64_t>(isNarrowed(op) ? 4 / sizeOf(dtypeOf(op->getOperand(0))) : 0);
  auto encode = [&](Type element, int64_t group = 0, bool hasOffsets = false) {
    bool needsSmallPairs = products == 4 && target.dots().ofBytes.empty();
    return hr::EncodingAttr::get(context, element, products, needsSmallPairs, group, hasOffsets);
  };
  if (dtypeOf(op->getResult(0)) != DType::Float32)
    return products == 0 ? nullptr : encode(IntegerType::get(context, 8));

  builder.moveTo(op);
  std::optional<NarrowWeights> weights = NarrowWeights::asMatricesOf(op, builder);
  if (!weights)
    return nullptr;
  bool isScaled = weights->scales || weights->offsets;
  if (int64_t group = weights->groupFor(op); group != 0 && (isScaled || weights->fitsNibbles))
    return encode(IntegerType::get(context, weights->fitsNibbles ? 4 : 8), group,
                  weights->offsets.has_value());
  return isScaled ? nullptr : encode(typeOf(weights->codes.dtype(), context));
}

hr::ScheduleAttr selectSchedule(hr::ContractOp op, const Target &target, GraphBuilder &builder) {
  if (!suitsRegisterTiles(op) || wouldPackForOneRow(op))
    return scheduleWith(op, hr::Algorithm::Reduction);
  return scheduleDirect(op, packingFor(op), target, encodingFor(op, target, builder));
}

hr::ScheduleAttr selectSchedule(hr::ConvolveOp op, int64_t patch, const Target &target,
                                GraphBuilder &builder) {
  MLIRContext *context = op.getContext();
  if (hasDepthwiseKernel(op)) {
    WindowTiling tiling = WindowTiling::choose(op, op.getWindow(), target);
    return scheduleWith(op, hr::Algorithm::Depthwise, tiling.tile.toAttr(context),
                        blocksOf(context, /*rows=*/0, tiling.blockChannels));
  }
  if (!hr::isKnown(op.getFilter()))
    return scheduleDirect(op, hr::Packing::InKernel, target);
  // Winograd's transformed weights would be float32, and several times as many.
  if (hr::EncodingAttr encoding = encodingFor(op, target, builder))
    return scheduleDirect(op, hr::Packing::AtLoad, target, encoding);
  if (std::optional<WinogradPlan> plan = WinogradPlan::choose(op, patch, target))
    return scheduleWith(op, hr::Algorithm::Winograd, plan->tile.toAttr(context),
                        blocksOf(context, plan->blockPatches, /*channels=*/0), plan->side,
                        hr::Packing::AtLoad);
  return scheduleDirect(op, hr::Packing::AtLoad, target);
}

struct SelectSchedules : HeadracePass<impl::SelectSchedulesBase<SelectSchedules>> {
  using HeadracePass::HeadracePass;

  void transform() override {
    Target target = Target::of(getOperation());
    // A filter may serve images of several sizes. The largest has the largest patch, and most work.
    DenseMap<Value, int64_t> patches;
    for (hr::ConvolveOp op : collect<hr::ConvolveOp>(getOperation())) {
      int64_t &patch = patches[op.getFilter()];
      patch = std::max(patch, WinogradPlan::chooseSide(op, {batchVaries, imagesVary}, target));
    }
    GraphBuilder builder(getOperation().front());
    for (hr::ScheduledOp op : compiledMatmulsIn(getOperation())) {
      if (op.getScheduleAttr())
        continue;
      auto contraction = dyn_cast<hr::ContractOp>(*op);
      op.setScheduleAttr(contraction
                             ? selectSchedule(contraction, target, builder)
                             : selectSchedule(cast<hr::ConvolveOp>(*op),
                                              patches.lookup(op->getOperand(1)), target, builder));
    }
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace headrace
