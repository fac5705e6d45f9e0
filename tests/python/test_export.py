"""`headrace export` to TensorFlow's formats: whole models, their state, meshes and failures."""

import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest
import tensorflow as tf

import headrace
import sharded_model
from differential import Traced, assert_same, sample
from exported import Exported, open_session, ops_in, read_graph, v1


def save(folder, root, **signatures):
    """Each signature is a function, and then the shape and type of each input by name."""

    def trace(function, specs):
        named = [tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in specs.items()]
        return tf.function(function, autograph=False).get_concrete_function(*named)

    traced = {name: trace(*signature) for name, signature in signatures.items()}
    tf.saved_model.save(root, str(folder), traced)
    return folder


def export(command, model, output, *flags, to="savedmodel", status=0):
    done = command("export", model, *flags, "--to", to, "--output", output, status=status)
    return done.stderr if status else output


def call(loaded, signature, inputs):
    if isinstance(loaded, headrace.Model):
        return loaded.signatures[signature](**inputs)
    outputs = loaded.signatures[signature](**{k: tf.constant(v) for k, v in inputs.items()})
    return {k: np.asarray(t.numpy(), t.dtype.as_numpy_dtype) for k, t in outputs.items()}


def assert_alike(source, exported, calls):
    """The same calls, in turn, give the same answers."""
    original = tf.saved_model.load(str(source))
    copies = [tf.saved_model.load(str(exported)), headrace.load(exported)]
    for step, (signature, inputs) in enumerate(calls):
        wanted = call(original, signature, inputs)
        for copy in copies:
            got = call(copy, signature, inputs)
            assert got.keys() == wanted.keys()
            for name in wanted:
                assert_same(got[name], wanted[name], f"{name} of call {step}, {copy}", tolerance=4)


def graph_of(saved_model):
    from tensorflow.python.saved_model import loader_impl

    return loader_impl.parse_saved_model(str(saved_model)).meta_graphs[0].graph_def


def test_the_export_is_the_optimized_graph(command, tmp_path):
    root = tf.Module()
    root.kernel = tf.Variable(sample("float32", 3, 3, 8, 16), name="kernel")
    root.moments = tf.Variable(sample("float32", 4, 16, low=1), name="moments")

    def function(x, flag):
        y = tf.nn.conv2d(x, root.kernel, 2, "SAME")
        y = tf.nn.relu(tf.nn.batch_normalization(y, *tf.unstack(root.moments), 1e-3))
        parts = [tf.cond(flag, lambda k=k: tf.sin(y * k), lambda k=k: y + k) for k in (0.1, 0.2)]
        return {"y": tf.add_n(parts)}

    specs = {"x": ([None, None, 6, 8], "float32"), "flag": ([], "bool")}
    source = save(tmp_path / "source", root, serving_default=(function, specs))
    exported = export(command, source, tmp_path / "exported")
    ops = ops_in(graph_of(exported))
    assert "Rsqrt" in ops_in(graph_of(source)) and "Rsqrt" not in ops
    assert [op for op in ops if op.endswith("If")] == ["StatelessIf"]
    assert {"Conv2D", "BiasAdd", "Relu"} <= set(ops) and "BroadcastTo" not in ops
    saved = [shape for _, shape in tf.train.list_variables(str(exported / "variables/variables"))]
    assert saved == [[3, 3, 8, 16]]
    inputs = [
        {"x": sample("float32", *shape, 6, 8), "flag": np.array(flag)}
        for shape, flag in [((2, 5), True), ((1, 8), False)]
    ]
    assert_alike(source, exported, [("serving_default", given) for given in inputs])


