"""Random ops with parameters, and the ops that choose among classes and boxes."""

import numpy as np
import tensorflow as tf

from cases.randomness import calls
from cases.strings import call
from differential import sample
from op_cases import HOST_MODES, case, failure, ops, positional

FLOAT = ["float32"]


@case("RandomGamma", FLOAT)
def _(op, dtype):
    yield calls(
        op, lambda op, a: op(shape=[9, 2], alpha=a), np.float32([0.3, 1, 7]), modes=HOST_MODES
    )


@case("RandomPoissonV2 StatelessRandomPoisson", FLOAT)
def _(op, dtype):
    def draw(bound, rates):
        if op is ops.RandomPoissonV2:
            return bound(shape=[40], rate=rates), bound(shape=[1], rate=rates, dtype=tf.float32)
        return bound(shape=[40, 5], lam=rates, dtype=tf.int32)

    yield calls(op, draw, np.float32([0, 0.4, 9.9, 10, 3000]), modes=HOST_MODES)


@case("ParameterizedTruncatedNormal StatelessParameterizedTruncatedNormal", ["float32", "float64"])
def _(op, dtype):
    # With more samples than these, TensorFlow's answer depends on its number of threads.
    def draw(bound, rows):
        mean, deviation, low, high = tf.unstack(rows, 4, 1)
        name, shape = (
            ("stdevs", [5, 3]) if op is ops.ParameterizedTruncatedNormal else ("stddevs", [3, 5])
        )
        return [
            bound(shape=shape, means=mean, minvals=low, maxvals=high, **{name: deviation}),
            bound(
                shape=[2, 7], means=mean[0], minvals=low[0], maxvals=high[0], **{name: deviation[0]}
            ),
        ]

    rows = [[1, 2, -3, 4], [0, 1, -0.2, 0.3], [0, 1, 2, np.inf], [5, 2, -np.inf, 1], [0, 1, 3, 3.1]]
    yield calls(op, draw, np.array(rows, dtype), modes=HOST_MODES)


@case("UniformCandidateSampler LogUniformCandidateSampler FixedUnigramCandidateSampler", ["int64"])
def _(op, dtype):
    def draw(bound, classes):
        fixed = {"true_classes": classes, "num_true": 2, "num_sampled": 9, "range_max": 21}
        if op is ops.FixedUnigramCandidateSampler:
            weights = {"unigrams": np.arange(1.0, 41).tolist(), "distortion": 0.75}
            fixed |= {"num_reserved_ids": 2, "num_shards": 2, "shard": 0, **weights}
        return [bound(unique=flag, **fixed) for flag in (False, True)]

    yield calls(op, draw, np.int64([[0, 20], [3, 3], [7, 1]]), modes=HOST_MODES)


@case("ComputeAccidentalHits", ["int64"])
def _(op, dtype):
    yield call(
        positional(op, num_true=2), np.int64([[0, 9], [3, 3], [7, 1]]), np.int64([3, 1, 8, 3])
    )


@case("SampleDistortedBoundingBoxV2 StatelessSampleDistortedBoundingBox", ["int32"])
def _(op, dtype):
    def draw(bound, size, boxes):
        narrow = {"aspect_ratio_range": [2.0, 5.0], "area_range": [0.1, 0.2], "max_attempts": 3}
        whole = {"bounding_boxes": boxes[:, :0], "use_image_if_no_bounding_boxes": True}
        choices = [{"bounding_boxes": boxes}, {"bounding_boxes": boxes, **narrow}, whole]
        return [
            bound(image_size=size, min_object_covered=least, **choice)
            for choice in choices
            for least in (0.1, 0.9)
        ]

    boxes = np.float32([[[0.1, 0.2, 0.6, 0.9], [0.5, 0, 1, 0.3]]])
    yield calls(op, draw, np.int32([97, 130, 3]), boxes, modes=HOST_MODES)


@failure("crop", np.zeros((1, 0, 4), "float32"))
def crop_with_no_boxes(boxes):
    return positional(ops.StatelessSampleDistortedBoundingBox, name="crop")(
        [9, 9, 3], boxes, 0.1, [1, 2]
    )


@case("DrawBoundingBoxesV2", FLOAT)
def _(op, dtype):
    def function(images, boxes, colors):
        usual = [op(images=images[..., :n], boxes=boxes, colors=colors[:0]) for n in (1, 4)]
        return op(images=images, boxes=boxes, colors=colors), usual

    corners = sample(dtype, 2, 12, 2, low=-0.4, high=1.1)
    boxes = np.concatenate(
        [corners, corners + sample(dtype, 2, 12, 2, seed=1, low=-0.1, high=0.7)], 2
    )
    yield call(function, sample(dtype, 2, 13, 17, 4), boxes, sample(dtype, 3, 4))


@case("NonMaxSuppressionWithOverlaps", FLOAT)
def _(op, dtype):
    overlaps, scores = (sample("int32", *shape).astype(dtype) for shape in [(19, 19), (19,)])
    yield call(
        lambda *xs: [positional(op)(*xs, most, 2.0, -3.0) for most in (3, 19)], overlaps, scores
    )
