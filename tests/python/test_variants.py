"""Which variants a model gets and when, by the counts of its `inspect` report."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import headrace
from differential import Traced, assert_same, eager, frozen, sample
from programs import run


def settled(model):
    """The report on a model's code, once nothing is being compiled."""
    while (code := model.inspect()["code"])["pending"]:
        time.sleep(0.005)
    return code


def patterns(model):
    return [[it["shape"] for it in variant["inputs"]] for variant in settled(model)["variants"]]


def floats(*shapes):
    return [sample("float32", *shape, seed=seed) for seed, shape in enumerate(shapes)]


class Checked:
    """A function of inputs with unknown sizes, whose every answer is compared with TensorFlow's."""

    def __init__(self, function, inputs, folder, **options):
        self.function, self.traced = function, Traced(function, inputs, folder)
        self.model = self.traced.load(**{"specialize": "hot", **options})

    def __call__(self, *inputs):
        outputs = self.model(**{f"x{i}": x for i, x in enumerate(inputs)})
        for name, wanted in zip(self.traced.fetch, eager(self.function, inputs), strict=True):
            assert_same(outputs[name], wanted, str([x.shape for x in inputs]))

    @property
    def waits(self):
        return settled(self.model)["waits"]


def test_only_the_first_call_waits(spiral):
    model = headrace.load(spiral.model, cache_dir="")
    for rows in [3, 0, 1, *range(4, 300)]:
        model(points=np.zeros((rows, 2), "float32"))
    code = settled(model)
    assert (code["waits"], code["compiles"], patterns(model)) == (1, 1, [[[None, 2]]])


def test_a_guess_gets_its_fallback_in_the_background_even_from_the_cache(tmp_path):
    traced = Traced(tf.add, floats((2, 3), (2, 3)), tmp_path)
    for source in ["compiles", "cache_hits"]:
        model = headrace.load(traced.path, fetch=traced.fetch, cache_dir=tmp_path / "cache")
        for x, y in [floats((2, 3), (2, 3)), floats((4, 1), (1, 5))]:
            np.testing.assert_array_equal(model(x0=x, x1=y)["y0:0"], x + y)
            assert (settled(model)["waits"], settled(model)[source]) == (1, 2)


def test_a_call_may_need_the_fallback_at_once(tmp_path):
    add = Checked(tf.add, floats((2, 3), (2, 3)), tmp_path)
    first, second = floats((2, 3), (2, 3)), floats((4, 1), (1, 5))
    add.model(x0=first[0], x1=first[1])
    add(*second)
    assert [bool(it["guards"]) for it in settled(add.model)["variants"]] == [True, False]


def test_gradients_and_slices_from_the_end_need_no_sizes(tmp_path):
    def function(x, y):
        with tf.GradientTape() as tape:
            tape.watch([x, y])
            product = tf.square(x * y)
        return tape.gradient(product, [x, y]), x[:, -tf.shape(y)[0] :]

    check = Checked(function, floats((2, 3), (2, 3)), tmp_path)
    for shapes in [((2, 3), (2, 3)), ((1, 5), (4, 5)), ((3, 1), (1, 2)), ((1, 2), (0, 2))]:
        check(*floats(*shapes))
        assert check.waits == 1
    # Where the sizes are guessed to be equal, nothing is left to sum.
    guessed = check.model.explain(x0=(None, None), x1=(None, None))
    assert "reduction" not in [kernel["kind"] for kernel in guessed["kernels"]]


