"""Models and their signatures. A call goes straight to the extension, which they subclass."""

import contextlib
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy.typing as npt

from . import _calibration, _native
from ._errors import InputError, ModelError, unknown_name
from ._feeds import Feeds
from ._options import settings_of
from ._variables import Variables

if TYPE_CHECKING:
    from ._keras import Export

_Path = str | os.PathLike[str]
_Names = str | Iterable[str]
_Samples = Sequence[_calibration.Sample]


class TensorSpec(NamedTuple):
    """What a signature declares. An unknown size or rank is None."""

    name: str
    dtype: str
    shape: tuple[int | None, ...] | None


class _LoadedModel(_native.LoadedModel):
    """One instance. Pickles as what it takes to load the same files again, and its state."""

    def __init__(
        self, source: "str | _LoadedModel", options: list[tuple[str, str]], samples: _Samples = ()
    ) -> None:
        self.export: Export | None
        if isinstance(source, str):
            self.export = _export_if_keras(source, options)
            super().__init__(str(self.export.folder) if self.export else source, options, samples)
        else:
            self.export = source.export
            super().__init__(source)
        self.feeds = Feeds() if self.format() == "graphdef" else None
        self.path: str = os.path.abspath(source) if isinstance(source, str) else source.path
        self.options = options
        self.samples = samples

    def option(self, name: str) -> list[str]:
        return [value for key, value in self.options if key == name]

    def feeding(self, tensors: list[str]) -> "_LoadedModel":
        """The same GraphDef, with more inputs."""
        if (
            _LoadedModel(str(self.file()), self.options, self.samples).fingerprint()
            != self.fingerprint()
        ):
            raise ModelError(f"cannot feed other tensors, since {self.path!r} has changed")
        options = self.options + [("feed", tensor) for tensor in tensors]
        return _LoadedModel(str(self.file()), options, self.samples)

    def clone(self) -> "_LoadedModel":
        return _LoadedModel(self, self.options, self.samples)

    def __deepcopy__(self, memo: object) -> "_LoadedModel":
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        # The path may be a folder to which newer versions have been added since.
        arguments = str(self.file()), self.options, self.fingerprint(), self.samples
        return _load_again, arguments, self.export_state()

    def __setstate__(self, state: bytes) -> None:
        self.import_state(state)


def _export_if_keras(path: str, options: list[tuple[str, str]]) -> "Export | None":
    if not path.endswith((".keras", ".h5", ".hdf5")) or not os.path.isfile(path):
        return None
    from ._keras import Export  # Its imports take longer than the rest of the package's.

    return Export(path, options)


def _load_again(
    path: str, options: list[tuple[str, str]], fingerprint: str, samples: _Samples = ()
) -> _LoadedModel:
    loaded = _LoadedModel(path, options, samples)
    if loaded.fingerprint() != fingerprint:
        raise ModelError(
            f"the model at {path!r} has changed since the one that was pickled was loaded: "
            "its graph, weights or assets differ"
        )
    return loaded


class _Callable(_native.Callable):
    """What a signature shares with a model, which stands for its default signature.

    Every method but `run` takes inputs as a call does: by keyword, in a dict, or alone if there is
    only one. Where it needs only shapes, a tuple such as `(None, 3)` is one.
    """

    def __init__(self, loaded: _LoadedModel, signature: str | None) -> None:
        super().__init__(loaded, signature)
        self._loaded = loaded

    def _taking(
        self, inputs: tuple[object, ...], named: dict[str, object]
    ) -> contextlib.AbstractContextManager[_native.Callable]:
        """The signature that takes these arguments: this one, unless they feed other tensors."""
        feeds = self._loaded.feeds
        if feeds and (fed := feeds.find(self, self._loaded.feeding, inputs, named)):
            return feeds.using(fed, self._loaded)
        return contextlib.nullcontext(self)

    def _call_feeding(
        self, inputs: tuple[object, ...], named: dict[str, object]
    ) -> dict[str, npt.NDArray[Any]] | None:
        """The extension asks this about a call that it has refused. None lets that stand."""
        with self._taking(inputs, named) as signature:
            return None if signature is self else signature(*inputs, **named)

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        return {spec[0]: TensorSpec(*spec) for spec in self._input_specs()}

    @property
    def outputs(self) -> dict[str, TensorSpec]:
        return {spec[0]: TensorSpec(*spec) for spec in self._output_specs()}

    def run(
        self,
        /,
        *inputs: object,
        timeout: float | None = None,
        cancellation: _native.Cancellation | None = None,
    ) -> dict[str, npt.NDArray[Any]]:
        """A call that can be stopped alone. Its inputs are a dict, or the only one.

        Args:
            timeout: The seconds after which it raises `DeadlineError`, in place of the model's.
                Everything counts, compiling too.
            cancellation: Once this is cancelled, also before the call, it raises `CancelledError`.
        """
        seconds = math.inf if timeout is None else timeout
        if not self._loaded.feeds:
            return self._run(inputs, seconds, cancellation)
        with self._taking(inputs, {}) as signature:
            return signature._run(inputs, seconds, cancellation)

    def prepare(self, /, *inputs: object, **named: object) -> None:
        """Compiles now, so that no call has to. An input left out has its declared shape."""
        with self._taking(inputs, named) as signature:
            signature._prepare(inputs, named)

    def cancel(self) -> None:
        """Makes the calls of this object that other threads are running raise `CancelledError`."""
        self._cancel()
        if self._loaded.feeds:
            self._loaded.feeds.cancel()

    def explain(self, /, *inputs: object, **named: object) -> dict[str, Any]:
        """What the compiler decided for these shapes, as `headrace explain --json` reports it."""
        with self._taking(inputs, named) as signature:
            return dict(json.loads(signature._explain(inputs, named)))


