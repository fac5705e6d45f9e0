#include "compiler/backend/cpu/schedule/BandPlan.h"

#include "compiler/backend/cpu/buffers/Buffers.h"
#include "compiler/backend/cpu/fusion/Groups.h"
#include "compiler/backend/cpu/loops/Tiling.h"
#include "compiler/backend/cpu/schedule/CostModel.h"
#include "compiler/ir/Types.h"

namespace headrace {
namespace {

bool divides(const Size &divisor, const Size &size) {
  return divisor != 0 && size.divide(divisor).second == 0;
}

/// The slices and lines that the op's own loops have.
std::pair<Size, Size> naturalLinesOf(Operation *anchor) {
  if (isa<hr::ContractOp>(anchor)) {
    MatmulShape shape = MatmulShape::of(anchor);
    return {shape.batches, shape.rows};
  }
  Sizes shape = shapeOf(anchor->getResult(0));
  return {shape[0], shape[1]};
}

Size bytesIn(const Size &elements, Value tensor) {
  return elements * static_cast<int64_t>(sizeOf(dtypeOf(tensor)));
}

/// A band of many lines has a multiple of this many, which most register tiles divide.
constexpr int64_t tileRows = 12;

template <typename Op>
bool readWindow(Op op, int64_t dilation, BandPlan::Stage &stage) {
  stage.stride = op.getStrides()[0];
  stage.extent = (op.getWindow()[0] - 1) * dilation + 1;
  stage.padding = Size::of(op.getPadding()[0]);
  stage.lines = shapeOf(op)[1];
  return op.getWindow().size() == 2 && stage.padding.isNonNegative();
}

/// Finds the slices and lines that all the stages of a chain can agree on.
class ChainGeometry {
public:
  explicit ChainGeometry(ArrayRef<hr::FusionOp> chain) : chain(chain) {}

  std::optional<BandPlan> run() {
    // The first op with a window says what a line is. Without any, the first matmul does.
    Operation *leader = nullptr;
    for (hr::FusionOp fusion : llvm::reverse(chain))
      if (Operation *anchor = anchorOf(fusion);
          anchor && (!isa<hr::ContractOp>(anchor) || !leader || isa<hr::ContractOp>(leader)))
        leader = anchor;
    if (!leader)
      return std::nullopt;
    std::tie(plan.slices, lines) = naturalLinesOf(leader);
    plan.pixels = pixelsOf(cast<hr::FusionOp>(leader->getParentOp()));
    if (!isa<hr::ContractOp>(leader) && anchorOf(chain.front()) != leader)
      lines = shapeOf(leader->getOperand(0))[1];
    if (!llvm::all_of(chain, [&](hr::FusionOp fusion) { return add(fusion); }))
      return std::nullopt;
    return plan;
  }

private:
  bool add(hr::FusionOp fusion) {
    if (!hr::canRunInBands(fusion.getKind()))
      return false;
    Value input = plan.stages.empty() ? Value() : plan.stages.back().fusion.getResult(0);
    BandPlan::Stage stage{fusion, lines};
    Operation *anchor = anchorOf(fusion);
    bool fits = TypeSwitch<Operation *, bool>(anchor ? anchor : fusion)
                    .Case([&](hr::ContractOp op) { return fitsMatmul(op, fusion == chain.back()); })
                    .Case([&](hr::ConvolveOp op) {
                      return fitsImage(op) && readWindow(op, op.getDilations()[0], stage);
                    })
                    .Case([&](hr::PoolOp op) { return fitsImage(op) && readWindow(op, 1, stage); })
                    .Default([&](Operation *) { return fitsRows(fusion); });
    Size elements = productOf(spaceOf(fusion));
    if (!fits || !divides(plan.slices * stage.lines, elements) ||
        (input && (stage.stride > stage.extent || !feeds(input, fusion))))
      return false;
    stage.lineElements = floorDiv(elements, plan.slices * stage.lines);
    lines = stage.lines;
    plan.stages.push_back(stage);
    return true;
  }

  /// Whether a band of `input` is enough for a band of the fusion: it is the anchor's left operand
  /// and nothing else, or each of its elements is read only for the same element of the result.
  static bool feeds(Value input, hr::FusionOp fusion) {
    Operation *anchor = anchorOf(fusion);
    if (!anchor)
      return readsInStep(fusion, input);
    return allUsersOf(input).size() == 1 && withoutReshapes(anchor->getOperand(0)) == input;
  }

  bool fitsImage(Operation *op) const {
    Sizes image = shapeOf(op->getOperand(0));
    return image[0] == plan.slices && (plan.stages.empty() || image[1] == lines);
  }

  bool fitsMatmul(hr::ContractOp op, bool isLast) const {
    auto [batches, rows] = naturalLinesOf(op);
    MatmulShape shape = MatmulShape::of(op);
    // The order in which a band sees the result's axes.
    Axes order = batchLabelsOf(op);
    llvm::append_range(order, llvm::seq(shape.firstRow, shape.endRow));
    int64_t rank = op.getType().getRank();
    bool readsLines =
        op.getLhsLabels().drop_back() == ArrayRef(order) && op.getLhsLabels().back() == rank;
    return std::ssize(order) == rank - 1 && (plan.stages.empty() || readsLines) &&
           (isLast || llvm::is_sorted(order)) &&
           (batches == 1 ? divides(plan.slices * lines, rows)
                         : batches == plan.slices && divides(lines, rows));
  }