@pytest.fixture(scope="module")
def stateful(tmp_path_factory):
    """Variables and tables, in three signatures."""
    folder = tmp_path_factory.mktemp("stateful")
    (folder / "words.txt").write_text("ash\nbeech\ncedar\n")
    root = tf.Module()
    root.total = tf.Variable(tf.zeros([3]), name="total")
    root.history = tf.Variable(tf.zeros([0]), shape=[None], name="history")
    index = tf.lookup.TextFileIndex
    lines = ["string", index.WHOLE_LINE, "int64", index.LINE_NUMBER]
    root.words = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(str(folder / "words.txt"), *lines), -1
    )
    root.counts = tf.lookup.experimental.MutableHashTable("string", "int64", 0)
    root.counts.insert(["ash"], tf.constant([5], "int64"))

    def add(x):
        before = root.total.read_value()
        root.total.assign_add(x)
        root.history.assign(tf.concat([root.history, x], 0))
        return {"before": before, "noise": tf.random.uniform([2], seed=3)}

    def count(words):
        def step(i):
            root.counts.insert(words[i], root.counts.lookup(words[i]) + 1)
            return [i + 1]

        tf.while_loop(lambda i: i < tf.size(words), step, [0])
        return {"ids": root.words.lookup(words), "counts": root.counts.lookup(words)}

    return save(
        folder / "model",
        root,
        add=(add, {"x": ([3], "float32")}),
        count=(count, {"words": ([None], "string")}),
        read=(lambda: {"total": root.total + 0, "history": root.history + 0}, {}),
    )


STEPS = [
    ("add", {"x": np.float32([1, 2, 3])}),
    ("count", {"words": np.array([b"ash", b"yew", b"ash", b"cedar"], object)}),
    ("add", {"x": np.float32([4, 5, 6])}),
    ("count", {"words": np.array([b"yew"], object)}),
    ("read", {}),
]


def test_signatures_share_their_state(stateful, command, tmp_path):
    assert_alike(stateful, export(command, stateful, tmp_path / "exported"), STEPS)


def test_a_graph_def_sets_up_its_own_state(stateful, command, tmp_path):
    original = tf.saved_model.load(str(stateful))
    answers = [call(original, signature, inputs) for signature, inputs in STEPS]
    with open_session(export(command, stateful, tmp_path / "all.pb", to="graphdef")) as session:
        for (signature, inputs), wanted in zip(STEPS, answers, strict=True):
            feed = {f"{signature}/{name}:0": value for name, value in inputs.items()}
            got = session.run({name: f"{signature}/{name}:0" for name in wanted}, feed)
            for name, value in wanted.items():
                assert_same(got[name], value, name)


def test_an_export_starts_from_a_checkpoint_and_saves_its_own(stateful, command, tmp_path):
    model = headrace.load(stateful)
    for signature, inputs in STEPS:
        wanted = call(model, signature, inputs)
    model.save_checkpoint(tmp_path / "trained")
    exported = export(
        command, stateful, tmp_path / "exported", "--checkpoint", tmp_path / "trained"
    )
    with v1.Session(graph=tf.Graph()) as session:
        meta = v1.saved_model.load(session, ["serve"], str(exported))
        assert_same(session.run("read/history:0"), wanted["history"], "history")
        session.run("count/counts:0", {"count/words:0": ["yew"]})
        saver = meta.saver_def
        session.run(saver.save_tensor_name, {saver.filename_tensor_name: str(tmp_path / "later")})
    later = headrace.load(exported)
    later.restore_checkpoint(tmp_path / "later")
    assert later.signatures["count"](words=["yew", "ash"])["counts"].tolist() == [4, 8]


def test_numbers_without_a_seed_differ_from_load_to_load(command, tmp_path):
    noise = (lambda: {"y": tf.raw_ops.RandomUniform(shape=[8], dtype="float32")}, {})
    source = save(tmp_path / "source", tf.Module(), noise=noise)
    exported = export(command, source, tmp_path / "exported")
    models = [load(str(exported)) for load in [tf.saved_model.load, headrace.load] * 2]
    draws = {call(model, "noise", {})["y"].tobytes() for model in models * 2}
    assert len(draws) == 8


def test_a_file_that_a_call_reads_is_copied(command, tmp_path):
    (tmp_path / "words.txt").write_text("ash\nbeech\n")
    root = tf.Module()
    root.file = tf.saved_model.Asset(str(tmp_path / "words.txt"))

    def look_up(words):
        table = tf.raw_ops.HashTableV2(key_dtype="string", value_dtype="int64", shared_name="late")
        tf.raw_ops.InitializeTableFromTextFileV2(
            table_handle=table, filename=root.file, key_index=-2, value_index=-1
        )
        missing = tf.constant(-1, "int64")
        ids = tf.raw_ops.LookupTableFindV2(table_handle=table, keys=words, default_value=missing)
        return {"ids": ids}

    source = save(tmp_path / "source", root, find=(look_up, {"words": ([None], "string")}))
    exported = export(command, source, tmp_path / "exported")
    shutil.rmtree(source)
    for load in (tf.saved_model.load, headrace.load):
        assert call(load(str(exported)), "find", {"words": ["beech", "oak"]})["ids"].tolist() == [
            1,
            -1,
        ]


