"""The model that tests/c/Stress.cpp knows the answers of: `python stressed_model.py FOLDER`."""

import sys

import numpy as np
import tensorflow as tf

ROWS, WIDTH = 50, 96


def save(folder):
    row, column = np.indices((WIDTH, WIDTH))
    root = tf.Module()
    root.table = tf.Variable(np.float32((row + column) % 5 - 2)[:ROWS], name="table")
    root.weights = tf.Variable(np.float32((row * 2 + column) % 7 - 3), name="weights")
    root.totals = tf.Variable(tf.zeros([1000], "int64"), name="totals")
    keys = tf.range(ROWS, dtype="int64")
    root.lookup = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(keys, keys * 10), -1
    )

    @tf.function(input_signature=[tf.TensorSpec([None], "int32", "ids")], autograph=False)
    def score(ids):
        even = tf.cast(tf.boolean_mask(ids, ids % 2 == 0), "int64")
        scores = tf.nn.relu(tf.gather(root.table, ids) @ root.weights)
        return {"scores": scores, "even": root.lookup[even]}

    @tf.function(input_signature=[], autograph=False)
    def count():
        return {"totals": root.totals.assign_add(tf.ones([1000], "int64"))}

    tf.saved_model.save(root, str(folder), {"score": score, "count": count})
    return folder


if __name__ == "__main__":
    save(sys.argv[1])
