"""The calls that test each op, exported with unknown sizes and run in TensorFlow and Headrace.

The calls of many ops share a graph. HEADRACE_EXPORT_CALLS is how many of each op's calls to try.
"""

import itertools
import os
import random

import numpy as np
import pytest
import tensorflow as tf

import headrace
from conftest import sampled
from differential import Traced, assert_same, eager, has_kernel, sample
from exported import Exported
from test_ops import CASES, FAILURES

CALLS_PER_OP = int(os.environ.get("HEADRACE_EXPORT_CALLS", "1"))
OPS_PER_GRAPH = 16
# A mesh needs every size, and has tests of its own.
NAMES = [op for op in CASES if not op.startswith(("Relayout", "CopyToMesh"))]
# The ranks and lengths of what these give depend on which sizes are 1.
NEED_SIZES = ["Squeeze", "BroadcastGradientArgs"]
# An export cannot give TensorFlow the random stream of these, nor the variants of the last.
NOT_EXPORTED = [
    "RandomPoissonV2",
    "ParameterizedTruncatedNormal",
    "UniformCandidateSampler",
    "LogUniformCandidateSampler",
    "FixedUnigramCandidateSampler",
    "SampleDistortedBoundingBoxV2",
    "RaggedTensorToVariantGradient",
]
NAMES = [op for op in NAMES if op not in NEED_SIZES + NOT_EXPORTED]
GROUPS = [NAMES[first : first + OPS_PER_GRAPH] for first in range(0, len(NAMES), OPS_PER_GRAPH)]


def check(function, inputs, wanted, folder, tolerances=None, symbolic=True):
    exported = Exported(Traced(function, inputs, folder), inputs, symbolic)
    for run in (exported.in_tensorflow, exported.in_headrace):
        for i, (got, answer) in enumerate(zip(run(), wanted, strict=True)):
            label, tolerance = tolerances[i] if tolerances else (f"output {i}", 1)
            assert_same(got, answer, f"{label}, {run.__name__}", tolerance)


def chosen_calls(op):
    dtypes, calls = CASES[op]
    dtypes = [dtype for dtype in dtypes if has_kernel(op, dtype)] or dtypes
    if op in ("Erf", "Erfc"):
        # TensorFlow's own float64 kernels give NaN at the infinities.
        dtypes = [dtype for dtype in dtypes if dtype != "float64"]
    dice = random.Random(op)
    for dtype in dice.choices(dtypes, k=CALLS_PER_OP):
        yield from dice.sample(available := list(calls(dtype)), min(len(available), 1))


@pytest.mark.parametrize("ops", [*sampled(GROUPS, 4), NEED_SIZES], ids=lambda ops: ops[0])
def test_ops(ops, tmp_path):
    calls = [(op, call) for op in ops for call in chosen_calls(op)]
    wanted, tolerances = [], []
    for op, call in calls:
        answers = eager(call.plain or call.function, call.inputs)
        wanted += answers
        tolerances += [(op, call.tolerance)] * len(answers)

    def all_calls(*inputs):
        inputs = iter(inputs)
        return [c.function(*itertools.islice(inputs, len(c.inputs))) for _, c in calls]

    inputs = [a for _, call in calls for a in call.inputs]
    check(all_calls, inputs, wanted, tmp_path, tolerances, symbolic=ops is not NEED_SIZES)


@pytest.mark.parametrize("op", NOT_EXPORTED)
def test_an_op_that_tensorflow_cannot_take_is_refused(op, tmp_path):
    call = next(chosen_calls(op))
    with pytest.raises(headrace.Error, match="an export can"):
        Exported(Traced(call.function, call.inputs, tmp_path), call.inputs, symbolic=True)


def growing_list(x):
    def step(i, array):
        return i + 1, array.write(i, x[: i + 1])

    array = tf.TensorArray(x.dtype, 0, True, False, infer_shape=False)
    array = tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, [0, array])[1]
    return array.concat(), array.read(1)


def nested(x, choice):
    def step(i, y):
        cases = [lambda: y + x, lambda: tf.concat([y, x], 0)[1::2], lambda: y[::-1] * 0.5]
        return i + 1, tf.switch_case((choice + i) % 4, cases)

    return tf.while_loop(lambda i, y: (tf.reduce_sum(abs(y)) < 40) & (i < 6), step, [0, x])


def gradient_of_a_loop(x, w):
    with tf.GradientTape() as tape:
        tape.watch(w)
        y = tf.scan(lambda h, row: tf.tanh(h @ w + row), x, x[0])
    return tape.gradient(y, w)


PROGRAMS = {
    **{
        f"list of {dtype}": (growing_list, [sample(dtype, 4, 2)])
        for dtype in ["float32", "bfloat16", "uint64", "bool", "complex64", "string"]
    },
    "nested": (nested, [sample("float32", 5), np.array(1, "int32")]),
    "gradient of a loop": (
        gradient_of_a_loop,
        [sample("float32", 4, 2, 3), sample("float32", 3, 3)],
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_control_flow(name, tmp_path):
    function, inputs = PROGRAMS[name]
    function = tf.function(function, autograph=False)
    check(function, inputs, eager(function, inputs), tmp_path)


@pytest.mark.parametrize(
    "name", ["index past the end", "division by zero", "broadcast", "product", "slice", "bias"]
)
def test_what_fails_still_does(name, tmp_path):
    function, inputs, node = FAILURES[name]
    exported = Exported(Traced(function, inputs, tmp_path), inputs, symbolic=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match=node):
        exported.in_tensorflow()
    with pytest.raises(headrace.Error, match=node):
        exported.in_headrace()
