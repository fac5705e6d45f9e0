// Ops that choose among classes or boxes, most of them at random.

#include "compiler/frontend/tensorflow/ops/Composing.h"
#include "compiler/frontend/tensorflow/ops/RandomStream.h"
#include "compiler/frontend/tensorflow/ops/host/Expect.h"

namespace headrace {
namespace {

Array trueClasses(const TfOp &op) {
  Array classes = expect(op, 0, DType::Int64, 2);
  return requireShape(classes, {classes.size(0), op.integer("num_true")}, "true_classes");
}

int64_t positiveCount(const TfOp &op, StringRef name) {
  int64_t count = op.integer(name);
  if (count < 1 || count > INT32_MAX)
    fail(Fault::Model, "its {} is {}; expected a positive number", name.str(), count);
  return count;
}

OpDef candidateSampler(StringRef name, StringRef kernel, std::vector<Default> defaults = {}) {
  SmallVector<StringRef> names = {"num_sampled", "unique", "range_max"};
  for (const Default &own : defaults)
    names.push_back(own.name);
  auto rewrite = [=](const TfOp &op) -> Results {
    constexpr int64_t blocksPerCandidate = 512;
    Array classes = trueClasses(op);
    int64_t count = positiveCount(op, "num_sampled");
    RandomStream stream = RandomStream::reserve(op, count * blocksPerCandidate);
    return callHost(
        op.builder(), kernel, {stream.key, stream.counter, classes}, settingsNamed(op, names),
        {{DType::Int64, {count}}, {DType::Float32, classes.shape()}, {DType::Float32, {count}}});
  };
  defaults.insert(defaults.end(), {{"seed", 0}, {"seed2", 0}});
  return {name,
          "true_classes -> sampled_candidates:int64, true_expected_count:float32, "
          "sampled_expected_count:float32",
          rewrite, defaults, Effect::Writes};
}

Results accidentalHits(const TfOp &op) {
  trueClasses(op);
  expect(op, 1, DType::Int64, 1);
  Extent hits = Extent::found(0);
  return op.onHost({{DType::Int32, {hits}}, {DType::Int64, {hits}}, {DType::Float32, {hits}}});
}

Array batchOfBoxes(const TfOp &op, size_t index) {
  Array boxes = expect(op, index, DType::Float32, 3);
  return requireShape(boxes, {boxes.size(0), boxes.size(1), 4}, "the boxes");
}

Results randomCrop(const TfOp &op) {
  Array shape = requireShape(op[0], Size(3), "image_size");
  requireType(shape, Ints);
  RandomStream stream = op.operandCount() > 3
                            ? RandomStream::ofSeed(op[3])
                            : RandomStream::reserve(op, positiveCount(op, "max_attempts"));
  SmallVector<Array> inputs = {stream.key, stream.counter, shape, batchOfBoxes(op, 1),
                               expect(op, 2, DType::Float32, 0)};
  if (stream.seed.value())
    inputs.push_back(stream.seed);
  return callHost(op.builder(), "DistortedCrop", inputs,
                  settingsNamed(op, {"aspect_ratio_range", "area_range", "max_attempts",
                                     "use_image_if_no_bounding_boxes"}),
                  {{shape.dtype(), {3}}, {shape.dtype(), {3}}, {DType::Float32, {1, 1, 4}}});
}

Results drawBoxes(const TfOp &op) {
  Array images = expectRank(op, 0, 4);
  requireType(images, Floats);
  op.builder().require(format::Relation::Equal, batchOfBoxes(op, 1).size(0), images.size(0),
                       "there are boxes for {0} images, of {1}");
  expect(op, 2, DType::Float32, 2);
  return op.onHost({{images.dtype(), images.shape()}});
}

Results suppressOverlaps(const TfOp &op) {
  Size count = expect(op, 1, DType::Float32, 1).size(0);
  requireShape(expect(op, 0, DType::Float32), {count, count}, "the overlaps");
  expect(op, 2, DType::Int32, 0);
  expect(op, 3, DType::Float32, 0);
  expect(op, 4, DType::Float32, 0);
  return op.onHost({{DType::Int32, {Extent::found(0)}}});
}

formats::Attribute listOfReals(std::initializer_list<float> numbers) {
  formats::Attribute::List list;
  for (float number : numbers)
    list.push_back({number});
  return {list};
}

OpDefs samplerOps() {
  std::vector<Default> crops = {{"aspect_ratio_range", listOfReals({0.75F, 1.33F})},
                                {"area_range", listOfReals({0.05F, 1})},
                                {"max_attempts", 100},
                                {"use_image_if_no_bounding_boxes", false},
                                {"seed", 0},
                                {"seed2", 0}};
  return {
      candidateSampler("UniformCandidateSampler", "UniformCandidates"),
      candidateSampler("LogUniformCandidateSampler", "LogUniformCandidates"),
      candidateSampler("FixedUnigramCandidateSampler", "FixedUnigramCandidates",
                       {{"vocab_file", ""},
                        {"distortion", 1.0},
                        {"num_reserved_ids", 0},
                        {"num_shards", 1},
                        {"shard", 0},
                        {"unigrams", listOfReals({})}}),
      {"ComputeAccidentalHits",
       "true_classes, sampled_candidates -> indices:int32, ids:int64, weights:float32",
       accidentalHits},
      {"SampleDistortedBoundingBoxV2",
       "image_size, bounding_boxes, min_object_covered -> begin:T, size:T, bboxes:float32",
       randomCrop, crops, Effect::Writes},
      {"StatelessSampleDistortedBoundingBox",
       "image_size, bounding_boxes, min_object_covered, seed -> begin:T, size:T, bboxes:float32",
       randomCrop, crops},
      {"DrawBoundingBoxesV2",
       "images, boxes, colors -> output:T",
       drawBoxes,
       {{"T", DType::Float32}}},
      {"NonMaxSuppressionWithOverlaps",
       "overlaps, scores, max_output_size, overlap_threshold, score_threshold -> "
       "selected_indices:int32",
       suppressOverlaps},
  };
}

const OpFamily samplerFamily(Tier::Host, samplerOps);

} // namespace
} // namespace headrace
