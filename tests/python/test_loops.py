"""The rules that take work out of a loop's trips: their answers, and that they apply."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf

import headrace
from differential import assert_same, compare, compare_failure, eager, kernels, sample
from test_tf1_control_flow import old_graph

v1 = tf.compat.v1
X, H = sample("float32", 7, 2, 5), sample("float32", 2, 6)
W, U, B = (sample("float32", *shape) / 3 for shape in ((5, 6), (6, 6), (6,)))
ANY = tf.TensorShape(None)


def count(n):
    return np.array(n, "int32")


def trip_of(dumps):
    """The lines of the ops that each trip runs: those in a loop, and in no branch inside it."""
    first = min(dumps.glob("*-form-clusters.mlir"))
    latest = max(path for path in dumps.iterdir() if path < first)
    lines, around = [], {}
    for line in re.findall(r"^ *[^ ^].*", latest.read_text(), re.MULTILINE):
        indent = len(line) - len(line.lstrip())
        around = {depth: op for depth, op in around.items() if depth < indent}
        if list(around.values())[-1:] == ["loop"]:
            lines.append(line)
        if opened := re.search(r"hr\.(loop|branch)|\} (step) \{|\}, \{", line):
            around[indent] = "loop" if opened[1] == "loop" or opened[2] else "branch"
    assert lines, "there is no loop"
    return "\n".join(lines)


@pytest.fixture
def check(command, tmp_path_factory):
    """Compares with TensorFlow and the reference, and gives a trip for exact and unknown sizes."""

    def run(function, *inputs, also=()):
        folder, trips = tmp_path_factory.mktemp("loop"), []
        traced = compare(function, inputs, folder, modes=["evaluator"], tolerance=4)
        for is_symbolic in (False, True):
            dumps = folder / f"ir{is_symbolic}"
            model = traced.load(dump_ir=dumps)
            model.prepare(
                **{
                    f"x{i}": (None,) * a.ndim if is_symbolic else a.shape
                    for i, a in enumerate(inputs)
                }
            )
            trips.append(trip_of(dumps))
            for arrays in (inputs, *also):
                outputs = model(**{f"x{i}": a for i, a in enumerate(arrays)})
                for name, wanted in zip(traced.fetch, eager(function, arrays), strict=True):
                    assert_same(outputs[name], wanted, f"{name}, {is_symbolic=}", 4)
        np.savez(folder / "inputs.npz", **{f"x{i}": a for i, a in enumerate(inputs)})
        command("verify", traced.path, "--inputs", folder / "inputs.npz")
        return trips

    return run


def repeat(n, step, *values, invariants=None):
    """The values after `n` trips of `step`, which also takes the trip's number."""
    return tf.while_loop(
        lambda i, *_: i < n,
        lambda i, *old: (i + 1, *step(i, *old)),
        (0, *values),
        invariants and (tf.TensorShape([]), *invariants),
    )[1:]


def products_in(trips):
    return [trip.count("hr.contract") for trip in trips]


def test_a_trip_checks_nothing_that_the_count_implies(check):
    def function(x):
        n = tf.shape(x)[0]
        return repeat(n, lambda i, y: [y * x[i] + x[n - 1 - i] + tf.gather(x, i)], x[0])

    for trip in check(function, X, also=[[X[:1]]]):
        assert "hr.check" not in trip and "hr.gather" not in trip


def test_a_counter_may_run_down_past_zero(check):
    def function(x):
        start = (tf.shape(x)[0] - 1, tf.zeros([2, 6]))
        return tf.while_loop(
            lambda i, _: i >= 0, lambda i, h: (i - 1, tf.tanh(x[i] @ W + h @ U)), start
        )

    trips = check(function, X, also=[[X[:1]], [X[:0]]])
    assert products_in(trips) == [1, 1]
    assert not any("xi32" in trip or "<i32>" in trip for trip in trips)


