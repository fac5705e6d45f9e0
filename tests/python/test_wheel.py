"""The wheels from `make wheel`, `make portable-wheel` and pip, each in its own environment."""

import faulthandler
import json
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from conftest import ROOT
from programs import assert_classifies, run
from servers import Server

# What the manylinux standard lets a wheel take from the system.
SYSTEM = r"(ld-linux.*|lib(c|m|z|dl|rt|pthread|resolv|gcc_s|stdc\+\+)|linux-vdso)\.so"


@pytest.fixture(
    scope="module", params=["dist", pytest.param("portable/dist", marks=pytest.mark.sweep)]
)
def environment(request, build_dir, tmp_path_factory):
    (wheel,) = build_dir.glob(f"{request.param}/*.whl")
    assert wheel.stat().st_size < 80_000_000
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    run(*pip, "install", "--no-deps", "--no-index", wheel)
    (packages,) = folder.glob("lib/*/site-packages")
    for part in Path(sysconfig.get_path("purelib")).glob("numpy*"):
        (packages / part.name).symlink_to(part)
    return folder


def python(environment, script, *arguments):
    """With no other program on the path, so no compiler and no linker."""
    words = [environment / "bin" / "python", "-c", script, *arguments]
    return run(*words, cwd=environment, env={"HEADRACE_CACHE_DIR": ""}).stdout


def test_it_needs_only_numpy(environment, spiral):
    script = """if True:
        import importlib.metadata, json, sys, headrace
        assert [need[:5] for need in importlib.metadata.requires("headrace")] == ["numpy"]
        outputs = headrace.load(sys.argv[1])(points=json.loads(sys.argv[2]))
        print(json.dumps({name: value.tolist() for name, value in outputs.items()}))"""
    spiral.check(json.loads(python(environment, script, spiral.model, spiral.points.tolist())))


def test_the_command_is_in_it(environment, spiral, graphs):
    command = environment / "bin" / "headrace"
    run(command, "verify", spiral.model, "--inputs", spiral.inputs, "--expected", spiral.expected)
    assert "nowhere" in run(command, "inspect", "nowhere", status=1).stderr

    # This op is in the module of extras.
    lower = graphs.write(graphs.placeholder("x", "string"), graphs.node("y", "StringLower", ["x"]))
    (environment / "x.json").write_text('{"inputs": {"x": ["LOUD"]}}')
    assert "loud" in run(command, "run", lower, "--inputs", environment / "x.json").stdout


def test_the_server_is_in_it(environment, spiral):
    with Server(spiral.model, command=environment / "bin" / "headrace") as server:
        reply = server.post("/v1/models/default:predict", spiral.inputs.read_text())
    spiral.check({"probabilities": reply["outputs"]})


def test_it_brings_its_libraries(environment):
    (package,) = environment.glob("lib/*/site-packages/headrace")
    binaries = [*package.glob("bin/*"), *package.glob("*.so"), *package.glob("lib/*.so*")]
    modules = {f"libheadrace-{name}.so" for name in ("compiler", "extras", "mpi", "text")}
    assert {"headrace-serve", *modules} < {binary.name for binary in binaries}
    for binary in binaries:
        if binary.name != "libheadrace-mpi.so":
            for line in run("ldd", binary).stdout.splitlines():
                assert str(environment) in line or re.search(SYSTEM, line), (binary, line)


@pytest.mark.parametrize("imports", ["headrace, tensorflow", "tensorflow, headrace"])
def test_it_shares_a_process_with_tensorflow(imports, environment, spiral):
    script = f"""if True:
        import sys
        sys.path.append(sys.argv[2])
        import {imports}
        assert headrace.__file__.startswith(sys.prefix)
        model = headrace.load(sys.argv[1])
        assert headrace.verify(model, points=[[0.11, 0.1]])["matches"]
        print(tensorflow.function(tensorflow.square, jit_compile=True)(3.0).numpy())"""
    assert python(environment, script, spiral.model, sysconfig.get_path("purelib")) == "9.0\n"


def test_cmake_finds_the_c_package_in_it(environment, spiral, tmp_path):
    prefix = python(environment, "import headrace; print(*headrace.__path__, end='')")
    source = spiral.folder.parent / "embedded"
    run("cmake", "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert_classifies(run(tmp_path / "classify", tmp_path / "spiral.hrx").stdout, spiral)


@pytest.mark.sweep
def test_pip_installs_it_from_a_git_url(spiral, tmp_path):
    """It is a whole build of the last commit. The compiler's cache knows files by their paths, so
    a clone of that commit is mounted over the checkout, and CMake is sent there."""
    faulthandler.cancel_dump_traceback_later()
    clone, folder = tmp_path / "clone", tmp_path / "environment"
    run("git", "clone", ROOT, clone)
    run(sys.executable, "-m", "venv", folder)
    (preset, *_) = json.loads((ROOT / "CMakePresets.json").read_text())["configurePresets"]
    cached = {key: value for key, value in preset["cacheVariables"].items() if "LAUNCHER" in key}
    mount = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount += ['mount --bind "$0" "$1" && shift && exec "$@"', clone, ROOT]
    places = [
        f"--config-settings=cmake.source-dir={ROOT}",
        f"--config-settings=build-dir={ROOT}/build",
    ]
    pip = [folder / "bin" / "pip", "install", *places, f"git+{clone.as_uri()}"]
    run(*mount, *pip, cwd=tmp_path, env=os.environ | cached)
    shutil.rmtree(clone)
    test_it_needs_only_numpy(folder, spiral)
    test_the_server_is_in_it(folder, spiral)
