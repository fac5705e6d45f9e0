"""Ops that change some rows of a variable, over several calls, against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

import headrace
from differential import assert_same, sample
from op_cases import ops, positional

ROWS = np.int32([4, 0, 4, 2, 4])
EVALUATED = {"min_cluster_size": 2**31 - 1}


def export(folder, step, initial, inputs):
    """Saves `step` of some variables and inputs, and gives the function that was saved."""
    root = tf.Module()
    root.state = [tf.Variable(value) for value in initial]

    @tf.function(autograph=False)
    def serve(*arguments):
        extra = step([variable.handle for variable in root.state], *arguments)
        values = [*(variable.read_value() for variable in root.state), *extra]
        return {f"y{i}": value for i, value in enumerate(values)}

    specs = [tf.TensorSpec([None] * a.ndim, a.dtype, f"x{i}") for i, a in enumerate(inputs)]
    tf.saved_model.save(root, str(folder), serve.get_concrete_function(*specs))
    return serve


def compare_steps(folder, step, initial, *inputs):
    serve = export(folder, step, initial, inputs)
    models = [headrace.load(folder), headrace.load(folder, **EVALUATED)]
    for call in range(3):
        wanted = serve(*inputs)
        for model in models:
            got = model(**{f"x{i}": a for i, a in enumerate(inputs)})
            for name, value in wanted.items():
                assert_same(got[name], value.numpy(), f"{name} of call {call}", tolerance=4)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_row_updates(dtype, tmp_path):
    names = ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"]

    def step(handles, rows, updates):
        for name, handle in zip(names, handles, strict=True):
            update = positional(getattr(ops, f"ResourceScatter{name}"))
            update(handle, rows, updates)
            update(handle, rows[1:2], updates[0, 0])
        return []

    initial = [sample(dtype, 6, 19, low=-999, high=999)] * len(names)
    compare_steps(tmp_path, step, initial, ROWS, sample(dtype, 5, 19, low=1))


def test_element_updates(tmp_path):
    names = ["Update", "Add", "Sub", "Min", "Max"]

    def step(handles, places, updates):
        before = ops.ResourceGatherNd(resource=handles[1], indices=places[:, :2], dtype=tf.float32)
        for name, handle in zip(names, handles, strict=True):
            positional(getattr(ops, f"ResourceScatterNd{name}"))(handle, places, updates)
        return [before]

    initial = [sample("float32", 4, 5, 3)] * len(names)
    compare_steps(tmp_path, step, initial, sample("int64", 30, 2, low=0), sample("float32", 30, 3))


@pytest.mark.parametrize("flag", [False, True])
def test_sparse_optimizers_take_repeated_rows_in_order(flag, tmp_path):
    def step(handles, rows, gradient):
        adagrad, ftrl = {"update_slots": flag}, {"multiply_linear_by_lr": flag}
        positional(ops.ResourceSparseApplyAdagrad, **adagrad)(*handles[:2], 0.1, gradient, rows)
        positional(ops.ResourceSparseApplyAdagradV2, **adagrad)(
            *handles[2:4], 0.1, 0.01, gradient, rows
        )
        positional(ops.ResourceSparseApplyFtrl, **ftrl)(
            *handles[4:7], gradient, rows, 0.5, 1.0, 0.2, -0.5
        )
        positional(ops.ResourceSparseApplyFtrlV2, **ftrl)(
            *handles[7:], gradient, rows, 0.5, 1.0, 0.2, 0.3, -0.7
        )
        return []

    initial = [sample("float32", 6, 7, seed=seed, low=0.5) for seed in range(10)]
    compare_steps(tmp_path, step, initial, ROWS, sample("float32", 5, 7))


def test_reference_variables(tmp_path):
    v1, updates = tf.compat.v1, sample("float32", 5, 3)
    with tf.Graph().as_default(), v1.Session() as session:
        rows = v1.placeholder(tf.int32, [None])
        outputs = {}
        for name in ["ScatterUpdate", "ScatterAdd", "ScatterSub"]:
            variable = v1.Variable(sample("float32", 6, 3), use_resource=False)
            outputs[name] = tf.identity(positional(getattr(ops, name))(variable, rows, updates))
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"rows": rows}, outputs)
        model = headrace.load(tmp_path / "model")
        for _ in range(2):
            got = model(rows=ROWS)
            for name, value in session.run(outputs, {rows: ROWS}).items():
                assert_same(got[name], value, name)


def test_bad_updates_are_errors(tmp_path):
    def step(handles, rows, divisors):
        ops.ResourceScatterDiv(resource=handles[0], indices=rows, updates=divisors, name="shrink")
        return []

    export(tmp_path, step, [np.int32([8, 9])], [np.int32([0]), np.int32([1])])
    model = headrace.load(tmp_path)
    for row, divisor, message in [(2, 1, "out of range"), (-1, 1, "out of range"), (0, 0, "zero")]:
        with pytest.raises((headrace.RunError, headrace.InputError), match=f"shrink.*{message}"):
            model(x0=np.int32([row]), x1=np.int32([divisor]))