def test_counters_with_other_starts_and_steps(check):
    def function(x, n):
        def step(i, j, h):
            return i + 2, j + 3, tf.tanh(x[i] @ W + h @ U) + tf.cast(j, tf.float32) / 9

        return tf.while_loop(lambda i, *_: i < n, step, (1, 4, H))

    also = [[X, count(n)] for n in (-3, 1, 2, 7)]
    assert products_in(check(function, X, count(6), also=also)) == [1, 1]


def test_a_row_beyond_the_end_is_still_an_error(tmp_path):
    def function(x, n):
        return repeat(n, lambda i, h: [x[i] @ W + h @ U], H)

    compare_failure(function, [X, count(8)], tmp_path, "out of range")


def test_invariants_leave_nested_loops(check):
    def function(h, u):
        def inner(i, y):
            return repeat(3, lambda j, z: [tf.tanh(z @ tf.nn.softmax(u)) + tf.exp(y)], y)

        return repeat(2, inner, h)

    exact, _ = check(function, H, U)
    assert "hr.reduce" not in exact and exact.count('"exp"') == 1


def test_invariants_of_a_loop_that_does_not_run_cannot_fail(check):
    def function(table, index, other, n):
        def step(i, y):
            return [
                y
                + tf.reduce_sum(tf.gather(table, index) @ other)
                + tf.cast(9 // index[0], "float32")
            ]

        return repeat(n, step, 1.0)

    also = [[U, count([0, 99]), U, count(0)], [U, count([1, 2]), U, count(1)]]
    assert products_in(check(function, U, count([2, 3]), U, count(3), also=also)) == [0, 0]


def test_shapes_need_not_fit_in_a_loop_that_does_not_run(tmp_path):
    def function(a, b, n):
        return repeat(n, lambda i, y: [y + tf.reduce_sum(a @ b)], 1.0)

    compare(function, [U, W[:1], count(0)], tmp_path)
    compare_failure(function, [U, W[:1], count(1)], tmp_path, "cannot multiply")


def test_an_invariant_that_can_fail_waits_for_a_test_on_data(check):
    def function(table, index, limit):
        def step(y):
            return [y + tf.reduce_sum(tf.gather(table, index)) ** 2 + tf.reduce_max(table)]

        return tf.while_loop(lambda y: y < tf.reduce_sum(limit), step, [0.0])

    also = [[U, count([99]), -np.abs(B)]]
    exact, _ = check(function, U, count([1]), np.abs(B), also=also)
    assert "hr.gather" in exact and '"max"' not in exact


def test_an_expansion_is_not_stored(check):
    def function(a):
        return repeat(2, lambda i, y: [tf.reduce_max(y * (a[:, None] - a), 0)], a)

    assert all('"sub"' in trip for trip in check(function, sample("float32", 600)))


def test_weights_that_are_an_input_are_packed_once(tmp_path):
    def function(h, u, memory):
        def step(i, y):
            scores = tf.einsum("bqd,btd->bqt", tf.tanh(y @ tf.transpose(u))[:, None], memory)
            return [scores[:, 0, :6]]

        return repeat(3, step, h)

    inputs = [H, U, sample("float32", 2, 37, 6) / 3]
    report = kernels(compare(function, inputs, tmp_path, tolerance=4), *inputs)
    schedules = [k["schedule"] for k in report if k["kind"] == "contraction"]
    assert len(schedules) == 2 and "packed in each call" not in str(schedules)


ROWS = {
    "rows": lambda x, i, n: x[i] @ W + B,
    "reversed": lambda x, i, n: x[n - 1 - i] @ W,
    "inner axis": lambda x, i, n: tf.transpose(x, [1, 0, 2])[:, i] @ W,
    "range of one": lambda x, i, n: tf.reshape(x[i : i + 1], [2, 5]) @ W,
    "embedding": lambda x, i, n: tf.gather(U, tf.cast(abs(x[i, :, 0]), tf.int32)) @ U,
    "two layers": lambda x, i, n: tf.nn.softmax(tf.concat([x[i] @ W, x[i]], 1)[:, 2:8]) @ U,
}


@pytest.mark.parametrize("name", ROWS)
def test_the_input_product_leaves_the_loop(name, check):
    def function(x):
        n = tf.shape(x)[0]
        return repeat(n, lambda i, h: [tf.tanh(ROWS[name](x, i, n) + h @ U)], H)

    assert products_in(check(function, X, also=[[X[:0]], [X[:1]]])) == [1, 1]


def test_joined_weights_are_split(check):
    def function(x, w):
        def step(i, h):
            return [tf.tanh(tf.concat([h[:, :2], x[i], h, x[i]], 1) @ w)]

        return repeat(tf.shape(x)[0], step, H, invariants=[ANY])

    exact, _ = check(function, X, sample("float32", 18, 6) / 4)
    assert exact.count("hr.contract") == 2 and "hr.concat" not in exact


def test_products_are_computed_in_blocks_before_an_early_exit(check):
    def function(x, limit):
        def step(i, h, total):
            return i + 1, tf.tanh(x[i] @ W + h @ U), total + 1

        more = lambda i, h, total: (i < tf.shape(x)[0]) & (total < limit)  # noqa: E731
        return tf.while_loop(more, step, (0, H, 0.0))

    x = sample("float32", 60, 2, 5)
    also = [[x, np.array(limit, "float32")] for limit in (0, 1, 24, 25, 99)]
    assert products_in(check(function, x, np.array(50, "float32"), also=also)) == [1, 1]


def test_no_row_after_an_early_exit_is_gathered(check):
    def function(tokens):
        def step(i, h, done):
            return i + 1, tf.tanh(tf.gather(U, tokens[i]) @ U + h), tf.equal(tokens[i, 0], 0)

        more = lambda i, h, done: (i < tf.shape(tokens)[0]) & tf.logical_not(done)  # noqa: E731
        return tf.while_loop(more, step, (0, H, False))

    assert all("hr.gather" in trip for trip in check(function, count([[1, 2], [0, 3], [99, 99]])))


def test_a_long_sequence_takes_bounded_memory(tmp_path):
    wide = sample("float32", 5, 1 << 16)

    def function(x):
        return repeat(80, lambda i, y: [y / 2 + x[i] @ wide], tf.zeros([2, 1 << 16]))

    x = sample("float32", 80, 2, 5)
    traced = compare(function, [x], tmp_path, modes=["exact"], tolerance=20)
    assert traced.load(dump_ir=tmp_path / "ir").explain(x0=x)["arena_bytes"] < 20 << 20
    assert "hr.contract" not in trip_of(tmp_path / "ir")


def test_a_product_that_only_fills_a_list_sinks(check):
    def function(x):
        def step(i, h, rows):
            h = tf.tanh(x[i] @ W + h @ U)
            return h, rows.write(i, tf.nn.relu(h @ W.T + 1))

        n = tf.shape(x)[0]
        h, rows = repeat(n, step, H, tf.TensorArray(tf.float32, n, element_shape=[2, 5]))
        return h, rows.stack()

    assert products_in(check(function, X, also=[[X[:1]], [X[:0]]])) == [1, 1]


def test_weights_that_the_loop_writes_stay_in_it(tmp_path):
    root = tf.Module()
    root.w, root.u = tf.Variable(W), tf.Variable(U)

    @tf.function(input_signature=[tf.TensorSpec(X.shape, name="x")], autograph=False)
    def function(x):
        def step(i, h):
            root.w.assign(root.w * 0.9)
            return [tf.tanh(x[i] @ root.w + x[i] @ root.u[:5] + h @ root.u)]

        (h,) = repeat(7, step, H)
        root.u.assign(tf.transpose(root.u))
        return {"h": h}

    tf.saved_model.save(root, str(tmp_path / "m"), function)
    model = headrace.load(tmp_path / "m", dump_ir=tmp_path / "ir", cache_dir="")
    for _ in range(2):
        assert_same(model(x=X)["h"], function(X)["h"], "h", 4)
    assert trip_of(tmp_path / "ir").count("hr.contract") == 2


def attend(query, cache):
    batch = tf.shape(query)[0]
    heads = tf.transpose(tf.reshape(cache, [batch, -1, 2, 3]), [0, 2, 1, 3])
    scores = tf.nn.softmax(tf.matmul(tf.reshape(query, [-1, 2, 1, 3]), heads, transpose_b=True))
    return tf.reshape(scores @ heads, [batch, 6])


def test_a_cache_grows_in_place(check):
    def function(h, past, n):
        def step(i, h, cache):
            cache = tf.concat([cache, (h @ U)[:, None]], 1)
            return tf.tanh(attend(h, cache)), cache

        return repeat(n, step, h, past, invariants=[ANY, ANY])

    past = sample("float32", 2, 3, 6)
    also = [[H, past, count(0)], [H, past[:, :0], count(1)], [H, past, count(40)]]
    exact, symbolic = check(function, H, past, count(5), also=also)
    assert "hr.concat" not in exact + symbolic and "hr.update_slice" in exact


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_what_grows_may_be_read_before_and_after(axis, check):
    def function(x):
        def step(i, old, total):
            last = old[(slice(None),) * axis + (slice(-1, None),)]
            new = tf.concat([old, tf.sin(last), last * 2], axis)
            return new, total + tf.reduce_sum(old * old) / 99 + tf.reduce_max(new)

        more = lambda i, old, total: tf.shape(old)[axis] < 14  # noqa: E731
        shapes = (ANY, ANY, ANY)
        return tf.while_loop(more, lambda i, *old: (i + 1, *step(i, *old)), (0, x, 0.0), shapes)

    assert not any("hr.concat" in trip for trip in check(function, X))


LAYERS = {
    "LSTM": lambda: keras.layers.LSTM(6, return_sequences=True),
    "GRU": lambda: keras.layers.GRU(6, return_sequences=True, go_backwards=True),
    "Bidirectional": lambda: keras.layers.Bidirectional(keras.layers.SimpleRNN(6)),
    "masked": lambda: keras.Sequential([keras.layers.Masking(), keras.layers.LSTM(6)]),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_keras_step_has_one_product(name, tmp_path):
    keras.utils.set_random_seed(0)
    layer, x = LAYERS[name](), X.transpose(1, 0, 2) * (np.arange(7) != 3)[:, None].astype("f4")
    layer(x)
    root = tf.Module()
    root.weights = [variable.value for variable in layer.variables]
    spec = tf.TensorSpec([None, None, 5], name="x")
    function = tf.function(lambda x: {"y": layer(x)}, input_signature=[spec])
    tf.saved_model.save(root, str(tmp_path / "m"), function)
    for shape in (x.shape, (None, None, 5)):
        dumps = tmp_path / f"ir{shape[0]}"
        model = headrace.load(tmp_path / "m", dump_ir=dumps, cache_dir="")
        model.prepare(x=shape)
        trip = trip_of(dumps)
        assert trip.count("hr.contract") == 1 + (name == "Bidirectional")
        assert "hr.check" not in trip and "hr.read_sizes" not in trip
        for part in (x, x[:1, :1]):
            assert_same(model(x=part)["y"], function(part)["y"], name, 4)


def test_dynamic_rnn_has_one_product(tmp_path):
    class Cell:
        state_size = output_size = 6

        def zero_state(self, batch, dtype):
            return tf.zeros([batch, 6], dtype)

        def __call__(self, x, state):
            state = tf.tanh(tf.concat([x, state], 1) @ np.concatenate([W, U]) + B)
            return state, state

    with old_graph():
        x, lengths = v1.placeholder(tf.float32, X.shape), v1.placeholder(tf.int32, [2])
        y, _ = v1.nn.dynamic_rnn(Cell(), x, lengths, tf.constant(H), time_major=True)
        session = v1.Session()
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"x": x, "n": lengths}, {"y": y})
    model = headrace.load(tmp_path / "m", dump_ir=tmp_path / "ir", cache_dir="")
    for n in ([7, 3], [0, 0], [1, 4]):
        assert_same(model(x=X, n=count(n))["y"], session.run(y, {x: X, lengths: n}), str(n), 4)
    trip = trip_of(tmp_path / "ir")
    assert trip.count("hr.contract") == 1 and "hr.concat" not in trip
