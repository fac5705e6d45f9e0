"""Calls whose devices are MPI ranks, which these tests start on this machine."""

import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import headrace
import sharded_model
from differential import assert_same, sample
from sharded_model import ROWS

pytestmark = pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1"]
TIMEOUT = 120

PRELUDE = """
import json, os, signal, sys, threading
import numpy as np
import headrace

path, folder = sys.argv[1:]
rank = int(os.environ.get("OMPI_COMM_WORLD_RANK", 0))
ids = np.int32([1, 2, 3, 4])

def report(value):
    with open(f"{folder}/rank{rank}", "a") as file:
        print(json.dumps(value), file=file)

def attempt(function, *inputs):
    try:
        report({name: value.tolist() for name, value in function(*inputs).items()})
    except (headrace.Error, KeyboardInterrupt) as error:
        report(f"{type(error).__name__}: {error}")
"""


def mca(**settings):
    return [word for name, value in settings.items() for word in ("--mca", name, value)]


def on_loopback(ranks, btl="vader"):
    settings = mca(btl=f"self,{btl}", btl_tcp_if_include="lo", oob_tcp_if_include="lo")
    return [*MPIRUN, *settings, "-n", ranks]


def launch(*words):
    words = ["timeout", TIMEOUT, *words]
    done = subprocess.run(list(map(str, words)), capture_output=True, encoding="utf-8")
    assert done.returncode != 124, f"the job hung\n{done.stderr}"
    return done


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return sharded_model.save(tmp_path_factory.mktemp("sharded"))


@pytest.fixture
def program(build_dir):
    return build_dir / "bin" / "headrace"


@pytest.fixture
def python(path, tmp_path):
    """The command that runs a script after `PRELUDE`."""

    def python(script):
        (tmp_path / "rank.py").write_text(PRELUDE + textwrap.dedent(script))
        return [sys.executable, tmp_path / "rank.py", path, tmp_path]

    return python


@pytest.fixture
def reports(python, tmp_path):
    """Runs a script on each rank, and gives what each has reported."""

    def reports(script, ranks=2, btl="vader"):
        done = launch(*on_loopback(ranks, btl), *python(script))
        assert done.returncode == 0, done.stderr
        texts = [(tmp_path / f"rank{rank}").read_text() for rank in range(ranks)]
        return [list(map(json.loads, text.splitlines())) for text in texts]

    return reports


@pytest.mark.parametrize(
    ("ranks", "btl"), [(2, "vader"), (3, "tcp"), pytest.param(7, "vader", marks=pytest.mark.sweep)]
)
def test_answers_are_tensorflows_with_the_bits_that_threads_give(
    ranks, btl, path, program, command, tmp_path
):
    inputs = {"x": sample("float32", 131, 301), "image": sample("float32", 1, 11, 6, 3)}
    np.savez(tmp_path / "in.npz", **inputs)
    flags = [path, "--signature", "mix", "--mesh", f"x={ranks}", "--inputs", tmp_path / "in.npz"]
    plan = json.loads(command("explain", *flags, "--json").stdout)
    assert len({collective["kind"] for collective in plan["collectives"]}) == 5
    command("run", *flags, "--output", tmp_path / "threads.npz")
    words = [program, "run", *flags, "--calls", 2, "--output", tmp_path / "ranks.npz"]
    done = launch(*on_loopback(ranks, btl), *words)
    assert done.returncode == 0, done.stderr
    with np.load(tmp_path / "threads.npz") as threads, np.load(tmp_path / "ranks.npz") as ours:
        for name, wanted in sharded_model.mix(**inputs, place=sharded_model.unplaced).items():
            assert_same(ours[name], wanted.numpy(), name, tolerance=10)
            np.testing.assert_array_equal(ours[name], threads[name], name)


