"""The gradients of convolutions, pools and normalizations, and the rarer ops on windows."""

import numpy as np
import tensorflow as tf

from differential import sample
from op_cases import Call, case, failure, in_float32, name_of, ops, positional

SAME, VALID = {"padding": "SAME"}, {"padding": "VALID"}
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 1, 2, 0, 0]}


def result_like(forward, *inputs):
    shape = forward(*(np.zeros(x.shape, "float32") for x in inputs)).shape
    return sample(inputs[0].dtype, *shape, seed=2, low=-1, high=1)


def convolution_gradient(op, forward, dtype, image, window, strides, attrs):
    attrs = attrs | {"strides": [1, *strides, 1]}
    x, w = sample(dtype, *image), sample(dtype, *window, seed=1)
    g = result_like(positional(forward, **attrs), x, w)

    def function(x, w, g):
        operands = (tf.shape(x), w, g) if "Input" in name_of(op) else (x, window, g)
        return positional(op, **attrs)(*operands)

    return Call(function, [x, w, g], in_float32(function, dtype), 30)


@case("Conv2DBackpropInput Conv2DBackpropFilter", ["float32", "float64"])
def _(op, dtype):
    rows = [
        ((9, 8, 9, 5), (3, 2, 5, 19), (2, 2), SAME),
        ((2, 8, 9, 17), (3, 3, 17, 3), (1, 1), SAME),
        ((8, 8, 9, 1), (3, 3, 1, 16), (1, 1), VALID),
        ((2, 8, 9, 5), (5, 2, 5, 19), (2, 3), VALID),
        ((8, 8, 9, 5), (3, 3, 5, 4), (2, 1), EXPLICIT),
        ((2, 7, 8, 9), (1, 1, 9, 20), (2, 2), SAME),
        ((0, 4, 4, 3), (3, 3, 3, 2), (1, 1), SAME),
    ]
    for row in rows if dtype == "float32" else rows[:1]:
        yield convolution_gradient(op, ops.Conv2D, dtype, *row)
    if dtype != "float32":
        return

    # TensorFlow's own kernels take no groups, dilations or leading channels on a CPU; XLA's do.
    for image, window, attrs in [
        ((8, 7, 8, 6), (3, 2, 2, 9), {"strides": [1, 2, 2, 1]}),
        ((8, 9, 8, 3), (3, 2, 3, 5), {"strides": [1, 1, 2, 1], "dilations": [1, 2, 3, 1]}),
        ((2, 3, 7, 8), (3, 2, 3, 5), {"strides": [1, 1, 2, 1], "data_format": "NCHW"}),
    ]:
        x, w = sample(dtype, *image), sample(dtype, *window)
        forward = tf.function(positional(ops.Conv2D, **SAME, **attrs), jit_compile=True)

        def function(x, w, g, attrs=attrs, image=image, window=window):
            operands = (image, w, g) if op is ops.Conv2DBackpropInput else (x, window, g)
            return positional(op, **SAME, **attrs)(*operands)

        plain = tf.function(function, jit_compile=True)
        yield Call(function, [x, w, result_like(forward, x, w)], plain, 30, ["exact", "evaluator"])


@case("Conv3DBackpropInputV2 Conv3DBackpropFilterV2", ["float32"])
def _(op, dtype):
    for batch in (1, 8):
        shapes = (batch, 4, 5, 6, 3), (2, 3, 3, 3, 9)
        yield convolution_gradient(op, ops.Conv3D, dtype, *shapes, (2, 1, 2), SAME)


@case("DepthwiseConv2dNativeBackpropInput DepthwiseConv2dNativeBackpropFilter", ["float32"])
def _(op, dtype):
    for row in [
        ((2, 8, 9, 19), (3, 3, 19, 1), (1, 1), SAME),
        ((3, 8, 9, 5), (2, 3, 5, 3), (2, 2), VALID),
        ((1, 8, 9, 16), (3, 3, 16, 1), (2, 2), EXPLICIT),
        ((2, 9, 9, 3), (8, 7, 3, 1), (1, 1), SAME),
        ((2, 5, 5, 1), (2, 2, 1, 1), (2, 2), SAME),
    ]:
        yield convolution_gradient(op, ops.DepthwiseConv2dNative, dtype, *row)


@failure("back", sample("float32", 1, 5, 5, 2), sample("float32", 1, 4, 3, 4))
def gradient_of_another_size(x, g):
    return ops.Conv2DBackpropFilter(
        input=x, filter_sizes=[3, 3, 2, 4], out_backprop=g, strides=[1] * 4, name="back", **VALID
    )


