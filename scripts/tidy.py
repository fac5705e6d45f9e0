"""Runs clang-tidy on source files, except those that passed before and have not changed.

A file has changed if its content, its flags, a header that it includes, or clang-tidy's version or
configuration has. The headers are those that Ninja recorded, so the build must be up to date.
"""

import argparse
import functools
import hashlib
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
FLAGS_OUTSIDE_THE_BUILD = ["-std=c++20", "-march=native"]


@functools.cache
def content_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes() if path.exists() else b"").hexdigest()


def files_by_object(build: Path) -> dict[str, list[str]]:
    """What the compiler read for each object file."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    records = (record.splitlines() for record in listing.split("\n\n") if record.strip())
    return {head.split(": #deps")[0]: [*map(str.strip, files)] for head, *files in records}


class Tidy:
    def __init__(self, build: Path) -> None:
        self.build = build
        self.passes = build / "tidy-passes"
        self.passes.mkdir(exist_ok=True)
        self.files_by_object = files_by_object(build)
        self.version = subprocess.check_output([CLANG_TIDY, "--version"], text=True)
        database = json.loads((build / "compile_commands.json").read_text())
        self.commands = {Path(entry["file"]).resolve(): entry["command"] for entry in database}

    def record_of_pass(self, source: Path) -> Path:
        words = shlex.split(self.commands.get(source, ""))
        names = self.files_by_object[words[words.index("-o") + 1]] if words else []
        configurations = [folder / ".clang-tidy" for folder in source.parents]
        files = [*configurations, source, *(self.build / name for name in names)]
        parts = [self.version, *words, *map(content_hash, files)]
        return self.passes / hashlib.sha256("\0".join(parts).encode()).hexdigest()

    def check(self, source: Path) -> bool:
        record = self.record_of_pass(source)
        if record.exists():
            return True
        in_build = source in self.commands
        flags = ["-p", str(self.build)] if in_build else ["--", *FLAGS_OUTSIDE_THE_BUILD]
        done = subprocess.run(
            [CLANG_TIDY, "--quiet", source, *flags], capture_output=True, text=True
        )
        if done.returncode == 0:
            record.touch()
        else:
            print(done.stdout or done.stderr, end="", flush=True)
        return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()

    tidy = Tidy(options.build.resolve())
    with ThreadPoolExecutor(options.jobs) as pool:
        clean = list(pool.map(tidy.check, (source.resolve() for source in options.sources)))
    print(f"clang-tidy: {sum(clean)} of {len(clean)} files are clean")
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
