"""Ranks that depend on data, against TensorFlow."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import headrace
from conftest import sampled
from differential import Traced, assert_same, frozen, sample
from sessions import answers, check_calls

# Scores with two hits, one and none; a table; and a flag.
TABLE = sample("float32", 4, 3)
SETS = [
    [np.float32(scores), TABLE, flag]
    for scores, flag in [
        ([2, 0, 3, 0], True),
        ([0, 0, 3, 0], True),
        ([0, 0, 3, 0], False),
        ([0, 0, 0, 0], False),
        ([5, 4, 3, 2], False),
    ]
]
GIF = bytes.fromhex(
    "474946383961 0100 0100 800000 c83214 000000 2c 00000000 0100 0100 00 02 02 4401 00 3b"
)


def hits(scores, above=1):
    return tf.squeeze(tf.where(scores > above))


def either(flag, table):
    return tf.cond(flag, lambda: table * 2, lambda: tf.reduce_sum(table, 0))


def outputs(scores, table, flag):
    rows = tf.gather(table, hits(scores))
    text = tf.strings.as_string(hits(scores))
    return hits(scores), rows, tf.tanh(rows * 2 + 1), text, either(flag, table), table + 1


def shapes_and_axes(scores, table, flag):
    rows = tf.gather(table, hits(scores))
    doubled = tf.reshape(tf.concat([rows, rows], -1), tf.concat([tf.shape(rows)[:-1], [2, 3]], 0))
    return tf.rank(rows), tf.shape(rows), tf.size(rows), tf.reduce_sum(rows), doubled


def ops_that_ask_for_the_rank(scores, table, flag):
    rows = tf.gather(table, hits(scores))
    matrix = tf.cond(tf.equal(tf.rank(rows), 1), lambda: rows[None], lambda: rows)
    product = tf.tensordot(rows, frozen(3, 2), 1)
    return tf.transpose(rows), tf.nn.softmax(rows), matrix @ frozen(3, 2), product


def cases(scores, table, flag):
    count = tf.size(tf.where(scores > 1))
    branches = [lambda: table[0, 0], lambda: table[1], lambda: table[None], lambda: table[2, :2]]
    first = tf.case([(flag, lambda: table[0]), (count > 1, lambda: table)], lambda: table[0, 0])
    return tf.switch_case(count, branches) + 1, first * 2


def a_shape_from_a_branch(scores, table, flag):
    shape = tf.cond(flag, lambda: tf.constant([2, 2, 3]), lambda: tf.constant([12]))
    count = tf.cast(scores[0], tf.int32) * 0 + 2
    computed = tf.cond(flag, lambda: tf.stack([count, -1]), lambda: tf.stack([count * 6]))
    return tf.reshape(table, shape), shape, tf.reshape(table, computed)


def into_branches(scores, table, flag):
    rows, other = tf.gather(table, hits(scores)), either(flag, table)
    nested = tf.cond(flag, lambda: rows[None], lambda: -rows)
    again = tf.cond(flag, lambda: tf.matmul(other, other, transpose_b=True), lambda: other + 1)
    return nested, again, tf.cond(tf.reduce_sum(rows) > 0, lambda: other, lambda: rows)


def into_loops(scores, table, flag):
    rows, anything = tf.gather(table, hits(scores)), tf.TensorShape(None)
    count = tf.size(hits(scores))

    def repeat(step, first):
        def body(i, x):
            return i + 1, step(x)

        return tf.while_loop(
            lambda i, _: i < count, body, (0, first), (tf.TensorShape([]), anything)
        )[1]

    return (
        repeat(lambda x: tf.sin(x) + rows, rows),
        repeat(lambda x: x + tf.reduce_sum(rows), 0.0),
        repeat(lambda x: tf.reduce_sum(x) * rows, 1.0),
    )


def a_loop_that_changes_the_rank(scores, table, flag):
    shapes, count = (tf.TensorShape([]), tf.TensorShape(None)), tf.size(hits(scores))
    grown = tf.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, x[None]), (0, table), shapes)
    shrunk = tf.while_loop(
        lambda _, x: tf.rank(x) > tf.cast(flag, tf.int32),
        lambda i, x: (i + 1, tf.reduce_sum(x, 0)),
        (0, table),
        shapes,
    )
    return grown[1], shrunk


def into_lists(scores, table, flag):
    stacked = tf.map_fn(lambda row: tf.gather(row, hits(scores) % 3), table)
    array = tf.TensorArray(tf.float32, 2, infer_shape=False).write(0, table).write(1, scores)
    return stacked, array.read(tf.cast(flag, tf.int32))


def gradients(scores, table, flag):
    with tf.GradientTape() as tape:
        tape.watch(table)
        picked = tf.squeeze(tf.boolean_mask(table, scores > 1))
        loss = tf.reduce_sum(tf.sin(picked) * table[0]) + tf.reduce_sum(either(flag, table) ** 2)
    return loss, tf.convert_to_tensor(tape.gradient(loss, table))


def two_at_once(scores, table, flag):
    a, b = tf.gather(table, hits(scores)), tf.gather(table, hits(scores, 2.5))
    outer = a[..., None, :] * tf.reduce_sum(b)
    return tf.reduce_max(tf.abs(a)) * b, outer, tf.gather(either(flag, table), hits(scores) % 3)


FUNCTIONS = [
    outputs,
    shapes_and_axes,
    ops_that_ask_for_the_rank,
    cases,
    into_loops,
    a_shape_from_a_branch,
    into_branches,
    a_loop_that_changes_the_rank,
    into_lists,
    gradients,
    two_at_once,
]


@pytest.mark.parametrize("function", sampled(FUNCTIONS, 2))
def test_one_file_serves_every_rank(function, tmp_path):
    check_calls(tf.function(function, autograph=False), SETS, tmp_path, ahead=True)


@pytest.mark.sweep
@pytest.mark.parametrize("function", FUNCTIONS)
def test_an_export_serves_every_rank(function, command, tmp_path):
    sets = [[np.asarray(x) for x in inputs] for inputs in SETS]
    traced = Traced(tf.function(function, autograph=False), sets[0], tmp_path, sized=True)
    fetch = [word for name in traced.fetch for word in ("--fetch", name)]
    command("export", traced.path, *fetch, "--to", "graphdef", "--output", tmp_path / "out.pb")
    exported = tf.compat.v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes())
    ours, theirs = (answers(graph, traced.fetch, sets) for graph in (exported, traced.graph))
    for got, wanted in zip(tf.nest.flatten(ours), tf.nest.flatten(theirs), strict=True):
        assert_same(np.asarray(got, object if isinstance(got, bytes) else None), wanted, "")
    again = headrace.load(tmp_path / "out.pb", fetch=traced.fetch)
    for inputs, wanted in zip(sets, theirs, strict=True):
        outputs = again({f"x{i}": x for i, x in enumerate(inputs) if f"x{i}" in again.inputs})
        for name, answer in zip(traced.fetch, wanted, strict=True):
            assert_same(outputs[name], answer, name)


def test_switch_and_merge(tmp_path):
    def function(scores, table, flag):
        otherwise, then = tf.raw_ops.Switch(data=table, pred=flag)
        merged = tf.raw_ops.Merge(inputs=[otherwise[0], then[None]]).output
        return merged, tf.reduce_sum(merged, -1), tf.gather(merged, hits(scores) % 3, axis=-1)

    check_calls(function, SETS, tmp_path)


@pytest.mark.parametrize("ahead", [False, True])
def test_squeeze_of_unknown_sizes(ahead, tmp_path):
    def function(x):
        return tf.squeeze(x) + 1, tf.squeeze(tf.stack([x, x], 1))

    shapes = itertools.product([1, 3], [1, 0, 2], [1, 4]) if ahead else [(2, 3, 4), (1, 3, 1)]
    check_calls(function, [[sample("float32", *shape)] for shape in shapes], tmp_path, ahead)


def test_many_ranks_do_not_multiply(tmp_path):
    def function(count):
        def joined(scores, table, flag):
            picks = [tf.gather(table, hits(scores, 1 + i / 100)) for i in range(count)]
            chain = sum(picks[1:], picks[0])
            return chain, tf.add_n(picks), tf.stack(picks), sum(map(tf.reduce_sum, picks))

        return joined

    def steps(count):
        traced = check_calls(function(count), SETS, tmp_path, min_cluster_size=2**31 - 1)
        return traced.load().explain(x0=SETS[0][0], x1=TABLE, x2=np.array(True))["conditionals"]

    assert steps(12) < 2.5 * steps(6)


def test_a_rank_that_an_op_refuses_fails_only_its_calls(tmp_path):
    def function(scores, table, flag):
        return tf.raw_ops.MatMul(a=tf.gather(table, hits(scores)), b=frozen(3, 2), name="product")

    traced = check_calls(function, [SETS[0], SETS[3]], tmp_path)
    with pytest.raises(headrace.Error, match=r"'product'.*rank"):
        traced.run([np.asarray(x) for x in SETS[1]])


def test_decode_image_of_any_format(tmp_path):
    def function(file):
        image = tf.io.decode_image(file)
        still = tf.io.decode_image(file, 3, tf.float32, expand_animations=False)
        batch = tf.map_fn(tf.io.decode_image, tf.stack([file, file]), fn_output_signature=tf.uint8)
        mean = tf.reduce_mean(tf.cast(image, tf.float32) / 255, [-3, -2])
        return image, still, batch, mean

    pixels = sample("uint8", 4, 6, 3, high=255)
    files = [tf.io.encode_png(pixels).numpy(), GIF, tf.io.encode_jpeg(pixels).numpy()]
    check_calls(function, [[np.array(file, object)] for file in files], tmp_path, ahead=True)
