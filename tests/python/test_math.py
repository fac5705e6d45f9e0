"""The error bounds and special values of the polynomials, as docs/numerics.md has them."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from differential import CPU_FLAGS, Traced, compare, sample

FUNCTIONS = {
    "exp": (tf.exp, np.exp),
    "expm1": (tf.math.expm1, np.expm1),
    "log": (tf.math.log, np.log),
    "log1p": (tf.math.log1p, np.log1p),
    "tanh": (tf.tanh, np.tanh),
    "logistic": (tf.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
    "erf": (tf.math.erf, np.vectorize(math.erf)),
    "erfc": (tf.math.erfc, np.vectorize(math.erfc)),
    "sin": (tf.sin, np.sin),
    "cos": (tf.cos, np.cos),
    "rsqrt": (tf.math.rsqrt, lambda x: 1 / np.sqrt(x)),
    "tan": (tf.tan, np.tan),
    **{
        name: (getattr(tf, name), getattr(np, name.replace("a", "arc", name[0] == "a")))
        for name in ["asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"]
    },
}
DOCS = (Path(__file__).parents[2] / "docs" / "numerics.md").read_text()
BOUNDS = {
    name: float(bound) for name, bound in re.findall(r"^\| `(\w+)` \| ([\d.]+) \|", DOCS, re.M)
}
TINY = np.finfo("float32").tiny

pytestmark = pytest.mark.skipif("fma" not in CPU_FLAGS, reason="the bounds are for CPUs with FMA")


def run(name, x, folder):
    with np.errstate(all="ignore"):
        return Traced(FUNCTIONS[name][0], [x], folder).run([x])[0], FUNCTIONS[name][1](
            x.astype("f8")
        )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_bound(name, tmp_path):
    # Every 1,021st normal float, and the floats nearest to each multiple of a quarter turn.
    x = np.arange(0x00800000, 0x7F800000, 1021, dtype="u4").view("f4")
    x = np.concatenate([x, np.float32(np.arange(1, 20_000) * np.pi / 2)])
    got, exact = run(name, np.concatenate([x, -x]), tmp_path)
    with np.errstate(all="ignore"):
        rounded = exact.astype("f4")
    ordinary = np.isfinite(rounded) & (np.abs(exact) > 2 * TINY)
    errors = np.abs(got[ordinary] - exact[ordinary]) / np.spacing(np.abs(rounded[ordinary]))
    assert errors.max() <= BOUNDS[name]
    assert np.all(np.abs(got[np.abs(exact) <= 2 * TINY]) <= 3 * TINY)
    np.testing.assert_array_equal(got[~np.isfinite(rounded)], rounded[~np.isfinite(rounded)])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_values_are_exact(name, tmp_path):
    x = np.float32(
        [
            0.0,
            -0.0,
            np.inf,
            -np.inf,
            np.nan,
            *{"log": [1], "rsqrt": [1, 4], "log1p": [-1], "atanh": [1, -1]}.get(name, []),
        ]
    )
    got, exact = run(name, x, tmp_path)
    np.testing.assert_array_equal(got, exact.astype("f4"))
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(exact[got == 0]))


def test_float64_error_bound(tmp_path):
    sizes = [*np.geomspace(1e-300, 1e300, 4001), *np.linspace(0, 30, 9001), *range(700, 712)]
    sizes += [*np.linspace(0, 1.1, 2001), *(np.arange(1, 2000) ** 2 * np.pi / 2)]
    x = np.array([*sizes, np.inf, np.nan])
    x = np.concatenate([x, -x])
    traced = Traced(lambda x: [ours(x) for ours, _ in FUNCTIONS.values()], [x], tmp_path)
    for mode in ("exact", "narrow"):
        for name, got in zip(FUNCTIONS, traced.run([x], mode), strict=True):
            with np.errstate(all="ignore"):
                exact = FUNCTIONS[name][1](x)
            np.testing.assert_allclose(got, exact, 1e-15, 5e-308, err_msg=f"{name}, {mode}")
            zeros = (exact == 0) & (x == 0)
            np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(exact[zeros]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_atan2_in_every_quadrant(dtype, tmp_path):
    sizes = np.array(
        [0, *np.geomspace(1e-18, 1e18, 61), *np.linspace(1, 3, 99), np.inf, np.nan], dtype
    )
    y, x = np.meshgrid(*[np.concatenate([sizes, -sizes])] * 2)
    (got,) = Traced(tf.atan2, [y, x], tmp_path).run([y, x])
    exact = np.arctan2(y.astype(np.longdouble), x)
    errors = np.abs(got - exact) / np.spacing(np.abs(exact.astype(dtype)))
    np.testing.assert_array_equal(np.isnan(got), np.isnan(exact))
    assert np.nanmax(errors) <= (BOUNDS["atan2"] if dtype == "f4" else 3)
    np.testing.assert_array_equal(np.signbit(got[exact == 0]), np.signbit(exact[exact == 0]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_pow_rounds_nearly_once_and_keeps_the_special_values(dtype, tmp_path):
    limits, random = np.finfo(dtype), np.random.default_rng(0)
    special = np.array(
        [0, 0.5, 1, 1.5, *range(2, 24), 2**23 + 1, 2**52 + 1, limits.max, np.inf, np.nan], dtype
    )
    x, y = (it.ravel() for it in np.meshgrid(*[np.concatenate([special, -special])] * 2))
    # Bases near 1 and far from it, and exponents that take the powers over the whole range.
    logs = np.geomspace(1e-6, np.log(limits.max) - 2, 100_000) * random.choice([-1, 1], 100_000)
    exponents = random.uniform(-1.02, 1.02, logs.size) * np.log(limits.max) / logs
    x, y = np.append(x, np.exp(logs)).astype(dtype), np.append(y, exponents).astype(dtype)
    with np.errstate(all="ignore"):
        exact = np.power(x.astype(np.longdouble), y)
        rounded = exact.astype(dtype)
    ordinary = np.isfinite(rounded) & (np.abs(exact) > 2 * limits.tiny)
    extreme = ~np.isfinite(rounded) | (rounded == 0)
    traced = Traced(tf.pow, [x, y], tmp_path)
    for mode in ("exact", "narrow"):
        (got,) = traced.run([x, y], mode)
        errors = np.abs(got - exact)[ordinary] / np.spacing(np.abs(rounded[ordinary]) / 2) / 2
        assert errors.max() <= BOUNDS["pow"], mode
        whole = ordinary & (exact == rounded) & (y == np.round(y)) & (np.abs(y) < 24)
        np.testing.assert_array_equal(got[whole | extreme], rounded[whole | extreme], mode)
        np.testing.assert_array_equal(
            np.signbit(got[rounded == 0]), np.signbit(exact[rounded == 0])
        )


def test_the_exponential_of_a_softmax(tmp_path):
    x = np.linspace(-90, 0, 200_001, dtype="f4")[None]
    (got,) = Traced(lambda x: tf.exp(x - tf.reduce_max(x, 1, True)), [x], tmp_path).run([x])
    bound = 4e-7 + 3e-9 * np.abs(x)
    assert np.all(np.abs(got - np.exp(x.astype("f8"))) <= bound * got + 2 * TINY)
    assert got[0, 0] == 0 and got[0, -1] == 1


def test_only_a_softmax_drops_the_check_for_overflow(tmp_path):
    def function(x):
        rows = tf.reduce_max(x, 1)
        return tf.exp(x - rows[:, None]), tf.exp(x - rows), tf.nn.softmax(x)

    x = sample("float32", 19, 19) * 60
    x[3], x[4, 5], x[5, 6], x[6, 7], x[7, 8] = -200, np.nan, np.inf, -np.inf, -1e30
    compare(function, [x], tmp_path)


# What a graph may make of the maximum, the exponentials and their sum. Only in the first three does
# the sum carry a NaN into every result.
SOFTMAX_USES = {
    "softmax": lambda x, top, powers, total: powers / total,
    "log_softmax": lambda x, top, powers, total: x - top - tf.math.log(total),
    "logsumexp": lambda x, top, powers, total: top + tf.math.log(total),
    "powers_too": lambda x, top, powers, total: (powers / total, powers),
    "maximum_too": lambda x, top, powers, total: (powers / total, top),
    "selected": lambda x, top, powers, total: tf.where(total > 1.5, total, powers),
    "zeroth_power": lambda x, top, powers, total: powers * tf.pow(total, tf.nn.relu(x)),
}


@pytest.mark.parametrize("use", SOFTMAX_USES)
def test_a_nan_anywhere_in_a_softmax_reaches_all_that_it_should(use, tmp_path):
    def function(x):
        top = tf.reduce_max(x, 1, keepdims=True)
        powers = tf.exp(x - top)
        return SOFTMAX_USES[use](x, top, powers, tf.reduce_sum(powers, 1, keepdims=True))

    x = sample("float32", 240, 139, low=-1, high=1)
    np.fill_diagonal(x[:139], np.nan)
    x[139] = np.nan
    compare(function, [x], tmp_path, tolerance=3)