def test_tables_strings_and_failures_amid_overlapped_collectives(reports, tmp_path):
    root = tf.Module()
    root.table = tf.Variable(sample("float32", 4000, 8), name="table")
    root.kernel = tf.Variable(sample("float32", 8, 40_000) / 8, name="kernel")
    specs = [tf.TensorSpec([None], tf.int32, name) for name in ("ids", "picks")]

    @tf.function(input_signature=[*specs, tf.TensorSpec([None], tf.string, "words")])
    def step(ids, picks, words):
        with tf.GradientTape() as tape:
            rows = tf.gather(root.table, ids)
            loss = tf.reduce_mean(tf.square(rows @ root.kernel))
        of_rows, of_kernel = tape.gradient(loss, [rows, root.kernel])
        of_rows += tf.gather(ROWS[:, :1], picks + tf.cast(of_rows[:, 0] > 1e9, tf.int32))
        root.table.scatter_sub(tf.IndexedSlices(of_rows, ids))
        root.kernel.assign_sub(of_kernel)
        return {"loss": loss, "words": tf.strings.upper(words)}

    tf.saved_model.save(root, str(tmp_path / "model"), step)
    layouts = {"table": "x,unsharded", "kernel": "unsharded,unsharded", "*s": "x"}
    options = {"mesh": "x=3", "layouts": layouts}
    inputs = {"ids": [3999, 0, 7, 7, 2000], "picks": [1, 2, 3, 4, 5], "words": ["a", "", "b", "cd"]}
    script = f"""
        model, inputs = headrace.load(f"{{folder}}/model", **{options}), {inputs}
        for bad in [0, 2, 4]:
            attempt(model, inputs | {{"picks": 99 * np.eye(5, dtype="i")[bad]}})
            outputs = model(inputs)
            report([outputs["loss"].item(), b" ".join(outputs["words"]).decode()])
        report(model.variables["table"][inputs["ids"]].tolist())
    """
    first, *others = reports(script, 3, "tcp")
    assert others == [first, first] and all("Gather" in error for error in first[:-1:2])

    model = headrace.load(tmp_path / "model", specialize="never", **options)
    assert first[1::2] == [[model(inputs)["loss"], "A  B CD"] for _ in range(3)]
    assert first[-1] == model.variables["table"][inputs["ids"]].tolist()
    losses = [step(*map(tf.constant, inputs.values()))["loss"] for _ in range(3)]
    np.testing.assert_allclose([loss for loss, _ in first[1::2]], losses, rtol=1e-4)
    plan = {(it["kind"], it["overlaps"]) for it in model.explain(inputs)["collectives"]}
    assert plan >= {("lookup", False), ("route", False), ("all_reduce", True)}


def test_only_the_first_rank_prints(path, program):
    flags = [path, "--signature", "spin", "--shape", "trips="]
    assert launch(*on_loopback(2), program, "run", *flags).stdout.count("x: float32") == 1
    done = launch(*on_loopback(2), program, "bench", *flags, "--profile", "--json")
    assert "collective" in {step["kind"] for step in json.loads(done.stdout)["steps"]}


@pytest.mark.parametrize("ranks", [1, 3])
def test_the_wrong_number_of_ranks_is_refused(ranks, path, program):
    flags = [path, "--signature", "look_up", "--shape", "ids=4"]
    done = launch(*on_loopback(ranks), program, "run", *flags)
    assert done.returncode == 1
    assert f"the mesh has 2 devices, but the job has {ranks} rank" in done.stderr


def test_mpi_is_loaded_only_for_a_mesh_under_a_launcher(reports, python, spiral, tmp_path):
    script = f"""
        headrace.load("{spiral.model}")(np.zeros((1, 2), "f"))
        report("libmpi" in open("/proc/self/maps").read())
        headrace.load(path).signatures["look_up"](ids)
        report("libmpi" in open("/proc/self/maps").read())
    """
    assert reports(script) == [[False, True]] * 2
    (tmp_path / "rank0").unlink()
    launch(*python(script))
    assert (tmp_path / "rank0").read_text().split() == ["false", "false"]


def test_a_program_that_starts_mpi_also_ends_it(reports):
    script = """
        import ctypes, ctypes.util
        mpi = ctypes.CDLL(ctypes.util.find_library("mpi"), ctypes.RTLD_GLOBAL)
        mpi.MPI_Init(None, None)
        look_up = headrace.load(path).signatures["look_up"]
        attempt(look_up, ids)
        report(mpi.MPI_Finalize())
        attempt(look_up, ids)
    """
    wanted = [{"rows": ROWS[1:5].tolist()}, 0, "RunError: MPI has been finalized"]
    assert reports(script) == [wanted] * 2


def test_other_threads_need_mpis_thread_level(reports):
    script = """
        import ctypes, ctypes.util
        mpi = ctypes.CDLL(ctypes.util.find_library("mpi"), ctypes.RTLD_GLOBAL)
        mpi.MPI_Init(None, None)
        look_up = headrace.load(path).signatures["look_up"]
        other = threading.Thread(target=attempt, args=(look_up, ids))
        other.start()
        other.join()
        attempt(look_up, ids)
        mpi.MPI_Finalize()
    """
    for refused, answer in reports(script):
        assert refused.startswith("UnsupportedError: MPI has the thread level MPI_THREAD_SINGLE")
        assert answer == {"rows": ROWS[1:5].tolist()}


