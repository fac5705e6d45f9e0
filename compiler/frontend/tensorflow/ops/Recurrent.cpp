// Recurrent layers that are one op: TensorFlow's block cells, and cuDNN's networks. Each becomes a
// matmul for all of its inputs, and a loop with one more in each step.

#include "compiler/frontend/tensorflow/ops/Arranging.h"
#include "compiler/frontend/tensorflow/ops/Formulas.h"
#include "compiler/frontend/tensorflow/ops/Layers.h"
#include "compiler/frontend/tensorflow/split/ControlFlowBuilder.h"
#include "compiler/ir/builder/Indexing.h"

namespace headrace {
namespace {

using format::Relation;
using States = SmallVector<Array>;

Array logistic(const Array &x) { return apply(Function::Logistic, {x}); }
Array hyperbolicTangent(const Array &x) { return apply(Function::Tanh, {x}); }

/// `x`'s last axis times axis `inner` of a matrix.
Array timesMatrix(const Array &x, const Array &matrix, int64_t inner = 0) {
  int64_t rank = x.rank();
  Axes own = axesBelow(rank), other = {rank - 1, rank - 1};
  own.back() = other[inner] = rank;
  return contract(x, own, matrix, other, rank);
}

Array gateOf(const Array &gates, int64_t which, const Size &units) {
  return sliceAxis(gates, gates.rank() - 1, units * which, units);
}

Array stepOf(const Array &sequence, const Size &time) {
  return reshape(sliceAxis(sequence, 0, time, 1), ArrayRef(sequence.shape()).drop_front());
}

Array asSequence(const Array &x) { return reshape(x, joined({Size(1), x.shape()})); }

/// Applies `next` to the states at each time. Gives the last states, and then for each of the first
/// `recorded` its values after every step.
States overTime(const TfOp &op, const Size &steps, States states, size_t recorded,
                function_ref<States(const Size &time, ArrayRef<Array>)> next) {
  GraphBuilder &builder = op.builder();
  size_t count = states.size();
  for (size_t index = 0; index < recorded; ++index)
    states.push_back(zeros(builder, states[index].dtype(), joined({steps, states[index].shape()})));
  states.push_back(sizeScalar(builder, DType::Int32, 0));
  auto timeIn = [&](ArrayRef<Array> carried) {
    return builder.readSizes(carried.back().value())[0];
  };
  Provenance provenance = builder.provenance();
  States last = buildLoop(
      builder, op.source(), states,
      [&](ArrayRef<Array> carried) { return isBelow(timeIn(carried), steps); },
      [&](ArrayRef<Array> carried) {
        builder.setProvenance(provenance);
        Size time = timeIn(carried);
        States after = next(time, carried.take_front(count));
        for (size_t index = 0; index < recorded; ++index)
          after.push_back(updateSlice(carried[count + index], asSequence(after[index]),
                                      joined({time, Sizes(after[index].rank())})));
        after.push_back(sizeScalar(builder, DType::Int32, time + 1));
        return after;
      });
  builder.setProvenance(provenance);
  last.pop_back();
  return last;
}

/// An LSTM whose operands are x, cs_prev, h_prev, w, wci, wcf, wco and b, from `first` on.
class BlockCell {
public:
  /// TensorFlow's first order of gates has the forget gate third, and cuDNN's has it second.
  BlockCell(const TfOp &op, size_t first, int64_t rank, bool hasCudnnOrder)
      : x(op[first]), op(op), first(first), hasCudnnOrder(hasCudnnOrder) {
    requireType(x, Floats);
    requireRank(x, rank, "x");
    requireRank(op[first + 1], 2, "cs_prev");
    units = op[first + 1].size(1);
    cell = requireShape(op[first + 1], {x.size(-2), units}, "cs_prev");
    hidden = requireShape(op[first + 2], cell.shape(), "h_prev");
    weights = requireShape(op[first + 3], {x.size(-1) + units, units * 4}, "w");
  }

  Array project(const Array &inputs) const {
    return timesMatrix(inputs, sliceAxis(weights, 0, 0, x.size(-1))) +
           requireShape(op[first + 7], units * 4, "b");
  }

