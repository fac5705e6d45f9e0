"""Special functions. TensorFlow's own are less exact in places."""

import numpy as np
import tensorflow as tf

from differential import MODES, sample
from op_cases import HOST_MODES, Call, case, ops, positional

EDGES = [0, 1, 2, np.nan, np.inf, -np.inf]
POINTS = np.r_[EDGES, np.geomspace(1e-6, 80, 90), -np.geomspace(1e-3, 30, 20)]


def in_both_widths(op, *inputs, tolerance=100, modes=HOST_MODES):
    """float32 is held to TensorFlow's float64."""

    def function(*xs, through="float32"):
        narrow = positional(op)(*(tf.cast(tf.cast(x, "float32"), through) for x in xs))
        return positional(op)(*xs), tf.cast(narrow, "float32")

    inputs = [np.array(x, "float64") for x in inputs]
    return Call(function, inputs, lambda *xs: function(*xs, through="float64"), tolerance, modes)


@case(
    "BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 "
    "Dawsn Expint FresnelCos FresnelSin Spence",
    ["float64"],
)
def _(op, dtype):
    # TensorFlow's Y1(0) is -inf in float64, but NaN in float32.
    yield in_both_widths(op, POINTS[op is ops.BesselY1 :], tolerance=2, modes=MODES)


@case("Betainc", ["float64"])
def _(op, dtype):
    sizes = [-1, 0, 0.01, 0.5, 1, 3, 40, np.nan]
    yield in_both_widths(
        op, *np.meshgrid(sizes, sizes, [-1, 0, 1e-4, 0.3, 0.5, 0.99, 1, 2, np.nan])
    )
    yield in_both_widths(op, 2, 3, sample(dtype, 5, low=0, high=1))


@case("Zeta", ["float64"])
def _(op, dtype):
    yield in_both_widths(op, np.c_[[0.5, 1, 1.1, 2, 3, 7.5, 20]], [-2.3, -1, 0, 0.1, 1, 9, 300])
    yield in_both_widths(op, np.inf, [-1, 0, 0.5, 2, np.inf])


@case("Polygamma", ["float64"])
def _(op, dtype):
    yield in_both_widths(op, np.c_[[-1, 0, 0.5, 1, 2, 5]], [-2.3, -1, 0, 0.1, 1, 9, 300])


@case("IgammaGradA RandomGammaGrad", ["float64"])
def _(op, dtype):
    grid = np.meshgrid([0.05, 0.7, 1, 2, 9, 14], [0, 0.05, 0.9, 2.5, 11, 55])
    yield in_both_widths(op, *grid, tolerance=100 if op is ops.IgammaGradA else 1000)
