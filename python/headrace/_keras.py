"""Keras's files hold no graph, so Keras exports each as a SavedModel, once, into the cache."""

import contextlib
import hashlib
import importlib.metadata
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import _keras_export, _native
from ._errors import ModelError, UnsupportedError

_Options = Sequence[tuple[str, str]]


def is_keras_file(path: str) -> bool:
    return path.endswith((".keras", ".h5", ".hdf5")) and os.path.isfile(path)


class Export:
    """The SavedModel of a Keras file. If it is not in the cache, it lasts as long as this does."""

    def __init__(self, file: str, options: _Options) -> None:
        # Keras would take some relative paths for addresses to download.
        file = os.path.abspath(file)
        key, cache = _key_of(file), _usable_cache(options)
        self.is_temporary = False
        if cache and (cache / f"{key}.export").is_dir():
            self.folder = cache / f"{key}.export"
            with contextlib.suppress(OSError):  # A cache may be read-only.
                os.utime(self.folder)
            return

        self.is_temporary = True
        self._scratch = tempfile.TemporaryDirectory(prefix="headrace-")
        self.folder = Path(self._scratch.name, "model")
        problem = _export_apart(file, self.folder)
        if problem is None:
            if cache and _key_of(file) == key and _store(self.folder, cache / f"{key}.export"):
                self.folder = cache / f"{key}.export"
                self._scratch.cleanup()
                self.is_temporary = False
            return
        # Only this process knows the layers that it has registered. Their code is not in the key,
        # so such an export stays out of the cache.
        if "keras" in sys.modules:
            try:
                _keras_export.export(file, str(self.folder))
                return
            except Exception as error:
                problem = _keras_export.describe(error)
        raise ModelError(
            f"Keras cannot export {file!r} in safe mode: {problem}\n"
            "note: if you trust it, load it in Keras, call model.export(folder), and pass that"
        )


def _key_of(file: str) -> str:
    try:
        version = importlib.metadata.version("keras")
    except importlib.metadata.PackageNotFoundError:
        raise UnsupportedError(
            f"{file!r} is a Keras file, which holds no TensorFlow graph; install Keras and "
            "TensorFlow here, or call model.export(folder) where they are, and pass that folder"
        ) from None
    digest = hashlib.sha256()
    try:
        with open(file, "rb") as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
    except OSError as error:
        raise ModelError(f"cannot read {file!r}: {error.strerror}") from None
    digest.update(version.encode())
    return digest.hexdigest()[:32]


def _usable_cache(options: _Options) -> Path | None:
    cache = json.loads(_native.inspect_cache(options))
    is_usable = cache["folder"] and cache["limit"] and not cache["untrusted"]
    return Path(cache["folder"]) if is_usable else None


def _export_apart(file: str, folder: Path) -> str | None:
    """Keeps TensorFlow out of this process, whatever its Keras back end. Returns any problem."""
    report = folder.with_name("problem")
    done = subprocess.run(
        [sys.executable, "-P", _keras_export.__file__, file, folder, report],
        # A graph that was traced beside a GPU could hold ops that only a GPU has.
        env=os.environ | {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": ""},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if done.returncode == 0:
        return None
    return report.read_text() if report.exists() else f"it ended with status {done.returncode}"


def _store(folder: Path, entry: Path) -> bool:
    """The entry appears whole, and is named as runtime/model/CacheFolder.cpp expects."""
    partial = entry.with_name(f"{entry.name}.{secrets.token_hex(8)}.partial")
    try:
        for parent in reversed(entry.parents):
            parent.mkdir(0o700, exist_ok=True)
        # The copy takes the mode of the folder that it is made from.
        folder.chmod(0o700)
        shutil.copytree(folder, partial)
        os.utime(partial)
        partial.rename(entry)
    except OSError:
        # The cache cannot be written, or another process has just made the same entry.
        shutil.rmtree(partial, ignore_errors=True)
    return entry.is_dir()
