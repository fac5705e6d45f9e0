// Random ops. Each distribution has up to three forms, which differ in where the stream comes from.

#include "compiler/frontend/tensorflow/ops/Arranging.h"
#include "compiler/frontend/tensorflow/ops/OpTable.h"
#include "compiler/frontend/tensorflow/ops/RandomStream.h"
#include "compiler/ir/builder/Indexing.h"

namespace headrace {
namespace {

enum class Source : uint8_t { State, Seed, Key };

/// A stateless op builds its stream from the operands from `first` on. A stateful op reserves the
/// next `blocks` of its own stream.
RandomStream streamOf(const TfOp &op, Source source, size_t first, const Size &blocks) {
  return source == Source::State  ? RandomStream::reserve(op, blocks)
         : source == Source::Seed ? RandomStream::ofSeed(op[first])
                                  : RandomStream::ofKey(op, first);
}

OpDef randomOp(StringRef name, StringRef ports, Source source, Rewrite rewrite,
               std::vector<Default> defaults) {
  if (source != Source::State)
    return {name, ports, std::move(rewrite), std::move(defaults)};
  defaults.insert(defaults.end(), {{"seed", 0}, {"seed2", 0}});
  return {name, ports, std::move(rewrite), std::move(defaults), Effect::Writes};
}

using Draw = Array (RandomStream::*)(DType, const Size &) const;

/// An op that fills a shape from a distribution that has no parameters.
OpDef filling(StringRef name, Source source, Draw draw, DType usualType = DType::Float32) {
  StringRef ports = source == Source::State  ? "shape! -> output:dtype"
                    : source == Source::Seed ? "shape!, seed -> output:dtype"
                                             : "shape!, key, counter, alg -> output:dtype";
  auto rewrite = [=](const TfOp &op) {
    Sizes shape = op.shape(0);
    Size count = productOf(shape);
    RandomStream stream = streamOf(op, source, 1, count * RandomStream::blocksPerNumber);
    return reshape((stream.*draw)(op.dtype("dtype"), count), shape);
  };
  return randomOp(name, ports, source, rewrite, {{"dtype", usualType}});
}

OpDef fillBetween(StringRef name, StringRef ports, Source source) {
  auto rewrite = [=](const TfOp &op) {
    Sizes shape = op.shape(0);
    Size count = productOf(shape);
    RandomStream stream = streamOf(op, source, 1, count * RandomStream::blocksPerNumber);
    return reshape(stream.uniform(op[op.operandCount() - 2], op[op.operandCount() - 1], count),
                   shape);
  };
  return randomOp(name, ports, source, rewrite, {});
}

/// Samples by inverting the CDF: looks up uniform numbers in the running totals of the weights.
OpDef multinomial(StringRef name, StringRef ports, Source source) {
  auto rewrite = [=](const TfOp &op) {
    requireType(op[0], Floats);
    requireRank(op[0], 2, "the tensor of logits");
    Array logits = convert(op[0], DType::Float64), isFinite = abs(logits) < HUGE_VAL;
    Size rows = logits.size(0), classes = logits.size(1), samples = op.size(1);
    op.builder().require(format::Relation::AtMost, 1, classes, "there are no classes");
    op.builder().require(format::Relation::AtMost, 0, samples, "cannot draw {1} samples");
    Array top = reshape(reduce(Function::Max, select(isFinite, logits, -HUGE_VAL), 1), {rows, 1});
    Array totals = scan(Function::Add, select(isFinite, exp(logits - top), 0), 1);
    Size blocks = rows * ceilDiv(samples, 4) * 8 * RandomStream::blocksPerNumber;
    Array shares = streamOf(op, source, 2, blocks).uniform(DType::Float64, rows * samples);
    return searchSorted(totals,
                        reshape(shares, {rows, samples}) * sliceAxis(totals, 1, classes - 1, 1),
                        /*afterEqual=*/true, op.dtype("output_dtype"));
  };
  return randomOp(name, ports, source, rewrite, {{"output_dtype", DType::Int64}});
}

OpDef shuffle(StringRef name, StringRef ports, Source source) {
  auto rewrite = [=](const TfOp &op) {
    Array x = op[0];
    if (x.rank() == 0)
      return x;
    Size blocks = floorDiv(x.size(0) + 2, 4) * min(x.elementCount(), 1);
    return gather(x, streamOf(op, source, 1, blocks).permutation(x.size(0)), 0);
  };
  return randomOp(name, ports, source, rewrite, {});
}

/// The shape ends with that of the parameters, and its other sizes count the samples of each.
Array sampleEach(const TfOp &op, StringRef kernel, const RandomStream &stream,
                 SmallVector<Array> parameters, std::optional<Sizes> given = std::nullopt) {
  Sizes shape = given ? *given : op.shape(0), each;
  DType dtype = op.resultType(0);
  for (const Array &parameter : parameters) {
    requireType(parameter, Reals);
    each = broadcastShape(op.builder(), each, parameter.shape());
  }
  if (each.size() > shape.size() || !isIn(dtype, Reals))
    fail(Fault::Input, "cannot fill the shape {} with {} from parameters of shape {}",
         describe(shape), nameOf(dtype), describe(each));
  for (Array &parameter : parameters)
    parameter = mergeLeading(requireShape(broadcastTo(parameter, each),
                                          ArrayRef(shape).take_back(each.size()), "a parameter"),
                             std::ssize(each));
  Size samples = productOf(ArrayRef(shape).drop_back(each.size()));
  return reshape(stream.sampleOnHost(kernel, dtype, samples, parameters), shape);
}

/// A stateful op, whose shape lacks that of its one parameter.
Rewrite sampleFromState(StringRef kernel) {
  return [kernel](const TfOp &op) {
    Sizes shape = joined({op.shape(0), op[1].shape()});
    Size blocks = productOf(shape) * RandomStream::blocksPerNumber;
    return sampleEach(op, kernel, RandomStream::reserve(op, blocks), {op[1]}, shape);
  };
}

/// The means, the deviations and the two bounds of truncated normal distributions.
SmallVector<Array> normalParameters(const TfOp &op) {
  SmallVector<Array> parameters = op.operands(op.operandCount() - 4);
  for (const Array &parameter : parameters)
    if (parameter.dtype() != op.resultType(0) || !isIn(parameter.dtype(), Floats))
      fail(Fault::Model, "a parameter is {}; expected floats, as its result is",
           nameOf(parameter.dtype()));
  return parameters;
}

/// Each row of the result has its own parameters. TensorFlow cuts the samples of a single
/// distribution into rows of its own choice.
Array boundedNormalRows(const TfOp &op) {
  constexpr int64_t usualRow = 100, blocksPerSample = 500;
  Sizes shape = op.shape(0);
  SmallVector<Array> parameters = normalParameters(op);
  if (shape.empty())
    fail(Fault::Input, "its shape must have at least one dimension");
  bool isSingle = parameters[0].elementCount() == 1 && parameters[1].elementCount() == 1 &&
                  parameters[2].rank() == 0 && parameters[3].rank() == 0;
  Size count = productOf(shape), rows = isSingle ? ceilDiv(count, usualRow) : shape[0];
  Size each = isSingle ? usualRow : productOf(ArrayRef(shape).drop_front());
  for (Array &parameter : parameters)
    parameter = broadcastChecked(parameter, rows);
  Array samples = RandomStream::reserve(op, rows * (each + 3) * blocksPerSample)
                      .sampleOnHost("BoundedNormals", op.resultType(0), each, parameters);
  return reshape(sliceAxis(mergeLeading(transpose(samples, {1, 0}), 2), 0, 0, count), shape);
}

Array philox(const TfOp &op) {
  return sizeScalar(op.builder(), DType::Int32, formats::philoxAlgorithm);
}

Results keyAndCounter(const TfOp &op) {
  RandomStream stream = RandomStream::ofSeed(op[0]);
  Results results = {stream.key, stream.counter};
  if (op.resultCount() > 2)
    results.push_back(philox(op));
  return results;
}

/// A generator's variable starts with its counter, lower half first, and its key.
Results readAndSkip(const TfOp &op) {
  GraphBuilder &builder = op.builder();
  Array state = op[0];
  requirePhilox(op[1]);
  requireRank(state, 1, "the generator's state");
  builder.require(format::Relation::AtMost, 3, state.size(0),
                  "the state has {1} parts; expected 3");
  Array step = convert(requireShape(op[2], {}, "delta"), DType::UInt64) *
               double{RandomStream::blocksPerNumber};
  Array low = convert(sliceAxis(state, 0, 0, 1), DType::UInt64) + step;
  Array high = sliceAxis(state, 0, 1, 1) + convert(low < step, state.dtype());
  Array next =
      concat({convert(low, state.dtype()), high, sliceAxis(state, 0, 2, state.size(0) - 2)}, 0);
  return {sliceAxis(state, 0, 0, 3), next};
}

OpDefs compiledOps() {
  using enum Source;
  using Stream = RandomStream;
  return {
      filling("RandomUniform", State, &Stream::uniform),
      filling("StatelessRandomUniform", Seed, &Stream::uniform),
      filling("StatelessRandomUniformV2", Key, &Stream::uniform),
      filling("RandomStandardNormal", State, &Stream::normal),
      filling("StatelessRandomNormal", Seed, &Stream::normal),
      filling("StatelessRandomNormalV2", Key, &Stream::normal),
      filling("StatelessRandomUniformFullInt", Seed, &Stream::anyIntegers, DType::UInt64),
      filling("StatelessRandomUniformFullIntV2", Key, &Stream::anyIntegers, DType::UInt64),
      fillBetween("RandomUniformInt", "shape!, minval, maxval -> output:Tout", State),
      fillBetween("StatelessRandomUniformInt", "shape!, seed, minval, maxval -> output:dtype",
                  Seed),
      fillBetween("StatelessRandomUniformIntV2",
                  "shape!, key, counter, alg, minval, maxval -> output:dtype", Key),
      multinomial("Multinomial", "logits, num_samples! -> output:output_dtype", State),
      multinomial("StatelessMultinomial", "logits, num_samples!, seed -> output:output_dtype",
                  Seed),
      {"StatelessRandomGetAlg", "-> alg:int32", philox},
      {"StatelessRandomGetKeyCounter", "seed -> key:uint64, counter:uint64", keyAndCounter},
      {"StatelessRandomGetKeyCounterAlg", "seed -> key:uint64, counter:uint64, alg:int32",
       keyAndCounter},
      {"RngReadAndSkip", "resource&, alg!, delta -> value:int64", readAndSkip, {}, Effect::Writes},
  };
}

/// These run on the host, since rejection sampling and shuffling are sequential.
OpDefs hostOps() {
  using enum Source;
  return {
      filling("TruncatedNormal", State, &RandomStream::truncatedNormal),
      filling("StatelessTruncatedNormal", Seed, &RandomStream::truncatedNormal),
      filling("StatelessTruncatedNormalV2", Key, &RandomStream::truncatedNormal),
      shuffle("RandomShuffle", "value -> output:T", State),
      shuffle("StatelessShuffle", "value, key, counter, alg -> output:T", Key),
      {"StatelessRandomGammaV2", "shape!, seed, alpha -> output:dtype",
       [](const TfOp &op) {
         return sampleEach(op, "Gammas", RandomStream::ofSeed(op[1]), {op[2]});
       }},
      {"StatelessRandomGammaV3", "shape!, key, counter, alg, alpha -> output:dtype",
       [](const TfOp &op) {
         return sampleEach(op, "Gammas", RandomStream::ofKey(op, 1), {op[4]});
       }},
      randomOp("RandomGamma", "shape!, alpha -> output:T", State, sampleFromState("Gammas"), {}),
      randomOp("RandomPoissonV2", "shape!, rate -> output:dtype", State,
               sampleFromState("Poissons"), {{"dtype", DType::Int64}}),
      {"StatelessRandomPoisson", "shape!, seed, lam -> output:dtype",
       [](const TfOp &op) {
         return sampleEach(op, "Poissons", RandomStream::ofSeed(op[1]), {op[2]});
       }},
      randomOp("ParameterizedTruncatedNormal",
               "shape!, means, stdevs, minvals, maxvals -> output:dtype", State, boundedNormalRows,
               {}),
      {"StatelessParameterizedTruncatedNormal",
       "shape!, seed, means, stddevs, minvals, maxvals -> output:dtype",
       [](const TfOp &op) {
         return sampleEach(op, "BoundedNormals", RandomStream::ofSeed(op[1]), normalParameters(op));
       }},
      {"StatelessRandomBinomial",
       "shape!, seed, counts, probs -> output:dtype",
       [](const TfOp &op) {
         return sampleEach(op, "Binomials", RandomStream::ofSeed(op[1]), {op[2], op[3]});
       },
       {{"dtype", DType::Int64}}},
  };
}

const OpFamily compiled(Tier::All, compiledOps), onHost(Tier::Host, hostOps);

} // namespace
} // namespace headrace
