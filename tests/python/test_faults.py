"""A kill, a full disk or a failed allocation loses nothing, and leaves nothing to be misread.
test_checkpoints.py kills a save at each of its steps."""

import itertools
import json
import os
import resource
import subprocess

import numpy as np
import pytest

import headrace
from programs import run


@pytest.fixture
def at_each_step(build_dir, tmp_path):
    """Runs the command again and again, with the fault one change to the disk later each time."""

    def runs(fault, *arguments):
        (scratch := tmp_path / "scratch").mkdir()
        preload = {"LD_PRELOAD": build_dir / "lib" / "libinterrupt.so", "TMPDIR": scratch}
        for step in itertools.count(1):
            words = [build_dir / "bin" / "headrace", *arguments]
            environment = os.environ | preload | {fault: str(step)}
            done = subprocess.run(words, env=environment, capture_output=True, text=True)
            assert done.returncode in (0, 77 if fault == "DIE_AT" else 1), done.stderr
            assert done.returncode != 1 or done.stderr.startswith("error: ")
            yield done.returncode == 0

    return runs


FAULTS = pytest.mark.parametrize("fault", ["DIE_AT", "FULL_AT"], ids=["killed", "full"])


@FAULTS
def test_compiling_over_a_file(at_each_step, command, spiral, tmp_path, fault):
    path = tmp_path / "model.hrx"
    command("compile", spiral.model, "--shape=points=1x2", "--output", path)
    before, failures = path.read_bytes(), 0
    for has_succeeded in at_each_step(fault, "compile", spiral.model, "--output", path):
        if has_succeeded:
            break
        failures += 1
        assert path.read_bytes() == before
        assert fault == "DIE_AT" or not list(tmp_path.glob("*.partial"))
    assert failures > 3
    spiral.check(headrace.load(path)(spiral.points))


@FAULTS
def test_filling_the_cache(at_each_step, spiral, tmp_path, fault):
    cache = tmp_path / "cache"
    flags = ["--inputs", spiral.inputs, "--cache-dir", cache]
    survived = []
    for has_succeeded in at_each_step(fault, "run", spiral.model, *flags):
        if entries := list(cache.glob("*.variant")):
            break
        survived.append(has_succeeded)
        spiral.check(headrace.load(spiral.model, cache_dir=cache)(spiral.points))
        for entry in [*cache.glob("*.text"), *cache.glob("*.variant")]:
            entry.unlink()
    # A cache that cannot be written does not fail the call.
    assert len(entries) == 1 and any(survived) == (fault == "FULL_AT")
    spiral.check(headrace.load(spiral.model, cache_dir=cache)(spiral.points))


def test_saving_a_checkpoint_on_a_full_disk(at_each_step, stressed, tmp_path):
    prefix, compiled = tmp_path / "saved" / "step", tmp_path / "model.hrx"
    model = headrace.load(stressed)
    model.compile(compiled)
    model.save_checkpoint(prefix)
    flags = ["--signature=count", "--checkpoint", prefix, "--save-checkpoint", prefix]
    totals = [0]
    for has_succeeded in at_each_step("FULL_AT", "run", compiled, *flags):
        model.restore_checkpoint(prefix)
        (total,) = set(model.variables["totals"])
        assert total == totals[-1] + 1 if has_succeeded else total - totals[-1] in (0, 1)
        totals.append(total)
        assert not list(prefix.parent.glob("*.partial"))
        if has_succeeded:
            break
    assert totals[:4] == [0] * 4


def test_a_damaged_cache_entry_is_compiled_again(spiral, tmp_path):
    def call():
        spiral.check(headrace.load(spiral.model, cache_dir=tmp_path)(spiral.points))

    call()
    (entry,) = tmp_path.glob("*.variant")
    whole = entry.read_bytes()
    places = [*range(0, 64, 8), *np.random.default_rng(0).integers(64, len(whole) - 64, 6)]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    for damaged in [b"", whole[:30], whole[:-64], whole + whole, bytes(len(whole)), *flipped]:
        entry.write_bytes(damaged)
        call()
        assert entry.read_bytes() == whole


def test_every_allocation_of_the_runtime_may_fail(build_dir, stressed, tmp_path):
    headrace.load(stressed).compile(tmp_path / "model.hrx")
    printed = run(build_dir / "bin" / "fail-allocations", tmp_path / "model.hrx").stdout
    allocations, _, errors, _ = printed.split()
    assert int(errors) > int(allocations) // 2 > 100


def test_a_compile_that_runs_out_of_memory_is_an_error(build_dir, spiral):
    def attempt(megabytes):
        def cap():
            resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))

        words = [build_dir / "bin" / "headrace", "explain", spiral.model, "--cache-dir=", "--json"]
        return subprocess.run(words, capture_output=True, text=True, preexec_fn=cap)

    # Under the least of these, the loader cannot even map the library.
    runs = [
        it
        for it in map(attempt, [*range(100, 320, 8), *range(320, 800, 40)])
        if "shared libraries" not in it.stderr
    ]
    refused = [it for it in runs if it.returncode != 0]
    assert refused and json.loads(runs[-1].stdout)["kernels"]
    assert {(it.returncode, it.stderr[:6]) for it in refused} == {(1, "error:")}