  /// Gives i, cs, f, o, ci, co and h.
  Results step(const Array &projected, const Array &oldCell, const Array &oldHidden) const {
    Array gates = projected + timesMatrix(oldHidden, sliceAxis(weights, 0, x.size(-1), units));
    auto gate = [&](int64_t which, size_t peephole, const Array &seen, double bias = 0) {
      Array sum = gateOf(gates, which, units) + bias;
      if (op.flag("use_peephole"))
        sum = sum + seen * requireShape(op[first + peephole], units, "a peephole's weights");
      return logistic(sum);
    };
    Array input = gate(0, 4, oldCell);
    Array forget =
        hasCudnnOrder ? gate(1, 5, oldCell) : gate(2, 5, oldCell, op.real("forget_bias"));
    Array candidate = hyperbolicTangent(gateOf(gates, hasCudnnOrder ? 2 : 1, units));
    Array next = candidate * input + oldCell * forget;
    if (double clip = op.real("cell_clip"); clip > 0)
      next = clamp(next, -clip, clip);
    Array output = gate(3, 6, next), squashed = hyperbolicTangent(next);
    return {input, next, forget, output, candidate, squashed, squashed * output};
  }

  Array x, cell, hidden;

private:
  const TfOp &op;
  size_t first;
  bool hasCudnnOrder;
  Size units;
  Array weights;
};

Results lstmCell(const TfOp &op) {
  BlockCell lstm(op, 0, 2, /*hasCudnnOrder=*/false);
  return lstm.step(lstm.project(lstm.x), lstm.cell, lstm.hidden);
}

Results blockLstm(const TfOp &op, bool hasCudnnOrder) {
  BlockCell lstm(op, 1, 3, hasCudnnOrder);
  Size length = lstm.x.size(0);
  op.builder().require(Relation::AtMost, op.size(0), length,
                       "seq_len_max is {0}, but there are only {1} steps");
  Size steps = min(max(op.size(0), 0), length);
  Array projected = lstm.project(sliceAxis(lstm.x, 0, 0, steps));
  States all = overTime(op, steps, {lstm.cell, lstm.hidden}, 2,
                        [&](const Size &time, ArrayRef<Array> old) -> States {
                          Results next = lstm.step(stepOf(projected, time), old[0], old[1]);
                          return {next[1], next[6]};
                        });
  // The gates are seldom used, so the loop keeps none, and they are found again from the states.
  auto delayed = [&](const Array &start, const Array &sequence) {
    return sliceAxis(concat({asSequence(start), sequence}, 0), 0, 0, steps);
  };
  Results results = lstm.step(projected, delayed(lstm.cell, all[2]), delayed(lstm.hidden, all[3]));
  results[1] = all[2];
  results[6] = all[3];
  for (Array &result : results)
    result = requireShape(padAxis(result, 0, 0, length - steps),
                          joined({length, lstm.cell.shape()}), "a result");
  return results;
}

Results gruCell(const TfOp &op) {
  requireType(op[0], Floats);
  requireRank(op[0], 2, "x");
  requireRank(op[1], 2, "h_prev");
  Size units = op[1].size(1), width = op[0].size(1) + units;
  Array hidden = requireShape(op[1], {op[0].size(0), units}, "h_prev");
  auto dense = [&](const Array &state, size_t weights, const Size &features) {
    return timesMatrix(concat({op[0], state}, 1),
                       requireShape(op[weights], {width, features}, "a matrix of weights")) +
           requireShape(op[weights + 2], features, "a bias");
  };
  Array gates = logistic(dense(hidden, 2, units * 2));
  Array reset = gateOf(gates, 0, units), update = gateOf(gates, 1, units);
  Array candidate = hyperbolicTangent(dense(hidden * reset, 3, units));
  return {reset, update, candidate, update * (hidden - candidate) + candidate};
}

/// cuDNN's networks. Their one vector of parameters has, for each layer and direction, a matrix for
/// the input, one for the state and any projection; and then two biases for each. A matrix has a
/// row for each unit of each gate.
class CudnnNetwork {
public:
  explicit CudnnNetwork(const TfOp &op) : op(op), mode(op.text("rnn_mode")) {
    StringRef direction = op.text("direction");
    gates = mode == "lstm" ? 4 : mode == "gru" ? 3 : 1;
    directions = direction == "bidirectional" ? 2 : 1;
    if ((gates == 1 && mode != "rnn_relu" && mode != "rnn_tanh") ||
        (directions == 1 && direction != "unidirectional"))
      fail(Fault::Model, "there is no network '{}' that is '{}'", mode.str(), direction.str());
    if (op.text("input_mode") != "linear_input")
      fail(Fault::Unsupported, "its input_mode is '{}'; expected linear_input",
           op.text("input_mode").str());
  }

