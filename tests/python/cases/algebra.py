"""Dense linear algebra."""

import numpy as np
import tensorflow as tf

from differential import sample
from op_cases import HOST_MODES, Call, case, failure, name_of, ops, positional

TYPES = ["float32", "float64", "complex128"]
EMPTY = [(0, 3, 3), (2, 0, 0)]


def call(function, *inputs):
    # Rounding errors grow with the matrix's condition, in TensorFlow's float32 most of all.
    return Call(function, list(inputs), tolerance=10, modes=HOST_MODES)


def sturdy(dtype, *shape):
    """Far from singular, and in need of pivoting."""
    return sample(dtype, *shape) + np.roll(8 * np.eye(*shape[-2:], dtype=dtype), 1, 0)


def shapes(dtype, usual, others):
    return [usual, *others] if dtype == "float32" else [usual]


@case("Cholesky", TYPES)
def _(op, dtype):
    for shape in shapes(dtype, (2, 5, 5), EMPTY):
        root = sturdy(dtype, *shape)
        matrix = root @ root.conj().swapaxes(-1, -2)
        yield call(lambda x: [op(input=x), op(input=tf.linalg.band_part(x, -1, 0))], matrix)
    # TensorFlow means to give NaN here, but gives zeros for a complex type. Above the diagonal it
    # leaves whatever the memory held.
    if dtype != "complex128":
        yield call(lambda x: tf.linalg.band_part(op(input=x), -1, 0), -np.eye(3, dtype=dtype))


@case("MatrixInverse", TYPES)
def _(op, dtype):
    for shape in shapes(dtype, (2, 5, 5), EMPTY):
        yield call(lambda x: [op(input=x), op(input=x, adjoint=True)], sturdy(dtype, *shape))


@case("MatrixDeterminant LogMatrixDeterminant Lu", TYPES)
def _(op, dtype):
    for shape in shapes(dtype, (2, 3, 6, 6), EMPTY):
        yield call(positional(op), sturdy(dtype, *shape))
    if op is not ops.Lu:
        yield call(positional(op), np.array([[1, 2], [2, 4]], dtype))


@case("MatrixSolve", TYPES)
def _(op, dtype):
    def every_way(a, *sides):
        return [positional(op, adjoint=adj)(a, b) for adj in (False, True) for b in sides]

    for shape in shapes(dtype, (2, 5, 5), EMPTY):
        # With the rows reversed, the pivots lie off the diagonal.
        matrices = sturdy(dtype, *shape)[..., ::-1, :].copy()
        yield call(every_way, matrices, *(sample(dtype, *shape[:-1], n) for n in (3, 19)))


@case("MatrixTriangularSolve", TYPES)
def _(op, dtype):
    def every_way(a, b):
        flags = (False, True)
        return [positional(op, lower=lower, adjoint=adj)(a, b) for lower in flags for adj in flags]

    matrices = sample(dtype, 2, 1, 5, 5) + 6 * np.eye(5, dtype=dtype)
    for sides in (2, 35):
        yield call(every_way, matrices, sample(dtype, 3, 5, sides))


@case("Qr", TYPES)
def _(op, dtype):
    for shape in shapes(dtype, (2, 6, 4), [(3, 5), (0, 3, 2)]):
        yield call(lambda x: [op(input=x), op(input=x, full_matrices=True)], sturdy(dtype, *shape))


# A singular vector or an eigenvector has no one sign, so these compare what does not depend on it.


@case("Svd", TYPES)
def _(op, dtype):
    def every_way(x):
        s, u, v = op(input=x)
        _, all_u, all_v = op(input=x, full_matrices=True)
        products = [tf.matmul(a, b, adjoint_b=True) for a, b in [(u * s[..., None, :], v), (u, v)]]
        grams = [tf.matmul(basis, basis, adjoint_a=True) for basis in (all_u, all_v)]
        return [s, op(input=x, compute_uv=False)[0], products, grams]

    for shape in shapes(dtype, (2, 6, 4), [(20, 25), (2, 3, 0)]):
        yield call(every_way, sturdy(dtype, *shape))