def test_ranks_that_differ_are_told_so(reports):
    script = """
        model = headrace.load(path)
        look_up = model.signatures["look_up"]
        for length in [4, 3]:
            look_up(ids[:length])
        model.signatures["train"](ids)
        attempt(model.signatures["train" if rank else "look_up"], ids)
        attempt(look_up, ids[rank:])
        attempt(look_up, ids + rank)
        attempt((lambda _: model.save_checkpoint(f"{folder}/saved")) if rank else look_up, ids)
        attempt(look_up, ids)
    """
    first, second = reports(script)
    *errors, last = first
    causes = ["different programs; ", "different shapes", "different values", "out of step"]
    for error, cause in zip(errors, causes, strict=True):
        assert error.startswith("InputError") and cause in error
    assert last == second[-1] == {"rows": ROWS[1:5].tolist()} and first[:3] == second[:3]


def test_no_rank_compiles_for_a_call_that_is_refused(reports):
    # The plan depends on the first call's sizes, so the ranks would never agree again.
    script = """
        model = headrace.load(path, layouts="auto")
        attempt(model.signatures["look_up"], np.zeros(4 + 100_000 * rank, "i"))
        attempt(model.signatures["look_up"], *[ids][rank:])
        report(model.inspect()["code"]["variants"])
        if rank == 0:
            model.signatures["spin"].prepare()
        attempt(model.signatures["spin"], np.int64(0))
    """
    first, second = reports(script)
    assert first == second and "different shapes" in first[0] and "is missing" in first[1]
    assert first[2:] == [[], {"x": [0, 1, 2, 3]}]


def test_ranks_with_other_weights_are_told_so(reports, path, tmp_path):
    stale, changed = shutil.copytree(path, tmp_path / "stale"), headrace.load(path, mesh="x=1")
    changed.signatures["train"](np.int32([1]))
    shutil.rmtree(stale / "variables")
    changed.save_checkpoint(stale / "variables" / "variables")
    script = """
        attempt(headrace.load(f"{folder}/stale" if rank else path).signatures["train"], ids)
    """
    for (error,) in reports(script):
        assert error.startswith("InputError") and "different programs; " in error


@pytest.mark.parametrize("btl", ["vader", "tcp"])
def test_an_error_on_one_rank_ends_the_call_on_all(btl, reports):
    # With so many ids, the others are sending rows that wait for their receiver when they stop.
    script = """
        model = headrace.load(path, mesh="x=3")
        train, look_up = model.signatures["train"], model.signatures["look_up"]
        for position in [0, 15000, 29999] * 2:
            ids = np.ones(30000, "i") * (position % 7)
            outputs = train(ids)
            report([np.unique(outputs[name], axis=0).tolist() for name in ["steps", "rows"]])
            ids[position] = 99
            attempt(train, ids)
            attempt(look_up, ids)
    """
    first, *others = reports(script, 3, btl)
    assert others == [first, first]
    rows = ROWS[[0, 6, 4] * 2].tolist()
    assert first[::3] == [[[step], [row]] for step, row in enumerate(rows, 1)]
    for error in first[1::3] + first[2::3]:
        assert error.startswith("RunError") and "Gather" in error


def test_ranks_that_take_different_paths_are_told_so(reports, tmp_path):
    script = f"""
        signs = iter([1 - 2 * rank, 1])
        choose = lambda x: x * next(signs)
        headrace.register_op("Choose", choose, inputs=["x: float"], outputs=["y: float"])
        model = headrace.load("{sharded_model.forking_graph(tmp_path)}", fetch="y:0")
        attempt(model, np.float32(ids))
        attempt(model, np.float32(ids))
    """
    first, second = reports(script)
    assert first == second and "different paths" in first[0] and first[1] == {"y:0": 10}


def test_an_error_before_the_call_reaches_all_ranks(reports):
    script = """
        look_up = headrace.load(path).signatures["look_up"]
        attempt(look_up, *[ids][rank:])
        attempt(look_up, ids)
    """
    first, second = reports(script)
    assert first == second and "input 'ids' is missing" in first[0]
    assert first[1] == {"rows": ROWS[1:5].tolist()}


