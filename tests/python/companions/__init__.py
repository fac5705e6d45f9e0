"""Models from TensorFlow's companion libraries, tensorflow_text and YDF.

Those need an older TensorFlow, so `make companions` gives them an environment of their own. In it,
`python -m companions compare` checks Headrace against them, and `python -m companions record`
writes RECORDING: small models and their answers, which tests and fuzzers use without the libraries.
"""

import json
from pathlib import Path

import numpy as np

RECORDING = Path(__file__).with_name("recording.tar.xz")
OPS = Path(__file__).with_name("ops.txt").read_text().split()


def assert_same(got, wanted, what):
    assert got.keys() == wanted.keys(), what
    for name, value in wanted.items():
        if value.dtype == np.float32:
            check = np.testing.assert_allclose
            check(got[name], value, rtol=1e-5, atol=1e-6, strict=True, err_msg=f"{what}: {name}")
        else:
            np.testing.assert_array_equal(got[name], value, f"{what}: {name}", strict=True)


def write_calls(path, calls):
    """`calls` has the inputs and the outputs of each signature. Latin-1 can spell any bytes."""

    def plain(it):
        if isinstance(it, bytes):
            return it.decode("latin-1")
        return {"dtype": it.dtype.name, "shape": it.shape, "values": it.ravel().tolist()}

    path.write_text(json.dumps(calls, default=plain))


def read_calls(path):
    def restore(it):
        if it.keys() != {"dtype", "shape", "values"}:
            return it
        values = [x.encode("latin-1") if isinstance(x, str) else x for x in it["values"]]
        return np.array(values, it["dtype"]).reshape(it["shape"])

    return json.loads(path.read_text(), object_hook=restore)
