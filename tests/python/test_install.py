"""The installed C and C++ package, from projects outside the checkout."""

import os
import re
import shutil

import keras
import pytest
import tensorflow as tf

from conftest import ROOT
from programs import assert_classifies, run


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    """Moved after it is installed, and to a path with a space."""
    folder = tmp_path_factory.mktemp("package")
    run("cmake", "--install", build_dir, "--prefix", folder / "first", "--strip")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "examples")


def test_a_cmake_project_compiles_a_model_as_it_builds(prefix, examples, spiral, tmp_path):
    build = tmp_path / "build"
    run("cmake", "-S", examples / "embedded", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert "spiral.hrx" in run("cmake", "--build", build).stdout
    assert_classifies(run(build / "classify", build / "spiral.hrx").stdout, spiral)
    assert re.findall(r"libheadrace\S* =>", run("ldd", build / "classify").stdout) == [
        "libheadrace-runtime.so.0 =>"
    ]

    assert "spiral.hrx" not in run("cmake", "--build", build).stdout
    (examples / "spiral" / "model" / "variables" / "variables.index").touch()
    assert "spiral.hrx" in run("cmake", "--build", build).stdout


def test_pkg_config_gives_the_flags(prefix, spiral, tmp_path):
    script = 'eval c++ -std=c++20 "$0" $(pkg-config --cflags --libs headrace) -o classify'
    paths = {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    options = {"cwd": tmp_path, "env": os.environ | paths}
    run("sh", "-fc", script, ROOT / "examples" / "classify.cpp", **options)
    assert_classifies(run("./classify", spiral.model, **options).stdout, spiral)


def test_the_runtime_is_small_and_links_what_the_manual_says(prefix):
    library = prefix / "lib" / "libheadrace-runtime.so"
    assert library.stat().st_size < 3_000_000
    needed = re.findall(r"NEEDED.*\[(lib.*?)\.so", run("readelf", "--dynamic", library).stdout)
    manual = (ROOT / "docs" / "embedding.md").read_text()
    (row,) = re.findall(r"^\| `libheadrace-runtime.so` \|.*", manual, re.MULTILINE)
    assert set(needed) == set(re.findall(r"`(lib[\w+]+)`", row))


def image_network():
    image = keras.Input((32, 32, 16))
    x = keras.layers.Conv2D(32, 3, padding="same", activation="relu")(image)
    x = keras.layers.GlobalAveragePooling2D()(keras.layers.DepthwiseConv2D(3)(x))
    return keras.Model(image, keras.layers.Dense(10, activation="softmax")(x))


def recurrent_network():
    steps = keras.Input((12, 16))
    return keras.Model(steps, keras.layers.LSTM(32, return_sequences=True)(steps))


@pytest.mark.parametrize("network", [image_network, recurrent_network])
def test_a_warm_call_allocates_nothing(network, build_dir, command, tmp_path):
    model = network()
    signature = tf.function(model).get_concrete_function(tf.TensorSpec(model.input_shape))
    root = tf.Module()
    root.weights = [weight.value for weight in model.weights]
    tf.saved_model.save(root, str(tmp_path / "model"), signature)
    command("compile", tmp_path / "model", "--output", tmp_path / "model.hrx")
    printed = run(build_dir / "bin" / "count-allocations", tmp_path / "model.hrx").stdout
    cold, warm = map(int, printed.split())
    assert cold > 0 and warm == 0
