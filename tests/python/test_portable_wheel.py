"""The wheel from `make portable-wheel`, on the oldest system that it claims and beside other
libraries. test_wheel.py has what holds for every wheel."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from conftest import ROOT
from programs import run
from servers import BUILD, Server

pytestmark = pytest.mark.sweep

PORTABLE = BUILD / "portable"
TESTS = Path(__file__).parent

CHECK_RECORDING = """
import headrace
from pathlib import Path
from companions import assert_same, read_calls

for kind in "text", "forests":
    model, calls = headrace.load(Path(recording, kind)), read_calls(Path(recording, f"{kind}.json"))
    for name, wanted in calls["outputs"].items():
        assert_same(model.signatures[name](calls["inputs"]), wanted, name)
"""


@pytest.fixture(scope="module")
def wheel():
    (wheel,) = PORTABLE.glob("dist/*.whl")
    return wheel


class OldSystem:
    """A root with the sysroot's glibc, GCC 8's libraries and zlib, and no program at all."""

    def __init__(self, root):
        self.root = root
        libraries = root / "usr" / "lib64"
        libraries.mkdir(parents=True)
        for name in "libgcc_s.so.1", "libstdc++.so.6", "libz.so.1":
            shutil.copy(PORTABLE / "oldest" / "lib" / name, libraries)
        (root / "tmp").mkdir()

    def launcher(self, path, program, *, reads, writes=None):
        """Writes a script that becomes `program` in the root, where it can read some of this
        machine's folders, and can write nowhere but in `writes`."""
        glibc = PORTABLE / "conda" / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
        mounts = [(glibc, "/lib64", "bind,ro"), ("/proc", "/proc", "rbind")]
        mounts += [(name, name, "bind") for name in ("/dev/null", "/dev/urandom")]
        mounts += [(folder, folder, "bind,ro") for folder in reads]
        mounts += [(writes, writes, "bind")] if writes else []
        steps = [["mount", "-o", "bind,ro", self.root, self.root]]
        for source, name, options in mounts:
            target = self.root / Path(name).relative_to("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.mkdir(exist_ok=True) if Path(source).is_dir() else target.touch()
            steps.append(["mount", "-o", options, source, target])
        settings = ["HOME=/tmp", f"PYTHONPATH={TESTS}", f"TMPDIR={writes or '/tmp'}"]
        steps.append(["exec", "env", "-i", *settings, "unshare", "--root", self.root, program])
        inside = " && ".join(shlex.join(map(str, step)) for step in steps) + ' "$@"'
        unshare = shlex.join(["unshare", "--map-root-user", "--mount", "sh", "-c", inside, "sh"])
        path.write_text(f'#!/bin/sh\nexec {unshare} "$@"\n')
        path.chmod(0o755)
        return path


@pytest.fixture(scope="module", params=["3.10", "3.11", "3.14"])
def installed(request, wheel, recording, tmp_path_factory):
    """Gives a script that runs one of the installed programs, on the old system, read-only."""
    version = request.param
    folder, scripts = tmp_path_factory.mktemp("environment"), tmp_path_factory.mktemp("scripts")
    system = OldSystem(tmp_path_factory.mktemp("root"))
    python = PORTABLE / f"python{version}"
    run(python / "bin" / "python", "-m", "venv", "--system-site-packages", "--without-pip", folder)
    # There, pip refuses a wheel that asks for a later glibc or Python.
    installer = system.launcher(
        scripts / "installer",
        folder / "bin" / "python",
        reads=[python, wheel.parent],
        writes=folder,
    )
    run(installer, "-m", "pip", "install", "--no-index", wheel)
    reads = [python, folder, recording, ROOT / "examples", TESTS]
    return lambda name: system.launcher(scripts / name, folder / "bin" / name, reads=reads)


def test_it_runs_a_model_and_tokenizers_on_the_oldest_system(installed, wheel, spiral, recording):
    script = f"""
import errno, json, os, sys
recording = sys.argv[1]
{CHECK_RECORDING}
for folder in "/", "/tmp", sys.prefix, recording, sys.argv[2]:
    assert os.statvfs(folder).f_flag & os.ST_RDONLY, folder
assert ("abi3" in headrace._native.__file__) == (sys.version_info >= (3, 12))
outputs = headrace.load(sys.argv[2])(points=json.loads(sys.argv[3]))
print(os.confstr("CS_GNU_LIBC_VERSION"))
print(json.dumps({{name: value.tolist() for name, value in outputs.items()}}))
"""
    arguments = [recording, spiral.model, spiral.points.tolist()]
    glibc, outputs = run(installed("python"), "-c", script, *arguments).stdout.splitlines()
    assert glibc == "glibc 2.28"
    assert wheel.name.endswith("-cp310-abi3-manylinux_2_28_x86_64.whl")
    spiral.check(json.loads(outputs))


def test_it_serves_on_the_oldest_system(installed, spiral):
    with Server(spiral.model, command=installed("headrace")) as server:
        reply = server.post("/v1/models/default:predict", spiral.inputs.read_text())
        status = server.connected().unary_unary("/grpc.health.v1.Health/Check")(b"")
    spiral.check({"probabilities": reply["outputs"]})
    assert status == b"\x08\x01"  # SERVING


@pytest.fixture(scope="module")
def unpacked(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run(
        sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", folder, wheel
    )
    return folder


def test_its_libraries_share_no_symbol_with_others(unpacked):
    ours = [*unpacked.glob("headrace/*.so"), *unpacked.glob("headrace/lib/*.so*")]
    for library in [*ours, *unpacked.glob("headrace.libs/*.so*")]:
        listing = run("nm", "--dynamic", "--defined-only", library).stdout
        for name in re.findall(r"^\w+ [^A] ([^@\s]+)", listing, re.MULTILINE):
            allowed = r".*\.headrace|hr_.*|PyInit__native|_(init|fini|end|edata|_bss_start)"
            assert re.fullmatch(allowed, name), (library, name)


@pytest.mark.parametrize("imports", ["headrace, tensorflow", "tensorflow, headrace"])
def test_its_tokenizers_share_a_process_with_tensorflow(imports, unpacked, recording):
    """Each has its own libstdc++, protobuf, Abseil, RE2 and ICU, and here all of TensorFlow's
    symbols come first."""
    script = f"""
import ctypes, sys
ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)
sys.path[:0] = sys.argv[1:3]
recording = sys.argv[3]
import {imports}
assert headrace.__file__.startswith(sys.argv[1])
{CHECK_RECORDING}
try:
    headrace.load(recording)
except headrace.ModelError:
    print(tensorflow.strings.regex_replace("aba", "b+", "c").numpy().decode())
"""
    assert run(sys.executable, "-c", script, unpacked, TESTS, recording).stdout == "aca\n"


@pytest.mark.parametrize("file", sorted(path.name for path in TESTS.glob("test_serve_*.py")))
def test_its_server_passes_the_servers_tests(file, unpacked, tmp_path):
    """Its gRPC, protobuf and Boost are much later than those of the usual build."""
    command = {"HEADRACE_SERVER_COMMAND": str(unpacked / "headrace" / "bin" / "headrace")}
    flags = ["-q", "-m", "not sweep", "--basetemp", tmp_path / "tests"]
    run(sys.executable, "-m", "pytest", *flags, TESTS / file, env=os.environ | command)


def test_it_runs_under_the_systems_mpi(unpacked, spiral):
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", 2]
    command = [unpacked / "headrace" / "bin" / "headrace", "run", spiral.model]
    sharding = ["--mesh", "model=2", "--layout", "hidden1/kernel=unsharded,model"]
    output = unpacked / "outputs.json"
    run(*launcher, *command, "--inputs", spiral.inputs, *sharding, "--output", output)
    spiral.check(json.loads(output.read_text())["outputs"])
