"""How to call each function of `keras.ops`.

A call is a function of the arrays in `ARRAYS` that its parameters name. A function that is not in
`CALLS` gets a value from `DEFAULTS` for each parameter that has no default.
"""

import inspect

import keras
import numpy as np

from differential import sample

ops = keras.ops


def floats(*shape, seed=0, low=-1):
    return sample("float32", *shape, seed=seed, low=low, high=1)


ARRAYS = {
    "a": floats(4, 6),
    "b": floats(4, 6, seed=1),
    "p": floats(4, 6, low=0.1),
    "q": floats(4, 6, seed=1, low=0.1),
    "v": floats(6),
    "long": floats(2, 64),
    "square": floats(4, 4) @ floats(4, 4).T + np.eye(4, dtype="float32"),
    "i": sample("int32", 4, 6, low=1, high=20),
    "j": sample("int32", 4, 6, seed=1, low=1, high=5),
    "ids": np.int32([0, 2, 2, 1]),
    "image": floats(2, 12, 12, 3, low=0),
    "other": floats(2, 12, 12, 3, seed=1, low=0),
    "kernel": floats(3, 3, 3, 3),
    "volume": floats(2, 4, 4, 4, 4),
    "z": sample("complex64", 4, 6),
}

LEFT_OUT = {
    "bartlett": "Keras cannot put it in a graph",
    "isin": "Keras cannot put it in a graph",
    "vectorize": "Keras does not support it on TensorFlow",
    "convert_to_numpy": "leaves the graph",
    "dtype": "gives no tensor",
    "is_tensor": "gives no tensor",
}

# By a parameter's name. A string names an array.
DEFAULTS = {
    **dict.fromkeys(["x", "x1", "array", "variable", "a", "abs_", "data", "y"], "a"),
    **dict.fromkeys(["x2", "angle"], "b"),
    **dict.fromkeys(["inputs", "images", "image1"], "image"),
    **dict.fromkeys(["indices", "segment_ids"], "ids"),
    **dict.fromkeys(["k", "kth", "block_size", "output_size", "pool_size", "kernel_size"], 2),
    **dict.fromkeys(["indices_or_sections", "repeats", "shift", "n"], 2),
    **dict.fromkeys(["axis", "axis1", "source"], 0),
    **dict.fromkeys(["axis2", "destination"], 1),
    **dict.fromkeys(["N", "stop"], 5),
    **dict.fromkeys(["shape", "newshape", "size"], (3, 8)),
    **dict.fromkeys(["q", "x_min", "threshold", "fill_value", "start"], 0.25),
    **dict.fromkeys(["x_max", "default_value", "max_val"], 0.75),
    **dict.fromkeys(["target", "output"], "p"),
    "axes": [1],
    "image2": "other",
    "kernel": "kernel",
    "pad_width": ((1, 0), (2, 1)),
}


def each(names, *arrays, **options):
    def call(name):
        return lambda **given: getattr(ops, name)(*map(given.get, arrays), **options)

    return {name: (call(name), sorted(set(arrays))) for name in names.split()}


def on_lists(names):
    return {name: lambda a, b, name=name: getattr(ops, name)([a, b]) for name in names.split()}


def rebuilt(factors):
    """Factors are unique only up to signs."""
    return [ops.abs(factor) for factor in factors]


def doubled_gradient(x):
    return ops.sin(x), lambda upstream: upstream * 2


CORNERS = np.float32([[[0, 0], [0, 11], [11, 0], [11, 11]]] * 2)

