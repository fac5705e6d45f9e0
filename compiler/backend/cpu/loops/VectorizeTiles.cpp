#include "compiler/backend/cpu/Passes.h"
#include "compiler/backend/cpu/loops/Lanes.h"
#include "compiler/backend/cpu/loops/Tiling.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

namespace headrace {

#define GEN_PASS_DEF_VECTORIZETILES
#include "CpuPasses.h.inc"

namespace {

/// Transposes a square of vectors by swapping ever smaller blocks across its diagonal.
void transposeSquare(LoopBuilder &builder, MutableArrayRef<Value> rows) {
  int64_t size = std::ssize(rows);
  for (int64_t block = size / 2; block > 0; block /= 2) {
    Axes low, high;
    for (int64_t lane = 0; lane < size; ++lane) {
      low.push_back(lane & block ? size + lane - block : lane);
      high.push_back(lane & block ? size + lane : lane + block);
    }
    for (int64_t row = 0; row < size; ++row) {
      if (row & block)
        continue;
      Value a = rows[row], b = rows[row + block];
      rows[row] = vector::ShuffleOp::create(builder, a, b, low);
      rows[row + block] = vector::ShuffleOp::create(builder, a, b, high);
    }
  }
}

class TileVectorizer {
public:
  explicit TileVectorizer(linalg::LinalgOp op)
      : op(op), nest(Nest::of(op)), builder(op), lanes(lanesFor(op)),
        rows(nest.rank() == 2 ? nest.sizes[0] : 1),
        columns(nest.rank() > 0 ? nest.sizes.back() : 1),
        yielded(op.getBlock()->getTerminator()->getOperands()) {}

  void run() {
    if (nest.rank() == 2 && hasFlatTiles(op)) {
      int64_t together = std::max<int64_t>(rows.number().value_or(1), 1);
      return builder.loop(0, rows, together, [&](const Size &row) { computeFlat(row, together); });
    }
    bool reducesLanes = nest.rank() > 0 && nest.reduces(nest.rank() - 1);
    if (nest.rank() > 2 || (reducesLanes && !(rows.number() && columns.number())))
      fail(Fault::Internal,
           "a tile has more than two loops, or reduces across an unknown number of lanes");
    if (reducesLanes)
      return reduceChunk({0, columns.number().value_or(1), columns}, /*acrossLanes=*/true);
    if (nest.rank() == 2 && nest.reduces(0) && rows.number() > 1)
      return forEachChunk([&](const Chunk &chunk) { reduceChunk(chunk, /*acrossLanes=*/false); });

    for (View &input : nest.inputs)
      if (isNearlySquare() && input.strides[0] == 1 && input.strides[1] != 0 &&
          input.strides[1] != 1)
        input = transposed(input);
    builder.loop(0, rows, 1, [&](const Size &row) {
      forEachChunk([&](const Chunk &chunk) { computeChunk(row, chunk); });
    });
  }

private:
  bool isNearlySquare() const {
    auto fits = [&](const Size &side) {
      return side.number() > std::max<int64_t>(lanes / 4, 1) && side.number() <= lanes;
    };
    return fits(rows) && fits(columns);
  }

  /// A vector may be wider than the CPU's. LLVM splits it, and interleaves the parts' instructions.
  void forEachChunk(function_ref<void(const Chunk &)> visit) {
    std::optional<int64_t> count = columns.number();
    if (!count)
      return builder.loop(0, columns, lanes,
                          [&](const Size &start) { visit({start, lanes, columns - start}); });
    for (int64_t start = 0; start < *count;) {
      int64_t left = *count - start;
      int64_t width =
          left < lanes ? static_cast<int64_t>(llvm::PowerOf2Ceil(left)) : left - left % lanes;
      visit({start, width, std::min(width, *count - start)});
      start += width;
    }
  }

  void computeChunk(const Size &row, const Chunk &chunk) {
    Lanes values(builder, op, nest, row, chunk);
    values.check();
    SmallVector<Value> results =
        llvm::map_to_vector(yielded, [&](Value value) { return values.vectorOf(value); });
    for (auto [output, result] : llvm::zip(nest.outputs, results))
      values.store(output, result);
  }

