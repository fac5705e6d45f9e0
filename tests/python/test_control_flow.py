"""Conditionals, loops, lists and assertions against TensorFlow."""

import threading

import numpy as np
import pytest
import tensorflow as tf

import headrace
from differential import Traced, compare, compare_failure, sample

ops = tf.raw_ops
MODES = ["exact", "symbolic"]


def check(function, inputs, folder, modes=MODES, **options):
    """TensorFlow's answer comes from the graph too, since that is where lists and loops are."""
    graph = tf.function(function, autograph=False)
    return compare(function, [np.asarray(x) for x in inputs], folder, graph, modes, **options)


def explain(traced, *inputs):
    return traced.load().explain(**{f"x{i}": np.asarray(x) for i, x in enumerate(inputs)})


def matrix(rows, columns, seed=0):
    return sample("float32", rows, columns, seed=seed, low=-1, high=1)


def count(n):
    return np.int32(n)


def repeat(n, step, *initial, shapes=None):
    """The values after `step(i, *values)` for each i below n."""
    return tf.while_loop(
        lambda i, *_: i < n,
        lambda i, *values: (i + 1, *tf.nest.flatten(step(i, *values))),
        (0, *initial),
        shapes and (tf.TensorShape([]), *map(tf.TensorShape, shapes)),
    )[1:]


@pytest.mark.parametrize("flag", [False, True])
def test_branches_of_different_shapes(flag, tmp_path):
    def function(x, flag):
        y = tf.cond(flag, lambda: tf.concat([x, tf.sin(x)], 0), lambda: x[:1] * 2)
        return y, tf.reduce_sum(y, 0), tf.cond(flag, lambda: x, lambda: x)

    check(function, [matrix(3, 5), flag], tmp_path, [*MODES, "evaluator"])


@pytest.mark.parametrize(
    "condition",
    [
        np.float32(0),
        np.float32(np.nan),
        np.int64(1 << 60),
        np.array(b"", object),
        np.array(b"x", object),
        np.array([False]),
        np.zeros((2, 0), "float32"),
    ],
)
def test_a_condition_of_any_type(condition, tmp_path):
    def function(x, condition):
        branches = [tf.function(f).get_concrete_function(x) for f in (tf.sin, tf.cos)]
        for branch in branches:
            branch.add_to_graph()
        return ops.StatelessIf(
            cond=condition,
            input=[x],
            Tout=[x.dtype],
            then_branch=branches[0],
            else_branch=branches[1],
        )

    check(function, [matrix(2, 2), condition], tmp_path)


@pytest.mark.parametrize("index", [0, 1, 2, 3, -1])
def test_case(index, tmp_path):
    def function(x, index):
        return tf.switch_case(index, [lambda: x + 1, lambda: tf.tanh(x), lambda: x[:, :2]])

    check(function, [matrix(3, 5), count(index)], tmp_path)


def test_a_branch_fails_only_when_it_is_taken(tmp_path):
    def function(x, flag):
        return tf.cond(flag, lambda: tf.reshape(x, [4, -1], "fold")[:, :1], lambda: x)

    compare(function, [matrix(2, 3), np.array(False)], tmp_path)
    compare_failure(function, [matrix(2, 3), np.array(True)], tmp_path, "fold")


@pytest.mark.parametrize("flag", [False, True])
def test_branches_of_different_ranks(flag, tmp_path):
    def function(x, flag):
        return tf.cond(flag, lambda: x[None], lambda: -x) + 1

    compare(function, [matrix(2, 3), np.array(flag)], tmp_path)


def test_a_condition_on_known_sizes_leaves_no_branch(tmp_path):
    def function(x):
        return tf.cond(tf.equal(tf.shape(x)[1], 1), lambda: tf.squeeze(x, 1), lambda: x * 2)

    for x in (matrix(3, 1), matrix(3, 2)):
        assert explain(compare(function, [x], tmp_path, modes=["exact"]), x)["conditionals"] == 0


@pytest.mark.parametrize("trips", [0, 1, 7])
def test_loop(trips, tmp_path):
    def function(x, w, n):
        return repeat(n, lambda i, a, b, c: (b, tf.tanh(a @ w), c + i), x, -x, 0)

    check(function, [matrix(3, 5), matrix(5, 5), count(trips)], tmp_path, [*MODES, "evaluator"])


