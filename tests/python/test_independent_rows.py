"""The proof that calls can be batched. A wrong one would show a caller the data of another."""

import ctypes

import numpy as np
import pytest
import tensorflow as tf

import headrace
from conftest import sampled

v1 = tf.compat.v1
WIDTH = 6
WEIGHTS = np.float32(np.random.default_rng(0).normal(size=(WIDTH, WIDTH)) / 2)


def rows_of(x):
    return tf.shape(x)[0]


def ids_of(x):
    return tf.cast(tf.abs(x) * 7, tf.int32) % WIDTH


def after(assertion, x):
    with tf.control_dependencies([assertion]):
        return tf.identity(x)


def time_major(x):
    return tf.transpose(tf.reshape(x, [-1, 3, 2]), [1, 0, 2])


def batch_major(x):
    return tf.reshape(tf.transpose(x, [1, 0, 2]), [-1, WIDTH])


def recurrence(x, step):
    start = tf.zeros([rows_of(x), 2])
    return batch_major(tf.scan(lambda h, row: tf.tanh(step(h) + row), time_major(x), start))


def looked_up(x):
    keys = tf.lookup.KeyValueTensorInitializer(["0", "1", "2"], [0.5, 1.5, 2.5])
    table = tf.lookup.StaticHashTable(keys, -1.0)
    return table.lookup(tf.strings.as_string(ids_of(x)))


def counted(x):
    calls = v1.Variable(0.0, use_resource=True)
    return after(calls.assign_add(1.0), x)


def attention(x, y):
    q, k = tf.reshape(x, [-1, 3, 2]), tf.reshape(y, [rows_of(x), -1, 2])
    return tf.reshape(tf.nn.softmax(tf.matmul(q, k, transpose_b=True)) @ k, [-1, WIDTH])


def image(x):
    return tf.reshape(x, [-1, 2, 3, 1])


