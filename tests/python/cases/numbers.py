"""Special functions, bits, complex numbers and quantization."""

import numpy as np
import tensorflow as tf

from differential import sample
from op_cases import FLOATS, HOST_MODES, Call, awkward, case, failure, name_of, ops, positional

COMPLEXES = ["complex64", "complex128"]
WIDE = ["float32", "float64"]


@case("Lgamma Digamma BesselI0 BesselI0e", WIDE)
def _(op, dtype):
    special = [0, 1, 2, 0.5, 1e-3, 9.99, 10, 39.9, 40.1, 80, np.nan]
    if op in (ops.Lgamma, ops.Digamma):
        special += [-1, -4, -20.5, 1e4, np.inf, -np.inf]
    x = np.concatenate([sample(dtype, 60, low=-6, high=14), np.array(special, dtype)])
    yield Call(positional(op), [x], tolerance=4)


@case("Erfinv Ndtri", WIDE)
def _(op, dtype):
    special = [0, 1, 0.5, 2**-11, 2**-9, 1 - 2**-20, np.nan]
    special += [-1, 2**-20 - 1] if op is ops.Erfinv else [1e-30]
    low = -1 if op is ops.Erfinv else 0
    x = np.concatenate([sample(dtype, 60, low=low, high=1), np.array(special, dtype)])
    yield Call(positional(op), [x], tolerance=2)


@case("Igamma Igammac", WIDE)
def _(op, dtype):
    a = np.array([-1, 0, 0.01, 0.5, 1, 3, 20, np.nan], dtype)[:, None]
    x = np.array([-1, 0, 1e-3, 0.7, 2, 4, 21, 25, 200, np.nan], dtype)
    yield Call(positional(op), [a, x], tolerance=4, modes=HOST_MODES)


@case("LeftShift RightShift", ["int32", "uint8", "int64"])
def _(op, dtype):
    yield Call(positional(op), [awkward(dtype), sample(dtype, 37, high=70)])


@case("PopulationCount", ["int32", "uint8", "int64"])
def _(op, dtype):
    yield Call(positional(op), [awkward(dtype)])


@case("NextAfter", WIDE)
def _(op, dtype):
    def bits(x, y):
        result = op(x1=x, x2=y)
        is_nan = tf.math.is_nan(result)
        return is_nan, tf.bitcast(tf.where(is_nan, tf.zeros_like(result), result), "uint32")

    yield Call(bits, [awkward(dtype), awkward(dtype, 1)])


@case("ApproximateEqual", ["float32"])
def _(op, dtype):
    yield Call(positional(op, tolerance=1.5), [awkward(dtype), awkward(dtype, 1)])


@case("Bitcast", ["float32", "int16", "complex128"])
def _(op, dtype):
    def function(x):
        pieces = [
            op(input=x, type=to) for to in ("uint8", "int16", "uint32")[: x.dtype.size // 2 + 1]
        ]
        return [*pieces, *(op(input=piece, type=x.dtype) for piece in pieces)]

    yield Call(function, [sample(dtype, 3, 19)])
    if dtype == "float32":
        targets = ["int64", "float64", "complex64"]
        yield Call(lambda x: [op(input=x, type=to) for to in targets], [sample(dtype, 19, 2)])


@case("Real Imag Conj ComplexAbs Angle", COMPLEXES)
def _(op, dtype):
    attrs = {} if op is ops.Conj else {"Tout": tf.as_dtype(dtype).real_dtype}
    x = np.concatenate([sample(dtype, 19), np.array([0, -1, 1j, 1e30 + 1e30j], dtype)])
    yield Call(positional(op, **attrs), [x])


@case("Complex", WIDE)
def _(op, dtype):
    function = positional(op, Tout=COMPLEXES[WIDE.index(dtype)])
    yield Call(function, [sample(dtype, 3, 1), np.array([0, 2.5, -np.inf], dtype)])


@case("CheckNumerics CheckNumericsV2", FLOATS[:1])
def _(op, dtype):
    yield Call(positional(op, message="loss"), [sample(dtype, 3, 19)])


@failure("check", awkward("float32"))
def not_finite(x):
    return ops.CheckNumerics(tensor=x, message="loss", name="check")


@failure("bits", sample("uint8", 2, 3))
def too_few_bytes(x):
    return tf.bitcast(x, "float32", name="bits")


GRIDS = [{}, {"num_bits": 3, "narrow_range": True}]


@case("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient", ["float32"])
def _(op, dtype):
    ranges = [{}, {"min": -1.3, "max": 2.1}, {"min": 0.5, "max": 2.0}]
    inputs = [sample(dtype, 5, 19, seed=i) for i in range(1 + name_of(op).endswith("ent"))]
    yield Call(lambda *xs: [positional(op, **g, **r)(*xs) for g in GRIDS for r in ranges], inputs)


@case(
    "FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannel "
    "FakeQuantWithMinMaxVarsPerChannelGradient",
    ["float32"],
)
def _(op, dtype):
    lows, highs = np.float32([-1.3, 0, 0.5, -2, -1]), np.float32([2.1, 0, 2, -0.5, 1])
    picks = [slice(None)] if "Channel" in name_of(op) else range(5)
    tensors = [sample(dtype, 2, 19, 5, seed=i) for i in range(1 + name_of(op).endswith("ent"))]

    def function(low, high, *xs):
        return [positional(op, **g)(*xs, low[i], high[i]) for g in GRIDS for i in picks]

    yield Call(function, [lows, highs, *tensors], tolerance=2)


@case("QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4", WIDE)
def _(op, dtype):
    choices = [
        {"range_given": False},
        {"range_given": True, "narrow_range": True},
        {"range_given": True, "signed_input": False},
    ]
    bits = [5] if op is ops.QuantizeAndDequantizeV3 else []
    choices += [] if bits else [{"round_mode": "HALF_UP", "num_bits": 3}]

    def function(x, low, high):
        # Without a given range, the kernel writes the one that it finds into its inputs.
        return [
            positional(op, axis=axis, **attrs)(x, *(bound + 0 for bound in bounds), *bits)
            for attrs in choices
            for axis, bounds in [(-1, (low[0], high[0])), (1, (low, high))]
            # Only one version's kernel takes a given range along an axis.
            if bits or axis == -1 or not attrs.get("range_given")
        ]

    bounds = [np.array([-1.3, 0, -2], dtype), np.array([2.1, 1, 0.5], dtype)]
    yield Call(function, [sample(dtype, 2, 3, 19), *bounds])


@case("QuantizeAndDequantizeV4Grad", ["float32"])
def _(op, dtype):
    def function(g, x, low, high):
        return positional(op)(g, x, low[0], high[0]), positional(op, axis=1)(g, x, low, high)

    bounds = [np.array([-1.3, 0, -2], dtype), np.array([2.1, 1, 0.5], dtype)]
    yield Call(function, [sample(dtype, 2, 3, 19, seed=1), sample(dtype, 2, 3, 19), *bounds])