class Signature(_Callable):
    """One entry point of a model. Many threads may call it at once."""

    def __init__(self, loaded: _LoadedModel, name: str) -> None:
        super().__init__(loaded, name)
        self.name = name

    def compile(self, path: _Path, /, *inputs: object, **named: object) -> None:
        """Writes a .hrx file with this signature alone, for these shapes."""
        with self._taking(inputs, named) as signature:
            signature._compile(path, inputs, named)

    def __reduce__(self) -> tuple[Any, ...]:
        return Signature, (self._loaded, self.name)

    def __repr__(self) -> str:
        return f"<headrace.Signature {self.name!r} of {self._loaded.path!r}>"


class _Signatures(Mapping[str, Signature]):
    def __init__(self, loaded: _LoadedModel) -> None:
        self._by_name = {name: Signature(loaded, name) for name in loaded.signature_names()}

    def __getitem__(self, name: str) -> Signature:
        if name not in self._by_name:
            raise unknown_name("signature", name, self)
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        return repr(self._by_name)


class Model(_Callable):
    """What `load` returns. Calling it calls `serving_default`, or the only signature."""

    def __init__(self, loaded: _LoadedModel) -> None:
        super().__init__(loaded, None)
        self.signatures: Mapping[str, Signature] = _Signatures(loaded)
        self.variables = Variables(loaded)

    @property
    def rank(self) -> int:
        """Which of the `rank_count` processes this is. Without a mesh or `mpirun`, it is 0."""
        return self._loaded.rank()[0]

    @property
    def rank_count(self) -> int:
        """How many processes run this model together: one for each device under `mpirun`, or 1."""
        return self._loaded.rank()[1]

    def clone(self) -> "Model":
        """Shares this model's code and frozen weights, and starts with a copy of its state."""
        return Model(self._loaded.clone())

    def save_checkpoint(self, prefix: _Path) -> None:
        """Writes a TensorFlow checkpoint. If that is interrupted, the previous one stays whole."""
        self._loaded.save_checkpoint(prefix)

    def restore_checkpoint(self, prefix: _Path) -> None:
        """Sets every variable and mutable table from a TensorFlow checkpoint, or else none."""
        self._loaded.restore_checkpoint(prefix)

    def inspect(self) -> dict[str, Any]:
        """Signatures, variables and ops, as `headrace inspect --json` reports them."""
        return dict(json.loads(self._loaded.inspect()))

    def compile(self, path: _Path, /, *inputs: object, **named: object) -> None:
        """Writes a .hrx file with every signature or, given shapes, the default one for those."""
        if inputs or named:
            with self._taking(inputs, named) as signature:
                signature._compile(path, inputs, named)
        else:
            self._loaded.compile(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._loaded,)

    def __repr__(self) -> str:
        return f"<headrace.Model {self._loaded.path!r}>"


def _mesh_text(mesh: str | Mapping[str, int]) -> str:
    return mesh if isinstance(mesh, str) else ",".join(f"{axis}={n}" for axis, n in mesh.items())


def _layout_text(axes: str | Iterable[str | None]) -> str:
    return axes if isinstance(axes, str) else ",".join(axis or "unsharded" for axis in axes)