def test_a_loop_that_ends_on_its_data(tmp_path):
    def function(x):
        return tf.while_loop(
            lambda x, n: tf.reduce_max(tf.abs(x)) < 50, lambda x, n: (x * 1.5, n + 1), (x, 0)
        )

    check(function, [matrix(3, 5)], tmp_path)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_carried_integers_wrap_around(dtype, tmp_path):
    def function(n):
        def step(i, a, b, seed, odd):
            seed = seed * 1103515245 + tf.cast(i * 1103515245, dtype)
            return b, a + b, seed, tf.cond(tf.equal(seed % 2, 1), lambda: odd + 1, lambda: odd)

        return repeat(n, step, *(tf.ones([], dtype),) * 4)

    check(function, [count(120)], tmp_path)


def test_values_that_grow_and_shrink(tmp_path):
    def function(x, n):
        def step(i, grown, shrunk):
            return tf.concat([grown, shrunk[:1] + tf.reduce_sum(grown)], 0), shrunk[1:]

        return repeat(n, step, x[:0], x, shapes=[[None, None]] * 2)

    check(function, [matrix(6, 3), count(5)], tmp_path)


def test_slices_at_positions_that_vary(tmp_path):
    def function(x, start):
        def step(i, at, total):
            return at - 1, total + x[i] * x[at] + tf.reduce_sum(x[:i], 0) + tf.reduce_sum(x[at:], 0)

        return repeat(4, step, start, x[0])

    check(function, [matrix(6, 3), count(1)], tmp_path, tolerance=4)


def test_nested_loops_and_branches(tmp_path):
    def function(x, n):
        def outer(i, x, seen):
            def inner(j, y):
                return tf.cond(
                    y[0, 0] > 0, lambda: y - x / tf.cast(j + 1, "float32"), lambda: y + 0.3
                )

            (y,) = repeat(i, inner, x)
            seen = tf.cond(tf.equal(i % 2, 0), lambda: seen.write(seen.size(), y), lambda: seen)
            return tf.sin(y), seen

        x, seen = tf.while_loop(
            lambda i, *_: i < n,
            lambda i, *rest: (i + 1, *outer(i, *rest)),
            (0, x, tf.TensorArray("float32", 0, dynamic_size=True)),
        )[1:]
        return x, seen.stack()

    check(function, [matrix(2, 3), count(6)], tmp_path, tolerance=4)


def test_strings_in_a_loop(tmp_path):
    def function(words):
        joined = tf.scan(lambda so_far, word: tf.strings.join([word, so_far]), words)
        return joined, tf.map_fn(tf.strings.length, joined, fn_output_signature="int32")

    check(function, [sample("string", 5)], tmp_path)


@pytest.mark.parametrize("rows", [1, 6])
def test_map_scan_and_fold(rows, tmp_path):
    def function(x):
        return (
            tf.map_fn(lambda row: row * tf.reduce_max(row), x),
            tf.scan(lambda a, b: tf.tanh(a) + b, x, reverse=True),
            tf.foldr(lambda a, b: a * 0.5 + b, x),
        )

    traced = check(function, [matrix(rows, 19)], tmp_path)
    assert explain(traced, matrix(rows, 19))["host_ops"] == []


