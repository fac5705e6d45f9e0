// The generator of attention, which holds the scores of only one block of keys and one *panel*, as
// many queries as a register tile is wide. Both matmuls are transposed, so that vectors run along
// the queries. A softmax then needs no arithmetic across lanes, and no key has to be transposed.
//
//   for each block of queries in this task's share: pack them as panels
//     for each sweep:
//       for each block of keys: copy its keys and values
//         for each panel:
//           scores[keys, queries] = keys . panel, and then the logits in their place
//           the weights in their place, as the sweep has them
//           sums[features, queries] = sums * correction + values . weights
//
// One *sweep* over the keys is usually enough, by a running softmax: the exponentials are relative
// to the largest logit so far, a *correction* rescales the sums when that grows, and the division
// by their total comes last. That order can differ from the graph's where a result is not finite,
// and it cannot compute weights that are no multiples of a softmax. Those take one more sweep,
// which knows each query's maximum and total, and computes the weights just as the graph does.

#include "compiler/backend/cpu/BlockedSums.h"
#include "compiler/backend/cpu/fusion/AttentionOps.h"
#include "compiler/backend/cpu/fusion/Groups.h"
#include "compiler/backend/cpu/kernels/GenericBuilder.h"
#include "compiler/backend/cpu/kernels/MicroKernel.h"
#include "compiler/backend/cpu/vector/Number.h"

namespace headrace {
namespace {

enum class Sweep {
  Running, ///< Finds the maximum and the total of a softmax, and the result if that is linear in
           ///< it.
  Maximum,
  Total,
  Weights, ///< Finds the result, given the maximum and the total.
};

class AttentionGenerator {
public:
  AttentionGenerator(Kernel &kernel, const AttentionOps &attention)
      : kernel(kernel), b(kernel.builder), ops(attention), queries(kernel.local(ops.queries)),
        keys(kernel.local(ops.keys)), depth(kernel.local(ops.depth)),
        features(kernel.local(ops.features)),
        keyTile(RegisterTile::of(ops.scores.getScheduleAttr().getTile())),
        featureTile(RegisterTile::of(ops.result.getScheduleAttr().getTile())),
        width(keyTile.columns()), blockKeys(ops.result.getScheduleAttr().getBlocks().getRun()),
        blockPanels(llvm::divideCeilSigned(kernel.fusion.getBandLinesAttr().getInt(), width)),
        keyBlocks(ceilDiv(keys, blockKeys)), number(kernel.elementType(ops.scores)) {
    if (featureTile.columns() != width || featureTile.lanes != keyTile.lanes)
      fail(Fault::Internal, "the two matmuls of an attention need tiles of one width");
    sweeps = {Sweep::Running, Sweep::Weights};
    if (!ops.softmax)
      sweeps = {Sweep::Maximum, Sweep::Total, Sweep::Weights};
    allocate();
  }

  void run() {
    Size panels = b.hoist(ceilDiv(queries, width));
    Size batches = productOf(batchShapeOf(ops.scores));
    auto [first, end] = b.shareOf(batches * panels);
    b.loop(floorDiv(first, panels), ceilDiv(end, panels), 1, [&](const Size &position) {
      batch = position;
      Size bottom = b.hoist(min(end - batch * panels, panels));
      b.loop(b.hoist(max(first - batch * panels, 0)), bottom, blockPanels, [&](const Size &panel) {
        firstPanel = panel;
        panelCount = b.hoist(min(bottom - panel, blockPanels));
        computeBlock();
      });
    });
  }

  std::string schedule() const {
    return fmt::format("{}x{} tiles, blocks of {} queries and {} keys{}", keyTile.rows, width,
                       blockPanels * width, blockKeys,
                       ops.isLinear ? "" : fmt::format(", {} sweeps", sweeps.size()));
  }

private:
  /// How many blocks of keys, or of the depth, are added up in float32 before they move to float64
  /// sums.
  static constexpr int64_t blocksPerFlush = 32;

  /// A buffer with some rows for each panel of a block. A row has a number for each of its queries.
  struct PanelRows {
    Value buffer;
    Size rows = 0;
  };
  struct Panel {
    Size index;             ///< In its block.
    Size firstQuery, count; ///< The last panel of all may have lanes to spare.
  };
  struct KeyBlock {
    Size first, count;
  };

