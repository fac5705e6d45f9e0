"""The op cases on a plugin of PJRT, and the places where XLA's own meaning would be wrong.

Each compiled op gets a seeded sample of its calls. HEADRACE_ALL_DEVICE_CASES runs them all.
"""

import os
import random
import re

import numpy as np
import pytest
import tensorflow as tf

from conftest import ROOT, sampled
from differential import DEVICE, compare, compare_failure, has_kernel, sample
from test_ops import CASES, FAILURES

COMPILED = re.findall(r"`(\w+)`", (ROOT / "docs" / "ops.md").read_text().split("## On the host")[0])
SPECIALS = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, -2.5, 3e9, -3e9, 1e19, 255.9])


def on_device(function, inputs, folder, **options):
    """Compares with TensorFlow, and checks that the host has computed nothing."""
    traced = compare(function, inputs, folder, modes=["device"], **options)
    report = traced.load(device=DEVICE).explain(**{f"x{i}": x for i, x in enumerate(inputs)})
    assert not report["host_ops"] and not report["kernels"]
    return report


@pytest.mark.parametrize("op", sampled(sorted(set(COMPILED) & set(CASES)), 4))
def test_op(op, tmp_path):
    dtypes, make = CASES[op]
    dtypes = [dtype for dtype in dtypes if has_kernel(op, dtype)] or dtypes
    dtypes = dtypes[:1] if op.startswith("Logical") or op in ("All", "Any") else dtypes
    if "HEADRACE_ALL_DEVICE_CASES" in os.environ:
        calls = [call for dtype in dtypes for call in make(dtype)]
    else:
        seeded = random.Random(op)
        real = [dtype for dtype in dtypes if not re.match("complex|string", dtype)] or dtypes
        calls = [seeded.choice(list(make(seeded.choice(real))))]
    for call in calls:
        compare(call.function, call.inputs, tmp_path, call.plain, ["device"], call.tolerance)


@pytest.mark.parametrize("name", FAILURES)
def test_failure_names_the_node(name, tmp_path):
    function, inputs, node = FAILURES[name]
    compare_failure(function, inputs, tmp_path, f"'{node}", modes=["device"])


def test_nan_goes_through_maxima(tmp_path):
    def function(x, y):
        rows = tf.stack([x, y])
        return tf.maximum(x, y), tf.minimum(y, x), tf.nn.relu(x), tf.reduce_max(rows, 0)

    on_device(function, [SPECIALS, SPECIALS[::-1].copy()], tmp_path)


def test_floats_that_fit_no_integer(tmp_path):
    types = [tf.int32, tf.int64, tf.bool]
    on_device(lambda x: [tf.cast(x, dtype) for dtype in types], [SPECIALS], tmp_path)


def test_a_whole_quotient_is_not_rounded_down(tmp_path):
    divisors = np.arange(1, 61, dtype=np.float32)
    x = np.outer(np.arange(1, 40, dtype=np.float32), divisors)
    on_device(lambda x: (x // divisors, x // 41.0, tf.cast(x / 47.0, tf.int32)), [x], tmp_path)


def test_integer_division_and_large_powers(tmp_path):
    x, y = np.int32([-7, 7, -7, 7, 3, -1]), np.int32([2, -2, -2, 2, 1000, 129])
    on_device(lambda x, y: (x // y, x % y, tf.pow(x, tf.abs(y))), [x, y], tmp_path)


def test_the_last_of_equal_indices_wins(tmp_path):
    inputs = [sample("float32", 4, 3), np.int32([[1], [3], [1], [1], [0]]), sample("float32", 5, 3)]
    on_device(tf.tensor_scatter_nd_update, inputs, tmp_path)


def test_16_bit_floats_are_summed_in_float32(tmp_path):
    x = np.ones(5000, np.float16)
    on_device(tf.reduce_sum, [x], tmp_path, plain=lambda x: tf.constant(5000, tf.float16))


def test_random_bits_are_tensorflows(tmp_path):
    def function(seed):
        return tf.random.stateless_uniform([5, 7], seed, None, None, tf.uint32)

    on_device(function, [np.int64([3, 1 << 40])], tmp_path)


def test_loops_and_branches_are_one_cluster(tmp_path):
    def function(x, trips):
        def step(i, total, rows):
            total = tf.cond(total[0] > 0, lambda: total - x[i], lambda: tf.tanh(total) + x[i])
            return i + 1, total, rows.write(i, total)

        start = (0, x[0], tf.TensorArray(tf.float32, 6, element_shape=[4]))
        last, total, rows = tf.while_loop(lambda i, *_: i < trips, step, start)
        return x[last - 1] * total, rows.stack()

    inputs = [sample("float32", 6, 4), np.asarray(np.int32(5))]
    report = on_device(function, inputs, tmp_path, plain=tf.function(function, autograph=False))
    assert (len(report["clusters"]), report["loops"], report["conditionals"]) == (1, 1, 1)


@pytest.mark.parametrize(
    ("start", "stride", "goes_on"),
    [
        (0, 1, lambda i, _: i < 7),
        (2, 3, lambda i, _: i <= 11),
        (9, -2, lambda i, _: i > -4),
        (0, 1, lambda i, _: (i < 9) & (2 * i < 7)),
        (0, 1, lambda i, x: (i < 50) & (x[0] < 20)),
    ],
)
def test_a_loop_with_a_counter_makes_each_trip(start, stride, goes_on, tmp_path):
    def function(x):
        return tf.while_loop(goes_on, lambda i, x: (i + stride, x * 2 + 1), (start, x))[1]

    on_device(function, [np.float32([1, -3])], tmp_path, plain=tf.function(function))


@pytest.mark.parametrize("place", ["test", "step"])
def test_a_failure_ends_a_loop(place, tmp_path):
    """Neither loop would end by itself, as XLA clamps an index."""

    def function(x):
        def pick(i):
            return tf.gather(x, i * i, name="pick")

        return tf.while_loop(
            lambda i, total: (pick(i) if place == "test" else total) > 0,
            lambda i, total: (i + 1, total + (pick(i) if place == "step" else 1)),
            (0, x[0]),
        )

    compare_failure(function, [np.ones(9, np.float32)], tmp_path, "pick'", modes=["device"])
