"""What the race and the profiles found, as the scripts save and print it."""

import dataclasses
import json
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from engines import ENGINES


@dataclass
class Heat:
    """One case on one number of threads. An engine has a figure and a setting, or an error."""

    case: str
    group: str
    threads: int
    figures: dict[str, float] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    rounds: dict[str, list[float]] = field(default_factory=dict)  # What each figure is made of.
    sizes: str = "exact"

    def best_peer(self) -> str | None:
        peers = [engine for engine in self.figures if engine != "headrace"]
        return min(peers, key=self.figures.__getitem__, default=None)

    def ratio(self) -> float:
        """The best peer's figure over Headrace's, or 0 if either is missing."""
        peer = self.best_peer()
        if peer is None or "headrace" not in self.figures:
            return 0.0
        return self.figures[peer] / self.figures["headrace"]

    def cells(self, engines: Iterable[str]) -> list[str]:
        """A row under `heat_columns`, with the best figure in bold."""

        def cell(engine: str) -> str:
            if (figure := self.figures.get(engine)) is None:
                return "-"
            text = format_figure(figure)
            return f"**{text}**" if figure == min(self.figures.values()) else text

        ratio = f"{self.ratio():.2f}" if self.ratio() else "-"
        return [f"`{self.case}`", *map(cell, engines), ratio]


def format_figure(figure: float) -> str:
    return f"{figure:.0f}" if figure >= 99.95 else f"{figure:#.3g}"


def heat_columns(engines: Iterable[str]) -> list[str]:
    return ["Case", *(ENGINES[engine].title for engine in engines), "Best peer / Headrace"]


def mean_ratio(heats: Sequence[Heat]) -> float:
    """The geometric mean, which is 0 if a ratio is missing."""
    ratios = [heat.ratio() for heat in heats]
    return statistics.geometric_mean(ratios) if all(ratios) else 0.0


def verdict(heats: Sequence[Heat]) -> str:
    if missing := [f"`{heat.case}`" for heat in heats if not heat.ratio()]:
        return f"There is no ratio for {', '.join(missing)}, and so no mean."
    lowest = min(heat.ratio() for heat in heats)
    return f"The geometric mean is {mean_ratio(heats):.2f}, and the lowest {lowest:.2f}."


@dataclass
class Race:
    machine: str
    cpu: str  # What Headrace compiled for.
    measure: str
    versions: dict[str, str | None]  # Of each engine that was raced.
    heats: list[Heat]

    @staticmethod
    def read(path: Path) -> "Race":
        saved = json.loads(path.read_text())
        return Race(**saved | {"heats": [Heat(**heat) for heat in saved["heats"]]})


@dataclass
class Shares:
    """How near one case's kernels come to the peaks. A share is None if it has no such kernels."""

    case: str
    products: float | None
    memory: float | None
    memory_time: float  # The part of the call that the memory-bound kernels take.

    def cells(self) -> list[str]:
        shares = (self.products, self.memory, self.memory_time)
        return [f"`{self.case}`", *("-" if share is None else f"{share:.0%}" for share in shares)]


SHARES_COLUMNS = [
    "Case",
    "Products, of the FMA peak",
    "Memory-bound kernels, of the bandwidth",
    "Their part of the time",
]


@dataclass
class Rooflines:
    machine: str
    isa: str
    threads: int
    flops: float
    read_from_memory: float  # Bytes a second, for `working_set`.
    working_set: int
    cases: list[Shares]

    @staticmethod
    def read(path: Path) -> "Rooflines":
        saved = json.loads(path.read_text())
        return Rooflines(**saved | {"cases": [Shares(**shares) for shares in saved["cases"]]})

    def peaks(self) -> str:
        threads = count_threads(self.threads)
        return (
            f"On {threads} of {self.machine} with `{self.isa}`, "
            f"the FMA peak is {self.flops / 1e9:.0f} GFLOP/s, and "
            f"{self.working_set / 1e6:.0f} MB are read at {self.read_from_memory / 1e9:.1f} GB/s."
        )

    def means(self) -> dict[str, float]:
        """Over the cases that have such kernels."""
        shares = {
            "products": [it.products for it in self.cases if it.products is not None],
            "memory-bound kernels": [it.memory for it in self.cases if it.memory is not None],
        }
        return {kind: statistics.mean(known) for kind, known in shares.items() if known}

    def verdict(self) -> str:
        means = (f"{mean:.0%} for {kind}" for kind, mean in self.means().items())
        return f"The mean is {' and '.join(means)}."


def count_threads(threads: int) -> str:
    return {1: "one thread", 2: "two threads"}.get(threads, f"{threads} threads")


def save(results: Race | Rooflines, path: Path) -> None:
    path.write_text(json.dumps(dataclasses.asdict(results), indent=1) + "\n")
