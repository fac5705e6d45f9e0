"""The demo, the example programs, and the libraries as an embedder meets them."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from programs import assert_classifies, run

ROOT = Path(__file__).resolve().parents[2]
C_CHECKS = re.findall(r"CHECK\((\w+)\),", (ROOT / "tests" / "c" / "Api.c").read_text())


@pytest.fixture(scope="module")
def compiled(command, spiral, tmp_path_factory):
    path = tmp_path_factory.mktemp("compiled") / "spiral.hrx"
    command("compile", spiral.model, "--output", path)
    return path


def test_make_demo_prints_the_result_and_the_time(build_dir):
    printed = run("make", "-C", ROOT, "demo", f"BUILD={build_dir}").stdout
    assert "probabilities: float32[3, 3]\n[[0.998" in printed
    assert re.search(r"median call +[\d.]+ [um]?s", printed)


def test_the_c_example_runs_a_compiled_model(build_dir, compiled, spiral):
    assert_classifies(run(build_dir / "bin" / "classify-c", compiled).stdout, spiral)


def test_the_cpp_example_runs_a_saved_model(build_dir, spiral):
    assert_classifies(run(build_dir / "bin" / "classify-cpp", spiral.model).stdout, spiral)


def test_the_cpp_example_catches_errors(build_dir):
    assert "nowhere" in run(build_dir / "bin" / "classify-cpp", "nowhere", status=1).stderr


def test_tensorflow_restores_what_the_cpp_example_trains(build_dir, tmp_path, capsys):
    def script(name):
        return runpy.run_path(str(ROOT / "examples" / "training" / name))

    def predictions(printed):
        return np.float32([line.split(":")[1].split() for line in printed.splitlines()[-4:]])

    model, prefix = str(tmp_path / "rings"), str(tmp_path / "run" / "step-500")
    script("export.py")["export"](model)
    printed = run(build_dir / "bin" / "train-cpp", model, prefix).stdout
    losses = [float(loss) for loss in re.findall(r"loss (.*)", printed)]
    assert losses[0] > 1 and losses[-1] < 0.2
    assert predictions(printed)[:3].diagonal().min() > 0.9
    script("restore.py")["predict"](model, prefix)
    np.testing.assert_allclose(
        predictions(printed), predictions(capsys.readouterr().out), atol=2e-5
    )


def test_a_pretrained_sentence_encoder_matches_tensorflow(capsys):
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    example = runpy.run_path(str(ROOT / "examples" / "sentences" / "encode.py"))
    try:
        hf_hub_download(example["REPOSITORY"], "model.safetensors")
    except LocalEntryNotFoundError:
        pytest.skip("Hugging Face cannot be reached")
    sentences = example["SENTENCES"]
    example["main"](sentences)
    printed = capsys.readouterr().out
    assert float(re.search(r"from TensorFlow: (.*)", printed)[1]) < 1e-5
    # Sentences come in pairs that mean much the same, which only the real weights can know.
    nearest = re.findall(r"nearest \(.*?\): (.*)", printed)
    assert nearest == [sentences[index ^ 1] for index in range(len(sentences))]


def test_the_runtime_asks_for_a_compiled_model(build_dir, spiral):
    assert ".hrx" in run(build_dir / "bin" / "classify-c", spiral.model, status=1).stderr


@pytest.mark.parametrize("check", C_CHECKS)
@pytest.mark.parametrize("library", ["headrace", "headrace-runtime"])
def test_c_api(build_dir, spiral, compiled, library, check):
    model = spiral.model if library == "headrace" else compiled
    assert run(build_dir / "bin" / f"c-api-{library}", model, check).stdout == "ok\n"


def test_the_runtime_links_no_llvm(build_dir):
    library = build_dir / "lib" / "libheadrace-runtime.so"
    assert not re.search(r"LLVM|MLIR", run("ldd", library).stdout)
    symbols = run("nm", "--demangle", library).stdout
    assert "hr_call_run" in symbols and not re.search(r"\b(llvm|mlir|lld)::", symbols)


@pytest.mark.parametrize("library", ["libheadrace.so", "libheadrace-runtime.so"])
def test_a_library_exports_the_c_api_and_nothing_else(build_dir, library):
    header = (ROOT / "include" / "headrace" / "headrace.h").read_text()
    declared = set(re.findall(r"^HR_API .*?(hr_\w+)\(", header, re.MULTILINE))
    listing = run("nm", "--dynamic", "--defined-only", build_dir / "lib" / library).stdout
    assert {line.split()[-1].split("@")[0] for line in listing.splitlines()} == declared
