"""Checks a 5 GB checkpoint, and tensors of more than 2^31 elements. It needs 20 GB of memory."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

import headrace

ROWS, WIDTH = 2**21 + 3, 1025


def check(what: str, got: object, wanted: object) -> None:
    np.testing.assert_array_equal(got, wanted, what)
    print(f"right: {what}", flush=True)


def large_checkpoint(folder: Path) -> None:
    """TensorFlow writes it, Headrace changes its last row and saves, and TensorFlow reads that."""
    rows, width = 1_250_000, 1000
    root = tf.Module()
    root.table = tf.Variable(tf.range(rows, dtype=tf.float32)[:, None] + tf.zeros([width]))

    def step(ids: tf.Tensor) -> dict[str, tf.Tensor]:
        root.table.scatter_add(tf.IndexedSlices(tf.ones([2, width]), ids))
        return {"rows": tf.gather(root.table, ids)}

    spec = tf.TensorSpec([2], tf.int32, "ids")
    tf.saved_model.save(root, str(folder / "model"), tf.function(step, [spec]))
    root.table = None
    model = headrace.load(folder / "model")
    check("rows of a 5 GB variable", model(ids=[7, rows - 1])["rows"][:, -1], [8, rows])
    model.save_checkpoint(folder / "saved")
    model = headrace.load(folder / "model")
    model.restore_checkpoint(folder / "saved")
    check("its checkpoint, restored", model(ids=[7, rows - 1])["rows"][:, -1], [9, rows + 1])
    del model
    saved = tf.train.load_variable(str(folder / "saved"), "table/.ATTRIBUTES/VARIABLE_VALUE")
    check("its checkpoint, in TensorFlow", saved[[7, -2, -1], -1], [8, rows - 2, rows])


def large_tensors(folder: Path) -> None:
    x = np.zeros((ROWS, WIDTH), np.int8)
    x[-1, -3:] = [5, 9, -4]

    def run(function: Callable[[tf.Tensor], tf.Tensor], shape: list[int | None]) -> np.ndarray:
        with tf.Graph().as_default() as graph:
            tf.identity(function(tf.compat.v1.placeholder(tf.int8, shape, "x")), "y")
        (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
        model = headrace.load(folder / "graph.pb", fetch="y")
        model.prepare()
        return np.asarray(model(x)["y"])

    shapes: list[list[int | None]] = [[ROWS, WIDTH], [None, WIDTH]]
    for shape in shapes:
        check(f"elementwise, {shape}", run(lambda x: x * 2 + 1, shape)[-1, -4:], [1, 11, 19, -7])
        check(f"a sum, {shape}", run(lambda x: tf.reduce_sum(tf.cast(x, tf.int32)), shape), 10)
        check(
            f"an argmax, {shape}", run(lambda x: tf.argmax(tf.reshape(x, [-1])), shape), x.size - 2
        )
        check(f"a transpose, {shape}", run(tf.transpose, shape)[-3:, -1], [5, 9, -4])
        last = run(lambda x: tf.gather(tf.reshape(x, [-1]), np.int64(ROWS * WIDTH - 1)), shape)
        check(f"a gather, {shape}", last, -4)
        product = run(lambda x: tf.cast(x, tf.float32) @ tf.ones([WIDTH, 2]), shape)
        check(f"a product, {shape}", product[-2:], [[0, 0], [10, 10]])


if __name__ == "__main__":
    for test in (large_tensors, large_checkpoint):
        with tempfile.TemporaryDirectory() as scratch:
            test(Path(scratch))
