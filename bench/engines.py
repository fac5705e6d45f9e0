"""How each engine loads a model and calls it from Python, in the model's own precision.

Engines are imported late, since the time to the first answer includes that. A peer gets the
cheapest call that it offers, which where possible is on buffers that were bound beforehand.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cases import Array, Case

Run = Callable[[], Mapping[str, Any]]
Serve = Callable[[dict[str, Array]], Mapping[str, Any]]  # Takes inputs of any shapes.

NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1", "CI": "true", "ORT_DISABLE_TELEMETRY": "1"}


@dataclass
class Job:
    model: Path
    inputs: dict[str, Array]
    outputs: dict[str, Array]  # Zeros of the right shapes, for an engine that takes buffers.
    threads: int
    cpu: str  # For Headrace.
    keywords: dict[str, Any] = field(default_factory=dict)  # More for Headrace's `load`.
    fixes_shapes: bool = True  # Whether engines may prepare for just the shapes of `inputs`.
    # Set by an engine that copies the inputs into buffers of its own.
    copy_inputs: Callable[[], None] = lambda: None

    def feed(self, inputs: Mapping[str, Array]) -> None:
        """Gives later runs other inputs, of the same shapes."""
        for name, array in inputs.items():
            self.inputs[name][...] = array
        self.copy_inputs()


def start_headrace(job: Job) -> Run:
    import headrace

    specialize: Literal["always", "never"] = "always" if job.fixes_shapes else "never"
    model = headrace.load(
        job.model, threads=job.threads, cpu=job.cpu, specialize=specialize, **job.keywords
    )
    function, inputs = model.signatures["serving_default"], job.inputs
    return lambda: function(**inputs)


def serve_headrace(job: Job) -> Serve:
    import headrace

    return headrace.load(job.model, threads=job.threads, cpu=job.cpu).signatures["serving_default"]


def start_tensorflow(job: Job, xla: bool = False) -> Run:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(job.threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    loaded = tf.saved_model.load(str(job.model))
    tensors = {name: tf.constant(value) for name, value in job.inputs.items()}
    _, declared = loaded.signatures["serving_default"].structured_input_signature
    function = tf.function(
        lambda **named: loaded.signatures["serving_default"](**named),
        autograph=False,
        jit_compile=xla,
    ).get_concrete_function(**(tensors if job.fixes_shapes else declared))
    return lambda: function(**tensors)


@dataclass
class Unread:
    """An output in an engine's own buffer. Only checking the answer pays for the copy."""

    read: Callable[[], Array]

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return self.read()


def start_litert(job: Job, ynnpack: bool = False) -> Run:
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.cpu_options import CpuOptions
    from ai_edge_litert.options import Options

    options = Options(cpu_options=CpuOptions(num_threads=job.threads, enable_ynnpack=ynnpack))
    model = CompiledModel.from_file(str(job.model), options=options)
    signature = model.get_signature_by_index(0)
    if not job.fixes_shapes:
        for index, name in enumerate(signature["inputs"]):
            model.resize_input_tensor(index, job.inputs[name].shape, strict=False)
    feeds, fetches = model.create_input_buffers(0), model.create_output_buffers(0)

    def copy_inputs() -> None:
        for name, buffer in zip(signature["inputs"], feeds, strict=True):
            buffer.write(job.inputs[name])

    job.copy_inputs = copy_inputs
    copy_inputs()

    def unread(buffer: Any, like: Array) -> Unread:
        return Unread(lambda: buffer.read(like.size, like.dtype.type).reshape(like.shape))

    named = zip(signature["outputs"], fetches, strict=True)
    outputs = {name: unread(buffer, job.outputs[name]) for name, buffer in named}

    def run() -> dict[str, Unread]:
        model.run_by_index(0, feeds, fetches)
        return outputs

    return run


def start_litert_interpreter(job: Job) -> Run:
    """The older interface, which needs less memory and takes outputs of unknown shape."""
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(str(job.model), num_threads=job.threads).get_signature_runner()
    return functools.partial(runner, **job.inputs)


def aligned_like(array: Array) -> Array:
    """Zeros that start on a cache line, as an engine's own buffers do."""
    memory = np.zeros(array.nbytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)


def open_onnxruntime(job: Job) -> Any:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return ort.InferenceSession(str(job.model), options, ["CPUExecutionProvider"])


