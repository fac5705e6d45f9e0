"""Each op of the table against TensorFlow, compiled and on the reference evaluator."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import headrace
from differential import Traced, compare, compare_failure, has_kernel, sample
from op_cases import FAILURES, TESTED_ELSEWHERE, all_cases

CASES = all_cases()
TESTED_ELSEWHERE |= {
    "Placeholder": "every test here",
    "PlaceholderWithDefault": "test_default_inputs",
    "_FusedConv2D": "test_fused_ops",
    "_FusedMatMul": "test_fused_ops",
    **dict.fromkeys(
        ["NoOp", "PartitionedCall", "StatefulPartitionedCall", "VarHandleOp", "ReadVariableOp"],
        "test_formats.py",
    ),
    **dict.fromkeys(["Variable", "VariableV2"], "test_formats.py"),
    "ResourceGather": "test_embedding_lookup",
}


def test_every_op_is_compared(build_dir):
    listed = subprocess.check_output([build_dir / "bin" / "headrace-opt", "--list-ops"], text=True)
    assert set(listed.split()) == set(CASES) | set(TESTED_ELSEWHERE)


def test_the_documented_ops_are_those_of_the_table(build_dir):
    page = subprocess.check_output(
        [build_dir / "bin" / "headrace-opt", "--document-ops"], text=True
    )
    assert page == (Path(__file__).parents[2] / "docs" / "ops.md").read_text()


@pytest.mark.parametrize("op", CASES)
def test_op(op, tmp_path):
    dtypes, calls = CASES[op]
    # The calls of an op that has no CPU kernel at all say how else to get their answers.
    dtypes = [dtype for dtype in dtypes if has_kernel(op, dtype)] or dtypes
    if op.startswith("Logical") or op in ("All", "Any"):
        dtypes = dtypes[:1]
    reached = set()
    for dtype in dtypes:
        for call in calls(dtype):
            reached |= compare(
                call.function, call.inputs, tmp_path, call.plain, call.modes, call.tolerance
            ).ops
    assert op in reached


def fused(name, inputs, arguments, **attrs):
    attrs["num_args"] = len(arguments)
    values = {"T": tf.compat.v1.AttrValue(type=1)}
    for key, value in attrs.items():
        values[key] = attr = tf.compat.v1.AttrValue()
        if isinstance(value, int):
            attr.i = value
        elif isinstance(value, bytes):
            attr.s = value
        else:
            {bytes: attr.list.s, int: attr.list.i}[type(value[0])].extend(value)
    if name == "_FusedConv2D":
        values["num_host_args"] = tf.compat.v1.AttrValue(i=0)
        values["TArgs"] = tf.compat.v1.AttrValue(list={"type": [1] * len(arguments)})
    graph = tf.compat.v1.get_default_graph()
    return graph.create_op(
        name, [*inputs, *arguments], [tf.float32], name="fused", attrs=values
    ).outputs[0]


@pytest.mark.parametrize(
    ("names", "activation"),
    [
        ([], tf.identity),
        ([b"Relu"], tf.nn.relu),
        ([b"Relu6"], tf.nn.relu6),
        ([b"Elu"], tf.nn.elu),
        ([b"LeakyRelu"], tf.nn.leaky_relu),
        ([b"Tanh"], tf.tanh),
        ([b"Sigmoid"], tf.sigmoid),
        ([b"GeluExact"], tf.nn.gelu),
        ([b"GeluApproximate"], lambda x: tf.nn.gelu(x, approximate=True)),
    ],
)
def test_fused_ops(names, activation, tmp_path):
    compare(
        lambda a, b, bias: fused("_FusedMatMul", [a, b], [bias], fused_ops=[b"BiasAdd", *names]),
        [sample("float32", 5, 3), sample("float32", 3, 19), sample("float32", 19)],
        tmp_path,
        lambda a, b, bias: activation(a @ b + bias),
        tolerance=4,
    )
    window = {"strides": [1, 1, 1, 1], "padding": b"SAME", "fused_ops": [b"FusedBatchNorm", *names]}
    compare(
        lambda x, w, *norm: fused("_FusedConv2D", [x, w], norm, **window),
        [
            sample("float32", 1, 5, 5, 2),
            sample("float32", 3, 3, 2, 4),
            *(sample("float32", 4, seed=i, low=1) for i in range(4)),
        ],
        tmp_path,
        lambda x, w, scale, shift, mean, variance: activation(
            tf.nn.batch_normalization(
                tf.nn.conv2d(x, w, 1, "SAME"), mean, variance, shift, scale, 1e-4
            )
        ),
        tolerance=10,
    )


def test_a_fused_filter_for_a_gpu_is_refused(tmp_path):
    window = {"strides": [1, 1, 1, 1], "padding": b"SAME", "fused_ops": [b"BiasAdd"]}
    inputs = [sample("float32", *shape) for shape in [(1, 3, 3, 3), (3, 3, 3, 3), (3,)]]
    traced = Traced(
        lambda x, w, b: fused("_FusedConv2D", [x, w], [b], filter_format=b"OIHW", **window),
        inputs,
        tmp_path,
    )
    with pytest.raises(headrace.UnsupportedError, match="HWIO"):
        traced.run(inputs)


def test_default_inputs(tmp_path):
    def function(x):
        return x * tf.compat.v1.placeholder_with_default(2.0, [], "gain")

    x = sample("float32", 5)
    model = compare(function, [x], tmp_path, lambda x: x * 2).load()
    np.testing.assert_array_equal(model(x0=x, gain=np.float32(3))["y0:0"], x * 3)
    np.testing.assert_array_equal(model(x0=x)["y0:0"], x * 2)


def test_embedding_lookup(tmp_path):
    root = tf.Module()
    root.table = tf.Variable(sample("float32", 50, 19))
    lookup = tf.function(lambda ids: {"rows": tf.gather(root.table, ids)})
    tf.saved_model.save(
        root, str(tmp_path), lookup.get_concrete_function(tf.TensorSpec([None], tf.int32, "ids"))
    )
    model, ids = headrace.load(tmp_path), np.int32([49, 0, 7])
    assert "ResourceGather" in model.inspect()["ops"]
    np.testing.assert_array_equal(model(ids=ids)["rows"], lookup(ids)["rows"])


def ints(*values):
    return np.array(values, "int32")


FAILURES |= {
    "index past the end": (
        lambda x, i: tf.gather(x, i, name="pick"),
        [sample("float32", 5, 2), ints(3, 5)],
        "pick",
    ),
    "negative index": (
        lambda x, i: tf.gather(x, i, name="pick"),
        [sample("float32", 5), ints(*[1] * 20, -1)],
        "pick",
    ),
    "empty table": (
        lambda x, i: tf.gather(x, i, name="pick"),
        [sample("float32", 0, 2), ints(0)],
        "pick",
    ),
    "index under a slice": (
        lambda x, i: tf.gather(x, i, name="pick")[:1],
        [sample("float32", 5), ints(1, 9)],
        "pick",
    ),
    "part of an index": (
        lambda x, i: tf.gather_nd(x, [[0, i[0]]], name="pick"),
        [sample("float32", 5, 2), ints(2)],
        "pick",
    ),
    "division by zero": (
        lambda x, y: tf.math.floordiv(x, y, "ratio"),
        [ints(1, 2, 3), ints(1, 0, 1)],
        "ratio",
    ),
    "remainder by zero": (
        lambda x, y: tf.math.floormod(x, y, "rest"),
        [ints(1, 2, 3), ints(1, 0, 1)],
        "rest",
    ),
    "negative power": (lambda x, y: tf.pow(x, y, "power"), [ints(2, 2), ints(1, -1)], "power"),
    "broadcast": (
        lambda x, y: tf.add(x, y, "sum"),
        [sample("float32", 2, 3), sample("float32", 4)],
        "sum",
    ),
    "product": (
        lambda x, y: tf.matmul(x, y, name="dot"),
        [sample("float32", 2, 3), sample("float32", 4, 5)],
        "dot",
    ),
    "reshape": (lambda x: tf.reshape(x, [4, -1], "fold"), [sample("float32", 2, 3)], "fold"),
    "concat": (
        lambda x, y: tf.concat([x, y], 0, "join"),
        [sample("float32", 2, 3), sample("float32", 2, 4)],
        "join",
    ),
    "slice": (lambda x: tf.slice(x, [1], [3], "part"), [sample("float32", 3)], "part"),
    "index": (lambda x: x[3], [sample("float32", 3)], "strided_slice"),
    "squeeze": (lambda x: tf.squeeze(x, 0, "drop"), [sample("float32", 3)], "drop"),
    "bias": (
        lambda x, b: tf.nn.bias_add(x, b, name="shift"),
        [sample("float32", 2, 3), sample("float32", 1)],
        "shift",
    ),
    "empty argmax": (lambda x: tf.argmax(x, name="best"), [sample("float32", 0)], "best"),
}


@pytest.mark.parametrize("name", FAILURES)
def test_failure_names_the_node(name, tmp_path):
    function, inputs, node = FAILURES[name]
    compare_failure(function, inputs, tmp_path, f"'{node}")