  bool fitsRows(hr::FusionOp fusion) const {
    Sizes shape = spaceOf(fusion);
    if (fusion.getKind() == hr::KernelKind::Elementwise)
      return axesOfLines(shape, plan.slices * lines).has_value();
    ArrayRef<int64_t> axes = firstOpOf<hr::ReduceOp>(fusion).getAxes();
    size_t kept = shape.size() - axes.size();
    bool isWhole = productOf(shapeOf(fusion.getResult(0))) == productOf(shape);
    // A band would take short rows one at a time.
    return !axes.empty() && std::cmp_equal(axes.front(), kept) &&
           !provablyAtMost(productOf(ArrayRef(shape).drop_front(kept)), shortRow) &&
           (isWhole || fusion == chain.back()) &&
           divides(plan.slices * lines, productOf(ArrayRef(shape).take_front(kept)));
  }

  ArrayRef<hr::FusionOp> chain;
  BandPlan plan;
  Size lines; ///< Of the last stage so far.
};

} // namespace

std::optional<BandPlan> BandPlan::choose(ArrayRef<hr::FusionOp> chain, const Target &target) {
  constexpr int64_t fewestLines = 4, mostLines = 256;
  std::optional<BandPlan> geometry = ChainGeometry(chain).run();
  if (!geometry)
    return std::nullopt;
  BandPlan &plan = *geometry;
  // A line of unknown length may be empty.
  auto bytesFor = [&](int64_t count) {
    auto zero = [](const Size::Symbol &) { return std::optional<Size>(0); };
    return plan.bufferBytes(count).substitute(zero).number().value_or(0);
  };
  // Threads share the lines, so there must be several, and a band is no use unless it stays cached.
  const Size &lines = plan.stages.back().lines;
  int64_t all = typicalValueOf(lines, plan.pixels);
  if (plan.slices.number().value_or(1) * all < fewestLines || bytesFor(1) > target.l2Bytes)
    return std::nullopt;

  // The most lines that fit half of the cache, evened out, and then in whole register tiles.
  bool isKnown = lines.number().has_value();
  int64_t count = 1;
  while (count < std::min(isKnown ? all : mostLines, mostLines) &&
         bytesFor(count + 1) <= target.l2Bytes / 2)
    ++count;
  if (isKnown)
    count = llvm::divideCeilSigned(all, llvm::divideCeilSigned(all, count));
  if (count > 2 * tileRows && (count < all || !isKnown))
    count = isKnown ? llvm::alignTo(count, tileRows) : count - count % tileRows;
  plan.setBandLines(count);
  return geometry;
}

BandPlan BandPlan::of(hr::FusionOp bands) {
  SmallVector<hr::FusionOp> chain(bands.getOps<hr::FusionOp>());
  std::optional<BandPlan> plan = ChainGeometry(chain).run();
  if (!plan)
    fail(Fault::Internal, "the stages of a fusion cannot work on bands");
  plan->setBandLines(bands.getBandLinesAttr().getInt());
  return *plan;
}

void BandPlan::setBandLines(int64_t count) {
  for (Stage &stage : llvm::reverse(stages))
    stage.newLines = std::exchange(count, count * stage.stride);
}

Size BandPlan::linesAtOnce(const Target &target) const {
  Size first = bufferBytes(1), further = bufferBytes(2) - first;
  if (first.number())
    return bandLines();
  Size count = 1 + floorDiv(max(target.l2Bytes / 2 - first, 0), max(further, 1));
  return min(max(min(count, 2 * tileRows), floorDiv(count, tileRows) * tileRows), bandLines());
}

Size BandPlan::heldLines(size_t stage, const Size &count) const {
  if (stage + 1 == stages.size())
    return count;
  const Stage &reader = stages[stage + 1];
  return (heldLines(stage + 1, count) - 1) * reader.stride + reader.extent;
}

Size BandPlan::bufferBytes(const Size &count) const {
  Size bytes;
  for (auto [index, stage] : llvm::enumerate(ArrayRef(stages).drop_back()))
    bytes += bytesIn(heldLines(index, count) * stage.lineElements, stage.fusion->getResult(0));
  return bytes;
}

int64_t BandPlan::weightBytes() const {
  int64_t bytes = 0;
  for (const Stage &stage : stages) {
    if (auto op = firstOpOf<hr::ScheduledOp>(stage.fusion)) {
      Value weights = op->getOperand(1);
      Size elements = floorDiv(productOf(shapeOf(weights)), MatmulShape::of(op).batches);
      bytes += typicalValueOf(bytesIn(elements, weights));
    }
  }
  return bytes;
}

int64_t BandPlan::bandCount(const Target &target) const {
  return typicalValueOf(slices * ceilDiv(stages.back().lines, linesAtOnce(target)), pixels);
}

Size pixelsOf(hr::FusionOp group) {
  Operation *anchor = anchorOf(group);
  if (!isa_and_present<hr::ConvolveOp, hr::PoolOp>(anchor))
    return 1;
  Sizes shape = shapeOf(anchor->getResult(0));
  return productOf(ArrayRef(shape).drop_front().drop_back());
}

int64_t typicalValueOf(const Size &size, const Size &pixels) {
  constexpr int64_t inputSide = 224;
  return typicalValueOf(size.substitute([&](const Size::Symbol &symbol) {
    bool isSide = pixels.mentions([&](const Size::Symbol &other) { return other == symbol; });
    return isSide ? std::optional<Size>(inputSide) : std::nullopt;
  }));
}

} // namespace headrace