def test_a_graph_def_keeps_the_names_of_its_tensors(command, tmp_path):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder("float32", [None], "x")
        tf.split(x, 3, name="parts")
        steps = v1.Variable(0, name="steps")
        tf.group(steps.assign_add(1), name="train")
        tf.identity(steps, "count")
        v1.global_variables_initializer()
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    flags = ["--init=init", *(f"--fetch={n}" for n in ["parts:2", "parts", "x:0", "train"])]
    path = export(command, tmp_path / "graph.pb", tmp_path / "out.pb", *flags, to="graphdef")
    with open_session(path) as session:
        *values, _ = session.run(["parts:0", "parts:2", "x:0", "train"], {"x:0": [1, 2, 3]})
        assert [a.tolist() for a in values] == [[1], [3], [1, 2, 3]]
        assert session.run("steps/Read/ReadVariableOp:0") == 1


def test_checks_become_assertions_that_come_before_a_write(command, tmp_path):
    root = tf.Module()
    root.steps = tf.Variable(0, name="steps")

    def step(x):
        with tf.control_dependencies([tf.Assert(tf.size(x) != 2, ["two"])]):
            return {"x": tf.ensure_shape(x, [3], "three"), "steps": root.steps.assign_add(1)}

    source = save(tmp_path / "source", root, step=(step, {"x": ([None], "float32")}))
    loaded = tf.saved_model.load(str(export(command, source, tmp_path / "exported")))
    for size, words in [(2, "two|three"), (4, r"node .*three.*\[4\]")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=words):
            call(loaded, "step", {"x": sample("float32", size)})
    assert call(loaded, "step", {"x": sample("float32", 3)})["steps"] == 1


def test_an_input_that_is_compiled_in_must_keep_its_value(tmp_path):
    inputs = [sample("float32", 2, 3), np.int32([1, 0])]
    exported = Exported(Traced(tf.transpose, inputs, tmp_path), inputs, symbolic=False)
    assert_same(exported.in_tensorflow()[0], inputs[0].T, "transposed")
    exported.inputs["x1"] = np.int32([0, 1])
    with pytest.raises(tf.errors.InvalidArgumentError, match="x1.* does not have the value"):
        exported.in_tensorflow()


def test_host_ops_are_on_the_cpu_and_the_rest_is_free(tmp_path):
    inputs = [sample("float32", 3)]
    traced = Traced(lambda x: tf.strings.as_string(tf.exp(x)), inputs, tmp_path)
    devices = {n.op: n.device for n in read_graph(Exported(traced, inputs, True).path).node}
    assert (devices["AsString"], devices["Exp"]) == ("/device:CPU:0", "")


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    return sharded_model.save(tmp_path_factory.mktemp("sharded"))


@pytest.mark.parametrize("devices", [2, 3])
def test_each_device_has_its_program(devices, sharded, command, tmp_path):
    inputs = {"x": sample("float32", 7, 301), "image": sample("float32", 1, 11, 6, 3)}
    wanted = sharded_model.mix(**inputs, place=sharded_model.unplaced)
    flags = ["--signature=mix", f"--mesh=x={devices}", "--shape=x=7x301"]
    path = export(command, sharded, tmp_path / "mix.pb", *flags, to="graphdef")
    graph = read_graph(path)
    for op in ("MatMul", "CollectiveReduceV2", "CollectiveGatherV2"):
        placed = {node.device for node in graph.node if node.op == op}
        assert placed == {f"/device:CPU:{device}" for device in range(devices)}
    fetches = {name: f"{name}:0" for name in wanted}
    with open_session(path, devices) as session:
        outputs = session.run(fetches, {f"{name}:0": a for name, a in inputs.items()})
    again = headrace.load(path, fetch=[*fetches.values()])(**inputs)
    for name, value in wanted.items():
        assert_same(outputs[name], value, name, tolerance=30)
        assert_same(again[f"{name}:0"], value, name, tolerance=30)


