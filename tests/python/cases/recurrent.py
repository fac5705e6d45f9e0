"""Recurrent layers that are one op, and the losses and fits of sequences. cuDNN's ops have no CPU
kernel, so they are held to their formulas, and to the plain forms of Keras's layers."""

import itertools
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from keras.src.backend.tensorflow import rnn

from cases.strings import call
from differential import sample
from op_cases import case, failure, ops, positional

FLOAT = ["float32"]
STEPS, BATCH, WIDTH, UNITS = 5, 3, 2, 4


def samples(*shapes):
    return [sample("float32", *s, seed=i, low=-1, high=1) for i, s in enumerate(shapes)]


@case("LSTMBlockCell BlockLSTM BlockLSTMV2", FLOAT)
def _(op, dtype):
    def function(x, *rest):
        if op is ops.LSTMBlockCell:
            return [positional(op, **attrs)(x[0], *rest) for attrs in options]
        steps = tf.shape(x, tf.int64)[0]
        short = positional(op, **options[1])(steps - 2, x, *rest)
        # TensorFlow leaves the gates past the last step unset.
        return positional(op)(steps, x, *rest), [it[:-2] for it in short], short.cs, short.h

    options = [{}, {"use_peephole": True, "cell_clip": 0.5}]
    state, gates = (BATCH, UNITS), 4 * UNITS
    shapes = [(STEPS, BATCH, WIDTH), state, state, (WIDTH + UNITS, gates), *[[UNITS]] * 3, [gates]]
    yield call(function, *samples(*shapes))


@case("GRUBlockCell", FLOAT)
def _(op, dtype):
    weights = [(WIDTH + UNITS, 2 * UNITS), (WIDTH + UNITS, UNITS), [2 * UNITS], [UNITS]]
    yield call(positional(op), *samples((BATCH, WIDTH), (BATCH, UNITS), *weights))


class Network:
    def __init__(self, mode, layers=1, directions=1, projection=0):
        self.mode, self.directions, self.projection = mode, directions, projection
        self.passes, width = layers * directions, projection or UNITS
        rows = UNITS * {"lstm": 4, "gru": 3}.get(mode, 1)
        matrices = [
            [(rows, WIDTH if i < directions else width * directions), (rows, width)]
            + [(projection, UNITS)] * bool(projection)
            for i in range(self.passes)
        ]
        self.weights = samples(*itertools.chain(*matrices))
        self.biases = samples(*[[rows]] * 2 * self.passes)
        states = [(self.passes, BATCH, width), (self.passes, BATCH, UNITS)]
        self.inputs = samples((STEPS, BATCH, WIDTH), *states)

    def cell(self, given, recurrent, h, c):
        if self.mode == "gru":
            (a, b, n), (d, e, m) = tf.split(given, 3, 1), tf.split(recurrent, 3, 1)
            keep = tf.sigmoid(b + e)
            return keep * h + (1 - keep) * tf.tanh(n + tf.sigmoid(a + d) * m), c
        if self.mode != "lstm":
            return (tf.tanh if self.mode == "rnn_tanh" else tf.nn.relu)(given + recurrent), c
        i, f, g, o = tf.split(given + recurrent, 4, 1)
        c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(c), c

    def plain(self, x, hs, cs, lengths=(STEPS,) * BATCH):
        weights, biases, finals, outputs = iter(self.weights), iter(self.biases), [], []
        for number, (h, c) in enumerate(zip(hs, cs, strict=True)):
            w, r, bw, br = next(weights), next(weights), next(biases), next(biases)
            p = next(weights) if self.projection else np.eye(UNITS, dtype="float32")
            ys = [None] * STEPS
            for t in range(STEPS)[:: -1 if number % self.directions else 1]:
                new_h, new_c = self.cell(x[t] @ w.T + bw, h @ r.T + br, h, c)
                inside = np.c_[t < np.array(lengths)]
                h, c = tf.where(inside, new_h @ p.T, h), tf.where(inside, new_c, c)
                ys[t] = tf.where(inside, h, 0)
            finals.append((h, c))
            outputs.append(tf.stack(ys))
            if len(outputs) == self.directions:
                x, outputs = tf.concat(outputs, 2), []
        return [x, *map(tf.stack, zip(*finals, strict=True))][: 2 + (self.mode == "lstm")]

    def run(self, op, x, h, c, **more):
        attrs = {
            "rnn_mode": self.mode,
            "direction": ["uni", "bi"][self.directions - 1] + "directional",
        }
        parts = {"weights": self.weights, "biases": self.biases, **attrs}
        parts |= {
            "num_layers": self.passes // self.directions,
            "num_units": UNITS,
            "input_size": WIDTH,
        }
        if self.projection:
            params = ops.CudnnRNNCanonicalToParamsV2(num_proj=self.projection, **parts)
            more["num_proj"] = self.projection
        else:
            params = ops.CudnnRNNCanonicalToParams(**parts)
        layers = (
            [self.passes, None, None] if more.get("time_major", True) else [None, self.passes, None]
        )
        h, c = (tf.ensure_shape(state, layers) for state in (h, c))
        results = op(input=x, input_h=h, input_c=c, params=params, **attrs, **more)
        return results[: 2 + (self.mode == "lstm")]

    def call(self, op):
        return call(lambda *xs: self.run(op, *xs), *self.inputs)._replace(plain=self.plain)


