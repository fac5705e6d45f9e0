// The generator of random bits.
//
//   parallel for each run, and each vector of its counters:
//     ten rounds of Philox, unrolled, with one counter in each lane
//     interleave the four words of each lane, and store them
//
// Each 32-bit word is the low half of a 64-bit lane, so that one multiply gives a full product.

#include "compiler/backend/cpu/kernels/Kernel.h"
#include "compiler/backend/cpu/vector/Number.h"
#include "runtime/evaluator/Philox.h"

namespace headrace {
namespace {

Number lower(Number value) { return value & 0xffffffff; }
Number upper(Number value) { return value.op<arith::ShRUIOp>(Value(value), Value(value.like(32))); }

/// The four words of each lane, two to a number.
std::pair<Number, Number> philox(Number key, Number low, Number high) {
  auto product = [](Number word, uint32_t factor) {
    return word.op<arith::MulIOp>(Value(lower(word)), Value(word.like(factor)));
  };
  std::array<Number, 4> words = {low, upper(low), high, upper(high)};
  Number key0 = key, key1 = upper(key);
  for (int round = 0; round < Philox::rounds; ++round) {
    Number a = product(words[0], Philox::multipliers[0]);
    Number b = product(words[2], Philox::multipliers[1]);
    words = {upper(b) ^ words[1] ^ key0, b, upper(a) ^ words[3] ^ key1, a};
    key0 = key0 + Philox::keySteps[0];
    key1 = key1 + Philox::keySteps[1];
  }
  return {lower(words[0]) ^ (words[1] << 32), lower(words[2]) ^ (words[3] << 32)};
}

} // namespace

void generateRandomBits(Kernel &kernel, hr::RandomBitsOp op) {
  LoopBuilder &b = kernel.builder;
  // Two vectors at a time, since each round waits for the products of the last.
  int64_t lanes = 2 * kernel.target.lanes(8);
  auto wide = VectorType::get(lanes, b.getI64Type());
  auto spread = [&](Value scalar) {
    return Number(b, vector::BroadcastOp::create(b, wide, scalar));
  };
  auto read = [&](Value tensor, const Size &position) {
    return spread(memref::LoadOp::create(b, kernel.bufferOf(tensor), b.index(position)));
  };
  Number key = read(op.getKey(), 0);
  Sizes shape = kernel.shape(op);
  Size runs = shape.size() > 2 ? shape[0] : 1, rows = shape.end()[-2];
  Axes interleaved;
  for (int64_t lane = 0; lane < lanes; ++lane)
    interleaved.append({lane, lanes + lane});

  b.parallel({runs, rows}, {1, lanes}, [&](ArrayRef<Size> starts, ArrayRef<Size> extents) {
    Number firstLow = read(op.getCounter(), starts[0] * 2);
    Number firstHigh = read(op.getCounter(), starts[0] * 2 + 1);
    Number offsets = spread(arith::IndexCastOp::create(b, b.getI64Type(), b.index(starts[1]))) +
                     Number(b, b.ramp(lanes, b.getI64Type()));
    Number low = firstLow + offsets;
    Number wraps(b, arith::CmpIOp::create(b, arith::CmpIPredicate::ult, low, offsets));
    auto [first, second] = philox(key, low, firstHigh + wraps.as<arith::ExtUIOp, int64_t>());
    Value words =
        vector::BitCastOp::create(b, VectorType::get(4 * lanes, b.getI32Type()),
                                  vector::ShuffleOp::create(b, first, second, interleaved));
    Value output = kernel.outputOf(op), offset = b.index((starts[0] * rows + starts[1]) * 4);
    auto branch = scf::IfOp::create(b, b.isInside(lanes - 1, extents[1]), /*withElseRegion=*/true);
    b.setInsertionPointToStart(branch.thenBlock());
    vector::StoreOp::create(b, words, output, offset);
    b.setInsertionPointToStart(branch.elseBlock());
    vector::MaskedStoreOp::create(b, output, offset, b.maskOfFirst(4 * lanes, extents[1] * 4),
                                  words);
  });
  kernel.elements = productOf(shapeOf(op));
}

} // namespace headrace