  Results run() {
    bool hasLengths = op.operandCount() > 4, isLstm = gates == 4;
    auto timeFirst = [&](const Array &x) {
      requireRank(x, 3, "the input or a state");
      requireSameType(op[0], x);
      return hasLengths && !op.flag("time_major") ? transpose(x, {1, 0, 2}) : x;
    };
    requireType(op[0], Floats);
    Array x = timeFirst(op[0]);
    States initial = {timeFirst(op[1])};
    if (isLstm)
      initial.push_back(timeFirst(op[2]));
    int64_t count = countPasses(initial[0].size(0));
    int64_t projection = hasLengths && isLstm ? op.integer("num_proj") : 0;
    units = initial.back().size(2);
    projects = projection > 0;
    width = projects ? projection : units;
    for (auto [index, state] : llvm::enumerate(initial))
      state = requireShape(state, {count, x.size(1), index == 0 ? width : units}, "a state");
    if (hasLengths)
      readLengths(x);

    Size inputs = (x.size(2) + width * directions * (count / directions - 1)) * directions;
    nextBias = (inputs + width * count) * units * gates + (projects ? width * units * count : 0);
    parameters = requireShape(op[3], nextBias + units * (2 * gates * count), "params");
    SmallVector<States, 2> finals(initial.size());
    for (int64_t pass = 0; pass < count;) {
      States outputs;
      for (int64_t side = 0; side < directions; ++side, ++pass) {
        auto own = [&](const Array &all) { return stepOf(all, pass); };
        States last = runPass(x, llvm::map_to_vector(initial, own), /*isBackwards=*/side == 1);
        outputs.push_back(last.pop_back_val());
        for (auto [all, state] : llvm::zip(finals, last))
          all.push_back(asSequence(state));
      }
      x = concat(outputs, 2);
    }
    Results results = {timeFirst(x), timeFirst(concat(finals[0], 0)),
                       isLstm ? timeFirst(concat(finals[1], 0)) : x.scalar(0),
                       zeros(op.builder(), x.dtype(), Size(0))};
    if (op.resultCount() > results.size())
      results.push_back(zeros(op.builder(), DType::Int8, Size(0)));
    return results;
  }

private:
  /// One for each layer and direction.
  int64_t countPasses(const Size &states) const {
    constexpr int64_t most = 1 << 10;
    std::optional<int64_t> count = states.number();
    if (!count)
      fail(Fault::Unsupported, "the number of its layers must be known when compiling");
    if (*count < 1 || *count > most || *count % directions != 0)
      fail(Fault::Input, "it has {} states for {} directions", *count, directions);
    bool dropsOut = op.real("dropout") > 0;
    if (op.flag("is_training") && dropsOut && *count > directions)
      fail(Fault::Unsupported, "it drops units between its layers, which only cuDNN can repeat");
    return *count;
  }

  void readLengths(const Array &x) {
    Array lengths = convert(requireShape(op[4], x.size(1), "sequence_lengths"), DType::Int64);
    requireAll((lengths >= 0) & (lengths <= sizeScalar(op.builder(), DType::Int64, x.size(0))),
               "a sequence's length is {0}, which does not fit the input", lengths);
    isInside =
        countAlong(op.builder(), DType::Int64, x.size(0), 0, 3) < reshape(lengths, {x.size(1), 1});
  }

  Array take(Size &offset, ArrayRef<Size> shape) const {
    Size start = std::exchange(offset, offset + productOf(shape));
    return reshape(sliceAxis(parameters, 0, start, productOf(shape)), shape);
  }