@case("SelfAdjointEigV2 Eig", TYPES)
def _(op, dtype):
    kind = {"Tout": "complex64" if dtype == "float32" else "complex128"} if op is ops.Eig else {}

    def every_way(x):
        values, vectors = op(input=x, **kind)
        weighted = vectors * values[..., None, :]
        alone = op(input=x, compute_v=False, **kind)[0]
        # The order of a general matrix's eigenvalues depends on rounding.
        powers = [tf.reduce_sum(alone * factor, -1) for factor in (1, alone, alone * alone)]
        return [tf.matmul(weighted, vectors, adjoint_b=True), powers if kind else alone]

    for shape in shapes(dtype, (2, 5, 5), EMPTY):
        yield call(every_way, sample(dtype, *shape))


@case("Cross", ["float32", "int32"])
def _(op, dtype):
    yield Call(positional(op), [sample(dtype, 2, 19, 3), sample(dtype, 2, 19, 3, seed=1)])


@failure("invert", np.float32([[1, 2], [2, 4]]))
def singular_matrix(x):
    return tf.linalg.inv(x, name="invert")


@failure("solve", sample("float32", 3, 3), sample("float32", 2, 1))
def right_hand_side_too_short(a, b):
    return tf.linalg.solve(a, b, name="solve")


@case("MatrixSolveLs", ["float32", "complex128"])
def _(op, dtype):
    def function(a, b):
        systems = [(a, b), (a[:, :2], b[:, :2])]
        twice = tf.concat([a, a], 2)
        return [
            *(op(matrix=m, rhs=r, l2_regularizer=np.float64(0.5)) for m, r in systems),
            *(
                op(matrix=m, rhs=r, l2_regularizer=np.float64(0), fast=False)
                for m, r in [*systems, (twice, b)]
            ),
        ]

    yield Call(function, [sample(dtype, 2, 6, 3), sample(dtype, 2, 6, 2)], None, 20, HOST_MODES)


@failure("fit", np.zeros((3, 2), "float32"))
def least_squares_without_full_rank(a):
    return ops.MatrixSolveLs(matrix=a, rhs=a, l2_regularizer=np.float64(0), name="fit")


@case("MatrixSquareRoot", ["float32", "complex128"])
def _(op, dtype):
    matrices = sample(dtype, 2, 5, 5) + 9 * np.eye(5, dtype=dtype)
    yield Call(lambda x: op(input=x), [matrices], None, 20, HOST_MODES)


@case("TridiagonalSolve", ["float32", "complex128"])
def _(op, dtype):
    def function(diagonals, b):
        heavy = diagonals + np.array([[0], [9], [0]], dtype)
        return [
            op(diagonals=diagonals, rhs=b),
            op(diagonals=heavy, rhs=b, partial_pivoting=False),
            op(diagonals=heavy[..., :1], rhs=b[:, :1], perturb_singular=True),
        ]

    yield Call(function, [sample(dtype, 2, 3, 7), sample(dtype, 2, 7, 2)], None, 20, HOST_MODES)


@case("TridiagonalMatMul", ["float32"])
def _(op, dtype):
    def function(d, b):
        return op(superdiag=d[:, :1], maindiag=d[:, 1:2], subdiag=d[:, 2:], rhs=b)

    yield Call(function, [sample(dtype, 2, 3, 7), sample(dtype, 2, 7, 2)])


@case("BandedTriangularSolve", ["float32", "complex128"])
def _(op, dtype):
    def function(bands, b):
        flags = [False, True]
        return [op(matrix=bands, rhs=b, lower=x, adjoint=y) for x in flags for y in flags]

    bands = sample(dtype, 3, 6, low=1)
    yield Call(function, [bands, sample(dtype, 2, 6, 2)], None, 20, HOST_MODES)


@case("FFTND IFFTND RFFTND IRFFTND", ["complex64"])
def _(op, dtype):
    name, lengths, axes = name_of(op), [6, 4], [2, 0]

    def plain(x):
        answer = getattr(np.fft, name.lower()[:-1])(x.numpy(), lengths, axes)
        return tf.cast(answer, "float32" if name == "IRFFTND" else dtype)

    x = sample("float32" if name == "RFFTND" else dtype, 5, 2, 3)
    yield Call(lambda x: op(input=x, fft_length=lengths, axes=axes), [x], plain, 4, HOST_MODES)
