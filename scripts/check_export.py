"""Exports each case's model, and checks the export in stock TensorFlow and then in Headrace.

A case is a folder with a model, `inputs.npz`, `expected.npz` and `case.json`, which names the
model, its `signature` or `fetch` list, the number of `calls`, the tolerances and any `mesh` and
`layouts`. A case that also has `inputs-1.npz` and so on is exported once, with unknown sizes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow as tf

MOST_DEVICES = 8
Arrays = dict[str, npt.NDArray[Any]]


class Case:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.about = json.loads((folder / "case.json").read_text())
        self.model = folder / self.about["model"]
        self.calls: int = self.about.get("calls", 1)
        self.signature: str = self.about.get("signature", "serving_default")
        self.endings = sorted(
            file.stem.removeprefix("inputs") for file in folder.glob("inputs*.npz")
        )
        self.fetch_flags = [f"--fetch={tensor}" for tensor in self.about.get("fetch", [])]

    def export_flags(self) -> list[str]:
        flags = self.fetch_flags or [f"--signature={self.signature}"]
        if len(self.endings) == 1:
            flags = [*flags, f"--inputs={self.folder / 'inputs.npz'}"]
        if "layouts" in self.about:
            layouts = [f"--layout={name}={axes}" for name, axes in self.about["layouts"].items()]
            flags = [*flags, f"--mesh={self.about['mesh']}", *layouts]
        return flags

    def arrays(self, stem: str) -> Arrays:
        with np.load(self.folder / f"{stem}.npz") as file:
            return dict(file)

    def compare(self, outputs: Arrays, ending: str, engine: str) -> None:
        for name, wanted in self.arrays(f"expected{ending}").items():
            got, label = np.asarray(outputs[name]), f"{name} in {engine}"
            if wanted.dtype.kind == "S":
                np.testing.assert_array_equal(got.astype("S"), wanted, label)
            elif wanted.dtype.kind in "fc":
                largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
                floor = self.about.get("atol", 0) + self.about.get("scaled_tolerance", 0) * largest
                rtol = self.about.get("rtol", 0)
                np.testing.assert_allclose(got, wanted, rtol, floor, err_msg=label, strict=True)
            else:
                np.testing.assert_array_equal(got, wanted, label, strict=True)


def headrace(*arguments: object) -> None:
    command = [os.environ.get("HEADRACE", "headrace"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError(f"{command[1]} ended with {done.returncode}: {done.stderr}")


def load_saved_model(case: Case, path: Path) -> Callable[[Arrays], Arrays]:
    model = tf.saved_model.load(str(path))

    def call(inputs: Arrays) -> Arrays:
        tensors = {name: tf.constant(value) for name, value in inputs.items()}
        outputs = model.signatures[case.signature](**tensors)
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    return call


def load_graph_def(case: Case, path: Path) -> Callable[[Arrays], Arrays]:
    with tf.Graph().as_default():
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
        session = tf.compat.v1.Session()
    session.run("init")
    fetches = {tensor: tensor for tensor in case.about["fetch"]}
    return lambda inputs: dict(session.run(fetches, {f"{k}:0": v for k, v in inputs.items()}))


def check(case: Case, scratch: Path) -> None:
    """A model keeps its format."""
    exported, answers = scratch / "exported", scratch / "answers.npz"
    form = "graphdef" if case.fetch_flags else "savedmodel"
    headrace("export", case.model, *case.export_flags(), "--to", form, "--output", exported)
    load = load_graph_def if case.fetch_flags else load_saved_model
    flags = [*case.fetch_flags, "--init=init"] if case.fetch_flags else []
    for ending in case.endings:
        inputs = {k.removesuffix(":0"): v for k, v in case.arrays(f"inputs{ending}").items()}
        call = load(case, exported)
        outputs = [call(inputs) for _ in range(case.calls)][-1]
        case.compare(outputs, ending, "TensorFlow")

        given = f"--inputs={case.folder / f'inputs{ending}.npz'}"
        headrace("run", exported, *flags, given, "--calls", case.calls, "--output", answers)
        with np.load(answers) as file:
            case.compare(dict(file), ending, "Headrace")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="cases, or folders of them")
    parser.add_argument("--only", help="comma-separated names of cases or of their groups")
    parser.add_argument("--skip", default="", help="the same, to leave out")
    options = parser.parse_args()

    (cpu,) = tf.config.list_physical_devices("CPU")
    devices = [tf.config.LogicalDeviceConfiguration()] * MOST_DEVICES
    tf.config.set_logical_device_configuration(cpu, devices)

    passed = failed = 0
    for folder in options.folders:
        for file in sorted([*folder.glob("case.json"), *folder.glob("*/case.json")]):
            case = Case(file.parent)
            names = {case.folder.name, case.about.get("group")}
            is_chosen = not options.only or names & set(options.only.split(","))
            # A case that must fail has no answer to compare.
            if (
                not is_chosen
                or names & set(options.skip.split(","))
                or "error_mentions" in case.about
            ):
                continue
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    check(case, Path(scratch))
                passed += 1
            except Exception as error:
                failed += 1
                print(f"FAIL {case.folder.name}: {' '.join(str(error).split())[:700]}", flush=True)
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0 or passed == 0)


if __name__ == "__main__":
    sys.exit(main())
