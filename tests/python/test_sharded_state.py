"""The variables, checkpoints and .hrx files of a model on a mesh, and the options that make one."""

import json
import pickle
import shlex
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.dtensor.python import gen_dtensor_ops as dtensor

import headrace

STEPS = 3
X = np.random.default_rng(0).normal(size=(6, 5)).astype("f")
Y = np.random.default_rng(1).normal(size=(6, 3)).astype("f")
TENSORS = {"up": "unsharded,model", "down": "model,unsharded"}
# No size but the batch's is even. With five devices, the last block of `up` is all padding.
PLANS = {
    "data": {"mesh": "batch=2", "layouts": {"[xy]": "batch,unsharded"}},
    "tensor": {"mesh": "model=5", "layouts": TENSORS},
    "both": {"mesh": "batch=2,model=2", "layouts": {"x": "batch,unsharded", **TENSORS}},
    "grid": {"mesh": {"a": 2, "b": 2}, "layouts": {"up": ("a", "b"), "scale": ["b"]}},
    "joint": {
        "mesh": "a=2,b=2",
        "layouts": {"up": "unsharded,b+a", "scale": "a+b"},
        "local_io": True,
    },
}
each_plan = pytest.mark.parametrize("plan", PLANS.values(), ids=PLANS)


class Network(tf.Module):
    """Two layers that `train` changes and `predict` reads, and a frozen scale between them."""

    def __init__(self):
        rng = np.random.default_rng(2)
        self.up = tf.Variable(rng.normal(size=(5, 7)).astype("f"), name="up")
        self.scale = tf.Variable(rng.normal(size=7).astype("f"), name="scale")
        self.down = tf.Variable(rng.normal(size=(7, 3)).astype("f"), name="down")
        self.step = tf.Variable(0, name="step")
        self.title = tf.Variable([b"two", b"layers"], name="title")

    @tf.function(input_signature=[tf.TensorSpec([None, 5], name="x")])
    def predict(self, x):
        return {"y": (tf.tanh(x @ self.up) * self.scale) @ self.down}

    @tf.function(
        input_signature=[tf.TensorSpec([None, 5], name="x"), tf.TensorSpec([None, 3], name="y")]
    )
    def train(self, x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(self.predict.python_function(x)["y"] - y))
        layers = [self.up, self.down]
        for layer, gradient in zip(layers, tape.gradient(loss, layers), strict=True):
            layer.assign_sub(0.05 * gradient)
        self.step.assign_add(1)
        return {"loss": loss}

    def values(self):
        return {variable.name[:-2]: variable.numpy() for variable in self.variables}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path, network = tmp_path_factory.mktemp("network"), Network()
    tf.saved_model.save(network, str(path), {"predict": network.predict, "train": network.train})
    return path


@pytest.fixture(scope="module")
def trained():
    """By TensorFlow."""
    network = Network()
    network.losses = np.float32([network.train(X, Y)["loss"] for _ in range(STEPS)])
    return network


def launch(ranks, *words):
    if not shutil.which("mpirun"):
        pytest.skip("Open MPI is not installed")
    words = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", ranks, *words]
    return subprocess.run([*map(str, words)], capture_output=True, text=True, timeout=120)


@pytest.fixture
def mpirun(build_dir):
    def run(ranks, *arguments, wrapper=()):
        return launch(ranks, *wrapper, build_dir / "bin" / "headrace", *arguments)

    return run


def close(got, wanted):
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)


def train(model, steps=STEPS):
    return np.float32([model.signatures["train"](x=X, y=Y)["loss"] for _ in range(steps)])


def check_values(got, network):
    for name, value in network.values().items():
        (np.testing.assert_array_equal if name == "title" else close)(got[name], value)


def check_model(model, network):
    check_values(model.variables, network)
    close(model.signatures["predict"](x=X)["y"], network.predict(X)["y"])


def check_checkpoint(prefix, network):
    restored = Network()
    tf.train.Checkpoint(restored).read(str(prefix)).assert_existing_objects_matched()
    check_values(restored.values(), network)


@each_plan
def test_training_and_then_another_signature(folder, trained, plan):
    model = headrace.load(folder, **plan)
    close(train(model), trained.losses)
    check_model(model, trained)