# Each takes two tensors of [batch, WIDTH], and gives one.
BY_ROW = {
    "dense": lambda x, y: tf.nn.relu(x @ WEIGHTS + WEIGHTS[0]),
    "two_batches": lambda x, y: tf.where(x > y, x * y, y),
    "softmax": lambda x, y: tf.nn.softmax(x),
    "cumsum": lambda x, y: tf.cumsum(x, 1, reverse=True),
    "sort": lambda x, y: tf.sort(x),
    "concat_and_slice": lambda x, y: tf.concat([x, y], 1)[:, ::-2],
    "pad": lambda x, y: tf.pad(x[:, 1:], [[0, 0], [1, 0]]),
    "merged": lambda x, y: tf.reshape(tf.reshape(x, [-1, 2]) @ WEIGHTS[:2, :2], tf.shape(y)),
    "merged_time_major": lambda x, y: batch_major(
        tf.reshape(tf.reshape(time_major(x), [-1, 2]) @ WEIGHTS[:2, :2], [3, -1, 2])
    ),
    "transposed": lambda x, y: tf.transpose(WEIGHTS @ tf.transpose(x)),
    "repeated": lambda x, y: tf.reduce_sum(tf.reshape(tf.tile(x, [2, 1]), [2, -1, WIDTH]), 0),
    "attention": attention,
    "convolution": lambda x, y: tf.reshape(
        tf.nn.max_pool(
            tf.nn.conv2d(image(x), WEIGHTS[:2, :2, None, None], 1, "SAME"), 2, 1, "SAME"
        ),
        [-1, WIDTH],
    ),
    "embedding": lambda x, y: tf.reduce_sum(tf.gather(WEIGHTS, ids_of(x)), 1),
    "batched_gather": lambda x, y: tf.gather(x, ids_of(y), batch_dims=1),
    "one_hot": lambda x, y: tf.one_hot(tf.argmax(x, 1), WIDTH),
    "ones": lambda x, y: x + tf.ones([rows_of(y), 1]),
    "recurrence": lambda x, y: recurrence(x, lambda h: h @ WEIGHTS[:2, :2]),
    "if_any_rows": lambda x, y: tf.cond(rows_of(x) > 0, lambda: x + 1, lambda: y),
    "all_are_fine": lambda x, y: after(v1.assert_less(x, 1e30), x),
    "same_batch": lambda x, y: after(v1.assert_equal(rows_of(x), rows_of(y)), x),
    "strings": lambda x, y: tf.strings.to_number(
        tf.strings.join([tf.strings.as_string(ids_of(x)), "1"], ".")
    ),
    "special_functions": lambda x, y: tf.math.betainc(
        abs(x), tf.math.special.bessel_k0(abs(y)), tf.sigmoid(y)
    ),
    "lookup": lambda x, y: looked_up(x),
}
ACROSS_ROWS = {
    "batch_statistics": lambda x, y: x - tf.reduce_mean(x, 0),
    "largest_of_all": lambda x, y: x / tf.reduce_max(y),
    "softmax": lambda x, y: tf.nn.softmax(x, 0),
    "cumsum": lambda x, y: tf.cumsum(x),
    "sort": lambda x, y: tf.sort(x, 0),
    "position": lambda x, y: x + tf.cast(tf.range(rows_of(x)), tf.float32)[:, None],
    "size": lambda x, y: x * tf.cast(rows_of(y), tf.float32),
    "reversed": lambda x, y: x[::-1],
    "rolled": lambda x, y: tf.roll(x, 1, 0),
    "shifted": lambda x, y: tf.pad(x, [[1, 0], [0, 0]])[:-1],
    "first_row": lambda x, y: x + y[0],
    "gather_of_rows": lambda x, y: tf.gather(x, ids_of(y)[:, 0] % rows_of(x)),
    "gather_by_position": lambda x, y: x + tf.gather(WEIGHTS, tf.range(rows_of(x)) % WIDTH),
    "scatter_to_rows": lambda x, y: tf.math.unsorted_segment_sum(
        x, ids_of(y)[:, 0] * 0, rows_of(x)
    ),
    "pairs": lambda x, y: tf.matmul(x, y, transpose_b=True) @ x,
    "reshape_for_transpose": lambda x, y: tf.transpose(tf.reshape(x, [WIDTH, -1])),
    "split_otherwise": lambda x, y: tf.reshape(time_major(x), [-1, WIDTH]),
    "merged_otherwise": lambda x, y: tf.reshape(
        tf.reshape(x, [-1]) + tf.reshape(tf.transpose(y), [-1]), [-1, WIDTH]
    ),
    "tile_for_repeat": lambda x, y: tf.reduce_sum(
        tf.reshape(tf.tile(x, [2, 1]), [-1, 2, WIDTH]), 1
    ),
    "window": lambda x, y: tf.nn.max_pool1d(x[None], 2, 1, "SAME")[0],
    "mixing_recurrence": lambda x, y: recurrence(x, lambda h: h - tf.reduce_max(h, 0)),
    "loop_over_rows": lambda x, y: tf.scan(tf.add, x),
    "loop_until_all": lambda x, y: tf.while_loop(
        lambda h: tf.reduce_max(h) > 0.1, lambda h: [h / 2], [x], maximum_iterations=9
    )[0],
    "if_all": lambda x, y: tf.cond(tf.reduce_all(x > -1), lambda: x + 1, lambda: y),
    "if_many_rows": lambda x, y: tf.cond(rows_of(x) > 2, lambda: x + 1, lambda: y),
    "some_is_fine": lambda x, y: after(tf.Assert(tf.reduce_any(x[:, 0] > 0), [x]), x),
    "enough_rows": lambda x, y: after(v1.assert_greater(rows_of(x), 1), x),
    "squeezed": lambda x, y: x * tf.cast(tf.rank(tf.squeeze(x)), tf.float32),
    "noise": lambda x, y: x + tf.random.normal([WIDTH]),
    "stateless_noise": lambda x, y: x + tf.random.stateless_normal(tf.shape(x), [1, 2]),
    "state": lambda x, y: counted(x),
    "joined_strings": lambda x, y: (
        x + tf.cast(tf.strings.length(tf.strings.reduce_join(tf.as_string(x), 0)), tf.float32)
    ),
}


def load(path, build, specs=None, **options):
    """A GraphDef with the output `out`. Its ops are not compiled, which is quicker."""
    specs = specs or {"x": (tf.float32, [None, WIDTH]), "y": (tf.float32, [None, WIDTH])}
    with tf.Graph().as_default() as graph:
        inputs = [v1.placeholder(*spec, name) for name, spec in specs.items()]
        # Each input is used, so that it is one of the signature's.
        with tf.control_dependencies(inputs):
            tf.identity(build(*inputs), "out")
        tf.group(v1.tables_initializer(), v1.global_variables_initializer(), name="start")
    path.write_bytes(graph.as_graph_def().SerializeToString())
    options = {"min_cluster_size": 1000, "specialize": "never"} | options
    return headrace.load(path, fetch="out", init="start", threads=1, **options)