def test_ctrl_c_on_one_rank_stops_all(reports):
    script = """
        spin = headrace.load(path).signatures["spin"]
        attempt(spin, np.int64(3))
        if rank == 1:
            threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        attempt(spin, np.int64(2**60))
        attempt(spin, np.int64(3))
    """
    first, second = reports(script)
    assert "cancelled" in first[1] and second[1].startswith("KeyboardInterrupt")
    assert first[0] == first[2] == second[2]


def test_a_rank_that_exits_is_not_waited_for(reports):
    script = """
        look_up = headrace.load(path).signatures["look_up"]
        for _ in range(3 - 2 * rank):
            attempt(look_up, ids)
    """
    assert reports(script)[0][1:] == ["RunError: rank 1 has left the job"] * 2


@pytest.mark.parametrize(
    "place", [pytest.param("between calls", marks=pytest.mark.sweep), "in a call"]
)
def test_a_timeout_names_the_rank_that_did_not_come(place, python, tmp_path):
    script = f"""
        import time
        naps = iter([0, 60 * (rank == 1), 0])
        def choose(x):
            time.sleep(next(naps) * {place == "in a call"})
            return x
        headrace.register_op("Choose", choose, inputs=["x: float"], outputs=["y: float"])
        graph = "{sharded_model.forking_graph(tmp_path)}"
        model = headrace.load(graph, fetch="y:0", mesh="x=3", rank_timeout=2)
        model.prepare()
        attempt(model, np.float32(ids))
        time.sleep(60 * (rank == 1) * {place == "between calls"})
        attempt(model, np.float32(ids))
        attempt(model, np.float32(ids))
        # The first to exit ends the job.
        while any(len(open(f"{{folder}}/rank{{n}}").readlines()) < 3 for n in (0, 2)):
            time.sleep(0.01)
    """
    assert launch(*on_loopback(3), *python(script)).returncode != 0
    for rank in (0, 2):
        answer, *errors = map(json.loads, (tmp_path / f"rank{rank}").read_text().splitlines())
        assert answer == {"y:0": 10} and len(errors) == 2
        for error in errors:
            assert error.startswith(
                "DeadlineError: rank 1 did not come within the rank-timeout of 2 s"
            )


def test_each_rank_gives_and_gets_its_own_block(reports):
    script = """
        model = headrace.load(path, mesh="x=3", local_io=True)
        report([model.rank, model.rank_count])
        look_up = model.signatures["look_up"]
        for count, block in [(7, 3), (8, 3), (2, 1), (0, 0)]:
            attempt(look_up, np.arange(count, dtype="i")[rank * block :][:block])
        report(len(model.inspect()["code"]["variants"]))
        attempt(look_up, ids[: 1 + rank])
        attempt(look_up, ids[:2] + 20 * (rank == 2))
        if rank == 0:
            report(look_up.explain(ids=(6,))["outputs"])
        attempt(model.signatures["train"], ids[rank : rank + 1])
        attempt(look_up, ids[rank : rank + 1] * np.ones(2, "i"))
    """
    all_reports = reports(script, 3)
    assert all_reports[0].pop(8) == [{"name": "rows", "layout": "x,unsharded", "mesh": 0}]
    for rank, (place, *answers, variants, misfit, failure, trained, last) in enumerate(all_reports):
        assert place == [rank, 3] and variants == 1
        for answer, (count, block) in zip(answers, [(7, 3), (8, 3), (2, 1), (0, 0)], strict=True):
            assert answer == {"rows": ROWS[:count][rank * block :][:block].tolist()}
        assert misfit.startswith("InputError: rank 0 has a block of shape [1] of input 'ids'")
        assert "the shape [6], of which it should have [2]" in misfit
        assert failure.startswith("RunError") and "Gather" in failure
        assert trained == {"rows": [ROWS[rank + 1].tolist()], "steps": [1]}
        assert last == {"rows": [ROWS[rank + 1].tolist()] * 2}