  /// Gives the last states, and then the output at each time. Past a sequence's end its states
  /// stand still, and its output is zero.
  States runPass(const Array &x, const States &initial, bool isBackwards) {
    Size rows = units * gates;
    Array inputWeights = take(nextMatrix, {rows, x.size(2)});
    Array stateWeights = take(nextMatrix, {rows, width});
    Array projection = projects ? take(nextMatrix, {width, units}) : Array();
    Array inputBias = take(nextBias, rows), stateBias = take(nextBias, rows);
    auto inOrder = [&](const Array &all) { return isBackwards ? reverseAxes(all, 0) : all; };
    Array projected = timesMatrix(inOrder(x), inputWeights, 1) + inputBias;
    Array counts = isInside ? inOrder(*isInside) : Array();
    States last = overTime(op, x.size(0), initial, 1, [&](const Size &time, ArrayRef<Array> old) {
      States next =
          cell(stepOf(projected, time), timesMatrix(old[0], stateWeights, 1) + stateBias, old);
      if (projects)
        next[0] = timesMatrix(next[0], projection, 1);
      for (size_t index = 0; isInside && index < next.size(); ++index)
        next[index] = select(stepOf(counts, time), next[index], old[index]);
      return next;
    });
    last.back() = isInside ? select(*isInside, inOrder(last.back()), 0) : inOrder(last.back());
    return last;
  }

  States cell(const Array &ofInput, const Array &ofState, ArrayRef<Array> old) const {
    auto sum = [&](int64_t which) {
      return gateOf(ofInput, which, units) + gateOf(ofState, which, units);
    };
    if (gates == 1)
      return {mode == "rnn_relu" ? relu(sum(0)) : hyperbolicTangent(sum(0))};
    if (gates == 3) {
      Array candidate = hyperbolicTangent(gateOf(ofInput, 2, units) +
                                          logistic(sum(0)) * gateOf(ofState, 2, units));
      return {logistic(sum(1)) * (old[0] - candidate) + candidate};
    }
    Array memory = logistic(sum(1)) * old[1] + logistic(sum(0)) * hyperbolicTangent(sum(2));
    return {logistic(sum(3)) * hyperbolicTangent(memory), memory};
  }

  const TfOp &op;
  StringRef mode;
  int64_t gates, directions;
  bool projects = false;
  Size units, width; ///< The sizes of a gate, and of the output.
  Array parameters;
  Size nextMatrix, nextBias;
  std::optional<Array> isInside; ///< [time, batch, 1]
};

/// The weights and then the biases are listed in cuDNN's order already.
Array packParameters(const TfOp &op) {
  States parts = op.operands(3);
  for (Array &part : parts)
    part = mergeLeading(part, part.rank());
  return concat(parts, 0);
}

OpDefs recurrentOps() {
  std::vector<Default> block = {{"forget_bias", 1.0}, {"cell_clip", 3.0}, {"use_peephole", false}};
  std::vector<Default> network = {
      {"rnn_mode", "lstm"}, {"input_mode", "linear_input"}, {"direction", "unidirectional"},
      {"dropout", 0.0},     {"is_training", true},          {"time_major", true},
      {"num_proj", 0}};
  constexpr StringLiteral sequence = "seq_len_max, x, cs_prev, h_prev, w, wci, wcf, wco, b -> "
                                     "i:T, cs:T, f:T, o:T, ci:T, co:T, h:T";
  constexpr StringLiteral packs = "num_layers, num_units, input_size, parts* -> params:T";
  Rewrite cudnn = [](const TfOp &op) { return CudnnNetwork(op).run(); };
  return {
      {"LSTMBlockCell", sequence.substr(sequence.find(',') + 1), lstmCell, block},
      {"BlockLSTM", sequence, [](const TfOp &op) { return blockLstm(op, false); }, block},
      {"BlockLSTMV2",
       sequence,
       [](const TfOp &op) { return blockLstm(op, true); },
       {{"cell_clip", 0.0}, {"use_peephole", false}}},
      {"GRUBlockCell", "x, h_prev, w_ru, w_c, b_ru, b_c -> r:T, u:T, c:T, h:T", gruCell},
      {"CudnnRNN",
       "input, input_h, input_c, params -> output:T, output_h:T, output_c:T, reserve_space:T",
       cudnn, network},
      {"CudnnRNNV2",
       "input, input_h, input_c, params -> output:T, output_h:T, output_c:T, reserve_space:T, "
       "host_reserved:int8",
       cudnn, network},
      {"CudnnRNNV3",
       "input, input_h, input_c, params, sequence_lengths -> output:T, output_h:T, output_c:T, "
       "reserve_space:T, host_reserved:int8",
       cudnn, network},
      {"CudnnRNNCanonicalToParams", packs, packParameters},
      {"CudnnRNNCanonicalToParamsV2", packs, packParameters},
  };
}

const OpFamily recurrentFamily(Tier::All, recurrentOps);

} // namespace
} // namespace headrace
