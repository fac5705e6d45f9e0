"""A call of each function of jax.lax, and of what else models are written with.

A case's name starts with the function that it is for, and its parameters name its inputs.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.lax import linalg

SPECIAL = [0.0, -0.0, 1, -1, 0.5, 1.5, 2.5, -2.5, 30, -30, 3e9, -3e9, np.inf, -np.inf, np.nan]
EXTREME = [0, 1, -1, 2, 31, 32, 33, -7, 2**31 - 1, -(2**31)]


def inputs(batch):
    random = np.random.default_rng(batch)

    def floats(*shape, low=-3, high=3):
        return np.float32(random.uniform(low, high, (batch, *shape)))

    def among(values, dtype):
        return random.choice(np.array(values, dtype), (batch, 16))

    holes = floats(9, 8, 4)
    holes[random.random(holes.shape) < 0.03] = np.nan
    return {
        "a": floats(7),
        "b": floats(7),
        "p": floats(7, low=0.1, high=0.9),
        "x": among(SPECIAL, "float32"),
        "y": among(SPECIAL, "float32"),
        "i": among(EXTREME, "int32"),
        "j": among(EXTREME, "int32"),
        "k": np.int32(random.integers(-3, 11, (batch, 2))),
        "n": np.int32(batch - 2),
        "m": floats(4, 4),
        "image": floats(9, 8, 4),
        "holes": holes,
    }


def weights(*shape):
    return np.float32(np.random.default_rng(shape).uniform(-1, 1, shape))


def named(names, make):
    return {name: make(getattr(lax, name)) for name in names.split()}


def complexes(a, b):
    return lax.complex(a, b)


def positive_definite(m):
    return m @ m.mT + 4 * jnp.eye(4)


LEFT_OUT = {
    "They need several devices": "all_gather all_to_all axis_index axis_size pbroadcast pcast "
    "pmax pmean pmin ppermute precv psend pshuffle psum psum_scatter pswapaxes ragged_all_to_all",
    "They compute nothing when a model runs": "broadcast_shapes conv_dimension_numbers "
    "conv_general_permutations conv_general_shape_tuple conv_shape_tuple dce_sink dtype "
    "after_all create_token conv_transpose_shape_tuple padtype_to_pads reduce_window_shape_tuple",
    "Its numbers are not defined": "rng_uniform",
    "Its operands are 8-bit floats": "scaled_dot",
    "They call routines of LAPACK that Headrace lacks": "linalg.hessenberg linalg.ormqr "
    "linalg.schur linalg.tridiagonal linalg.tridiagonal_solve",
}

ELEMENTWISE = {
    **named(
        "abs ceil floor neg sign round exp expm1 log log1p logistic tanh sqrt rsqrt cbrt is_finite "
        "erf erfc square reciprocal stop_gradient atan asinh",
        lambda f: lambda x: f(x),
    ),
    **named("sin cos tan sinh cosh exp2", lambda f: lambda a: f(a)),
    **named("add sub mul div max min atan2 eq ne lt le gt ge", lambda f: lambda x, y: f(x, y)),
    **named(
        "bitwise_and bitwise_or bitwise_xor shift_left shift_right_arithmetic shift_right_logical",
        lambda f: lambda i, j: (f(i, j), f(i.astype("uint8"), j.astype("uint8"))),
    ),
    **named("bitwise_not clz population_count", lambda f: lambda i: (f(i), f(i.astype("int16")))),
    "div of integers": lambda i, j: (lax.div(i, j), i // j, i // 3, i.astype("uint32") // 7),
    "rem": lambda a, b, i, j: (lax.rem(a, b), lax.rem(i, j), i % j),
    "pow": lambda p, a, k: (lax.pow(p, a), jnp.power(k, abs(k))),
    "integer_pow": lambda a: (lax.integer_pow(a, 3), lax.integer_pow(a, -2)),
    "round to even": lambda x: lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN),
    "sign of others": lambda i, a, b: (lax.sign(i), lax.sign(complexes(a, b))),
    "max of booleans": lambda i, j: (lax.max(i > 0, j > 0), (i > 0) < (j > 0), ~(i > 0)),
    "clamp": lambda x, a, b: (lax.clamp(-1.0, x, 2.0), lax.clamp(a, b, a + 1)),
    "select": lambda x, y: lax.select(x > y, x, y),
    "select_n": lambda k: lax.select_n(abs(k) % 3, k, -k, k * k),
    "complex": lambda a, b: complexes(a, b) * complexes(b, a) / complexes(a, a),
    **named("real imag conj", lambda f: lambda a, b: f(complexes(a, b))),
    "convert_element_type": lambda x, i: [
        *(x.astype(to) for to in ("int32", "uint8", "int8", "uint32", "bool", "bfloat16")),
        i.astype("float32"),
    ],
    "bitcast_convert_type": lambda i: (
        lax.bitcast_convert_type(i, "uint8"),
        lax.bitcast_convert_type(i.astype("int16").reshape(-1, 8, 2), "uint32"),
    ),
    "reduce_precision": lambda x, a: (
        lax.reduce_precision(x, 5, 10),
        lax.reduce_precision(a, 3, 2),
    ),
}

SPECIAL_FUNCTIONS = {
    **named("asin acos atanh erf_inv", lambda f: lambda p: f(p)),
    **named("lgamma digamma bessel_i0e bessel_i1e", lambda f: lambda p: f(p * 5)),
    **named("igamma igammac igamma_grad_a random_gamma_grad", lambda f: lambda p: f(p + 1, p * 3)),
    "acosh": lambda p: lax.acosh(p + 1),
    "betainc": lambda p: lax.betainc(p + 1, p * 3, p),
    "polygamma": lambda p: lax.polygamma(2.0, p + 1),
    "zeta": lambda p: lax.zeta(p + 2, p + 1),
    "nextafter": lambda x, a: (
        lax.bitcast_convert_type(lax.nextafter(a, x[:, :1] + 50), "int32") // 2
    ),
    "mulhi": lambda i, j: lax.mulhi(i, j),
}

NHWC = ("NHWC", "HWIO", "NHWC")


def convolve(image, filter_shape, strides=(1, 1), padding="SAME", **options):
    return lax.conv_general_dilated(
        image, weights(*filter_shape), strides, padding, dimension_numbers=NHWC, **options
    )


def pool(image, first, reducer, window=(1, 3, 3, 1), padding="SAME", **options):
    return lax.reduce_window(image, first, reducer, window, (1, 2, 2, 1), padding, **options)


def attention(image):
    return jax.nn.dot_product_attention(image, image[:, ::-1], image * 0.5, is_causal=True)


def with_windows(scatter, **options):
    """Windows of 2 x 3 that overlap, and of which some reach outside."""
    numbers = lax.ScatterDimensionNumbers((1, 2), (), (0, 1))
    return lambda m, k: scatter(weights(9, 8), k, m[:, :2, :3], numbers, **options)


def smaller(a, b):
    """No function of the table, and no JAX idiom."""
    return lax.select(abs(a) < abs(b), a, b)


ARRAYS = {
    "broadcast": lambda a: lax.broadcast(a, (2,)),
    "broadcast_in_dim": lambda a: lax.broadcast_in_dim(a[:, :1], (3, a.shape[0], 4), (1, 2)),
    "broadcasted_iota": lambda a: lax.broadcasted_iota("float32", a.shape, 0),
    "iota": lambda a: lax.iota("uint8", a.shape[0] * 3),
    "concatenate": lambda a, b: (lax.concatenate([a, b], 0), lax.concatenate([a, b, a], 1)),
    "reshape": lambda m: (m.reshape(-1, 8), lax.reshape(m, (16, m.shape[0]), (2, 1, 0))),
    "transpose": lambda image: lax.transpose(image, (2, 0, 3, 1)),
    "rev": lambda m: lax.rev(m, (0, 2)),
    "pad": lambda m: lax.pad(m, 7.0, [(1, 2, 1), (-1, 1, 2), (2, -3, 0)]),
    "slice": lambda a: (lax.slice(a, (1, 1), (a.shape[0], 6), (2, 3)), a.reshape(-1)[::4]),
    "dynamic_slice": lambda a, n: [lax.dynamic_slice(a, (n, s * n), (2, 3)) for s in (1, 9, -9)],
    "dynamic_update_slice": lambda a, b, n: lax.dynamic_update_slice(a, b[:2, :3], (n * 2, n)),
    "gather of rows": lambda k: (
        jnp.take(weights(8, 20), k, 0),
        jnp.asarray(weights(3, 8, 2))[:, k],
    ),
    "gather of windows": lambda image, k: lax.gather(
        image[0], k, lax.GatherDimensionNumbers((0, 2), (1,), (2, 0)), (3, 1, 2), mode="clip"
    ),
    "gather with a batch": lambda a, image, k: (
        jnp.take_along_axis(a, k, 1),
        jax.vmap(lambda x, at: lax.dynamic_slice(x, (at[0], at[1], 0), (2, 3, 4)))(image, k),
        image[:, abs(k[0])],
    ),
    **named("scatter_add scatter_sub scatter_mul scatter_max scatter_min", with_windows),
    "scatter": lambda a, b, k: (a.at[:, 2].set(b[:, 0]), a.at[k[0, 0], 1:3].set(0.0)),
    "scatter with a batch": lambda a, k: jax.vmap(lambda row, at: row.at[at].add(1.0))(a, k),
    "scatter_apply": lambda a, k: a[0].at[abs(k[:, 0])].apply(jnp.cos),
    "dot": lambda a, b: (lax.dot(a, weights(7, 30)), lax.dot(a[0], b[0]), lax.dot(a.T, b[:, 0])),
    "dot_general": lambda image, m, a: (
        jnp.einsum("bhwc,hcf->bfw", image, weights(9, 4, 3)),
        jnp.einsum("bij,bkj->jbik", m, m),
        lax.dot_general(a, a[0], (((), ()), ((), ()))),
    ),
    "dot_general in narrow types": lambda a, k: (
        jnp.dot(a.astype("bfloat16"), a.T.astype("bfloat16"), preferred_element_type="float32"),
        jnp.dot((k * 11).astype("int8"), k.T.astype("int8"), preferred_element_type="int32"),
    ),
    "dot_general in attention": attention,
    "conv_general_dilated": lambda image: (
        convolve(image, (3, 3, 4, 5), (2, 1)),
        convolve(image, (2, 3, 1, 8), rhs_dilation=(2, 1), feature_group_count=4),
        convolve(image, (3, 2, 4, 2), padding=[(-1, 2), (3, -2)]),
    ),
    "conv_general_dilated of a spread image": lambda image: (
        convolve(
            image, (3, 3, 2, 6), padding=[(2, 1)] * 2, lhs_dilation=(2, 3), feature_group_count=2
        ),
        convolve(image, (2, 2, 4, 3), (2, 1), [(3, 0), (1, 1)], lhs_dilation=(2, 2)),
    ),
    "conv_transpose": lambda image: lax.conv_transpose(image, weights(4, 3, 4, 2), (2, 2), "SAME"),
    "conv": lambda image: lax.conv(image, weights(3, 9, 2, 2), (1, 1), "VALID"),
    **named("reduce_sum reduce_prod", lambda f: lambda m: f(m, (0, 2))),
    **named("reduce_max reduce_min", lambda f: lambda holes: f(holes, (1,))),
    **named("reduce_and reduce_or reduce_xor", lambda f: lambda i: (f(i, (0,)), f(i > 0, (1,)))),
    "reduce": lambda a, m: (
        lax.reduce(m, np.float32(9), smaller, (0, 1)),
        lax.reduce((a, a), (0.0, 1.0), lambda s, t: (s[0] + t[0], s[1] * t[1]), (1,)),
    ),
    **named("argmax argmin", lambda f: lambda x, i: (f(x, 1, "int32"), f(i, 0, "int32"))),
    **named("cumsum cumprod cummax cummin", lambda f: lambda a: (f(a, 0), f(a, 1, reverse=True))),
    "cumlogsumexp": lambda a: lax.cumlogsumexp(a, 0, reverse=True),
    "reduce_window": lambda holes, image: (
        pool(holes, -np.inf, lax.max),
        pool(holes, np.inf, lax.min, padding=[(0, 0), (4, 4), (0, 1), (0, 0)]),
        pool(image, 0.0, lax.add, (1, 2, 2, 2), "VALID"),
        lax.reduce_window(image, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID"),
    ),
    "reduce_window in general": lambda image: (
        pool(image, 0.0, lax.add, padding="VALID", base_dilation=(1, 2, 1, 1)),
        pool(image, -np.inf, lax.max, window_dilation=(1, 2, 1, 1)),
        pool(image, np.float32(9), smaller, (1, 6, 6, 1)),
    ),
    "reduce_window in a gradient": jax.grad(
        lambda image: jnp.sum(pool(convolve(image, (3, 3, 4, 2), (2, 2)), -np.inf, lax.max) ** 2)
    ),
    "sort": lambda x, i, j: (lax.sort(x, 0), lax.sort((i, x, j), 1, num_keys=2), jnp.argsort(-x)),
    "top_k": lambda x, i: (lax.top_k(x, 5), lax.top_k(i, 3)),
    "approx_max_k": lambda a: lax.approx_max_k(a, 2),
    "fft": lambda a, m: (jnp.fft.ifft(a), jnp.fft.irfft2(jnp.fft.rfft2(m) * 1j), jnp.fft.fft2(m)),
    "rng_bit_generator": lambda a, i: [
        lax.rng_bit_generator(i[0, :4].astype("uint32"), a.shape, dtype)
        for dtype in ("uint32", "uint8")
    ],
    "random numbers": lambda a, n: (
        jax.random.bits(jax.random.key(n), a.shape),
        jax.random.normal(jax.random.split(jax.random.key(n))[1], a.shape),
    ),
    "cond": lambda a, n: lax.cond(a[0, 0] > n - 2, jnp.sin, lambda a: a * 2, a),
    "switch": lambda a, n: lax.switch(n * 2 - 3, [jnp.sin, jnp.cos, jnp.abs], a),
    "while_loop": lambda p: lax.while_loop(
        lambda s: s[0].sum() < 99, lambda s: (s[0] * 2, s[1] + 1), (p, 0)
    ),
    "fori_loop": lambda a, n: lax.fori_loop(0, n, lambda i, s: s.at[i].mul(i), a),
    "scan": lambda m: lax.scan(
        lambda h, row: (jnp.tanh(h @ weights(4, 4) + row), h), m[0], m, reverse=True
    ),
    "platform_dependent": lambda a: lax.platform_dependent(a, cpu=jnp.sin, default=jnp.cos),
}

ALGEBRA = {
    "linalg.cholesky": lambda m: (linalg.cholesky(positive_definite(m)), linalg.cholesky(-m * m)),
    "linalg.triangular_solve": lambda m: [
        linalg.triangular_solve(
            positive_definite(m), m, left_side=side, lower=side, transpose_a=t, unit_diagonal=t
        )
        for side in (True, False)
        for t in (True, False)
    ],
    "linalg.lu": lambda m: (linalg.lu(m[:, :3]), jnp.linalg.solve(positive_definite(m), m)),
    "linalg.qr": lambda m: (linalg.qr(m[..., :3]), linalg.qr(complexes(m, m.mT))),
    # A vector's sign is arbitrary.
    "linalg.eigh": lambda m: [abs(part) for part in linalg.eigh(positive_definite(m))],
    "linalg.svd": lambda m: (
        [abs(part) for part in linalg.svd(m[..., :3], full_matrices=False)],
        linalg.svd(m, compute_uv=False),
    ),
    "linalg.eig": lambda m: jnp.sort(abs(jnp.linalg.eigvals(m))),
    "linalg.householder_product": lambda m, p: linalg.householder_product(m, p[:, :3]),
    "linalg.lu_pivots_to_permutation": lambda k: linalg.lu_pivots_to_permutation(abs(k) % 4, 4),
}


def root(a):
    def solve(f, guess):
        return lax.fori_loop(0, 20, lambda _, x: x - f(x) / (2 * x), guess)

    return lax.custom_root(
        lambda x: x * x - a * a - 1, a * a + 1, solve, lambda g, y: y / g(jnp.ones_like(y))
    )


def constrained(a):
    mesh = jax.make_mesh((1,), ("rows",), axis_types=(jax.sharding.AxisType.Auto,))
    return lax.with_sharding_constraint(a + 1, jax.NamedSharding(mesh, jax.P("rows"))) * 2


# These are written in terms of those above, or JAX needs their sizes.
STATIC = {
    "optimization_barrier": lambda a, k: lax.optimization_barrier((a, k)),
    "approx_min_k": lambda a: lax.approx_min_k(a, 3, reduction_dimension=0),
    "associative_scan": lambda m: lax.associative_scan(jnp.matmul, m / 3),
    "batch_matmul": lambda m: lax.batch_matmul(m, m),
    "broadcast_like": lambda a: lax.broadcast_like(a[0, 0], a),
    "broadcast_to_rank": lambda a: lax.broadcast_to_rank(a, 4),
    "collapse": lambda image: lax.collapse(image, 1, 3),
    "composite": lambda a: lax.composite(lambda x: x * jnp.sin(x), "my.wave")(a),
    "conv_general_dilated in groups of the batch": lambda image: convolve(
        image[:4], (3, 3, 4, 6), batch_group_count=2
    ),
    "conv_general_dilated_local": lambda image: lax.conv_general_dilated_local(
        image, weights(8, 7, 16, 2), (1, 1), "VALID", (2, 2), dimension_numbers=NHWC
    ),
    "conv_general_dilated_patches": lambda image: lax.conv_general_dilated_patches(
        image, (2, 2), (1, 2), "SAME"
    ),
    "conv_with_general_padding": lambda m: lax.conv_with_general_padding(
        m, weights(2, 4, 2), (1,), [(1, 1)], (2,), (2,)
    ),
    "custom_linear_solve": lambda a: lax.custom_linear_solve(
        lambda x: x * 2, a, lambda _, b: b / 2
    ),
    "custom_root": root,
    "dynamic_index_in_dim": lambda a, n: lax.dynamic_index_in_dim(a, n, 1),
    "dynamic_slice_in_dim": lambda a, n: lax.dynamic_slice_in_dim(a, -n, 2, 1),
    "dynamic_update_index_in_dim": lambda a, n: lax.dynamic_update_index_in_dim(a, a[0], n, 0),
    "dynamic_update_slice_in_dim": lambda a, n: lax.dynamic_update_slice_in_dim(a, a[:2], n, 0),
    "empty": lambda a: jnp.concatenate([a, lax.empty((0, 7), "float32")]),
    "empty arrays": lambda a: (
        a[:0].sum(0),
        a[:0].T @ a[:0],
        jnp.sort(a[:, :0]),
        jnp.cumsum(a[:0]),
    ),
    "expand_dims": lambda a: lax.expand_dims(a, (0, 2)),
    "full": lambda n: lax.full((2, 3), n),
    "full_like": lambda a: lax.full_like(a, 2) + a,
    "index_in_dim": lambda a: lax.index_in_dim(a, 2, 1),
    "index_take": lambda m, k: lax.index_take(m, (k[:, 0], k[:, 1]), (0, 2)),
    "map": lambda m: lax.map(lambda x: x @ x, m),
    "ragged_dot": lambda a: lax.ragged_dot(a, weights(2, 7, 3), np.int32([2, 3])),
    "ragged_dot_general": lambda a: lax.ragged_dot_general(
        a,
        weights(2, 7, 3),
        np.int32([1, 4]),
        lax.RaggedDotDimensionNumbers((((1,), (1,)), ((), ())), (0,), (0,)),
    ),
    "shape_as_value": lambda a: lax.shape_as_value(a.shape) + a[:, :2],
    "slice_in_dim": lambda a: lax.slice_in_dim(a, 1, 6, 2, 1),
    "sort_key_val": lambda i, x: lax.sort_key_val(i, x),
    "split": lambda a: lax.split(a, (3, 4), 1),
    "squeeze": lambda a: lax.squeeze(a[:1], (0,)),
    "stack": lambda a, b: lax.stack([a, b], 1),
    "stage": lambda a: lax.stage(2.0) * a,
    "tile": lambda a: lax.tile(a, (2, 3)),
    "unstack": lambda m: lax.unstack(m, 1),
    "with_sharding_constraint": constrained,
    "constants": lambda a: (a[0, 0] > weights(70)) ^ (weights(70) > 0) ^ np.ones(70, bool),
    "linalg.cholesky_update": lambda m: linalg.cholesky_update(
        jnp.triu(m[0]) + 5 * jnp.eye(4), m[1, 0]
    ),
    "linalg.symmetric_product": lambda m: linalg.symmetric_product(
        m[0], m[1], symmetrize_output=True
    ),
    "linalg.qdwh": lambda m: linalg.qdwh(positive_definite(m[0]) + m[1])[:2],
}


def square(image):
    """An image whose height and width are both the unknown size, as is its batch."""
    return image[:, None, None, 0, 0] + image[None, :, None, 1, 1] * image[None, None, :, 2, 2]


def stacked_layers(m):
    """As Flax's `scan` holds a model's layers."""
    layers = weights(3, 4, 4), weights(3, 4)
    return lax.scan(lambda x, own: (jax.nn.gelu(x @ own[0] + own[1]), None), m, layers)[0]


def decode(a):
    """Fills a cache, until the data say to stop."""

    def step(state):
        at, cache = state
        seen = jnp.where(jnp.arange(7) < at, cache, -np.inf)
        return at + 1, cache.at[:, at].set(jax.nn.logsumexp(seen, 1))

    return lax.while_loop(lambda s: (s[0] < 7) & (s[1].max() < 3.5), step, (1, a))


def draws(a, n):
    key = jax.random.key(n)
    return (
        jax.random.uniform(key, a.shape),
        jax.random.bernoulli(key, 0.3, a.shape),
        jax.random.randint(key, a.shape, -5, 1000),
        jax.random.categorical(key, a),
        jax.random.truncated_normal(key, -2, 2, a.shape),
        jax.random.permutation(key, 9),
        jax.random.bits(jax.random.fold_in(jax.random.key(n, impl="rbg"), 3), a.shape),
    )


# What models are written with, and unknown sizes in other places than the batch.
IDIOMS = {
    "activations": lambda x: [
        getattr(jax.nn, name)(x)
        for name in ("relu", "relu6", "sigmoid", "softplus", "log_sigmoid", "elu", "hard_sigmoid")
    ],
    "gates": lambda a: (
        jax.nn.gelu(a * 3, approximate=False),
        jax.nn.gelu(a),
        jax.nn.silu(a),
        jax.nn.log_softmax(a, 0),
        jax.nn.softmax(a, where=a > 0),
        jax.nn.standardize(a, 0),
    ),
    "erfc of other types": lambda a: [lax.erfc(a.astype(to)) for to in ("bfloat16", "float16")],
    "nearly a sigmoid": lambda a, b: (
        2 / (1 + jnp.exp(-a)),
        1 / (2 + jnp.exp(-a)),
        1 / (1 + jnp.exp(a)),
        b / (b + jnp.exp(-a)),
    ),
    "windows on any image": lambda image: (
        convolve(square(image), (3, 3, 4, 5), (2, 2)),
        convolve(square(image), (3, 3, 1, 4), feature_group_count=4, rhs_dilation=(2, 2)),
        lax.conv_transpose(square(image), weights(3, 3, 4, 2), (2, 2), "SAME"),
        pool(square(image), -np.inf, lax.max),
        pool(square(image), 0.0, lax.add) / pool(jnp.ones_like(square(image)), 0.0, lax.add),
    ),
    "pools of padded images": lambda holes: [
        pool(jnp.pad(holes * sign, [(0, 0), (1, 3), (2, 0), (0, 0)]), first, reducer)
        for sign in (1, -1)
        for first, reducer in [(-np.inf, lax.max), (np.inf, lax.min)]
    ],
    "pools of padded integers": lambda image: pool(
        jnp.pad((image * 9 - 20).astype("int32"), [(0, 0), (1, 1), (1, 1), (0, 0)]),
        np.int32(-(2**31)),
        lax.max,
    ),
    "resize": lambda image: [
        jax.image.resize(square(image), (image.shape[0], 2 * image.shape[0], 3, 4), method)
        for method in ("nearest", "bilinear")
    ],
    "pad by reflection": lambda image: jnp.pad(image, [(0, 0), (2, 1), (1, 3), (0, 0)], "reflect"),
    "attention of any length": lambda image: attention(image.swapaxes(0, 1)),
    "one_hot": lambda k: (jax.nn.one_hot(k, 8), jnp.tril(jnp.ones((k.shape[0], k.shape[0])))),
    "roll": lambda a, n: (jnp.roll(a, 1, 0), jnp.roll(a, n, 1), jnp.tile(a, (2, 1))),
    "counts": lambda k: (
        jnp.bincount(abs(k).ravel(), length=9),
        jax.ops.segment_max(k[:, 1], k[:, 0], 6),
        jnp.searchsorted(jnp.arange(8), k),
        jnp.nonzero(k[0] > 2, size=3),
    ),
    "sizes that wrap around": lambda a: (
        jnp.int32(a.shape[0]) * 1103515245 // 7,
        lax.fori_loop(0, a.shape[0], lambda i, s: s + (i * 1103515245 + 12345) % 97, 0),
        lax.fori_loop(0, 9, lambda _, s: (s * 1103515245 + 12345) % 1009, jnp.int32(a.shape[0])),
    ),
    "stacked layers": stacked_layers,
    "decode": decode,
    "draws": draws,
    "a gradient of a loop": jax.grad(lambda m: jax.checkpoint(stacked_layers)(m).sum()),
    "loops under vmap": lambda p: jax.vmap(
        lambda row: lax.while_loop(lambda s: s.sum() < 20, lambda s: s * 1.5, row)
    )(p),
}

GROUPS = {
    "idioms": IDIOMS,
    "elementwise": ELEMENTWISE,
    "special": SPECIAL_FUNCTIONS,
    "arrays": ARRAYS,
    "algebra": ALGEBRA,
    "static": STATIC,
}


def functions_without_a_case():
    known = {name.split()[0] for cases in GROUPS.values() for name in cases}
    known |= {name for names in LEFT_OUT.values() for name in names.split()}
    members = vars(lax) | {f"linalg.{name}": member for name, member in vars(linalg).items()}
    return [
        name
        for name, member in members.items()
        if callable(member) and name.rpartition(".")[2][0].islower() and name not in known
    ]
