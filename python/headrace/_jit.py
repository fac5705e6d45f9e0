"""Runs a Keras model or a tf.function through Headrace, by way of a temporary SavedModel."""

import contextlib
import inspect
import tempfile
import threading
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from ._errors import InputError
from ._model import load


def _is_tensor(tf: Any, value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) or bool(tf.is_tensor(value))


def _as_array(value: Any) -> Any:
    return np.asarray(value.numpy() if hasattr(value, "numpy") else value)


def _conform(tf: Any, value: Any, spec: Any) -> Any:
    """`value` with the types of an input signature, as tf.function would convert it."""
    if isinstance(spec, Mapping):
        return {key: _conform(tf, value[key], spec[key]) for key in spec}
    if isinstance(spec, list | tuple):
        items = [_conform(tf, *pair) for pair in zip(value, spec, strict=True)]
        return tf.nest.pack_sequence_as(spec, tf.nest.flatten(items))
    if not isinstance(spec, tf.TensorSpec) or tf.is_tensor(value):
        return value
    if isinstance(value, np.ndarray) and value.dtype == spec.dtype.as_numpy_dtype:
        return value
    return tf.convert_to_tensor(value, spec.dtype)


class _Trace:
    """One concrete function, and the model that stands in for it."""

    def __init__(self, tf: Any, concrete: Any, options: dict[str, Any]) -> None:
        self.tf = tf
        self.structure = concrete.structured_outputs
        self.folder = tempfile.TemporaryDirectory(prefix="headrace-")
        self._save(concrete)
        self.model = load(self.folder.name, **options)
        names = {key: name for name, key in self.model.variables.checkpoint_keys.items()}
        self.variables = {
            names[f"captured/{place}/.ATTRIBUTES/VARIABLE_VALUE"]: variable
            for place, variable in enumerate(concrete.variables)
        }
        self.written = [name for name in self.variables if name in self.model.variables.mutable]

    def _save(self, concrete: Any) -> None:
        tf = self.tf

        def named(*tensors: Any) -> dict[str, Any]:
            results = tf.nest.flatten(concrete(*tensors), expand_composites=True)
            outputs = {f"y{i}": value for i, value in enumerate(results) if tf.is_tensor(value)}
            # A signature runs only for the sake of an output.
            return outputs or {"done": tf.constant(True)}

        declared = concrete.structured_input_signature[0]
        specs = [tf.TensorSpec(spec.shape, spec.dtype, f"x{i}") for i, spec in enumerate(declared)]
        root = tf.Module()
        root.captured = list(concrete.variables)
        # TensorFlow saves a captured table only if an object leads to it.
        owners = (getattr(tensor, "_parent_trackable", None) for tensor in concrete.captured_inputs)
        root.resources = [owner() for owner in owners if owner is not None]
        signature = tf.function(named, autograph=False).get_concrete_function(*specs)
        tf.saved_model.save(root, self.folder.name, signature)

    def read_variables(self) -> None:
        for name, variable in self.variables.items():
            self.model.variables[name] = _as_array(variable)

    def __call__(self, arrays: list[Any]) -> Any:
        for name in self.written:
            self.model.variables[name] = _as_array(self.variables[name])
        outputs = self.model({f"x{i}": array for i, array in enumerate(arrays)})
        for name in self.written:
            self.variables[name].assign(self.model.variables[name])
        nest = self.tf.nest
        count = len(nest.flatten(self.structure, expand_composites=True))
        results = [outputs.get(f"y{i}") for i in range(count)]
        return nest.pack_sequence_as(self.structure, results, expand_composites=True)