@case("Conv", ["float32"])
def _(op, dtype):
    for image, window, attrs in [
        ((2, 3, 6, 7, 6), (3, 2, 6, 4), {"strides": [1] * 4, "batch_dims": 2}),
        ((1, 4, 5, 6, 3), (2, 3, 2, 3, 5), {"strides": [1, 2, 1, 2, 1]}),
    ]:
        function = positional(op, **SAME, **attrs)
        inputs = [sample(dtype, *image), sample(dtype, *window)]
        yield Call(function, inputs, in_float32(function, dtype), 30)


@case("ExtractImagePatches ExtractVolumePatches", ["float32", "uint8"])
def _(op, dtype):
    if op is ops.ExtractVolumePatches:
        function = positional(op, ksizes=[1, 2, 3, 2, 1], strides=[1, 2, 1, 2, 1], **SAME)
        yield Call(function, [sample(dtype, 2, 4, 5, 5, 3)])
        return
    rows = [
        ((3, 2), (2, 1), (1, 2), SAME),
        ((4, 4), (4, 4), (1, 1), VALID),
        ((1, 1), (2, 3), (1, 1), SAME),
    ]

    def function(x):
        return [
            op(images=x, ksizes=[1, *k, 1], strides=[1, *s, 1], rates=[1, *r, 1], **padding)
            for k, s, r, padding in rows
        ]

    yield Call(function, [sample(dtype, 2, 9, 8, 3)])


POOLS = [
    ((2, 2), (2, 2), VALID),
    ((3, 3), (2, 2), SAME),
    ((2, 3), (1, 1), SAME),
    ((1, 2), (3, 3), VALID),
    ((5, 4), (4, 3), SAME),
    ((9, 8), (1, 1), VALID),
]


@case("MaxPoolGrad MaxPoolGradV2 AvgPoolGrad MaxPool3DGrad AvgPool3DGrad", ["float32"])
def _(op, dtype):
    name = name_of(op)
    forward = getattr(ops, name[: name.index("Grad")])
    rows = POOLS[1:2] if "V2" in name or dtype != "float32" else POOLS
    # Few distinct values make many ties.
    x = sample("int32", 2, 9, 8, 19, low=0).astype(tf.as_dtype(dtype).as_numpy_dtype)
    if "3D" in name:
        x, rows = x.reshape(1, 2, 9, 8, 19), [((2, *k), (1, *s), p) for k, s, p in rows[:2]]
    elif op is ops.MaxPoolGrad and dtype == "float32":
        x[..., 0] = -np.inf
        x[..., 1][x[..., 1] == 1] = np.nan
        rows = [*rows, ((2, 3), (2, 2), EXPLICIT)]

    for sizes, strides, padding in rows:
        attrs = {"ksize": [1, *sizes, 1], "strides": [1, *strides, 1], **padding}
        g = result_like(positional(forward, **attrs), x)

        def function(x, g, attrs=attrs):
            if "Avg" in name:
                return op(orig_input_shape=tf.shape(x), grad=g, **attrs)
            y = forward(input=x, **attrs) if "3D" in name else g
            return op(orig_input=x, orig_output=y, grad=g, **attrs)

        yield Call(function, [x, g], in_float32(function, dtype), 2)


@case("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", ["float32"])
def _(op, dtype):
    statistics = 4 if op is ops.FusedBatchNormGradV3 else 3
    inputs = [sample(dtype, 2, 5, 3, 5, seed=i) for i in range(2)]
    inputs += [sample("float32", 5, seed=i, low=0.5) for i in range(statistics)]
    choices = [{"epsilon": 0.01}, {"is_training": False}, {"data_format": "NCHW"}]
    yield Call(lambda *xs: [positional(op, **a)(*xs) for a in choices], inputs, tolerance=4)


@case("LRN LRNGrad", ["float32"])
def _(op, dtype):
    def function(x, g):
        choices = [
            {},
            {"depth_radius": 2, "bias": 2.0, "alpha": 0.1, "beta": 0.75},
            {"depth_radius": 40},
        ]
        if op is ops.LRN:
            return [op(input=x, **attrs) for attrs in choices]
        return [positional(op, **attrs)(g, x, ops.LRN(input=x, **attrs)) for attrs in choices]

    inputs = [sample(dtype, 2, 3, 7, 19, seed=i) for i in range(2)]
    yield Call(function, inputs, in_float32(function, dtype), 4)