  void allocate() {
    Size panels = min(ceilDiv(queries, width), blockPanels), held = min(keys, blockKeys);
    auto forPanels = [&](const Size &rows, Type type) {
      return PanelRows{b.allocate(type, panels * rows * width), rows};
    };
    // The last tile of keys, and of an unknown number of features, has rows that nothing reads.
    Size keyRows = ceilDiv(held, keyTile.rows) * keyTile.rows;
    Size sumRows = 1 + features + (features.number() ? 0 : featureTile.rows);
    // An odd number of cache lines between the values spreads them over all of the cache's sets.
    int64_t line = 8 * static_cast<int64_t>(bufferAlignment) / number.getIntOrFloatBitWidth();
    valueStride = floorDiv(features + line - 1, 2 * line) * 2 * line + line;
    keyCopy = b.allocate(number, keyRows * depth);
    valueCopy = b.allocate(number, held * valueStride + featureTile.rows);
    scores = {b.allocate(number, keyRows * width)};
    correction = {b.allocate(number, width)};
    packedQueries = forPanels(depth, number);
    maxima = forPanels(1, number);
    totals = forPanels(1, number);
    sums = forPanels(sumRows, number);
    results = forPanels(features, number);
    if (number.isF32() && !provablyAtMost(keyBlocks, blocksPerFlush)) {
      wideSums = forPanels(1 + features, b.getF64Type());
      wideCorrection = forPanels(1, number);
    }
  }

  // Positions in the graph's tensors.

  /// The tensor has a shape of the scores.
  Sizes batchShapeOf(Value tensor) {
    AttentionOps::Layout layout = *ops.layoutOf(shapeOf(tensor));
    Sizes shape = kernel.shape(tensor);
    shape.truncate(layout.firstKeyAxis);
    shape[layout.queryAxis] = 1;
    return shape;
  }

  Sizes indexIn(Value tensor, const Size &query, const Size &key) {
    AttentionOps::Layout layout = *ops.layoutOf(shapeOf(tensor));
    Sizes index = delinearize(batch, batchShapeOf(tensor)), shape = kernel.shape(tensor);
    index[layout.queryAxis] = query;
    return joined({index, delinearize(key, ArrayRef(shape).drop_front(layout.firstKeyAxis))});
  }

  /// The position along each label of the first matmul.
  Sizes labelsOfScores(const Size &query, const Size &key, const Size &step) {
    return joined({indexIn(ops.scores, query, key), step});
  }

  /// The position along each label of the second.
  Sizes labelsOfResult(const Size &query, const Size &key, const Size &feature) {
    Sizes labels(ops.result.getType().getRank() + 1);
    for (auto [label, position] :
         llvm::zip(ops.result.getLhsLabels(), indexIn(ops.weights, query, key)))
      labels[label] = position;
    labels.end()[-2] = feature;
    return labels;
  }

  // Rows of the kernel's own buffers.

  Size offsetOf(const PanelRows &rows, const Panel &panel, const Size &row = 0) const {
    return (panel.index * rows.rows + row) * width;
  }

  Number load(const PanelRows &rows, const Panel &panel, const Size &row = 0) {
    auto type = VectorType::get(width, getElementTypeOrSelf(rows.buffer));
    return {b, vector::LoadOp::create(b, type, rows.buffer, b.index(offsetOf(rows, panel, row)))};
  }

  void store(Value vector, const PanelRows &rows, const Panel &panel, const Size &row = 0) {
    vector::StoreOp::create(b, vector, rows.buffer, b.index(offsetOf(rows, panel, row)));
  }

  Number splat(double value) {
    Attribute element = b.getFloatAttr(number, value);
    return {b, arith::ConstantOp::create(
                   b, DenseElementsAttr::get(VectorType::get(width, number), element))};
  }

  /// Carries one vector through a loop over rows.
  Number fold(const Size &rows, Number initial, function_ref<Number(const Size &, Number)> step) {
    auto body = [&](const Size &row, ValueRange carried) {
      return LoopBuilder::Carried{Value(step(row, Number(b, carried[0])))};
    };
    return {b, b.loop(0, rows, 1, ValueRange{Value(initial)}, body).front()};
  }

  // The loops.

  void forEachPanel(function_ref<void(const Panel &)> body) {
    b.loop(0, panelCount, 1, [&](const Size &index) {
      Size first = b.hoist(firstPanel + index) * width;
      body({index, first, b.hoist(extentOf(queries, width, first))});
    });
  }

