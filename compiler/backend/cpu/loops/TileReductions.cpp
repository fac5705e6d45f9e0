#include "compiler/backend/cpu/BlockedSums.h"
#include "compiler/backend/cpu/Passes.h"
#include "compiler/backend/cpu/loops/Tiling.h"

namespace headrace {

#define GEN_PASS_DEF_TILEREDUCTIONS
#include "CpuPasses.h.inc"

namespace {

constexpr auto parallel = utils::IteratorType::parallel, reduction = utils::IteratorType::reduction;

/// How many tiles a float32 sum adds up before it moves to its float64 total. These are few, since
/// `split-reductions` may chain two reductions, whose errors then add.
constexpr int64_t tilesPerRowBlock = 64, tilesPerColumnBlock = 32;
/// How many tiles of short rows go through the passes together.
constexpr int64_t flatTilesPerBlock = 16;

/// Whether the output is the same for every iteration of the last loop.
bool isAccumulator(const View &output) { return output.strides.back() == 0; }

bool isSum(linalg::GenericOp op, size_t output) {
  return isa_and_present<arith::AddFOp>(combinerOf(op, output));
}

/// Whether the load's address steps by one along loop `dim`, as that of a gathered row does.
bool isContiguousAlong(memref::LoadOp load, uint64_t dim) {
  Size offset = Size::of(load.getIndices()[0]);
  return llvm::any_of(load->getBlock()->getOps<linalg::IndexOp>(), [&](linalg::IndexOp index) {
    return index.getDim() == dim && offset.coefficientOf(index) == Size(1);
  });
}

/// Whether vectors should run across results, as that is the way the input lies in memory.
bool runsAcrossResults(ArrayRef<linalg::GenericOp> ops, int64_t kept) {
  int64_t votes = 0;
  for (linalg::GenericOp op : ops) {
    Nest nest = Nest::of(op);
    if (nest.rank() == kept)
      continue;
    if (kept == 0 || !llvm::all_of(nest.outputs, isAccumulator))
      return false;
    for (const View &input : nest.inputs)
      if (input.strides[kept - 1] != 0 && input.strides.back() != 0)
        votes += (input.strides[kept - 1] == 1) - (input.strides.back() == 1);
    for (memref::LoadOp load : op.getOps<memref::LoadOp>())
      votes += isContiguousAlong(load, kept - 1) - isContiguousAlong(load, nest.rank() - 1);
  }
  return votes > 0;
}

class ReductionTiler {
public:
  ReductionTiler(const TileReductionsOptions &options, ArrayRef<linalg::GenericOp> ops,
                 linalg::GenericOp first)
      : options(options), ops(ops), builder(ops.back()), first(first),
        kept(first.getNumParallelLoops()) {}

  void run() {
    Sizes results = Nest::of(first).sizes;
    results.truncate(kept);
    Axes blocks(kept, 1);
    if (runsAcrossResults(ops, kept)) {
      blocks.back() = columnBlockOf(results.back());
      builder.parallel(results, blocks, [&](ArrayRef<Size> starts, ArrayRef<Size> extents) {
        for (linalg::GenericOp op : ops)
          tileColumns(op, starts, extents.back(), blocks.back());
      });
    } else if (kept > 0 && llvm::all_of(ops, [&](auto op) { return suitsFlatTiles(op); })) {
      blocks.back() = flatTilesPerBlock * lanesFor(first);
      builder.parallel(results, blocks, [&](ArrayRef<Size> starts, ArrayRef<Size> extents) {
        for (linalg::GenericOp op : ops)
          tileShortRows(op, starts, extents.back());
      });
    } else if (kept > 0) {
      blocks.back() = rowsAtOnce();
      builder.parallel(results, blocks, [&](ArrayRef<Size> starts, ArrayRef<Size> extents) {
        for (linalg::GenericOp op : ops)
          builder.loop(0, extents.back(), 1, [&](const Size &offset) {
            Sizes row(starts);
            row.back() += offset;
            tileRow(op, row);
          });
      });
    } else {
      for (linalg::GenericOp op : ops) {
        builder.setInsertionPoint(op);
        tileRow(op, {});
      }
    }
    for (linalg::GenericOp op : ops)
      op.erase();
  }

private:
  /// Within a row, each pass needs the result of the one before, so the CPU would stall between
  /// them. Each pass therefore does several independent rows, as many as stay in the L1 cache.
  int64_t rowsAtOnce() const {
    constexpr int64_t elements = 2048, mostRows = 8;
    Sizes sizes = Nest::of(first).sizes;
    std::optional<int64_t> length = productOf(ArrayRef(sizes).drop_front(kept)).number();
    auto isOverInput = [&](linalg::GenericOp op) { return op.getNumLoops() > kept; };
    if (!length || *length == 0 || llvm::count_if(ops, isOverInput) < 2)
      return 1;
    int64_t rows = std::min(elements / *length, sizes[kept - 1].number().value_or(mostRows));
    return std::clamp<int64_t>(rows, 1, mostRows);
  }

