"""Models on the CPU plugin of PJRT: state, what stays on the host, and each way to fail."""

import json
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import headrace
import sharded_model
from differential import DEVICE, PLUGIN, assert_same, compare, sample
from test_random_programs import WIDTH, Program
from test_variables import X, follow, variable

IDS = np.int32([0, 2])


class Trainer(tf.Module):
    def __init__(self):
        self.frozen = tf.Variable(np.float32([1, 2, 3]), name="frozen")
        self.total = tf.Variable(tf.zeros([2]), name="total")
        self.counts = tf.Variable(tf.zeros([3]), name="counts")

    @tf.function(input_signature=[tf.TensorSpec([2], tf.int32)])
    def step(self, ids):
        picked = tf.gather(self.frozen, ids, name="pick")
        with tf.control_dependencies([picked]):
            self.counts.scatter_add(tf.IndexedSlices(tf.ones([2]), ids))
        return {"total": self.total.assign_add(picked)}

    @tf.function(input_signature=[tf.TensorSpec([2])])
    def checked(self, x):
        with tf.control_dependencies([tf.debugging.assert_positive(x, message="not positive")]):
            return {"total": self.total.assign_add(x)}

    @tf.function(input_signature=[tf.TensorSpec([2], tf.string)])
    def parse(self, text):
        """Its new value comes from the host."""
        old = self.total.read_value()
        self.total.assign(tf.strings.to_number(text))
        return {"old": tf.strings.as_string(old, precision=0)}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("trainer"), Trainer()
    signatures = {"serving_default": module.step, "checked": module.checked, "parse": module.parse}
    tf.saved_model.save(module, str(folder), signatures)
    return folder


@pytest.fixture
def model(path):
    return headrace.load(path, device=DEVICE)


def test_only_the_batch_and_the_results_move(model):
    report = model.explain(ids=IDS)
    assert [(t["to"], t["bytes"]) for t in report["transfers"]] == [("device", 8), ("host", 8)]
    assert report["transfer_bytes"] == 16
    assert not report["host_ops"] and not report["kernels"]
    assert {v["name"] for v in report["variables"] if v["updated_in_place"]} == {"total", "counts"}


def test_variables_can_be_read_assigned_and_copied(model, tmp_path):
    model(ids=IDS)
    first = model.variables["total"]
    clone, pickled = model.clone(), pickle.dumps(model)
    model.save_checkpoint(tmp_path / "one")
    assert model(ids=IDS)["total"].tolist() == [2, 6]
    assert first.tolist() == [1, 3]
    saved = tf.train.load_variable(str(tmp_path / "one"), "counts/.ATTRIBUTES/VARIABLE_VALUE")
    assert saved.tolist() == [1, 0, 1]

    model.variables["total"] = np.float32([10, 20])
    model.variables["frozen"] = np.float32([5, 6, 7])
    assert model(ids=IDS)["total"].tolist() == [15, 27]
    model.restore_checkpoint(tmp_path / "one")
    for copy in (model, clone, pickle.loads(pickled)):
        assert copy(ids=IDS)["total"].tolist() == [2, 6]


def test_the_host_and_the_device_take_turns_with_a_variable(model):
    model(ids=IDS)
    assert model.signatures["parse"](text=[b"10", b"20"])["old"].tolist() == [b"1", b"3"]
    assert model(ids=IDS)["total"].tolist() == [11, 23]


def test_a_call_that_fails_keeps_its_variables(model):
    model(ids=IDS)
    with pytest.raises(headrace.RunError, match=r"node '.*pick': the index -?\d+ is out of range"):
        model(ids=np.int32([1, 3]))
    with pytest.raises(headrace.RunError, match=r"not positive.*\[1 -1\]"):
        model.signatures["checked"](x=np.float32([1, -1]))
    assert model.variables["counts"].tolist() == [1, 0, 1]
    assert model.signatures["checked"](x=np.float32([1, 1]))["total"].tolist() == [2, 4]


def test_threads_share_a_model(model):
    def work(index):
        return model(ids=IDS) if index % 2 else model.variables["total"]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(200)))
    assert model.variables["total"].tolist() == [100, 300]


def test_values_that_variables_share_are_not_given_away(tmp_path):
    a, b, c, last = (variable(name, 5, 19) for name in ("a", "b", "c", "last"))

    def step(x):
        before, shared = c.read_value(), a * 0.5 + b
        a.assign(shared)
        b.assign(shared)
        c.assign_add(x)
        last.assign(tf.tanh(x))
        return before, shared

    assert follow(step, [a, b, c, last], tmp_path, device=DEVICE) == {"a", "b", "last"}


@pytest.mark.parametrize("seed", range(6))
def test_random_program(seed, tmp_path):
    variables = [variable(name, WIDTH, WIDTH) for name in "uv"]

    def step(x):
        return Program(seed, variables).block([x], 2, 7)[-4:] + [v.read_value() for v in variables]

    follow(step, variables, tmp_path, [sample("float32", 3, WIDTH)] * 3, device=DEVICE)