  /// Computes `count` whole rows in one vector. An output that reduces them combines its columns.
  void computeFlat(const Size &row, int64_t count) {
    int64_t length = columns.number().value_or(1), width = count * length;
    Lanes values(builder, op, nest, row, {0, width, width, length});
    SmallVector<Value> results;
    for (auto [index, output] : llvm::enumerate(nest.outputs))
      results.push_back(values.vectorOf(output.strides[1] == 0 ? termOf(index) : yielded[index]));
    for (auto [index, output] : llvm::enumerate(nest.outputs)) {
      Value result = results[index], at = builder.index(output.offset + row * output.strides[0]);
      if (output.strides[1] == 0) {
        auto type = VectorType::get(count, yielded[index].getType());
        result = vector::LoadOp::create(builder, type, output.buffer, at);
        for (int64_t column = 0; column < length; ++column) {
          Value terms = vector::ShuffleOp::create(builder, results[index], results[index],
                                                  everyNth(column, length, count));
          Operation *combined = builder.clone(*combinerOf(op, index));
          combined->setOperands({terms, result});
          result = combined->getResult(0);
          result.setType(type);
        }
      }
      vector::StoreOp::create(builder, result, output.buffer, at);
    }
  }

  /// Stacks each output's terms from all rows, and reduces the stack.
  void reduceChunk(const Chunk &chunk, bool acrossLanes) {
    int64_t count = rows.number().value_or(1);
    SmallVector<Value> stacks;
    for (Value value : yielded)
      stacks.push_back(arith::ConstantOp::create(
          builder, builder.getZeroAttr(VectorType::get({count, chunk.width}, value.getType()))));
    for (int64_t row = 0; row < count; ++row) {
      Lanes values(builder, op, nest, row, chunk);
      values.check();
      for (auto [index, stack] : llvm::enumerate(stacks)) {
        Value term = values.vectorOf(termOf(index));
        stack = chunk.width == 1
                    ? vector::InsertOp::create(builder, term, stack, ArrayRef<int64_t>{row, 0})
                    : vector::InsertOp::create(builder, term, stack, row);
      }
    }

    Lanes results(builder, op, nest, 0, chunk);
    SmallVector<bool> isReduced = {true, acrossLanes || chunk.width == 1};
    for (auto [index, output] : llvm::enumerate(nest.outputs)) {
      Operation *combiner = combinerOf(op, index);
      auto total = vector::MultiDimReductionOp::create(
          builder, stacks[index], results.load(output), isReduced,
          linalg::getCombinerOpKind(combiner).value_or(vector::CombiningKind::ADD));
      if (combiner->hasAttr(losesNanAttr))
        total->setAttr(losesNanAttr, builder.getUnitAttr());
      results.store(output, total);
    }
  }

  Value termOf(size_t output) {
    Operation *combiner = combinerOf(op, output);
    if (!combiner || !linalg::getCombinerOpKind(combiner))
      fail(Fault::Internal, "a tile's reduction has no combiner");
    return combiner->getOperand(combiner->getOperand(0) == op.getRegionOutputArgs()[output] ? 1
                                                                                            : 0);
  }

  /// Copies the tile of `input` to the stack, with its rows contiguous.
  View transposed(const View &input) {
    Type element = getElementTypeOrSelf(input.buffer);
    auto type = VectorType::get(lanes, element);
    Value zeros = arith::ConstantOp::create(builder, builder.getZeroAttr(type));
    Value mask = rows == lanes ? Value() : builder.maskOfFirst(lanes, rows);
    SmallVector<Value> vectors(lanes, zeros);
    Size start = builder.hoist(input.offset);
    for (int64_t column = 0; column < columns.number(); ++column) {
      Size offset = start + input.strides[1] * column;
      Value at = builder.index(offset);
      vectors[column] =
          mask ? vector::MaskedLoadOp::create(builder, type, input.buffer, at, mask, zeros)
                     .getResult()
               : vector::LoadOp::create(builder, type, input.buffer, at).getResult();
      // The CPU's own prefetchers cannot follow so many rows.
      if (!provablyAtMost(input.strides[1], 8 * lanes))
        builder.prefetch(input.buffer, offset + 2 * lanes, 1);
    }
    transposeSquare(builder, vectors);

    LoopBuilder entry(&op->getParentOfType<func::FuncOp>().front().front());
    Value square = memref::AllocaOp::create(entry, MemRefType::get(lanes * lanes, element),
                                            entry.getI64IntegerAttr(bufferAlignment));
    for (int64_t row = 0; row < lanes; ++row)
      vector::StoreOp::create(builder, vectors[row], square, builder.index(row * lanes));
    return {square, 0, {lanes, 1}};
  }

  linalg::LinalgOp op;
  Nest nest;
  LoopBuilder builder;
  int64_t lanes;
  Size rows, columns;
  ValueRange yielded;
};

struct VectorizeTiles : HeadracePass<impl::VectorizeTilesBase<VectorizeTiles>> {
  void transform() override {
    for (linalg::LinalgOp op : collect<linalg::LinalgOp>(getOperation())) {
      if (!op->hasAttr(tileAttr))
        continue;
      TileVectorizer(op).run();
      op->erase();
    }
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace headrace
