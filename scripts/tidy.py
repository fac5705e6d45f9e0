"""Runs clang-tidy on source files, except those that passed before and have not changed.

A file has changed if its content, its flags, a header that it includes, or clang-tidy's version or
configuration has. The headers are those that Ninja recorded, so the build must be up to date.

Most of clang-tidy's time on a file goes to MLIR's headers, so files that have the same flags and
define different names are checked together, as one translation unit.
"""

import argparse
import functools
import hashlib
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
CONFIGURATION = ROOT / ".clang-tidy"
MOST_FILES_TOGETHER = 48
FLAGS_OUTSIDE_THE_BUILD = ["-std=c++20", f"-I{ROOT}"]


@functools.cache
def content_hash(folder: Path, name: str) -> str:
    path = folder / name
    return hashlib.sha256(path.read_bytes() if path.exists() else b"").hexdigest()


def files_by_object(build: Path) -> dict[str, list[str]]:
    """What the compiler read for each object file."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    records = (record.splitlines() for record in listing.split("\n\n") if record.strip())
    return {head.split(": #deps")[0]: [*map(str.strip, files)] for head, *files in records}


def sources_of(unit: Path) -> list[Path]:
    """The files that CMake compiles together as `unit`, or else that file itself."""
    if unit.parent.name != "Unity":
        return [unit.resolve()]
    return [Path(name).resolve() for name in re.findall(r'#include "(.*)"', unit.read_text())]


def names_in(source: Path) -> set[str]:
    """What the file defines outside classes and functions."""
    text = source.read_text()
    lines = re.findall(r"^(?!namespace|template|using|TEST)[A-Za-z\[].*", text, re.MULTILINE)
    # Only a line's first name counts, and not if it is a member's, as in `Class::method(`.
    firsts = (re.search(r"([\w:]+)(?: final)?(?:\(| =| \{| :)", line) for line in lines)
    return {first[1] for first in firsts if first and "::" not in first[1]} - {"enum", "uint8_t"}


class Tidy:
    def __init__(self, build: Path) -> None:
        self.build = build
        self.passes = build / "tidy-passes"
        self.passes.mkdir(exist_ok=True)
        self.files_by_object = files_by_object(build)
        self.version = subprocess.check_output([CLANG_TIDY, "--version"], text=True)
        database = json.loads((build / "compile_commands.json").read_text())
        self.flags_of = functools.cache(self.read_flags_of)
        self.commands = {
            source: entry["command"]
            for entry in database
            for source in sources_of(Path(entry["file"]))
        }

    def record_of_pass(self, source: Path) -> Path:
        words = shlex.split(self.commands.get(source, ""))
        # A file that has not been built, such as a fuzzer's, has no record of its headers.
        names = self.files_by_object.get(words[words.index("-o") + 1], []) if words else []
        files = [str(CONFIGURATION), str(source), *names]
        parts = [self.version, *words, *(content_hash(self.build, name) for name in files)]
        return self.passes / hashlib.sha256("\0".join(parts).encode()).hexdigest()

    def read_flags_of(self, source: Path) -> tuple[str, ...]:
        if source not in self.commands:
            return tuple(FLAGS_OUTSIDE_THE_BUILD)
        words = shlex.split(self.commands[source])
        return tuple(words[1 : words.index("-o")])

    def batches(self, sources: list[Path]) -> list[list[Path]]:
        batches: list[tuple[list[Path], set[str]]] = []
        for source in sources:
            names = names_in(source)
            for files, taken in batches:
                fits = len(files) < MOST_FILES_TOGETHER and not names & taken
                if (
                    fits
                    and source.suffix == ".cpp"
                    and self.flags_of(files[0]) == self.flags_of(source)
                ):
                    files.append(source)
                    taken |= names
                    break
            else:
                batches.append(([source], names))
        return [files for files, _ in batches]

    def run(self, files: list[Path]) -> subprocess.CompletedProcess[str]:
        with tempfile.NamedTemporaryFile("w", suffix=files[0].suffix) as unit:
            unit.writelines(f'#include "{file}" // NOLINT\n' for file in files)
            unit.flush()
            options = ["--quiet", f"--config-file={CONFIGURATION}", "--header-filter=.*"]
            command = [CLANG_TIDY, *options, unit.name, "--", *self.flags_of(files[0])]
            return subprocess.run(command, cwd=self.build, capture_output=True, text=True)

    def check(self, files: list[Path]) -> int:
        """How many of the files are not known to be clean."""
        done = self.run(files)
        if done.returncode == 0:
            for file in files:
                self.record_of_pass(file).touch()
            return 0
        # Files that compile apart may still clash.
        if len(files) > 1 and "clang-diagnostic-error" in done.stdout:
            return self.check(files[::2]) + self.check(files[1::2])
        print(done.stdout or done.stderr, end="", flush=True)
        return len(files)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()

    tidy = Tidy(options.build.resolve())
    sources = [source.resolve() for source in options.sources]
    changed = [source for source in sources if not tidy.record_of_pass(source).exists()]
    with ThreadPoolExecutor(options.jobs) as pool:
        unclean = sum(pool.map(tidy.check, tidy.batches(changed)))
    print(f"clang-tidy: {len(sources) - unclean} of {len(sources)} files are clean")
    return 1 if unclean else 0


if __name__ == "__main__":
    sys.exit(main())