class Jitted:
    """What `jit` returns. It is called as the original is, and gives NumPy arrays for tensors."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        import tensorflow as tf

        if not callable(function):
            raise InputError(f"expected a Keras model or a function, but got {function!r}")
        self._tf = tf
        self._function = function
        self._options = options
        self._signature = getattr(function, "input_signature", None)
        if self._signature is not None:
            self._parameters = inspect.signature(function)
        # A tf.function may look at its inputs' sizes, so it is traced as often as TensorFlow would.
        self._generalizes = (
            self._signature is not None
            or hasattr(function, "compute_output_spec")
            or getattr(function, "_reduce_retracing", False)
        )
        self._flattened: dict[Hashable, Any] = {}
        self._by_shapes: dict[Hashable, _Trace] = {}
        self._by_concrete: dict[Any, _Trace] = {}
        self._stale: set[_Trace] = set()
        self._lock = threading.RLock()

    def refresh(self) -> None:
        """Takes in what TensorFlow has assigned since to variables that the function only reads."""
        with self._lock:
            self._stale.update(self._by_concrete.values())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tf = self._tf
        if self._signature is not None:
            bound = self._parameters.bind(*args, **kwargs)
            bound.apply_defaults()
            count = len(self._signature)
            args = (*_conform(tf, bound.args[:count], self._signature), *bound.args[count:])
            kwargs = bound.kwargs
        leaves = tf.nest.flatten((args, kwargs), expand_composites=True)
        fed = [_is_tensor(tf, leaf) and not isinstance(leaf, tf.Variable) for leaf in leaves]
        arrays = [_as_array(leaf) for leaf, is_fed in zip(leaves, fed, strict=True) if is_fed]
        form = self._form((args, kwargs))
        key = (form, *((array.shape, array.dtype.kind, array.dtype.name) for array in arrays))
        with self._lock:
            if key not in self._by_shapes:
                if form not in self._flattened:
                    self._flattened[form] = self._flatten((args, kwargs), leaves, fed)
                self._by_shapes[key] = self._trace(self._flattened[form], arrays)
            trace = self._by_shapes[key]
            if trace in self._stale:
                trace.read_variables()
                self._stale.remove(trace)
            if trace.written:
                self._stale.update(set(self._by_concrete.values()) - {trace})
                return trace(arrays)
        return trace(arrays)

    def _form(self, value: Any) -> Any:
        """All that a trace depends on, other than the shapes and types of tensors."""
        tf = self._tf
        if isinstance(value, Mapping):
            return type(value), *((key, self._form(item)) for key, item in value.items())
        if isinstance(value, list | tuple):
            return type(value), *map(self._form, value)
        if isinstance(value, tf.Variable):
            raise InputError("a variable cannot be an argument; let the function capture it")
        if isinstance(value, np.ndarray | np.generic | tf.Tensor):
            return np.ndarray
        if isinstance(value, tf.__internal__.CompositeTensor):
            return tf.type_spec_from_value(value)
        return type(value), value

    def _flatten(self, structure: Any, leaves: list[Any], fed: list[bool]) -> Any:
        """The function as one of tensors alone."""
        tf = self._tf

        def flat(*tensors: Any) -> Any:
            given = iter(tensors)
            values = [next(given) if f else leaf for leaf, f in zip(leaves, fed, strict=True)]
            args, kwargs = tf.nest.pack_sequence_as(structure, values, expand_composites=True)
            return function(*args, **kwargs)

        function = self._function
        if not isinstance(function, tf.types.experimental.Callable):
            function = tf.function(function)
        return tf.function(flat, autograph=False), []

    def _trace(self, flattened: Any, arrays: list[Any]) -> _Trace:
        tf = self._tf
        function, traced = flattened
        specs = [
            tf.TensorSpec(array.shape, tf.string if array.dtype.kind in "OSU" else array.dtype)
            for array in arrays
        ]
        concrete = None
        for earlier in reversed(traced if self._generalizes else []):
            # Sizes that have been seen to vary become unknown, unless the function needs them.
            common = [
                a.most_specific_common_supertype([b]) for a, b in zip(earlier, specs, strict=True)
            ]
            if all(spec is not None and spec.shape.rank is not None for spec in common):
                with contextlib.suppress(TypeError, ValueError):
                    concrete, specs = function.get_concrete_function(*common), common
                break
        if concrete is None:
            concrete = function.get_concrete_function(*specs)
        traced.append(specs)
        if concrete not in self._by_concrete:
            self._by_concrete[concrete] = _Trace(tf, concrete, self._options)
        return self._by_concrete[concrete]


def jit(function: Callable[..., Any], /, **options: Any) -> Jitted:
    """Wraps a Keras model, a tf.function or a plain function of tensors. Needs TensorFlow.

    Variables that the function updates stay TensorFlow's: each call reads them and writes them
    back. The others are read when a call first traces it, and again after `refresh()`.

    Args:
        options: As for `load`.
    """
    return Jitted(function, options)
