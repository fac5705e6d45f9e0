"""Random ops give TensorFlow's own numbers. test_randomness.py has what needs several calls."""

import functools
import inspect
import itertools

import numpy as np
import tensorflow as tf

from differential import sample
from op_cases import FLOATS, HOST_MODES, TESTED_ELSEWHERE, Call, case, failure, ops, positional

TESTED_ELSEWHERE["RngReadAndSkip"] = "test_randomness.py"

SEED = np.int32([7, -2])
KEY = np.uint64([0xFEDCBA9876543210])
# Its lower half wraps around within a few blocks.
COUNTER = np.uint64([2**64 - 3, 5])
# An eager op keeps its counter for as long as the process lives, so no two share a seed.
FRESH_SEEDS = itertools.count(1)


def calls(op, draw, *inputs, **options):
    """`draw` gets the op, with the source of its bits filled in, and `inputs`."""
    names = inspect.signature(op).parameters
    if "seed2" in names:
        first = next(FRESH_SEEDS)

        def stateful(*inputs):
            seconds = itertools.count(-1)
            return draw(lambda **rest: op(seed=first, seed2=next(seconds), **rest), *inputs)

        return Call(stateful, list(inputs), **options)
    if "seed" in names:
        return Call(
            lambda seed, *inputs: draw(functools.partial(op, seed=seed), *inputs),
            [SEED, *inputs],
            **options,
        )
    return Call(
        lambda key, counter, *inputs: draw(
            functools.partial(op, key=key, counter=counter, alg=3), *inputs
        ),
        [KEY, COUNTER, *inputs],
        **options,
    )


def filled(dtypes):
    """Draws an odd shape in each type, and one that is only known when the model runs."""

    def draw(op, shape):
        known = [op(shape=[3, 37], dtype=dtype) for dtype in dtypes]
        return [*known, op(shape=shape, dtype=dtypes[0]), op(shape=shape * 0, dtype=dtypes[0])]

    return draw


@case("RandomUniform StatelessRandomUniform StatelessRandomUniformV2", ["int32"])
def _(op, dtype):
    yield calls(op, filled(FLOATS), np.int32([5, 1001]), tolerance=0)


@case("RandomStandardNormal StatelessRandomNormal StatelessRandomNormalV2", ["int32"])
def _(op, dtype):
    yield calls(op, filled(FLOATS), np.int32([5, 1001]))


@case("TruncatedNormal StatelessTruncatedNormal StatelessTruncatedNormalV2", ["int32"])
def _(op, dtype):
    yield calls(op, filled(FLOATS), np.int32([5, 1001]), modes=HOST_MODES)


@case("StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2", ["int32"])
def _(op, dtype):
    yield calls(op, filled(["uint32", "int32", "uint64", "int64"]), np.int32([2, 9]))


@case("RandomUniformInt StatelessRandomUniformInt StatelessRandomUniformIntV2", ["int32", "int64"])
def _(op, dtype):
    def draw(op, low, high):
        widest = [tf.constant(end, dtype) for end in (low.dtype.min, low.dtype.max)]
        return [op(shape=[3, 37], minval=a, maxval=b) for a, b in [(low, high), widest]]

    yield calls(op, draw, np.array(-5, dtype), np.array(12, dtype))


@case("Multinomial StatelessMultinomial", ["float32", "float16", "float64"])
def _(op, dtype):
    def draw(op, x):
        return [op(logits=x, num_samples=1), op(logits=x, num_samples=9, output_dtype=tf.int32)]

    logits = sample(dtype, 3, 150 if dtype == "float32" else 7)
    logits[0, 1:4] = -np.inf, np.nan, np.inf
    yield calls(op, draw, logits)


@case("RandomShuffle StatelessShuffle", ["float32", "string"])
def _(op, dtype):
    def draw(op, x):
        return [op(value=part) for part in (x, x[:, 0], x[0, 0], x[:0])]

    yield calls(op, draw, sample(dtype, 23, 2), modes=HOST_MODES)


@case("StatelessRandomGammaV2 StatelessRandomGammaV3", ["int32"])
def _(op, dtype):
    def draw(op, alphas):
        return [op(shape=[50, 2, 2], alpha=tf.cast(alphas, to)) for to in (tf.float32, tf.float64)]

    yield calls(op, draw, np.array([[0.3, 1], [2.5, 80]]), modes=HOST_MODES)


@case("StatelessRandomBinomial", ["float32", "float64", "int32"])
def _(op, dtype):
    def draw(op, n, p):
        return op(shape=[40, 4, 6], counts=n, probs=p, dtype=tf.int32)

    counts = np.array([[0], [6], [40], [900]], dtype)
    yield calls(op, draw, counts, np.array([0, 0.01, 0.25, 0.5, 0.8, 1], dtype), modes=HOST_MODES)


@case("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg", ["int32", "int64"])
def _(op, dtype):
    yield Call(positional(op), [np.array([-3, np.iinfo(dtype).max], dtype)])


@case("StatelessRandomGetAlg", ["int32"])
def _(op, dtype):
    yield Call(lambda x: x + op(), [sample(dtype, 2)])


@failure("draw", SEED, np.array(4, "int32"))
def empty_range_of_integers(seed, end):
    return ops.StatelessRandomUniformInt(shape=[2], seed=seed, minval=4, maxval=end, name="draw")


@failure("draw", KEY, COUNTER, np.array(2, "int32"))
def algorithm_other_than_philox(key, counter, alg):
    return ops.StatelessRandomUniformV2(shape=[2], key=key, counter=counter, alg=alg, name="draw")
