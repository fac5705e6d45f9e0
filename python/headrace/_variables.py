"""A model's variables as a mapping."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy.typing as npt

from . import _native
from ._errors import unknown_name


class Variables(Mapping[str, npt.NDArray[Any]]):
    """Reading a variable gives a copy of its value. Assigning one takes what an input may be."""

    def __init__(self, loaded: _native.LoadedModel) -> None:
        self._loaded = loaded
        specs = loaded.variable_specs()
        self._places = {name: place for place, (name, _, _) in enumerate(specs)}
        self.checkpoint_keys: Mapping[str, str] = {name: key for name, key, _ in specs}
        #: Those that calls read anew each time. The others are folded into the code's constants.
        self.mutable = frozenset(name for name, _, is_mutable in specs if is_mutable)

    def _place(self, name: str) -> int:
        if name not in self._places:
            raise unknown_name("variable", name, self)
        return self._places[name]

    def __getitem__(self, name: str) -> npt.NDArray[Any]:
        return self._loaded.get_variable(self._place(name))

    def __setitem__(self, name: str, value: object) -> None:
        self._loaded.set_variable(self._place(name), value)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        return f"<headrace.Variables {[*self]}>"