def test_sharded_variables_and_a_collective_in_a_loop(command, tmp_path):
    root = tf.Module()
    root.rows = tf.Variable(sample("float32", 5, 4), name="rows")

    def step(trips):
        def trip(i, rows):
            return i + 1, tf.tanh(rows - tf.reduce_mean(rows, 0))

        rows = tf.while_loop(lambda i, _: i < trips, trip, [0, root.rows.read_value()])[1]
        return {"largest": tf.reduce_max(root.rows.assign(rows), 0)}

    source = save(tmp_path / "source", root, step=(step, {"trips": ([], "int32")}))
    flags = ["--mesh=x=2", "--layout=rows=x,unsharded"]
    exported = export(command, source, tmp_path / "exported", *flags)
    blocks = tf.train.list_variables(str(exported / "variables/variables"))
    assert [shape for _, shape in blocks] == [[3, 4], [3, 4]]
    with v1.Session(graph=tf.Graph(), config=v1.ConfigProto(device_count={"CPU": 2})) as session:
        v1.saved_model.load(session, ["serve"], str(exported))
        answers = [session.run("largest:0", {"trips:0": trips}) for trips in (3, 0, 2)]
    for got, trips in zip(answers, (3, 0, 2), strict=True):
        assert_same(got, step(tf.constant(trips))["largest"], f"{trips} trips")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("to", "output"),
    [
        ("savedmodel", "model"),
        ("savedmodel", "model/variables/.."),
        ("savedmodel", "link"),
        ("savedmodel", "."),
        ("savedmodel", "model/variables"),
        ("graphdef", "model/saved_model.pb"),
        ("graphdef", "link/variables/variables.index"),
    ],
)
def test_an_export_never_overwrites_its_source(to, output, spiral, command, tmp_path):
    shutil.copytree(spiral.model, tmp_path / "model")
    (tmp_path / "link").symlink_to("model")
    before = contents(tmp_path)
    message = export(command, tmp_path / "model", tmp_path / output, to=to, status=1)
    assert "would overwrite the model's own" in message
    assert contents(tmp_path) == before


def test_only_an_export_is_replaced(spiral, command, tmp_path):
    exported = export(command, spiral.model, tmp_path / "exported", "--shape=points=1x2")
    export(command, spiral.model, exported)
    spiral.check(headrace.load(exported)(points=spiral.points))
    (exported / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    assert "'notes.txt' is not from an export" in export(command, spiral.model, exported, status=1)
    assert "not a file" in export(command, spiral.model, exported, to="graphdef", status=1)
    assert "not a folder" in export(command, spiral.model, exported / "notes.txt", status=1)
    assert "No such file" in export(command, spiral.model, tmp_path / "no" / "where", status=1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("to", ["graphdef", "savedmodel"])
def test_a_failed_write_leaves_the_earlier_export(to, spiral, command, build_dir, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    exported = export(command, spiral.model, tmp_path / "exported", to=to)
    before = contents(tmp_path)
    words = [
        build_dir / "bin" / "headrace",
        "export",
        spiral.model,
        "--to",
        to,
        "--output",
        exported,
    ]
    done = subprocess.run(words, capture_output=True, text=True, preexec_fn=limit_files)
    assert done.returncode == 1 and "File too large" in done.stderr
    assert contents(tmp_path) == before


def test_what_cannot_be_exported_says_why(spiral, graphs, command, tmp_path):
    output = tmp_path / "out" / "exported"
    output.parent.mkdir()
    assert "NoSuchOp" in export(command, graphs.unsupported(), output, status=1)
    assert "unknown rank" in export(command, graphs.echo({"x": "float32"}), output, status=1)
    command("compile", spiral.model, "--output", tmp_path / "model.hrx")
    assert "holds no graph" in export(command, tmp_path / "model.hrx", output, status=1)
    assert "--to" in export(command, spiral.model, output, to="onnx", status=2)
    assert not contents(output.parent)