CALLS = {
    **each(
        "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift left_shift "
        "right_shift gcd lcm",
        "i",
        "j",
    ),
    **each("bitwise_invert bitwise_not unique nonzero", "j"),
    **each("cholesky cholesky_inverse det inv logdet slogdet lu_factor", "square"),
    **each("solve solve_triangular lstsq matmul dot", "square", "a"),
    **each("power float_power gammainc", "p", "q"),
    **each("conj conjugate angle real imag isreal view_as_real", "z"),
    **each("correlate outer", "v", "v"),
    **each("vander histogram", "v"),
    **each("unfold", "image", kernel_size=2),
    **each("ldexp", "a", "j"),
    **each("bincount", "ids"),
    **each("one_hot multi_hot", "ids", num_classes=5),
    **each("sparse_categorical_crossentropy", "ids", "p"),
    **each("in_top_k", "ids", "a", k=2),
    **each("dsplit", "volume", indices_or_sections=2),
    **each("cast saturate_cast view", "a", dtype="int32"),
    **on_lists("column_stack concatenate dstack hstack stack vstack"),
    **{
        name: lambda a, b, name=name: getattr(ops, name)((a, b))
        for name in ("fft", "fft2", "ifft2", "irfft")
    },
    **{
        name: lambda v, name=name: getattr(ops, name)(6) * v
        for name in ("blackman", "hamming", "hanning")
    },
    "arange": lambda v: ops.arange(v[0], 9, 0.7),
    "associative_scan": lambda a: ops.associative_scan(ops.add, a),
    "batch_normalization": lambda a, v: ops.batch_normalization(a, v, v * v, -1),
    "broadcast_to": lambda v: ops.broadcast_to(v, (2, 6)),
    "cond": lambda a: ops.cond(a[0, 0] > 0, lambda: a + 1, lambda: a * 2),
    "cross": lambda a: ops.cross(a[:, :3], a[:, 3:]),
    "ctc_decode": lambda long: [
        ops.ctc_decode(ops.reshape(long, (2, 16, 4)), [16, 9], strategy)
        for strategy in ("greedy", "beam_search")
    ],
    "ctc_loss": lambda j, long: ops.ctc_loss(
        j[:2, :3], ops.reshape(long, (2, 8, 8)), [3, 2], [8, 7]
    ),
    "custom_gradient": lambda a: ops.custom_gradient(doubled_gradient)(a),
    "depth_to_space": lambda volume: ops.depth_to_space(volume[0], 2),
    "digitize": lambda a: ops.digitize(a, [-0.5, 0.0, 0.5]),
    "dot_product_attention": lambda image, other: ops.dot_product_attention(
        image, other, other, is_causal=True
    ),
    "eig": lambda square: ops.sort(ops.real(ops.eig(square)[0])),
    "eigh": lambda square: rebuilt(ops.eigh(square)),
    "einsum": lambda a, b: ops.einsum("ij,kj->ik", a, b),
    "empty": lambda: ops.empty((2, 3)),
    "extract_sequences": lambda long: ops.extract_sequences(long, 8, 3),
    "fold": lambda image: ops.fold(ops.unfold(image, 2), (12, 3), 2),
    "fori_loop": lambda a: ops.fori_loop(0, 3, lambda i, x: ops.sin(x), a),
    "get_item": lambda a: ops.get_item(a, 1),
    "grad": lambda a: ops.grad(lambda x: ops.sum(ops.tanh(x)))(a),
    "istft": lambda long: ops.istft(ops.stft(long, 16, 4, 16), 16, 4, 16),
    "jvp": lambda a, b: ops.jvp(ops.tanh, (a,), (b,)),
    "kaiser": lambda v: ops.kaiser(6, 4.0) * v,
    "map": lambda a: ops.map(ops.cumsum, a),
    "matrix_power": lambda square: ops.matrix_power(square, -3),
    "meshgrid": lambda v: ops.meshgrid(v, v[:2]),
    "qr": lambda square: rebuilt(ops.qr(square)),
    "rearrange": lambda image: ops.rearrange(image, "b h w c -> b c (h w)"),
    "reshape": lambda a: ops.reshape(a, (3, 8)),
    "scan": lambda a, v: ops.scan(lambda carry, x: (carry + x, carry * x), v, a),
    "scatter": lambda ids, a: ops.scatter(ids[:, None], a, (5, 6)),
    "scatter_update": lambda ids, a: ops.scatter_update(a, ids[:2, None], a[2:]),
    "searchsorted": lambda v, a: ops.searchsorted(ops.sort(v), a[0]),
    "select": lambda a, b: ops.select([a > 0, b > 0], [a, b], 3.0),
    "separable_conv": lambda image, kernel: ops.separable_conv(
        image, kernel[..., :1], kernel[:1, :1]
    ),
    "shape": lambda a: ops.convert_to_tensor(ops.shape(a)),
    "slice": lambda a, ids: ops.slice(a, ids[:2], (2, 3)),
    "slice_update": lambda a, b, ids: ops.slice_update(a, ids[:2], b[:2, :3]),
    "space_to_depth": lambda image: ops.space_to_depth(image, 2),
    "stft": lambda long: ops.stft(long, 16, 4, 16),
    "svd": lambda square: rebuilt(ops.svd(square)),
    "switch": lambda a, ids: ops.switch(ids[1], [ops.sin, ops.cos, ops.tanh], a),
    "take_along_axis": lambda a, j: ops.take_along_axis(a, j, 1),
    "unravel_index": lambda ids: ops.unravel_index(ids, (2, 2)),
    "vectorized_map": lambda a: ops.vectorized_map(ops.cumsum, a),
    "view_as_complex": lambda a: ops.view_as_complex(a[:, :2]),
    "where": lambda a, b: [ops.where(a > 0, a, b), ops.where(a > 0)],
    "while_loop": lambda p: ops.while_loop(lambda x: ops.max(x) < 9, lambda x: (x * 2,), (p,)),
    "image.affine_transform": lambda image: ops.image.affine_transform(
        image, np.float32([0.9, 0.1, 1, -0.2, 1.1, 0, 0, 0])
    ),
    "image.crop_images": lambda image: ops.image.crop_images(image, 1, 2, 3, 1),
    "image.elastic_transform": lambda image: ops.image.elastic_transform(image, seed=1),
    "image.extract_patches_3d": lambda volume: ops.image.extract_patches_3d(volume, 2),
    "image.map_coordinates": lambda a, p: ops.image.map_coordinates(a, p[:2] * 3, 1),
    "image.pad_images": lambda image: ops.image.pad_images(image, 1, 2, 3, 1),
    "image.perspective_transform": lambda image: ops.image.perspective_transform(
        image, CORNERS, CORNERS * 0.83 + 0.4
    ),
    "image.reconstruct_patches": lambda image: ops.image.reconstruct_patches(
        ops.image.extract_patches(image, 4), 4
    ),
    "image.resize": lambda image: [
        ops.image.resize(image, (5, 17), method, antialias)
        for method in ("nearest", "bilinear", "bicubic", "lanczos3", "lanczos5", "area")
        for antialias in (False, True)
    ],
    "image.scale_and_translate": lambda image: ops.image.scale_and_translate(
        image, (2, 9, 9, 3), np.float32([0.7, 0.8]), np.float32([1, -1]), (1, 2), "cubic"
    ),
}


def call_of(name, function):
    """A function of arrays by their names, and those names."""
    call = CALLS.get(name)
    if isinstance(call, tuple):
        return call
    if call:
        parameters = inspect.signature(call).parameters
        return call, [array for array in parameters if array in ARRAYS]
    parameters = inspect.signature(function).parameters.values()
    values = [
        DEFAULTS[p.name] for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD
    ]
    return (
        lambda **given: function(*(given[v] if isinstance(v, str) else v for v in values)),
        sorted({value for value in values if isinstance(value, str)}),
    )
