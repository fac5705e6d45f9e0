"""Reads case folders and compares answers.

A case is a folder with `inputs.npz`, `expected.npz` (TensorFlow's answer) and `case.json`. That
gives its group, its tolerances, where its model is, and which call's answer is the expected one.
A case for int8.py also has samples, which are the inputs of several calls.
"""

import functools
import json
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


def plain(value: Any) -> Array:
    """Any engine's tensor as an array that a file can hold, which has bytes for text."""
    array = np.asarray(value)
    if array.dtype.kind not in "OU":
        return array
    texts = [it.encode() if isinstance(it, str) else it for it in array.flat]
    return np.array(texts, "S").reshape(array.shape)


class Case:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.name = self.folder.name
        self.about = json.loads((self.folder / "case.json").read_text())
        self.model: Path = (self.folder / self.about["model"]).resolve()
        self.group: str = self.about["group"]
        self.calls: int = self.about["calls"]

    @functools.cached_property
    def is_transformer(self) -> bool:
        """Whether it has attention's ops. The peers advise other settings for such a model."""
        graph = (self.model / "saved_model.pb").read_bytes()
        return b"Softmax" in graph and (b"BatchMatMul" in graph or b"Einsum" in graph)

    def arrays(self, which: str) -> dict[str, Array]:
        with np.load(self.folder / f"{which}.npz") as file:
            return dict(file)

    def has(self, which: str) -> bool:
        return (self.folder / f"{which}.npz").exists()

    def samples(self, which: str) -> list[dict[str, Array]]:
        stacks = self.arrays(which)
        calls = zip(*stacks.values(), strict=True)
        return [dict(zip(stacks, arrays, strict=True)) for arrays in calls]

    def save_samples(self, which: str, samples: Sequence[Mapping[str, Array]]) -> None:
        stacks: dict[str, Any] = {it: np.stack([one[it] for one in samples]) for it in samples[0]}
        partial = self.folder / f"{which}.partial.npz"
        np.savez(partial, **stacks)
        partial.replace(self.folder / f"{which}.npz")

    def difference(self, outputs: Mapping[str, Any], expected: Mapping[str, Any]) -> str | None:
        """What is wrong with these outputs, if anything."""
        for name, want in expected.items():
            if name not in outputs:
                return f"no output named {name!r}, got {sorted(outputs)}"
            if problem := self._array_difference(plain(outputs[name]), plain(want)):
                return f"{name}: {problem}"
        return None

    def _array_difference(self, got: Array, want: Array) -> str | None:
        is_text = got.dtype.kind == want.dtype.kind == "S"
        if got.shape != want.shape or (got.dtype != want.dtype and not is_text):
            return f"{got.dtype}{got.shape}, expected {want.dtype}{want.shape}"
        if is_text:
            wrong = got != want
        else:
            atol = self.about["scaled_tolerance"] * np.abs(want[np.isfinite(want)]).max(initial=0)
            wrong = ~np.isclose(got, want, self.about.get("rtol", 0), atol, equal_nan=True)
        if not wrong.any():
            return None
        at = tuple(int(i) for i in np.argwhere(wrong)[0])
        return f"{wrong.sum()} values differ, first at {at}: {got[at]}, expected {want[at]}"


def find(folder: Path, names: Collection[str]) -> list[Case]:
    """The cases in a folder that have these names or groups, in that order."""
    found = [Case(file.parent) for file in sorted(folder.glob("*/case.json"))]
    if unknown := set(names) - {name for case in found for name in (case.name, case.group)}:
        sys.exit(f"{folder} has no case or group named {', '.join(sorted(unknown))}")
    return [case for name in names for case in found if name in (case.name, case.group)]