@each_plan
def test_the_first_signature_chooses_the_layouts_for_all(folder, trained, plan):
    model, network = headrace.load(folder, **plan), Network()
    close(model.signatures["predict"](x=X[:3])["y"], network.predict(X[:3])["y"])
    close(train(model), trained.losses)
    check_model(model, trained)


@each_plan
def test_a_save_restores_in_tensorflow_and_on_any_mesh(folder, trained, plan, tmp_path):
    model = headrace.load(folder, **plan)
    model.save_checkpoint(tmp_path / "untouched")
    check_checkpoint(tmp_path / "untouched", Network())
    train(model)
    model.save_checkpoint(tmp_path / "trained")
    check_checkpoint(tmp_path / "trained", trained)
    for other in [{}, *PLANS.values()]:
        fresh = headrace.load(folder, **other)
        fresh.restore_checkpoint(tmp_path / "trained")
        check_model(fresh, trained)
    model.restore_checkpoint(tmp_path / "untouched")
    close(train(model), trained.losses)


def test_a_damaged_checkpoint_changes_nothing(folder, trained, tmp_path):
    model = headrace.load(folder, **PLANS["tensor"])
    model.save_checkpoint(tmp_path / "first")
    train(model)
    data = tmp_path / "first.data-00000-of-00001"
    up = Network().up.numpy().tobytes()
    data.write_bytes(data.read_bytes().replace(up, bytes(len(up))))
    with pytest.raises(headrace.ModelError, match="checksum"):
        model.restore_checkpoint(tmp_path / "first")
    check_model(model, trained)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_variables_are_assigned_whole(folder, is_loaded):
    model, network = headrace.load(folder, **PLANS["grid"]), Network()
    if is_loaded:
        model.signatures["predict"].prepare(x=X.shape)
    for name in ["up", "scale"]:
        model.variables[name] += 1
        getattr(network, name).assign(getattr(network, name) + 1)
    check_model(model, network)
    with pytest.raises(headrace.InputError, match=r"shape \[5, 7\]"):
        model.variables["up"] = np.zeros((3, 4), "f")


def test_clones_and_pickles_go_their_own_ways(folder, trained):
    model = headrace.load(folder, **PLANS["both"])
    untouched = model.clone()
    train(model, 1)
    for other in [model.clone(), pickle.loads(pickle.dumps(model)), model]:
        close(train(other, STEPS - 1), trained.losses[1:])
        check_model(other, trained)
    check_model(untouched, Network())


def test_a_reader_never_sees_half_a_step(tmp_path):
    root = tf.Module()
    root.counts = tf.Variable(tf.zeros([9]), name="counts")
    step = tf.function(lambda: {"first": root.counts.assign_add(tf.ones([9]))[0]})
    tf.saved_model.save(root, str(tmp_path), step.get_concrete_function())
    model = headrace.load(tmp_path, mesh="x=3", layouts={"counts": "x"})
    model()
    writer = threading.Thread(target=lambda: [model() for _ in range(200)])
    writer.start()
    seen = [model.variables["counts"] for _ in range(200)]
    writer.join()
    assert all(len(set(counts)) == 1 for counts in seen)
    assert list(model.variables["counts"]) == [201] * 9


def test_every_device_has_the_tables_and_the_same_random_numbers(tmp_path):
    root = tf.Module()
    root.table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
    root.table.insert(tf.range(4, dtype=tf.int64), [1.0, 2.0, 3.0, 4.0])
    root.sums = tf.Variable(tf.zeros([4]), name="sums")
    root.noise = tf.Variable(tf.zeros([4]), name="noise")

    @tf.function(input_signature=[tf.TensorSpec([4], tf.int64, "keys")])
    def step(keys):
        found = root.table.lookup(keys)
        root.table.insert(keys, 2 * found)
        root.noise.assign(tf.fill([4], tf.random.uniform([])))
        return {"sums": root.sums.assign_add(found)}

    tf.saved_model.save(root, str(tmp_path), step)
    options = {"mesh": "x=2", "layouts": {"sums": "x", "noise": "x"}}
    model, fresh = headrace.load(tmp_path, **options), headrace.load(tmp_path, **options)
    model(np.arange(4))
    assert len(set(model.variables["noise"])) == 1
    model.save_checkpoint(tmp_path / "once")
    fresh.restore_checkpoint(tmp_path / "once")
    assert list(fresh(np.arange(4))["sums"]) == [3, 6, 9, 12]


