"""The special functions over their whole ranges, against answers of many more digits."""

import mpmath as mp
import numpy as np
import pytest
import tensorflow as tf

from differential import Traced
from op_cases import positional


def scaled(function, sign):
    return lambda x: function(x) * mp.exp(sign * x)


def envelope(x):
    """Near a zero of a wave, the error is relative to its height and to its angle."""
    return np.maximum(x, 1) ** 0.5 * (x > 0.5)


# Each op's exact function, its largest argument, and a size that its error may be relative to.
FUNCTIONS = {
    "Dawsn": (lambda x: x * mp.hyp1f1(1, 1.5, -x * x), 1e30, np.zeros_like),
    "Expint": (mp.ei, 80, np.ones_like),
    "FresnelCos": (mp.fresnelc, 1e4, lambda x: x),
    "FresnelSin": (mp.fresnels, 1e4, lambda x: x * (x > 1)),
    "Spence": (lambda x: mp.re(mp.polylog(2, 1 - x)), 1e30, np.zeros_like),
}
for n in 0, 1:
    i, k = (lambda x, n=n, f=f: f(n, x) for f in (mp.besseli, mp.besselk))
    FUNCTIONS |= {
        f"BesselI{n}": (i, 80, np.zeros_like),
        f"BesselI{n}e": (scaled(i, -1), 1e30, np.zeros_like),
        f"BesselK{n}": (k, 80, np.zeros_like),
        f"BesselK{n}e": (scaled(k, 1), 1e30, np.zeros_like),
        f"BesselJ{n}": (lambda x, n=n: mp.besselj(n, x), 1e4, envelope),
        f"BesselY{n}": (lambda x, n=n: mp.bessely(n, x), 1e4, envelope),
    }


def check(function, exact, inputs, folder, floor=0, wide_error=2e-14):
    def both(*xs):
        return function(*xs), function(*(tf.cast(x, "float32") for x in xs))

    inputs = [np.float64(np.float32(x)) for x in inputs]
    with mp.workdps(45):
        wanted = np.float64([exact(*map(mp.mpf, xs)) for xs in zip(*inputs, strict=True)])
    wide, narrow = Traced(both, inputs, folder).run(inputs, "exact")
    for got, bound in (wide, wide_error), (narrow, 2**-23):
        assert np.max(abs(got - wanted) / np.maximum(abs(wanted), floor)) < bound


@pytest.mark.parametrize("op", FUNCTIONS)
def test_functions_of_one_number(op, tmp_path):
    exact, largest, floor = FUNCTIONS[op]
    joints = np.float32([0.5, 2, 4, 8])
    x = np.r_[np.geomspace(1e-9, largest, 25), np.linspace(0.03, 12, 30), joints]
    x = np.r_[x, np.nextafter(joints, np.float32(0))]
    check(positional(getattr(tf.raw_ops, op)), exact, [x], tmp_path, floor(x))


def test_zeta(tmp_path):
    s, q = np.meshgrid([1.001, 1.5, 2, 5, 8, 8.5, 12], [0.01, 0.7, 1, 4, 5.5, 9, 12, 17, 300])
    check(tf.math.zeta, mp.zeta, [s.ravel(), q.ravel()], tmp_path)


def test_slope_of_the_incomplete_gamma_function(tmp_path):
    def exact(a, x):
        return -mp.diff(lambda a: mp.gammainc(a, x, mp.inf, regularized=True), a)

    a, x = np.meshgrid([0.01, 0.6, 1, 2, 3, 7.5, 12], [0.2, 1.1, 2.5, 3.9, 4.1, 13.5, 30])
    check(
        positional(tf.raw_ops.IgammaGradA),
        exact,
        [a.ravel(), x.ravel()],
        tmp_path,
        wide_error=1e-13,
    )
