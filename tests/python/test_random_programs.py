"""Seeded random programs of branches, loops, lists and variable updates against TensorFlow.

They look for faults in which buffers are shared, overwritten and freed. HEADRACE_RANDOM_PROGRAMS
sets how many there are.
"""

import os
import random

import pytest
import tensorflow as tf

from differential import sample
from test_variables import follow

WIDTH = 4


class Program:
    """Builds ops on values of shape [rows, WIDTH], where each has at least one row."""

    def __init__(self, seed, variables):
        self.random, self.variables = random.Random(seed), variables

    def block(self, values, depth, steps):
        values = list(values)
        for _ in range(steps):
            kinds = [self.arithmetic, self.resize, self.update, self.read, self.patch]
            kinds += [self.branch, self.loop, self.accumulate] if depth else []
            values += self.random.choice(kinds)(values, depth - 1)
        return values

    def pick(self, values):
        return self.random.choice(values[-3:] + values)

    def arithmetic(self, values, depth):
        a, b = self.pick(values), self.pick(values)
        return [
            self.random.choice([tf.sin(a), a * 0.5 + b[:1], tf.tanh(a @ self.variables[0] * 0.3)])
        ]

    def resize(self, values, depth):
        a, b = self.pick(values), self.pick(values)
        return [self.random.choice([tf.concat([a, b], 0)[-6:], a[::2], a[::-1], a[:1]])]

    def patch(self, values, depth):
        a, b = self.pick(values), self.pick(values)
        return [tf.tensor_scatter_nd_update(a, [[tf.shape(a)[0] - 1]], b[:1])]

    def read(self, values, depth):
        return [self.random.choice(self.variables).read_value()]

    def update(self, values, depth):
        target, other = self.random.choice(self.variables), self.random.choice(self.variables)
        row = self.pick(values)[:1]
        self.random.choice(
            [
                lambda: target.assign(tf.sin(target + row)),
                lambda: target.assign(other),
                lambda: target.assign(tf.tile(row, [WIDTH, 1])),
                lambda: target.scatter_update(tf.IndexedSlices(row, [2])),
            ]
        )()
        return []

    def results(self, values, depth, count):
        values = self.block(values, depth, self.random.randint(0, 3))
        return [self.pick(values) for _ in range(count)]

    def branch(self, values, depth):
        # The input decides, since rounding could tip a computed value either way.
        flag = values[0][0, self.random.randrange(WIDTH)] > 0
        return tf.cond(flag, *[lambda: self.results(values, depth, 2)] * 2)

    def loop(self, values, depth):
        trips, shape = self.random.randint(0, 3), tf.TensorShape([None, WIDTH])
        return tf.while_loop(
            lambda i, *_: i < trips,
            lambda i, *carried: [i + 1, *self.results([*values, *carried], depth, 2)],
            [0, self.pick(values), self.pick(values)],
            [tf.TensorShape([]), shape, shape],
        )[1:]

    def accumulate(self, values, depth):
        def step(i, array):
            (value,) = self.results([*values, array.read(i)], depth, 1)
            return i + 1, array.write(i + 1, value[:rows])

        rows = self.random.choice([1, 2])
        array = tf.TensorArray(
            "float32", 0, True, False, infer_shape=False, element_shape=[None, WIDTH]
        )
        start = (0, array.write(0, self.pick(values)[:rows]))
        return [tf.while_loop(lambda i, _: i < 2, step, start)[1].concat()]


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEADRACE_RANDOM_PROGRAMS", "20"))))
def test_random_program(seed, tmp_path):
    variables = [
        tf.Variable(sample("float32", WIDTH, WIDTH, seed=i), name=f"v{i}") for i in range(2)
    ]

    def step(x):
        return Program(seed, variables).block([x], 2, 7)[-4:] + [v.read_value() for v in variables]

    inputs = [sample("float32", rows, WIDTH, seed=i) for i, rows in enumerate([3, 3, 1, 5])]
    follow(step, variables, tmp_path, inputs)
