"""Quantizes a case's model to int8 with a peer's own tools, and keeps the result in the case."""

import argparse
import functools
import importlib.metadata
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cases import Case
from convert import converted_path, litert_converter
from timing import has_vnni


def with_nncf(case: Case, target: Path, source: str | None, seven_bits: bool = False) -> None:
    import nncf
    import openvino as ov

    model = ov.Core().read_model(str(converted_path(case, source) if source else case.model))
    model.reshape({name: list(array.shape) for name, array in case.arrays("inputs").items()})
    samples = case.samples("calibration")
    overflow_fix = nncf.OverflowFix.ENABLE if seven_bits else None
    quantized = nncf.quantize(
        model,
        nncf.Dataset(samples),
        subset_size=len(samples),
        model_type=nncf.ModelType.TRANSFORMER if case.is_transformer else None,
        advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=overflow_fix),
    )
    ov.save_model(quantized, target, compress_to_fp16=False)


def with_onnxruntime(case: Case, target: Path, is_static: bool) -> None:
    import onnx
    from onnxruntime import quantization
    from onnxruntime.transformers.optimizer import optimize_model

    source, ready = converted_path(case, "onnx"), target.with_name("float.onnx")
    if case.is_transformer:
        optimize_model(str(source), "bert_tf").save_model_to_file(str(ready))
        source = ready
    quantization.quant_pre_process(source, ready)
    # Without VNNI, products of 8-bit weights saturate, and the guide asks for 7 bits.
    options: dict[str, Any] = {"per_channel": True, "reduce_range": not has_vnni()}
    options["weight_type"] = quantization.QuantType.QInt8
    options["extra_options"] = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    if case.is_transformer:
        options["op_types_to_quantize"] = ["MatMul", "Gemm" if is_static else "Attention"]

    if is_static:
        samples = iter(case.samples("calibration"))

        class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
            def get_next(self) -> object:
                return next(samples, None)

        options["activation_type"] = quantization.QuantType.QUInt8
        quantization.quantize_static(ready, target, Reader(), **options)
    else:
        quantization.quantize_dynamic(ready, target, **options)
    ready.unlink()


def with_litert(case: Case, target: Path, is_static: bool) -> None:
    converter = litert_converter(case, in_integers=True)
    if is_static:
        converter.representative_dataset = lambda: iter(case.samples("calibration"))
    target.write_bytes(converter.convert())


@dataclass
class Quantizer:
    engine: str
    package: str  # That quantizes.
    file: str
    write: Callable[[Case, Path], None]
    source: str | None = None  # The form of convert.py that it starts from.
    suits: Callable[[Case], bool] = lambda case: True


def nncf_quantizer(source: str | None, seven_bits: bool = False) -> Quantizer:
    write = functools.partial(with_nncf, source=source, seven_bits=seven_bits)
    # Seven bits avoid saturation, which VNNI does not have.
    return Quantizer(
        "openvino", "nncf", "model.xml", write, source, lambda _: not (seven_bits and has_vnni())
    )


def onnxruntime_quantizer(is_static: bool) -> Quantizer:
    write = functools.partial(with_onnxruntime, is_static=is_static)
    # Its guide advises dynamic ranges for transformers, and not for convolutions.
    return Quantizer(
        "onnxruntime",
        "onnxruntime",
        "model.onnx",
        write,
        "onnx",
        lambda case: is_static or case.is_transformer,
    )


def litert_quantizer(is_static: bool) -> Quantizer:
    write = functools.partial(with_litert, is_static=is_static)
    return Quantizer("litert", "tensorflow-cpu", "model.tflite", write)


QUANTIZERS = {
    "openvino-onnx": nncf_quantizer("onnx"),
    "openvino-onnx-7bit": nncf_quantizer("onnx", seven_bits=True),
    "openvino-savedmodel": nncf_quantizer(None),
    "onnxruntime-dynamic": onnxruntime_quantizer(is_static=False),
    "onnxruntime-static": onnxruntime_quantizer(is_static=True),
    "litert-dynamic": litert_quantizer(is_static=False),
    "litert-static": litert_quantizer(is_static=True),
}


def quantized_path(case: Case, variant: str) -> Path:
    """Its folder's name has the quantizer's version, so that an upgrade quantizes again."""
    quantizer = QUANTIZERS[variant]
    version = importlib.metadata.version(quantizer.package)
    return case.folder / f"int8-{variant}-{version}" / quantizer.file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("variant", choices=QUANTIZERS)
    options = parser.parse_args()
    case = Case(options.case)
    target = quantized_path(case, options.variant)
    with tempfile.TemporaryDirectory(dir=case.folder) as scratch:
        partial = Path(scratch, "partial")
        partial.mkdir()
        QUANTIZERS[options.variant].write(case, partial / target.name)
        partial.rename(target.parent)


if __name__ == "__main__":
    main()