  /// Cuts the panel's queries into runs that can be transposed in registers, and the rest singly.
  void forEachRun(const Panel &panel, function_ref<void(const Size &, int64_t)> body) {
    int64_t lanes = keyTile.lanes;
    Size whole = b.hoist(floorDiv(panel.count, lanes)) * lanes;
    b.loop(0, whole, lanes, [&](const Size &first) { body(first, lanes); });
    if (!queries.isMultipleOf(lanes))
      b.loop(whole, panel.count, 1, [&](const Size &first) { body(first, 1); });
  }

  /// The sweeps are a loop, so that they share the code of the matmuls. This branches on its index.
  void dispatch(const Size &index, function_ref<void(Sweep)> body, int64_t first = 0) {
    if (first + 1 == std::ssize(sweeps))
      return body(sweeps.back());
    b.ifZero(
        index - first, [&] { body(sweeps[first]); }, [&] { dispatch(index, body, first + 1); });
  }

  void computeBlock() {
    forEachPanel([&](const Panel &panel) { packQueries(panel); });
    Counter sweepsNeeded(b);
    sweepsNeeded.set(ops.isLinear ? 1 : std::ssize(sweeps));
    b.loop(0, std::ssize(sweeps), 1, [&](const Size &sweep) {
      b.ifLess(sweep, sweepsNeeded.get(), [&] {
        sweepKeys(sweep);
        forEachPanel([&](const Panel &panel) {
          dispatch(sweep, [&](Sweep kind) { finishSweep(kind, panel, sweepsNeeded); });
        });
      });
    });
    forEachPanel([&](const Panel &panel) { writeResults(panel); });
  }

  void sweepKeys(const Size &sweep) {
    auto ifWeighs = [&](function_ref<void()> body) {
      b.ifZero(ops.isLinear ? 0 : std::ssize(sweeps) - 1 - sweep, body);
    };
    forEachPanel([&](const Panel &panel) { startSweep(sweep, panel); });
    b.loop(0, keyBlocks, 1, [&](const Size &index) {
      KeyBlock block{index * blockKeys, b.hoist(extentOf(keys, blockKeys, index * blockKeys))};
      copyKeys(block);
      ifWeighs([&] { copyValues(block); });
      forEachPanel([&](const Panel &panel) {
        multiplyKeys(panel, block);
        replaceScores(ops.scores, ops.logits, panel, block);
        dispatch(sweep, [&](Sweep kind) { weigh(kind, panel, block); });
        ifWeighs([&] { multiplyValues(panel, block); });
      });
      ifSumsAreLong([&] {
        Size done = index + 1;
        b.ifZero(min(done - floorDiv(done, blocksPerFlush) * blocksPerFlush, keyBlocks - done),
                 [&] { forEachPanel([&](const Panel &panel) { flush(panel); }); });
      });
    });
    ifSumsAreLong([&] { forEachPanel([&](const Panel &panel) { narrowSums(panel); }); });
  }

  // Copies between the graph's tensors and the kernel's buffers.

  void packQueries(const Panel &panel) {
    b.ifLess(panel.count, width, [&] {
      b.loop(0, depth, 1, [&](const Size &step) { store(splat(0), packedQueries, panel, step); });
    });
    forEachRun(panel, [&](const Size &first, int64_t count) {
      GenericBuilder copy(kernel, digitsOf({depth, count}));
      Size step = copy.index()[0], lane = first + copy.index()[1];
      Sizes labels = labelsOfScores(panel.firstQuery + lane, 0, step);
      copy.store(packedQueries.buffer, offsetOf(packedQueries, panel, step) + lane,
                 copy.element(ops.scores.getLhs(), pick(labels, ops.scores.getLhsLabels())));
      copy.finish();
    });
  }

  void copyKeys(const KeyBlock &block) {
    GenericBuilder copy(kernel, digitsOf({block.count, depth}));
    Sizes labels = labelsOfScores(0, block.first + copy.index()[0], copy.index()[1]);
    copy.store(keyCopy, dot(copy.index(), {depth, 1}),
               copy.element(ops.scores.getRhs(), pick(labels, ops.scores.getRhsLabels())));
    copy.finish();
  }

  void copyValues(const KeyBlock &block) {
    GenericBuilder copy(kernel, digitsOf({block.count, features}));
    Sizes labels = labelsOfResult(0, block.first + copy.index()[0], copy.index()[1]);
    copy.store(valueCopy, dot(copy.index(), {valueStride, 1}),
               copy.element(ops.result.getRhs(), pick(labels, ops.result.getRhsLabels())));
    copy.finish();
  }