def test_a_part_of_a_partitioned_variable_is_sharded_further(tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        whole = v1.get_variable("p", [11, 3], partitioner=v1.fixed_size_partitioner(2))
        session.run(v1.global_variables_initializer())
        expected = session.run(tf.convert_to_tensor(whole))
        x = v1.placeholder(tf.float32, [])
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"p": x * whole})
    model = headrace.load(tmp_path / "model", mutable="*", mesh="a=2,b=2", layouts={"p/*": "a,b"})
    close(model(1)["p"], expected)
    model.save_checkpoint(tmp_path / "ours")
    close(tf.train.load_variable(str(tmp_path / "ours"), "p"), expected)


def flags_of(plan):
    layouts = [word for item in plan["layouts"].items() for word in ("--layout", "=".join(item))]
    return ["--mesh", plan["mesh"], *layouts]


SHAPES = ["--shape", "x=6x5", "--shape", "y=6x3"]


@pytest.mark.parametrize("name", ["data", "tensor", "both"])
def test_one_file_serves_both_signatures(command, folder, trained, name, tmp_path):
    command("compile", folder, *flags_of(PLANS[name]), *SHAPES, "--output", tmp_path / "m.hrx")
    model = headrace.load(tmp_path / "m.hrx")
    close(train(model), trained.losses)
    check_model(model, trained)
    model.save_checkpoint(tmp_path / "trained")
    fresh = headrace.load(tmp_path / "m.hrx")
    fresh.restore_checkpoint(tmp_path / "trained")
    check_model(fresh, trained)
    with pytest.raises(headrace.InputError, match="another mesh"):
        headrace.load(tmp_path / "m.hrx", mesh="other=2")


def test_a_file_has_each_block_once_however_many_devices_there_are(tmp_path):
    root = tf.Module()
    root.w = tf.Variable(np.random.default_rng(0).normal(size=(512, 512)).astype("f"), name="w")
    product = tf.function(lambda x: {"y": x @ root.w})
    spec = tf.TensorSpec([512, 512], name="x")
    tf.saved_model.save(root, str(tmp_path), product.get_concrete_function(spec))
    layouts = {"x": "batch,unsharded", "w": "unsharded,model"}
    for batch in [2, 512]:
        model = headrace.load(tmp_path, mesh={"batch": batch, "model": 2}, layouts=layouts)
        model.compile(tmp_path / f"{batch}.hrx")
        assert 1 < (tmp_path / f"{batch}.hrx").stat().st_size / root.w.numpy().nbytes < 1.2
    close(headrace.load(tmp_path / "2.hrx")(np.eye(512, dtype="f"))["y"], root.w.numpy())


def test_verify_compares_with_the_unsharded_reference(command, folder):
    flags = [*flags_of(PLANS["both"]), *SHAPES, "--signature", "train", "--json"]
    assert '"loss"' in command("verify", folder, *flags).stdout


def test_ranks_save_a_file_each_and_restore_on_another_mesh(
    command, mpirun, folder, trained, tmp_path
):
    np.savez(tmp_path / "in.npz", x=X, y=Y)
    prefix = tmp_path / "run" / "step"
    step = ["--signature", "train", "--inputs", tmp_path / "in.npz", "--save-checkpoint", prefix]
    command("compile", folder, *flags_of(PLANS["both"]), *SHAPES, "--output", tmp_path / "m.hrx")
    jobs = [
        (4, 4, [folder, *flags_of(PLANS["both"])]),
        (4, 5, [tmp_path / "m.hrx", "--checkpoint", prefix]),
        (3, 3, [folder, "--mesh", "m=3", "--layout", "up=m,unsharded", "--checkpoint", prefix]),
    ]
    for ranks, files, arguments in jobs:
        done = mpirun(ranks, "run", *arguments, *step)
        assert done.returncode == 0, done.stderr
        assert len(list(prefix.parent.iterdir())) == files + 1
    check_checkpoint(prefix, trained)

    # One rank fails to write, after which the others' files must not count.
    (prefix.parent / "step.data-00001-of-00002").mkdir()
    done = mpirun(2, "run", folder, *flags_of(PLANS["data"]), *step)
    assert done.returncode != 0 and "cannot write" in done.stderr
    check_checkpoint(prefix, trained)


