"""Gradients of loops inside loops, with either kind of control flow, against TensorFlow."""

import contextlib

import pytest
import tensorflow as tf

from conftest import sampled
from differential import frozen, sample
from sessions import check_calls

SETS = [[sample("float32", *shape, 3, low=-1, high=1)] for shape in [(2, 4), (3, 1), (1, 2)]]


@contextlib.contextmanager
def control_flow(version):
    if version == 1:
        tf.compat.v1.disable_control_flow_v2()
    try:
        yield
    finally:
        tf.compat.v1.enable_control_flow_v2()


def recur(words, kernel):
    return tf.scan(lambda h, word: tf.tanh(tf.linalg.matvec(kernel, h) + word), words, tf.zeros(3))


def scan_in_map(x, kernel):
    return tf.map_fn(lambda words: recur(words, kernel), x)


def loops_without_arrays(x, kernel):
    def outer(i, h):
        inner = tf.while_loop(lambda j, _: j <= i, lambda j, g: (j + 1, tf.sin(g @ kernel)), (0, h))
        return i + 1, inner[1] + h

    return tf.while_loop(lambda i, _: i < tf.shape(x)[0], outer, (0, x[0]))[1]


def three_levels(x, kernel):
    def word(vector):
        return tf.scan(lambda total, y: tf.sin(total * kernel[0, 0] + y), vector)

    return tf.map_fn(lambda words: recur(tf.map_fn(word, words), kernel), x)


def lengths_that_differ(x, kernel):
    def sentence(i):
        return recur(x[i, : i + 1], kernel)[-1]

    return tf.map_fn(sentence, tf.range(tf.shape(x)[0]), fn_output_signature=tf.float32)


def a_loop_in_a_branch(x, kernel):
    def sentence(words):
        return tf.cond(words[0, 0] > 0, lambda: recur(words, kernel), lambda: words * 2)

    return tf.map_fn(sentence, x)


def a_branch_in_the_inner_loop(x, kernel):
    def step(h, word):
        return tf.cond(word[0] > 0, lambda: tf.sin(h + word), lambda: h * kernel[0])

    return tf.scan(lambda h, words: tf.foldl(step, words, h), x, tf.ones(3))


def an_array_that_grows(x, kernel):
    def sentence(words):
        def step(i, array):
            return i + 1, array.write(i + 1, tf.sin(array.read(i) * kernel[1] + words[i]))

        first = tf.TensorArray(tf.float32, 1, dynamic_size=True, clear_after_read=False)
        count = tf.shape(words)[0]
        array = tf.while_loop(lambda i, _: i < count, step, (0, first.write(0, words[0])))[1]
        return array.read(count) + array.read(0)

    return tf.map_fn(sentence, x)


FUNCTIONS = [
    scan_in_map,
    loops_without_arrays,
    three_levels,
    lengths_that_differ,
    a_loop_in_a_branch,
    a_branch_in_the_inner_loop,
    an_array_that_grows,
]


@pytest.mark.parametrize("version", [1, pytest.param(2, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("forward", sampled(FUNCTIONS, 4))
def test_gradient(forward, version, tmp_path):
    def function(x):
        with control_flow(version):
            x, kernel = tf.ensure_shape(x, [None, None, 3]), frozen(3, 3, low=-1, high=1)
            y = forward(x, kernel)
            gradients = tf.gradients(tf.reduce_sum(y**2), [x, kernel])
            return y, [tf.convert_to_tensor(gradient) for gradient in gradients]

    assert ("Enter" in check_calls(function, SETS, tmp_path).ops) == (version == 1)
