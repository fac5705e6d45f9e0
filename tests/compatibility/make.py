"""Writes the files of a new format version into a folder: `python make.py FOLDER`."""

import sys
import tempfile
from pathlib import Path

import tensorflow as tf

import headrace

root = tf.Module()
root.rows = tf.Variable(tf.reshape(tf.range(12.0), [3, 4]), name="rows")
root.sums = tf.Variable(tf.zeros([4]), name="sums")
root.steps = tf.Variable(tf.constant(0, "int64"), name="steps")
fruit = tf.lookup.KeyValueTensorInitializer(["pear", "fig"], tf.constant([1, 2], "int64"))
root.fruit = tf.lookup.StaticHashTable(fruit, 0)


@tf.function(input_signature=[tf.TensorSpec([None], "string", "words")])
def step(words):
    ids = root.fruit[tf.strings.lower(words)]
    found = tf.gather(root.rows, ids) @ (tf.eye(4) * 0.5)
    for row in found:
        root.sums.assign_add(row)
    if root.steps.assign_add(1) > 5:
        root.sums.assign(-root.sums)
    return {"ids": ids, "sums": root.sums.read_value()}


folder = Path(sys.argv[1])
folder.mkdir()
with tempfile.TemporaryDirectory() as scratch:
    tf.saved_model.save(root, scratch, {"step": step})
    model = headrace.load(scratch, cpu="x86-64")
    model.compile(folder / "model.hrx")
    model(words=["fig"])
    model.save_checkpoint(folder / "checkpoint")