  void writeResults(const Panel &panel) {
    forEachRun(panel, [&](const Size &first, int64_t count) {
      GenericBuilder copy(kernel, digitsOf({count, features}));
      Size lane = first + copy.index()[0], feature = copy.index()[1];
      Sizes index = labelsOfResult(panel.firstQuery + lane, 0, feature);
      index.pop_back();
      copy.store(kernel.outputOf(ops.result), dot(index, stridesOf(kernel.shape(ops.result))),
                 copy.load(results.buffer, offsetOf(results, panel, feature) + lane));
      copy.finish();
    });
  }

  // The matmuls.

  /// One tile of `matrix`, whose strides are along its rows and along the sum, times `panel`.
  MicroKernel::Sums multiply(const RegisterTile &tile, const View &matrix, const View &panel,
                             const Size &length) {
    MicroKernel microKernel(b, tile, number);
    MicroKernel::Sums products = microKernel.zeros();
    // Counting in fours has the micro-kernel unrolled for any length.
    Size fours = b.hoist(floorDiv(length, 4)) * 4;
    for (const auto &[done, steps] :
         {std::pair{Size(0), fours}, std::pair{fours, length - fours}}) {
      if (steps == 0)
        continue;
      Size start = b.hoist(matrix.offset + done * matrix.strides[1]);
      SmallVector<Value> rows;
      for (int64_t row = 0; row < tile.rows; ++row)
        rows.push_back(b.bufferFrom(matrix.buffer, start + matrix.strides[0] * row));
      products =
          microKernel.multiply(rows, matrix.strides[1], {panel.buffer, panel.offset + done * width},
                               {}, {}, steps, products);
    }
    return products;
  }

  void multiplyKeys(const Panel &panel, const KeyBlock &block) {
    int64_t chain = ops.scores.getScheduleAttr().getBlocks().getChain();
    b.loop(0, block.count, keyTile.rows, [&](const Size &key) {
      int64_t count = keyTile.rows * width;
      BlockedSums chains(b, ceilDiv(depth, chain), blocksPerFlush);
      chains.include({scores.buffer, key * width, {1}}, count, count);
      b.loop(0, max(depth, 1), chain, [&](const Size &step) {
        chains.beforeAdding(1);
        MicroKernel::Sums products =
            multiply(keyTile, {keyCopy, key * depth + step, {depth, 1}},
                     {packedQueries.buffer, offsetOf(packedQueries, panel, step)},
                     b.hoist(min(depth - step, chain)));
        MicroKernel(b, keyTile, number).accumulate(products, {scores.buffer, key * width}, step);
      });
      chains.finish();
    });
  }

  void multiplyValues(const Panel &panel, const KeyBlock &block) {
    auto addTile = [&](const Size &feature, int64_t rows) {
      RegisterTile tile{rows, featureTile.vectors, featureTile.lanes};
      MicroKernel::Sums products =
          multiply(tile, {valueCopy, feature, {1, valueStride}}, {scores.buffer, 0}, block.count);
      Size start = b.hoist(offsetOf(sums, panel, 1 + feature));
      for (int64_t position = 0; position < std::ssize(products); ++position) {
        auto type = cast<VectorType>(products[position].getType());
        Value at = b.index(start + position * tile.lanes);
        Value factor = vector::LoadOp::create(b, type, correction.buffer,
                                              b.index(position * tile.lanes % width));
        Value earlier = vector::LoadOp::create(b, type, sums.buffer, at);
        vector::StoreOp::create(b, multiplyAdd(b, earlier, factor, products[position]), sums.buffer,
                                at);
      }
    };
    int64_t rest = features.number().value_or(0) % featureTile.rows;
    b.loop(0, features - rest, featureTile.rows,
           [&](const Size &feature) { addTile(feature, featureTile.rows); });
    if (rest > 0)
      addTile(features - rest, rest);
  }

  // From the scores to the weights.