@case("CudnnRNN", FLOAT)
def _(op, dtype):
    yield Network("lstm", layers=2).call(op)
    yield Network("rnn_relu").call(op)


@case("CudnnRNNV2", FLOAT)
def _(op, dtype):
    yield Network("gru", directions=2).call(op)


@case("CudnnRNNCanonicalToParams", FLOAT)
def _(op, dtype):
    yield Network("rnn_tanh").call(ops.CudnnRNN)


@case("CudnnRNNV3 CudnnRNNCanonicalToParamsV2", FLOAT)
def _(op, dtype):
    network, lengths = Network("lstm", 1 + (op is ops.CudnnRNNV3), 2, 3), [2, STEPS, 0]

    def swapped(xs):
        return [tf.transpose(x, [1, 0, 2]) for x in xs]

    def function(*xs):
        more = {"sequence_lengths": xs[3], "time_major": False}
        return swapped(network.run(ops.CudnnRNNV3, *swapped(xs[:3]), **more))

    yield call(function, *network.inputs, np.int32(lengths))._replace(plain=network.plain)
    if op is ops.CudnnRNNV3:
        yield from map(as_keras_calls_cudnn, [keras.layers.LSTM, keras.layers.GRU])


def as_keras_calls_cudnn(kind):
    """What a layer that was built on a GPU exports, against the same layer on the CPU."""
    is_gru = kind is keras.layers.GRU
    layer = kind(UNITS, return_sequences=True, return_state=True, zero_output_for_mask=True)
    layer.build((None, None, WIDTH))
    weights = samples(*(weight.shape for weight in layer.weights))
    layer.set_weights(weights)

    def function(x, mask, *states):
        fused = rnn._cudnn_gru if is_gru else rnn._cudnn_lstm
        with mock.patch("tensorflow.sysconfig.get_build_info", lambda: built_for_cuda):
            _, outputs, last = fused(x, *states, *weights, mask, False, False, True)
        return [outputs, *last]

    def plain(x, mask, *states):
        return layer.call(x, list(states), mask)

    built_for_cuda = {"is_cuda_build": True, "is_rocm_build": False}
    x, *states = samples((BATCH, STEPS, WIDTH), *[(BATCH, UNITS)] * (2 - is_gru))
    mask = np.arange(STEPS) < np.c_[[2, STEPS, 1]]
    return call(function, x, mask, *states)._replace(plain=plain)


LABELS = np.int64([[0, 0], [0, 1], [0, 2], [1, 0], [2, 0], [2, 1], [2, 2]])


@case("CTCLoss", ["float32", "float64"])
def _(op, dtype):
    def function(x, indices, labels, lengths):
        options = [{}, {"ctc_merge_repeated": False}, {"preprocess_collapse_repeated": True}]
        short = positional(op, ignore_longer_outputs_than_inputs=True)
        found = [positional(op, **attrs)(x, indices, labels, lengths) for attrs in options]
        found.append(short(x, indices, labels, [3, 0, 2]))
        # TensorFlow takes its logarithms in float32 for either type.
        return [tf.cast(it, "float32") for it in tf.nest.flatten(found)]

    labels, lengths = np.int32([1, 1, 0, 2, 2, 0, 3]), np.int32([6, 1, 4])
    yield call(function, sample(dtype, 6, 3, 4), LABELS, labels, lengths)._replace(tolerance=4)


@case("CTCLossV2", FLOAT)
def _(op, dtype):
    def plain(x, indices, labels, lengths):
        loss, gradient = positional(ops.CTCLoss)(tf.roll(x, -1, 2), indices, labels - 1, lengths)
        return loss, tf.roll(gradient, 1, 2)

    inputs = [sample(dtype, 6, 3, 4), LABELS, np.int32([1, 1, 3, 2, 2, 3, 1]), np.int32([6, 1, 4])]
    yield call(positional(op), *inputs)._replace(plain=plain, tolerance=4)


@failure("loss", sample("float32", 2, 1, 4))
def more_labels_than_steps(x):
    return positional(ops.CTCLoss, name="loss")(x, LABELS[:3], [0, 1, 2], [2])


@case("IsotonicRegression", ["float32", "int32"])
def _(op, dtype):
    wide = {"output_dtype": tf.float64} if dtype == "int32" else {}
    yield call(positional(op, **wide), sample(dtype, 2, 3, 19) - np.arange(19, dtype=dtype) // 2)
