"""Threads, clones, forks and processes that share a model or a cache."""

import concurrent.futures
import os
import platform
import sys

import numpy as np
import pytest

import headrace
from conftest import ROOT
from programs import run

RIGHT = "every answer was right\n"


def run_threaded(program, *arguments):
    # ThreadSanitizer needs its own layout of the address space.
    words = ["setarch", platform.machine(), "-R"] if "sanitized" in program.name else []
    races = ROOT / "tests" / "sanitized" / "races.txt"
    environment = os.environ | {"TSAN_OPTIONS": f"halt_on_error=1 suppressions={races}"}
    done = run(*words, program, *arguments, env=environment)
    assert done.stdout.endswith(RIGHT) and not done.stderr


@pytest.fixture
def stress(build_dir, stressed, tmp_path):
    def stress(program, threads, calls, *options):
        program = build_dir / "bin" / program
        run_threaded(program, stressed, threads, calls, "cache-dir", tmp_path, *options)

    return stress


def test_many_threads_on_one_model(stress):
    stress("stress", 8, 20_000, "threads", "2")


@pytest.mark.sweep
@pytest.mark.parametrize(
    "options",
    [["threads", "2"], ["mesh", "x=2", "layout", "weights=unsharded,x"]],
    ids=["cpu", "mesh"],
)
def test_under_thread_sanitizer(stress, options):
    stress("stress-sanitized", 4, 100 if "mesh" in options else 4000, *options)


@pytest.mark.sweep
def test_a_short_soak(build_dir, tmp_path):
    import soaked_models

    folder = soaked_models.save(tmp_path)
    # The first run also fills the cache, which leaves the slower one time for more than compiling.
    for program in "soak", "soak-sanitized":
        run_threaded(build_dir / "bin" / program, folder, "--duration", 30)


@pytest.mark.parametrize("mesh", [{}, {"mesh": "x=2", "layouts": {"x": "x"}}], ids=["cpu", "mesh"])
def test_a_call_sees_all_of_a_restore_or_none(mesh, tmp_path):
    """That holds for a frozen variable together with a mutable one, and on every device."""
    import tensorflow as tf

    root = tf.Module()
    root.frozen, root.mutable = (
        tf.Variable(tf.zeros(512), name=it) for it in ("frozen", "mutable")
    )

    @tf.function(input_signature=[tf.TensorSpec([2], name="x")], autograph=False)
    def read(x):
        return {"y": x[:, None] + tf.stack([root.frozen, root.mutable], 1)[0]}

    tf.saved_model.save(root, str(tmp_path / "model"), read)
    model = headrace.load(tmp_path / "model", mutable=["mutable"], **mesh)
    for value in range(2):
        for name in "frozen", "mutable":
            model.variables[name] = np.full(512, value, np.float32)
        model.save_checkpoint(tmp_path / str(value))

    def restore():
        for turn in range(300):
            model.restore_checkpoint(tmp_path / str(turn % 2))

    def values_in_one_answer():
        counts = set()
        while not counts or not restoring.done():
            counts.add(len(np.unique(model(x=np.zeros(2, np.float32))["y"])))
        return counts

    model.prepare()
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        restoring = threads.submit(restore)
        callers = [threads.submit(values_in_one_answer) for _ in range(3)]
    restoring.result()
    assert [caller.result() for caller in callers] == [{1}] * 3


def test_processes_race_to_fill_one_cache(stress, tmp_path):
    with concurrent.futures.ThreadPoolExecutor() as threads:
        for process in [threads.submit(stress, "stress", 2, 200) for _ in range(4)]:
            process.result()
    assert {entry.suffix for entry in tmp_path.iterdir()} == {".text", ".variant"}
    stress("stress", 2, 200)


def test_forks_while_other_threads_compile_and_update(stressed):
    script = f"""if True:
        import headrace, os, signal, threading
        load = lambda: headrace.load({str(stressed)!r}, threads=2, cache_dir="")
        model, is_done = load(), False
        right = load().signatures["score"](ids=[4, 7])["scores"].tolist()

        def keep_busy(work):
            while not is_done:
                work()

        chores = [model.signatures["count"], model.clone, lambda: load().signatures["score"]([1])]
        threads = [threading.Thread(target=keep_busy, args=[work]) for work in chores]
        for thread in threads:
            thread.start()
        statuses = []
        for _ in range(12):
            if (child := os.fork()) == 0:
                signal.alarm(120)
                totals = model.signatures["count"]()["totals"]
                scores = model.signatures["score"](ids=[4, 7])["scores"]
                os._exit(len(set(totals)) != 1 or scores.tolist() != right)
            statuses.append(os.waitpid(child, 0)[1])
        is_done = True
        print(statuses)
    """
    assert run(sys.executable, "-c", script).stdout == f"{[0] * 12}\n"


def test_a_fork_during_a_call_that_never_ends_gives_an_error(tmp_path):
    import tensorflow as tf

    root = tf.Module()
    root.trips = tf.Variable(0.0)

    @tf.function(input_signature=[], autograph=False)
    def spin():
        return tf.while_loop(lambda x: x > -1, lambda x: (root.trips.assign_add(1.0),), (0.0,))[0]

    tf.saved_model.save(root, str(tmp_path), spin)
    script = f"""if True:
        import headrace, os, threading, time
        model = headrace.load({str(tmp_path)!r})
        model.prepare()
        thread = threading.Thread(target=model, daemon=True)
        thread.start()
        while time.clock_gettime(time.pthread_getcpuclockid(thread.ident)) < 0.1:
            time.sleep(0.01)
        if os.fork() == 0:
            try:
                model()
            except headrace.ResourceError as error:
                print(error, flush=True)
        else:
            os.wait()
        os._exit(0)
    """
    assert "was forked while" in run(sys.executable, "-c", script).stdout