def test_a_compiled_file_has_each_rank_read_and_write_its_own_files(
    path, program, command, tmp_path
):
    flags = ["--signature", "look_up", "--mesh", "x=3", "--local-io"]
    command("compile", path, *flags, "--output", tmp_path / "local.hrx")
    blocks = [np.int32(ids) for ids in ([9, 8], [7, 6], [5])]
    for rank, ids in enumerate(blocks):
        np.savez(tmp_path / f"in{rank}.npz", ids=ids)
    words = [program, "run", tmp_path / "local.hrx", "--inputs", tmp_path / "in{rank}.npz"]
    for name, files in [("a{rank}", ["a0", "a1", "a2"]), ("b", ["b", "b.1", "b.2"])]:
        done = launch(*on_loopback(3), *words, "--output", tmp_path / f"{name}.npz")
        assert done.returncode == 0, done.stderr
        for file, ids in zip(files, blocks, strict=True):
            np.testing.assert_array_equal(np.load(tmp_path / f"{file}.npz")["rows"], ROWS[ids])
    # On threads, the one caller has it all.
    ids = np.concatenate(blocks)
    np.testing.assert_array_equal(headrace.load(tmp_path / "local.hrx")(ids)["rows"], ROWS[ids])


@pytest.mark.sweep
def test_the_example_restarts_on_another_number_of_ranks(tmp_path):
    example = Path(__file__).resolve().parents[2] / "examples" / "transformer"
    runpy.run_path(example / "save_step.py")["export"](str(tmp_path / "model"), 1, 32, 16)

    def train(ranks, checkpoint, *flags):
        words = [example / "train_on_ranks.py", tmp_path / "model", "--devices", ranks, *flags]
        done = launch(
            *on_loopback(ranks), sys.executable, *words, "--checkpoint", tmp_path / checkpoint
        )
        assert done.returncode == 0, done.stderr
        return [float(line.split()[-1]) for line in done.stdout.splitlines()]

    losses = train(2, "run", "--until", 20) + train(3, "run")
    assert losses == pytest.approx(train(1, "alone"), abs=2e-3) and losses[3] < losses[0] / 10


def check_that_a_kill_ends_the_job(launcher, python, tmp_path):
    """Rank 1 is killed at some moment of training and saving."""
    script = """
        model = headrace.load(path)
        report(os.readlink("/proc/self/ns/net"))
        for step in range(10**9):
            model.signatures["train"](ids)
            model.save_checkpoint(f"{folder}/saved")
            if rank == 1 and step == 3:
                threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGKILL]).start()
    """
    done = launch(*launcher, *python(script))
    assert done.returncode == 128 + signal.SIGKILL, done.stderr
    reader = tf.train.load_checkpoint(str(tmp_path / "saved"))
    steps, totals = (
        reader.get_tensor(f"{name}/.ATTRIBUTES/VARIABLE_VALUE") for name in ["steps", "totals"]
    )
    assert steps >= 4 and totals.shape == (1001, 200) and (totals == steps).all()


def test_a_killed_rank_ends_the_job(python, tmp_path):
    check_that_a_kill_ends_the_job(on_loopback(2), python, tmp_path)


@pytest.fixture
def two_hosts():
    """Two network namespaces that reach only each other, as 192.0.2.1 and 192.0.2.2."""
    names = [f"headrace-test-{os.getpid()}-{side}" for side in "ab"]
    steps = [f"netns add {name}" for name in names]
    steps.append(f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}")
    for number, name in enumerate(names, 1):
        steps.append(f"-n {name} address add 192.0.2.{number}/24 dev wire")
        steps += [f"-n {name} link set {link} up" for link in ["lo", "wire"]]
    if not shutil.which("ip"):
        pytest.skip("cannot make network namespaces without the command ip")
    try:
        for step in steps:
            if (done := launch("ip", *step.split())).returncode != 0:
                pytest.skip(f"cannot make network namespaces: ip {step}: {done.stderr}")
        yield names
    finally:
        for name in names:
            launch("ip", "netns", "delete", name)


def test_two_hosts_over_tcp_of_which_one_is_killed(two_hosts, python, tmp_path):
    # Stands in for ssh. Open MPI tells hosts apart by their names.
    agent = tmp_path / "agent"
    enter = f"ip netns exec {two_hosts[1]} unshare --uts"
    agent.write_text(f'#!/bin/sh\nshift\nexec {enter} sh -c "hostname b; $*"\n')
    agent.chmod(0o755)
    settings = mca(
        plm_rsh_agent=agent, btl="self,tcp", btl_tcp_if_include="wire", oob_tcp_if_include="wire"
    )
    launcher = ["ip", "netns", "exec", two_hosts[0], *MPIRUN, *settings, "--bind-to", "none"]
    launcher += ["--host", "192.0.2.1,192.0.2.2", "-n", 2]
    check_that_a_kill_ends_the_job(launcher, python, tmp_path)
    assert (tmp_path / "rank0").read_text() != (tmp_path / "rank1").read_text()
