"""How every benchmark takes and prints its figures."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path


def median_seconds(run: Callable[[], object], seconds: float) -> float:
    """Calls `run` for about that long, at least five times. The first fifth only warms up."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(times) // 5 :])


def proc_field(file: str, key: str) -> str:
    lines = Path("/proc", file).read_text().splitlines()
    return next(line for line in lines if line.startswith(key)).split(":", 1)[1].strip()


def print_heading(title: str, *columns: str) -> None:
    """Starts a Markdown table whose first column has names and the rest figures."""
    vectors = "AVX-512" if "avx512f" in proc_field("cpuinfo", "flags").split() else "AVX2"
    print(f"\n{title}, on {proc_field('cpuinfo', 'model name')} ({vectors})\n")
    print_row(*columns)
    print_row("---", *["---:"] * (len(columns) - 1))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
