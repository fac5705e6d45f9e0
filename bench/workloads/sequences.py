"""Recurrent layers that are one op, and the losses, distances and sets of sequences."""

from typing import Any

import numpy as np
import tensorflow as tf

from workloads import Graph, Op, add, together

STEPS, BATCH, UNITS = 16, 8, 64


def lstm_operands(g: Graph, batch: Any) -> list[Any]:
    state, peephole = tf.zeros([batch, UNITS]), tf.zeros(UNITS)
    weights = g.weights(2 * UNITS, 4 * UNITS, low=-0.1, high=0.1)
    return [state, state, weights, peephole, peephole, peephole, g.weights(4 * UNITS)]


def block_lstm(op: Op, g: Graph) -> Any:
    x = g.floats(STEPS, BATCH, UNITS)
    return op(tf.shape(x, tf.int64)[0], x, *lstm_operands(g, BATCH)).h


def lstm_cell(op: Op, g: Graph) -> Any:
    x = g.floats(128, UNITS)
    return op(x, *lstm_operands(g, tf.shape(x)[0])).h


def gru_cell(op: Op, g: Graph) -> Any:
    weights = [g.weights(2 * UNITS, 2 * UNITS), g.weights(2 * UNITS, UNITS)]
    return op(
        g.floats(128, UNITS), g.floats(128, UNITS), *weights, g.weights(2 * UNITS), g.weights(UNITS)
    ).h


def cudnn(op: Op, g: Graph) -> Any:
    """TensorFlow's CPU runs the same layer as a block."""
    x = g.floats(STEPS, BATCH, UNITS)
    cell, hidden, weights, *rest = lstm_operands(g, BATCH)
    steps = tf.shape(x, tf.int64)[0]
    g.instead(Op("BlockLSTMV2")(steps, x, cell, hidden, weights, *rest).h)
    matrices = tf.split(tf.transpose(weights), 2, 1)
    lengths = [tf.fill([BATCH], tf.cast(steps, tf.int32))] * (op.name == "CudnnRNNV3")
    pack = Op("CudnnRNNCanonicalToParams" + "V2" * len(lengths))
    params = pack(1, UNITS, UNITS, matrices, [rest[-1], tf.zeros(4 * UNITS)])
    return op(x, hidden[None], cell[None], params, *lengths).output


add("BlockLSTM BlockLSTMV2", block_lstm)
add("LSTMBlockCell", lstm_cell)
add("GRUBlockCell", gru_cell)
add("CudnnRNNV2", cudnn)
together("CudnnRNN", "CudnnRNN CudnnRNNCanonicalToParams", cudnn)
together("CudnnRNNV3", "CudnnRNNV3 CudnnRNNCanonicalToParamsV2", cudnn)


def full_rows(g: Graph, rows: int, length: int) -> list[Any]:
    """A sparse matrix of labels from 1 to 28."""
    indices = np.argwhere(np.ones((rows * g.scale, length)))
    shape = tf.cast(g.shape(rows, length), tf.int64)
    return [g.feed(indices), g.ints(rows * length, low=1, high=29), shape]


def ctc_loss(op: Op, g: Graph) -> Any:
    logits = g.fixed.floats(50, 2 * g.scale, 30)
    indices, labels, _ = full_rows(g, 2, 10)
    lengths = g.feed(np.full(2 * g.scale, 50, "int32"))
    if op.name == "CTCLossV2":
        g.instead(Op("CTCLoss")(tf.roll(logits, -1, 2), indices, labels - 1, lengths).loss)
    return op(logits, indices, labels, lengths).loss


def set_operation(op: Op, g: Graph) -> Any:
    def operand(kind: str) -> list[Any]:
        return full_rows(g, 64, 16) if kind == "Sparse" else [g.ints(64, 16, high=30)]

    first, second = op.name.removesuffix("SetOperation").split("To")
    return op(*operand(first), *operand(second), "intersection")


add("CTCLoss CTCLossV2", ctc_loss)
add("EditDistance", lambda op, g: op(*full_rows(g, 64, 20), *full_rows(g, 64, 24)))
add("IsotonicRegression", lambda op, g: op(g.floats(64, 256)))
add("DenseToDenseSetOperation DenseToSparseSetOperation SparseToSparseSetOperation", set_operation)
add("SetSize", lambda op, g: op(*full_rows(g, 128, 16)))
