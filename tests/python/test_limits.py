"""Past a limit comes a refusal that names it. Each hostile model runs under a cap on memory and on
processor time, which only a runaway could reach."""

import concurrent.futures
import resource
import subprocess
import time

import numpy as np
import pytest
import tensorflow as tf

import headrace

v1, ops = tf.compat.v1, tf.raw_ops


@pytest.fixture
def capped(build_dir):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    def run(model, *flags, refusal=None):
        words = [build_dir / "bin" / "headrace", "run", model, "--threads=1", "--fetch=y", *flags]
        done = subprocess.run(words, capture_output=True, text=True, preexec_fn=cap)
        assert done.returncode == bool(refusal), done.stderr
        assert (refusal or "") in done.stderr

    return run


@pytest.fixture
def saved(tmp_path):
    def save(function, *specs):
        with tf.Graph().as_default() as graph:
            tf.identity(function(*(v1.placeholder(*spec) for spec in specs)), "y")
        (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
        return tmp_path / "graph.pb"

    return save


SCALAR = ("float32", [], "x")


def nested(folder, depth, call):
    """A text graph of functions f0 to fN, where `call` gives the nodes that use the next."""
    header = 'signature {{ name: "f{}" input_arg {{ name: "x" type: DT_FLOAT }} {} }}'
    output = 'output_arg { name: "y" type: DT_FLOAT }'
    functions = [f'function {{ {header.format(depth, output)} ret {{ key: "y" value: "x" }} }}']
    for level in range(depth):
        nodes = " ".join(f"node_def {{ {node} }}" for node in call(f"f{level + 1}"))
        result = 'ret { key: "y" value: "last:output:0" }'
        functions.append(f"function {{ {header.format(level, output)} {nodes} {result} }}")
    placeholder = 'op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }'
    path = folder / "nested.pbtxt"
    path.write_text(
        f'node {{ name: "x" {placeholder} }} node {{ {calling("y", "x", "f0")} }}'
        f"library {{ {' '.join(functions)} }} versions {{ producer: 1000 }}"
    )
    return path


FLOAT_TO_FLOAT = " ".join(
    f'attr {{ key: "{key}" value {{ list {{ type: DT_FLOAT }} }} }}' for key in ("Tin", "Tout")
)


def naming(key, function):
    return f'attr {{ key: "{key}" value {{ func {{ name: "{function}" }} }} }}'


def calling(name, source, function):
    node = f'name: "{name}" op: "PartitionedCall" input: "{source}"'
    return f"{node} {FLOAT_TO_FLOAT} {naming('f', function)}"


def test_nodes_in_the_file(capped, saved):
    model = saved(lambda x: tf.add_n([x * i for i in range(100)]), SCALAR)
    capped(model, "--shape=x=", "--limit=nodes=100", refusal="limit nodes=100")
    capped(model, "--shape=x=", "--limit=nodes=1000")


def test_nodes_that_calls_expand_to(capped, tmp_path):
    def twice(inner):
        return [calling("first", "x", inner), calling("last", "first:output:0", inner)]

    capped(nested(tmp_path, 100, twice), "--shape=x=", refusal="limit nodes=2000000")


def test_call_depth(capped, tmp_path):
    model = nested(tmp_path, 1000, lambda inner: [calling("last", "x", inner)])
    capped(model, "--shape=x=", refusal="limit call-depth=256")
    capped(model, "--shape=x=", "--limit=call-depth=1024")


def test_nesting(capped, tmp_path):
    def branch(inner):
        node = 'name: "last" op: "If" input: "x" input: "x"'
        types = f'{FLOAT_TO_FLOAT} attr {{ key: "Tcond" value {{ type: DT_FLOAT }} }}'
        return [f"{node} {types} {naming('then_branch', inner)} {naming('else_branch', 'f300')}"]

    model = nested(tmp_path, 300, branch)
    capped(model, "--shape=x=", refusal="limit nesting=256")
    capped(model, "--shape=x=", "--limit=nesting=300")


def test_rank(capped, saved):
    model = saved(lambda x: tf.reshape(x, [1] * 40) * 2, SCALAR)
    capped(model, "--shape=x=", refusal="limit rank=32")
    capped(model, "--shape=x=", "--limit=rank=40")


def repeating(size):
    """A Const that lists two values, and repeats the second."""
    tensor = tf.make_tensor_proto([1.0, 2.0], shape=[size])
    attrs = {"value": v1.AttrValue(tensor=tensor), "dtype": v1.AttrValue(type=1)}
    return v1.get_default_graph().create_op("Const", [], [tf.float32], attrs=attrs).outputs[0]


def test_constants_that_repeat_a_value(capped, saved):
    model = saved(lambda x: [tf.reduce_sum(repeating(10**8) * x) for _ in range(20)], SCALAR)
    capped(model, "--shape=x=", refusal="limit constants")


def test_constants_that_are_derived_from_small_ones(capped, saved):
    def function(x):
        weights = tf.tile(tf.sin(tf.range(100.0))[None], [100, 10**6])
        return tf.fill([2, 100], x) @ weights

    capped(saved(function, SCALAR), "--shape=x=", refusal="limit constants")


def test_the_limit_on_constants_can_be_moved(capped, saved):
    model = saved(lambda x: tf.reduce_sum(repeating(10**6) * x), SCALAR)
    capped(model, "--shape=x=")
    capped(model, "--shape=x=", "--limit=constants=1MB", refusal="limit constants=1000000")


def doubling(x, trips):
    grow = lambda i, x: (i + 1, tf.concat([x, x], 0) if x.shape.rank else x + x)  # noqa: E731
    shapes = (tf.TensorShape([]), tf.TensorShape([None] * x.shape.rank))
    return tf.while_loop(lambda i, _: i < trips, grow, (0, x), shapes)[1]


SMALL_PNG, LARGE_PNG = (tf.io.encode_png(tf.zeros([n, n, 3], "uint8")).numpy() for n in (2, 2000))
GREEDY = {
    "output": lambda n: tf.fill([n, n, n, n, n], 1.0),
    "temporary": lambda n: tf.sort(tf.sin(tf.range(tf.cast(n**5, "float32"))))[0],
    "loop": lambda n: tf.reduce_sum(doubling(tf.cast([n], "float32"), n)),
    "strings": lambda n: tf.strings.length(doubling(tf.strings.as_string(n), n)),
    "host op": lambda n: tf.size(tf.ragged.range([n**5]).values),
    "image": lambda n: tf.shape(tf.io.decode_png(tf.where(n > 10, LARGE_PNG, SMALL_PNG))),
}


@pytest.mark.parametrize("name", GREEDY)
def test_memory_for_a_call(saved, name):
    model = headrace.load(
        saved(GREEDY[name], ("int32", [], "n")), fetch="y", limits={"memory": "5MB"}
    )
    small = model(n=3)["y"]
    for _ in range(3):
        with pytest.raises(headrace.ResourceError, match="limit memory=5000000"):
            model(n=50)
        np.testing.assert_array_equal(model(n=3)["y"], small)


def test_outputs_that_the_caller_keeps_do_not_count(saved):
    model = headrace.load(
        saved(GREEDY["output"], ("int32", [], "n")), fetch="y", limits={"memory": 10**6}
    )
    kept = [model(n=10)["y"] for _ in range(9)]
    assert all(output.all() for output in kept)


def test_the_machines_memory_is_the_default_limit(capped, saved):
    model = saved(lambda x: tf.fill([10**6, 10**6], x), SCALAR)
    capped(model, "--shape=x=", refusal="limit memory=")


def test_a_cached_compile_does_not_get_past_a_tighter_limit(saved):
    path = saved(lambda x: tf.reshape(x, [1] * 6) * 2, SCALAR)
    headrace.load(path, fetch="y")(1.0)
    with pytest.raises(headrace.UnsupportedError, match="limit rank=5"):
        headrace.load(path, fetch="y", limits={"rank": 5})(1.0)


@pytest.mark.parametrize("setting", ["size=3", "nodes", "rank=0", "rank=99", "memory=lots"])
def test_a_bad_limit(command, spiral, setting):
    assert "limit" in command("inspect", spiral.model, "--limit", setting, status=1).stderr


class TestStopping:
    @pytest.fixture
    def counting(self, saved):
        def count(limit):
            return tf.while_loop(lambda i: i * i < limit, lambda i: (i % 1000 + 1,), (0,))[0]

        return saved(count, ("int32", [], "limit"))

    def test_a_loop_ends_at_its_timeout(self, counting):
        model = headrace.load(counting, fetch="y", timeout=0.2)
        with pytest.raises(headrace.RunError, match="node '.*timeout"):
            model(limit=2**30)
        assert headrace.load(counting, fetch="y", timeout=600)(limit=49)["y"] == 7

    def test_a_call_without_a_loop_ends_between_kernels(self, command, spiral):
        flags = ["--inputs", spiral.inputs, "--timeout", "1e-9"]
        assert "timeout" in command("run", spiral.model, *flags, status=1).stderr

    def test_an_init_op_ends_at_the_timeout(self, capped, saved):
        def endless():
            count = tf.while_loop(lambda i: i < 2000, lambda i: (i % 1000 + 1,), (0,))[0]
            variable = ops.VarHandleOp(dtype="int32", shape=[], shared_name="v")
            ops.AssignVariableOp(resource=variable, value=count, name="start")
            return ops.ReadVariableOp(resource=variable, dtype="int32")

        capped(saved(endless), "--init=start", "--timeout=0.1", refusal="timeout")

    def test_another_thread_cancels_and_the_model_still_works(self, counting):
        model = headrace.load(counting, fetch="y")
        with concurrent.futures.ThreadPoolExecutor() as threads:
            calls = [threads.submit(model, limit=2**30) for _ in range(2)]
            while not all(call.done() for call in calls):
                model.cancel()
                time.sleep(0.01)
        assert all("cancelled" in str(call.exception()) for call in calls)
        assert model(limit=49)["y"] == 7
