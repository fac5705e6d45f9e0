"""The module that holds the host kernels which need large libraries."""

import os
import shutil
import subprocess

import numpy as np
import pytest
import tensorflow as tf

import headrace
from cases.image_files import WHOLE, bmp, gif, jpeg, png
from cases.signals import wav
from differential import Traced, compare


def run_without_extras(build_dir, folder, *arguments):
    """Runs the command on a copy of the library that has only the compiler beside it."""
    shutil.copy(build_dir / "lib" / "libheadrace.so.0", folder)
    if not (compiler := folder / "libheadrace-compiler.so").exists():
        compiler.symlink_to(build_dir / "lib" / compiler.name)
    words = [build_dir / "bin" / "headrace", "run", *arguments]
    environment = {**os.environ, "LD_LIBRARY_PATH": str(folder)}
    return subprocess.run(words, capture_output=True, text=True, env=environment)


def test_only_models_that_use_the_module_need_it(build_dir, spiral, tmp_path):
    done = run_without_extras(build_dir, tmp_path, spiral.model, "--inputs", spiral.inputs)
    assert done.returncode == 0, done.stderr

    matrix = np.eye(2, dtype="float32")
    np.save(tmp_path / "x.npy", matrix)
    graph = Traced(tf.linalg.inv, [matrix], tmp_path).path
    done = run_without_extras(build_dir, tmp_path, graph, "--input", f"x0={tmp_path}/x.npy")
    assert done.returncode > 0 and "needs libheadrace-extras.so" in done.stderr, done.stderr


@pytest.mark.parametrize("kind", ["jpeg", "png", "bmp", "gif", "wav"])
def test_a_damaged_file_is_decoded_or_refused(kind, tmp_path):
    def decode(x):
        if kind == "wav":
            return tf.audio.decode_wav(x).audio
        return tf.io.decode_image(x, expand_animations=False)

    file = {"jpeg": jpeg(), "png": png(), "bmp": bmp(), "gif": gif(WHOLE), "wav": wav(9, 2).item()}
    model = Traced(decode, [np.array(b"", object)], tmp_path).load()
    random, refused = np.random.default_rng(0), 0
    for place in range(min(len(file[kind]), 700)):
        damaged = bytearray(file[kind])
        damaged[place] ^= 1 << random.integers(8)
        for contents in (bytes(damaged), file[kind][:place]):
            try:
                model(x0=np.array(contents, object))
            except headrace.RunError:
                refused += 1
    assert refused > 40


def test_an_animation_has_an_axis_for_its_frames(tmp_path):
    compare(tf.io.decode_image, [np.array(gif(WHOLE), object)], tmp_path, modes=["exact"])