def test_a_rank_that_dies_while_it_saves_leaves_the_last_checkpoint(mpirun, tmp_path):
    # Large enough that blocks are read unchecked, and that the ranks share the frozen variable out.
    ramp = np.arange(10_000_001, dtype="f")
    root = tf.Module()
    root.counts, root.frozen = tf.Variable(ramp, name="counts"), tf.Variable(-ramp, name="frozen")
    step = tf.function(lambda: {"least": tf.reduce_min(root.counts.assign_add(root.frozen))})
    tf.saved_model.save(root, str(tmp_path), step.get_concrete_function())
    prefix = tmp_path / "run" / "step"
    words = ["run", tmp_path, "--mesh", "x=2", "--layout", "*=x", "--save-checkpoint", prefix]
    done = mpirun(2, *words)
    assert done.returncode == 0, done.stderr

    # The system kills a process whose file outgrows this limit, of 32 MB.
    script = '[ "$OMPI_COMM_WORLD_RANK" = 1 ] && ulimit -c 0 && ulimit -f 62500; exec "$@"'
    done = mpirun(2, *words, "--checkpoint", prefix, wrapper=["sh", "-c", script, "sh"])
    assert done.returncode != 0 and list(prefix.parent.glob("step.data-00001-*.partial"))
    for name, wanted in {"counts": 0 * ramp, "frozen": -ramp}.items():
        saved = tf.train.load_variable(str(prefix), f"{name}/.ATTRIBUTES/VARIABLE_VALUE")
        assert np.array_equal(saved, wanted)


@pytest.mark.parametrize("way", ["threads", "file", "ranks"])
def test_each_of_two_meshes_keeps_its_own_variables(mpirun, command, way, tmp_path):
    def on(devices, x, axis):
        return dtensor.relayout(x, f"sharding_specs:{axis}, mesh:|{axis}=2|{devices}")

    root, start = tf.Module(), np.arange(5, dtype="f")
    root.a, root.b = tf.Variable(start, name="a"), tf.Variable(start, name="b")
    root.c = tf.Variable(start + 1, name="c")

    @tf.function(input_signature=[tf.TensorSpec([5], name="x")])
    def step(x):
        first = root.a.assign_add(on("0,1", x, "p"))
        return {"y": root.b.assign_add(on("2,3", first, "q") * root.c)}

    tf.saved_model.save(root, str(tmp_path), step)
    np.savez(tmp_path / "in.npz", x=start)
    model = [tmp_path, "--layout", "a=p", "--layout", "[bc]=q"]
    if way != "threads":
        command("compile", *model, "--output", tmp_path / "m.hrx")
        model = [tmp_path / "m.hrx"]
    words = ["run", *model, "--inputs", tmp_path / "in.npz", "--calls", 2]
    words += ["--save-checkpoint", tmp_path / "twice"]
    done = mpirun(4, *words) if way == "ranks" else command(*words)
    assert done.returncode == 0, done.stderr
    saved = tf.train.load_checkpoint(str(tmp_path / "twice"))
    close(saved.get_tensor("a/.ATTRIBUTES/VARIABLE_VALUE"), 3 * start)
    close(saved.get_tensor("b/.ATTRIBUTES/VARIABLE_VALUE"), start + 5 * start * (start + 1))


RANK = """
import pickle, sys
import numpy as np
import headrace

model = headrace.load(sys.argv[1], mesh="model=2", layouts={"up": "unsharded,model"})
batch = dict(np.load(sys.argv[2]))
model.signatures["train"](batch)
model.variables["up"] = model.variables["up"]
model = model.clone()
model.signatures["train"](batch)
model = pickle.loads(pickle.dumps(model))
model.signatures["train"](batch)
model.save_checkpoint(sys.argv[3])
"""


