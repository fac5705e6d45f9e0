"""Dense tables, which are saved as their buckets, and anonymous ones, which last for one call."""

import numpy as np
import pytest
import tensorflow as tf

import headrace
from cases.tables import in_order
from differential import Traced

ops = tf.raw_ops


@pytest.mark.parametrize("is_anonymous", [False, True])
def test_a_dense_table_is_restored_and_saved(is_anonymous, tmp_path):
    root = tf.Module()
    root.table = tf.lookup.experimental.DenseHashTable(
        tf.string, tf.float32, [0.0, 0.0], "", "-", 8, experimental_is_anonymous=is_anonymous
    )
    root.table.insert(tf.constant(["a", "b", "c"]), np.float32([[1, 2], [3, 4], [5, 6]]))
    root.table.remove(tf.constant(["b"]))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "keys")])
    def count(keys):
        root.table.insert(keys, root.table.lookup(keys) + 1)
        return {"counts": root.table.lookup(keys), "size": root.table.size()}

    def check(model):
        ours, theirs = model(keys=keys), count(keys)
        assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)

    keys, prefix = np.array([b"c", b"b", b"new"], object), str(tmp_path / "saved")
    tf.saved_model.save(root, str(tmp_path / "model"), count)
    first, second = (headrace.load(tmp_path / "model") for _ in range(2))
    check(first)
    first.save_checkpoint(prefix)
    second.restore_checkpoint(prefix)
    check(second)
    # TensorFlow must not take the entries for buckets.
    with pytest.raises(tf.errors.NotFoundError):
        tf.train.Checkpoint(root).read(prefix)


def test_an_anonymous_table_starts_empty_in_each_call(tmp_path):
    def function(keys):
        table = ops.AnonymousMutableHashTable(key_dtype=tf.int64, value_dtype=tf.int64)
        return in_order(
            lambda: ops.LookupTableInsertV2(table_handle=table, keys=keys, values=keys),
            lambda: ops.LookupTableSizeV2(table_handle=table),
        )

    model = Traced(function, [np.int64([0])], tmp_path).load()
    assert [model(x0=np.int64(keys))["y0:0"] for keys in ([1, 2, 3], [4], [4, 5])] == [3, 1, 2]


def test_a_table_of_variants_is_refused(tmp_path):
    def function():
        table = ops.AnonymousHashTable(key_dtype=tf.int64, value_dtype=tf.variant)
        return ops.LookupTableSizeV2(table_handle=table)

    with pytest.raises(headrace.UnsupportedError, match="AnonymousHashTable.*variant"):
        Traced(function, [], tmp_path).run([])