def load(
    path: _Path,
    *,
    threads: int | None = None,
    tags: _Names | None = None,
    fetch: _Names = (),
    feed: _Names = (),
    init: _Names = (),
    mutable: _Names = (),
    checkpoint_dir: _Path | None = None,
    files_dir: _Path | None = None,
    map_files: bool = False,
    limits: Mapping[str, int | str] | None = None,
    timeout: float | None = None,
    cpu: _Names = (),
    triple: str | None = None,
    oplist: _Names = (),
    min_cluster_size: int | None = None,
    precision: str | None = None,
    calibration: Iterable[Mapping[str, Any] | _Path] | None = None,
    max_error: float | None = None,
    mesh: str | Mapping[str, int] | None = None,
    layouts: Literal["auto"] | Mapping[str, str | Iterable[str | None]] | None = None,
    local_io: bool = False,
    link_latency: float | None = None,
    link_bandwidth: int | str | None = None,
    rank_timeout: float | None = None,
    disable_optimization: _Names = (),
    narrow_group: int | None = None,
    device: str | None = None,
    cache_dir: _Path | None = None,
    cache_limit: int | str | None = None,
    specialize: str | None = None,
    prepared_only: bool = False,
    isolate_compiler: bool = False,
    max_variants: int | None = None,
    dump_ir: _Path | None = None,
) -> Model:
    """Opens a SavedModel, a GraphDef, a Keras file or a .hrx file. Nothing is compiled yet.

    Args:
        threads: Most threads that run the model; by default, as affinity and cgroups allow.
        tags: The MetaGraph; by default the only one, or `serve`. `[]` is the one with no tags.
        fetch: A GraphDef's outputs; by default its sinks.
        feed: A GraphDef's tensors that are inputs, besides its placeholders. Calls may name more.
        init: A GraphDef's nodes that run once, before the first call.
        mutable: Patterns, as in the shell, of variables that are not to be frozen.
        checkpoint_dir: The only folder in which the model's own ops may write checkpoints.
        files_dir: The only folder in which its ops may read other files and write summaries.
        map_files: Share the pages of the model's files, which then must not be written to.
        limits: Others than the defaults, as `{"memory": "2GB"}`, for `nodes`, `nesting`,
            `call-depth`, `rank`, `constants` and `memory`.
        timeout: The seconds after which a call fails. Waiting counts, but compiling does not.
        cpu: The CPUs to compile for; by default this one.
        triple: `aarch64-linux-gnu` or `x86_64-linux-gnu`, to compile for any CPU of that kind.
        oplist: The ops to compile, by name or as `tier1`, `tier2` or `all`.
        min_cluster_size: Smaller clusters run on the host.
        precision: "bfloat16", "int8", "int8-weights" or "int4-weights"; by default "float32", which
            leaves the model's own types alone.
        calibration: Sample inputs, each a dict of arrays for one call, or the path of a .npz file.
        max_error: Layers stay in float until, on the samples, each output's relative error is at
            most this.
        mesh: Run sharded over these devices, as "batch=2,model=2" or `{"batch": 2, "model": 2}`.
        layouts: For patterns, as in the shell, the layout of the inputs and variables that match,
            as "unsharded,model" or `(None, "model")`. A later pattern wins; the rest is inferred.
            "auto", or the entry `"*": "auto"`, has the rest chosen, as does giving no layout.
        local_io: Each rank passes and gets only its own block of a sharded input or output.
        link_latency: The seconds that a message takes between devices, for the cost model.
        link_bandwidth: The bytes a second between devices, as a number or as "1.25GB"; likewise.
        rank_timeout: The seconds after which ranks give up on one that keeps them waiting.
        disable_optimization: Of collectives: `add-first`, `hoist`, `reduce-scatter`, `combine` or
            `overlap`.
        narrow_group: Most devices whose 16-bit floats are summed without going through float32.
        device: Where clusters run: "cpu", or "pjrt:" and the path of a PJRT plugin.
        cache_dir: The compile cache, in place of HEADRACE_CACHE_DIR; "" turns it off.
        cache_limit: The most that it holds, in bytes or as "500MB"; by default 1 GB.
        specialize: When a call gets code for its exact shapes: "hot", the default, once it pays;
            "never", so that equal inputs always give equal bits; or "always", for each new shape.
        prepared_only: Fail a call that would have to compile, and compile only in `prepare`.
        isolate_compiler: Compile in a child process, whose crash fails only the call.
        max_variants: Most variants that each signature keeps; by default 64.
        dump_ir: A folder for the IR after each pass that changed it.
    """
    keywords = dict(locals())
    # These have forms in Python that the table's kinds do not cover.
    if tags is not None and not isinstance(tags, str):
        keywords["tags"] = list(tags) or ""
    if mesh is not None:
        keywords["mesh"] = _mesh_text(mesh)
    if layouts == "auto":
        keywords["layouts"] = {"*": "auto"}
    elif isinstance(layouts, str):
        raise InputError(f"layouts is {layouts!r}; expected a dict, or 'auto'")
    elif layouts is not None:
        keywords["layouts"] = {name: _layout_text(axes) for name, axes in dict(layouts).items()}
    if max_error is not None:
        keywords["max_error"] = str(max_error)
    keywords["calibration"], samples = _calibration.split(calibration)
    return Model(_LoadedModel(os.fspath(path), settings_of(keywords), samples))
