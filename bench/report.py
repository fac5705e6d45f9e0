"""Writes what race.py, int8.py and peak.py saved into the README and the performance page.

Each block replaces what lies between the lines `<!-- NAME -->` and `<!-- /NAME -->`.
"""

import argparse
import dataclasses
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import chart
from engines import ENGINES
from results import (
    SHARES_COLUMNS,
    Heat,
    Race,
    Rooflines,
    count_threads,
    heat_columns,
    mean_ratio,
    verdict,
)
from timing import format_heading, format_row

CHART = "docs/race.svg"
# The groups that have a table and a mean of their own.
APART = {
    "pretrained": "Pretrained models",
    "deployed": "Other kinds of model",
    "batch": "Larger batches",
}


def table(race: Race, heats: Sequence[Heat]) -> str:
    rows = [format_row(*heat.cells(race.versions)) for heat in heats]
    return "\n".join([format_heading(*heat_columns(race.versions)), *rows, "", verdict(heats)])


def conditions(race: Race) -> str:
    peers = [f"{ENGINES[name].title} {it}" for name, it in race.versions.items() if it]
    code = "" if race.cpu == "native" else f" Headrace's code is for `{race.cpu}`."
    return f"The CPU is {race.machine}.{code}\nThe peers are {', '.join(peers)}."


def sections(race: Race) -> dict[str, list[Heat]]:
    """The heats of each table, by its title. The zoo comes first."""
    found: dict[str, list[Heat]] = {}
    for heat in sorted(race.heats, key=lambda heat: (heat.sizes != "exact", heat.group in APART)):
        what = APART.get(heat.group, "Models and kernels")
        if heat.sizes == "unknown":
            what = "Code for unknown sizes"
        found.setdefault(f"{what}, on {count_threads(heat.threads)}", []).append(heat)
    return found


def featured_sections(race: Race) -> dict[str, list[Heat]]:
    """What the README shows: single examples of exact sizes, on the first heat's threads."""
    first = race.heats[0]
    heats = [it for it in race.heats if (it.threads, it.sizes) == (first.threads, "exact")]
    race = dataclasses.replace(race, heats=[it for it in heats if it.group != "batch"])
    return {f"float32: {title.split(',')[0].lower()}": it for title, it in sections(race).items()}


def headline(race: Race, featured: dict[str, list[Heat]]) -> str:
    def row(title: str, heats: list[Heat]) -> str:
        ratios = mean_ratio(heats), min(heat.ratio() for heat in heats)
        return format_row(title, len(heats), *(f"{it:.2f}" if it else "-" for it in ratios))

    picture = f"![Each peer's time as a multiple of Headrace's]({CHART})"
    heading = format_heading(
        "The best peer's time over Headrace's", "Cases", "Geometric mean", "Lowest"
    )
    rows = [row(title, heats) for title, heats in featured.items()]
    return "\n".join([picture, "", conditions(race), "", heading, *rows])


def race_tables(race: Race, old: str) -> str:
    """Tables that this race has no heats for stay as they are in `old`."""
    tables = dict(re.findall(r"### (.*?)\n\n(.*?)\s*(?=### |\Z)", old, re.DOTALL))
    for title, heats in sections(race).items():
        tables[title] = f"{conditions(race)}\n\n{table(race, heats)}"
    return "\n\n".join(f"### {title}\n\n{text}" for title, text in tables.items())


def roofline_table(rooflines: Rooflines) -> str:
    rows = [format_row(*shares.cells()) for shares in rooflines.cases]
    heading = format_heading(*SHARES_COLUMNS)
    return "\n".join([rooflines.peaks(), "", heading, *rows, "", rooflines.verdict()])


def filled(page: Path, blocks: dict[str, Callable[[str], str]]) -> str:
    """Each block is made from its old text."""
    text = page.read_text()
    for name, rewrite in blocks.items():
        opening, closing = f"<!-- {name} -->\n", f"<!-- /{name} -->"
        old = re.search(f"{opening}(.*?){closing}", text, re.DOTALL)
        if not old:
            sys.exit(f"{page} needs a line {opening.strip()}, and after it a line {closing}")
        text = f"{text[: old.start(1)]}{rewrite(old[1].rstrip())}\n{text[old.end(1) :]}"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("race", type=Path, help="from race.py --output")
    parser.add_argument("peaks", type=Path, nargs="*", help="from peak.py --output")
    parser.add_argument(
        "--also", type=Path, nargs="+", default=[], help="more races, of other cases"
    )
    parser.add_argument("--int8", type=Path, help="from int8.py --race")
    parser.add_argument("--root", type=Path, default=Path(__file__).parents[1], help="the checkout")
    options = parser.parse_args()
    race = Race.read(options.race)
    for path in options.also:
        other = Race.read(path)
        if dataclasses.replace(other, heats=race.heats) != race:
            sys.exit(f"{path} was not run under the conditions of {options.race}")
        race.heats += other.heats
    if race.measure != "ms":
        sys.exit(f"{options.race} has {race.measure}, not the times of warm calls")

    rooflines = "\n\n".join(roofline_table(Rooflines.read(path)) for path in options.peaks)
    featured = featured_sections(race)
    if options.int8:
        int8 = Race.read(options.int8)
        if int8.machine != race.machine:
            sys.exit(f"{options.int8} is not from the CPU of {options.race}")
        featured["int8"] = int8.heats
    pages: dict[str, dict[str, Callable[[str], str]]] = {
        "README.md": {"headline": lambda _: headline(race, featured)},
        "docs/performance.md": {
            "race": lambda old: race_tables(race, old),
            "rooflines": lambda old: rooflines or old,
        },
    }
    files = {name: filled(options.root / name, blocks) for name, blocks in pages.items()}
    threads = count_threads(race.heats[0].threads)
    files[CHART] = chart.draw(f"On {threads} of {race.machine}", featured)
    for name, text in files.items():
        (options.root / name).write_text(text)
        print(f"wrote {name}")


if __name__ == "__main__":
    main()
