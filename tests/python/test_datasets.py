"""Datasets that a call makes and uses up, against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

import headrace
from conftest import sampled
from differential import Traced, assert_same, frozen, sample
from older_datasets import older_datasets
from sessions import check_calls

Dataset, ops = tf.data.Dataset, tf.raw_ops
LINES = np.array([b"one two three", b"", b"four", b"five six", b"7 8 9 10", b"x", b"y z"], object)
# A matrix, as many lines, and a count.
SETS = [
    [sample("float32", rows, columns), LINES[:rows], np.int64(count)]
    for rows, columns, count in [(5, 3, 2), (7, 2, 3), (1, 4, 1), (0, 3, 4)]
]
slices = Dataset.from_tensor_slices


def digest(data):
    """Depends on the order, the shapes and the values of the elements."""

    def step(total, element):
        for x in tf.nest.flatten(element):
            if x.dtype == tf.string:
                x = tf.strings.to_hash_bucket_fast(x, 11)
            flat = tf.cast(tf.reshape(x, [-1]), tf.float64)
            places = tf.cast(tf.range(tf.size(flat)) + 1, tf.float64)
            sizes = tf.cast(tf.reduce_sum(tf.shape(x) * tf.range(1, tf.rank(x) + 1)), tf.float64)
            total = total * 1.125 + tf.reduce_sum(flat * places) + sizes + 1
        return total

    return tf.cast(data.reduce(tf.constant(0, tf.float64), step), tf.float32)


def sources_and_maps(x, lines, n):
    nested = slices({"x": x, "pair": (lines, x[:, 0])})
    return (
        digest(nested.map(lambda e: (e["x"] * tf.cast(n, tf.float32), e["pair"]))),
        digest(slices(x).map(lambda row: row + tf.reduce_sum(x), num_parallel_calls=2)),
        digest(Dataset.from_tensors((x, lines)).prefetch(1).with_options(tf.data.Options())),
        digest(Dataset.zip(Dataset.range(n * 3, -2, -2), slices(lines)).enumerate(-2)),
    )


def selections(x, lines, n):
    rows = slices(x)
    return (
        digest(rows.filter(lambda row: row[0] > 0)),
        digest(rows.skip(n).take(2)),
        digest(rows.take(2**63 - 1).take(-1).concatenate(rows.skip(-1)).concatenate(rows.take(n))),
        digest(Dataset.range(2**40).take_while(lambda i: i < n * 2)),
    )


def batches(x, lines, n):
    data = slices((x, lines))
    return (
        digest(data.batch(n)),
        digest(data.batch(2, drop_remainder=True, num_parallel_calls=2)),
        digest(slices(x).filter(lambda row: row[0] > -1).batch(2).map(tf.sin).unbatch()),
    )


def padded_batches(x, lines, n):
    words = slices(lines).map(tf.strings.split)
    both = Dataset.zip(words, slices(x).map(lambda row: (row[row > 0], row[0])))
    return (
        digest(words.padded_batch(n, padding_values="?")),
        digest(both.padded_batch(2, ([5], ([None], [])), ("", (-1.0, 0.0)), drop_remainder=True)),
    )


def repeats(x, lines, n):
    rows = slices(x)
    return digest(rows.repeat(n)), digest(rows.repeat().take(9)), digest(rows.batch(2).repeat(2))


def flat_maps(x, lines, n):
    words = slices(lines).flat_map(lambda line: slices(tf.strings.split(line)))
    counts = Dataset.range(n + 1).flat_map(lambda i: Dataset.range(i).map(lambda j: i * 10 + j))
    return digest(words.batch(3)), digest(counts)


def single_elements(x, lines, n):
    lines = tf.concat([lines, ["last line"]], 0)
    size, data = tf.size(lines, tf.int64), slices(lines)
    ragged = slices(tf.strings.split(lines)).map(tf.strings.upper).ragged_batch(size)
    return (
        data.map(tf.strings.split).padded_batch(size).get_single_element(),
        data.map(tf.strings.length).batch(100).get_single_element(),
        Dataset.from_tensors(x).map(tf.transpose).get_single_element(),
        ragged.get_single_element().to_tensor(),
    )


def for_loops(x, lines, n):
    total, text = tf.zeros_like(tf.reduce_sum(x, 0)), tf.constant("")
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[])
    for i, (row, line) in slices((x, lines)).enumerate():
        if i > n:
            break
        total, text = total * 2 + row, text + line
        array = array.write(tf.cast(i, tf.int32), row[0])
    return total, text, array.stack()


def nested_loops(x, lines, n):
    rows, total = slices(x), 0.0
    for i in tf.range(n):
        for batch in rows.batch(i + 1):
            total = total / 2 + digest(slices(batch)) + digest(rows.take(1))
    return total, digest(rows.scan(0.0, lambda state, row: (state + row[0], row * state)))


def iterators(x, lines, n):
    numbers = iter(Dataset.range(1, n + 3).flat_map(Dataset.range))
    first, second, total = next(numbers), next(numbers), tf.constant(0, tf.int64)
    for number in numbers:
        total = total * 3 + number
    maybe = iter(slices(x)).get_next_as_optional()
    row = tf.cond(maybe.has_value(), maybe.get_value, lambda: tf.zeros([1]))
    return first, second, total, row, numbers.get_next_as_optional().has_value()


def ranks_that_vary(x, lines, n):
    return digest(slices(x).map(lambda row: tf.squeeze(tf.where(row > 0))))


def older_ops(x, lines, n):
    about = {"output_types": [tf.float32], "output_shapes": [[None]]}
    handle, deleter = ops.AnonymousIteratorV2(**about)
    handles = [handle, ops.AnonymousIterator(**about)]
    handles.append(ops.IteratorV2(shared_name="", container="", **about))
    has_values = []
    for iterator in handles:
        ops.MakeIterator(dataset=slices(x)._variant_tensor, iterator=iterator)
        optional = ops.IteratorGetNextAsOptional(iterator=iterator, **about)
        has_values.append(ops.OptionalHasValue(optional=optional))
    ops.DeleteIterator(handle=handle, deleter=deleter)
    return digest(older_datasets(slices(x))), has_values


FUNCTIONS = [
    sources_and_maps,
    selections,
    padded_batches,
    batches,
    for_loops,
    repeats,
    iterators,
    flat_maps,
    single_elements,
    nested_loops,
    older_ops,
    ranks_that_vary,
]


@pytest.mark.parametrize("function", sampled(FUNCTIONS, 2))
def test_a_dataset_becomes_a_loop(function, tmp_path):
    check_calls(tf.function(function), SETS, tmp_path, ahead=True)


def test_variables_and_tables(tmp_path):
    class Model(tf.Module):
        def __init__(self):
            self.kernel, self.seen = tf.Variable(frozen(3, 2)), tf.Variable(0)
            pairs = tf.lookup.KeyValueTensorInitializer([b"four", b"x"], [4.0, 10.0])
            self.table = tf.lookup.StaticHashTable(pairs, -1.0)

        @tf.function(input_signature=[tf.TensorSpec([None, 3]), tf.TensorSpec([None], tf.string)])
        def __call__(self, x, lines):
            def look_up(row, line):
                self.seen.assign_add(1)
                return row * self.table.lookup(line)

            for batch in slices((x, lines)).map(look_up).take(4).batch(2):
                self.kernel.assign_sub(0.01 * tf.transpose(batch) @ (batch @ self.kernel))
            return {"kernel": self.kernel + 0, "seen": self.seen + 0}

    theirs = Model()
    tf.saved_model.save(theirs, str(tmp_path), theirs.__call__)
    ours = headrace.load(tmp_path)
    for rows in (5, 3):
        inputs = {"x": sample("float32", rows, 3), "lines": LINES[:rows]}
        got = ours(**inputs)
        for name, wanted in theirs(**inputs).items():
            assert_same(got[name], wanted.numpy(), name)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: slices(x).get_single_element(), r"ToSingleElement.*more than one element"),
        (lambda x: slices(x).skip(9).get_single_element(), r"ToSingleElement.*is empty"),
        (lambda x: next(iter(slices(x[x > 9]))), r"IteratorGetNext.*end of its sequence"),
        (lambda x: digest(slices((x, x[1:]))), r"TensorSliceDataset.*different numbers of rows"),
        (lambda x: digest(slices(x).padded_batch(2, [1])), r"PaddedBatch.*larger than"),
        (lambda x: digest(slices(x).map(lambda r: r[r > 0]).batch(5)), r"BatchDataset.*shapes"),
        (lambda x: digest(slices(x).shuffle(3)), r"ShuffleDataset\w* \(node '"),
        (
            lambda x: digest(tf.cond(x[0, 0] > 0, lambda: slices(x), lambda: slices(-x))),
            r"'ReduceDataset'.*from a branch",
        ),
    ],
)
def test_errors_name_the_node(function, message, tmp_path):
    x = SETS[0][0]
    with pytest.raises(headrace.Error, match=message):
        Traced(tf.function(function, autograph=False), [x], tmp_path).run([x], "evaluator")
