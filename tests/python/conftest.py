"""Fixtures that the tests share."""

import json
import os
import signal
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest

from companions import RECORDING

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

ROOT = Path(__file__).resolve().parents[2]


def sampled(cases, one_in):
    """Parameters of which `make test` takes a few, and `make test-all` the rest."""
    return [
        pytest.param(case, marks=[pytest.mark.sweep] * (index % one_in > 0))
        for index, case in enumerate(cases)
    ]


@pytest.fixture(scope="session", autouse=True)
def private_compile_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEADRACE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job ignores Ctrl-C, and so would the programs that the tests start."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def build_dir():
    return Path(os.environ.get("HEADRACE_BUILD_DIR", ROOT / "build"))


@pytest.fixture(scope="session")
def command(build_dir):
    """Runs `headrace` and checks its exit status. Every failure must say why."""

    def run(*arguments, status=0):
        words = [build_dir / "bin" / "headrace", *map(str, arguments)]
        done = subprocess.run(words, capture_output=True, encoding="utf-8")
        assert done.returncode == status, done.stderr
        assert status == 0 or done.stderr.startswith("error: "), done.stderr
        return done

    return run


class Spiral:
    """The example model, with inputs and TensorFlow's answer to them."""

    folder = ROOT / "examples" / "spiral"
    model = folder / "model"
    inputs = folder / "inputs.json"
    expected = folder / "expected.json"

    def __init__(self):
        self.points = np.float32(json.loads(self.inputs.read_text())["inputs"]["points"])
        answer = json.loads(self.expected.read_text())
        self.probabilities = np.float32(answer["outputs"]["probabilities"])

    def check(self, outputs, rows=slice(None)):
        assert list(outputs) == ["probabilities"]
        got = np.float32(outputs["probabilities"])
        np.testing.assert_allclose(got, self.probabilities[rows], rtol=1e-4, strict=True)


@pytest.fixture(scope="session")
def spiral():
    return Spiral()


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """The tokenizers and forests that `companions` has recorded, with their answers."""
    folder = tmp_path_factory.mktemp("recording")
    with tarfile.open(RECORDING) as archive:
        archive.extractall(folder, filter="data")
    return folder


class TextGraphs:
    """Writes GraphDefs as text, which needs no TensorFlow."""

    def __init__(self, folder):
        self.folder = folder

    @staticmethod
    def type_attr(key, dtype):
        odd_names = {"float16": "half", "float32": "float", "float64": "double"}
        name = odd_names.get(dtype, dtype).upper()
        return f'attr {{ key: "{key}" value {{ type: DT_{name} }} }}'

    def placeholder(self, name, dtype="float32", shape=None):
        sizes = " ".join(f"dim {{ size: {size} }}" for size in shape or ())
        sizes = "unknown_rank: true" if shape is None else sizes
        shape_attr = f'attr {{ key: "shape" value {{ shape {{ {sizes} }} }} }}'
        return self.node(name, "Placeholder", [], self.type_attr("dtype", dtype), shape_attr)

    @staticmethod
    def node(name, op, inputs, *attrs):
        fields = [f'name: "{name}"', f'op: "{op}"', *(f'input: "{i}"' for i in inputs), *attrs]
        return f"node {{ {' '.join(fields)} }}"

    def write(self, *nodes):
        path = self.folder / f"graph{len(list(self.folder.glob('*.pbtxt')))}.pbtxt"
        path.write_text("\n".join([*nodes, "versions { producer: 1000 }"]) + "\n")
        return path

    def echo(self, dtypes, shape=None):
        """For each name and type, an input NAME that comes back as NAME_out:0."""
        nodes = []
        for name, dtype in dtypes.items():
            nodes.append(self.placeholder(name, dtype, shape))
            nodes.append(self.node(f"{name}_out", "Identity", [name], self.type_attr("T", dtype)))
        return self.write(*nodes)

    def unsupported(self):
        """Has two ops that no one supports, on the way from the input x."""
        return self.write(
            self.placeholder("x", shape=[2]),
            self.node("first", "NoSuchOp", ["x"]),
            self.node("second", "AnotherOp", ["first"]),
            self.node("third", "NoSuchOp", ["second"]),
        )

    def gather(self):
        """Gives rows:0, the entries of the float32 vector `table` at the int32 `indices`."""
        zero = (
            'attr { key: "value" value { tensor { dtype: DT_INT32 tensor_shape {} int_val: 0 } } }'
        )
        types = {"Tparams": "float32", "Tindices": "int32", "Taxis": "int32"}
        attrs = [self.type_attr(key, dtype) for key, dtype in types.items()]
        return self.write(
            self.placeholder("table", shape=[-1]),
            self.placeholder("indices", "int32", [-1]),
            self.node("axis", "Const", [], self.type_attr("dtype", "int32"), zero),
            self.node("rows", "GatherV2", ["table", "indices", "axis"], *attrs),
        )


@pytest.fixture
def graphs(tmp_path):
    return TextGraphs(tmp_path)


@pytest.fixture(scope="session")
def two_signatures(tmp_path_factory):
    """A SavedModel with no default signature: `double` of x, and `add` of x and y."""
    import tensorflow as tf

    def signature(function, *names):
        specs = [tf.TensorSpec([None], tf.float32, name) for name in names]
        return tf.function(function, autograph=False).get_concrete_function(*specs)

    path = tmp_path_factory.mktemp("two_signatures")
    signatures = {
        "double": signature(lambda x: {"result": x * 2}, "x"),
        "add": signature(lambda x, y: {"result": x + y}, "x", "y"),
    }
    tf.saved_model.save(tf.Module(), str(path), signatures)
    return path


@pytest.fixture(scope="session")
def stressed(tmp_path_factory):
    import stressed_model

    return stressed_model.save(tmp_path_factory.mktemp("stressed"))


@pytest.fixture(scope="session")
def server():
    import served_models

    with served_models.serve_all() as running:
        yield running
