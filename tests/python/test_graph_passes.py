"""Functional control flow and graphs for a TPU, from their files to their answers."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.tpu.tpu_embedding_configuration_pb2 import TPUEmbeddingConfiguration
from tensorflow.python.compiler.xla.experimental import xla_sharding

import headrace
from differential import Traced, assert_same, compare, eager, sample

ops, tpu = tf.raw_ops, tf.compat.v1.tpu
X = sample("float32", 2, 3)


def is_imported(traced, *names):
    functions = traced.graph.library.function
    return set(names) <= traced.ops | {node.op for f in functions for node in f.node_def}


@pytest.mark.parametrize("stateful", [False, True])
def test_each_functional_form(stateful, tmp_path):
    def work(y):
        if stateful:
            ops.Assert(condition=True, data=[y])
        return tf.sin(y)

    @tf.function(autograph=False)
    def function(x, n):
        chosen = tf.cond(n > 1, lambda: work(x), lambda: -x)
        numbered = tf.switch_case(n, [lambda: x, lambda: work(chosen), lambda: x * 2])
        return tf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, work(y) + x), (0, numbered))

    for n in (0, 1, 5):
        traced = compare(function, [X, np.array(n, "int32")], tmp_path, modes=["exact"])
    prefix = "" if stateful else "Stateless"
    assert is_imported(traced, f"{prefix}If", f"{prefix}Case", f"{prefix}While")


def test_a_batch_function_is_a_call(tmp_path):
    scale = tf.function(lambda x, gain: x * gain)

    def function(x):
        return ops.BatchFunction(
            in_tensors=[x],
            captured_tensors=[tf.constant(3.0)],
            f=scale.get_concrete_function(tf.TensorSpec([None, 3]), tf.TensorSpec([])),
            num_batch_threads=1,
            max_batch_size=4,
            batch_timeout_micros=1,
            Tout=[tf.float32],
        )

    compare(function, [X], tmp_path, modes=["exact"])


def test_conditionals_on_one_flag_become_one(command, tmp_path):
    @tf.function(autograph=False)
    def ladder(x, flags):
        return [tf.cond(flags, lambda k=k: tf.sin(x * k), lambda k=k: x + k) for k in (1, 2, 3)]

    for flag in (False, True):
        traced = compare(ladder, [X, np.array([flag])], tmp_path, modes=["exact"])
    np.savez(tmp_path / "inputs.npz", x0=X, x1=[True])
    command(
        "explain", traced.path, "--inputs", tmp_path / "inputs.npz", "--dump-ir", tmp_path / "ir"
    )
    (dump,) = (tmp_path / "ir").glob("*-split-composites.mlir")
    assert dump.read_text().count("hr.branch") == 1


@pytest.fixture
def soft_placement():
    before = tf.config.get_soft_device_placement()
    yield tf.config.set_soft_device_placement
    tf.config.set_soft_device_placement(before)


def on_tpu(compute):
    @tf.function(autograph=False)
    def replicated(x):
        return tpu.replicate(compute, [[x]])[0]

    return replicated


def lengths(x):
    return tf.cast(tf.strings.length(tf.strings.as_string(tf.argmax(x, 1) * 7)), tf.float32)


def test_a_soft_cluster_sends_ops_to_the_host(soft_placement, tmp_path):
    def compute(x, outside=tpu.outside_compilation):
        return tf.tanh(outside(tf.sin, x * 2)) + lengths(x)[:, None]

    soft_placement(True)
    traced = Traced(on_tpu(compute), [X], tmp_path)
    assert is_imported(traced, "TPUReplicateMetadata", "TPUReplicatedInput", "TPUReplicatedOutput")
    model = traced.load()
    assert_same(model(X)["y0:0"], eager(lambda x: compute(x, lambda f, y: f(y)), [X])[0], "answer")
    reasons = {op["op"]: op["reason"] for op in model.explain(X)["host_ops"]}
    assert reasons["Sin"] == "it is marked for outside compilation"
    assert "AsString" in reasons and "Tanh" not in reasons


def test_a_strict_cluster_needs_its_marks(soft_placement, tmp_path):
    soft_placement(False)
    with pytest.raises(headrace.UnsupportedError, match=r"AsString .*\n.*StringLength"):
        Traced(on_tpu(lengths), [X], tmp_path).load()(X)
    marked = on_tpu(lambda x: tpu.outside_compilation(lengths, x))
    assert_same(Traced(marked, [X], tmp_path).run([X])[0], eager(lengths, [X])[0], "marked")


def test_markers_change_no_answer(tmp_path):
    def function(x):
        x = xla_sharding.split(x, 0, 2, use_sharding_op=True)
        x = tf.function(lambda y: tf.sin(y), jit_compile=True, autograph=False)(x)
        x = ops.TPUPartitionedInput(inputs=[x])
        x = ops.TPUPartitionedInputV2(inputs=[x], partition_dims=[1, 1])
        (x,) = ops.TPUPartitionedOutput(inputs=x, num_splits=1)
        (x,) = ops.TPUPartitionedOutputV2(inputs=x, num_splits=1, partition_dims=[1, 1])
        return x, ops.TPUCompilationResult()

    y, status = Traced(function, [X], tmp_path).run([X])
    assert_same(y, np.sin(X), "answer")
    assert status == b""


def receive_activations(x):
    tables = TPUEmbeddingConfiguration(batch_size_per_tensor_core=2, num_tensor_cores=1)
    tables.table_descriptor.add(name="t", vocabulary_size=5, dimension=3, num_features=1)
    return x + ops.RecvTPUEmbeddingActivations(num_outputs=1, config=tables.SerializeToString())[0]


def send_gradients(x):
    with tf.control_dependencies(
        [ops.SendTPUEmbeddingGradients(inputs=[x], learning_rates=[], config="")]
    ):
        return x + 1


@pytest.mark.parametrize(
    ("function", "mention"),
    [
        (lambda x: ops.TPUPartitionedInput(inputs=[x, x]), "2 partitions"),
        (receive_activations, "hardware"),
        (send_gradients, "hardware"),
    ],
    ids=["partitions", "activations", "gradients"],
)
def test_what_needs_a_tpu_is_refused(function, mention, tmp_path):
    with pytest.raises(headrace.UnsupportedError, match=mention):
        Traced(function, [X], tmp_path).run([X])


@pytest.mark.parametrize("shape", [[2, 3], [None, 3]])
def test_a_variable_that_is_only_written(shape, tmp_path):
    root = tf.Module()
    root.last = tf.Variable(np.zeros((shape[0] or 5, 3), "float32"), shape=shape)

    def write(x):
        root.last.assign(tf.tanh(x))
        return {"y": x + 1}

    signatures = {
        "write": tf.function(write).get_concrete_function(tf.TensorSpec([2, 3], name="x")),
        "read": tf.function(lambda: {"last": root.last.read_value()}).get_concrete_function(),
    }
    tf.saved_model.save(root, str(tmp_path), signatures)
    model = headrace.load(tmp_path, cache_dir="")
    seen = []
    for x in (X, -X):
        model.signatures["write"](x)
        seen.append(model.signatures["read"]()["last"])
    assert_same(np.stack(seen), np.tanh([X, -X]), "values read after each write")
    (variable,) = model.signatures["write"].explain(X)["variables"]
    assert variable["updated_in_place"] == (None not in shape)
