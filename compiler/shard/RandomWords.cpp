#include "compiler/shard/RandomWords.h"

namespace headrace {
namespace {

constexpr int64_t wordsInRow = 4;

/// The counters, as [runs..., 2], of the rows that hold the words at `starts`.
Array countersAt(const Array &counter, const Array &starts) {
  auto half = [&](int64_t which) { return reshape(sliceAxis(counter, 0, which, 1), {}); };
  Array rows = reshape(apply(Function::ShiftRight, {starts, 2}), joined({starts.shape(), Size(1)}));
  Array low = half(0) + rows;
  return concat({low, half(1) + convert(low < rows, DType::UInt64)}, starts.rank());
}

} // namespace

std::optional<RandomWords> RandomWords::of(Value tensor) {
  if (auto slice = tensor.getDefiningOp<hr::SliceOp>();
      slice && slice.getStrides() == ArrayRef<int64_t>(1) && Size::of(slice.getStarts()[0]) == 0)
    tensor = slice.getInput();
  auto flat = tensor.getDefiningOp<hr::ReshapeOp>();
  if (!flat || flat.getType().getRank() != 1 || hr::isKnown(flat))
    return std::nullopt;
  auto bits = flat.getInput().getDefiningOp<hr::RandomBitsOp>();
  return bits && bits.getType().getRank() == 2 ? std::optional(RandomWords{bits}) : std::nullopt;
}

std::optional<Array> RandomWords::draw(Device &device, const Array &key, const Array &counter,
                                       const Size &count, int32_t split) {
  GraphBuilder &builder = key.builder();
  // A run is the block of the last part that has an axis, with all that lies inside that.
  Parts outer = device.splits.partsOf(split, count);
  Size inner = outer.back().axis < 0 ? outer.pop_back_val().size : 1;
  Part last = outer.pop_back_val();
  if (!outer.empty() && device.splits.isPortable)
    return std::nullopt;
  Size length = device.blockOf(last) * inner, stride = last.size * inner;
  Array starts = sizeScalar(builder, DType::UInt64, device.coordinate(last.axis) * length);
  if (!outer.empty())
    starts = starts + convert(device.positionsIn(outer, DType::Int64), DType::UInt64) *
                          sizeScalar(builder, DType::UInt64, stride);

  bool isAligned =
      length.isMultipleOf(wordsInRow) && (outer.empty() || stride.isMultipleOf(wordsInRow));
  Size rows = ceilDiv(length + (isAligned ? 0 : wordsInRow - 1), wordsInRow);
  Array counters = countersAt(counter, starts);
  Array bits = key.with(builder.create<hr::RandomBitsOp>(
      DType::UInt32, joined({starts.shape(), rows, Size(wordsInRow)}), key.value(),
      counters.value()));
  bits = reshape(bits, joined({starts.shape(), rows * wordsInRow}));
  Array words = sliceAxis(bits, starts.rank(), 0, length);
  if (!isAligned) {
    Array shifts = convert(starts & starts.scalar(wordsInRow - 1), DType::Int32);
    shifts = reshape(shifts, joined({starts.shape(), Size(1)}));
    for (int64_t shift = 1; shift < wordsInRow; ++shift)
      words = select(equal(shifts, static_cast<double>(shift)),
                     sliceAxis(bits, starts.rank(), shift, length), words);
  }
  return reshape(words, words.elementCount());
}

} // namespace headrace
