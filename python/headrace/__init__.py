"""Runs TensorFlow models without TensorFlow.

model = headrace.load("path/to/model")
outputs = model(image=array)
"""

from ._errors import (
    Error,
    InputError,
    InternalError,
    ModelError,
    ResourceError,
    RunError,
    UnsupportedError,
)
from ._model import Model, Signature, TensorSpec, load
from ._native import __version__

__all__ = [
    "Error",
    "InputError",
    "InternalError",
    "Model",
    "ModelError",
    "ResourceError",
    "RunError",
    "Signature",
    "TensorSpec",
    "UnsupportedError",
    "__version__",
    "load",
]
