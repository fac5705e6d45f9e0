"""Special functions, order statistics, and solvers for matrices of special forms."""

from typing import Any

import numpy as np
import tensorflow as tf

from workloads import Graph, Op, add


def positives(g: Graph) -> Any:
    return g.floats(4096, low=1.1, high=9)


add(
    "BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 "
    "Dawsn Expint FresnelCos FresnelSin Spence",
    lambda op, g: op(positives(g)),
)
add("Zeta IgammaGradA RandomGammaGrad", lambda op, g: op(positives(g), positives(g)))
add("Polygamma", lambda op, g: op(1.0, positives(g)))
add("Betainc", lambda op, g: op(positives(g), positives(g), g.floats(4096, low=0, high=1)))

add("NthElement", lambda op, g: op(g.floats(64, 256), 128))
add("HistogramFixedWidth", lambda op, g: op(g.floats(65536), [-2.0, 2.0], 100))


def approximate_top_k(op: Op, g: Graph) -> Any:
    x = g.floats(64, 1000)
    g.instead(*tf.math.top_k(x, 10))
    return op(x, 10)


def bucketize(op: Op, g: Graph) -> Any:
    x, boundaries = g.floats(16384), tf.linspace(-2.0, 3.0, 50)
    g.instead(tf.searchsorted(boundaries, x))
    return op([x], [boundaries])


def transform(op: Op, g: Graph) -> Any:
    x = g.floats(
        16,
        32,
        17 if op.name == "IRFFTND" else 32,
        dtype="float32" if op.name == "RFFTND" else "complex64",
    )
    g.instead(Op(op.name[:-2] + "2D")(x, *[[32, 32]] * ("RFFT" in op.name)))
    return op(x, [32, 32], [1, 2])


add("ApproxTopK", approximate_top_k)
add("BoostedTreesBucketize", bucketize)
add("FFTND IFFTND RFFTND IRFFTND", transform)
add("MatrixSolveLs", lambda op, g: op(g.floats(8, 64, 16), g.floats(8, 64, 4), np.float64(0.1)))
add("MatrixSquareRoot", lambda op, g: op(g.floats(4, 16, 16) + 20 * tf.eye(16)))
add(
    "TridiagonalSolve",
    lambda op, g: op(g.floats(16, 3, 256) + [[0], [9], [0]], g.floats(16, 256, 4)),
)
add(
    "TridiagonalMatMul",
    lambda op, g: op(*(g.floats(16, 1, 256) for _ in range(3)), g.floats(16, 256, 16)),
)
add(
    "BandedTriangularSolve",
    lambda op, g: op(g.floats(16, 3, 256) + [[12], [0], [0]], g.floats(16, 256, 4)),
)