def test_a_hot_shape_gets_exact_code_unless_that_is_forbidden(spiral):
    hot, pinned = (headrace.load(spiral.model, specialize=how) for how in ["hot", "never"])
    points = np.tile(spiral.points, (1000 // len(spiral.points), 1))
    first = pinned(points)["probabilities"]
    hot(points)
    while (code := hot.inspect()["code"])["pending"] + len(code["variants"]) < 2:
        for _ in range(20):
            hot(points)
            assert pinned(points)["probabilities"].tobytes() == first.tobytes()
    assert patterns(hot) == [[list(points.shape)], [[None, 2]]]
    assert_same(hot(points)["probabilities"], first, "the exact code")
    assert patterns(pinned) == [[[None, 2]]] and settled(hot)["waits"] == 1


def test_thousands_of_shapes_are_not_hot(spiral):
    model, points = headrace.load(spiral.model, threads=1), np.zeros((3000, 2), "float32")
    for rows in np.random.default_rng(0).integers(1, len(points), 5000):
        model(points[:rows])
    assert patterns(model) == [[[None, 2]]]


def test_prepare_is_exact_and_a_call_then_starts_the_general_code(spiral):
    model = headrace.load(spiral.model)
    model.prepare(points=spiral.points)
    assert patterns(model) == [[list(spiral.points.shape)]]
    spiral.check(model(spiral.points))
    assert patterns(model)[1:] == [[[None, 2]]]
    model(spiral.points[:1])
    assert settled(model)["waits"] == 0


def test_a_call_can_be_forbidden_to_compile(tmp_path):
    add = Checked(tf.add, floats((2,), (2,)), tmp_path, prepared_only=True, max_variants=1)
    with pytest.raises(headrace.InputError, match=r"'x0' of shape \[2\], .*'prepared-only'"):
        add(*floats((2,), (2,)))
    assert settled(add.model)["compiles"] == 0
    add.model.prepare()
    add(*floats((2,), (2,)))
    add(*floats((1,), (7,)))
    assert add.waits == 0


def test_only_the_inputs_that_must_be_are_compiled_in(tmp_path):
    def function(x, k, axis, shape):
        return tf.reduce_sum(tf.math.top_k(x, k).values, axis), tf.reshape(x, shape)

    def inputs(rows, k, axis):
        return sample("float32", rows, 6), np.int32(k), np.int32(axis), np.int32([-1, k])

    check = Checked(function, inputs(2, 1, 1), tmp_path)
    for rows, k, axis, waits in [(2, 1, 1, 1), (3, 2, 1, 1), (1, 6, 1, 1), (2, 3, 0, 2)]:
        check(*inputs(rows, k, axis))
        assert check.waits == waits


def test_only_the_sizes_that_an_op_needs_are_compiled_in(tmp_path):
    def inputs(count):
        return sample("float32", count + 1, 3), sample("int32", count, 2, low=0, high=1)

    gather = Checked(tf.gather_nd, inputs(1), tmp_path)
    for count in [1, 2, 5]:
        gather(*inputs(count))
    assert gather.waits == 1 and "GatherNd" in settled(gather.model)["needs_sizes"]

    def axes_of_size_one(x):
        return tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(x), s1=[1, 1])[0]

    axes = Checked(axes_of_size_one, floats((1, 3)), tmp_path)
    for shape in [(1, 3), (1, 4), (2, 5)]:
        axes(*floats(shape))
    assert patterns(axes.model) == [[[None, None]], [[1, None]]] and axes.waits == 1


def test_the_least_recently_used_variant_is_evicted_and_unloaded(tmp_path):
    def libraries():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return {line.split()[4] for line in lines if "headrace-kernels" in line}

    def function(x):
        return x * frozen(2)

    check = Checked(function, floats((1, 2)), tmp_path, specialize="always", max_variants=3)
    others, descriptors = libraries(), set(os.listdir("/proc/self/fd"))
    for rows in [1, 2, 3, 1, 4, 1, 5, 2]:
        check(*floats((rows, 2)))
    assert patterns(check.model) == [[[1, 2]], [[5, 2]], [[2, 2]]]
    assert (settled(check.model)["evictions"], check.waits) == (3, 6)
    assert len(libraries() - others) == 3
    assert len(os.listdir("/proc/self/fd")) <= len(descriptors)


def test_a_compile_that_is_under_way_holds_nothing_up(tmp_path):
    """The op's rule for shapes stalls the compile until the test lets it go on."""
    (tmp_path / "graph.pbtxt").write_text("""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "Stall" input: "x" }
        versions { producer: 1000 }
    """)
    script = f"""if True:
        import os, signal, threading, headrace
        entered, go = threading.Semaphore(0), threading.Event()

        def shapes(x):
            entered.release()
            go.wait()
            return x

        headrace.register_op("Stall", lambda x: x, inputs=["x: float"], outputs=["y: float"],
                             shapes=shapes)

        def interrupted():
            model = headrace.load({str(tmp_path / "graph.pbtxt")!r}, threads=2)
            press = lambda: entered.acquire() and os.kill(os.getpid(), signal.SIGINT)
            threading.Thread(target=press).start()
            try:
                model([1.0])
            except KeyboardInterrupt:
                return model

        model = interrupted()
        if os.fork() == 0:
            go = threading.Event()
            go.set()
            print("child", model([2.0])["y:0"], flush=True)
            os._exit(0)
        os.wait()
        interrupted()  # This model is dropped.
        go.set()
        print("parent", model([3.0])["y:0"], model.inspect()["code"]["compiles"])
        go.clear()
        kept = interrupted()
    """
    assert run(sys.executable, "-c", script).stdout == "child [2.]\nparent [3.] 1\n"


def test_an_isolated_compiler_gives_the_same_answers_and_errors(spiral, graphs):
    model = headrace.load(spiral.model, isolate_compiler=True, cache_dir="")
    spiral.check(model(points=spiral.points))
    assert model.inspect()["code"]["compiles"] >= 1

    add = graphs.node("sum", "AddV2", ["x", "y"], graphs.type_attr("T", "float32"))
    graph = graphs.write(
        graphs.placeholder("x", shape=[2]), graphs.placeholder("y", shape=[3]), add
    )
    errors = []
    for isolates in (False, True):
        with pytest.raises(headrace.Error, match="'sum'") as caught:
            headrace.load(graph, isolate_compiler=isolates).prepare()
        errors.append(repr(caught.value))
    assert errors[0] == errors[1]