def check_against_splitting(model, rng, tolerance=1e-4):
    calls = [
        {name: np.float32(rng.normal(size=(rows, WIDTH))) for name in model.inputs}
        for rows in (1, 3, 2, 1)
    ]
    batch = {name: np.concatenate([call[name] for call in calls]) for name in model.inputs}
    singly = np.concatenate([model(call)["out"] for call in calls])
    np.testing.assert_allclose(model(batch)["out"], singly, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("name", BY_ROW)
def test_work_by_row_is_proved(name, tmp_path):
    model = load(tmp_path / "graph.pb", BY_ROW[name])
    report = model.explain()
    assert (report["independent_rows"], report["rows_reason"]) == (True, None)
    check_against_splitting(model, np.random.default_rng(0))


@pytest.mark.parametrize("name", ACROSS_ROWS)
def test_work_across_rows_is_refused_by_its_node(name, tmp_path):
    report = load(tmp_path / "graph.pb", ACROSS_ROWS[name]).explain()
    assert not report["independent_rows"]
    assert report["rows_reason"].startswith("node '")


def shuffle_layout(x, rng):
    """Random reshapes, transposes and scans, which follow the rows only now and then."""
    for _ in range(rng.integers(1, 4)):
        sizes = [[-1, 2, 3], [-1, 6], [-1, 2], [-1, 3], [-1, 1], [-1]][rng.integers(6)]
        x = tf.reshape(x, rng.permutation(sizes) if rng.random() < 0.3 else sizes)
        if rng.random() < 0.5:
            x = tf.transpose(x, rng.permutation(len(sizes)))
        if rng.random() < 0.4:
            x = tf.cumsum(x, rng.integers(len(sizes)))
    if rng.random() < 0.3:
        return tf.transpose(tf.reshape(x, [WIDTH, -1]))
    return tf.reshape(x, [-1, WIDTH])


@pytest.mark.parametrize("seed", sampled(range(10), 10))
def test_what_is_proved_of_a_random_graph_is_so(seed, tmp_path):
    rng = np.random.default_rng(seed)
    steps = [*BY_ROW.values()] * 4 + [*ACROSS_ROWS.values()]
    steps += [lambda x, y: shuffle_layout(x, rng)] * len(steps)

    def build(*values):
        values = list(values)
        for _ in range(rng.integers(1, 4)):
            step = steps[rng.integers(len(steps))]
            values.append(step(values[-1], values[rng.integers(len(values))]))
        return values[-1]

    verdicts = []
    for index in range(40):
        model = load(tmp_path / f"graph{index}.pb", build)
        verdicts.append(model.explain()["independent_rows"])
        if verdicts[-1]:
            check_against_splitting(model, rng)
    assert 5 < sum(verdicts) < 35


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        (tf.io.FixedLenFeature([2], tf.float32, [0, 0]), True),
        (tf.io.FixedLenSequenceFeature([], tf.float32, allow_missing=True), False),
    ],
)
def test_examples_are_parsed_by_row_unless_they_are_padded(feature, expected, tmp_path):
    def parse(x):
        return tf.io.parse_example(x, {"a": feature})["a"]

    model = load(tmp_path / "graph.pb", parse, {"x": (tf.string, [None])})
    assert model.explain()["independent_rows"] == expected


def test_int8_takes_no_range_from_another_row(tmp_path):
    rng = np.random.default_rng(0)
    taps, weights = np.float32(rng.normal(size=(3, 3, 32, 64))), rng.normal(size=(1024, 256))

    def build(x):
        return tf.reshape(tf.nn.conv2d(x, taps, 1, "SAME"), [-1, 1024]) @ np.float32(weights)

    specs = {"x": (tf.float32, [None, 4, 4, 32])}
    model = load(tmp_path / "graph.pb", build, specs, precision="int8", min_cluster_size=1)
    report = model.explain()
    assert report["independent_rows"]
    assert "int8" in {kernel["precision"] for kernel in report["kernels"]}
    x = np.float32(rng.normal(size=(3, 4, 4, 32)))
    alone = model(x[:1])["out"]
    x[1], x[2] = x[1] * 1e6, np.nan
    np.testing.assert_allclose(model(x)["out"][:1], alone, atol=1e-5 * np.abs(alone).max())


@pytest.fixture
def ask_library(build_dir):
    library = ctypes.CDLL(build_dir / "lib" / "libheadrace.so")

    def ask(path):
        model, call, answer = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_bool()
        assert not library.hr_model_load(bytes(path), None, ctypes.byref(model))
        assert not library.hr_call_create(model, None, ctypes.byref(call))
        assert not library.hr_call_rows_are_independent(call, ctypes.byref(answer))
        library.hr_call_free(call)
        library.hr_model_free(model)
        return answer.value

    return ask


def test_the_c_api_has_the_answer_for_graphs_and_compiled_files(ask_library, graphs, tmp_path):
    sequences = graphs.echo({"x": "float32"}, [-1, -1])
    assert ask_library(sequences)
    for shape, expected in {(None, None): True, (None, 4): True, (2, 4): False}.items():
        headrace.load(sequences).compile(tmp_path / "model.hrx", x=shape)
        assert ask_library(tmp_path / "model.hrx") == expected
    assert not ask_library(graphs.gather())
    for shape in (None, [], [2, -1]):
        assert not ask_library(graphs.echo({"x": "float32"}, shape))
