"""Turns a wheel that was built with environment.yml's packages into a manylinux one.

Run it with that environment's Python. It copies in the environment's libraries, as `auditwheel
repair` would, and also its libstdc++, since old systems have none that is new enough. NumPy or
TensorFlow will load the system's into the same process, and the loader would mix the two up. So
every copy gets another file name and other symbols, and can meet no library but our own.
"""

import argparse
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

PREFIX = Path(sys.prefix)
# It must be the launcher's own.
MPI = "libmpi.so.40"
# The process can have only one unwinder, and manylinux promises both of these.
FROM_THE_SYSTEM = {"libgcc_s.so.1", "libz.so.1", MPI}
# The packages whose code is linked in, and so has no file of its own.
LINKED_IN = {"cli11", "eigen", "flatbuffers", "libboost-headers", "lld", "llvmdev", "mlir"}
LINKED_IN |= {"nlohmann_json"}
# The new names are as long as the old ones, so nothing in the file moves.
VERSION_NAMES = {b"GLIBCXX_": b"HRLIBXX_", b"CXXABI_": b"HRXABI_"}


def run(tool: str, *arguments: str | Path) -> str:
    environment = os.environ | {"PATH": str(PREFIX / "bin")}
    return subprocess.check_output([tool, *arguments], text=True, env=environment)


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def libraries_to_copy(binaries: Iterable[Path]) -> set[str]:
    found: set[str] = set()
    pending = list(binaries)
    while pending:
        for name in run("patchelf", "--print-needed", pending.pop()).split():
            if name not in found | FROM_THE_SYSTEM and (PREFIX / "lib" / name).exists():
                found.add(name)
                pending.append(PREFIX / "lib" / name)
    return found


def private_name(library: str) -> str:
    return library.replace(".so", "-headrace.so", 1)


def symbols_of(libraries: Iterable[Path]) -> set[str]:
    """What they export, but for the names of versions and for what the linker puts in any file."""
    listing = run("llvm-nm", "--dynamic", "--defined-only", *libraries)
    symbols = set(re.findall(r"^\w+ [^A] ([^@\s]+)", listing, re.MULTILINE))
    return symbols - {"_init", "_fini", "_end", "_edata", "__bss_start"}


def rename_versions(binary: Path) -> None:
    """Under their usual names, libstdc++'s versions would be read as demands on the system."""
    contents = bytearray(binary.read_bytes())
    with binary.open("rb") as file:
        spans = {
            section.name: slice(section["sh_offset"], section["sh_offset"] + section["sh_size"])
            for section in ELFFile(file).iter_sections()
        }
    names = spans[".dynstr"]
    tables = [spans[name] for name in (".gnu.version_r", ".gnu.version_d") if name in spans]

    def hashed(name: bytes) -> bytes:
        return struct.pack("<I", ELFHashTable.elf_hash(name))

    for old, new in VERSION_NAMES.items():
        for version in re.findall(b"\0" + old + b"([^\0]+)", bytes(contents[names])):
            for table in tables:
                contents[table] = contents[table].replace(
                    hashed(old + version), hashed(new + version)
                )
        contents[names] = contents[names].replace(b"\0" + old, b"\0" + new)
    binary.write_bytes(contents)


def link_to_copies(binary: Path, libraries: set[str], folder: Path, new_symbols: Path) -> None:
    run("llvm-strip", "--strip-unneeded", binary)
    rename_versions(binary)
    paths = run("patchelf", "--print-rpath", binary).strip().split(":")
    paths = [path for path in paths if path.startswith("$ORIGIN") and binary.parent != folder]
    paths.append(f"$ORIGIN/{os.path.relpath(folder, binary.parent)}")
    changes = ["--force-rpath", "--set-rpath", ":".join(paths)]
    for name in sorted(libraries.intersection(run("patchelf", "--print-needed", binary).split())):
        changes += ["--replace-needed", name, private_name(name)]
    if binary.parent == folder:
        changes += ["--set-soname", binary.name]
    run("patchelf", *changes, binary)
    run("patchelf", "--rename-dynamic-symbols", new_symbols, binary)


def copy_licenses(libraries: set[str], folder: Path) -> None:
    files = {f"lib/{name}" for name in libraries}
    for record in PREFIX.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if package["name"] in LINKED_IN or files.intersection(package["files"]):
            texts = Path(package["extracted_package_dir"], "info", "licenses")
            copies = folder / f"{package['name']}-{package['version']}"
            copies.mkdir(parents=True)
            (copies / "SPDX").write_text(package["license"] + "\n")
            if texts.exists():
                shutil.copytree(texts, copies, dirs_exist_ok=True)


def bundle(tree: Path, scratch: Path) -> None:
    binaries = [path for path in tree.rglob("*") if path.is_file() and is_elf(path)]
    libraries = libraries_to_copy(binaries)
    folder = tree / "headrace.libs"
    folder.mkdir()
    for name in libraries:
        shutil.copyfile(PREFIX / "lib" / name, folder / private_name(name))
    copies = sorted(folder.iterdir())
    new_symbols = scratch / "symbols.txt"
    new_symbols.write_text("".join(f"{name} {name}.headrace\n" for name in symbols_of(copies)))
    for binary in binaries + copies:
        link_to_copies(binary, libraries, folder, new_symbols)
    copy_licenses(libraries, folder / "licenses")


def claim_stable_abi(tree: Path) -> None:
    """The wheel has a module for each Python before the stable ABI's, back to the oldest."""
    modules = tree.glob("headrace/_native.cpython-*")
    oldest = min(int(module.name.split("-")[1]) for module in modules)
    (metadata,) = tree.glob("*.dist-info/WHEEL")
    metadata.write_text(re.sub(r"Tag: \w+-\w+", f"Tag: cp{oldest}-abi3", metadata.read_text()))


def platform_tag() -> str:
    (sysroot,) = PREFIX.glob("conda-meta/sysroot_linux-64-*.json")
    glibc = json.loads(sysroot.read_text())["version"]
    return f"manylinux_{glibc.replace('.', '_')}_x86_64"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("output", type=Path, help="the folder for the new wheel")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        run("wheel", "unpack", "--dest", scratch, options.wheel)
        (tree,) = scratch.iterdir()
        bundle(tree, scratch)
        claim_stable_abi(tree)
        run("wheel", "pack", "--dest-dir", scratch, tree)
        (bundled,) = scratch.glob("*.whl")
        # This has nothing left to copy. It gives the tag, and fails unless the wheel deserves it.
        policy = ["--plat", platform_tag(), "--only-plat", "--exclude", MPI]
        run("auditwheel", "repair", *policy, "--wheel-dir", options.output, bundled)
    print(*options.output.glob("*.whl"))


if __name__ == "__main__":
    main()