def test_ranks_read_assign_clone_and_pickle(folder, trained, tmp_path):
    np.savez(tmp_path / "in.npz", x=X, y=Y)
    done = launch(2, sys.executable, "-c", RANK, folder, tmp_path / "in.npz", tmp_path / "saved")
    assert done.returncode == 0, done.stderr
    check_checkpoint(tmp_path / "saved", trained)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mesh": "x=0"}, "an axis's size is '0'"),
        ({"mesh": "x"}, "'x' is not an axis"),
        ({"layouts": {"up": "x,unsharded"}}, "there is no mesh"),
        ({"mesh": "x=2", "layouts": {"sideways": "x"}}, "matches the layout's pattern 'sideways'"),
        ({"mesh": "x=2", "layouts": {"up": "x"}}, "variable 'up' has rank 2"),
        ({"mesh": "x=2", "layouts": {"y": "x"}}, "input 'y' has rank 2"),
        ({"mesh": "x=2", "layouts": {"up": "z,unsharded"}}, "no axis 'z'; it has 'x'"),
        ({"mesh": "x=2", "layouts": {"up": "x,x"}}, "only one dimension"),
        ({"mesh": "x=2", "layouts": {"title": "x"}}, "'title' holds strings"),
        ({"mesh": "x=2", "layouts": {"": "x"}}, "expected one such as"),
        ({"layouts": "auto"}, "the layout 'auto' needs a mesh"),
        ({"mesh": "x=2", "layouts": "x"}, "expected a dict, or 'auto'"),
        ({"local_io": True}, "'local-io' needs a mesh"),
        ({"link_bandwidth": 0}, "expected some bytes a second"),
        ({"link_latency": float("inf")}, "expected a finite number"),
        ({"disable_optimization": "all"}, "no optimization 'all'"),
        ({"narrow_group": -1}, "expected a number"),
    ],
)
def test_bad_options_are_refused_at_load(folder, options, cause):
    with pytest.raises(headrace.InputError, match=cause):
        headrace.load(folder, **options)


def test_a_later_layout_wins(folder):
    layouts = {"[ud]*": "x,unsharded", "down": (None, "x")}
    report = (
        headrace.load(folder, mesh="x=2", layouts=layouts).signatures["train"].explain(x=X, y=Y)
    )
    sizes = {variable["name"]: variable["bytes_per_device"] for variable in report["variables"]}
    assert (sizes["up"], sizes["down"]) == (3 * 7 * 4, 7 * 2 * 4)


def test_one_compile_and_one_file_serve_every_batch(folder, tmp_path):
    model, network = headrace.load(folder, specialize="never", **PLANS["both"]), Network()
    model.signatures["predict"].compile(tmp_path / "m.hrx")
    for predict in [model.signatures["predict"], headrace.load(tmp_path / "m.hrx")]:
        for rows in [5, 1, 6, 0]:
            close(predict(x=X[:rows])["y"], network.predict(X[:rows])["y"])
    assert model.inspect()["code"]["waits"] == 1


def test_chosen_layouts_can_be_pasted(command, folder):
    flags = [folder, "--signature", "train", "--shape", "x=60000x5", "--shape", "y=60000x3"]
    flags += ["--mesh", "a=2,b=2"]
    chosen = json.loads(command("explain", *flags, "--json").stdout)
    pasted = shlex.split(
        command("explain", *flags).stdout.split("Chosen layouts")[1].replace("\\\n", "")
    )
    assert pasted == chosen["layout_flags"] and chosen["inputs"][0]["layout"] != "unsharded"
    given = json.loads(command("explain", *flags, *pasted, "--json").stdout)
    assert given["layout_flags"] is None
    for key in ["inputs", "variables", "collectives", "predicted_seconds"]:
        assert given[key] == chosen[key]


def test_the_predicted_time_follows_the_link(folder):
    def predicted(**link):
        report = (
            headrace.load(folder, **PLANS["data"], **link).signatures["train"].explain(x=X, y=Y)
        )
        parts = report["predicted_kernel_seconds"], report["predicted_collective_seconds"]
        assert sum(parts) == pytest.approx(report["predicted_seconds"]) and min(parts) > 0
        return parts[1] / len(report["collectives"])

    assert predicted() < 1e-4 and predicted(link_latency=2) == pytest.approx(2, rel=1e-3)