  /// The buffer of scores holds the graph's value `from`. Has it hold `to` instead.
  void replaceScores(Value from, Value to, const Panel &panel, const KeyBlock &block) {
    if (withoutReshapes(to) == from)
      return;
    auto replace = [&](const Size &lanes) {
      GenericBuilder generic(kernel, digitsOf({block.count, lanes}));
      Size key = generic.index()[0], lane = generic.index()[1];
      generic.bind(from, generic.load(scores.buffer, key * width + lane));
      if (from == ops.logits) {
        generic.bind(ops.maximum, generic.load(maxima.buffer, offsetOf(maxima, panel) + lane));
        generic.bind(ops.total, generic.load(totals.buffer, offsetOf(totals, panel) + lane));
      }
      generic.store(scores.buffer, key * width + lane,
                    generic.element(to, indexIn(to, panel.firstQuery + lane, block.first + key)));
      return generic.finish();
    };
    linalg::GenericOp whole = replace(width);
    if (panel.count == width || !needsRealQueries(whole))
      return;
    whole.erase();
    b.ifZero(width - panel.count, [&] { replace(width); }, [&] { replace(panel.count); });
  }

  /// Whether the op could read outside a tensor, or fail, in the lanes after the last query.
  static bool needsRealQueries(linalg::GenericOp op) {
    return llvm::any_of(*op.getBlock(), llvm::IsaPred<memref::LoadOp, hr::KernelCheckOp>) ||
           llvm::any_of(Nest::of(op).inputs, [](const View &view) {
             return isa<BlockArgument>(view.buffer) && view.strides.back() != 0;
           });
  }

  void weigh(Sweep sweep, const Panel &panel, const KeyBlock &block) {
    switch (sweep) {
    case Sweep::Running:
      exponentiate(panel, block);
      if (ops.isLinear)
        replaceScores(ops.softmax, ops.weights, panel, block);
      return;
    case Sweep::Maximum:
      return store(fold(block.count, load(maxima, panel),
                        [&](const Size &key, Number most) {
                          return most.op<arith::MaximumFOp>(Value(most),
                                                            Value(load(scores, panel, key)));
                        }),
                   maxima, panel);
    case Sweep::Total: {
      replaceScores(ops.logits, ops.total.getInput(), panel, block);
      Number part = fold(block.count, splat(0), [&](const Size &key, Number sum) {
        return sum + load(scores, panel, key);
      });
      return store(load(sums, panel) + part, sums, panel);
    }
    case Sweep::Weights:
      return replaceScores(ops.logits, ops.weights, panel, block);
    }
  }

  /// One step of the running softmax. The maximum may lose a NaN, since the total keeps it.
  void exponentiate(const Panel &panel, const KeyBlock &block) {
    Number earlier = load(maxima, panel);
    Number maximum = fold(block.count, earlier, [&](const Size &key, Number most) {
      return most.atLeast(load(scores, panel, key));
    });
    auto powerOf = [&](Number exponent) {
      auto power = math::ExpOp::create(b, exponent);
      power->setAttr(belowOneAttr, b.getUnitAttr());
      return Number(b, power);
    };
    // One key has too few vectors to hide the latency of a polynomial, so two go together.
    Axes firstKey = axesBelow(width), bothKeys = axesBelow(2 * width);
    Number twice(b, vector::ShuffleOp::create(b, maximum, maximum, bothKeys));
    Size pairs = b.hoist(floorDiv(block.count, 2));
    Number part = fold(pairs, splat(0), [&](const Size &pair, Number sum) {
      Value at = b.index(pair * 2 * width);
      auto type = VectorType::get(2 * width, number);
      Value powers = powerOf(Number(b, vector::LoadOp::create(b, type, scores.buffer, at)) - twice);
      vector::StoreOp::create(b, powers, scores.buffer, at);
      Number first(b, vector::ShuffleOp::create(b, powers, powers, firstKey));
      Number second(
          b, vector::ShuffleOp::create(b, powers, powers, ArrayRef(bothKeys).take_back(width)));
      return sum + (first + second);
    });
    if (!block.count.isMultipleOf(2))
      part = fold(block.count - pairs * 2, part, [&](const Size &, Number sum) {
        Number power = powerOf(load(scores, panel, pairs * 2) - maximum);
        store(power, scores, panel, pairs * 2);
        return sum + power;
      });
    Number factor = powerOf(earlier - maximum);
    store(maximum, maxima, panel);
    store(factor, correction, panel);
    store(load(sums, panel).fma(factor, part), sums, panel);
    ifSumsAreLong([&] { store(load(wideCorrection, panel) * factor, wideCorrection, panel); });
  }

  // The sums. Row 0 is the total, and a row for each feature follows.