def serve_onnxruntime(job: Job) -> Serve:
    session, names = open_onnxruntime(job), list(job.outputs)
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def is_text(array: Array) -> bool:
    return array.dtype.kind == "S"


def start_onnxruntime(job: Job) -> Run:
    # Text cannot be bound, and must be given as `str`.
    if any(map(is_text, [*job.inputs.values(), *job.outputs.values()])):
        texts = {name: np.char.decode(it) for name, it in job.inputs.items() if is_text(it)}
        return functools.partial(serve_onnxruntime(job), job.inputs | texts)
    session = open_onnxruntime(job)
    binding = session.io_binding()
    outputs = {name: aligned_like(array) for name, array in job.outputs.items()}
    for name, array in job.inputs.items():
        binding.bind_cpu_input(name, array)
    for name, array in outputs.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    def run() -> dict[str, Array]:
        session.run_with_iobinding(binding)
        return outputs

    return run


def open_openvino(job: Job, fixes_shapes: bool) -> Any:
    import openvino as ov

    core = ov.Core()
    model = core.read_model(str(job.model))
    if fixes_shapes:
        model.reshape({name: list(array.shape) for name, array in job.inputs.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": job.threads,
        "PERFORMANCE_HINT": "LATENCY",
        "CPU_DENORMALS_OPTIMIZATION": True,
    }
    return core.compile_model(model, "CPU", settings).create_infer_request()


def serve_openvino(job: Job) -> Serve:
    request = open_openvino(job, fixes_shapes=False)

    def serve(inputs: dict[str, Array]) -> dict[str, Array]:
        request.infer(inputs, share_inputs=True, share_outputs=True)
        return {name: request.get_tensor(name).data for name in job.outputs}

    return serve


def start_openvino(job: Job) -> Run:
    request = open_openvino(job, job.fixes_shapes)

    def copy_inputs() -> None:
        for name, array in job.inputs.items():
            tensor = request.get_tensor(name)
            tensor.shape = array.shape
            tensor.copy_from(array)

    job.copy_inputs = copy_inputs
    copy_inputs()

    def unread(name: str) -> Unread:
        data = "bytes_data" if is_text(job.outputs[name]) else "data"
        return Unread(lambda: getattr(request.get_tensor(name), data))

    outputs = {name: unread(name) for name in job.outputs}

    def run() -> dict[str, Unread]:
        request.infer(share_outputs=True)
        return outputs

    return run


@dataclass
class Setting:
    """One way to run an engine."""

    start: Callable[[Job], Run]
    form: str | None = None  # What the model must be converted to.
    environment: dict[str, str] = field(default_factory=dict)
    suits: Callable[[Case], bool] = lambda case: True

    def form_for(self, sizes: str) -> str | None:
        return f"dynamic.{self.form}" if self.form and sizes == "unknown" else self.form


@dataclass
class Engine:
    title: str
    package: str | None
    settings: dict[str, Setting]  # Which is best depends on the case, so the race tries each.


ENGINES = {
    "headrace": Engine("Headrace", None, {"default": Setting(start_headrace)}),
    "tensorflow": Engine(
        "TensorFlow",
        "tensorflow-cpu",
        {
            "oneDNN": Setting(start_tensorflow, environment={"TF_ENABLE_ONEDNN_OPTS": "1"}),
            "Eigen": Setting(start_tensorflow, environment={"TF_ENABLE_ONEDNN_OPTS": "0"}),
        },
    ),
    "xla": Engine(
        "XLA", "tensorflow-cpu", {"default": Setting(functools.partial(start_tensorflow, xla=True))}
    ),
    "litert": Engine(
        "LiteRT",
        "ai-edge-litert",
        {
            "XNNPACK": Setting(start_litert, "tflite"),
            "YNNPACK": Setting(functools.partial(start_litert, ynnpack=True), "tflite"),
            "Interpreter": Setting(start_litert_interpreter, "tflite"),
        },
    ),
    "onnxruntime": Engine(
        "ONNX Runtime",
        "onnxruntime",
        {
            "default": Setting(start_onnxruntime, "onnx"),
            "optimized": Setting(
                start_onnxruntime, "optimized.onnx", suits=lambda case: case.is_transformer
            ),
        },
    ),
    "openvino": Engine(
        "OpenVINO",
        "openvino",
        {"SavedModel": Setting(start_openvino), "ONNX": Setting(start_openvino, "onnx")},
    ),
}
