"""What the compiler decides for whole models, as `explain` and `verify` report it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import headrace
from differential import Traced, assert_same, compare, eager, frozen, kinds, sample, weights
from programs import run

ROOT = Path(__file__).parents[2]


def introduces(before, after):
    return before == 0 < after


def eliminates(before, after):
    return before > 0 == after


def removes_one(before, after):
    return after == before - 1


# For each of TensorFlow's jobs: its pass, an example model, and what the pass does to a pattern.
EFFECTS = [
    ("merge-if-ops", "state", removes_one, r'"tf\.IfRegion"'),
    ("mark-host-ops", "state", introduces, r'"tf\.AsString".*"it gives strings"'),
    ("read-for-write", "state", introduces, r'hr\.read_variable "last"'),
    ("alias-variables", "state", introduces, r'hr\.write_variable "last".* in_place'),
    ("form-clusters", "dense", introduces, r"hr\.cluster\b"),
    ("split-composites", "dense", eliminates, r'"tf\.\w+"'),
    ("simplify-sizes", "gate", eliminates, r"hr\.broadcast_size|stretched"),
    ("fuse-primitives", "dense", introduces, r"hr\.fusion\b"),
    ("forward-buffers", "gate", removes_one, r"memref\.alloc\b"),
    ("remove-copies", "dense", eliminates, r"memref\.copy"),
    ("tile-reductions", "gate", introduces, r'"reduction".* ins\(%\w+ : memref<\?x\?x'),
    ("fuse-fills", "gate", eliminates, r"linalg\.fill .*memref<300xf32"),
    ("scalarize-operands", "gate", eliminates, r"linalg\.generic .*memref<f32"),
    ("tile-elementwise", "gate", eliminates, r"linalg\.generic .*memref<\?x300x"),
    ("peel-loops", "gate", eliminates, r"affine\.min"),
    ("vectorize-tiles", "gate", eliminates, r"linalg\.generic"),
    ("legalize-booleans", "gate", introduces, r"vector\.load .*vector<\d+xi8>"),
    ("lower-multi-reductions", "dense", eliminates, r"vector\.multi_reduction"),
    ("approximate-math", "dense", eliminates, r"math\.exp\b"),
]


@pytest.fixture(scope="module")
def example_dumps(build_dir, tmp_path_factory):
    dumps = {}
    for model in (ROOT / "examples" / "passes").glob("*.pbtxt"):
        folder = tmp_path_factory.mktemp(model.stem)
        run(build_dir / "bin" / "headrace", "explain", model, "--dump-ir", folder)
        dumps[model.stem] = sorted(folder.iterdir())
    return dumps


@pytest.mark.parametrize(("name", "model", "effect", "pattern"), EFFECTS)
def test_each_job_has_its_effect(name, model, effect, pattern, example_dumps):
    dumps = example_dumps[model]
    (position,) = [i for i, dump in enumerate(dumps) if dump.stem.endswith(name)]
    before, after = (len(re.findall(pattern, dumps[position + i].read_text())) for i in (-1, 0))
    assert effect(before, after), f"{before} matches before {name}, and {after} after"


def test_a_residual_block_is_its_convolutions(tmp_path):
    def block(x):
        y = tf.nn.conv2d(
            tf.pad(x, [[0, 0], [1, 1], [0, 1], [0, 0]]), frozen(3, 2, 16, 16), 1, "VALID"
        )
        y = tf.nn.relu(
            tf.nn.batch_normalization(
                y, frozen(16), frozen(16, low=1), frozen(16), frozen(16), 1e-3
            )
        )
        return tf.nn.relu6(tf.nn.depthwise_conv2d(y, frozen(3, 3, 16, 1), [1] * 4, "SAME") + x)

    x = sample("float32", 1, 9, 9, 16)
    assert kinds(compare(block, [x], tmp_path, tolerance=200), x) == ["convolution", "depthwise"]


def test_attention_needs_no_transpose_and_no_shape_kernel(tmp_path):
    def attention(x):
        batch, length = tf.shape(x)[0], tf.shape(x)[1]
        heads = tf.transpose(tf.reshape(x, [batch, length, 4, 8]), [0, 2, 1, 3])
        mixed = tf.nn.softmax(tf.matmul(heads, heads, transpose_b=True) * 0.1) @ heads
        return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [batch, length, 32])

    traced = compare(attention, [sample("float32", 2, 19, 32)], tmp_path, tolerance=10)
    model = traced.load()
    model.prepare(x0=(None, None, 32))
    report = model.explain(x0=sample("float32", 2, 19, 32))
    assert [kernel["kind"] for kernel in report["kernels"]] == ["attention"]


def test_a_scaled_softmax_of_huge_values_is_finite(tmp_path):
    compare(lambda x: tf.nn.softmax(x * 0.3), [sample("float32", 4, 37) * 1e20], tmp_path)


def test_a_guess_about_broadcasting_has_a_fallback(tmp_path):
    Traced(tf.add, [sample("float32", 1, 1)] * 2, tmp_path).load().compile(tmp_path / "m.hrx")
    model = headrace.load(tmp_path / "m.hrx")
    for a, b, is_guarded in [((3, 19), (3, 19), True), ((3, 1), (1, 19), False)]:
        x, y = sample("float32", *a), sample("float32", *b, seed=1)
        np.testing.assert_array_equal(model(x0=x, x1=y)["y0:0"], x + y)
        assert bool(model.explain(x0=x, x1=y)["guards"]) == is_guarded


def test_an_axis_that_is_an_input_is_specialized_on(tmp_path):
    x = sample("float32", 3, 4)
    traced = Traced(tf.reduce_sum, [x, np.array(0, "int32")], tmp_path)
    model = headrace.load(traced.path, fetch=traced.fetch)
    for axis in [0, 1, 0]:
        assert_same(model(x0=x, x1=np.int32(axis))["y0:0"], x.sum(axis), f"axis {axis}")
    with pytest.raises(headrace.UnsupportedError, match="must be known when compiling"):
        model.compile(tmp_path / "m.hrx")


@pytest.mark.parametrize(
    ("options", "on_host"),
    [
        ({"oplist": "tier1"}, {"MatMul", "Sum"}),
        ({"oplist": "tier2"}, {"MatMul"}),
        ({"oplist": "MatMul,Tanh"}, {"Sum"}),
        ({"oplist": "tier2", "min_cluster_size": 2}, {"MatMul", "Tanh", "Sum"}),
    ],
)
def test_what_the_policy_leaves_out_runs_on_the_host(options, on_host, tmp_path):
    def function(x):
        return tf.reduce_sum(tf.tanh(x) @ frozen(5, 7), 1)

    x = sample("float32", 3, 5)
    model = Traced(function, [x], tmp_path).load(**options)
    assert {op["op"] for op in model.explain(x)["host_ops"]} == on_host
    assert_same(model(x)["y0:0"], eager(function, [x])[0], str(options))


def rewritten(x):
    """Passes rebuild all of this: they fold, merge, and move products out of the loop."""
    image = tf.pad(tf.reshape(x, [1, 4, 4, 16]), [[0, 0], [1, 1], [1, 1], [0, 0]])
    image = tf.nn.conv2d(image, weights(3, 3, 16, 16), 1, "VALID") * frozen(16, low=1)
    rows = tf.reshape(tf.tanh(image), [16, 16])
    keys, values = rows @ weights(16, 16), rows @ weights(16, 16, seed=1)
    mixed = tf.transpose(keys @ values)

    def step(i, total):
        return i + 1, tf.tanh(total + mixed[i][None] @ weights(16, 16, seed=2))

    return tf.while_loop(lambda i, _: i < 16, step, (0, tf.zeros([1, 16])))[1]


def test_rewrites_keep_an_op_on_the_host(tmp_path):
    x = sample("float32", 16, 16)
    traced = Traced(rewritten, [x], tmp_path)
    for options in [{}, {"mesh": "batch=2", "layouts": {"x0": "batch,unsharded"}}]:
        model = traced.load(oplist="Tanh", **options)
        assert_same(model(x)["y0:0"], eager(rewritten, [x])[0], str(options), tolerance=200)
        report = model.explain(x)
        assert {kernel["kind"] for kernel in report["kernels"]} == {"elementwise"}
        reasons = {(op["op"], op["reason"]) for op in report["host_ops"]}
        assert {(op, "it is not in the oplist") for op in ("Conv2D", "MatMul")} <= reasons
        assert "Tanh" not in dict(reasons)


def test_any_number_of_threads_gives_the_same_bits(tmp_path):
    def function(x):
        y = tf.nn.softmax(x @ frozen(300, 200) / 50)
        return y, tf.reduce_sum(y * y), tf.reduce_sum(y, 0)

    x = sample("float32", 500, 300)
    traced = Traced(function, [x], tmp_path)
    answers = [[y.tobytes() for y in traced.load(threads=n)(x).values()] for n in (1, 2, 5)]
    assert answers[0] == answers[1] == answers[2]


def test_every_compile_in_a_process_gives_the_same_file(tmp_path):
    x = sample("float32", 2, 20, 20, 16)
    traced = Traced(lambda x: tf.nn.conv2d(x, frozen(3, 3, 16, 64), 1, "VALID"), [x], tmp_path)
    program = (
        "import headrace, sys\nfor out in sys.argv[2:]: headrace.load(sys.argv[1]).compile(out)"
    )
    files = [tmp_path / "first.hrx", tmp_path / "second.hrx"]
    subprocess.run([sys.executable, "-c", program, traced.path, *files], check=True)
    assert files[0].read_bytes() == files[1].read_bytes()


def test_verify_names_the_first_node_that_differs(command, tmp_path):
    """With no tolerance, the first op that is not exact is the polynomial."""
    x = sample("float32", 500)
    traced = Traced(lambda x: -tf.tanh(tf.abs(x + 1), "squash") * 2, [x], tmp_path)
    np.savez(tmp_path / "inputs.npz", x0=x)
    words = ["verify", traced.path, "--inputs", tmp_path / "inputs.npz", "--json"]
    assert json.loads(command(*words).stdout)["matches"]
    report = json.loads(command(*words, "--tolerance", 0, status=1).stdout)
    assert (report["first_difference"]["node"], report["first_difference"]["op"]) == (
        "squash",
        "Tanh",
    )


def test_the_cache_key_covers_weights_options_and_cpu(tmp_path):
    def save(gain):
        root = tf.Module()
        root.gain = tf.Variable(np.full(3, gain, "float32"))
        scale = tf.function(lambda x: {"y": x * root.gain})
        tf.saved_model.save(
            root, str(tmp_path / "model"), scale.get_concrete_function(tf.TensorSpec([3], name="x"))
        )

    def entries_after_call(gain, **options):
        model = headrace.load(tmp_path / "model", cache_dir=tmp_path / "cache", **options)
        np.testing.assert_array_equal(model(np.ones(3, "float32"))["y"], [gain] * 3)
        return {entry: entry.stat().st_ino for entry in tmp_path.glob("cache/*.variant")}

    save(2)
    first = entries_after_call(2)
    assert entries_after_call(2) == first
    assert len(entries_after_call(2, oplist="tier1")) == 2
    assert len(entries_after_call(2, cpu="x86-64")) == 3
    for entry in first:
        entry.write_bytes(entry.read_bytes()[:-70] + bytes(70))
    assert len(entries_after_call(2)) == 3
    save(5)
    assert len(entries_after_call(5)) == 4