  void startSweep(const Size &sweep, const Panel &panel) {
    // A running maximum starts finite, so that a block of only -inf has weights of 0, and not NaN.
    double lowest = number.isF32() ? std::numeric_limits<float>::lowest()
                                   : std::numeric_limits<double>::lowest();
    b.ifZero(sweep, [&] { store(splat(ops.softmax ? lowest : -HUGE_VAL), maxima, panel); });
    store(splat(1), correction, panel);
    b.loop(0, sums.rows, 1, [&](const Size &row) { store(splat(0), sums, panel, row); });
    ifSumsAreLong([&] {
      store(splat(1), wideCorrection, panel);
      b.loop(0, wideSums.rows, 1,
             [&](const Size &row) { store(widen(splat(0)), wideSums, panel, row); });
    });
  }

  /// As in `BlockedSums`, the sums over many keys go on in float64.
  void ifSumsAreLong(function_ref<void()> body) {
    if (wideSums.buffer)
      b.ifLess(blocksPerFlush, keyBlocks, body);
  }

  static Number widen(Number vector) { return vector.as<arith::ExtFOp, double>(); }

  void flush(const Panel &panel) {
    Number factor = widen(load(wideCorrection, panel));
    b.loop(0, wideSums.rows, 1, [&](const Size &row) {
      Number part = widen(load(sums, panel, row));
      store(load(wideSums, panel, row).fma(factor, part), wideSums, panel, row);
      store(splat(0), sums, panel, row);
    });
    store(splat(1), wideCorrection, panel);
  }

  void narrowSums(const Panel &panel) {
    b.loop(0, wideSums.rows, 1, [&](const Size &row) {
      store(load(wideSums, panel, row).as<arith::TruncFOp, float>(), sums, panel, row);
    });
  }

  void finishSweep(Sweep sweep, const Panel &panel, const Counter &sweepsNeeded) {
    if (sweep == Sweep::Running || sweep == Sweep::Total)
      store(load(sums, panel), totals, panel);
    if (sweep == Sweep::Running && ops.isLinear)
      b.ifTrue(normalize(panel), [&] { sweepsNeeded.set(std::ssize(sweeps)); });
    if (sweep != Sweep::Weights)
      return;
    b.loop(0, features, 1, [&](const Size &feature) {
      Number result = load(sums, panel, 1 + feature);
      // Finite results stay, so that one query's NaN does not change how the others are rounded.
      if (ops.isLinear) {
        Number running = load(results, panel, feature);
        result = result.unless(running.abs() < HUGE_VAL, running);
      }
      store(result, results, panel, feature);
    });
  }

  /// Divides the sums by their total. Returns whether some query has a result that is not finite.
  Value normalize(const Panel &panel) {
    Number inverse = splat(1) / load(totals, panel);
    Number zeroIfFinite = fold(features, splat(0), [&](const Size &feature, Number zero) {
      Number result = load(sums, panel, 1 + feature) * inverse;
      store(result, results, panel, feature);
      return result.fma(0, zero);
    });
    Value isSpoiled = zeroIfFinite.isNan() & Number(b, b.maskOfFirst(width, panel.count));
    return vector::ReductionOp::create(b, vector::CombiningKind::OR, isSpoiled);
  }

  Kernel &kernel;
  LoopBuilder &b;
  AttentionOps ops;
  Size queries, keys, depth, features;
  RegisterTile keyTile, featureTile;
  int64_t width, blockKeys, blockPanels;
  Size keyBlocks;
  Type number;
  SmallVector<Sweep, 3> sweeps;

  // The block of queries that code is being made for.
  Size batch, firstPanel, panelCount;

  Value keyCopy, valueCopy;
  Size valueStride;
  PanelRows scores, correction; ///< The panels take turns in these.
  PanelRows packedQueries, maxima, totals, sums, results;
  PanelRows wideSums;       ///< With no buffer, if float32 is enough or there is nothing wider.
  PanelRows wideCorrection; ///< The product of the corrections since the last flush.
};

} // namespace

void generateAttention(Kernel &kernel) {
  std::optional<AttentionOps> attention =
      AttentionOps::match(firstOpOf<hr::ContractOp>(kernel.stage));
  if (!attention || !llvm::equal(kernel.results(), attention->result->getResults()))
    fail(Fault::Internal, "the ops of a fusion of the kind attention are no attention");
  kernel.elements = productOf(shapeOf(attention->scores));
  kernel.flops = kernel.elements * (attention->depth + attention->features) * 2;
  kernel.function->setAttr(coarseAttr, kernel.builder.getUnitAttr());
  AttentionGenerator generator(kernel, *attention);
  generator.run();
  kernel.schedule = generator.schedule();
}

} // namespace headrace