  bool suitsFlatTiles(linalg::GenericOp op) const {
    return op.getNumLoops() == kept || (op.getNumLoops() == kept + 1 && hasFlatTiles(op));
  }

  /// A tile has a row for each lane, and so fills one vector of results.
  void tileShortRows(linalg::GenericOp op, ArrayRef<Size> starts, const Size &rows) {
    Nest nest = Nest::of(op);
    if (nest.rank() == kept)
      return void(builder.clonePart(op, nest.part(starts, kept - 1, rows)));
    builder.tileLoop(rows, lanesFor(op), [&](const Size &top, const Size &count) {
      Sizes origin(starts);
      origin.back() += top;
      origin.push_back(0);
      createTile(builder, op, nest.part(origin, {kept - 1, kept}, {count, nest.sizes.back()}));
    });
  }

  int64_t columnStep() const {
    return options.tileSizes2d.empty() ? stepFor(first) : options.tileSizes2d[1];
  }

  /// The width of a block of columns: enough to read long runs of each row, and little enough that
  /// each thread gets a few blocks.
  int64_t columnBlockOf(const Size &columns) const {
    constexpr int64_t usual = 256, widest = 512;
    int64_t wanted = columns.number() ? std::min(columns.number().value_or(0) / 4, widest) : usual;
    return llvm::alignTo(std::max<int64_t>(wanted, 1), columnStep());
  }

  /// Reduces a block of columns. A tile has a few rows, so each result is loaded and stored less
  /// often.
  void tileColumns(linalg::GenericOp op, ArrayRef<Size> starts, const Size &width, int64_t widest) {
    Nest nest = Nest::of(op);
    int64_t column = kept - 1, row = nest.rank() - 1;
    if (nest.rank() == kept)
      return void(builder.clonePart(op, nest.part(starts, column, width)));
    int64_t height = options.tileSizes2d.empty() ? 4 : options.tileSizes2d[0];
    BlockedSums sums(builder, tilesPerResult(nest, height), tilesPerColumnBlock);
    for (auto [index, output] : llvm::enumerate(nest.outputs))
      if (isSum(op, index))
        sums.include({output.buffer,
                      output.offset + dot(starts, ArrayRef(output.strides).take_front(kept)),
                      {output.strides[column]}},
                     width, widest);
    builder.loops(ArrayRef(nest.sizes).drop_front(kept).drop_back(), [&](ArrayRef<Size> outer) {
      builder.tileLoop(nest.sizes[row], height, [&](const Size &top, const Size &rows) {
        sums.beforeAdding(1);
        builder.tileLoop(width, columnStep(), [&](const Size &left, const Size &columns) {
          Sizes origin(starts);
          llvm::append_range(origin, outer);
          origin[column] += left;
          origin.push_back(top);
          createTile(builder, op, nest.part(origin, {row, column}, {rows, columns}));
        });
      });
    });
    sums.finish();
  }

  /// How many tiles add to each result, if they take `step` of the last loop.
  Size tilesPerResult(const Nest &nest, int64_t step) const {
    return productOf(ArrayRef(nest.sizes).drop_front(kept).drop_back()) *
           ceilDiv(nest.sizes.back(), step);
  }

  /// Each lane keeps a partial result of its own, and those are combined at the end of the row.
  void tileRow(linalg::GenericOp op, ArrayRef<Size> row) {
    Nest whole = Nest::of(op);
    Sizes origin(row);
    origin.resize(whole.rank());
    if (op.getNumReductionLoops() == 0) {
      Axes dims(ArrayRef(axesBelow(whole.rank())).drop_front(kept));
      return void(builder.clonePart(op, whole.part(origin, dims, pick(whole.sizes, dims))));
    }

    int64_t last = whole.rank() - 1, lanes = options.vectorSize ? options.vectorSize : lanesFor(op);
    int64_t step = options.tileSize1d ? options.tileSize1d : stepFor(op);
    step = llvm::alignTo(std::clamp<int64_t>(whole.sizes[last].number().value_or(step), 1, step),
                         lanes);
    SmallVector<Value> partials(whole.outputs.size());
    BlockedSums sums(builder, tilesPerResult(whole, step), tilesPerRowBlock);
    for (auto [index, partial] : llvm::enumerate(partials)) {
      if (combinerOf(op, index))
        partial = createPartials(combinerOf(op, index), step);
      if (isSum(op, index))
        sums.include({partial, 0, {1}}, step, step);
    }

    SmallVector<View> fetched = viewsToFetchDuring(op);
    builder.loops(ArrayRef(whole.sizes).drop_front(kept).drop_back(), [&](ArrayRef<Size> outer) {
      builder.tileLoop(whole.sizes[last], step, [&](const Size &start, const Size &count) {
        sums.beforeAdding(1);
        Sizes position(row);
        llvm::append_range(position, outer);
        position.push_back(start);
        for (const View &view : fetched)
          builder.prefetch(view.buffer, view.offset + dot(position, view.strides), step);
        Nest tile = whole.part(position, last, count);
        tile.iterators = {parallel};
        for (auto [output, partial] : llvm::zip(tile.outputs, partials))
          output = partial ? View{partial, 0, {1}} : output;
        createTile(builder, op, tile);
      });
    });
    sums.finish();
    for (auto [index, output] : llvm::enumerate(whole.outputs))
      if (partials[index])
        combinePartials(combinerOf(op, index), {partials[index], 0, {lanes, 1}},
                        {step / lanes, lanes},
                        {output.buffer, output.offset + dot(origin, output.strides), {0, 0}});
  }