def test_a_list_of_elements_that_differ_in_shape(tmp_path):
    def function(x, n):
        array = tf.TensorArray("float32", n, infer_shape=False, element_shape=[None, None])
        array = tf.while_loop(
            lambda i, _: i < n, lambda i, array: (i + 1, array.write(i, x[:i] + 1)), (0, array)
        )[1]
        pieces = tf.TensorArray("float32", 3, infer_shape=False).split(x, [1, 0, 3])
        return array.concat(), array.read(2), pieces.read(2), pieces.concat()

    check(function, [matrix(4, 3), count(4)], tmp_path)


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool", "string", "complex64", "bfloat16"])
def test_list_ops(dtype, tmp_path):
    def function(x, picks):
        kind, shape = {"element_dtype": x.dtype}, tf.shape(x)[1:]

        def stack(handle):
            return ops.TensorListStack(input_handle=handle, element_shape=shape, **kind)

        whole = ops.TensorListFromTensor(tensor=x, element_shape=shape)
        popped, last = ops.TensorListPopBack(input_handle=whole, element_shape=-1, **kind)
        empty = ops.EmptyTensorList(element_shape=-1, max_num_elements=-1, **kind)
        pushed = ops.TensorListPushBack(input_handle=empty, tensor=x)
        reserved = ops.TensorListReserve(element_shape=-1, num_elements=picks[0] + 1, **kind)
        split = ops.TensorListSplit(
            tensor=x, element_shape=-1, lengths=tf.constant([3, 1], "int64")
        )
        return (
            last,
            stack(popped),
            stack(ops.TensorListResize(input_handle=popped, size=6)),
            stack(ops.TensorListResize(input_handle=whole, size=picks[1])),
            stack(ops.TensorListPushBack(input_handle=popped, tensor=x[0])),
            stack(ops.TensorListSetItem(input_handle=reserved, index=1, item=x[2])),
            stack(
                ops.TensorListSetItem(
                    input_handle=popped, index=5, item=x[0], resize_if_index_out_of_bounds=True
                )
            ),
            stack(
                ops.TensorListScatterIntoExistingList(
                    input_handle=popped, tensor=x[:2], indices=picks
                )
            ),
            stack(ops.TensorListScatter(tensor=x[:2], indices=picks, element_shape=shape)),
            stack(
                ops.TensorListScatterV2(
                    tensor=x[:2], indices=picks, element_shape=-1, num_elements=5
                )
            ),
            stack(whole),
            ops.TensorListGetItem(input_handle=pushed, index=0, element_shape=-1, **kind),
            ops.TensorListGetItem(input_handle=reserved, index=0, element_shape=shape, **kind),
            ops.TensorListGather(input_handle=whole, indices=picks, element_shape=-1, **kind),
            ops.TensorListLength(input_handle=popped),
            ops.TensorListElementShape(input_handle=whole, shape_type="int64"),
            *(
                ops.TensorListConcatV2(
                    input_handle=handle, element_shape=-1, leading_dims=tf.zeros(0, "int64"), **kind
                )
                for handle in (whole, split)
            ),
        )

    check(function, [sample(dtype, 4, 3), np.int32([3, 1])], tmp_path, [*MODES, "evaluator"])


def test_an_index_beyond_a_list_is_an_error(tmp_path):
    def function(x, index):
        handle = ops.TensorListFromTensor(tensor=x, element_shape=-1)
        return ops.TensorListGetItem(
            input_handle=handle, index=index, element_shape=-1, element_dtype=x.dtype, name="item"
        )

    for index in (3, -1):
        compare_failure(function, [matrix(3, 2), np.array(index, "int32")], tmp_path, "'item'")


@pytest.mark.parametrize("flag", [False, True])
def test_optionals(flag, tmp_path):
    def function(x, flag):
        maybe = tf.cond(flag, lambda: ops.OptionalFromValue(components=[x, x[0]]), ops.OptionalNone)
        shapes = {"output_types": [x.dtype] * 2, "output_shapes": [[None, None], [None]]}
        has_value = tf.reshape(ops.OptionalHasValue(optional=maybe), [])
        return has_value, tf.cond(
            has_value, lambda: tf.add(*ops.OptionalGetValue(optional=maybe, **shapes)), lambda: x
        )

    check(function, [matrix(2, 3), flag], tmp_path)