def test_a_product_sees_each_update_of_large_weights(tmp_path):
    w = tf.Variable(sample("float32", 256, 256) / 16, name="w")

    def step(x):
        y = x @ w
        w.assign(w * -0.5)
        return y

    assert follow(step, [w], tmp_path, [sample("float32", 128, 256)] * 3, device=DEVICE) == {"w"}


def test_what_the_device_cannot_compile_runs_on_the_host(tmp_path):
    def function(x):
        def step(i, x):
            buckets = tf.strings.to_hash_bucket_fast(tf.strings.as_string(tf.argmax(x, 1)), 7)
            return i + 1, tf.tanh(x + tf.cast(buckets, tf.float32)[:, None] / 7)

        y = tf.while_loop(lambda i, _: i < 3, step, (0, x))[1]
        return (
            y,
            tf.exp(tf.boolean_mask(y, y > 0.5), name="late"),
            tf.abs(tf.asin(tf.complex(x, y))),
        )

    report = compare(function, [X], tmp_path, modes=["device"]).load(device=DEVICE).explain(x0=X)
    reasons = {entry["op"]: entry["reason"] for entry in report["host_ops"]}
    assert reasons["AsString"] == "it gives strings"
    assert reasons["Exp"] == "its shape depends on data"
    assert reasons["Asin"] == "no kernel takes complex64"
    assert "Tanh" not in reasons and "ArgMax" not in reasons


def test_a_mesh_runs_on_the_plugins_devices(tmp_path):
    path, ids = sharded_model.save(tmp_path), np.int32([1, 2, 3, 4])
    models = [headrace.load(path, device=device) for device in ("cpu", DEVICE)]
    for model in models:
        model.signatures["train"](ids=ids)
        with pytest.raises(headrace.RunError, match="out of range"):
            model.signatures["train"](ids=ids + 6)
    wanted, got = (model.signatures["train"](ids=ids) for model in models)
    assert_same(got["steps"], wanted["steps"], "steps")
    assert_same(models[1].variables["totals"], models[0].variables["totals"], "totals")


def test_a_compiled_file_names_its_plugin_and_takes_another(command, spiral, tmp_path):
    file, link, out = tmp_path / "model.hrx", tmp_path / "plugin.so", tmp_path / "out.npz"
    link.symlink_to(PLUGIN)
    inputs = ["--inputs", spiral.inputs]
    command("compile", spiral.model, *inputs, "--device", f"pjrt:{link}", "--output", file)
    assert json.loads(command("explain", file, *inputs, "--json").stdout)["transfer_bytes"] > 0
    link.unlink()
    assert str(link) in command("run", file, *inputs, status=1).stderr
    command("run", file, *inputs, "--device", DEVICE, "--output", out)
    spiral.check(dict(np.load(out)))
    refusal = command("run", file, *inputs, "--device", "cpu", status=1).stderr
    assert "compiled for a PJRT device" in refusal


def test_unknown_sizes_are_refused(spiral):
    with pytest.raises(headrace.InputError, match=r"input 'points' .* \[\?, 2\].* every size"):
        headrace.load(spiral.model, device=DEVICE).prepare()


def test_a_forked_child_gets_an_error(model):
    def child():
        with pytest.raises(headrace.UnsupportedError, match="forked child"):
            model(ids=IDS)

    model(ids=IDS)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0


@pytest.mark.parametrize(
    ("library", "cause"),
    [
        ("libmissing.so", "libmissing.so': it cannot be loaded: "),
        ("libinterrupt.so", "it has no function GetPjrtApi"),
        ("libpjrt-old_version.so", "it has version 0.12 of the PJRT API; expected 0.67 or a later"),
        ("libpjrt-next_version.so", "it has version 1.81 of the PJRT API"),
        ("libpjrt-no_start.so", "it cannot start: the mock has no driver"),
        ("libpjrt-no_compile.so", "cannot compile the cluster that starts at node '"),
        ("libpjrt-no_compile.so", "': the mock knows no StableHLO"),
        # These get as far as compiling, and say what they were given.
        ("libpjrt-gpu_options.so", "preallocation and excess precision are off"),
        ("libpjrt-no_options.so", "': the mock knows no StableHLO"),
    ],
)
def test_a_plugin_that_fails_is_explained(library, cause, command, spiral, build_dir):
    device = f"pjrt:{build_dir / 'lib' / library}"
    done = command("run", spiral.model, "--inputs", spiral.inputs, "--device", device, status=1)
    assert cause in done.stderr


@pytest.mark.parametrize("device", ["gpu", "pjrt:", "pjrt"])
def test_a_device_that_is_misspelled(device, spiral):
    with pytest.raises(headrace.InputError, match="expected cpu, or pjrt: and a plugin's path"):
        headrace.load(spiral.model, device=device)