  /// A pass with much arithmetic leaves memory idle, and the other passes wait for memory. So the
  /// former prefetches what the latter will read and write in the next rows.
  SmallVector<View> viewsToFetchDuring(linalg::GenericOp op) const {
    // A longer row would be evicted from the L2 cache again before it is used.
    constexpr int64_t cachedElements = 1 << 15;
    Sizes sizes = Nest::of(op).sizes;
    SmallVector<View> views;
    if (kept == 0 || !hasLongBody(op) || provablyAtMost(productOf(sizes), cachedElements) ||
        !provablyAtMost(productOf(ArrayRef(sizes).drop_front(kept)), cachedElements))
      return views;
    int64_t rowsAhead = rowsAtOnce();
    for (linalg::GenericOp other : ops) {
      Nest nest = Nest::of(other);
      if (other == op || nest.sizes != sizes)
        continue;
      for (View view : nest.views()) {
        if (!isa_and_present<BlockArgument>(view.buffer) || view.strides.back() != 1 ||
            view.strides[kept - 1] == 0)
          continue;
        view.offset += view.strides[kept - 1] * rowsAhead;
        if (!llvm::is_contained(views, view))
          views.push_back(view);
      }
    }
    return views;
  }

  Value createPartials(Operation *combiner, int64_t count) {
    std::optional<TypedAttr> identity = arith::getNeutralElement(combiner);
    if (!identity)
      fail(Fault::Internal, "cannot reduce with '{}'", combiner->getName().getStringRef().str());
    Value partials = builder.allocate(identity->getType(), count);
    builder.fill(arith::ConstantOp::create(builder, *identity), {partials, 0, {1}}, Size(count))
        ->setAttr(tileAttr, builder.getUnitAttr());
    return partials;
  }

  void combinePartials(Operation *combiner, const View &partials, ArrayRef<Size> sizes,
                       const View &result) {
    Type type = combiner->getResult(0).getType();
    auto body = std::make_unique<Block>();
    body->addArguments({type, type}, {builder.getLoc(), builder.getLoc()});
    OpBuilder inner(builder.getContext());
    inner.setInsertionPointToEnd(body.get());
    Operation *combined = inner.clone(*combiner);
    combined->setOperands(body->getArguments());
    linalg::YieldOp::create(inner, builder.getLoc(), combined->getResults());
    builder.generic({Sizes(sizes), {reduction, reduction}, {partials}, {result}}, std::move(body))
        ->setAttr(tileAttr, builder.getUnitAttr());
  }

  const TileReductionsOptions &options;
  ArrayRef<linalg::GenericOp> ops;
  LoopBuilder builder;
  linalg::GenericOp first;
  int64_t kept; ///< How many loops run over the results. They come first, in every op.
};

struct TileReductions : HeadracePass<impl::TileReductionsBase<TileReductions>> {
  using HeadracePass::HeadracePass;

  void transform() override {
    TileReductionsOptions options{vectorSize, tileSize1d, {tileSizes2d.begin(), tileSizes2d.end()}};
    if (vectorSize < 0 || tileSize1d < 0 ||
        (!tileSizes2d.empty() && (tileSizes2d.size() != 2 || *llvm::min_element(tileSizes2d) < 1)))
      fail(Fault::Input, "tile sizes must be positive, and tile-sizes-2d takes two");
    // In a kernel of bands, the passes over one row are in a loop.
    SetVector<Block *> blocks;
    auto isUntiled = [](linalg::GenericOp op) {
      return op.getNumReductionLoops() > 0 && !op->hasAttr(tileAttr);
    };
    for (linalg::GenericOp op : collect<linalg::GenericOp>(getOperation()))
      if (isUntiled(op))
        blocks.insert(op->getBlock());
    for (Block *block : blocks) {
      SmallVector<linalg::GenericOp> ops(block->getOps<linalg::GenericOp>());
      ReductionTiler(options, ops, *llvm::find_if(ops, isUntiled)).run();
    }
    if (!blocks.empty())
      eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace headrace
