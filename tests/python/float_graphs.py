"""Seeded chains of smooth float32 ops, on which a plain tolerance holds on any mesh or CPU."""

import random

import tensorflow as tf

from differential import sample

SIZES = [1, 2, 3, 4, 6, 8, 16, 17, 24, 35, 48, 70]
MOST_ELEMENTS = 300_000


def weights(dice, *shape):
    return tf.constant(
        sample("float32", *shape, seed=dice.randrange(99), low=-1, high=1) / max(shape[0], 1) ** 0.5
    )


def unary(dice, x, shape, pool):
    return dice.choice(
        [tf.tanh, tf.nn.relu, tf.sigmoid, tf.abs, tf.math.erf, tf.sin, lambda x: x * 0.5 + 1]
    )(x)


def binary(dice, x, shape, pool):
    def fits(other):
        return all(a == b or 1 in (a, b) for a, b in zip(other[::-1], shape[::-1], strict=False))

    others = [y for y, other in pool if fits(other)] + [weights(dice, *shape[-1:] or [1])]
    combine = dice.choice([tf.add, tf.subtract, tf.maximum, lambda a, b: tf.tanh(a * b)])
    return combine(x, dice.choice(others))


def mask(dice, x, shape, pool):
    keep = sample("bool", *shape[-1:], seed=dice.randrange(99))
    return tf.where(keep | (x > 1e9), x, -x)


def transpose(dice, x, shape, pool):
    return tf.transpose(x, dice.sample(range(len(shape)), len(shape)))


def regroup(dice, x, shape, pool):
    axis, sizes = dice.randrange(len(shape)), tf.unstack(tf.shape(x))
    if shape[axis] % 2 == 0 and len(shape) < 5:
        return tf.reshape(x, [*sizes[:axis], -1, 2, *sizes[axis + 1 :]])
    return tf.reshape(x, [*sizes[:axis], -1, *sizes[axis + 2 :]])


def cut(dice, x, shape, pool):
    cuts = [
        slice(None),
        slice(None),
        slice(None, None, -1),
        slice(None, None, 2),
        slice(-3, None),
        0,
        slice(0, 1),
    ]
    return x[tuple(dice.choice(cuts) for _ in shape)]


def join(dice, x, shape, pool):
    parts = [x, dice.choice([y for y, other in pool if other == shape]), -x][: dice.randint(2, 3)]
    return dice.choice([tf.concat, tf.stack])(parts, dice.randrange(len(shape)))


def pad(dice, x, shape, pool):
    return tf.pad(x, [[dice.choice([0, 0, 2]), dice.choice([0, 1])] for _ in shape])


def gather(dice, x, shape, pool):
    axis = dice.randrange(len(shape))
    return tf.gather(x, sample("int32", dice.choice(SIZES), low=0, high=shape[axis] - 1), axis=axis)


def reduce(dice, x, shape, pool):
    axes = dice.sample(range(len(shape)), dice.randint(1, len(shape)))
    reduced = dice.choice([tf.reduce_mean, tf.reduce_max, tf.reduce_min])(
        x, axes, keepdims=dice.random() < 0.7
    )
    return x - reduced if reduced.shape.rank == len(shape) and dice.random() < 0.5 else reduced


def normalize(dice, x, shape, pool):
    axis = dice.choice([-1, -1, dice.randrange(len(shape))])
    if dice.random() < 0.5:
        return tf.nn.softmax(x * 2, axis)
    mean, variance = tf.nn.moments(x, [axis], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 0.1)


def multiply(dice, x, shape, pool):
    if len(shape) < 2:
        return x[None]
    if dice.random() < 0.4:
        return tf.matmul(x, tf.tanh(x), transpose_b=True) / shape[-1]
    columns = dice.choice(SIZES)
    return (x @ weights(dice, shape[-1], columns) + weights(dice, columns)) * weights(dice, columns)


def slide(dice, x, shape, pool):
    if len(shape) != 4:
        return x[None] if len(shape) < 4 else x[0]
    height, width, step = dice.randint(1, 4), dice.randint(1, 4), dice.randint(1, 2)
    padding = dice.choice(["SAME", "VALID"])
    if padding == "VALID":
        x = tf.pad(dice.choice([x, tf.nn.relu(x)]), [[0, 0], [1, 2], [2, 1], [0, 0]])
    kind, strides = dice.randrange(4), [1, step, step, 1]
    if kind == 0:
        return tf.nn.conv2d(
            x,
            weights(dice, height, width, shape[3], dice.choice(SIZES)) / shape[3],
            strides,
            padding,
        )
    if kind == 1:
        return tf.nn.depthwise_conv2d(
            x, weights(dice, height, width, shape[3], dice.randint(1, 2)), strides, padding
        )
    return [tf.nn.max_pool2d, tf.nn.avg_pool2d][kind - 2](x, [height, width], step, padding)


STEPS = [
    unary,
    unary,
    binary,
    binary,
    binary,
    mask,
    transpose,
    regroup,
    cut,
    join,
    pad,
    gather,
    reduce,
    normalize,
    multiply,
    slide,
    slide,
]


def build(seed, inputs, shapes):
    """The graph for `seed`. An eager run fills in `shapes`, which tracing then follows."""
    dice, known = random.Random(seed), iter(list(shapes))

    def with_shape(x):
        if tf.executing_eagerly():
            shapes.append(tuple(x.shape))
            return x, shapes[-1]
        return x, next(known)

    pool = [with_shape(x) for x in inputs]
    for _ in range(dice.randint(3, 14)):
        x, shape = pool[-1] if dice.random() < 0.7 else dice.choice(pool)
        step = dice.choice(STEPS) if shape else unary
        y, shape = with_shape(step(dice, x, shape, pool))
        if tf.TensorShape(shape).num_elements() <= MOST_ELEMENTS and len(shape) <= 5:
            pool.append((y, shape))
    return [pool[-1][0], dice.choice(pool)[0], dice.choice(pool)[0]]