def test_tensor_arrays_and_stacks_of_tensorflow_1(tmp_path):
    def function(x, picks):
        kind = {"dtype": x.dtype}
        handle, flow = ops.TensorArrayV3(size=2, dynamic_size=True, clear_after_read=False, **kind)
        flow = ops.TensorArrayScatterV3(handle=handle, indices=picks, value=x[:3], flow_in=flow)
        flow = ops.TensorArrayWriteV3(handle=handle, index=3, value=x[3], flow_in=flow)
        array = {"handle": handle, "flow_in": flow}
        gradients, flow = ops.TensorArrayGradV3(source="g", **array)
        for row in (x[0], x[1]):
            flow = ops.TensorArrayWriteV3(handle=gradients, index=1, value=row, flow_in=flow)
        pieces, start = ops.TensorArrayV3(size=2, **kind)
        lengths = tf.constant([1, 3], "int64")
        split = ops.TensorArraySplitV3(handle=pieces, value=x, lengths=lengths, flow_in=start)
        stack = ops.StackV2(max_size=-1, elem_type=x.dtype)
        with tf.control_dependencies([ops.StackPushV2(handle=stack, elem=x)]):
            pushed = ops.StackPushV2(handle=stack, elem=x[:1])
        results = [
            ops.TensorArrayReadV3(index=picks[0], **array, **kind),
            ops.TensorArrayGatherV3(indices=picks, **array, **kind),
            *ops.TensorArrayConcatV3(**array, **kind),
            ops.TensorArraySizeV3(**array),
            ops.TensorArrayGatherV3(handle=gradients, indices=picks, flow_in=flow, **kind),
            ops.TensorArrayReadV3(handle=pieces, index=1, flow_in=split, **kind),
            pushed,
        ]
        for _ in range(2):
            with tf.control_dependencies(results[-1:]):
                results.append(ops.StackPopV2(handle=stack, elem_type=x.dtype))
        with tf.control_dependencies(results):
            closed = [ops.TensorArrayCloseV3(handle=handle), ops.StackCloseV2(handle=stack)]
        with tf.control_dependencies(closed):
            return tf.identity_n(results)

    check(function, [matrix(4, 3), np.int32([2, 0, 1])], tmp_path)


def recurrence(x, w):
    return tf.scan(lambda h, row: tf.tanh(tf.linalg.matvec(w, h) + row), x, tf.zeros_like(x[0]))


def branching(x, w):
    return tf.cond(x[0, 0] > 0, lambda: tf.tanh(x @ w) * x, lambda: tf.exp(x) @ w)


def branching_in_a_loop(x, w):
    return repeat(4, lambda i, x: tf.ensure_shape(branching(-x, w), x.shape), x)[0]


def nested_loops(x, w):
    return repeat(3, lambda i, x: repeat(i, lambda j, y: tf.sin(y @ w), x)[0] * x, x)[0]


def growing(x, w):
    return repeat(3, lambda i, y: tf.concat([tf.sin(y) @ w, x], 0), x, shapes=[[None, 3]])[0]


@pytest.mark.parametrize(
    "forward", [recurrence, branching, branching_in_a_loop, nested_loops, growing]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_gradients(forward, sign, tmp_path):
    def function(x, w):
        x, w = tf.ensure_shape(x, [4, 3]), tf.ensure_shape(w, [3, 3])
        return list(
            map(tf.convert_to_tensor, tf.gradients(tf.reduce_sum(forward(x, w) ** 2), [x, w]))
        )

    check(function, [sign * matrix(4, 3), matrix(3, 3, seed=1)], tmp_path, tolerance=20)


def test_an_assertion_says_what_failed_and_splits_no_cluster(tmp_path):
    def function(x):
        y = tf.exp(x)
        message = tf.strings.join(["largest:", tf.strings.as_string(tf.reduce_max(x), precision=1)])
        with tf.control_dependencies([tf.Assert(tf.reduce_all(y < 9), [message, x], 2)]):
            return tf.sin(y)

    small, large = matrix(2, 3), np.float32([[1, 2.5, 0]])
    report = explain(check(function, [small], tmp_path), small)
    assert (len(report["clusters"]), report["host_ops"]) == (1, [])
    with pytest.raises(headrace.RunError, match=r"Assert.*\[largest:2.5\] \[1 2.5\.\.\.\]"):
        Traced(function, [large], tmp_path).run([large])


def test_one_loop_serves_many_threads(tmp_path):
    def function(x, n):
        return repeat(n, lambda i, y: tf.concat([y, x], 0), x, shapes=[[None, None]])

    x = matrix(2, 3)
    model = Traced(function, [x, count(0)], tmp_path).load()
    results = {}

    def work(n):
        results[n] = [model(x0=x, x1=count(n))["y0:0"] for _ in range(20)]

    threads = [threading.Thread(target=work, args=(n,)) for n in range(0, 60, 10)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == len(threads)
    for n, answers in results.items():
        for answer in answers:
            np.testing.assert_array_equal(answer, np.tile(x, (n + 1, 1)))
